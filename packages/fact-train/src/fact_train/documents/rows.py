"""Read rows that hold a text each, from JSON Lines or from a CSV or TSV table.

A row's other fields pass through to its predictions. A field whose name predictions use for
something else passes through as `input_NAME`.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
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
    counted,
    keep_as_input,
    read_json_lines,
    record_from_dict,
)
from fact_train.documents.sentences import DOCUMENT_END, DOCUMENT_START

TABLE_SUFFIXES = (".csv", ".tsv")

_PREDICTIONS_NAMES = NOTE_NAMES | {"attitudes", "projection", "exhaustive", "output", "format"}
_FIELD_NAMES = msgspec.json.Decoder(dict[str, msgspec.Raw])
_UNREADABLE_ROW = (
    "This row cannot be read ({}). Put each text between double quotation marks, and double the "
    "marks inside it."
)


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


@dataclass
class RowReader:
    """Reads the rows of one file as records."""

    path: str
    text_column: str
    #: A row without an id gets this prefix and its number, counted from 0.
    id_prefix: str
    warn: Callable[[str], None]
    _renamed: set[str] = field(default_factory=set)

    def read_json(self, lines: Lines) -> Iterator[Record]:
        """Yield a record for each line of JSON Lines."""
        return read_json_lines(lines, self.path, self._json_record)

    def read_table(self, lines: Lines, suffix: str) -> Iterator[Record]:
        """Yield a record for each row of a table whose first row names the columns."""
        texts = (line + "\n" for _, line in lines)
        header = next(texts, "")
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
        delimiter = self._delimiter(header, "\t" if suffix == ".tsv" else ",")
        columns: list[str] = []
        line_of_id: dict[str, int] = {}
        for line_number, cells in self._filled_rows(chain([header], texts), delimiter):
            try:
                if not columns:
                    columns = self._columns(cells, suffix)
                    continue
                record = self._text_record(_cells_by_column(cells, columns), len(line_of_id))
                first = line_of_id.setdefault(record.id, line_number)
                if first != line_number:
                    problem = f"The id {record.id!r} is also on line {first}."
                    raise FactError(f"{problem} Give each row its own.")
            except FactError as error:
                raise at_line(self.path, line_number, error) from None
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
        return record if "id" in names else replace(record, id=f"{self.id_prefix}{number}")

    def _text_record(self, fields: dict[str, Any], number: int) -> Record:
        """Return the record of a row without gold, whose text may be of any length."""
        extra = dict(fields)
        text = extra.pop(self._text_name(list(fields)))
        if not isinstance(text, str):
            raise FactError(f'The "{self.text_column}" of this row is no string. Give its text.')
        known = {}
        for name in list(extra):
            folded = _folded(name)
            if folded in ("id", "document") and folded not in known:
                known[folded] = extra.pop(name)
            elif folded in ("id", "document", "text") or folded in _PREDICTIONS_NAMES:
                self._set_aside(extra, name, extra.pop(name))
        record = record_from_dict({"id": f"{self.id_prefix}{number}", "text": ""} | known, number)
        return replace(record, text=text, extra=extra)

    def _text_name(self, names: Sequence[str]) -> str:
        """Return the one of `names` that is the text's, whatever its case."""
        if self.text_column in names:
            return self.text_column
        for name in names:
            if _folded(name) == _folded(self.text_column):
                return name
        raise FactError(
            f'There is no "{self.text_column}" among the fields {str(names)[:200]}. '
            "Name the one that holds the text with --text-column."
        )

    def _set_aside(self, extra: dict[str, Any], name: str, value: object) -> None:
        keep_as_input(extra, name, value)
        if name not in self._renamed:
            self._renamed.add(name)
            self.warn(f'Predictions use the name "{name}", so that field is now "input_{name}".')

    def _delimiter(self, header: str, usual: str) -> str:
        """Return the delimiter that gives the header a text column, or else the most columns."""
        delimiters = (usual, ",", ";", "\t")
        for delimiter in delimiters:
            names = [_folded(name).strip('"') for name in header.split(delimiter)]
            if _folded(self.text_column) in names:
                return delimiter
        return max(delimiters, key=header.count)

    def _filled_rows(self, lines: Iterator[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """Yield the cells of each row that is not blank, with the number of its first line."""
        reader = csv.reader(lines, delimiter=delimiter, strict=True)
        line_number = 1
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells):
                    yield line_number, cells
                line_number = reader.line_num + 1
        except csv.Error as error:
            raise at_line(self.path, line_number, _UNREADABLE_ROW.format(error)) from None

    def _columns(self, header: Sequence[str], suffix: str) -> list[str]:
        """Return the names of the columns. One without a name gets its number, as `column_1`."""
        columns = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
        if len(set(columns)) < len(columns):
            raise FactError("Two columns have the same name. Give each its own.")
        try:
            self._text_name(columns)
        except FactError as error:
            if suffix in TABLE_SUFFIXES:
                advice = "The first line must name the columns, so delete any title above them."
            else:
                advice = "If this file is plain text, leave that option out."
            raise FactError(f"{error} {advice}") from None
        return columns


def _cells_by_column(cells: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    if len(cells) != len(columns):
        reason = f"it has {counted(len(cells), 'cell')}, and the header has {len(columns)}"
        raise FactError(_UNREADABLE_ROW.format(reason))
    return dict(zip(columns, cells, strict=True))


def _folded(name: str) -> str:
    return name.strip().lower()
