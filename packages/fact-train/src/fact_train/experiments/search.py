"""The 2022 paper's greedy search for the best combination of training corpora.

The first input of a search trains on the main corpus alone, and each other input, a candidate,
trains on one more corpus. The search ranks the candidates by their dev figure, takes the best,
and adds the corpus of one candidate after another until the dev figure no longer rises.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from fact_eval import FactError
from fact_train.experiments.plan import PlannedRow, PlannedRun, RunCache
from fact_train.harness.config import TrainConfig
from fact_train.harness.run import Run, monitored_figure


@dataclass(frozen=True)
class CorpusCombination:
    """The finished runs on one combination of corpora, with their mean dev figure."""

    runs: Sequence[PlannedRun]
    dev_figure: float

    @property
    def name(self) -> str:
        """The corpora, as in `factbank+cb`."""
        return "+".join(dataset.short_corpus for dataset in self.runs[0].datasets)


@dataclass(frozen=True)
class SearchProgress:
    """How far the finished runs take a search."""

    #: The runs that must finish before the search can go on. It has ended if there are none.
    waiting_for: Sequence[PlannedRun] = ()
    #: The combinations that it has tried, in order.
    tried: Sequence[CorpusCombination] = ()
    #: The name of the dev figure.
    monitor: str = ""

    @property
    def best(self) -> CorpusCombination:
        """The combination with the highest dev figure."""
        return max(self.tried, key=lambda combination: combination.dev_figure)

    def note(self) -> str:
        """Return a sentence that gives the search's choice and each of its steps."""
        steps = ", then ".join(f"{each.name} {each.dev_figure:.3f}" for each in self.tried)
        return f"The search chose {self.best.name} by dev {self.monitor}: {steps}."


def search_progress(row: PlannedRow, run_cache: RunCache) -> SearchProgress:
    """Follow the search of `row` as far as the finished runs allow. Nothing is trained."""
    unfinished = [run for each in row.inputs for run in each.runs if not run.finished]
    if unfinished:
        return SearchProgress(unfinished)
    first_run = row.inputs[0].runs[0]
    monitor = Run.open(first_run.folder).manifest["training"]["monitor"]
    start, *candidates = (_combination(each.runs, monitor) for each in row.inputs)
    candidates.sort(key=lambda candidate: candidate.dev_figure, reverse=True)
    tried = [start]
    for candidate in candidates:
        best = tried[-1]
        if best is start:
            runs = candidate.runs
        else:
            runs = [_with_data_of(run, candidate.runs[0], run_cache) for run in best.runs]
        if runs == best.runs:
            continue  # The candidate brings no new corpus.
        unfinished = [run for run in runs if not run.finished]
        if unfinished:
            return SearchProgress(unfinished, tried, monitor)
        tried.append(_combination(runs, monitor))
        if tried[-1].dev_figure <= best.dev_figure:
            break
    return SearchProgress((), tried, monitor)


def _combination(runs: Sequence[PlannedRun], monitor: str) -> CorpusCombination:
    values = []
    for run in runs:
        dev_scores = Run.open(run.folder).scores.get("dev")
        value = monitored_figure(dev_scores, monitor) if dev_scores else None
        if value is None:
            raise FactError(
                f"{run.folder.name}: The run has no dev {monitor}, which decides the search. "
                "Give every system of the search the same kind of model, and a dev split."
            )
        values.append(value)
    return CorpusCombination(runs, fmean(values))


def _with_data_of(run: PlannedRun, other: PlannedRun, run_cache: RunCache) -> PlannedRun:
    """Return the run that is like `run`, but also trains on the data of `other`."""
    config = replace(run.config, data=(*run.config.data, *other.config.data))
    if run.config.weight or other.config.weight:
        config = replace(config, weight=(*_weights(run.config), *_weights(other.config)))
    return run_cache.find(config, run.parent)


def _weights(config: TrainConfig) -> Sequence[float]:
    return config.weight or [1.0] * len(config.data)
