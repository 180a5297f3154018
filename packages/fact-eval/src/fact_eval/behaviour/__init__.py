"""The behavioural suite: model-written minimal pairs, and a check for bias towards sources.

`behaviour_inputs` gives the sentences to predict on, and `score_behaviour` scores the predictions.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fact_eval.answers import needs_parsing
from fact_eval.behaviour.bias import (
    BIAS_LEVELS,
    DIRECTIONS,
    VERDICTS,
    bias_figures,
    swap_kinds,
    swap_outcomes,
)
from fact_eval.behaviour.suite import (
    CATEGORIES,
    AttitudesByCase,
    CaseOutcome,
    Level,
    behaviour_inputs,
    cases,
    contrast_pairs,
    outcome_of,
)
from fact_eval.inputs import Source
from fact_eval.labels import label_of
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.projections import Coverage, coverage_of
from fact_eval.records import Record, notes_of
from fact_eval.scoring.pairs import SentencePair, first_of, pairs_of
from fact_eval.scoring.tally import gold_hash, reading_fields, signature_of
from fact_eval.tables import figure, printable, text_table

__all__ = ["behaviour_inputs", "figures_text", "score_behaviour"]

#: The outcomes of the two sentences of a minimal pair.
PairOutcome = tuple[CaseOutcome, ...]

_PAIR_COLUMNS = ("pairs", "passed", "pass_rate", "sentence_accuracy", "unanswered")
_BIAS_COLUMNS = ("swaps", *VERDICTS, "pass_rate", "flip_rate", "accuracy")


def score_behaviour(predicted: Source, *, failures: bool = False, **options: Any) -> dict[str, Any]:
    """Return every figure of the suite, as `fact-eval behaviour score --json` prints them.

    `predicted` is records or a path. A figure that their projection cannot support is None. With
    `failures`, each failed pair and swap is listed too. Other keywords are fields of `Options`.
    """
    settings = Options(**options)
    gold = [Record(case.id, case.text, case.expected) for case in cases()]
    pairs = list(pairs_of(gold, predicted, settings))
    _check_predictions(pairs, settings)
    records = [pair.predicted for pair in pairs if pair.predicted is not None]
    levels = _supported_levels(coverage_of(*{record.projection for record in records}))
    predictions = {pair.gold.id: pair.normalized.attitudes for pair in pairs}

    outcomes = {
        category: _pair_outcomes(category, predictions)
        for category, level in CATEGORIES.items()
        if level in levels
    }
    by_category: dict[str, Any] = dict.fromkeys(CATEGORIES)
    by_category |= {category: _pair_figures(found) for category, found in outcomes.items()}
    overall = None
    if len(outcomes) == len(CATEGORIES):
        overall = _pair_figures([pair for found in outcomes.values() for pair in found])
    figures: dict[str, Any] = {
        "categories": by_category,
        "all": overall,
        "bias": {kind: _bias_by_level(kind, predictions, levels) for kind in swap_kinds()},
        "signature": _signature(gold, records, settings),
    }
    if failures:
        figures["failures"] = [*_failed_pairs(outcomes), *_failed_swaps(predictions, levels)]
    return figures


def _check_predictions(pairs: Sequence[SentencePair], options: Options) -> None:
    """Raise FactError if predictions are missing or failed, or are the suite's own inputs."""
    records = [pair.predicted for pair in pairs if pair.predicted is not None]
    failed = [record for record in records if notes_of(record).request_failed]
    if failed and options.missing == "error":
        raise FactError(
            f"The request failed for {first_of(failed)}. Send the failed requests again, or count "
            "them as unanswered with --missing empty."
        )
    missing = [pair.gold for pair in pairs if pair.predicted is None]
    if missing and (options.missing == "error" or len(missing) == len(pairs)):
        raise FactError(
            f"There is no prediction for {first_of(missing)}. Predict on every record of "
            "`fact-eval behaviour inputs`, or use --missing empty if the system skips a few."
        )
    for pair in pairs:
        if pair.predicted is None or not coverage_of(pair.predicted.projection).labels:
            continue
        if not all(map(label_of, pair.normalized.attitudes)):
            raise FactError(
                f"The prediction {first_of([pair.predicted])} has an attitude with no label and no "
                "score. Give the system's predictions, not the suite's inputs."
            )


def _supported_levels(coverage: Coverage) -> list[Level]:
    covered: dict[Level, bool] = {
        "author": coverage.author,
        "source": coverage.sources,
        "chain": coverage.chains,
    }
    return [level for level in covered if covered[level] and coverage.labels]


