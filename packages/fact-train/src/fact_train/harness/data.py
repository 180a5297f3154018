"""Turn `--data` into the records that a run trains and is scored on.

A training sentence *overlaps* if it is also in the dev or test split of the first corpus. Such
sentences are left out, since a model that has trained on a sentence scores too well on it.
"""

import hashlib
import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from fact_eval import PROJECTIONS, FactError, Record, record_to_json, unknown_name
from fact_train.harness.config import TrainConfig, check_weights, differences, saved_config
from fact_train.harness.family import Task
from fact_train.harness.run import Run, names_run, parent_name
from factbank_db import leak_key, load_corpus

log = logging.getLogger(__name__)

#: The SHA-256 of each split of each task, as in `hashes["sample:chains"]["train"]`.
DataHashes = dict[str, dict[str, str]]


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

    def splits(self) -> dict[str, Sequence[Record]]:
        """Return the records of each split that has any."""
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: records for split, records in named.items() if records}

    def held_out(self) -> dict[str, Sequence[Record]]:
        """Return the records of dev and of test, where the task has them."""
        return {split: records for split, records in self.splits().items() if split != "train"}


def load_data(config: TrainConfig) -> list[TaskData]:
    """Return the data of each task of a new run."""
    data = _choose_training_sentences(_read_tasks(config), config)
    for task_data in data:
        if not task_data.train:
            raise FactError(
                f"{task_data.task.name}: Every training sentence is also in the dev or test "
                f"split of {data[0].task.corpus}. Give splits with different sentences, or add "
                "--keep-overlap."
            )
    _log_overlap(data)
    return data


def load_resumed_data(
    config: TrainConfig, manifest: Mapping[str, Any], folder: Path
) -> list[TaskData]:
    """Return the data of the run in `folder`, whose saved description is `manifest`.

    Raise FactError if the settings, the parent run or the data have changed since it began.
    """
    _check_same_settings(config, manifest, folder)
    _check_same_parent(config, manifest, folder)
    saved_hashes = manifest.get("data_hashes", {})
    complete = _read_tasks(config)
    data = _choose_training_sentences(complete, config)
    if changed := _changed_splits(saved_hashes, data_hashes(data)):
        # fact-train 0.2 kept the first corpus's own overlap. Its runs go on as they began.
        data = _choose_training_sentences(complete, config, keep_own_overlap=True)
        if data_hashes(data) != saved_hashes:
            raise FactError(
                f"{folder}: The data has changed since this run was trained, in "
                f"{' and '.join(changed)}. Choose another --out, or add --overwrite to train again."
            )
    _log_overlap(data)
    saved_tasks = msgspec.convert(manifest["tasks"], list[Task])
    return [replace(each, task=task) for each, task in zip(data, saved_tasks, strict=True)]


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
    return {
        task_data.task.name: {
            split: _hash_records(records) for split, records in task_data.splits().items()
        }
        for task_data in data
    }


def _hash_records(records: Sequence[Record]) -> str:
    lines = "\n".join(map(record_to_json, records))
    return hashlib.sha256(lines.encode()).hexdigest()


def _read_tasks(config: TrainConfig) -> list[TaskData]:
    """Return every task with all of its training sentences."""
    if not config.data:
        raise FactError("There is nothing to train on. Name a corpus, as in --data sample.")
    check_weights(config)
    named = [split_data_name(name) for name in config.data]
    short_names = _short_names([corpus for corpus, _ in named])
    first, *others = (
        _read_task(corpus, projection, short_names[corpus], config) for corpus, projection in named
    )
    return [first, *(TaskData(other.task, other.train) for other in others)]


def _short_names(corpora: Sequence[str]) -> dict[str, str]:
    """Return each corpus's name without its path. `a/news` and `b/news` give news and news-2."""
    short_names = {}
    places_by_name: dict[str, list[Path]] = {}
    for corpus in corpora:
        place = Path(corpus)
        if place.is_dir():
            place = place.resolve()
        places = places_by_name.setdefault(place.name, [])
        if place not in places:
            places.append(place)
        number = places.index(place) + 1
        short_names[corpus] = place.name if number == 1 else f"{place.name}-{number}"
    return short_names


def _read_task(corpus: str, projection: str | None, name: str, config: TrainConfig) -> TaskData:
    splits = load_corpus(corpus, projection, config.db, config.protocol)
    train = splits.get("train", [])
    labelled = [record for record in train if record.attitudes]
    if not labelled:
        given = f"{corpus}:{projection}" if projection else corpus
        raise FactError(
            f"--data {given}: The train split has no attitude. Choose another corpus or projection."
        )
    exhaustive = any(record.exhaustive for record in labelled)
    task = Task(name, train[0].projection, exhaustive)
    return TaskData(task, train, splits.get("dev", []), splits.get("test", []))


def _choose_training_sentences(
    data: Sequence[TaskData], config: TrainConfig, keep_own_overlap: bool = False
) -> list[TaskData]:
    """Leave out the overlapping sentences unless the settings keep them, then apply --max-train."""
    first = data[0]
    held_out_keys = {leak_key(record.text) for record in (*first.dev, *first.test)}
    held_out_keys.discard("")  # Sentences without a letter or a digit are not compared.
    keep_all_overlap = config.keep_overlap or config.protocol == "paper"
    chosen = []
    for task_data in data:
        unique = [r for r in task_data.train if leak_key(r.text) not in held_out_keys]
        overlap = len(task_data.train) - len(unique)
        is_first_corpus = task_data.task.corpus == first.task.corpus
        if keep_all_overlap or (keep_own_overlap and is_first_corpus):
            task_data = replace(task_data, overlap_kept=overlap)
        else:
            task_data = replace(task_data, train=unique, overlap_left_out=overlap)
        chosen.append(replace(task_data, train=_at_most(config.max_train, task_data.train)))
    return chosen


def _at_most(limit: int | None, records: Sequence[Record]) -> Sequence[Record]:
    """Return a random `limit` of the records, in their order. Every seed gets the same ones."""
    if limit is None or limit >= len(records):
        return records
    indices = random.Random(0).sample(range(len(records)), limit)
    return [records[index] for index in sorted(indices)]


def _log_overlap(data: Sequence[TaskData]) -> None:
    message = "%s: %d training sentences are also in the dev or test split of %s. They are %s."
    first_corpus = data[0].task.corpus
    for task_data in data:
        name = task_data.task.name
        if task_data.overlap_left_out:
            log.warning(message, name, task_data.overlap_left_out, first_corpus, "left out")
        if task_data.overlap_kept:
            log.warning(message, name, task_data.overlap_kept, first_corpus, "kept")


def _check_same_settings(config: TrainConfig, manifest: Mapping[str, Any], folder: Path) -> None:
    if manifest["family"] != config.family:
        changes = [f"the model family was {manifest['family']} and is now {config.family}"]
    else:
        saved = saved_config(type(config), manifest["config"], str(folder))
        if config.init:  # The weights come from that run, so --model plays no part.
            saved = replace(saved, model=config.model)
        changes = differences(msgspec.to_builtins(saved), config)
    if changes:
        raise FactError(
            f"{folder}: This run was trained with other settings ({', '.join(changes)}). "
            "Repeat its settings, choose another --out, or add --overwrite to train again."
        )


def _check_same_parent(config: TrainConfig, manifest: Mapping[str, Any], folder: Path) -> None:
    parent = parent_name(config)
    saved_hash = manifest.get("parent_hash")
    if parent is None or saved_hash is None or not names_run(parent):
        return  # A finished run no longer needs its parent, which may have been deleted.
    if Run.open(parent).manifest_hash != saved_hash:
        raise FactError(
            f"{folder}: This run started from {parent}, which has changed since then. "
            "Choose another --out, or add --overwrite to train again."
        )


def _changed_splits(saved: DataHashes, current: DataHashes) -> list[str]:
    changed = []
    for task in saved | current:
        before = saved.get(task, {})
        now = current.get(task, {})
        for split in before | now:
            if before.get(split) != now.get(split):
                changed.append(f"the {split} split of {task}")
    return changed
