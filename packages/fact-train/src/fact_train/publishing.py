"""Write an output so that it appears whole or not at all, and one process writes it at a time.

`fit` and `predict --out` both work in three steps:

1. `claim_folder` locks a folder for the unfinished work.
2. The command writes its files there. If it is stopped, `--resume` finds them there.
3. `publish` moves each finished file into place.

Windows cannot rename or delete a file that is open. Close each file before you pass it to
`publish` or `discard`.
"""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fact_eval import FactError

#: The file inside a claimed folder that holds the lock.
LOCK_FILE = ".lock"


@contextmanager
def claim_folder(folder: Path, output: Path) -> Iterator[None]:
    """Create and lock `folder`, in which this process prepares `output`.

    Raise FactError if another process holds the lock. When the block ends, the folder is removed
    if it is empty, and so is each empty folder above it that was created for it.
    """
    new_parents = [parent for parent in folder.parents if not parent.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE, blocking=False)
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
