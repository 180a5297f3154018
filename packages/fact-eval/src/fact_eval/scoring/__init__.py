"""Score one system against gold, and write the result as text for a terminal.

Scoring takes four steps, each in a module of this package:

1. `pairs` joins each gold sentence with its prediction.
2. `reading` parses and normalizes that prediction.
3. `tally` counts each sentence once, with `counting`.
4. `figures` computes every figure from the sums of those counts.

To add a figure, count what it needs in `counting`, give it a formula in `figures`, and name it in
`fact_eval.figure_names`.
"""

from collections.abc import Iterator
from typing import Any

from fact_eval.figure_names import EXACT_MATCH_GROUPS, read_figure
from fact_eval.inputs import Source
from fact_eval.notebooks import DisplayedDict, html_tables
from fact_eval.options import Options
from fact_eval.problems import counted
from fact_eval.records import INCOMPLETE_KINDS, incomplete_lines
from fact_eval.scoring.figures import calibration_error, figures, judged_confidences
from fact_eval.scoring.pairs import pairs_of
from fact_eval.scoring.reading import READING_COUNTS
from fact_eval.scoring.tally import SystemTally, signature, tally_pairs
from fact_eval.tables import figure, printable, text_table

ScoreResult = dict[str, Any]

#: The counts that the report mentions if they are not zero.
_COUNT_MEANINGS = {
    "repaired_mentions": "mentions repaired",
    "repaired_labels": "labels repaired",
    "missing": "sentences with no prediction, scored as no output",
    "misplaced": "mentions whose offsets point at other words",
    "unjudged": "predictions set aside, as gold does not label their targets",
}


def score(gold: Source, predicted: Source | None = None, **options: Any) -> ScoreResult:
    """Return every figure for one system, as the object that `fact-eval score --json` prints.

    `gold` and `predicted` are paths, records or tables. Leave `predicted` out if one holds both.
    The keywords are the fields of `Options`.
    """
    settings = Options(**options)
    tally = tally_pairs(pairs_of(gold, predicted, settings), settings)
    return DisplayedDict(result_of(tally), _score_html)


def confidence_outcomes(
    gold: Source, predicted: Source | None = None, **options: Any
) -> list[tuple[float, bool]]:
    """Return each predicted attitude's confidence, and whether `score` counts it as right.

    The arguments are those of `score`. The list is empty unless every attitude has a confidence.
    """
    settings = Options(**options)
    tally = tally_pairs(pairs_of(gold, predicted, settings), settings)
    confidences, right = judged_confidences(tally)
    return list(zip(confidences.tolist(), right.tolist(), strict=True))


def result_of(tally: SystemTally) -> ScoreResult:
    """Return the figures of a tally, with what was counted and the signature."""
    predicted = tally.total("full.predicted") - tally.total("malformed")
    all_have_scores = 0 < predicted == tally.total("with_score")
    reported = (*READING_COUNTS, *INCOMPLETE_KINDS, "trained_on")
    return {
        **figures(tally, tally.counts),
        "calibration_error": calibration_error(tally),
        "raw": figures(tally, tally.raw_counts),
        "gold_heads": tally.gold_heads,
        "regression": all_have_scores and (tally.gold_heads or not tally.total("with_label")),
        "read_as": {"formats": sorted(tally.formats), "projections": sorted(tally.projections)},
        "counts": {
            "sentences": len(tally.ids),
            "gold": tally.total("full.gold"),
            "predicted": predicted,
            "missing": len(tally.missing),
            **{name: tally.reported[name] for name in reported},
        },
        "incomplete": tally.incomplete,
        "signature": signature(tally),
    }


def score_report(result: ScoreResult) -> str:
    """Return a result as text: the figures that it has, what was counted, and the signature."""
    blocks = map(text_table, _score_tables(result))
    return "\n\n".join([*blocks, "\n".join(_closing_lines(result))])


def _score_html(result: ScoreResult) -> str:
    return html_tables(_score_tables(result), "\n".join(_closing_lines(result)))


def _score_tables(result: ScoreResult) -> list[list[list[str]]]:
    """Return the tables that have any figure, each with its header as its first row."""
    # The figures before normalization get a column only if some figure differs.
    versions, f1_header, value_header = [result], ["precision", "recall", "F1"], ["value"]
    if any(result[name] != raw for name, raw in result["raw"].items()):
        versions.append(result["raw"])
        f1_header.append("raw F1")
        value_header.append("raw")

    def cells(name: str) -> list[str]:
        return [figure(read_figure(version, name)) for version in versions]

    def group_row(title: str, path: str, group: dict[str, Any]) -> list[str]:
        row = [title, figure(group["precision"]), figure(group["recall"]), *cells(f"{path}.f1")]
        return [*row, str(group["support"])] if "support" in group else row

    def class_rows(prefix: str, classes: dict[str, Any]) -> list[list[str]]:
        rows = [group_row(name, f"{prefix}per_label.{name}", classes[name]) for name in classes]
        return [*rows, ["macro-F1", "", "", *cells(f"{prefix}macro_f1"), ""]]

    exact = [group_row(name, name, result[name]) for name in EXACT_MATCH_GROUPS if result[name]]
    labels = class_rows("", result["per_label"]) if result["per_label"] else []
    if result["not_a_head"]:
        labels.append(group_row("O", "not_a_head", result["not_a_head"]))
        labels.append(["macro-F1 with O", "", "", *cells("macro_f1_with_o"), ""])
    polarity = result["polarity"] and class_rows("polarity.", result["polarity"]["per_label"])
    titles = {"pearson": "Pearson", "mae": "MAE", "calibration_error": "calibration error"}
    values = [
        [title, *(figure(version.get(name)) for version in versions)]
        for name, title in titles.items()
        if result[name] is not None
    ]
    tables = [
        (["exact match", *f1_header], exact),
        (["author's label", *f1_header, "support"], labels),
        (["polarity", *f1_header, "support"], polarity),
        (["", *value_header], values),
    ]
    return [[header, *rows] for header, rows in tables if rows]


def _closing_lines(result: ScoreResult) -> Iterator[str]:
    counts, read_as = result["counts"], result["read_as"]
    setting = "on gold heads" if result["gold_heads"] else "end to end"
    yield (
        f"{counted(counts['sentences'], 'sentence')}, {setting}: "
        f"{counts['gold']:,} gold and {counts['predicted']:,} predicted attitudes"
    )
    if read_as["formats"]:
        formats, projections = ", ".join(read_as["formats"]), ", ".join(read_as["projections"])
        yield f"outputs read as {formats} ({projections})"
    if result["malformed"]:
        yield f"malformed fragments, each a false positive: {result['malformed']:,}"
    for name, meaning in _COUNT_MEANINGS.items():
        if counts[name]:
            yield f"{meaning}: {counts[name]:,}"
    yield from incomplete_lines(result["incomplete"])
    if result["gold_heads"] and result["per_label"] and result["mae"] is None:
        yield "no Pearson or MAE: they need one prediction at the offsets of every gold target"
    if counts["trained_on"]:
        yield (
            f"The system was trained on {counts['trained_on']:,} of these {counts['sentences']:,} "
            "sentences, so its figures overstate how it does on new text."
        )
    yield printable(f"signature: {result['signature']}")
