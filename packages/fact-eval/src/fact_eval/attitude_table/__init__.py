"""The flat table of attitudes, which serves spreadsheets, pandas and Hugging Face datasets."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

import msgspec

from fact_eval.attitude_table.edits import (
    ATTITUDE_COLUMNS,
    EditedRow,
    RowRules,
    attitude_cells,
    cell_text,
    is_fragile,
    stands_for,
    truth_value,
    without_apostrophe,
)
from fact_eval.files import MAX_LINE_CHARACTERS, Lines
from fact_eval.files.authors_csv import CsvHeader
from fact_eval.files.jsonl import RECORD_FIELDS, read_record
from fact_eval.files.values import MAX_ATTITUDES, check_whole_characters, read_number
from fact_eval.files.values import json_line as json_line
from fact_eval.labels import MEANINGS as MEANINGS
from fact_eval.labels import label_of
from fact_eval.mentions import in_sentence_order, place
from fact_eval.notebooks import ROWS_SHOWN, DisplayedList, html_of_dicts
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of
from fact_eval.records import (
    NOTE_NAMES,
    Attitude,
    Record,
    bare_mention,
    notes_of,
)
from fact_eval.records import Mention as Mention
from fact_eval.records import chain_name as chain_name
from fact_eval.records import chain_of as chain_of
from fact_eval.records import speaker_name as speaker_name
from fact_eval.tables import FORMULA_STARTS as FORMULA_STARTS
from fact_eval.tables import write_sheet

#: One row of the table. Each value is text, a number, a truth value or None.
AttitudeRow = dict[str, Any]

#: The columns that come before those for a record's other fields.
_FIRST_COLUMNS = ("id", "document", "text", *ATTITUDE_COLUMNS, "projection", "exhaustive")
_LAST_COLUMNS = ("sentence_number", "original")
TABLE_COLUMNS = frozenset(_FIRST_COLUMNS + _LAST_COLUMNS)
_SHOWN_COLUMNS = (
    *("id", "text", "source", "speaker", "target", "label", "meaning", "score", "confidence"),
    "refusal",
)
# A record's own field `source` gets the column `sentence_source`.
_FIELD_PREFIX = "sentence_"
_FIELD_PREFIXES = re.compile(f"^(?:{_FIELD_PREFIX})*")


class RowOriginal(msgspec.Struct, omit_defaults=True):
    """What a row said when it was written. The column `original` holds this as JSON."""

    attitude: Attitude | None = None
    #: The values of the sentence that a program could change, by their columns.
    sentence: dict[str, Any] = {}


def column_of_field(name: str) -> str:
    """Return the column for one of a record's other fields."""
    return _FIELD_PREFIX + name if _is_taken(name) else name


def field_of_column(column: str) -> str:
    """Return the name of the field in a column that is not one of the table's own."""
    return column.removeprefix(_FIELD_PREFIX) if _is_taken(column) else column


def folded_name(written: str) -> str:
    """Return a column's name in lower case, with `_` for a space."""
    return "_".join(written.lower().split())


def _is_taken(name: str) -> bool:
    bare_name = _FIELD_PREFIXES.sub("", name)
    return folded_name(bare_name) in TABLE_COLUMNS and bare_name not in RECORD_FIELDS


def table_rows(records: Iterable[Record]) -> tuple[list[str], list[AttitudeRow]]:
    """Return the columns and the rows of the table. Every row has every column."""
    rows = []
    types_in_column: dict[str, set[type]] = {"refusal": set()}
    for number, record in enumerate(records, 1):
        fields = {
            column_of_field(name): value
            for name, value in record.extra.items()
            if name not in RECORD_FIELDS and value is not None
        }
        for column, value in fields.items():
            types_in_column.setdefault(column, set()).add(type(value))
        rows += _rows_of(record, number, fields)
    # A column of a dataset has one type, so lists, and values of several types, become text.
    for column, types in types_in_column.items():
        if len(types) > 1 or not types <= {str, int, float, bool}:
            for row in rows:
                row[column] = cell_text(row.get(column)) or None
    columns = [*_FIRST_COLUMNS, *types_in_column, *_LAST_COLUMNS]
    empty_row = dict.fromkeys(columns)
    return columns, [empty_row | row for row in rows]


def _rows_of(record: Record, number: int, fields: dict[str, Any]) -> list[AttitudeRow]:
    sentence = {"id": record.id, "document": record.document, "text": record.text, **fields}
    fragile = {
        column: value
        for column, value in sentence.items()
        if value is not None and (not isinstance(value, str) or is_fragile(value))
    }
    sentence["projection"] = record.projection
    sentence["exhaustive"] = record.exhaustive
    sentence["sentence_number"] = number
    if not record.attitudes:
        return [sentence | {"original": _as_json(RowOriginal(None, fragile))}]
    rows = []
    for attitude in in_sentence_order(place(record.attitudes, record.text)):
        original = _as_json(RowOriginal(attitude, fragile))
        rows.append(sentence | attitude_cells(attitude, record.text) | {"original": original})
    return rows


