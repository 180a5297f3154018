"""Run folders named for their settings and data, so that no training is ever repeated."""

import gc
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from fact_eval import FactError
from fact_train.experiments.corpora import Corpora, Data
from fact_train.harness.config import TrainConfig, differences
from fact_train.harness.fit import fit
from fact_train.harness.run import MANIFEST, UNFINISHED, Run, is_finished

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
        # Against no saved settings, `differences` spells out every one that matters.
        own = self.folder / f"{stem}-{digest(differences({}, replace(config, **_PLACES)))}"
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
