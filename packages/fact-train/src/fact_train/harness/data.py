"""Turn `--data` into the records that a run trains and is scored on.

A training sentence *overlaps* if it is also in the dev or test split of the first corpus. Such
sentences are left out, since a model that has trained on a sentence scores too well on it.
"""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fact_eval import PROJECTIONS, FactError, Record, record_to_json, unknown_name
from fact_train.harness.config import TrainConfig, check_data_settings, differences
from fact_train.harness.family import Task
from fact_train.harness.run import Run, names_run, parent_name
from factbank_db import leak_key, load_corpus

log = logging.getLogger(__name__)

#: The rule by which the scorer repairs predicted mentions under each protocol.
NORMALIZATION_OF_PROTOCOL = {"default": "near-miss", "paper": "nearest-word"}

#: The SHA-256 of each split of each task, as in `hashes["sample:chains"]["train"]`.
DataHashes = dict[str, dict[str, str]]

_START_AGAIN = "Choose another --out, or add --overwrite to train again."


@dataclass(frozen=True)
class TaskData:
    """The records of one task. Only the first task of a run has dev and test records."""

    task: Task
    train: Sequence[Record]
    dev: Sequence[Record] = ()
    test: Sequence[Record] = ()
    #: How many overlapping training sentences were left out, and how many were not.
    overlap_left_out: int = 0
    overlap_kept: int = 0

    @property
    def splits(self) -> dict[str, Sequence[Record]]:
        """The records of each split that has any."""
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: records for split, records in named.items() if records}

    @property
    def held_out(self) -> dict[str, Sequence[Record]]:
        """The records of dev and of test, where the task has them."""
        return {split: records for split, records in self.splits.items() if split != "train"}

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of sentences, as run.json holds them."""
        overlap = {"overlap_left_out": self.overlap_left_out, "overlap_kept": self.overlap_kept}
        return {split: len(records) for split, records in self.splits.items()} | overlap


def load_data(config: TrainConfig) -> list[TaskData]:
    """Return the data of each task of a new run."""
    data = choose_training_sentences(_read_tasks(config), config)
    for each in data:
        if not each.train:
            raise FactError(
                f"{each.task.name}: Every training sentence is also in the dev or test split of "
                f"{data[0].task.corpus}. Give splits with different sentences, or add "
                "--keep-overlap."
            )
    _log_overlap(data)
    return data


def load_resumed_data(config: TrainConfig, run: Run) -> list[TaskData]:
    """Return a run's data, or raise FactError if that, a setting or its parent run has changed."""
    _check_same_settings(config, run)
    _check_same_parent(config, run)
    saved_hashes = run.manifest.get("data_hashes", {})
    complete = _read_tasks(config)
    data = choose_training_sentences(complete, config)
    if changed := _changed_splits(saved_hashes, data_hashes(data)):
        data = choose_training_sentences(complete, config, keep_own_overlap=True)
        if data_hashes(data) != saved_hashes:
            raise FactError(
                f"{run.path}: The data has changed since this run was trained, in "
                f"{' and '.join(changed)}. {_START_AGAIN}"
            )
    _log_overlap(data)
    return [replace(each, task=task) for each, task in zip(data, run.tasks, strict=True)]


def split_data_name(name: str) -> tuple[str, str | None]:
    """Return the corpus and the projection in `CORPUS[:PROJECTION]`."""
    corpus, colon, projection = name.rpartition(":")
    if colon and projection in PROJECTIONS:
        return corpus, projection
    if colon and not Path(name).is_dir():  # A folder's own name may hold a colon.
        raise FactError(f"--data {name}: {unknown_name('projection', projection, PROJECTIONS)}")
    return name, None


def data_hashes(data: Sequence[TaskData]) -> DataHashes:
    """Return a hash of the records in each split of each task."""
    hashes: DataHashes = {}
    for each in data:
        hashes[each.task.name] = {}
        for split, records in each.splits.items():
            lines = "\n".join(map(record_to_json, records))
            hashes[each.task.name][split] = hashlib.sha256(lines.encode()).hexdigest()
    return hashes


