"""Carry out a plan: list what it will do, fetch what it needs, and train its missing runs."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fact_eval import (
    AUTHOR_PROJECTIONS,
    FactError,
    Record,
    printable,
    read_records,
    text_table,
    write_records,
)
from fact_train.experiments.definition import ExperimentSystem
from fact_train.experiments.plan import (
    Dataset,
    ExperimentPlan,
    PlannedRow,
    PlannedRun,
    dataset_of_task,
    load_combiner,
    short_hash,
)
from fact_train.experiments.search import search_progress
from fact_train.harness.run import Run, write_json
from factbank_db import OPEN_CORPORA, fetch_corpus, project

log = logging.getLogger(__name__)


#: Each run that failed, with the reason.
RunFailures = dict[PlannedRun, str]

# A pretrained model has one of these files.
_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_MISSING_MODEL = (
    "This model is neither a folder nor in the Hugging Face cache. "
    "If it is on the hub, --prepare or the first run downloads it."
)


def train_missing(plan: ExperimentPlan, share: tuple[int, int] | None = None) -> RunFailures:
    """Train every unfinished run, and return the failures. One failure does not stop the others.

    With `share`, which is `(number, count)`, train only that share of the runs. A share also
    makes its runs' predictions, so that collecting them loads no model. A search goes on in the
    share that finishes its last candidate.
    """
    if share is None:
        for row in plan.runnable_rows:
            if row.system.combiner:
                _check_combiner(row.system)
    runs = plan.share(*share) if share else plan.runs
    failures: RunFailures = {}
    _train_runs(runs, plan, failures)
    for row in plan.runnable_rows:
        if row.system.greedy:
            _continue_search(row, plan, failures)
    if share:
        _make_predictions(runs, plan, failures)
    return failures


def describe_failure(error: Exception) -> str:
    """Return one line on a failure, and log its traceback if the user's input is not at fault."""
    if isinstance(error, FactError | OSError):
        return str(error)
    log.error("An unexpected failure occurred.", exc_info=error)
    first_line, _, _ = str(error).partition("\n")
    return f"{type(error).__name__}: {first_line}"


def _check_combiner(system: ExperimentSystem) -> None:
    """Raise FactError if a combiner cannot work, for example because spaCy's model is missing.

    Combining no sentences shows this at once, and not after hours of training.
    """
    try:
        load_combiner(system.combiner or "")([[] for _ in system.inputs])
    except FactError as error:
        raise FactError(f"system {system.name}: {error}") from error


def _train_runs(runs: Sequence[PlannedRun], plan: ExperimentPlan, failures: RunFailures) -> None:
    for number, run in enumerate(runs, 1):
        systems = ", ".join(plan.systems_using(run)) or "search"
        place = f"run {number} of {len(runs)} ({systems}, seed {run.config.seed})"
        log.info("%s: %s, %s", place, run.state, run.folder.name)
        if run.finished:
            continue
        try:
            plan.run_cache.train(run)
        except KeyboardInterrupt:
            log.warning("Repeat the same command to go on with the experiment.")
            raise
        except Exception as error:
            failures[run] = describe_failure(error)
            log.error("%s failed: %s", place, failures[run])


def _continue_search(row: PlannedRow, plan: ExperimentPlan, failures: RunFailures) -> None:
    """Train the runs that a search asks for, until it ends or one of them fails."""
    while True:
        try:
            progress = search_progress(row, plan.run_cache)
        except FactError as error:
            log.error("The search %s cannot go on. %s", row.system.name, error)
            return
        if not progress.tried:
            return  # A candidate has failed, or another share is still training it.
        if not progress.waiting_for or any(run in failures for run in progress.waiting_for):
            return
        _train_runs(progress.waiting_for, plan, failures)


def _make_predictions(
    runs: Sequence[PlannedRun], plan: ExperimentPlan, failures: RunFailures
) -> None:
    """Write the predictions that the table will need from those of `runs` that have finished."""
    finished = {run for run in runs if run.finished}
    needed = [
        (run, model.system, test)
        for row in plan.runnable_rows
        if not row.system.hidden
        for model in row.models
        for run in model.runs
        if run in finished
        for test in row.tests
    ]
    for run, system, test in needed:
        try:
            predictions_file(run, system, test, plan)
        except Exception as error:
            failures[run] = describe_failure(error)
            log.error("%s could not predict %s: %s", run.folder.name, test.name, failures[run])


