"""An experiment's results: its entries, in sections that were each compared on one test set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fact_eval import Comparison, Record, compare

_RAW = "raw."


@dataclass
class Entry:
    """One system on one test set. `state` is done, skipped, unfinished or failed.

    An unfinished or failed system still has the figures of the seeds that did finish.
    """

    name: str
    label: str
    state: str = "done"
    notes: list[str] = field(default_factory=list)
    predictions: dict[int, list[Record]] = field(default_factory=dict)
    #: One seed's result of `fact_eval.score`, which shows what the system can be compared on.
    scores: dict[str, Any] = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    test: dict[str, Any] | None = None
    published: dict[str, str] = field(default_factory=dict)
    published_notes: list[str] = field(default_factory=list)

    @property
    def gold_heads(self) -> bool:
        return bool(self.scores.get("gold_heads"))

    def as_json(self) -> dict[str, Any]:
        shown = {key: v for key, v in vars(self).items() if key not in ("predictions", "scores")}
        return {**shown, "seeds": list(self.predictions)}


@dataclass
class Section:
    """Entries that were scored on the same sentences in the same way."""

    name: str
    gold: Sequence[Record]
    entries: list[Entry]
    notes: Sequence[str] = ()
    comparison: Comparison | None = None

    @property
    def systems(self) -> dict[str, list[list[Record]]]:
        """The predictions, as `fact_eval.compare` takes them."""
        return {e.label: list(e.predictions.values()) for e in self.entries if e.predictions}

    def compare(self, metrics: Sequence[str], baseline: str, normalized: bool) -> None:
        """Compare the entries, and give each its figures and its test against the baseline."""
        if not normalized:
            usual = metrics or compare(self.gold, self.systems, resamples=1)["metrics"]
            metrics = [_RAW + name for name in usual]
        self.comparison = compare(self.gold, self.systems, metrics, baseline=baseline)
        entries = {entry.label: entry for entry in self.entries}
        for system in self.comparison["systems"]:
            figures = {n.removeprefix(_RAW): s for n, s in system["figures"].items() if s}
            entries[system["name"]].figures = figures
        for test in self.comparison["tests"]:
            entries[test["system"]].test = test


@dataclass(frozen=True)
class Report:
    """All that an experiment found. `figures` are the columns that its file asks for."""

    title: str
    figures: Sequence[str]
    sections: Sequence[Section]
    skipped: Sequence[Entry]
    notes: Sequence[str]

    @property
    def entries(self) -> list[Entry]:
        return [*(entry for section in self.sections for entry in section.entries), *self.skipped]

    @property
    def incomplete(self) -> list[str]:
        """The systems that failed or are unfinished; or the skipped ones, if that is all."""
        wanting = ("failed", "unfinished") if self.sections else ("skipped",)
        return list(dict.fromkeys(entry.name for entry in self.entries if entry.state in wanting))

    def as_json(self) -> dict[str, Any]:
        """The object that `fact experiment --json` prints."""
        sections = [
            {
                "name": section.name,
                "sentences": len(section.gold),
                "notes": list(section.notes),
                "systems": [entry.as_json() for entry in section.entries],
                "comparison": section.comparison,
            }
            for section in self.sections
        ]
        skipped = [entry.as_json() for entry in self.skipped]
        return {"title": self.title, "sections": sections, "skipped": skipped, "notes": self.notes}
