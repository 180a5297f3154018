"""Compare several systems on one gold file, with intervals and paired tests."""

import math
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from fact_eval.comparison import resampling
from fact_eval.comparison.resampling import Run
from fact_eval.inputs import Opened, Source, gold_records
from fact_eval.options import MAX_RESAMPLES, RESAMPLES, SEED, Options
from fact_eval.problems import FactError, unknown_name
from fact_eval.records import Record
from fact_eval.scoring import pairs_of, result_of, signature
from fact_eval.scoring.counting import Counts
from fact_eval.scoring.figures import Metric, supported_metrics
from fact_eval.scoring.items import Floats, Integers
from fact_eval.scoring.tally import Tally, tally_pairs

#: Each system's name, with its predictions or a list of them, one for each seed.
Systems = Mapping[str, Source | Sequence[Source]]

_RAW = "raw."
_END_TO_END = ("full.f1", "author.f1", "nested.f1", "triplet.f1", "macro_f1")
_ON_GOLD_HEADS = ("macro_f1", "author.f1", "full.f1", "triplet.f1", "pearson", "mae")
_LAST_RESORTS = ("source_target.f1", "polarity.macro_f1", "author.recall", "triplet.recall")


def runs_of(system: Source | Sequence[Source]) -> list[Source]:
    """A system's runs. A path, or a sequence of records, is a single run."""
    if isinstance(system, str | Path | Opened):
        return [system]
    items = list(system)
    records = [item for item in items if isinstance(item, Record)]
    return [item for item in items if not isinstance(item, Record)] or [records]


@dataclass(frozen=True)
class System:
    """A system's name and the tally of each run."""

    name: str
    tallies: list[Tally]

    def metric_names(self) -> list[str]:
        """The figures that every run supports."""
        first, *others = (supported_metrics(tally, tally.counts) for tally in self.tallies)
        return [name for name in first if all(name in other for other in others)]

    def measured(self, name: str) -> list[tuple[Metric, Counts]]:
        """Each run's way to the figure `name`; none if any run cannot support it."""
        found = []
        for tally in self.tallies:
            counts = tally.raw_counts if name.startswith(_RAW) else tally.counts
            metric = supported_metrics(tally, counts).get(name.removeprefix(_RAW))
            if metric is None:
                return []
            found.append((metric, counts))
        return found


def check_same_setting(systems: Sequence[System]) -> None:
    """Refuse to rank a system that was given the targets against one that had to find them."""
    names = {tally.gold_heads: system.name for system in systems for tally in system.tallies}
    if len(names) > 1:
        raise FactError(
            f"{names[True]!r} was given the gold heads and {names[False]!r} is end to end, so they "
            "cannot be ranked; predict both the same way, or score each by itself"
        )


def choose_metrics(systems: Sequence[System], wanted: Sequence[str]) -> list[str]:
    """The full names of the figures to show. The first is the one that is tested."""
    supported = [system.metric_names() for system in systems]
    if wanted:
        known = list(dict.fromkeys(name for names in supported for name in names))
        return list(dict.fromkeys(_full_name(name, known) for name in wanted))
    shared = set(supported[0]).intersection(*supported)
    chosen = [name for name in dict.fromkeys(_usual(systems)) if name in shared]
    chosen = chosen or [name for name in _LAST_RESORTS if name in shared][:1]
    if not chosen:
        raise FactError("these systems share no figure; compare systems of one projection")
    return chosen


def _usual(systems: Sequence[System]) -> Iterator[str]:
    tallies = [tally for system in systems for tally in system.tallies]
    if not tallies[0].gold_heads:
        yield from _END_TO_END
        return
    if all(tally.total("with_score") for tally in tallies):
        yield from ("pearson", "mae")
    yield from _ON_GOLD_HEADS


def _full_name(name: str, known: Sequence[str]) -> str:
    """`triplet` is `triplet.f1`, `CT+` is `per_label.CT+.f1`, and `raw.` may go before any."""
    prefix, bare = (_RAW, name.removeprefix(_RAW)) if name.startswith(_RAW) else ("", name)
    spellings = (bare, f"{bare}.f1", f"{bare}.macro_f1", f"per_label.{bare}.f1")
    if found := next((spelling for spelling in spellings if spelling in known), None):
        return prefix + found
    short = [
        each.removesuffix(".f1") for each in known if not each.endswith(("precision", "recall"))
    ]
    raise unknown_name("or unsupported metric", name, short)


Comparison = dict[str, Any]


