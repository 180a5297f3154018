"""Compare several systems on one gold file, with bootstrap intervals and paired permutation tests.

Each run is counted once. A unit is what is resampled: a document or a sentence. A resample is a
weight for each unit, so the sums of many resamples are one product of a matrix of weights and a
table of counts. `table` writes the comparison for a reader.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, product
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
from fact_eval.input_kinds import OpenedInput
from fact_eval.inputs import Source, gold_records
from fact_eval.notebooks import DisplayedDict, holds_columns, items_of
from fact_eval.options import MAX_RESAMPLES, RESAMPLES, SEED, Options
from fact_eval.problems import FactError, listing, unknown_name
from fact_eval.records import Record
from fact_eval.scoring import ScoreResult, result_of
from fact_eval.scoring.counting import Array
from fact_eval.scoring.figures import compute_figure
from fact_eval.scoring.pairs import pairs_of
from fact_eval.scoring.tally import SystemTally, signature, tally_pairs

#: Each system's name, with its predictions or a list of them, one for each seed.
Systems = Mapping[str, Source | Sequence[Source]]

_CONFIDENCE = 0.95
#: The weights are made in blocks of this size, which bounds their memory.
_WEIGHTS_AT_ONCE = 500_000
#: A difference this small is only rounding error.
_ROUNDING = 1e-12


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
    for name in chain.from_iterable(pairs or ()):
        if name not in systems:
            raise unknown_name("system", name, systems)
    if baseline is None:
        baseline = next(iter(systems))
    if pairs is None and all_pairs:
        pairs = list(combinations(systems, 2))
    elif pairs is None:
        pairs = [(baseline, name) for name in systems if name != baseline]
    wanted = [figure_name(name) for name in ([metrics] if isinstance(metrics, str) else metrics)]

    tallies = _tally_systems(gold, systems, Options(**options))
    results = {name: list(map(result_of, runs)) for name, runs in tallies.items()}
    metrics = _choose_metrics(results, wanted)
    resampler = _Resampler(tallies[baseline][0].documents, resamples, seed)
    estimates = {
        (name, metric): _Estimate([_Run(tally, metric, resampler.units) for tally in runs])
        for name, runs in tallies.items()
        for metric in metrics
        if all(has_figure(result, metric) for result in results[name])
    }
    resampler.bootstrap(list(estimates.values()))

    described = []
    for name, runs in results.items():
        figures = {metric: _summary(estimates.get((name, metric))) for metric in metrics}
        described.append({"name": name, "figures": figures, "runs": runs})
    scoring = signature(*(tally for runs in tallies.values() for tally in runs))
    unit, unit_count = resampler.unit, resampler.unit_count
    comparison = {
        "metrics": metrics,
        "baseline": baseline,
        "systems": described,
        "tests": _paired_tests(pairs, metrics[0], estimates, resampler),
        "resampling": {
            "unit": unit,
            "units": unit_count,
            "resamples": resamples,
            "seed": seed,
            "confidence": _CONFIDENCE,
            "correction": "holm",
        },
        "signature": f"{scoring}|{unit}s:{unit_count}|resamples:{resamples}|seed:{seed}",
    }
    return DisplayedDict(comparison, comparison_html)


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


def _tally_systems(
    gold: Source, systems: Systems, options: Options
) -> dict[str, list[SystemTally]]:
    """Return the tally of each run of each system. Raise FactError if they cannot be ranked."""
    sentences = list(gold_records(gold))
    tallies = {}
    for name, system in systems.items():
        try:
            runs = [pairs_of(sentences, run, options) for run in runs_of(system)]
            tallies[name] = [tally_pairs(pairs, options) for pairs in runs]
        except FactError as error:
            raise FactError(f"System {name!r}: {error}") from None
    given = [name for name in tallies for run in tallies[name] if run.gold_heads]
    found = [name for name in tallies for run in tallies[name] if not run.gold_heads]
    if given and found:
        raise FactError(
            f"The system {given[0]!r} was given the gold heads and {found[0]!r} is end to end, so "
            "they cannot be ranked. If both were given the targets, say so with --gold-heads. "
            "Otherwise predict both the same way, or score each by itself."
        )
    return tallies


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


def _choose_metrics(results: Mapping[str, list[ScoreResult]], wanted: Sequence[str]) -> list[str]:
    """Return the full names of the figures to show. The first is the one that is tested."""

    def lacking(metric: str) -> list[str]:
        return [name for name in results if not all(has_figure(r, metric) for r in results[name])]

    usual = comparable_figures([result for runs in results.values() for result in runs])
    if not wanted and not usual:
        raise FactError("These systems share no figure. Compare systems of one projection.")
    advice = f"such as {listing(usual, 'or')}" if usual else "or compare systems of one projection"
    for metric in wanted:
        if len(lacking(metric)) == len(results):
            reason = ""
            if metric.endswith(("pearson", "mae")):
                reason = " It needs a prediction for each of the author's targets."
            raise FactError(
                f"No system has {metric} on this gold.{reason} Choose another metric, {advice}."
            )
    if wanted and lacking(wanted[0]):
        raise FactError(
            f"The system {lacking(wanted[0])[0]!r} has no {wanted[0]}, which is the metric to be "
            f"tested. Put first a metric that every system has, {advice}."
        )
    return list(dict.fromkeys(wanted)) or usual


class _Run:
    """One run's counts for one figure, with a row for each unit and a column for each count."""

    def __init__(self, tally: SystemTally, metric: str, units: Array) -> None:
        self._tally, self._figure = tally, metric.removeprefix(RAW_PREFIX)
        counts = tally.raw_counts if metric.startswith(RAW_PREFIX) else tally.counts
        # Computing the figure once from a defaultdict shows which counts it reads.
        read: dict[str, float] = defaultdict(float)
        compute_figure(self._figure, read, tally)
        self._names = list(read)
        self.table = np.stack([np.bincount(units, counts[name]) for name in read], axis=1)
        self.totals = self.table.sum(axis=0)

    def figure_of(self, sums: Array) -> Any:
        """Return the figure for one row of sums, or for each of many rows."""
        by_name = dict(zip(self._names, sums.T, strict=True))
        return compute_figure(self._figure, by_name, self._tally)


