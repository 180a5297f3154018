"""The 2022 paper's greedy search for the best combination of training corpora.

The first input of a search trains on the main corpus alone, and each other input, a candidate,
trains on one more corpus. The search ranks the candidates by their dev figure, takes the best,
and adds the corpus of one candidate after another until the dev figure no longer rises.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from fact_eval import FactError
from fact_train.experiments.plan import PlannedRow
from fact_train.experiments.run_cache import PlannedRun, RunCache
from fact_train.harness.run import Run, monitored_figure


@dataclass(frozen=True)
class SearchProgress:
    """How far the finished runs take a search."""

    #: The runs that must finish before the search can go on.
    waiting_for: Sequence[PlannedRun] = ()
    #: The runs that the search chose once it has ended, and a sentence that gives its steps.
    chosen: Sequence[PlannedRun] = ()
    note: str = ""


def search_progress(row: PlannedRow, run_cache: RunCache) -> SearchProgress:
    """Follow the search of `row` as far as the finished runs allow. Nothing is trained."""
    if unfinished := [run for each in row.inputs for run in each.runs if not run.finished]:
        return SearchProgress(unfinished)
    start, *candidates = (each.runs for each in row.inputs)
    monitor = Run.open(start[0].folder).manifest["training"]["monitor"]
    candidates.sort(key=lambda runs: _dev_figure(runs, monitor), reverse=True)
    best = start
    tried = [start]
    for candidate in candidates:
        if best is start:
            runs = candidate
        else:
            runs = [_with_data_of(run, candidate[0], run_cache) for run in best]
        if runs == best:
            continue  # The candidate brings no new corpus.
        if unfinished := [run for run in runs if not run.finished]:
            return SearchProgress(unfinished)
        tried.append(runs)
        if _dev_figure(runs, monitor) <= _dev_figure(best, monitor):
            break
        best = runs
    steps = ", then ".join(f"{_corpora(runs)} {_dev_figure(runs, monitor):.3f}" for runs in tried)
    note = f"The search chose {_corpora(best)} by dev {monitor}: {steps}."
    return SearchProgress(chosen=best, note=note)


def _corpora(runs: Sequence[PlannedRun]) -> str:
    """Return the corpora that the runs train on, as in `factbank+cb`."""
    return "+".join(dataset.short_corpus for dataset in runs[0].datasets)


def _dev_figure(runs: Sequence[PlannedRun], monitor: str) -> float:
    """Return the mean over the runs of the dev figure that decides the search."""
    values = []
    for run in runs:
        value = monitored_figure(Run.open(run.folder).scores.get("dev", {}), monitor)
        if value is None:
            raise FactError(
                f"{run.folder.name}: The run has no dev {monitor}, which decides the search. "
                "Give every system of the search the same kind of model, and a dev split."
            )
        values.append(value)
    return fmean(values)


def _with_data_of(run: PlannedRun, other: PlannedRun, run_cache: RunCache) -> PlannedRun:
    """Return the run that is like `run`, but also trains on the data of `other`."""
    config = replace(run.config, data=run.config.data + other.config.data)
    if run.config.weight or other.config.weight:
        config = replace(config, weight=run.config.weights + other.config.weights)
    return run_cache.find(config, run.parent)
