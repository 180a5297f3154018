"""A run while it trains. It grows in `RUN/unfinished`, so that `RUN` is whole or not there."""

import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from fact_eval import FactError
from fact_train.harness import run

STATE = "resume.pt"
_PARTIAL_STATE = f"{STATE}.partial"
_LOCK = ".lock"
_PARTS = (
    run.MODEL,
    run.SCORES,
    run.LOG,
    run.METRICS,
    run.predictions_name("dev"),
    run.predictions_name("test"),
)


@dataclass(frozen=True)
class Workspace:
    """The folder that a run is written into."""

    out: Path

    @property
    def folder(self) -> Path:
        return self.out / run.UNFINISHED

    @property
    def resumable(self) -> bool:
        return (self.folder / STATE).is_file()

    def _check_folder_is_ours(self) -> None:
        ours = {*_PARTS, run.MANIFEST, STATE, _PARTIAL_STATE}
        for path in [] if self.resumable else self.folder.glob("[!.]*"):
            if path.name not in ours:
                raise FactError(f"{self.folder} is no run's, but holds {path.name}. Change --out.")

    def check_free(self, resume: bool, overwrite: bool) -> None:
        """Refuse to replace a run unasked, or ever to replace files that are not a run's."""
        if self.resumable:
            held, fix = "an unfinished run", "Add --resume to continue it, or --overwrite"
        elif run.is_finished(self.out):
            held, fix = "a run", "Choose another --out, or add --overwrite"
        else:
            if taken := [name for name in _PARTS if (self.out / name).exists()]:
                raise FactError(f"{self.out} is no run, but holds {taken[0]}. Change --out.")
            return
        if not (overwrite or (resume and self.resumable)):
            raise FactError(f"{self.out} already holds {held}. {fix} to replace it.")

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder for one process. A failure leaves only what `--resume` can use."""
        self._check_folder_is_ours()
        is_new = not self.out.exists()
        self.out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.out / _LOCK).acquire(blocking=False)
        except Timeout:
            raise FactError(f"another process is training into {self.out}") from None
        try:
            self.check_free(resume, overwrite)
            if not (resume and self.resumable):
                _remove(self.folder)
            self.folder.mkdir(exist_ok=True)
            yield
        finally:
            if not self.resumable:
                _remove(self.folder)
            (self.out / _LOCK).unlink(missing_ok=True)
            lock.__exit__(None, None, None)
            if is_new:
                with suppress(OSError):
                    self.out.rmdir()

    def save_state(self, state: dict[str, Any]) -> None:
        """Replace the resume state in one move, so that a kill leaves the last epoch's."""
        partial = self.folder / _PARTIAL_STATE
        try:
            with partial.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.folder / STATE)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as the latter
            partial.unlink(missing_ok=True)
            raise FactError(
                f"cannot write {self.folder / STATE}: is the disk full? "
                "Make room, and run the command again with --resume."
            ) from error

    def load_state(self) -> dict[str, Any]:
        """The resume state. It is read as tensors and plain values, never as code."""
        try:
            return dict(torch.load(self.folder / STATE, map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            raise FactError(
                f"{self.folder / STATE} is damaged. Start again with --overwrite."
            ) from error

    def publish(self) -> None:
        """Move the finished run into place. The manifest, which marks it whole, goes last."""
        _remove(self.out / run.MANIFEST)
        for name in (*_PARTS, run.MANIFEST):
            _remove(self.out / name)
            if (self.folder / name).exists():
                (self.folder / name).rename(self.out / name)
        _remove(self.folder)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