def _read_tasks(config: TrainConfig) -> list[TaskData]:
    """Return every task with all of its training sentences."""
    check_data_settings(config)
    places: list[Path] = []
    data = []
    for name in config.data:
        corpus, projection = split_data_name(name)
        splits = load_corpus(corpus, projection, config.db, config.protocol)
        labelled = [record for record in splits["train"] if record.attitudes]
        if not labelled:
            raise FactError(
                f"--data {name}: The train split has no attitude. "
                "Choose another corpus or projection."
            )
        places.append(Path(corpus).resolve() if Path(corpus).is_dir() else Path(corpus))
        exhaustive = any(record.exhaustive for record in labelled)
        task = Task(_short_name(places), splits["train"][0].projection, exhaustive)
        data.append(TaskData(task, splits["train"], splits["dev"], splits["test"]))
    first, *others = data
    return [first, *(TaskData(other.task, other.train) for other in others)]


def _short_name(places: Sequence[Path]) -> str:
    """Return the last corpus's name without its path. After `a/news`, `b/news` is news-2."""
    name = places[-1].name
    namesakes = list(dict.fromkeys(place for place in places if place.name == name))
    number = namesakes.index(places[-1]) + 1
    return name if number == 1 else f"{name}-{number}"


def choose_training_sentences(
    data: Sequence[TaskData], config: TrainConfig, keep_own_overlap: bool = False
) -> list[TaskData]:
    """Leave out the overlapping sentences unless the settings keep them, then apply --max-train.

    With `keep_own_overlap`, the first corpus keeps its own, as it did in a run of fact-train 0.2.
    """
    first = data[0]
    held_out_keys = {leak_key(record.text) for record in (*first.dev, *first.test)}
    held_out_keys.discard("")  # Sentences without a letter or a digit are not compared.
    keep_all_overlap = config.keep_overlap or config.protocol == "paper"
    chosen = []
    for each in data:
        unique = [record for record in each.train if leak_key(record.text) not in held_out_keys]
        overlap = len(each.train) - len(unique)
        if keep_all_overlap or (keep_own_overlap and each.task.corpus == first.task.corpus):
            each = replace(each, overlap_kept=overlap)
        else:
            each = replace(each, train=unique, overlap_left_out=overlap)
        if config.max_train and config.max_train < len(each.train):
            # Every seed gets the same sentences.
            indices = random.Random(0).sample(range(len(each.train)), config.max_train)
            each = replace(each, train=[each.train[index] for index in sorted(indices)])
        chosen.append(each)
    return chosen


def _log_overlap(data: Sequence[TaskData]) -> None:
    message = "%s: %d training sentences are also in the dev or test split of %s. They are %s."
    for each in data:
        for count, fate in ((each.overlap_left_out, "left out"), (each.overlap_kept, "kept")):
            if count:
                log.warning(message, each.task.name, count, data[0].task.corpus, fate)


def _check_same_settings(config: TrainConfig, run: Run) -> None:
    if run.family != config.family:
        changes = [f"the model family was {run.family} and is now {config.family}"]
    elif config.init:  # The weights come from that run, so --model plays no part.
        changes = differences(replace(run.config, model=config.model), config)
    else:
        changes = differences(run.config, config)
    if changes:
        raise FactError(
            f"{run.path}: This run was trained with other settings ({', '.join(changes)}). "
            "Repeat its settings, choose another --out, or add --overwrite to train again."
        )


def _check_same_parent(config: TrainConfig, run: Run) -> None:
    parent = parent_name(config)
    saved_hash = run.manifest.get("parent_hash")
    # A finished run no longer needs its parent, which may have been deleted.
    if parent and saved_hash and names_run(parent) and Run.open(parent).manifest_hash != saved_hash:
        raise FactError(
            f"{run.path}: This run started from {parent}, which has changed since then. "
            + _START_AGAIN
        )


def _changed_splits(saved: DataHashes, current: DataHashes) -> list[str]:
    changed = []
    for task in saved | current:
        before, now = saved.get(task, {}), current.get(task, {})
        for split in before | now:
            if before.get(split) != now.get(split):
                changed.append(f"the {split} split of {task}")
    return changed
