"""A row's predictions on test data, for each seed. A model's are made once, and kept."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from fact_eval import AUTHOR_PROJECTIONS, FactError, Record, read_records, write_records
from fact_train.experiments.definition import System
from fact_train.experiments.plan import COMBINERS, Plan, Row, task_data
from fact_train.experiments.search import search_of
from fact_train.experiments.trainings import Data, Training, digest
from fact_train.harness.family import load_plugin
from fact_train.harness.run import Run
from factbank_db import project

#: The predictions of each seed that has finished.
BySeed = dict[int, list[Record]]


def predictions_of(row: Row, test: Data, plan: Plan) -> BySeed:
    """What a row predicts for the sentences of `test`."""
    if row.system.combiner:
        return _combined(row.system.combiner, [predictions_of(r, test, plan) for r in row.inputs])
    return {
        each.config.seed: _read(predictions_file(each, row.system, test, plan), each, test)
        for each in trainings_of(row, plan)
        if each.finished
    }


def trainings_of(row: Row, plan: Plan) -> Sequence[Training]:
    """The trainings behind a row. A search has none until it has ended."""
    if row.system.greedy:
        search = search_of(row, plan.shelf)
        return () if search.waiting else search.best.trainings
    return row.trainings or [each for made_of in row.inputs for each in trainings_of(made_of, plan)]


def predictions_file(training: Training, system: System, test: Data, plan: Plan) -> Path:
    """The file of one run's predictions on `test`, which is written unless it is there."""
    run, split = Run.open(training.folder), plan.options.split
    task = "all" if system.task == "all" else run.tasks[_task_number(training, system, test)].name
    gold = plan.corpora.records(test, split)
    gold_heads = system.gold_heads or not all(record.exhaustive for record in gold)
    as_in_training = not (system.gold_heads or system.test_decoding)
    if as_in_training and test == training.data[0] and task == run.tasks[0].name:
        return run.predictions(split)
    key = digest([plan.corpora.hashes(test), task, gold_heads, system.test_decoding])
    path = run.path / "scored" / f"{Path(test.corpus).name}-{split}-{key}.jsonl"
    if not path.is_file():
        from fact_train.prediction.predictor import Predictor  # torch loads only when it is needed

        config = training.config
        predictor = Predictor.load(run.path, device=config.device, precision=config.precision)
        decoding = system.test_decoding
        write_records(
            predictor.predict(gold, gold_heads=gold_heads, decoding=decoding, task=task), path
        )
    return path


def _task_number(training: Training, system: System, test: Data) -> int:
    """The task that the system names, or else the one nearest to `test`."""

    def nearness(data: Data) -> tuple[bool, ...]:
        alike = {data.projection, test.projection} <= set(AUTHOR_PROJECTIONS)
        same_corpus, is_main = data.corpus == test.corpus, data.corpus == training.data[0].corpus
        return same_corpus, is_main, data.projection == test.projection, alike

    named = task_data(system, training.data)
    return training.data.index(named or max(training.data, key=nearness))


def _read(path: Path, training: Training, test: Data) -> list[Record]:
    records = read_records(path)
    if test.protocol != "paper" or training.config.protocol == "paper":
        return records
    # This gold has merged equal triplets, which a model trained without merging rightly repeats.
    return [replace(project(r, r.projection, "paper"), output=None, format=None) for r in records]


def _combined(name: str, inputs: Sequence[BySeed]) -> BySeed:
    """Inputs are paired by seed. One that has a single run serves every seed."""
    if not all(inputs):
        return {}
    several = [each for each in inputs if len(each) > 1] or inputs[:1]
    seeds = [seed for seed in several[0] if all(seed in each for each in several)]
    combine = load_plugin(COMBINERS, "combiner", name)
    try:
        return {s: combine([e.get(s) or next(iter(e.values())) for e in inputs]) for s in seeds}
    except FactError as error:
        raise FactError(f"{name}: {error}") from error


def check_combiner(name: str) -> None:
    """Raise if a combiner lacks what it needs, such as spaCy's model."""
    if check := getattr(load_plugin(COMBINERS, "combiner", name), "check", None):
        check()