class _Estimate:
    """One figure of one system: its value in each run, and their mean on each resample."""

    def __init__(self, runs: list[_Run]) -> None:
        self.runs = runs
        self.values = [float(run.figure_of(run.totals)) for run in runs]
        self.mean = statistics.fmean(self.values)
        self.resampled: Array = np.empty(0)


class _Resampler:
    """Resamples documents if gold names several, and otherwise sentences."""

    def __init__(self, documents: Sequence[str | None], resamples: int, seed: int) -> None:
        self._resamples, self._seed = resamples, seed
        self.unit = "document" if len(set(documents) - {None}) > 1 else "sentence"
        if self.unit == "sentence":
            documents = [None] * len(documents)
        numbers: dict[str | int, int] = {}
        units = [numbers.setdefault(doc or row, len(numbers)) for row, doc in enumerate(documents)]
        #: The number of each sentence's unit. A sentence with no document is a unit by itself.
        self.units = np.array(units)
        self.unit_count = len(numbers)

    def bootstrap(self, estimates: Sequence[_Estimate]) -> None:
        """Set each estimate's `resampled`. All get the same resamples."""
        sums = _weighted_sums(self._draws(), [run for each in estimates for run in each.runs])
        for each in estimates:
            each.resampled = np.mean([run.figure_of(sums[run]) for run in each.runs], axis=0)

    def permutation_p(self, first: _Estimate, second: _Estimate) -> float:
        """Return the two-sided p of the difference between two systems' means over their runs."""
        swapped = _weighted_sums(self._swaps(), [*first.runs, *second.runs])
        differences = np.zeros(len(swapped[first.runs[0]]))
        for one, other in product(first.runs, second.runs):
            one_after = one.figure_of(one.totals - swapped[one] + swapped[other])
            other_after = other.figure_of(other.totals - swapped[other] + swapped[one])
            differences += one_after - other_after
        # The first resample swaps nothing, so the observed difference counts itself and p is not 0.
        is_smaller = np.abs(differences) < abs(differences[0]) - _ROUNDING
        return float(np.mean(~is_smaller))

    def _block_sizes(self) -> list[int]:
        """Return how many resamples each block of weights holds."""
        rows = max(1, _WEIGHTS_AT_ONCE // self.unit_count)
        return [min(rows, self._resamples - done) for done in range(0, self._resamples, rows)]

    def _draws(self) -> Iterator[Array]:
        """Yield, in blocks, how often each unit is drawn in each resample."""
        random, units = np.random.default_rng(self._seed), self.unit_count
        for rows in self._block_sizes():
            drawn = random.integers(units, size=(rows, units))
            # With a range of its own for each row, one call counts all rows.
            drawn += np.arange(rows)[:, None] * units
            yield np.bincount(drawn.ravel(), minlength=rows * units).reshape(rows, units)

    def _swaps(self) -> Iterator[Array]:
        """Yield, in blocks, rows with 1 for each unit that is swapped. The first row swaps none.

        If there are no more possible rows than resamples, all are given and the test is exact.
        """
        random, units = np.random.default_rng(self._seed), self.unit_count
        if units <= math.log2(self._resamples):
            yield (np.arange(2**units)[:, None] >> np.arange(units)) & 1
            return
        yield np.zeros((1, units))
        for rows in self._block_sizes():
            random_bytes = random.integers(256, size=(rows, math.ceil(units / 8)), dtype=np.uint8)
            yield np.unpackbits(random_bytes, axis=1, count=units)


def _weighted_sums(weights: Iterable[Array], runs: Sequence[_Run]) -> dict[_Run, Array]:
    """Return each run's sums under each row of weights."""
    table = np.hstack([run.table for run in runs])
    sums = np.vstack([block.astype(float) @ table for block in weights])
    column_ends = np.cumsum([len(run.totals) for run in runs])
    return dict(zip(runs, np.split(sums, column_ends[:-1], axis=1), strict=True))


def _interval(values: Array) -> dict[str, float | None]:
    """Return the percentile interval of the resamples in which the figure exists."""
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return {"low": None, "high": None}
    low, high = np.quantile(values, [(1 - _CONFIDENCE) / 2, (1 + _CONFIDENCE) / 2])
    return {"low": float(low), "high": float(high)}


def _summary(estimate: _Estimate | None) -> dict[str, Any] | None:
    if estimate is None or math.isnan(estimate.mean):
        return None
    values = estimate.values
    sd = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": estimate.mean, "sd": sd, **_interval(estimate.resampled), "values": values}


def _paired_tests(
    pairs: Sequence[tuple[str, str]],
    metric: str,
    estimates: Mapping[tuple[str, str], _Estimate],
    resampler: _Resampler,
) -> list[dict[str, Any]]:
    """Return the test of the second system of each pair against the first."""
    tests = []
    for against, name in pairs:
        before, after = estimates[against, metric], estimates[name, metric]
        test: dict[str, Any] = {"system": name, "against": against, "metric": metric}
        test |= {"difference": None, **_interval(after.resampled - before.resampled)}
        test |= dict.fromkeys(["error_reduction", "p_uncorrected", "p_value"])
        if not math.isnan(after.mean - before.mean):  # A constant prediction has no Pearson.
            test["difference"] = after.mean - before.mean
            test["error_reduction"] = error_reduction(metric, before.mean, after.mean)
            test["p_uncorrected"] = resampler.permutation_p(after, before)
        tests.append(test)
    with_p = [test for test in tests if test["p_uncorrected"] is not None]
    for test, p_value in zip(with_p, holm([test["p_uncorrected"] for test in with_p]), strict=True):
        test["p_value"] = p_value
    return tests


def error_reduction(metric: str, before: float, after: float) -> float | None:
    """Return the share of the error that is gone, or None if there was no error before.

    The error is MAE itself, or 1 minus any other figure.
    """
    if not lower_is_better(metric):
        before, after = 1 - before, 1 - after
    if before <= _ROUNDING:
        return None
    return (before - after) / before


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values after Holm's correction for several comparisons, in the same order."""
    corrected = list(p_values)
    highest = 0.0
    smallest_first = sorted(range(len(p_values)), key=p_values.__getitem__)
    for rank, index in enumerate(smallest_first):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected
