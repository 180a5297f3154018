"""Run folders named for their settings and data, so that no training is ever repeated."""

import gc
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from fact_eval import FactError, Record
from fact_train.harness.config import TrainConfig, differences, significant_settings
from fact_train.harness.data import TaskData, data_hashes, split_data_name
from fact_train.harness.family import Task
from fact_train.harness.fit import fit
from fact_train.harness.run import MANIFEST, UNFINISHED, Run, is_finished
from factbank_db import corpus_available, how_to_obtain, list_corpora, load_corpus, open_corpus


class Unavailable(FactError):
    """Data that a system needs is absent, or lacks the projection, so its row is skipped."""


class Data(NamedTuple):
    """A corpus in one projection, under one protocol. A folder is named by its full path."""

    corpus: str
    projection: str
    protocol: str

    @property
    def name(self) -> str:
        """As `--data` takes it."""
        return f"{self.corpus}:{self.projection}"

    @property
    def short_name(self) -> str:
        return f"{Path(self.corpus).name}:{self.projection}"


@dataclass
class Corpora:
    """Loads data by name. `missing` says how to obtain each corpus that was asked for in vain."""

    db: str | Path
    missing: dict[str, str] = field(default_factory=dict)
    _found: dict[tuple[str, str], Data] = field(default_factory=dict)
    _loaded: dict[Data, TaskData] = field(default_factory=dict)
    _hashes: dict[Data, dict[str, dict[str, str]]] = field(default_factory=dict)

    def require(self, names: Sequence[str]) -> None:
        """Raise `Unavailable`, naming each absent corpus among `CORPUS[:PROJECTION]` names."""
        corpora = dict.fromkeys(split_data_name(name)[0] for name in names)
        if absent := [corpus for corpus in corpora if not corpus_available(corpus, self.db)]:
            self.missing |= {corpus: how_to_obtain(corpus) for corpus in absent}
            raise Unavailable(f"needs {', '.join(absent)}")

    def find(self, name: str, protocol: str) -> Data:
        """The data that `CORPUS[:PROJECTION]` means, spelled in one way whatever its name."""
        if (name, protocol) not in self._found:
            self.require([name])
            self._found[name, protocol] = self._load(*split_data_name(name), protocol)
        return self._found[name, protocol]

    def records(self, data: Data, split: str) -> Sequence[Record]:
        """The records of one split, which may be none."""
        return self._loaded[data].splits().get(split, ())

    def hashes(self, data: Data) -> dict[str, dict[str, str]]:
        """What identifies the data: its short name, and a hash of each split."""
        if data not in self._hashes:
            self._hashes[data] = data_hashes([self._loaded[data]])
        return self._hashes[data]

    def is_split_as_published(self, corpus: str) -> bool:
        """Whether a corpus has its own split or a paper's, and none of the user's choosing."""
        methods = (row["split_method"] for row in list_corpora(self.db) if row["name"] == corpus)
        return all(method == "own" or "recipe" in method for method in methods)

    def _load(self, corpus: str, projection: str | None, protocol: str) -> Data:
        try:
            splits = load_corpus(corpus, projection, self.db, protocol)
        except FactError as error:
            open_corpus(corpus, self.db)  # a corpus that cannot even be read is an error
            raise Unavailable(str(error)) from error
        first = next((records[0] for records in splits.values() if records), None)
        if first is None:
            raise Unavailable(f"{corpus} has no sentence in the {projection} projection")
        data = Data(_full_name(corpus), first.projection, protocol)
        task = Task(Path(data.corpus).name, data.projection)
        self._loaded[data] = TaskData(task, splits["train"], splits["dev"], splits["test"])
        return data


def _full_name(corpus: str) -> str:
    # A bare name may be the store's, which goes before a folder of that name.
    return corpus if Path(corpus).name == corpus else str(Path(corpus).expanduser().resolve())


# These name files, which count by their content and not by their place.
_PLACES: dict[str, Any] = {"data": (), "model": "", "init": None}


@dataclass(frozen=True)
class Training:
    """One model with one seed. Two are equal if they have one folder."""

    folder: Path
    config: TrainConfig = field(compare=False)
    data: Sequence[Data] = field(compare=False)
    parent: "Training | None" = field(compare=False)

    @property
    def finished(self) -> bool:
        return is_finished(self.folder)

    @property
    def state(self) -> str:
        if self.finished:
            return "finished"
        return "begun" if (self.folder / UNFINISHED).is_dir() else "to train"

    @property
    def lineage(self) -> list["Training"]:
        """The trainings that this one starts from, earliest first, and then itself."""
        return [*(self.parent.lineage if self.parent else []), self]

    def train(self) -> None:
        """Train, or go on from the last epoch. If another process is at it, wait for that one."""
        if self.parent and not self.parent.finished:
            raise FactError(f"it starts from {self.parent.folder.name}, which has not finished")
        lock = self.folder.parent / ".locks" / self.folder.name
        lock.parent.mkdir(parents=True, exist_ok=True)
        # Under DDP a cluster may start this command once for each rank, and all must get through.
        with nullcontext() if self.config.distributed else FileLock(lock):
            if not self.finished:
                fit(self.config, self.folder, resume=True)
        gc.collect()  # Lightning's cycles would hold this model while the next one trains


@dataclass
class Shelf:
    """The folder of runs that all experiments share."""

    folder: Path
    corpora: Corpora
    _weights: dict[str, str] = field(default_factory=dict)

    def training(self, config: TrainConfig, parent: Training | None = None) -> Training:
        """The training for `config`, whether it has been run or not."""
        config, data = self._spelled_out(config, parent)
        inputs = [list(map(self.corpora.hashes, data)), self._start(config, parent)]
        corpora = "+".join(dict.fromkeys(Path(each.corpus).name for each in data))
        readable = re.sub(r"[^\w+-]", "_", corpora)[:60]
        stem = f"{config.family}-{readable}-seed{config.seed}-{digest(inputs)}"
        own = self.folder / f"{stem}-{digest(significant_settings(replace(config, **_PLACES)))}"
        folder = own if own.exists() else self._finished_like(stem, config) or own
        return Training(folder, config, data, parent)

    def _spelled_out(
        self, config: TrainConfig, parent: Training | None
    ) -> tuple[TrainConfig, list[Data]]:
        """`config` with full paths, and each corpus once: `--corpus` may have named one twice."""
        self.corpora.require(config.data)
        found = [self.corpora.find(name, config.protocol) for name in config.data]
        data = list(dict.fromkeys(found))
        weight = [config.weight[found.index(each)] for each in data] if config.weight else []
        init = parent.folder if parent else config.init and Run.open(config.init).path.resolve()
        config = replace(
            config,
            data=tuple(each.name for each in data),
            weight=tuple(weight),
            db=str(self.corpora.db),
            model=str(Path(config.model).resolve()) if _is_folder(config.model) else config.model,
            init=str(init) if init else None,
        )
        return config, data

    def _start(self, config: TrainConfig, parent: Training | None) -> str:
        """What identifies the first weights."""
        if parent:
            return parent.folder.name
        source = str(Run.open(config.init).model) if config.init else config.model
        if source not in self._weights:
            self._weights[source] = _folder_digest(Path(source)) if _is_folder(source) else source
        return self._weights[source]

    def _finished_like(self, stem: str, config: TrainConfig) -> Path | None:
        """A run from before its family gained a setting, if `config` trains as that run did."""
        for manifest in sorted(self.folder.glob(f"{stem}-*/{MANIFEST}")):
            try:
                saved = replace(Run.open(manifest.parent).config, **_PLACES)
            except FactError:
                continue
            if not differences(asdict(saved), replace(config, **_PLACES)):
                return manifest.parent
        return None


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _is_folder(model: str) -> bool:
    return bool(model) and Path(model).is_dir()


def _folder_digest(folder: Path) -> str:
    hashes = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)
