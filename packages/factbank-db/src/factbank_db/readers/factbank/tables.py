"""The rows of the release's tables: fields joined by `|||`, with strings in single quotes."""

import io
import re
from collections.abc import Callable, Iterator
from functools import cache
from operator import call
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
