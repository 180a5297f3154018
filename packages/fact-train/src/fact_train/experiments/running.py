"""Carry out a plan: list and fetch what it needs, train its missing runs, and predict with them.

A model's predictions are made once, and kept in its run folder.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fact_eval import AUTHOR_PROJECTIONS, FactError, faults_at, printable, text_table, write_records
from fact_train.experiments.definition import ExperimentSystem
from fact_train.experiments.plan import ExperimentPlan, PlannedRow, dataset_of_task
from fact_train.experiments.run_cache import Dataset, PlannedRun, short_hash
from fact_train.experiments.search import search_progress
from fact_train.harness.family import load_plugin
from fact_train.harness.run import Run, write_json
from factbank_db import OPEN_CORPORA, fetch_corpus

log = logging.getLogger(__name__)

#: Each run that failed, with the reason.
RunFailures = dict[PlannedRun, str]
#: Beside a file of predictions, one with this suffix says how long they took, and on which device.
TIMING_SUFFIX = ".timing.json"

# A pretrained model has one of these files.
_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_MISSING_MODEL = (
    "This model is neither a folder nor in the Hugging Face cache. "
    "If it is on the hub, --prepare or the first run downloads it."
)
_HEADINGS = {"skipped": "Skipped", "data_needed": "Data still needed", "also_needed": "Also needed"}


def train_missing(plan: ExperimentPlan, share: tuple[int, int] | None = None) -> RunFailures:
    """Train every unfinished run, and return the failures. One failure does not stop the others.

    With `share`, which is `(number, count)`, train only that share of the runs. A share also
    makes its runs' predictions, so that collecting them loads no model. A greedy search needs
    further runs once all of its listed systems are trained. Whichever share finishes the last of
    those systems also trains the further runs.
    """
    if share is None:
        for row in plan.runnable_rows:
            with faults_at(f"system {row.system.name}"):
                _check_combiner(row.system)
    runs = plan.share(*share) if share else plan.runs
    failures = _train_runs(runs, plan)
    for row in plan.runnable_rows:
        if row.system.greedy and all(run.finished for each in row.inputs for run in each.runs):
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
    """Raise FactError if the system has a combiner that cannot work, as without spaCy's model.

    Combining no sentences shows this at once, and not after hours of training.
    """
    if system.combiner:
        load_plugin("fact.combiners", "combiner", system.combiner)([[] for _ in system.inputs])


def _train_runs(runs: Sequence[PlannedRun], plan: ExperimentPlan) -> RunFailures:
    failures = {}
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
    return failures


def _continue_search(row: PlannedRow, plan: ExperimentPlan, failures: RunFailures) -> None:
    """Train the runs that a search asks for, until it ends or one of them fails."""
    try:
        while runs := search_progress(row, plan.run_cache).waiting_for:
            if any(run in failures for run in runs):
                return
            failures |= _train_runs(runs, plan)
    except FactError as error:
        log.error("The search %s cannot go on. %s", row.system.name, error)


def _make_predictions(runs: list[PlannedRun], plan: ExperimentPlan, failures: RunFailures) -> None:
    """Write the predictions that the table will need from those of `runs` that have finished."""
    shown = [row for row in plan.runnable_rows if not row.system.hidden]
    needed = [(model, test) for row in shown for model in row.models for test in row.tests]
    for model, test in needed:
        for run in [run for run in model.runs if run in runs and run.finished]:
            try:
                predictions_file(run, model.system, test, plan)
            except Exception as error:
                failures[run] = describe_failure(error)
                log.error("%s could not predict %s: %s", run.folder.name, test.name, failures[run])


def predictions_file(
    run: PlannedRun, system: ExperimentSystem, test: Dataset, plan: ExperimentPlan
) -> Path:
    """Return the file of a finished run's predictions on `test`, and write it if it is missing."""
    saved = Run.open(run.folder)
    split, gold, is_timed = plan.options.split, plan.gold(test), plan.experiment.costs
    task = "all" if system.task == "all" else saved.tasks[_task_index(run, system, test)].name
    is_main_task = test == run.datasets[0] and task == saved.tasks[0].name
    if is_main_task and not (system.gold_heads or system.test_decoding or is_timed):
        return saved.predictions(split)  # The training has already made these predictions.
    # Gold that is only partly labelled cannot check the targets that a model finds.
    gold_heads = system.gold_heads or not any(record.exhaustive for record in gold)
    key = short_hash([test.hashes, task, gold_heads, system.test_decoding])
    path = run.folder / "scored" / f"{test.short_corpus}-{split}-{key}.jsonl"
    if not path.is_file() or (is_timed and not path.with_suffix(TIMING_SUFFIX).is_file()):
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
        write_json({"seconds": seconds, "device": device}, path.with_suffix(TIMING_SUFFIX))
    return path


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
        "data_needed": dict(plan.run_cache.missing_corpora),
        "also_needed": dict(_other_needs(plan)),
    }


def _other_needs(plan: ExperimentPlan) -> Iterator[tuple[str, str]]:
    """Yield each model, library or tagger that is missing, with the way to obtain it."""
    for row in plan.rows.values():
        try:
            _check_combiner(row.system)
        except FactError as error:
            yield str(row.system.combiner), str(error)
        is_trained = row.runs and all(run.finished for run in row.runs)
        if not row.system.family or is_trained:
            continue
        config = row.system.config()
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
    rows = [
        [", ".join(run["systems"]), f"seed {run['seed']}", run["state"], run["folder"]]
        for run in parts["runs"]
    ]
    to_train = sum(not run.finished for run in plan.runs)
    lines = [plan.experiment.title, f"Runs: {len(rows)}, of which {to_train} to train."]
    lines += [f"  {line}" for line in text_table(rows, left=4).splitlines()]
    for name in parts["searches"]:
        lines.append(f"The search {name} may add runs, depending on the dev figures.")
    for key, heading in _HEADINGS.items():
        if parts[key]:
            lines += [f"{heading}:", *(f"  {name}: {text}" for name, text in parts[key].items())]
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
    systems = plan.experiment.systems.values()
    configs = [system.config() for system in systems if system.family]
    items = []
    for corpus in plan.run_cache.missing_corpora:
        items.append(_obtain("corpus", corpus, partial(_fetch_corpus, corpus, plan)))
    for model in dict.fromkeys(config.model for config in configs if not config.init):
        items.append(_obtain("model", model, partial(_fetch_model, model)))
    for system in systems:
        if system.combiner:
            items.append(_obtain("combiner", system.combiner, partial(_check_combiner, system)))
    return list(dict.fromkeys(items))


def _obtain(kind: str, name: str, action: Callable[[], None]) -> Prerequisite:
    log.info("Preparing the %s %s.", kind, name)
    try:
        action()
    except FactError as error:
        return Prerequisite(kind, name, str(error))
    return Prerequisite(kind, name)


def _fetch_corpus(name: str, plan: ExperimentPlan) -> None:
    if name not in OPEN_CORPORA:
        raise FactError(plan.run_cache.missing_corpora[name])
    source = OPEN_CORPORA[name]
    log.info("%s: licence: %s; cite %s", source.title, source.licence, source.citation)
    fetch_corpus(name, plan.options.db)


def _fetch_model(name: str) -> None:
    """Load a model once, which caches exactly the files that its training will read."""
    from transformers import AutoModel

    from fact_train.modeling.pretrained import load_pretrained, load_tokenizer

    load_tokenizer(name)
    load_pretrained(AutoModel.from_pretrained, name)