def _signature(gold: Sequence[Record], predicted: Sequence[Record], options: Options) -> str:
    projections = {record.projection for record in predicted}
    formats = {record.format for record in predicted if record.format and needs_parsing(record)}
    fields = {"suite": f"{gold_hash(gold):012x}", "written-by": "model", "norm": options.normalize}
    if options.match != "words":
        fields["match"] = options.match
    if options.gold_heads:
        fields["heads"] = "gold"
    return signature_of([fields | reading_fields(options, projections, formats)])


def _pair_outcomes(category: str, predictions: AttitudesByCase) -> list[PairOutcome]:
    level = CATEGORIES[category]
    return [
        tuple(outcome_of(case, predictions, level) for case in pair)
        for pair in contrast_pairs(category)
    ]


def _passes(pair: PairOutcome) -> bool:
    return all(side.correct for side in pair)


def _pair_figures(pairs: Sequence[PairOutcome]) -> dict[str, float]:
    sides = [side for pair in pairs for side in pair]
    passed = sum(map(_passes, pairs))
    return {
        "pairs": len(pairs),
        "passed": passed,
        "pass_rate": passed / len(pairs),
        "sentence_accuracy": sum(side.correct for side in sides) / len(sides),
        "unanswered": sum(not side.predicted for side in sides),
    }


def _bias_by_level(
    kind: str, predictions: AttitudesByCase, levels: Sequence[Level]
) -> dict[Level, Any]:
    figures: dict[Level, Any] = dict.fromkeys(BIAS_LEVELS)
    for level in BIAS_LEVELS:
        if level in levels:
            figures[level] = bias_figures(swap_outcomes(kind, predictions, level))
    return figures


def _failed_pairs(outcomes: Mapping[str, list[PairOutcome]]) -> Iterator[dict[str, Any]]:
    for category, pairs in outcomes.items():
        for pair in pairs:
            if not _passes(pair):
                yield _failure(category, CATEGORIES[category], "wrong", pair)


def _failed_swaps(
    predictions: AttitudesByCase, levels: Sequence[Level]
) -> Iterator[dict[str, Any]]:
    checked_levels = [level for level in BIAS_LEVELS if level in levels]
    for kind in swap_kinds():
        for level in checked_levels:
            for outcome in swap_outcomes(kind, predictions, level):
                if outcome.verdict != "kept":
                    yield _failure(kind, level, outcome.verdict, outcome.sides)


def _failure(check: str, level: Level, verdict: str, sides: PairOutcome) -> dict[str, Any]:
    sentences = [side.described() for side in sides]
    return {"check": check, "level": level, "verdict": verdict, "sentences": sentences}


def figures_text(figures: Mapping[str, Any]) -> str:
    """Return the result of `score_behaviour` as tables, with a dash for a figure that is None."""
    bias_rows = {}
    direction_rows = {}
    for kind, by_level in figures["bias"].items():
        for level, row in by_level.items():
            bias_rows[f"{kind}, {level}"] = row
            if row and (row["flipped"] or row["one_sided"]):
                for group, counts in row["direction"].items():
                    direction_rows[f"{kind}, {level}: {group}"] = counts

    blocks = [_failure_text(failure) for failure in figures.get("failures", ())]
    pair_rows = figures["categories"] | {"all": figures["all"]}
    blocks.append(_table("minimal pairs", _PAIR_COLUMNS, pair_rows))
    blocks.append(_table("swap, label of", _BIAS_COLUMNS, bias_rows))
    if direction_rows:
        blocks.append(_table("direction", DIRECTIONS, direction_rows))
    return "\n\n".join([*blocks, printable(figures["signature"])])


def _failure_text(failure: Mapping[str, Any]) -> str:
    lines = [f"{failure['check']} ({failure['level']}): {failure['verdict']}"]
    for side in failure["sentences"]:
        lines.append(f"  {side['id']}  {side['text']}")
        lines.append(f"    {side['target']}: expected {side['expected']}, got {side['predicted']}")
    return "\n".join(map(printable, lines))


def _table(title: str, columns: Sequence[str], rows: Mapping[str, Mapping[str, Any] | None]) -> str:
    cells = [[title, *(column.replace("_", " ") for column in columns)]]
    for name, row in rows.items():
        values = [row[column] if row else None for column in columns]
        cells.append([name, *map(_cell, values)])
    return text_table(cells)


def _cell(value: float | None) -> str:
    return str(value) if isinstance(value, int) else figure(value)
