"""Score one system against gold, and write the result as text for a terminal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fact_eval import __version__
from fact_eval.inputs import Opened, Source, gold_records, predicted_records, rereadable
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.scoring.counting import calibration_error
from fact_eval.scoring.figures import EXACT_MATCH, figures
from fact_eval.scoring.pairs import Pair, read_pairs
from fact_eval.scoring.tally import Tally, tally_pairs
from fact_eval.tables import figure, text_table


def score(gold: Source, predicted: Source | None = None, **options: Any) -> dict[str, Any]:
    """Every figure for one system: the object that `fact-eval score --json` prints.

    `gold` and `predicted` are records or paths. Leave `predicted` out if one file holds both.
    The keywords are the fields of `Options`.
    """
    settings = Options(**options)
    return result_of(tally_pairs(pairs_of(gold, predicted, settings), settings))


def pairs_of(gold: Source, predicted: Source | None, options: Options) -> Iterator[Pair]:
    """Each gold sentence with its prediction, from records or from files of any kind."""
    if predicted is not None:
        if isinstance(gold, str | Path) and str(gold) == "-" and predicted == gold:
            raise FactError("only one of gold and predictions can be standard input; name a file")
        return read_pairs(gold_records(gold), predicted_records(predicted, options), options)
    file = rereadable(gold)
    if not isinstance(file, Opened) or not file.holds_both:
        name = file.name if isinstance(file, Opened) else "the gold data"
        raise FactError(f"{name} holds no predictions beside its gold; give them as a second file")
    in_order = predicted_records(file, options)._replace(join="order")
    return read_pairs(gold_records(file), in_order, options)


def result_of(tally: Tally) -> dict[str, Any]:
    """The figures of a tally, with what was counted and the signature."""
    covers = set() if tally.polarity_only else tally.covers
    return {
        **figures(tally, tally.counts),
        "calibration_error": calibration_error(tally.confidences, covers),
        "raw": figures(tally, tally.raw_counts),
        "gold_heads": tally.gold_heads,
        "read_as": {"formats": sorted(tally.formats), "projections": sorted(tally.projections)},
        "counts": {
            "sentences": len(tally.ids),
            "gold": int(tally.total("full.gold")),
            "predicted": int(tally.total("full.predicted") - tally.total("malformed")),
            "missing": len(tally.missing),
            "repaired_mentions": tally.repairs.mentions,
            "repaired_labels": tally.repairs.labels,
            "misplaced": tally.repairs.misplaced,
            "unjudged": tally.repairs.unjudged,
        },
        "signature": signature(tally),
    }


def signature(tally: Tally) -> str:
    """What must be equal for two results to be compared."""
    fields = {
        "fact-eval": __version__,
        "match": tally.options.match,
        "norm": tally.options.normalize,
        "heads": "gold" if tally.gold_heads else "predicted",
        "labels": ",".join(tally.labels) or "none",
        "gold": f"{tally.gold_digest % 2**48:012x}",
    }
    if tally.options.missing == "empty":
        fields["missing"] = "empty"
    if tally.options.default_score is not None:
        fields["default"] = f"{tally.options.default_score:g}"
    return "|".join(f"{name}:{value}" for name, value in fields.items())


Result = dict[str, Any]

_PARTS = ("precision", "recall", "f1")
_COUNTS = {
    "repaired_mentions": "mentions repaired",
    "repaired_labels": "labels repaired",
    "missing": "sentences with no prediction, scored as no output",
    "misplaced": "mentions whose offsets point at other words",
    "unjudged": "predictions set aside, as gold does not label their targets",
}


def score_report(result: Result) -> str:
    """The figures that could be computed, then what was counted, then the signature."""
    raw = result["raw"]
    # The figures before normalization get a column only where they differ.
    results = [result, raw] if any(result[name] != raw[name] for name in raw) else [result]
    head = ["precision", "recall", "F1", "raw F1"][: 2 + len(results)]
    tables = [
        (["exact match", *head], _exact_rows(results)),
        (["author's label", *head, "support"], _label_rows(results)),
        (["polarity", *head, "support"], _class_rows([r["polarity"] for r in results])),
        (["", "value", "raw"][: 1 + len(results)], _value_rows(results)),
    ]
    blocks = [text_table([header, *rows]) for header, rows in tables if rows]
    return "\n\n".join([*blocks, "\n".join(_notes(result))])


def _row(name: str, versions: list[Result | None]) -> list[str]:
    first, *others = [version or {} for version in versions]
    values = [*(first.get(part) for part in _PARTS), *(other.get("f1") for other in others)]
    support = [str(first["support"])] if "support" in first else []
    return [name, *map(figure, values), *support]


def _exact_rows(results: list[Result]) -> list[list[str]]:
    return [_row(name, [r[name] for r in results]) for name in EXACT_MATCH if results[0][name]]


def _class_rows(results: list[Result]) -> list[list[str]]:
    if not results[0] or not results[0]["per_label"]:
        return []
    rows = [_row(x, [r["per_label"][x] for r in results]) for x in results[0]["per_label"]]
    return [*rows, _macro_row("macro-F1", [r["macro_f1"] for r in results])]


def _label_rows(results: list[Result]) -> list[list[str]]:
    rows = _class_rows(results)
    if results[0]["not_a_head"]:
        rows.append(_row("O", [r["not_a_head"] for r in results]))
        rows.append(_macro_row("macro-F1 with O", [r["macro_f1_with_o"] for r in results]))
    return rows


def _macro_row(name: str, values: list[float]) -> list[str]:
    return [name, "", "", *map(figure, values), ""]


def _value_rows(results: list[Result]) -> list[list[str]]:
    names = {"pearson": "Pearson", "mae": "MAE", "calibration_error": "calibration error"}
    return [
        [title, *(figure(result.get(name)) for result in results)]
        for name, title in names.items()
        if results[0][name] is not None
    ]


def _notes(result: Result) -> Iterator[str]:
    counts, read_as = result["counts"], result["read_as"]
    setting = "on gold heads" if result["gold_heads"] else "end to end"
    yield (
        f"{counts['sentences']:,} sentences, {setting}: "
        f"{counts['gold']:,} gold and {counts['predicted']:,} predicted attitudes"
    )
    if read_as["formats"]:
        formats, projections = (", ".join(read_as[name]) for name in ("formats", "projections"))
        yield f"outputs read as {formats} ({projections})"
    if result["malformed"]:
        yield f"malformed fragments, each a false positive: {result['malformed']:,}"
    yield from (f"{meaning}: {counts[name]:,}" for name, meaning in _COUNTS.items() if counts[name])
    if result["gold_heads"] and result["per_label"] and result["mae"] is None:
        yield "no Pearson or MAE: they need one prediction at the offsets of every gold target"
    yield f"signature: {result['signature']}"