@dataclass(frozen=True)
class _Estimate:
    """One figure of one system: its runs, and their mean on each resample."""

    system: str
    metric: str
    runs: list[Run]
    resampled: Floats

    @property
    def values(self) -> list[float]:
        return [float(run.value(run.totals)) for run in self.runs]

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
    resamples: int = RESAMPLES,
    seed: int = SEED,
    **options: Any,
) -> Comparison:
    """The object that `fact-eval compare --json` prints.

    `systems` maps each name to its predictions, or to a list of them, one for each seed. Each is
    tested against `baseline`, by default the first, on the first of `metrics`. The other
    keywords are those of `score`.
    """
    if not systems:
        raise FactError("there are no systems to compare; give at least one")
    if not 1 <= resamples <= MAX_RESAMPLES or seed < 0:
        raise FactError(f"give from 1 to {MAX_RESAMPLES:,} resamples, and a seed of 0 or more")
    baseline = next(iter(systems)) if baseline is None else baseline
    if baseline not in systems:
        raise unknown_name("baseline", baseline, systems)
    sentences, settings = list(gold_records(gold)), Options(**options)
    scored = [_scored(sentences, name, runs_of(runs), settings) for name, runs in systems.items()]
    check_same_setting(scored)
    names = choose_metrics(scored, [metrics] if isinstance(metrics, str) else metrics)
    unit, units = resampling.units_of(scored[0].tallies[0].documents)
    estimates = _estimates(scored, names, units, resamples, seed)
    if lacking := [name for name in systems if (name, names[0]) not in estimates]:
        raise FactError(f"{lacking[0]!r} has no {names[0]}; put first a metric that all have")
    pairs = combinations(systems, 2) if all_pairs else ((baseline, name) for name in systems)
    tests = [
        _test(estimates[name, names[0]], estimates[against, names[0]], resamples, seed)
        for against, name in pairs
        if name != against
    ]
    return {
        "metrics": names,
        "baseline": baseline,
        "systems": [_described(system, names, estimates) for system in scored],
        "tests": _corrected(tests),
        "resampling": {"unit": unit, "units": int(units.max()) + 1, "resamples": resamples}
        | {"seed": seed, "confidence": resampling.CONFIDENCE, "correction": "holm"},
        "signature": f"{signature(scored[0].tallies[0])}|resamples:{resamples}|seed:{seed}",
    }


def _scored(gold: list[Record], name: str, runs: Iterable[Source], options: Options) -> System:
    try:
        return System(name, [tally_pairs(pairs_of(gold, run, options), options) for run in runs])
    except FactError as error:
        raise FactError(f"system {name!r}: {error}") from None


def _estimates(
    systems: Sequence[System], metrics: Sequence[str], units: Integers, resamples: int, seed: int
) -> dict[tuple[str, str], _Estimate]:
    runs = {
        (system.name, metric): [resampling.run_of(*measured, units) for measured in found]
        for system in systems
        for metric in metrics
        if (found := system.measured(metric))
    }
    draws = resampling.bootstrap(list(runs.values()), resamples, seed) if runs else []
    return {key: _Estimate(*key, runs[key], drawn) for key, drawn in zip(runs, draws, strict=True)}


def _described(
    system: System, metrics: Sequence[str], estimates: dict[tuple[str, str], _Estimate]
) -> dict[str, Any]:
    return {
        "name": system.name,
        "figures": {name: _summary(estimates.get((system.name, name))) for name in metrics},
        "runs": [result_of(tally) for tally in system.tallies],
    }


def _summary(estimate: _Estimate | None) -> dict[str, Any] | None:
    if estimate is None or math.isnan(estimate.mean):
        return None
    values, (low, high) = estimate.values, resampling.interval(estimate.resampled)
    sd = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": estimate.mean, "sd": sd, "low": low, "high": high, "values": values}


def _test(one: _Estimate, other: _Estimate, resamples: int, seed: int) -> dict[str, Any]:
    difference = one.mean - other.mean
    exists = not math.isnan(difference)  # a constant prediction has no Pearson
    low, high = resampling.interval(one.resampled - other.resampled)
    p = resampling.permutation_p(one.runs, other.runs, resamples, seed) if exists else None
    return {
        "system": one.system,
        "against": other.system,
        "metric": one.metric,
        "difference": difference if exists else None,
        "low": low,
        "high": high,
        "error_reduction": error_reduction(one.metric, other.mean, one.mean) if exists else None,
        "p_uncorrected": p,
        "p_value": p,
    }


def error_reduction(metric: str, before: float, after: float) -> float | None:
    """The share of the error that is gone. The error is MAE itself, or any other figure's lack."""
    error, left = (before, after) if metric.endswith("mae") else (1 - before, 1 - after)
    return (error - left) / error if error > 1e-12 else None


def _corrected(tests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    made = [test for test in tests if test["p_value"] is not None]
    for test, p in zip(made, resampling.holm([test["p_value"] for test in made]), strict=True):
        test["p_value"] = p
    return tests