def _as_json(original: RowOriginal) -> str:
    """Return JSON in ASCII alone, which survives being saved in any encoding."""
    return json.dumps(msgspec.to_builtins(original), separators=(",", ":"))


def write_table(records: Iterable[Record], stream: TextIO) -> None:
    """Write the table of attitudes as CSV. No text in it becomes a formula."""
    columns, rows = table_rows(records)
    write_sheet([columns, *(list(row.values()) for row in rows)], stream)


def displayed_records(records: Iterable[Record]) -> list[Record]:
    """Return the records as a list that a notebook shows as the table of their attitudes."""
    return DisplayedList(records, _records_html)


def _records_html(records: Sequence[Record]) -> str:
    _, rows = table_rows(records[: ROWS_SHOWN + 1])
    return rows_html(rows, f"{len(records):,} sentences")


def rows_html(rows: Sequence[AttitudeRow], note: str = "") -> str:
    """Return the first rows as HTML, with only the columns that a reader needs."""
    brief = [{name: row.get(name) for name in _SHOWN_COLUMNS} for row in rows[: ROWS_SHOWN + 1]]
    return html_of_dicts(brief, note or f"{len(rows):,} rows")


_KNOWN_COLUMNS = TABLE_COLUMNS | NOTE_NAMES | {"split"}
_NOT_OF_SENTENCE = frozenset({*ATTITUDE_COLUMNS, "sentence_number", "original"})
#: The columns in which pandas and datasets save a data frame's row numbers.
_INDEX_COLUMN = re.compile(r"(?:Unnamed: \d+|__index_level_\d+__)?")
_decode_original = msgspec.json.Decoder(RowOriginal).decode

#: Each row's number, with the text of its cells by column.
_NumberedCells = Iterator[tuple[int, dict[str, str]]]


@dataclass
class _Row:
    number: int
    cells: dict[str, str]
    original: RowOriginal | None
    #: What the row says of its sentence, by column. An empty cell says nothing.
    sentence: dict[str, Any]


def is_table(columns: Iterable[str]) -> bool:
    """Return whether columns with these names are meant as a table of attitudes."""
    names = set(map(_column_name, columns))
    if names >= {"original", "source", "target"}:
        return True
    return (
        "target" in names
        and not names.isdisjoint({"text", "id"})
        and not names.isdisjoint({"source", "label", "score"})
        and names.isdisjoint({"attitudes", "targets", "target_text"})
    )


def is_surely_table(columns: Iterable[str]) -> bool:
    """Return whether these are the table's columns, and no other data with a source and target."""
    names = set(map(_column_name, columns))
    return "source" in names and not names.isdisjoint({"start", "meaning", "original"})


def read_table(
    lines: Lines, name: str, header: CsvHeader | None, options: Options | None = None
) -> list[Record]:
    """Return the records of a table: CSV with `header`, or else JSON Lines with a row on each.

    With `options` the table is a system's predictions, and without them it is gold.
    """
    numbered = _csv_rows(lines, name, header) if header else _json_rows(lines, name)
    rows = [_read_row(number, cells, name) for number, cells in numbered if any(cells.values())]
    if not rows:
        return []
    columns = {column for row in rows for column in row.cells}
    rules = _rules_for(columns, name, options)
    _restore_added_rows(rows)
    sentences = _by_sentence(rows, name, has_ids="id" in columns)
    return [
        _read_sentence(sentence, number, name, rules)
        for number, sentence in enumerate(_in_first_order(sentences))
    ]


def _at_row(name: str, number: int, problem: object) -> FactError:
    return FactError(f"{name}, row {number}: {problem}")


def _column_name(written: str) -> str:
    """Return a known column's name however it was written, and any other name as it is."""
    folded = folded_name(written)
    return folded if folded in _KNOWN_COLUMNS else written.strip()


