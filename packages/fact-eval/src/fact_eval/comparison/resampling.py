"""Bootstrap intervals and paired permutation tests, from counts that were made once.

A unit is what is resampled: a document or a sentence. A resample is a weight for each unit, so the
sums of many resamples are one product of a matrix of weights and a table of counts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from fact_eval.scoring.columns import Floats, Integers
from fact_eval.scoring.counting import Counts
from fact_eval.scoring.figures import Formula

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
