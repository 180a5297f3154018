"""From `--data` to checked records: loading, leak removal and hashes."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fact_eval import PROJECTIONS, FactError, Record, record_to_json, unknown_name
from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Task
from factbank_db import leak_key, load_corpus

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskData:
    """A task's records. Only the main task keeps its dev and test splits."""

    task: Task
    train: Sequence[Record]
    dev: Sequence[Record] = ()
    test: Sequence[Record] = ()

    def splits(self) -> dict[str, Sequence[Record]]:
        """The splits that hold any record."""
        named = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: records for split, records in named.items() if records}


def split_data_name(name: str) -> tuple[str, str | None]:
    """The corpus and projection of `CORPUS[:PROJECTION]`. A folder's name may hold a colon."""
    corpus, colon, projection = name.rpartition(":")
    if colon and projection in PROJECTIONS:
        return corpus, projection
    if colon and not Path(name).is_dir():
        raise FactError(f"--data {name}: {unknown_name('projection', projection, PROJECTIONS)}")
    return name, None


def load_data(config: TrainConfig) -> list[TaskData]:
    """Every task of a run, with no auxiliary sentence that the main dev or test split holds."""
    if not config.data:
        raise FactError("nothing to train on: give --data CORPUS[:PROJECTION], such as sample")
    if config.weight and len(config.weight) != len(config.data):
        raise FactError(f"give one --weight for each of the {len(config.data)} --data, or none")
    named = [split_data_name(name) for name in config.data]
    names = _short_names([corpus for corpus, _ in named])
    main, *others = (_load_task(*pair, names[pair[0]], config) for pair in named)
    held_out = {leak_key(record.text) for record in (*main.dev, *main.test)} - {""}
    tasks = [main, *(TaskData(other.task, other.train) for other in others)]
    return [_limit(_without_leaks(data, main.task, held_out, config), config) for data in tasks]


def _short_names(corpora: Sequence[str]) -> dict[str, str]:
    """A name for each corpus that holds no path. Different folders of one name are numbered."""
    places = {c: Path(c).resolve() if Path(c).is_dir() else Path(c) for c in corpora}
    names = {}
    for corpus, place in places.items():
        namesakes = [other for other in dict.fromkeys(places.values()) if other.name == place.name]
        number = namesakes.index(place) + 1
        names[corpus] = place.name if number == 1 else f"{place.name}-{number}"
    return names


def _load_task(corpus: str, projection: str | None, name: str, config: TrainConfig) -> TaskData:
    splits = load_corpus(corpus, projection, config.db, config.protocol)
    train = splits.get("train", [])
    if not any(record.attitudes for record in train):
        raise FactError(
            f"--data {corpus}: its train split has no attitude"
            + (f" in the {projection} projection" if projection else "")
        )
    task = Task(name, train[0].projection, all(record.exhaustive for record in train))
    return TaskData(task, train, splits.get("dev", []), splits.get("test", []))


def _without_leaks(data: TaskData, main: Task, held_out: set[str], config: TrainConfig) -> TaskData:
    kept = [record for record in data.train if leak_key(record.text) not in held_out]
    if len(kept) == len(data.train):
        return data
    remove = data.task.corpus != main.corpus and config.protocol != "paper"
    log.warning(
        "%s: %d training sentences are also in the dev or test split of %s; %s",
        data.task.name,
        len(data.train) - len(kept),
        main.corpus,
        "removed" if remove else "kept",
    )
    return replace(data, train=kept) if remove else data


def _limit(data: TaskData, config: TrainConfig) -> TaskData:
    if config.max_train is None or config.max_train >= len(data.train):
        return data
    # The same part for every seed, so that seeds differ in training alone.
    chosen = sorted(random.Random(0).sample(range(len(data.train)), config.max_train))
    return replace(data, train=[data.train[index] for index in chosen])


def data_hashes(tasks: Sequence[TaskData]) -> dict[str, dict[str, str]]:
    """The SHA-256 of each split's records, as they were trained and scored on."""
    return {
        data.task.name: {
            split: hashlib.sha256("\n".join(map(record_to_json, records)).encode()).hexdigest()
            for split, records in data.splits().items()
        }
        for data in tasks
    }
