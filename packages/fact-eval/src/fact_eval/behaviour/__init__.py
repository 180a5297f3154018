"""The behavioural suite: model-written minimal pairs, and a check for bias towards sources."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from fact_eval import __version__
from fact_eval.behaviour.bias import BIAS_LEVELS, VERDICTS, bias_figures, swap_kinds, swap_outcomes
from fact_eval.behaviour.suite import (
    CATEGORIES,
    Level,
    Outcome,
    Predictions,
    behaviour_inputs,
    cases,
    contrast_pairs,
    outcome,
    supported_levels,
)
from fact_eval.inputs import Source
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.records import Record
from fact_eval.scoring import pairs_of
from fact_eval.scoring.items import label_of
from fact_eval.scoring.pairs import listed
from fact_eval.scoring.tally import digest
from fact_eval.tables import figure, text_table

__all__ = ["behaviour_inputs", "figures_text", "score_behaviour"]

PairOutcome = tuple[Outcome, ...]


def score_behaviour(predicted: Source, *, failures: bool = False, **options: Any) -> dict[str, Any]:
    """Every figure of the suite: the object that `fact-eval behaviour score --json` prints.

    `predicted` is records or a path. What their projection cannot support is None. With
    `failures`, each failed pair and swap is listed too. Other keywords are fields of `Options`.
    """
    gold = [Record(case.id, case.text, case.expected) for case in cases()]
    predictions = _normalized(gold, predicted, Options(**options))
    levels = supported_levels(predictions)
    pairs = {c: _pair_outcomes(c, predictions) for c in CATEGORIES if CATEGORIES[c] in levels}
    every_pair = [pair for outcomes in pairs.values() for pair in outcomes]
    figures = {
        "categories": {c: _pair_figures(pairs[c]) if c in pairs else None for c in CATEGORIES},
        "all": _pair_figures(every_pair) if len(pairs) == len(CATEGORIES) else None,
        "bias": {kind: _bias_by_level(kind, predictions, levels) for kind in swap_kinds()},
        "signature": f"fact-eval:{__version__}|suite:{digest(gold) % 2**48:012x}|written-by:model",
    }
    if failures:
        return figures | {"failures": [*_failed_pairs(pairs), *_failed_swaps(predictions, levels)]}
    return figures


def _normalized(gold: list[Record], predicted: Source, options: Options) -> Predictions:
    predictions = {
        pair.gold.id: replace(pair.predicted, attitudes=pair.normalized.attitudes)
        for pair in pairs_of(gold, predicted, options)
        if pair.predicted is not None
    }
    missing = [record for record in gold if record.id not in predictions]
    if missing and (options.missing == "error" or not predictions):
        raise FactError(
            f"no prediction for {listed(missing)}; predict on every record of "
            "`fact-eval behaviour inputs`, or use --missing empty if it skips a few"
        )
    for record in predictions.values():
        if record.projection != "opinion" and not all(map(label_of, record.attitudes)):
            raise FactError(
                f"the prediction {listed([record])} has an attitude with no label and no score; "
                "give the system's predictions, not the suite's inputs"
            )
    covers = next(iter(predictions.values())).projection
    return predictions | {r.id: replace(r, attitudes=(), projection=covers) for r in missing}


def _pair_outcomes(category: str, predictions: Predictions) -> list[PairOutcome]:
    return [
        tuple(outcome(case, predictions, CATEGORIES[category]) for case in pair)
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


def _bias_by_level(kind: str, predictions: Predictions, levels: set[Level]) -> dict[str, Any]:
    return {
        level: bias_figures(swap_outcomes(kind, predictions, level)) if level in levels else None
        for level in BIAS_LEVELS
    }


def _failed_pairs(pairs: dict[str, list[PairOutcome]]) -> Iterator[dict[str, Any]]:
    for category, outcomes in pairs.items():
        for pair in outcomes:
            if not _passes(pair):
                yield _failure(category, CATEGORIES[category], "wrong", pair)


def _failed_swaps(predictions: Predictions, levels: set[Level]) -> Iterator[dict[str, Any]]:
    for kind in swap_kinds():
        for level in filter(levels.__contains__, BIAS_LEVELS):
            for each in swap_outcomes(kind, predictions, level):
                if each.verdict != "kept":
                    yield _failure(kind, level, each.verdict, each.sides)


def _failure(check: str, level: Level, verdict: str, sides: PairOutcome) -> dict[str, Any]:
    sentences = [side.described() for side in sides]
    return {"check": check, "level": level, "verdict": verdict, "sentences": sentences}


_CONTRAST_COLUMNS = ("pairs", "passed", "pass_rate", "sentence_accuracy", "unanswered")
_BIAS_COLUMNS = ("swaps", *VERDICTS, "pass_rate", "flip_rate", "accuracy")
_DIRECTION_COLUMNS = ("more_factual", "more_certain", "found_alone")
Rows = Mapping[str, Mapping[str, Any] | None]


def figures_text(figures: Mapping[str, Any]) -> str:
    """The result of `score_behaviour` as tables. What the system cannot support is a dash."""
    bias = {
        f"{kind}, {level}": row
        for kind, levels in figures["bias"].items()
        for level, row in levels.items()
    }
    direction = {
        f"{name}: {group}": counts
        for name, row in bias.items()
        if row and (row["flipped"] or row["one_sided"])
        for group, counts in row["direction"].items()
    }
    tables = [
        _table("minimal pairs", _CONTRAST_COLUMNS, figures["categories"] | {"all": figures["all"]}),
        _table("swap, label of", _BIAS_COLUMNS, bias),
        *([_table("direction", _DIRECTION_COLUMNS, direction)] if direction else []),
    ]
    failures = map(_failure_text, figures.get("failures", ()))
    return "\n\n".join([*failures, *tables, figures["signature"]])


def _failure_text(failure: Mapping[str, Any]) -> str:
    lines = [f"{failure['check']} ({failure['level']}): {failure['verdict']}"]
    for side in failure["sentences"]:
        lines.append(f"  {side['id']}  {side['text']}")
        lines.append(f"    {side['target']}: expected {side['expected']}, got {side['predicted']}")
    return "\n".join(lines)


def _table(title: str, columns: Sequence[str], rows: Rows) -> str:
    cells = [[title, *(column.replace("_", " ") for column in columns)]]
    cells += [
        [name, *(_cell(row[c] if row else None) for c in columns)] for name, row in rows.items()
    ]
    return text_table(cells)


def _cell(value: float | None) -> str:
    return str(value) if isinstance(value, int) else figure(value)