def _csv_rows(lines: Lines, name: str, header: CsvHeader) -> _NumberedCells:
    """Yield the rows below the header, numbered as a spreadsheet program numbers them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    body = (line + "\n" for _, line in islice(lines, header.line - 1, None))
    reader = csv.reader(body, delimiter=header.delimiter, strict=True, skipinitialspace=True)
    advice = f'Put a cell that holds {header.delimiter!r} in quotes, and write " as "".'
    number = header.line - 1
    try:
        columns = [_column_name(without_apostrophe(cell)) for cell in next(reader)]
        number += 1
        repeated = [column for column in columns if column and columns.count(column) > 1]
        if repeated:
            problem = f"Two columns are named {shown(repeated[0])}. Rename or delete one."
            raise _at_row(name, number, problem)
        for cells in reader:
            number += 1
            is_filled = any(map(str.strip, cells))
            if is_filled and (any(cells[len(columns) :]) or any(columns[len(cells) :])):
                problem = f"The row has {len(cells)} cells under {len(columns)} columns. {advice}"
                raise _at_row(name, number, problem)
            if is_filled:
                yield number, dict(zip(columns, map(without_apostrophe, cells), strict=False))
    except csv.Error as error:
        raise _at_row(name, number + 1, f"The row is not CSV ({error}). {advice}") from None


def _json_rows(lines: Lines, name: str) -> _NumberedCells:
    for number, line in lines:
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            if "\\ud" in line:  # Only such an escape can stand for half of a character.
                check_whole_characters(json.dumps(fields, ensure_ascii=False))
        except (ValueError, RecursionError):
            fields = None
        except FactError as error:
            raise _at_row(name, number, error) from None
        if not isinstance(fields, dict):
            raise _at_row(name, number, "The row is not a JSON object. Write one on each line.")
        if isinstance(fields.get("source"), list):
            fields["source"] = " > ".join(map(cell_text, fields["source"]))
        yield number, {_column_name(key): cell_text(value) for key, value in fields.items()}


def _read_row(number: int, written: dict[str, str], name: str) -> _Row:
    cells = {column: cell.strip() for column, cell in written.items()}
    if cells.get("text") and "original" not in cells:
        cells["text"] = written["text"]  # The offsets count any spaces before the sentence.
    try:
        original = _decode_original(cells["original"]) if cells.get("original") else None
    except (msgspec.DecodeError, RecursionError):
        problem = "The cell in the column original was changed. Undo that, or clear the cell."
        raise _at_row(name, number, problem) from None
    sentence: dict[str, Any] = {}
    exact = original.sentence if original else {}
    for column, cell in cells.items():
        if column in exact and stands_for(cell, cell_text(exact[column])):
            sentence[column] = exact[column]
        elif cell and column not in _NOT_OF_SENTENCE and not _INDEX_COLUMN.fullmatch(column):
            sentence[column] = _typed(column, cell)
    return _Row(number, cells, original, sentence)


def _typed(column: str, cell: str) -> object:
    """Return a truth value or a list for a column that holds one, and else the cell's text."""
    if column == "exhaustive" or column in NOTE_NAMES:
        truth = truth_value(cell)
        if truth is not None:
            return truth
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(cell)
            return bool(value) if value in (0, 1) else value
    return cell


def _rules_for(columns: Collection[str], name: str, options: Options | None) -> RowRules:
    needed = ["source"] if options else ["source", "text"]
    for column in needed:
        if column not in columns:
            raise FactError(
                f"{name}: This table of attitudes has no column {column}. Give it the columns id, "
                "text, source, target and label, where an empty source is the author."
            )
    answer_column = None
    if options and options.field:
        field = options.field.strip().lower()
        answer_column = next((column for column in columns if column.lower() == field), None)
        if answer_column is None:
            raise FactError(
                f"{name}: There is no column {shown(options.field)}. Name another with --field."
            )
    return RowRules(
        predicted=options is not None,
        allows_other_words=options is not None and "original" not in columns,
        allows_repeated_words=options is not None and "start" not in columns,
        aliases=options.label_map if options else {},
        answer_column=answer_column,
    )


def _restore_added_rows(rows: list[_Row]) -> None:
    """Let a cell of a row that was typed in, such as `7`, mean what it does in the others: 007."""
    added = [row for row in rows if row.original is None]
    if len(added) in (0, len(rows)):
        return
    meanings: dict[tuple[str, str], dict[str, Any]] = {}
    for row in rows:
        if row.original:
            for column, value in row.sentence.items():
                meanings.setdefault((column, row.cells[column]), {})[cell_text(value)] = value
    for row in added:
        for column in list(row.sentence):
            values = list(meanings.get((column, row.cells[column]), {}).values())
            if len(values) == 1:
                row.sentence[column] = values[0]
            elif values:  # The sentence's other cells have to tell which one is meant.
                del row.sentence[column]


def _by_sentence(rows: list[_Row], name: str, has_ids: bool) -> list[list[_Row]]:
    """Return the rows of each sentence. A row with no id belongs to the sentence with its text."""
    sentences: dict[str, list[_Row]] = {}
    ids_of_text: dict[str, set[str]] = {}
    key_column = "id" if has_ids else "text"
    for row in rows:
        if key_column in row.sentence:
            key = cell_text(row.sentence[key_column])
            sentences.setdefault(key, []).append(row)
            ids_of_text.setdefault(cell_text(row.sentence.get("text")), set()).add(key)
    for row in rows:
        if key_column not in row.sentence:
            ids = ids_of_text.get(cell_text(row.sentence.get("text")), set())
            if len(ids) != 1 or "text" not in row.sentence:
                problem = f"It is unclear which sentence this row is of. Give its {key_column}."
                raise _at_row(name, row.number, problem)
            sentences[next(iter(ids))].append(row)
    return list(sentences.values())


