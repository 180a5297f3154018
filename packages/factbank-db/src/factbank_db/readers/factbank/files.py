"""Finding the release's tables in a folder or an archive. Nothing is ever unpacked to disk."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fact_eval import FactError

TABLE_FILES = ("sentences.txt", "tokens_tml.txt", "fb_source.txt", "fb_factValue.txt")
MAX_TABLE_BYTES = 256 * 2**20
MAX_ARCHIVE_BYTES = 2**30  # unpacked
MAX_ARCHIVE_MEMBERS = 100_000
_ARCHIVE_FAULTS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,  # zipfile's answer to a password or an unknown compression
)


class _Member(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]


def read_table_files(path: Path) -> dict[str, bytes]:
    """The four tables that hold factuality, by file name."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if _table_name(file.name) and file.is_file())
        return _tables(path, [_Member(str(f), f.stat().st_size, f.read_bytes) for f in files])
    path.stat()  # a missing file is not a damaged archive
    try:
        with _archive(path) as members:
            return _tables(path, list(_within_limits(path, members)))
    except _ARCHIVE_FAULTS as error:
        raise FactError(
            f"{path} is not a whole zip or tar archive; "
            "give the release's archive, its root or its annotation folder"
        ) from error


@contextmanager
def _archive(path: Path) -> Iterator[Iterator[_Member]]:
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            yield (
                _Member(m.name if m.isfile() else "", m.size, partial(_tar_bytes, tar, m))
                for m in tar
            )
    else:
        with zipfile.ZipFile(path) as zipped:
            yield (
                _Member(m.filename, m.file_size, partial(_zip_bytes, zipped, m))
                for m in zipped.infolist()
            )


def _tar_bytes(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    stream = tar.extractfile(member)
    return stream.read() if stream else b""


def _zip_bytes(zipped: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with zipped.open(member) as stream:
        return stream.read(member.file_size + 1)  # a false size must not unpack more


def _within_limits(path: Path, members: Iterator[_Member]) -> Iterator[_Member]:
    unpacked = 0
    for count, member in enumerate(members, 1):
        unpacked += member.size
        if unpacked > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_MEMBERS:
            raise FactError(
                f"{path} unpacks to more than the limit of {MAX_ARCHIVE_BYTES >> 20:,} MiB or "
                f"{MAX_ARCHIVE_MEMBERS:,} files; give the release's annotation folder instead"
            )
        yield member


def _table_name(file_name: str) -> str | None:
    return next((name for name in TABLE_FILES if name.lower() == file_name.lower()), None)


def _tables(path: Path, members: list[_Member]) -> dict[str, bytes]:
    folders: defaultdict[str, dict[str, _Member]] = defaultdict(dict)
    for member in members:
        *parents, file_name = re.split(r"[/\\]", member.name)
        if name := _table_name(file_name):
            folders["/".join(parents)][name] = member
    complete = sorted(f for f, tables in folders.items() if len(tables) == len(TABLE_FILES))
    if len(complete) > 1:
        raise FactError(f"{path} holds two releases, {complete[0]} and {complete[1]}; name one")
    best = max(folders.values(), key=len, default={})
    if missing := [name for name in TABLE_FILES if name not in best]:
        raise FactError(
            f"{path} lacks {', '.join(missing)}; give FactBank's root, "
            "its data/annotation folder or its archive"
        )
    for member in best.values():
        if member.size > MAX_TABLE_BYTES:
            raise FactError(f"{member.name} is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
    return {name: member.read() for name, member in best.items()}
