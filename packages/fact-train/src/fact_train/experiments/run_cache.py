"""The folder of trained runs, which all experiments share, and the corpora that they train on.

A run's folder is named by hashes of its data, its first weights and its settings. So systems and
experiments that need the same run share one folder, and any change leads to another folder.
"""

import gc
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from filelock import FileLock

from fact_eval import FactError, listing
from fact_train.harness.config import TrainConfig, differences, significant_settings
from fact_train.harness.data import DataHashes, TaskData, data_hashes, split_data_name
from fact_train.harness.family import Task
from fact_train.harness.run import MANIFEST, UNFINISHED, Run, is_finished
from factbank_db import corpus_available, how_to_obtain, load_corpus, open_corpus


class DataUnavailable(FactError):
    """A corpus is absent, or lacks a projection or a split. Its systems are skipped."""

    def __init__(self, reason: str, absent_corpora: Sequence[str] = ()) -> None:
        super().__init__(reason)
        self.absent_corpora = absent_corpora


@dataclass(frozen=True)
class Dataset:
    """A corpus in one projection and under one protocol."""

    #: A name in the store, the name of a bundled corpus, or the full path of a folder.
    corpus: str
    projection: str
    protocol: str
    data: TaskData = field(compare=False, repr=False)

    @property
    def name(self) -> str:
        """The name that `fit --data` takes."""
        return f"{self.corpus}:{self.projection}"

    @property
    def short_corpus(self) -> str:
        """The corpus's name, without the path that leads to a folder."""
        return self.data.task.corpus

    @property
    def short_name(self) -> str:
        """The name that a table shows."""
        return self.data.task.name

    @cached_property
    def hashes(self) -> DataHashes:
        """The dataset's short name, with a hash of each of its splits."""
        return data_hashes([self.data])


@dataclass(frozen=True)
class PlannedRun:
    """The training of one model with one seed. Two are equal if they have the same folder."""

    folder: Path
    config: TrainConfig = field(compare=False)
    datasets: Sequence[Dataset] = field(compare=False)
    #: The run of the experiment whose weights this one starts from.
    parent: "PlannedRun | None" = field(compare=False)

    @property
    def finished(self) -> bool:
        """Whether the folder holds a complete run."""
        return is_finished(self.folder)

    @property
    def state(self) -> str:
        """`finished`, `begun` or `to train`."""
        if self.finished:
            return "finished"
        return "begun" if (self.folder / UNFINISHED).is_dir() else "to train"

    @property
    def lineage(self) -> list["PlannedRun"]:
        """The runs that this one starts from, with the earliest first, and then this one."""
        return [*self.parent.lineage, self] if self.parent else [self]


