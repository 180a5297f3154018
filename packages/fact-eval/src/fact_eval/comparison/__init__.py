"""Compare several systems on one gold file, with intervals and paired tests.

Each run is counted once. `resampling` derives the intervals and tests from those counts, and
`table` writes the comparison for a reader.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from fact_eval.comparison import resampling
from fact_eval.comparison.resampling import UnitCounts
from fact_eval.comparison.table import Comparison as Comparison
from fact_eval.comparison.table import comparison_html
from fact_eval.figure_names import (
    RAW_PREFIX,
    comparable_figures,
    figure_name,
    has_figure,
    lower_is_better,
)
from fact_eval.inputs import gold_records
from fact_eval.notebooks import DisplayedDict, holds_columns, items_of
from fact_eval.opening import OpenedInput, Source
from fact_eval.options import MAX_RESAMPLES, RESAMPLES, SEED, Options
from fact_eval.problems import FactError, listing, unknown_name
from fact_eval.records import Record
from fact_eval.scoring import ScoreResult, result_of
from fact_eval.scoring.columns import Floats, Integers
from fact_eval.scoring.figures import supported_formulas
from fact_eval.scoring.pairs import pairs_of
from fact_eval.scoring.tally import SystemTally, signature, tally_pairs

#: Each system's name, with its predictions or a list of them, one for each seed.
Systems = Mapping[str, Source | Sequence[Source]]

#: An error this small is rounding error, and no share of it can be reduced.
_NO_ERROR = 1e-12


@dataclass(frozen=True)
class _ScoredSystem:
    """A system's name, with the tally and the result of each of its runs."""

    name: str
    tallies: list[SystemTally]
    results: list[ScoreResult]

    def has(self, metric: str) -> bool:
        """Return whether every run supports a figure."""
        return all(has_figure(result, metric) for result in self.results)


@dataclass(frozen=True)
class _Estimate:
    """One figure of one system: the counts of its runs, and their mean on each resample."""

    system: str
    metric: str
    runs: list[UnitCounts]
    resampled: Floats

    @property
    def values(self) -> list[float]:
        return [float(run.figure_of(run.totals)) for run in self.runs]

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)


def compare(
    gold: Source,
    systems: Systems,
    metrics: Sequence[str] = (),
    *,
    baseline: str | None = None,
    all_pairs: bool = False,
    pairs: Sequence[tuple[str, str]] | None = None,
    resamples: int = RESAMPLES,
    seed: int = SEED,
    **options: Any,
) -> Comparison:
    """Return the systems' figures and tests, as the object that `fact-eval compare --json` prints.

    `systems` maps each name to its predictions, or to a list of them, one for each seed. Each
    system is tested against `baseline`, by default the first, on the first of `metrics`. With
    `pairs`, only the second system of each pair is tested, against the first. The other keywords
    are those of `score`.
    """
    _check_arguments(systems, baseline, resamples, seed)
    for pair in pairs or ():
        for name in pair:
            if name not in systems:
                raise unknown_name("system", name, systems)
    if baseline is None:
        baseline = next(iter(systems))
    if isinstance(metrics, str):
        metrics = [metrics]
    wanted = [figure_name(metric) for metric in metrics]
    settings = Options(**options)
    sentences = list(gold_records(gold))
    scored = [_score_system(sentences, name, runs, settings) for name, runs in systems.items()]
    _check_same_setting(scored)
    names = _choose_metrics(scored, wanted)

    tallies = [tally for system in scored for tally in system.tallies]
    unit, units = resampling.units_of(tallies[0].documents)
    unit_count = int(units.max()) + 1
    estimates = _estimates(scored, names, units, resamples, seed)
    if pairs is None and all_pairs:
        pairs = list(combinations(systems, 2))
    elif pairs is None:
        pairs = [(baseline, name) for name in systems if name != baseline]
    tested = names[0]
    tests = [
        _paired_test(estimates[name, tested], estimates[against, tested], resamples, seed)
        for against, name in pairs
    ]
    _correct_p_values(tests)
    comparison = {
        "metrics": names,
        "baseline": baseline,
        "systems": [_describe_system(system, names, estimates) for system in scored],
        "tests": tests,
        "resampling": {
            "unit": unit,
            "units": unit_count,
            "resamples": resamples,
            "seed": seed,
            "confidence": resampling.CONFIDENCE,
            "correction": "holm",
        },
        "signature": (
            f"{signature(*tallies)}|{unit}s:{unit_count}|resamples:{resamples}|seed:{seed}"
        ),
    }
    return DisplayedDict(comparison, comparison_html)


def runs_of(system: Source | Sequence[Source]) -> list[Source]:
    """Return a system's runs. A path, a table or a sequence of records is a single run."""
    if isinstance(system, str | Path | OpenedInput):
        return [system]
    elements: list[Any] = list(items_of(system))
    if all(map(_is_one_row, elements)):
        return [elements]
    if any(isinstance(element, Record) for element in elements):
        raise FactError(
            "The predictions mix single records with whole runs. Give a list of records for one "
            "run, or a list of such lists or of paths for several."
        )
    return elements


def _is_one_row(element: object) -> bool:
    if isinstance(element, Mapping):
        return not holds_columns(element)
    return isinstance(element, Record)


def error_reduction(metric: str, before: float, after: float) -> float | None:
    """Return the share of the error that is gone, or None if there was no error before.

    The error is MAE itself, or 1 minus any other figure.
    """
    if not lower_is_better(metric):
        before, after = 1 - before, 1 - after
    if before <= _NO_ERROR:
        return None
    return (before - after) / before


