"""The rows of the release's tables: fields joined by `|||`, with strings in single quotes."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

from fact_eval import FactError
from factbank_db.corpus import Note

_ESCAPE = re.compile(r"\\(['\\])")
_SHOWN_CHARACTERS = 200


class SentenceRow(NamedTuple):
    line: int
    file: str
    sentence: int
    text: str


class TokenRow(NamedTuple):
    line: int
    file: str
    sentence: int
    location: int
    text: str
    tag: str
    tag_id: str
    tag_location: str


class SourceRow(NamedTuple):
    line: int
    file: str
    sentence: int
    source_id: str
    location: int
    text: str


class LabelRow(NamedTuple):
    line: int
    file: str
    sentence: int
    label_id: str
    event_id: str
    instance_id: str
    chain_ids: str
    event_text: str
    chain_text: str
    label: str


Row = TypeVar("Row", SentenceRow, TokenRow, SourceRow, LabelRow)
FILE_OF = {
    SentenceRow: "sentences.txt",
    TokenRow: "tokens_tml.txt",
    SourceRow: "fb_source.txt",
    LabelRow: "fb_factValue.txt",
}
UNREADABLE = "row that cannot be read: skipped"


def note_on(row: SentenceRow | TokenRow | SourceRow | LabelRow, kind: str, detail: str) -> Note:
    """A note that points at `row`."""
    place = f"{FILE_OF[type(row)]}, line {row.line}"
    return Note(kind, place, f"{row.file} sentence {row.sentence}: {detail[:_SHOWN_CHARACTERS]}")


def read_rows(row_type: type[Row], files: dict[str, bytes], notes: list[Note]) -> list[Row]:
    """The table's readable rows. Each of the others adds a note."""
    name = FILE_OF[row_type]
    # Most fields recur on many rows, so each is converted once.
    by_type: dict[type, Callable[[str], Any]] = {str: cache(_string), int: cache(_integer)}
    converters = [by_type[kind] for kind in get_type_hints(row_type).values()][1:]
    converters[0] = cache(_file_name)
    most_cuts = len(converters) - 1 if row_type is SentenceRow else -1
    rows, notes_before = [], len(notes)
    for number, line in _lines(name, files[name], notes):
        try:
            rows.append(row_type(number, *_convert(line.split("|||", most_cuts), converters)))
        except ValueError:
            notes.append(Note(UNREADABLE, f"{name}, line {number}", repr(line[:_SHOWN_CHARACTERS])))
    if not rows and (len(notes) > notes_before or row_type is not SourceRow):
        raise FactError(
            f"{name}: no row is {len(converters)} whole numbers and 'strings' joined by |||; "
            "use the release's own file, in UTF-8"
        )
    return rows


def _lines(name: str, content: bytes, notes: list[Note]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace"), 1):
        if "\ufffd" in line:
            kind = "bytes that are not UTF-8: read as \ufffd"
            notes.append(Note(kind, f"{name}, line {number}", repr(line[:_SHOWN_CHARACTERS])))
        if not line.isspace():
            yield number, line.strip().removesuffix("|||")


def _convert(fields: list[str], converters: list[Callable[[str], Any]]) -> Iterator[Any]:
    if len(fields) != len(converters):
        raise ValueError(fields)
    return map(call, converters, fields)


def _string(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field[0] == field[-1] == "'":
        return _ESCAPE.sub(r"\1", field[1:-1])
    if "'" in field:
        raise ValueError(field)
    return "" if field in ("NULL", r"\N") else field


def _file_name(field: str) -> str:
    if not field.startswith("'") or not (name := _string(field)):
        raise ValueError(field)  # a title or a total, not a row
    return name


def _integer(field: str) -> int:
    written = _string(field).replace("−", "-")
    return int(written) if written else -1  # an absent place is no place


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
