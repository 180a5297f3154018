"""Finding the four tables of a FactBank release, and parsing their rows.

A table has one row on each line. Its fields are joined by `|||`, and its strings stand in single
quotes. The tables may be in a folder or in an archive, which is never unpacked to disk.
"""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from operator import call
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

from fact_eval import FactError, listing
from factbank_db.corpus import Note

MAX_TABLE_BYTES = 256 * 2**20
#: The limits on an archive's size once unpacked, and on the number of its files.
MAX_ARCHIVE_BYTES = 2**30
MAX_ARCHIVE_MEMBERS = 100_000
UNREADABLE_ROW = "row that cannot be read: skipped"

_ESCAPED_CHARACTER = re.compile(r"\\(['\\])")
_CHARACTERS_SHOWN = 200
_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,  # zipfile raises this for a password or an unknown compression.
)


class SentenceRow(NamedTuple):
    """The text of a sentence. Every kind of row starts with the number of its line."""

    line: int
    file: str
    sentence: int
    text: str


class TokenRow(NamedTuple):
    """A token. If it is part of an event, `tag` is EVENT and `tag_id` is the event's id."""

    line: int
    file: str
    sentence: int
    location: int
    text: str
    tag: str
    tag_id: str
    tag_location: str


class SourceRow(NamedTuple):
    """A source, with the location of its token. GEN and DUMMY have a negative location."""

    line: int
    file: str
    sentence: int
    source_id: str
    location: int
    text: str


class LabelRow(NamedTuple):
    """One label of an event. Its chain is written innermost first, as in `s2_s1_s0`."""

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


TableRow = TypeVar("TableRow", SentenceRow, TokenRow, SourceRow, LabelRow)
FILE_OF_TABLE = {
    SentenceRow: "sentences.txt",
    TokenRow: "tokens_tml.txt",
    SourceRow: "fb_source.txt",
    LabelRow: "fb_factValue.txt",
}
TABLE_FILES = tuple(FILE_OF_TABLE.values())
_TABLE_OF_LOWER_NAME = {name.lower(): name for name in TABLE_FILES}


def note_on(row: SentenceRow | TokenRow | SourceRow | LabelRow, kind: str, detail: str) -> Note:
    """Return a note that points at `row`."""
    place = f"{FILE_OF_TABLE[type(row)]}, line {row.line}"
    return Note(kind, place, f"{row.file} sentence {row.sentence}: {detail[:_CHARACTERS_SHOWN]}")


def read_rows(
    row_type: type[TableRow], files: dict[str, bytes], notes: list[Note]
) -> list[TableRow]:
    """Return the readable rows of one table, and add a note for each of the others."""
    name = FILE_OF_TABLE[row_type]
    _line, _file, *field_types = get_type_hints(row_type).values()
    # The parsers cache their results, since most values recur.
    parsers: list[Callable[[str], Any]] = [cache(_parse_file_name)]
    parsers += [cache(_parse_integer if each is int else _parse_string) for each in field_types]
    # A sentence's text is the last field of its row, and may itself hold `|||`.
    max_splits = len(parsers) - 1 if row_type is SentenceRow else -1
    rows = []
    unreadable_rows = 0
    for number, line in _lines(name, files[name], notes):
        fields = line.split("|||", max_splits)
        try:
            if len(fields) != len(parsers):
                raise ValueError("The row has the wrong number of fields.")
            values: Iterator[Any] = map(call, parsers, fields)
            rows.append(row_type(number, *values))
        except ValueError:
            unreadable_rows += 1
            place = f"{name}, line {number}"
            notes.append(Note(UNREADABLE_ROW, place, repr(line[:_CHARACTERS_SHOWN])))
    may_be_empty = row_type is SourceRow and unreadable_rows == 0
    if not rows and not may_be_empty:
        raise FactError(
            f"No row of {name} has {len(parsers)} whole numbers and 'strings' joined by |||. "
            "Use the release's own file, in UTF-8."
        )
    return rows


def _lines(name: str, content: bytes, notes: list[Note]) -> Iterator[tuple[int, str]]:
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(stream, 1):
        if "\ufffd" in line:
            kind = "bytes that are not UTF-8: read as \ufffd"
            notes.append(Note(kind, f"{name}, line {number}", repr(line[:_CHARACTERS_SHOWN])))
        if not line.isspace():
            yield number, line.strip().removesuffix("|||")


