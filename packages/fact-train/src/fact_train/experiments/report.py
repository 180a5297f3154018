"""An experiment's results: a section for each test, and in it an entry for each system."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from fact_eval import Comparison, Record
from fact_train.experiments.costs import SystemCosts


@dataclass
class ReportEntry:
    """The result of one system on one dataset.

    An unfinished or failed system still has the figures of the seeds that did finish.
    """

    name: str
    label: str
    #: A quoted entry has only a paper's cells.
    state: Literal["done", "skipped", "unfinished", "failed", "quoted"] = "done"
    notes: list[str] = field(default_factory=list)
    #: The predictions of each finished seed, and the result of `fact_eval.score` for each.
    predictions: dict[int, list[Record]] = field(default_factory=dict)
    scores: list[dict[str, Any]] = field(default_factory=list)
    #: The folders of the runs that made the predictions.
    runs: list[str] = field(default_factory=list)
    #: Each figure's mean, sd and interval, and the paired test, as `fact_eval.compare` gives them.
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    test: dict[str, Any] | None = None
    #: The paper's cell for each figure, as printed.
    published: dict[str, str] = field(default_factory=dict)
    published_notes: list[str] = field(default_factory=list)
    costs: SystemCosts | None = None

    @property
    def gold_heads(self) -> bool:
        """Whether the system was given the targets."""
        return any(result["gold_heads"] for result in self.scores)

    def fail(self, reason: str) -> None:
        """Mark the entry as failed, and drop its predictions."""
        self.state = "failed"
        self.notes.append(f"Failed: {reason}")
        self.predictions = {}
        self.scores = []

    def as_json(self) -> dict[str, Any]:
        """Return the entry's part of the report's JSON, which has seeds in place of predictions."""
        fields = dict(vars(self))
        del fields["predictions"], fields["scores"]
        costs = asdict(self.costs) if self.costs else None
        return {**fields, "costs": costs, "seeds": list(self.predictions)}


@dataclass
class ReportSection:
    """Entries that were scored on the same sentences and in the same way."""

    name: str
    gold: Sequence[Record]
    entries: list[ReportEntry]
    #: The scorer's `normalize` option.
    normalization: str
    notes: Sequence[str] = ()
    #: The result of `fact_eval.compare`, or None if no entry has predictions.
    comparison: Comparison | None = None

    @property
    def systems(self) -> dict[str, list[list[Record]]]:
        """The entries' predictions, in the form that `fact_eval.compare` takes."""
        scored = [entry for entry in self.entries if entry.predictions]
        return {entry.label: list(entry.predictions.values()) for entry in scored}


@dataclass(frozen=True)
class ExperimentReport:
    """Everything that an experiment found."""

    title: str
    #: The figures that the experiment's file asks for. They are the table's first columns.
    figures: Sequence[str]
    sections: Sequence[ReportSection]
    skipped: Sequence[ReportEntry]
    notes: Sequence[str]
    #: The name of the results' folder, which the table's label holds.
    name: str
    shows_error_reduction: bool

    @property
    def entries(self) -> list[ReportEntry]:
        """The entries of every section, and then those of the skipped systems."""
        return [*(entry for section in self.sections for entry in section.entries), *self.skipped]

    @property
    def incomplete(self) -> list[str]:
        """The names of the failed and unfinished systems, or of all if every one was skipped."""
        states = ("failed", "unfinished") if self.sections else ("skipped",)
        return list(dict.fromkeys(entry.name for entry in self.entries if entry.state in states))

    def as_json(self) -> dict[str, Any]:
        """Return the object that `fact experiment --json` prints."""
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
