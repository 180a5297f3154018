"""Compare several systems on one gold file, with intervals and paired tests."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from fact_eval.comparison.table import Comparison as Comparison
from fact_eval.comparison.table import comparison_html
from fact_eval.figure_names import (
    RAW_PREFIX,
    comparable_figures,
    figure_name,
    has_figure,
    lower_is_better,
)
from fact_eval.inputs import OpenedInput, Source, gold_records
from fact_eval.notebooks import DisplayedDict, holds_columns, items_of
from fact_eval.options import MAX_RESAMPLES, RESAMPLES, SEED, Options
from fact_eval.problems import FactError, listing, unknown_name
from fact_eval.records import Record
from fact_eval.scoring import ScoreResult, result_of
from fact_eval.scoring.counting import Counts, Floats, Integers
from fact_eval.scoring.figures import Formula, supported_formulas
from fact_eval.scoring.pairs import pairs_of
from fact_eval.scoring.tally import SystemTally, signature, tally_pairs

CONFIDENCE = 0.95
#: The weights are made in blocks of this size, which bounds their memory.
_WEIGHTS_AT_ONCE = 500_000
#: Two differences that are this close count as equal, since only rounding separates them.
_TIE = 1e-12


@dataclass(frozen=True)
class UnitCounts:
    """One run's counts for one figure, with a row for each unit and a column for each count."""

    formula: Formula
    column_names: list[str]
    table: Floats

    def figure_of(self, sums: Floats) -> Any:
        """Return the figure for one row of sums, or for each of many rows."""
        return self.formula(lambda name: sums[..., self.column_names.index(name)])

    @property
    def totals(self) -> Floats:
        """The sum of each count over all units."""
        return np.asarray(self.table.sum(axis=0))


def units_of(documents: Sequence[str | None]) -> tuple[str, Integers]:
    """Return the kind of unit, and the number of each sentence's unit.

    The unit is the document if there are several. A sentence with no document is a unit by itself.
    """
    if len(set(documents) - {None}) < 2:
        return "sentence", np.arange(len(documents))
    numbers: dict[str | int, int] = {}
    units = [numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(documents)]
    return "document", np.array(units, np.int64)


def counts_by_unit(formula: Formula, counts: Counts, units: Integers) -> UnitCounts:
    """Return the counts that `formula` reads, summed within each unit."""
    totals: dict[str, Any] = {}

    def recorded_total(name: str) -> Any:
        totals[name] = counts[name].sum()
        return totals[name]

    formula(recorded_total)  # Computing the figure once shows which counts it needs.
    columns = [np.bincount(units, counts[name]) for name in totals]
    return UnitCounts(formula, list(totals), np.stack(columns, axis=1))


def bootstrap(groups: Sequence[Sequence[UnitCounts]], resamples: int, seed: int) -> list[Floats]:
    """Return each group's mean over its runs, on every resample. All get the same resamples."""
    runs = [run for group in groups for run in group]
    unit_count = len(runs[0].table)
    sums = iter(_weighted_sums(_bootstrap_weights(unit_count, resamples, seed), runs))
    return [np.mean([run.figure_of(next(sums)) for run in group], axis=0) for group in groups]


def interval(values: Floats) -> tuple[float | None, float | None]:
    """Return the percentile interval of the resamples in which the figure exists."""
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return None, None
    low, high = np.quantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def permutation_p(
    first: Sequence[UnitCounts], second: Sequence[UnitCounts], resamples: int, seed: int
) -> float:
    """Return the two-sided p of the difference between two systems' means over their runs.

    Each resample swaps some units between the systems. If there are no more possible swaps than
    `resamples`, all are tried and the test is exact.
    """
    unit_count = len(first[0].table)
    if unit_count <= math.log2(resamples):
        swaps = _all_swaps(unit_count)
    else:
        swaps = _random_swaps(unit_count, resamples, seed)
    swapped_sums = _weighted_sums(swaps, [*first, *second])
    first_runs = zip(first, swapped_sums[: len(first)], strict=True)
    second_runs = zip(second, swapped_sums[len(first) :], strict=True)
    differences = np.zeros(len(swapped_sums[0]))
    for (one, from_one), (other, from_other) in product(first_runs, second_runs):
        one_after = one.figure_of(one.totals - from_one + from_other)
        other_after = other.figure_of(other.totals - from_other + from_one)
        differences += one_after - other_after
    # The first resample swaps nothing. So the observed difference counts itself, and p is not 0.
    observed = abs(differences[0])
    is_smaller = np.abs(differences) < observed - _TIE
    return float(np.mean(~is_smaller))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values after Holm's correction for several comparisons, in the same order."""
    corrected = list(p_values)
    highest = 0.0
    smallest_first = sorted(range(len(p_values)), key=p_values.__getitem__)
    for rank, index in enumerate(smallest_first):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected


