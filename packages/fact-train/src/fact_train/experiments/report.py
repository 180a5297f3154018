"""An experiment's results: a section for each test, and in it an entry for each system.

An entry may have the system's costs, which are its models' size, training time and speed.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from safetensors import safe_open

from fact_eval import Comparison, Record
from fact_train.experiments.caches import Dataset
from fact_train.experiments.plan import ExperimentPlan, PlannedRow
from fact_train.experiments.predictions import predictions_file, runs_behind, timing_file
from fact_train.harness.run import Run, read_json


@dataclass(frozen=True)
class SystemCosts:
    """The costs of one seed of a system. Those of a combiner are its models' costs together."""

    #: The pretrained models that the system starts from.
    models: list[str]
    parameters: int
    #: This includes the validation, and the experiment's runs that the system starts from.
    training_seconds: float
    #: This is the speed of one pass over the test sentences, without the loading of the model.
    sentences_per_second: float
    #: The kinds of device that trained or predicted, such as `cpu` and `cuda`.
    devices: list[str]

    def texts(self) -> dict[str, str]:
        """Return the cells of the system's row in the table of costs, by their column's title."""
        return {
            "model": " + ".join(Path(model).name for model in self.models),
            "parameters": f"{self.parameters / 1e6:,.1f}M",
            "training (min)": f"{self.training_seconds / 60:,.1f}",
            "sentences/s": f"{self.sentences_per_second:,.1f}",
            "device": ", ".join(self.devices),
        }


def costs_of(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> SystemCosts:
    """Return the costs of a system that has predictions on `test`, as means over its seeds."""
    models = []
    devices: set[str] = set()
    parameters = 0
    training_seconds = predicting_seconds = 0.0
    for model in _models_used(row):
        runs = [run for run in runs_behind(model, plan) if run.finished]
        models.append(Run.open(runs[0].lineage[0].folder).pretrained_model)
        parameters += _count_parameters(Run.open(runs[0].folder))
        lineages = [Run.open(each.folder) for run in runs for each in run.lineage]
        trainings = [run.manifest["training"] for run in lineages]
        training_seconds += sum(training["seconds"] for training in trainings) / len(runs)
        files = [predictions_file(run, model.system, test, plan) for run in runs]
        timings = [read_json(timing_file(file)) for file in files]
        predicting_seconds += fmean(timing["seconds"] for timing in timings)
        devices.update(work["device"] for work in (*trainings, *timings))
    speed = len(plan.corpora.records(test, plan.options.split)) / predicting_seconds
    return SystemCosts(models, parameters, training_seconds, speed, sorted(devices))


def _models_used(row: PlannedRow) -> list[PlannedRow]:
    """Return each model or search that a system's predictions come from, once."""
    if not row.system.combiner:
        return [row]
    used = {model.system.name: model for each in row.inputs for model in _models_used(each)}
    return list(used.values())


def _count_parameters(run: Run) -> int:
    """Return the number of a run's weights. Only the headers of its files are read."""
    count = 0
    for path in run.model.glob("*.safetensors"):
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
            count += sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    return count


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