def _check_arguments(systems: Systems, baseline: str | None, resamples: int, seed: int) -> None:
    if not isinstance(systems, Mapping):
        raise FactError('The systems have no names. Give a dict, such as {"mine": predictions}.')
    if not systems:
        raise FactError("There are no systems to compare. Give at least one.")
    if baseline is not None and baseline not in systems:
        raise unknown_name("baseline", baseline, systems)
    if not 1 <= resamples <= MAX_RESAMPLES:
        raise FactError(
            f"The number of resamples is {resamples:,}. Give from 1 to {MAX_RESAMPLES:,}."
        )
    if seed < 0:
        raise FactError(f"The seed {seed} is negative. Give a seed of 0 or more.")


def _score_system(
    gold: list[Record], name: str, runs: Source | Sequence[Source], options: Options
) -> _ScoredSystem:
    try:
        tallies = [tally_pairs(pairs_of(gold, run, options), options) for run in runs_of(runs)]
    except FactError as error:
        raise FactError(f"System {name!r}: {error}") from None
    return _ScoredSystem(name, tallies, [result_of(tally) for tally in tallies])


def _check_same_setting(systems: Sequence[_ScoredSystem]) -> None:
    """Raise FactError if one run was given the targets and another had to find them."""
    given = [system.name for system in systems for run in system.tallies if run.gold_heads]
    found = [system.name for system in systems for run in system.tallies if not run.gold_heads]
    if given and found:
        raise FactError(
            f"The system {given[0]!r} was given the gold heads and {found[0]!r} is end to end, so "
            "they cannot be ranked. If both were given the targets, say so with --gold-heads. "
            "Otherwise predict both the same way, or score each by itself."
        )


def _choose_metrics(systems: Sequence[_ScoredSystem], wanted: Sequence[str]) -> list[str]:
    """Return the full names of the figures to show. The first is the one that is tested."""
    usual = comparable_figures([result for system in systems for result in system.results])
    if not wanted:
        if not usual:
            raise FactError("These systems share no figure. Compare systems of one projection.")
        return usual
    advice = f"such as {listing(usual, 'or')}" if usual else "or compare systems of one projection"
    for metric in wanted:
        if not any(system.has(metric) for system in systems):
            raise FactError(
                f"No system has {metric} on this gold. Choose another metric, {advice}."
            )
    for system in systems:
        if not system.has(wanted[0]):
            raise FactError(
                f"The system {system.name!r} has no {wanted[0]}, which is the metric to be tested. "
                f"Put first a metric that every system has, {advice}."
            )
    return list(dict.fromkeys(wanted))


def _estimates(
    systems: Sequence[_ScoredSystem],
    metrics: Sequence[str],
    units: Integers,
    resamples: int,
    seed: int,
) -> dict[tuple[str, str], _Estimate]:
    """Return an estimate for each system's name and each metric that the system has."""
    runs: dict[tuple[str, str], list[UnitCounts]] = {}
    for system in systems:
        for metric in filter(system.has, metrics):
            runs[system.name, metric] = [_unit_counts(t, metric, units) for t in system.tallies]
    resampled = resampling.bootstrap(list(runs.values()), resamples, seed)
    return {
        (name, metric): _Estimate(name, metric, runs[name, metric], means)
        for (name, metric), means in zip(runs, resampled, strict=True)
    }


def _unit_counts(tally: SystemTally, metric: str, units: Integers) -> UnitCounts:
    counts = tally.raw_counts if metric.startswith(RAW_PREFIX) else tally.counts
    formula = supported_formulas(tally, counts)[metric.removeprefix(RAW_PREFIX)]
    return resampling.counts_by_unit(formula, counts, units)


def _describe_system(
    system: _ScoredSystem, metrics: Sequence[str], estimates: Mapping[tuple[str, str], _Estimate]
) -> dict[str, Any]:
    figures = {metric: _summary(estimates.get((system.name, metric))) for metric in metrics}
    return {"name": system.name, "figures": figures, "runs": system.results}


def _summary(estimate: _Estimate | None) -> dict[str, Any] | None:
    if estimate is None or math.isnan(estimate.mean):
        return None
    values = estimate.values
    low, high = resampling.interval(estimate.resampled)
    sd = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": estimate.mean, "sd": sd, "low": low, "high": high, "values": values}


def _paired_test(one: _Estimate, against: _Estimate, resamples: int, seed: int) -> dict[str, Any]:
    low, high = resampling.interval(one.resampled - against.resampled)
    difference = reduction = p_value = None
    if not math.isnan(one.mean - against.mean):  # A constant prediction has no Pearson.
        difference = one.mean - against.mean
        reduction = error_reduction(one.metric, against.mean, one.mean)
        p_value = resampling.permutation_p(one.runs, against.runs, resamples, seed)
    return {
        "system": one.system,
        "against": against.system,
        "metric": one.metric,
        "difference": difference,
        "low": low,
        "high": high,
        "error_reduction": reduction,
        "p_uncorrected": p_value,
        "p_value": p_value,
    }


def _correct_p_values(tests: Sequence[dict[str, Any]]) -> None:
    """Set each test's `p_value` by Holm's correction for all the tests that have one."""
    with_p = [test for test in tests if test["p_uncorrected"] is not None]
    corrected = resampling.holm([test["p_uncorrected"] for test in with_p])
    for test, p_value in zip(with_p, corrected, strict=True):
        test["p_value"] = p_value