class RunCache:
    """Finds the run for some settings in `folder`, and trains it if it is not there yet."""

    def __init__(self, folder: Path, db: str | Path) -> None:
        self.folder = folder
        self.db = db
        #: Each corpus that was asked for and is absent, with a line that says how to obtain it.
        self.missing_corpora: dict[str, str] = {}
        # Each corpus and each folder of weights is read only once.
        self.dataset = cache(self._load_dataset)
        self._folder_hash = cache(_folder_hash)

    def require(self, names: Sequence[str]) -> None:
        """Raise DataUnavailable if the corpus of any `CORPUS[:PROJECTION]` name is absent."""
        corpora = dict.fromkeys(corpus for corpus, _ in map(split_data_name, names))
        absent = [corpus for corpus in corpora if not corpus_available(corpus, self.db)]
        if absent:
            self.missing_corpora |= {corpus: how_to_obtain(corpus) for corpus in absent}
            raise DataUnavailable(f"It needs {listing(absent)}.", absent)

    def _load_dataset(self, name: str, protocol: str) -> Dataset:
        """Return the dataset that `CORPUS[:PROJECTION]` names, in its one full spelling."""
        self.require([name])
        corpus, projection = split_data_name(name)
        try:
            splits = load_corpus(corpus, projection, self.db, protocol)
        except FactError as error:
            # A damaged corpus raises again here. One that only lacks the projection is skipped.
            open_corpus(corpus, self.db)
            raise DataUnavailable(str(error)) from error
        records = [record for split in splits.values() for record in split]
        if not records:
            raise DataUnavailable(f"{corpus} has no sentence under the {protocol} protocol.")
        if Path(corpus).name != corpus:  # A bare name may be that of a corpus in the store.
            corpus = str(Path(corpus).expanduser().resolve())
        task = Task(Path(corpus).name, records[0].projection)
        data = TaskData(task, splits["train"], splits["dev"], splits["test"])
        return Dataset(corpus, task.projection, protocol, data)

    def find(self, config: TrainConfig, parent: PlannedRun | None = None) -> PlannedRun:
        """Return the run for `config`, whether or not it has been trained."""
        # `--corpus` can make two of the names equal. Only the first is kept, with its weight.
        weights: dict[Dataset, float] = {}
        for name, weight in zip(config.data, config.weights, strict=True):
            weights.setdefault(self.dataset(name, config.protocol), weight)
        datasets = list(weights)
        config = replace(
            _with_full_paths(config, parent),
            data=tuple(dataset.name for dataset in datasets),
            weight=tuple(weights.values()) if config.weight else (),
            db=str(self.db),
        )
        content = [[dataset.hashes for dataset in datasets], self._first_weights(config, parent)]
        is_mixed = len({dataset.corpus for dataset in datasets}) > 1
        if is_mixed and config.family == "generative" and config.protocol == "paper":
            content.append("plain prefixes")  # Such a run of fact-train 0.2 learnt other prefixes.
        corpora = "+".join(dict.fromkeys(dataset.short_corpus for dataset in datasets))
        corpora = re.sub(r"[^\w+-]", "_", corpora)[:60]
        stem = f"{config.family}-{corpora}-seed{config.seed}-{short_hash(content)}"
        return PlannedRun(self._folder_for(stem, _without_paths(config)), config, datasets, parent)

    def _first_weights(self, config: TrainConfig, parent: PlannedRun | None) -> str:
        """Return what identifies the first weights: a run's name, a hub name or a folder's hash."""
        if parent:
            return parent.folder.name
        model = str(Run.open(config.init).model) if config.init else config.model
        return self._folder_hash(Path(model)) if model and Path(model).is_dir() else model

    def _folder_for(self, stem: str, config: TrainConfig) -> Path:
        """Return the folder whose name is `stem` and a hash of the settings.

        That hash changes whenever the family gains a setting, so a finished run with the same
        stem and the same settings also serves.
        """
        folder = self.folder / f"{stem}-{short_hash(significant_settings(config))}"
        if not folder.exists():
            for manifest in sorted(self.folder.glob(f"{stem}-*/{MANIFEST}")):
                with suppress(FactError):
                    if not differences(_without_paths(Run.open(manifest.parent).config), config):
                        return manifest.parent
        return folder

    def train(self, run: PlannedRun) -> None:
        """Train a run, or continue it from its saved state. Wait if another process is doing so."""
        from fact_train.harness.training import fit  # This imports torch, which is slow.

        if run.parent and not run.parent.finished:
            raise FactError(
                f"It starts from {run.parent.folder.name}, which has not finished. "
                "Train that run first."
            )
        lock = self.folder / ".locks" / run.folder.name
        lock.parent.mkdir(parents=True, exist_ok=True)
        # Under DDP a cluster may start the command once for each rank, and no rank must wait.
        with nullcontext() if run.config.distributed else FileLock(lock):
            if run.finished:
                return
            # Training reads the files again, perhaps hours later. The folder's name must stay true.
            if RunCache(self.folder, self.db).find(run.config, run.parent) != run:
                raise FactError(
                    "Its data or its first weights changed while the experiment was running. "
                    "Run the command again."
                )
            fit(run.config, run.folder, resume=True)
        # Lightning's reference cycles would keep this model in memory while the next one trains.
        gc.collect()


def short_hash(value: object) -> str:
    """Return eight hexadecimal digits that identify a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _folder_hash(folder: Path) -> str:
    hashes = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return short_hash(hashes)


def _with_full_paths(config: TrainConfig, parent: PlannedRun | None) -> TrainConfig:
    if config.model and Path(config.model).is_dir():
        config = replace(config, model=str(Path(config.model).resolve()))
    if parent:
        return replace(config, init=str(parent.folder))
    if config.init:
        start = Run.open(config.init)
        return replace(config, init=start.published_name or str(start.path.resolve()))
    return config


def _without_paths(config: TrainConfig) -> TrainConfig:
    """Return `config` without the settings that name files, since those count by their content."""
    return replace(config, data=(), model="", init=None)