def _in_first_order(sentences: list[list[_Row]]) -> list[list[_Row]]:
    """Undo a sorting of the rows. New sentences come last, and joined tables stay as they are."""
    numbered: dict[float, list[_Row]] = {}
    new = []
    for rows in sentences:
        cell = next(filter(None, (row.cells.get("sentence_number") for row in rows)), "")
        try:
            number = read_number(cell, "number")
        except FactError:
            new.append(rows)
            continue
        if numbered.setdefault(number, rows) is not rows:
            return sentences
    return [*(numbered[number] for number in sorted(numbered)), *new]


def _read_sentence(rows: list[_Row], number: int, name: str, rules: RowRules) -> Record:
    fields = _sentence_fields(rows, name, rules)
    try:
        if len(rows) > MAX_ATTITUDES:
            raise FactError(f"The sentence has more than {MAX_ATTITUDES:,} rows. Split it.")
        is_blank_sentence = rows[0].original is not None and not rows[0].cells.get("target")
        if "text" not in fields and not rules.predicted and not is_blank_sentence:
            raise FactError("No row with this id has a text. Correct the id, or give the text.")
        record = read_record({"text": ""} | fields, number)
    except FactError as error:
        raise _at_row(name, rows[0].number, error) from None
    attitudes = []
    first_rows: dict[object, tuple[int, bool]] = {}
    for row in rows:
        try:
            original = row.original.attitude if row.original else None
            edited = EditedRow(row.cells, original, record.text, rules)
            attitude = edited.attitude()
            if attitude is None:
                continue
            # A system's own table is scored as it is, whatever it repeats or strays into.
            is_checked = bool(edited.edits) and not rules.allows_other_words
            if is_checked:
                _check_fits(attitude, record, row.cells)
            key = tuple(map(bare_mention, (*attitude.source, attitude.target)))
            first, first_is_checked = first_rows.setdefault(key, (row.number, is_checked))
            if first != row.number and (is_checked or first_is_checked):
                raise FactError(f"Row {first} has the same source and target. Delete one of them.")
        except FactError as error:
            raise _at_row(name, row.number, error) from None
        attitudes.append(attitude)
    if rules.allows_repeated_words:
        attitudes = place(attitudes, record.text)
    return msgspec.structs.replace(record, attitudes=tuple(in_sentence_order(attitudes)))


def _sentence_fields(rows: list[_Row], name: str, rules: RowRules) -> dict[str, Any]:
    """Return a sentence's fields. A user's own column gives a list if its rows differ."""
    values: dict[str, dict[str, Any]] = {}
    first_rows: dict[str, int] = {}
    for row in rows:
        for column, value in row.sentence.items():
            first = first_rows.setdefault(column, row.number)
            distinct = values.setdefault(column, {})
            key = cell_text(value)
            distinct.setdefault(key.lower() if column in ("projection", "split") else key, value)
            if len(distinct) > 1 and column in _KNOWN_COLUMNS:
                problem = (
                    f"The {column} is {shown(value)}, but row {first} of the same sentence has "
                    f"{shown(next(iter(distinct.values())))}. Make them equal, or give another "
                    "sentence another id."
                )
                raise _at_row(name, row.number, problem)
    fields = {}
    for column, distinct in values.items():
        if column != rules.answer_column:
            listed = list(distinct.values())
            fields[field_of_column(column)] = listed[0] if len(listed) == 1 else listed
    return fields


def _check_fits(attitude: Attitude, record: Record, cells: Mapping[str, str]) -> None:
    """Raise FactError if an edited attitude contradicts what its row says of the sentence."""
    coverage = coverage_of(record.projection)
    if notes_of(record).refusal:
        raise FactError(
            "The row has an attitude, but its refusal says that the sentence is not labelled. "
            "Clear the refusal."
        )
    if coverage.labels and "label" in cells and label_of(attitude) is None:
        raise FactError("The row has a target but no label. Give it one, or delete the row.")
    depth = len(attitude.source)
    if (
        (depth == 0 and not coverage.author and coverage.labels)
        or (depth > 0 and not coverage.sources)
        or (depth > 1 and not coverage.chains)
    ):
        raise FactError(
            f"The projection {record.projection} has no attitudes with such a source. Correct "
            "the source, or write chains as the projection of the sentence's rows."
        )
