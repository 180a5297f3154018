"""Work out what a system costs: its models' size, their training time and their speed."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from safetensors import safe_open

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
