"""Read rows that hold a text each, from JSON Lines or from a CSV or TSV table.

A row's other fields pass through to its predictions. A field whose name predictions use for
something else passes through as `input_NAME`.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from fact_eval import (
    MAX_LINE_CHARACTERS,
    NOTE_NAMES,
    FactError,
    Lines,
    Record,
    at_line,
    keep_as_input,
    read_json_lines,
    record_from_dict,
)
from fact_train.documents.sentences import DOCUMENT_END, DOCUMENT_START

_PREDICTIONS_NAMES = NOTE_NAMES | {"attitudes", "projection", "exhaustive", "output", "format"}
_FIELD_NAMES = msgspec.json.Decoder(dict[str, msgspec.Raw])


def has_attitudes(lines: Lines) -> bool:
    """Return whether any of these lines is a JSON object with `attitudes`."""
    for _, line in lines:
        try:
            names = _FIELD_NAMES.decode(line)
        except (msgspec.DecodeError, RecursionError):
            continue  # The reader of the rows names this line.
        if "attitudes" in map(_folded, names):
            return True
    return False


class RowReader:
    """Reads the rows of one file as records."""

    def __init__(
        self,
        path: str,
        suffix: str,
        text_column: str | None,
        id_prefix: str,
        warn: Callable[[str], None],
    ) -> None:
        """A row without an id gets `id_prefix` and its number, counted from 0."""
        self._path = path
        self._suffix = suffix
        self._text_column = text_column or "text"
        self._id_prefix = id_prefix
        self._warn = warn
        self._renamed: set[str] = set()

    def read_json(self, lines: Lines) -> Iterator[Record]:
        """Yield a record for each line of JSON Lines."""
        return read_json_lines(lines, self._path, self._json_record)

    def read_table(self, lines: Lines) -> Iterator[Record]:
        """Yield a record for each row of a table whose first row names the columns."""
        first_lines: dict[str, int] = {}
        for line_number, fields in self._table_rows(lines):
            try:
                record = self._text_record(fields, len(first_lines))
            except FactError as error:
                raise at_line(self._path, line_number, error) from None
            first = first_lines.setdefault(record.id, line_number)
            if first != line_number:
                problem = f"The id {record.id!r} is also on line {first}. Give each row its own."
                raise at_line(self._path, line_number, problem)
            yield record

    def as_document(self, row: Record) -> Record:
        """Return `row` with room for the fields that its sentences get when it is split."""
        extra = dict(row.extra)
        if row.document not in (None, row.id):
            self._set_aside(extra, "document", row.document)
        for name in (DOCUMENT_START, DOCUMENT_END):
            if name in extra:
                self._set_aside(extra, name, extra.pop(name))
        return replace(row, extra=extra)

    def _json_record(self, fields: dict[str, Any], number: int) -> Record:
        names = set(map(_folded, fields))
        if "attitudes" not in names:
            return self._text_record(fields, number)
        record = record_from_dict(fields, number)
        return record if "id" in names else replace(record, id=f"{self._id_prefix}{number}")

    def _text_record(self, fields: dict[str, Any], number: int) -> Record:
        """Return the record of a row without gold, whose text may be of any length."""
        extra = dict(fields)
        text = extra.pop(self._text_name(list(fields)))
        if not isinstance(text, str):
            raise FactError(f'The "{self._text_column}" of this row is no string. Give its text.')
        known = {}
        for name in list(extra):
            folded = _folded(name)
            if folded in ("id", "document") and folded not in known:
                known[folded] = extra.pop(name)
            elif folded in ("id", "document", "text") or folded in _PREDICTIONS_NAMES:
                self._set_aside(extra, name, extra.pop(name))
        record = record_from_dict({"id": f"{self._id_prefix}{number}", "text": ""} | known, number)
        return replace(record, text=text, extra=extra)

    def _text_name(self, names: Sequence[str]) -> str:
        """Return the one of `names` that is the text's, whatever its case."""
        if self._text_column in names:
            return self._text_column
        for name in names:
            if _folded(name) == _folded(self._text_column):
                return name
        raise FactError(
            f'There is no "{self._text_column}" among the fields {str(names)[:200]}. '
            "Name the one that holds the text with --text-column."
        )

    def _set_aside(self, extra: dict[str, Any], name: str, value: object) -> None:
        keep_as_input(extra, name, value)
        if name not in self._renamed:
            self._renamed.add(name)
            self._warn(f'Predictions use the name "{name}", so that field is now "input_{name}".')

    def _table_rows(self, lines: Lines) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's first line number, and its cells by column."""
        texts = (line + "\n" for _, line in lines)
        header = next(texts, "")
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        reader = csv.reader(chain([header], texts), delimiter=self._delimiter(header), strict=True)
        columns: list[str] = []
        line_number = 1
        try:
            for cells in reader:
                is_filled = any(cell.strip() for cell in cells)
                if is_filled and not columns:
                    columns = self._columns(cells, line_number)
                elif is_filled:
                    yield line_number, _cells_by_column(cells, columns)
                line_number = reader.line_num + 1
        except csv.Error as error:
            problem = (
                f"This row cannot be read ({error}). Put each text between double quotation "
                "marks, and double the marks inside it."
            )
            raise at_line(self._path, line_number, problem) from None

    def _delimiter(self, header: str) -> str:
        """Return the delimiter that gives the header a text column, or else the usual one."""
        usual = "\t" if self._suffix == ".tsv" else ","
        for delimiter in (usual, ",", ";", "\t"):
            names = [_folded(name).strip('"') for name in header.split(delimiter)]
            if _folded(self._text_column) in names:
                return delimiter
        return usual

    def _columns(self, header: Sequence[str], line_number: int) -> list[str]:
        """Return the names of the columns. One without a name gets its number, as `column_1`."""
        columns = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
        if len(set(columns)) < len(columns):
            problem = "Two columns have the same name. Give each its own."
            raise at_line(self._path, line_number, problem)
        try:
            self._text_name(columns)
        except FactError as error:
            problem = f"{error} If this line does not name the columns, delete it."
            raise at_line(self._path, line_number, problem) from None
        return columns


def _cells_by_column(cells: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    if len(cells) != len(columns):
        raise csv.Error(f"it has {len(cells)} cells, and the header has {len(columns)}")
    return dict(zip(columns, cells, strict=True))


def _folded(name: str) -> str:
    return name.strip().lower()
