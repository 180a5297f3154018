"""Get a system's predictions on test data. A model's are made once, and kept in its run folder."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from fact_eval import AUTHOR_PROJECTIONS, FactError, Record, read_records, write_records
from fact_train.experiments.caches import Dataset, PlannedRun, short_hash
from fact_train.experiments.definition import ExperimentSystem
from fact_train.experiments.plan import ExperimentPlan, PlannedRow, dataset_of_task, load_combiner
from fact_train.experiments.search import search_progress
from fact_train.harness.run import Run, write_json
from factbank_db import project

PredictionsBySeed = dict[int, list[Record]]


def predictions_of(row: PlannedRow, test: Dataset, plan: ExperimentPlan) -> PredictionsBySeed:
    """Return a system's predictions for the sentences of `test`, for each finished seed."""
    if row.system.combiner:
        inputs = [predictions_of(each, test, plan) for each in row.inputs]
        return _combine(row.system.combiner, inputs)
    predictions = {}
    for run in runs_behind(row, plan):
        if run.finished:
            records = read_records(predictions_file(run, row.system, test, plan))
            if test.protocol == "paper" and run.config.protocol != "paper":
                records = [_under_papers_protocol(record) for record in records]
            predictions[run.config.seed] = records
    return predictions


def runs_behind(row: PlannedRow, plan: ExperimentPlan) -> Sequence[PlannedRun]:
    """Return the runs that a system's predictions come from. An unfinished search has none."""
    if row.system.greedy:
        progress = search_progress(row, plan.run_cache)
        return () if progress.waiting_for else progress.best.runs
    if row.system.combiner:
        return [run for each in row.inputs for run in runs_behind(each, plan)]
    return row.runs


def predictions_file(
    run: PlannedRun, system: ExperimentSystem, test: Dataset, plan: ExperimentPlan
) -> Path:
    """Return the file of a finished run's predictions on `test`, and write it if it is missing.

    The file's name has a hash of the test data and of the settings of the prediction. The time
    that the prediction took is kept beside it, in its `timing_file`.
    """
    saved = Run.open(run.folder)
    split = plan.options.split
    task = "all" if system.task == "all" else saved.tasks[_task_index(run, system, test)].name
    is_main_task = test == run.datasets[0] and task == saved.tasks[0].name
    is_timed = plan.experiment.costs
    if is_main_task and not (system.gold_heads or system.test_decoding or is_timed):
        return saved.predictions(split)  # The training has already made these predictions.
    gold = plan.corpora.records(test, split)
    # Gold that is only partly labelled cannot check the targets that a model finds.
    gold_heads = system.gold_heads or not any(record.exhaustive for record in gold)
    key = short_hash([plan.corpora.hashes(test), task, gold_heads, system.test_decoding])
    path = run.folder / "scored" / f"{test.short_corpus}-{split}-{key}.jsonl"
    if not path.is_file() or (is_timed and not timing_file(path).is_file()):
        # This imports torch, which a table of finished predictions does not need.
        from fact_train.prediction.predictor import Predictor

        config = run.config
        predictor = Predictor.load(run.folder, device=config.device, precision=config.precision)
        started = time.perf_counter()
        predicted = predictor.predict(
            gold, gold_heads=gold_heads, decoding=system.test_decoding, task=task
        )
        seconds = time.perf_counter() - started
        write_records(predicted, path)
        device = next(predictor.family.network.parameters()).device.type
        write_json({"seconds": seconds, "device": device}, timing_file(path))
    return path


def timing_file(predictions: Path) -> Path:
    """Return the file that says how long the predictions took, and on which kind of device."""
    return predictions.with_suffix(".timing.json")


def _task_index(run: PlannedRun, system: ExperimentSystem, test: Dataset) -> int:
    """Return the index of the task that the system names, or else of the one most like `test`."""

    def likeness(dataset: Dataset) -> tuple[bool, ...]:
        """Return the ways in which a dataset suits `test`, with the most important first."""
        return (
            dataset.corpus == test.corpus,
            dataset.corpus == run.datasets[0].corpus,
            dataset.projection == test.projection,
            dataset.projection in AUTHOR_PROJECTIONS and test.projection in AUTHOR_PROJECTIONS,
        )

    chosen = dataset_of_task(system, run.datasets) or max(run.datasets, key=likeness)
    return run.datasets.index(chosen)


def _under_papers_protocol(prediction: Record) -> Record:
    """Return a prediction filtered as the paper's protocol filters gold.

    That protocol merges equal triplets. A model that was trained without it repeats them, and
    must not lose precision for that. Its `output` is dropped, or the scorer would parse it again.
    """
    filtered = project(prediction, prediction.projection, "paper")
    return replace(filtered, output=None, format=None)


def _combine(combiner: str, inputs: Sequence[PredictionsBySeed]) -> PredictionsBySeed:
    """Combine the inputs seed by seed. An input with a single run is used for every seed."""
    if not all(inputs):
        return {}
    with_several_seeds = [each for each in inputs if len(each) > 1]
    first, *others = with_several_seeds or inputs[:1]
    seeds = [seed for seed in first if all(seed in other for other in others)]
    combine = load_combiner(combiner)
    try:
        return {seed: combine([_for_seed(each, seed) for each in inputs]) for seed in seeds}
    except FactError as error:
        raise FactError(f"{combiner}: {error}") from error


def _for_seed(predictions: PredictionsBySeed, seed: int) -> list[Record]:
    if seed in predictions:
        return predictions[seed]
    (only_run,) = predictions.values()
    return only_run
