"""Write an output so that it appears whole or not at all, and one process writes it at a time.

`claim_folder` locks a folder for the unfinished work, where `--resume` finds it again. `publish`
then moves each finished file into place. `predict --out` uses these directly, and `fit` through
`Workspace`. Close each file before `publish` or `discard`, as Windows cannot move an open one.
"""

import errno
import os
import pickle
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fact_eval import FactError, reporting_full_disk
from fact_train.harness import run
from fact_train.harness.logs import logging_to

#: The file with the weights and the optimizer, from which a run is resumed.
STATE = "resume.pt"
_PARTIAL_STATE = f"{STATE}.partial"
_PREDICTIONS = (run.predictions_name("dev"), run.predictions_name("test"))
# Everything in a finished run apart from its manifest.
_RUN_PARTS = (run.MODEL, run.SCORES, run.FINGERPRINTS, run.LOG, run.METRICS, *_PREDICTIONS)
_UNFINISHED_PARTS = (STATE, _PARTIAL_STATE, run.MANIFEST, *_RUN_PARTS)


@contextmanager
def claim_folder(folder: Path, output: Path) -> Iterator[None]:
    """Create and lock `folder`, in which this process prepares `output`.

    Raise FactError if another process holds the lock. When the block ends, the folder is removed
    if it is empty, and so is each empty folder above it that was created for it.
    """
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FactError(
            f"{output}: Another process is writing this. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        _release_and_delete(lock)
        for unused in (folder, *new_parents):
            with suppress(OSError):  # A folder that holds anything stays.
                unused.rmdir()


def _release_and_delete(lock: FileLock) -> None:
    """Release `lock` and delete its file, but never a file that another process has locked."""
    path = Path(lock.lock_file)
    try:
        # Unix lets anyone delete a locked file, so there it is only safe while the lock is ours.
        path.unlink(missing_ok=True)
    except OSError:
        # Windows deletes no open file. That also protects the lock of the next process.
        lock.release()
        with suppress(OSError):
            path.unlink()
    else:
        lock.release()


def publish(finished: Path, destination: Path) -> None:
    """Move a finished file or folder to `destination`.

    A file that is already there is replaced in one step, and its permissions are kept. If
    `destination` is a symbolic link, the file that it points to is replaced.
    """
    destination = destination.resolve()
    if destination.is_file():
        shutil.copymode(destination, finished)
    try:
        finished.replace(destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        shutil.move(finished, destination)  # It is on another disk, so it has to be copied.


def discard(path: Path) -> None:
    """Delete a file or a whole folder, if it exists. A symbolic link is not followed."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class Workspace:
    """The folder `RUN/unfinished`, from which a run moves up into `RUN` when it is complete.

    So a failure never leaves half a run, and never damages the run that was there before.
    """

    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out / run.UNFINISHED
        self._open_log = ExitStack()

    @property
    def resumable(self) -> bool:
        """Whether an unfinished run has saved its state here."""
        return (self.folder / STATE).is_file()

    @property
    def is_saving(self) -> bool:
        """Whether a process is writing the state."""
        return (self.folder / _PARTIAL_STATE).exists()

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Lock the folder and log into it. A failure leaves only what `--resume` can use."""
        self._check_no_foreign_files()
        with reporting_full_disk(self.out, "resume the run"), claim_folder(self.folder, self.out):
            if not (resume and self.resumable):
                if not overwrite:
                    self._check_no_run_is_lost()
                self._clear()
            discard(self.folder / _PARTIAL_STATE)  # A process was killed while it saved.
            try:
                with self._open_log:
                    self._open_log.enter_context(logging_to(self.folder / run.LOG))
                    yield
            finally:
                if not self.resumable:
                    self._clear()

    def publish(self) -> None:
        """Move the finished run into place."""
        self._open_log.close()
        # The manifest marks a run as complete. So the old one goes first, and the new one last.
        discard(self.out / run.MANIFEST)
        for name in (*_RUN_PARTS, run.MANIFEST):
            discard(self.out / name)
            if (self.folder / name).exists():
                publish(self.folder / name, self.out / name)
        self._clear()

    def save_state(self, state: dict[str, Any]) -> None:
        """Replace the saved state in one step, so that a kill leaves the one before."""
        import torch

        partial = self.folder / _PARTIAL_STATE
        try:
            with partial.open("wb") as file:
                torch.save(state, file)
                file.flush()
                os.fsync(file.fileno())
            publish(partial, self.folder / STATE)
        finally:
            discard(partial)

    def load_state(self) -> dict[str, Any]:
        """Return the saved state. It is read as tensors and plain values, never as code."""
        import torch

        try:
            return dict(torch.load(self.folder / STATE, map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            raise FactError(
                f"{self.folder / STATE}: The file is damaged. Start again with --overwrite."
            ) from error

    def _check_no_foreign_files(self) -> None:
        """Raise FactError if the run would be written over files that belong to no run."""
        if self.resumable:
            return
        visible = self.folder.glob("[!.]*")
        foreign = [path for path in visible if path.name not in _UNFINISHED_PARTS]
        if not run.is_finished(self.out):
            foreign += [self.out / name for name in _RUN_PARTS if (self.out / name).exists()]
        if foreign:
            raise FactError(
                f"{foreign[0]}: This belongs to no run, and a run would be written in its place. "
                "Choose another --out."
            )

    def _check_no_run_is_lost(self) -> None:
        if self.resumable:
            raise FactError(
                f"{self.out}: The folder already holds an unfinished run. "
                "Add --resume to continue it, or --overwrite to replace it."
            )
        if run.is_finished(self.out):
            raise FactError(
                f"{self.out}: The folder already holds a run. "
                "Choose another --out, or add --overwrite to replace it."
            )

    def _clear(self) -> None:
        for name in _UNFINISHED_PARTS:
            discard(self.folder / name)
