"""The two caches of an experiment: its corpora, which are loaded once, and its trained runs.

A run's folder is named by hashes of its data, its first weights and its settings. So systems and
experiments that need the same run share one folder, and any change leads to another folder.
"""

import gc
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fact_eval import FactError, Record, listing
from fact_train.harness.config import TrainConfig, differences, significant_settings
from fact_train.harness.data import DataHashes, TaskData, data_hashes, split_data_name
from fact_train.harness.family import Task
from fact_train.harness.fit import fit
from fact_train.harness.run import MANIFEST, UNFINISHED, Run, is_finished
from factbank_db import corpus_available, how_to_obtain, load_corpus, open_corpus


class DataUnavailable(FactError):
    """A corpus is absent, or lacks a projection or a split. Its systems are skipped."""


class Dataset(NamedTuple):
    """A corpus in one projection and under one protocol."""

    #: A name in the store, the name of a bundled corpus, or the full path of a folder.
    corpus: str
    projection: str
    protocol: str

    @property
    def name(self) -> str:
        """The name that `fit --data` takes."""
        return f"{self.corpus}:{self.projection}"

    @property
    def short_corpus(self) -> str:
        """The corpus's name, without the path that leads to a folder."""
        return Path(self.corpus).name

    @property
    def short_name(self) -> str:
        """The name that a table shows."""
        return f"{self.short_corpus}:{self.projection}"


class CorpusCache:
    """Loads each dataset once, and remembers which corpora were asked for and are absent."""

    def __init__(self, db: str | Path) -> None:
        self.db = db
        #: Each absent corpus, with a line that says how to obtain it.
        self.missing: dict[str, str] = {}
        self._datasets: dict[tuple[str, str], Dataset] = {}
        self._loaded: dict[Dataset, TaskData] = {}
        self._hashes: dict[Dataset, DataHashes] = {}

    def require(self, names: Sequence[str]) -> None:
        """Raise DataUnavailable if the corpus of any `CORPUS[:PROJECTION]` name is absent."""
        corpora = dict.fromkeys(corpus for corpus, _ in map(split_data_name, names))
        absent = [corpus for corpus in corpora if not corpus_available(corpus, self.db)]
        if absent:
            self.missing |= {corpus: how_to_obtain(corpus) for corpus in absent}
            raise DataUnavailable(f"It needs {listing(absent)}.")

    def find(self, name: str, protocol: str) -> Dataset:
        """Return the dataset that `CORPUS[:PROJECTION]` names. Each has only one spelling."""
        if (name, protocol) not in self._datasets:
            self.require([name])
            corpus, projection = split_data_name(name)
            self._datasets[name, protocol] = self._load(corpus, projection, protocol)
        return self._datasets[name, protocol]

    def records(self, dataset: Dataset, split: str) -> Sequence[Record]:
        """Return the records of one split, which may be empty."""
        return self._loaded[dataset].splits().get(split, ())

    def hashes(self, dataset: Dataset) -> DataHashes:
        """Return the dataset's short name, with a hash of each of its splits."""
        if dataset not in self._hashes:
            self._hashes[dataset] = data_hashes([self._loaded[dataset]])
        return self._hashes[dataset]

    def _load(self, corpus: str, projection: str | None, protocol: str) -> Dataset:
        try:
            splits = load_corpus(corpus, projection, self.db, protocol)
        except FactError as error:
            # A damaged corpus raises again here. One that only lacks the projection is skipped.
            open_corpus(corpus, self.db)
            raise DataUnavailable(str(error)) from error
        records = [record for split in splits.values() for record in split]
        if not records:
            raise DataUnavailable(f"{corpus} has no sentence under the {protocol} protocol.")
        is_path = Path(corpus).name != corpus  # A bare name may be that of a corpus in the store.
        if is_path:
            corpus = str(Path(corpus).expanduser().resolve())
        dataset = Dataset(corpus, records[0].projection, protocol)
        task = Task(dataset.short_corpus, dataset.projection)
        self._loaded[dataset] = TaskData(task, splits["train"], splits["dev"], splits["test"])
        return dataset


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
        if self.parent is None:
            return [self]
        return [*self.parent.lineage, self]