def _weighted_sums(weights: Iterator[Floats], runs: Sequence[UnitCounts]) -> list[Floats]:
    """Return each run's sums under each row of weights."""
    table = np.hstack([run.table for run in runs])
    sums = np.vstack([block @ table for block in weights])
    column_ends = np.cumsum([len(run.column_names) for run in runs])
    return np.split(sums, column_ends[:-1], axis=1)


def _block_sizes(unit_count: int, resamples: int) -> list[int]:
    """Return how many resamples each block of weights holds."""
    rows = max(1, _WEIGHTS_AT_ONCE // unit_count)
    return [min(rows, resamples - done) for done in range(0, resamples, rows)]


def _bootstrap_weights(unit_count: int, resamples: int, seed: int) -> Iterator[Floats]:
    """Yield, in blocks, how often each unit is drawn in each resample."""
    random = np.random.default_rng(seed)
    for rows in _block_sizes(unit_count, resamples):
        drawn = random.integers(unit_count, size=(rows, unit_count))
        # With a range of its own for each row, one call counts all rows.
        drawn += np.arange(rows)[:, None] * unit_count
        times_drawn = np.bincount(drawn.ravel(), minlength=rows * unit_count)
        yield times_drawn.reshape(rows, unit_count).astype(float)


def _random_swaps(unit_count: int, resamples: int, seed: int) -> Iterator[Floats]:
    """Yield, in blocks, a row of zeros and then random rows with 1 for each swapped unit."""
    random = np.random.default_rng(seed)
    yield np.zeros((1, unit_count))
    for rows in _block_sizes(unit_count, resamples):
        random_bytes = random.integers(256, size=(rows, math.ceil(unit_count / 8)), dtype=np.uint8)
        yield np.unpackbits(random_bytes, axis=1, count=unit_count).astype(float)


def _all_swaps(unit_count: int) -> Iterator[Floats]:
    """Yield one block with every row of zeros and ones, starting with the row of zeros."""
    numbers = np.arange(2**unit_count)[:, None]
    bits = (numbers >> np.arange(unit_count)) & 1
    yield bits.astype(float)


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
    unit, units = units_of(tallies[0].documents)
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
            "confidence": CONFIDENCE,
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
    resampled = bootstrap(list(runs.values()), resamples, seed)
    return {
        (name, metric): _Estimate(name, metric, runs[name, metric], means)
        for (name, metric), means in zip(runs, resampled, strict=True)
    }


def _unit_counts(tally: SystemTally, metric: str, units: Integers) -> UnitCounts:
    counts = tally.raw_counts if metric.startswith(RAW_PREFIX) else tally.counts
    formula = supported_formulas(tally, counts)[metric.removeprefix(RAW_PREFIX)]
    return counts_by_unit(formula, counts, units)


def _describe_system(
    system: _ScoredSystem, metrics: Sequence[str], estimates: Mapping[tuple[str, str], _Estimate]
) -> dict[str, Any]:
    figures = {metric: _summary(estimates.get((system.name, metric))) for metric in metrics}
    return {"name": system.name, "figures": figures, "runs": system.results}


def _summary(estimate: _Estimate | None) -> dict[str, Any] | None:
    if estimate is None or math.isnan(estimate.mean):
        return None
    values = estimate.values
    low, high = interval(estimate.resampled)
    sd = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": estimate.mean, "sd": sd, "low": low, "high": high, "values": values}


def _paired_test(one: _Estimate, against: _Estimate, resamples: int, seed: int) -> dict[str, Any]:
    low, high = interval(one.resampled - against.resampled)
    difference = reduction = p_value = None
    if not math.isnan(one.mean - against.mean):  # A constant prediction has no Pearson.
        difference = one.mean - against.mean
        reduction = error_reduction(one.metric, against.mean, one.mean)
        p_value = permutation_p(one.runs, against.runs, resamples, seed)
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
    corrected = holm([test["p_uncorrected"] for test in with_p])
    for test, p_value in zip(with_p, corrected, strict=True):
        test["p_value"] = p_value
