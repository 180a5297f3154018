"""Named systems, each with one run or several, and the figures on which they can be compared."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fact_eval.inputs import Opened, Source
from fact_eval.problems import FactError, unknown_name
from fact_eval.records import Record
from fact_eval.scoring.counting import Counts
from fact_eval.scoring.figures import Metric, supported_metrics
from fact_eval.scoring.tally import Tally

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
