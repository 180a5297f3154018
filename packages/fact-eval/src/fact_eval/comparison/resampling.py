"""Bootstrap intervals and paired permutation tests, from counts that were made once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from fact_eval.scoring.counting import Counts
from fact_eval.scoring.figures import Metric
from fact_eval.scoring.items import Floats, Integers

CONFIDENCE = 0.95
_CELLS_AT_ONCE = 500_000
#: A difference that only rounding tells from the observed one is a tie, and counts against it.
_TIE = 1e-12


def units_of(documents: Sequence[str | None]) -> tuple[str, Integers]:
    """What is resampled, and each sentence's unit: its document if there are several."""
    if len(set(documents) - {None}) < 2:
        return "sentence", np.arange(len(documents))
    numbers: dict[str | int, int] = {}
    # A sentence that names no document is one by itself.
    units = (numbers.setdefault(name or row, len(numbers)) for row, name in enumerate(documents))
    return "document", np.fromiter(units, np.int64)


@dataclass(frozen=True)
class Run:
    """One run's counts for one metric: a row for each unit, and a column for each count."""

    metric: Metric
    names: list[str]
    table: Floats

    def value(self, sums: Floats) -> Any:
        """The metric of summed rows. `sums` has the counts along its last axis."""
        return self.metric(lambda name: sums[..., self.names.index(name)])

    @property
    def totals(self) -> Floats:
        return np.asarray(self.table.sum(axis=0))


def run_of(metric: Metric, counts: Counts, units: Integers) -> Run:
    """The counts that `metric` reads, summed within each unit."""
    read: dict[str, Any] = {}
    metric(lambda name: read.setdefault(name, counts[name].sum()))
    return Run(metric, list(read), np.stack([np.bincount(units, counts[n]) for n in read], axis=1))


def bootstrap(groups: Sequence[Sequence[Run]], resamples: int, seed: int) -> list[Floats]:
    """Each group's mean over its runs, on every resample. All see the same resamples."""
    runs = [run for group in groups for run in group]
    sums = iter(_weighted(_draws(len(runs[0].table), resamples, seed), runs))
    return [np.mean([run.value(next(sums)) for run in group], axis=0) for group in groups]


def interval(values: Floats) -> tuple[float | None, float | None]:
    """The percentile interval of the resamples in which the figure exists."""
    values = values[~np.isnan(values)]
    if not len(values):
        return None, None
    low, high = np.quantile(values, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def permutation_p(one: Sequence[Run], other: Sequence[Run], resamples: int, seed: int) -> float:
    """The two-sided p of the difference in mean, swapping the two systems' units at random.

    With so few units that every swap can be tried, it is exact.
    """
    size = len(one[0].table)
    exact = size < resamples.bit_length()
    swaps = _all_swaps(size) if exact else _random_swaps(size, resamples, seed)
    runs = [*one, *other]
    moved = list(zip(runs, _weighted(swaps, runs), strict=True))
    differences = sum(
        a.value(a.totals - from_a + from_b) - b.value(b.totals - from_b + from_a)
        for (a, from_a), (b, from_b) in product(moved[: len(one)], moved[len(one) :])
    )
    # The first swap is none at all, so the observed difference counts itself, and p > 0.
    sizes = np.abs(np.asarray(differences))
    return float(np.mean(~(sizes < sizes[0] - _TIE)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for several comparisons."""
    corrected, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        corrected[index] = highest
    return corrected


def _weighted(weights: Iterator[Floats], runs: Sequence[Run]) -> list[Floats]:
    """Each run's sums under each row of weights."""
    table = np.hstack([run.table for run in runs])
    sums = np.vstack([block @ table for block in weights])
    return np.split(sums, np.cumsum([len(run.names) for run in runs])[:-1], axis=1)


def _blocks(size: int, resamples: int) -> Iterator[int]:
    rows = max(1, _CELLS_AT_ONCE // size)
    return (min(rows, resamples - done) for done in range(0, resamples, rows))


def _draws(size: int, resamples: int, seed: int) -> Iterator[Floats]:
    """How often each unit is drawn in each resample."""
    random = np.random.default_rng(seed)
    for rows in _blocks(size, resamples):
        drawn = random.integers(size, size=(rows, size))
        drawn += np.arange(rows)[:, None] * size
        yield np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size).astype(float)


def _random_swaps(size: int, resamples: int, seed: int) -> Iterator[Floats]:
    random = np.random.default_rng(seed)
    yield np.zeros((1, size))
    for rows in _blocks(size, resamples):
        bits = random.integers(256, size=(rows, -(-size // 8)), dtype=np.uint8)
        yield np.unpackbits(bits, axis=1, count=size).astype(float)


def _all_swaps(size: int) -> Iterator[Floats]:
    yield ((np.arange(2**size)[:, None] >> np.arange(size)) & 1).astype(float)
