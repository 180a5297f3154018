"""`score_behaviour`: a system's predictions on the suite in, every figure out."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from fact_eval import __version__
from fact_eval.behaviour.bias import BIAS_LEVELS, bias_figures, swap_kinds, swap_outcomes
from fact_eval.behaviour.suite import CATEGORIES, Level, cases, contrast_pairs
from fact_eval.behaviour.views import Outcome, Predictions, outcome, supported_levels
from fact_eval.inputs import Source
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.records import Record
from fact_eval.scoring.digest import digest
from fact_eval.scoring.items import label_of
from fact_eval.scoring.joining import listed
from fact_eval.scoring.result import pairs_of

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
