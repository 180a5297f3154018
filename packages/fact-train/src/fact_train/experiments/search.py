"""The 2022 paper's greedy search over corpus combinations, decided on dev."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from fact_eval import FactError
from fact_train.experiments.plan import Row
from fact_train.experiments.trainings import Shelf, Training
from fact_train.harness.run import Run


@dataclass(frozen=True)
class Step:
    """A combination of corpora, with its mean dev figure over the seeds."""

    trainings: Sequence[Training]
    dev: float

    @property
    def corpora(self) -> str:
        return "+".join(Path(each.corpus).name for each in self.trainings[0].data)


@dataclass(frozen=True)
class Search:
    """A search, as far as the finished runs take it. It has ended if nothing is `waiting`."""

    waiting: Sequence[Training] = ()
    steps: Sequence[Step] = ()
    monitor: str = ""

    @property
    def best(self) -> Step:
        return max(self.steps, key=lambda step: step.dev)

    def __str__(self) -> str:
        tried = ", then ".join(f"{step.corpora} {step.dev:.3f}" for step in self.steps)
        return f"chose {self.best.corpora} by dev {self.monitor}: {tried}"


def search_of(row: Row, shelf: Shelf) -> Search:
    """Add each candidate's corpora to the first input's, best first, until dev does not rise."""
    if waiting := [t for each in row.inputs for t in each.trainings if not t.finished]:
        return Search(waiting)
    monitor = Run.open(row.inputs[0].trainings[0].folder).manifest["training"]["monitor"]
    start, *candidates = (_step(each.trainings, monitor) for each in row.inputs)
    steps = [start]
    for candidate in sorted(candidates, key=lambda step: -step.dev):
        best, trainings = steps[-1], candidate.trainings
        if best is not start:
            trainings = [_widened(each, trainings[0], shelf) for each in best.trainings]
        if trainings == best.trainings:
            continue  # it brings no new corpus
        if waiting := [each for each in trainings if not each.finished]:
            return Search(waiting, steps, monitor)
        steps.append(_step(trainings, monitor))
        if steps[-1].dev <= best.dev:
            break
    return Search((), steps, monitor)


def _step(trainings: Sequence[Training], monitor: str) -> Step:
    from fact_train.harness.run import monitored_figure as figure

    scores = [Run.open(each.folder).scores.get("dev") for each in trainings]
    values = [value for dev in scores if dev and (value := figure(dev, monitor)) is not None]
    if len(values) < len(trainings):
        raise FactError(f"{trainings[0].folder.name} has no dev {monitor} to decide the search by")
    return Step(trainings, fmean(values))


def _widened(training: Training, other: Training, shelf: Shelf) -> Training:
    """`training` with the data of `other` too."""
    configs = (training.config, other.config)
    weights = [w for config in configs for w in config.weight or [1.0] * len(config.data)]
    config = replace(
        training.config,
        data=(*training.config.data, *other.config.data),
        weight=tuple(weights) if any(config.weight for config in configs) else (),
    )
    return shelf.training(config, training.parent)