def _parse_string(field: str) -> str:
    field = field.strip()
    if len(field) > 1 and field.startswith("'") and field.endswith("'"):
        return _ESCAPED_CHARACTER.sub(r"\1", field[1:-1])
    if "'" in field:
        raise ValueError("The string's quotes do not match.")
    return "" if field in ("NULL", r"\N") else field


def _parse_file_name(field: str) -> str:
    name = _parse_string(field)
    if not name or not field.startswith("'"):
        raise ValueError("The line is a title or a total, and not a row.")
    return name


def _parse_integer(field: str) -> int:
    """Return the field's number. An empty field gives -1, which FactBank uses for no location."""
    written = _parse_string(field).replace("−", "-")
    return int(written) if written else -1


class _ReleaseFile(NamedTuple):
    """A file in a folder or an archive, which is opened only if it is one of the tables."""

    path: str
    size: int
    open: Callable[[], Any]


def read_table_files(path: Path) -> dict[str, bytes]:
    """Return the content of the four tables in a folder or an archive, by their file names."""
    if path.is_dir():
        files = [
            _ReleaseFile(str(file), file.stat().st_size, partial(file.open, "rb"))
            for file in path.rglob("*")
            if file.name.lower() in _TABLE_OF_LOWER_NAME and file.is_file()
        ]
        return _read_tables(path, files)
    try:
        with ExitStack() as stack:
            return _read_tables(path, _within_limits(path, _archive_files(path, stack)))
    except _ARCHIVE_ERRORS as error:
        raise FactError(
            f"{path}: This file is not a whole zip or tar archive. "
            "Give the release's archive, its root or its annotation folder."
        ) from error


def _archive_files(path: Path, stack: ExitStack) -> Iterator[_ReleaseFile]:
    if tarfile.is_tarfile(path):
        tar = stack.enter_context(tarfile.open(path))  # noqa: SIM115
        for member in tar:
            # A link or a folder counts towards the limits, but gets no name and so is never read.
            name = member.name if member.isfile() else ""
            yield _ReleaseFile(name, member.size, partial(tar.extractfile, member))
    else:
        archive = stack.enter_context(zipfile.ZipFile(path))
        for info in archive.infolist():
            yield _ReleaseFile(info.filename, info.file_size, partial(archive.open, info))


def _within_limits(path: Path, members: Iterator[_ReleaseFile]) -> Iterator[_ReleaseFile]:
    unpacked_bytes = 0
    for count, member in enumerate(members, 1):
        unpacked_bytes += member.size
        if unpacked_bytes > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_MEMBERS:
            raise FactError(
                f"{path}: This archive unpacks to more than the limit of "
                f"{MAX_ARCHIVE_BYTES // 2**20:,} MiB or {MAX_ARCHIVE_MEMBERS:,} files. "
                "Give the release's annotation folder instead."
            )
        yield member


def _read_tables(path: Path, files: Iterable[_ReleaseFile]) -> dict[str, bytes]:
    """Return the content of the tables in the one folder that holds all four."""
    tables_in: defaultdict[str, dict[str, _ReleaseFile]] = defaultdict(dict)
    for file in files:
        folder, _, name = file.path.replace("\\", "/").rpartition("/")
        if table := _TABLE_OF_LOWER_NAME.get(name.lower()):
            tables_in[folder][table] = file
    releases = [folder for folder, found in tables_in.items() if len(found) == len(TABLE_FILES)]
    if len(releases) > 1:
        raise FactError(
            f"{path}: There is a release in each of {listing(sorted(releases))}. Name one of them."
        )
    tables = max(tables_in.values(), key=len, default={})
    if missing := [name for name in TABLE_FILES if name not in tables]:
        raise FactError(
            f"{path}: The release lacks {listing(missing)}. "
            "Give FactBank's root, its data/annotation folder or its archive."
        )
    contents = {}
    for name, file in tables.items():
        if file.size > MAX_TABLE_BYTES:
            raise FactError(
                f"{file.path}: This table is over the limit of {MAX_TABLE_BYTES // 2**20} MiB. "
                "Use the release's own file."
            )
        with file.open() as stream:
            # An archive that states a false size must not make us unpack more than that size.
            contents[name] = stream.read(file.size + 1)
    return contents