class RunCache:
    """The folder of trained runs, which all experiments with the same `--out` share."""

    def __init__(self, folder: Path, corpora: CorpusCache) -> None:
        self.folder = folder
        self.corpora = corpora
        self._weight_hashes: dict[str, str] = {}

    def find(self, config: TrainConfig, parent: PlannedRun | None = None) -> PlannedRun:
        """Return the run for `config`, whether or not it has been trained."""
        config, datasets = self._with_full_names(config, parent)
        content = [list(map(self.corpora.hashes, datasets)), self._first_weights(config, parent)]
        is_mixed = len({dataset.corpus for dataset in datasets}) > 1
        if is_mixed and config.family == "generative" and config.protocol == "paper":
            content.append("plain prefixes")  # Such a run of fact-train 0.2 learnt other prefixes.
        corpora = "+".join(dict.fromkeys(dataset.short_corpus for dataset in datasets))
        corpora = re.sub(r"[^\w+-]", "_", corpora)[:60]
        stem = f"{config.family}-{corpora}-seed{config.seed}-{short_hash(content)}"
        folder = self.folder / f"{stem}-{short_hash(significant_settings(_without_paths(config)))}"
        if not folder.exists():
            folder = self._equivalent_folder(stem, config) or folder
        return PlannedRun(folder, config, datasets, parent)

    def train(self, run: PlannedRun) -> None:
        """Train a run, or continue it from its last epoch. Wait if another process is doing so."""
        if run.parent and not run.parent.finished:
            raise FactError(
                f"It starts from {run.parent.folder.name}, which has not finished. "
                "Train that run first."
            )
        lock = self.folder / ".locks" / run.folder.name
        lock.parent.mkdir(parents=True, exist_ok=True)
        # Under DDP a cluster may start the command once for each rank, and no rank must wait.
        with nullcontext() if run.config.distributed else FileLock(lock):
            if not run.finished:
                self._check_inputs_unchanged(run)
                fit(run.config, run.folder, resume=True)
        # Lightning's reference cycles would keep this model in memory while the next one trains.
        gc.collect()

    def _check_inputs_unchanged(self, run: PlannedRun) -> None:
        """Raise FactError if the run's data or first weights have changed since it was planned.

        Training reads them again, perhaps hours later, and the folder's name must stay true.
        """
        fresh = RunCache(self.folder, CorpusCache(self.corpora.db))
        if fresh.find(run.config, run.parent) != run:
            raise FactError(
                "Its data or its first weights changed while the experiment was running. "
                "Run the command again."
            )

    def _with_full_names(
        self, config: TrainConfig, parent: PlannedRun | None
    ) -> tuple[TrainConfig, list[Dataset]]:
        """Return `config` with full paths and projections, and the datasets that it trains on.

        `--corpus` can make two of the names equal. Only the first is kept, with its weight.
        """
        self.corpora.require(config.data)
        named = [self.corpora.find(name, config.protocol) for name in config.data]
        datasets = list(dict.fromkeys(named))
        weights = [config.weight[named.index(each)] for each in datasets] if config.weight else []
        config = replace(
            config,
            data=tuple(dataset.name for dataset in datasets),
            weight=tuple(weights),
            db=str(self.corpora.db),
        )
        if _is_folder(config.model):
            config = replace(config, model=str(Path(config.model).resolve()))
        if parent:
            config = replace(config, init=str(parent.folder))
        elif config.init:
            start = Run.open(config.init)
            config = replace(config, init=start.published_name or str(start.path.resolve()))
        return config, datasets

    def _first_weights(self, config: TrainConfig, parent: PlannedRun | None) -> str:
        """Return what identifies the first weights: a run's name, a hub name or a folder's hash."""
        if parent:
            return parent.folder.name
        model = str(Run.open(config.init).model) if config.init else config.model
        if not _is_folder(model):
            return model
        if model not in self._weight_hashes:
            self._weight_hashes[model] = _folder_hash(Path(model))
        return self._weight_hashes[model]

    def _equivalent_folder(self, stem: str, config: TrainConfig) -> Path | None:
        """Return the folder of a finished run that was trained as `config` would train, if any.

        The last hash in a folder's name changes whenever the family gains a setting.
        """
        for manifest in sorted(self.folder.glob(f"{stem}-*/{MANIFEST}")):
            try:
                saved = Run.open(manifest.parent).config
            except FactError:
                continue
            if not differences(asdict(_without_paths(saved)), _without_paths(config)):
                return manifest.parent
        return None


def short_hash(value: object) -> str:
    """Return eight hexadecimal digits that identify a value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _without_paths(config: TrainConfig) -> TrainConfig:
    """Return `config` without the settings that name files, since those count by their content."""
    return replace(config, data=(), model="", init=None)


def _is_folder(model: str) -> bool:
    return bool(model) and Path(model).is_dir()


def _folder_hash(folder: Path) -> str:
    hashes = {}
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return short_hash(hashes)