def outline(plan: ExperimentPlan) -> dict[str, Any]:
    """Return what `--dry-run --json` prints: the runs, the searches and all that is missing."""
    return {
        "runs": [
            {
                "systems": plan.systems_using(run),
                "seed": run.config.seed,
                "state": run.state,
                "folder": str(run.folder),
            }
            for run in plan.runs
        ],
        "searches": [row.system.name for row in plan.runnable_rows if row.system.greedy],
        "skipped": {name: row.skipped for name, row in plan.rows.items() if row.skipped},
        "data_needed": dict(plan.corpora.missing),
        "also_needed": dict(_other_needs(plan)),
    }


def _other_needs(plan: ExperimentPlan) -> Iterator[tuple[str, str]]:
    """Yield each model, library or tagger that is missing, with the way to obtain it."""
    for row in plan.rows.values():
        system = row.system
        if system.combiner:
            try:
                _check_combiner(system)
            except FactError as error:
                yield system.combiner, str(error)
        is_trained = row.runs and all(run.finished for run in row.runs)
        if not system.family or is_trained:
            continue
        config = system.config()
        if not config.init and not _is_at_hand(config.model):
            yield config.model, _MISSING_MODEL
        for logger in config.logger:
            library = "comet_ml" if logger == "comet" else logger
            if find_spec(library) is None:
                yield library, f"The logger needs this library. Run `pip install {library}`."


def _is_at_hand(model: str) -> bool:
    """Return whether a pretrained model is a folder, or has its weights in the hub's cache."""
    from huggingface_hub import try_to_load_from_cache  # It takes a moment to import.

    if Path(model).is_dir():
        return True
    try:
        return any(isinstance(try_to_load_from_cache(model, name), str) for name in _WEIGHT_FILES)
    except ValueError:  # The name is a path, and cannot be a name on the hub.
        return False


def outline_text(plan: ExperimentPlan) -> str:
    """Return what `--dry-run` prints."""
    parts = outline(plan)
    runs = parts["runs"]
    to_train = sum(run["state"] != "finished" for run in runs)
    rows = [
        [", ".join(run["systems"]), f"seed {run['seed']}", run["state"], run["folder"]]
        for run in runs
    ]
    lines = [plan.experiment.title, f"Runs: {len(runs)}, of which {to_train} to train."]
    lines += [f"  {line}" for line in text_table(rows, left=4).splitlines()]
    for name in parts["searches"]:
        lines.append(f"The search {name} may add runs, depending on the dev figures.")
    headings = {
        "skipped": "Skipped:",
        "data_needed": "Data still needed:",
        "also_needed": "Also needed:",
    }
    for key, heading in headings.items():
        if parts[key]:
            lines.append(heading)
            lines += [f"  {name}: {text}" for name, text in parts[key].items()]
    return "\n".join(map(printable, lines))


@dataclass(frozen=True)
class Prerequisite:
    """A corpus, a pretrained model or a combiner that an experiment needs."""

    kind: str
    name: str
    #: What is still to be done to obtain it. It is ready if this is None.
    problem: str | None = None

    def __str__(self) -> str:
        return printable(f"{self.kind} {self.name}: {self.problem or 'ready'}")


def prepare(plan: ExperimentPlan) -> list[Prerequisite]:
    """Fetch what the experiment needs in order to run with no network, and return each item.

    Open corpora go into the store, and pretrained weights go into the Hugging Face cache.
    """
    prerequisites = []
    for corpus, how_to_obtain in plan.corpora.missing.items():
        if corpus in OPEN_CORPORA:
            prerequisites.append(_obtain("corpus", corpus, partial(_fetch_corpus, corpus, plan)))
        else:
            prerequisites.append(Prerequisite("corpus", corpus, how_to_obtain))
    systems = plan.experiment.systems.values()
    configs = [system.config() for system in systems if system.family]
    for model in dict.fromkeys(config.model for config in configs if not config.init):
        prerequisites.append(_obtain("model", model, partial(_fetch_model, model)))
    for system in systems:
        if system.combiner:
            check = partial(_check_combiner, system)
            prerequisites.append(_obtain("combiner", system.combiner, check))
    return list(dict.fromkeys(prerequisites))


def _obtain(kind: str, name: str, action: Callable[[], None]) -> Prerequisite:
    log.info("Preparing the %s %s.", kind, name)
    try:
        action()
    except FactError as error:
        return Prerequisite(kind, name, str(error))
    return Prerequisite(kind, name)


def _fetch_corpus(name: str, plan: ExperimentPlan) -> None:
    source = OPEN_CORPORA[name]
    log.info("%s: licence: %s; cite %s", source.title, source.licence, source.citation)
    fetch_corpus(name, plan.options.db)


def _fetch_model(name: str) -> None:
    """Load a model once, which caches exactly the files that its training will read."""
    from transformers import AutoModel

    from fact_train.modeling.pretrained import load_pretrained, load_tokenizer

    load_tokenizer(name)
    load_pretrained(AutoModel.from_pretrained, name)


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
