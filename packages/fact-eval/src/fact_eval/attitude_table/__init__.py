"""The flat table of attitudes, which serves spreadsheets, pandas and Hugging Face datasets.

It has a row for each attitude, and one for each sentence that has none. Its last column,
`original`, records what the row said when it was written. From that, `edits` can tell which cells
a person has edited, and can undo what a spreadsheet program did to the others.

The rows may be in any order. A sentence's values may be on all of its rows or on one, but two rows
cannot give it different values.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import msgspec

from fact_eval.attitude_table.edits import (
    ATTITUDE_COLUMNS,
    TRUTH_VALUES,
    EditedRow,
    RowRules,
    attitude_cells,
    cell_text,
    is_fragile,
    stands_for,
)
from fact_eval.files import Lines
from fact_eval.files.authors_csv import CsvHeader, cells_by_column, csv_rows, folded_name
from fact_eval.files.jsonl import RECORD_FIELDS, json_objects, read_record
from fact_eval.files.values import MAX_ATTITUDES, check_whole_characters, read_number
from fact_eval.labels import label_of
from fact_eval.mentions import in_sentence_order, place
from fact_eval.notebooks import ROWS_SHOWN, DisplayedList, html_of_dicts
from fact_eval.options import Options
from fact_eval.problems import FactError, counted, faults_at, shown
from fact_eval.projections import coverage_of
from fact_eval.records import NOTE_NAMES, Attitude, Record, bare_mention, notes_of
from fact_eval.tables import FORMULA_STARTS, write_sheet

#: One row of the table. Each value is text, a number, a truth value or None.
AttitudeRow = dict[str, Any]

#: A record's other fields get their columns between the first and the last ones.
_FIRST_COLUMNS = ("id", "document", "text", *ATTITUDE_COLUMNS, "projection", "exhaustive")
_LAST_COLUMNS = ("sentence_number", "original")
_OWN_COLUMNS = frozenset(_FIRST_COLUMNS + _LAST_COLUMNS)
_KNOWN_COLUMNS = _OWN_COLUMNS | NOTE_NAMES | {"split"}
_NOT_OF_SENTENCE = frozenset(ATTITUDE_COLUMNS + _LAST_COLUMNS)
_SHOWN_COLUMNS = (
    *("id", "text", "source", "speaker", "target", "label", "meaning", "score", "confidence"),
    "refusal",
)
#: The columns in which pandas and datasets save a data frame's row numbers.
_INDEX_COLUMN = re.compile(r"(?:Unnamed: \d+|__index_level_\d+__)?")
#: A record's own field `source` gets the column `sentence_source`.
_FIELD_PREFIX = "sentence_"
_FIELD_PREFIXES = re.compile(f"^(?:{_FIELD_PREFIX})*")


class _Original(msgspec.Struct, omit_defaults=True):
    """What a row said when it was written. The column `original` holds this as JSON."""

    attitude: Attitude | None = None
    #: The values of the sentence that a program could change, by their columns.
    sentence: dict[str, Any] = {}


_decode_original = msgspec.json.Decoder(_Original).decode


@dataclass
class _Row:
    """A row that is being read. `number` counts as a spreadsheet does, and `place` names it."""

    number: int
    place: str
    cells: dict[str, str]
    original: _Original | None
    #: What the row says of its sentence, by column. An empty cell says nothing.
    sentence: dict[str, Any]


def write_table(records: Iterable[Record], stream: TextIO) -> None:
    """Write the table of attitudes as CSV. No text in it becomes a formula."""
    columns, rows = table_rows(records)
    write_sheet([columns, *(list(row.values()) for row in rows)], stream)


def table_rows(records: Iterable[Record]) -> tuple[list[str], list[AttitudeRow]]:
    """Return the columns and the rows of the table. Every row has every column."""
    rows: list[AttitudeRow] = []
    types_in_column: dict[str, set[type]] = {"refusal": set()}
    for number, record in enumerate(records, 1):
        fields = {
            _FIELD_PREFIX + name if _needs_prefix(name) else name: value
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


def _needs_prefix(name: str) -> bool:
    """Return whether a record's field with this name could be taken for one of the table's own."""
    bare_name = _FIELD_PREFIXES.sub("", name)
    return folded_name(bare_name) in _OWN_COLUMNS and bare_name not in RECORD_FIELDS


def _rows_of(record: Record, number: int, fields: dict[str, Any]) -> Iterator[AttitudeRow]:
    sentence = {"id": record.id, "document": record.document, "text": record.text, **fields}
    fragile = {
        column: value
        for column, value in sentence.items()
        if value is not None and (not isinstance(value, str) or is_fragile(value))
    }
    sentence["projection"] = record.projection
    sentence["exhaustive"] = record.exhaustive
    sentence["sentence_number"] = number
    attitudes: Sequence[Attitude | None] = in_sentence_order(place(record.attitudes, record.text))
    for attitude in attitudes or [None]:
        cells = attitude_cells(attitude, record.text) if attitude else {}
        # Unlike msgspec, `json` writes ASCII alone, which survives being saved in any encoding.
        original = msgspec.to_builtins(_Original(attitude, fragile))
        yield sentence | cells | {"original": json.dumps(original, separators=(",", ":"))}


def displayed_records(records: Iterable[Record]) -> list[Record]:
    """Return the records as a list that a notebook shows as the table of their attitudes."""
    return DisplayedList(records, _records_html)


def _records_html(records: Sequence[Record]) -> str:
    _, rows = table_rows(records[: ROWS_SHOWN + 1])
    return rows_html(rows, counted(len(records), "sentence"))


def rows_html(rows: Sequence[AttitudeRow], note: str = "") -> str:
    """Return the first rows as HTML, with only the columns that a reader needs."""
    brief = [{name: row.get(name) for name in _SHOWN_COLUMNS} for row in rows[: ROWS_SHOWN + 1]]
    return html_of_dicts(brief, note or counted(len(rows), "row"))


def is_table(columns: Iterable[str], field: str | None = None) -> bool:
    """Return whether these are the columns of a table of attitudes, with answers in `field`."""
    names = set(map(_column_name, columns))
    if field == "target":  # Other tools call a generated string the target.
        return False
    return names >= {"original", "source", "target"} or (
        "target" in names
        and not names.isdisjoint({"text", "id"})
        and not names.isdisjoint({"source", "label", "score"})
        and names.isdisjoint({"attitudes", "targets", "target_text"})
    )


def is_surely_table(columns: Iterable[str]) -> bool:
    """Return whether these are the table's columns, and no other data with a source and target."""
    names = set(map(_column_name, columns))
    return "source" in names and not names.isdisjoint({"start", "meaning", "original"})


def _column_name(written: str) -> str:
    """Return a known column's name however it was written, and any other name as it is."""
    folded = folded_name(written)
    return folded if folded in _KNOWN_COLUMNS else written.strip()


def read_table(
    lines: Lines, name: str, header: CsvHeader | None, options: Options | None = None
) -> list[Record]:
    """Return the records of a table: CSV with `header`, or else JSON Lines with a row on each.

    With `options` the table is a system's predictions, and without them it is gold.
    """
    rows = list(_csv_rows(lines, name, header) if header else _json_rows(lines, name))
    rows = [row for row in rows if any(row.cells.values())]
    if not rows:
        return []
    columns = {column for row in rows for column in row.cells}
    with faults_at(name):
        rules = _rules_for(columns, options)
    _restore_added_rows(rows)
    sentences = _in_first_order(_by_sentence(rows, "id" if "id" in columns else "text"))
    return [_read_sentence(each, number, rules) for number, each in enumerate(sentences)]


def _csv_rows(lines: Lines, name: str, header: CsvHeader) -> Iterator[_Row]:
    rows = csv_rows(lines, name, header.delimiter, header.line)
    _, names = next(rows)
    columns = [_column_name(_without_apostrophe(cell)) for cell in names]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            problem = f"Two columns are named {shown(column)}. Rename or delete one."
            raise FactError(f"{name}, row {header.line}: {problem}")
    for number, (_, cells) in enumerate(rows, header.line + 1):
        if any(map(str.strip, cells)):
            with faults_at(f"{name}, row {number}"):
                written = cells_by_column(columns, list(map(_without_apostrophe, cells)))
            yield _read_row(number, written, name)


def _without_apostrophe(cell: str) -> str:
    """Return a cell of a CSV file without the apostrophe that kept it from being a formula."""
    if cell.startswith("'") and cell[1:].lstrip().startswith(FORMULA_STARTS):
        return cell[1:]
    return cell


def _json_rows(lines: Lines, name: str) -> Iterator[_Row]:
    for number, fields in json_objects(lines, name):
        with faults_at(f"{name}, row {number}"):
            if isinstance(fields.get("source"), list):
                fields["source"] = " > ".join(map(cell_text, fields["source"]))
            written = {_column_name(key): cell_text(value) for key, value in fields.items()}
            check_whole_characters("".join([*written, *written.values()]))
        yield _read_row(number, written, name)


def _read_row(number: int, written: dict[str, str], name: str) -> _Row:
    cells = {column: cell.strip() for column, cell in written.items()}
    if cells.get("text") and "original" not in cells:
        cells["text"] = written["text"]  # The offsets count any spaces before the sentence.
    row = _Row(number, f"{name}, row {number}", cells, None, {})
    try:
        if cells.get("original"):
            row.original = _decode_original(cells["original"])
    except (msgspec.DecodeError, RecursionError):
        problem = "The cell in the column original was changed. Undo that, or clear the cell."
        raise FactError(f"{row.place}: {problem}") from None
    exact = row.original.sentence if row.original else {}
    for column, cell in cells.items():
        if column in exact and stands_for(cell, cell_text(exact[column])):
            row.sentence[column] = exact[column]
        elif cell and column not in _NOT_OF_SENTENCE and not _INDEX_COLUMN.fullmatch(column):
            row.sentence[column] = _typed(column, cell)
    return row


def _typed(column: str, cell: str) -> object:
    """Return a truth value or a list for a column that holds one, and else the cell's text."""
    if column != "exhaustive" and column not in NOTE_NAMES:
        return cell
    if cell.lower() in TRUTH_VALUES:
        return TRUTH_VALUES[cell.lower()]
    try:
        value = msgspec.json.decode(cell)
    except (msgspec.DecodeError, RecursionError):
        return cell
    return bool(value) if value in (0, 1) else value


def _rules_for(columns: Collection[str], options: Options | None) -> RowRules:
    for column in ["source"] if options else ["source", "text"]:
        if column not in columns:
            raise FactError(
                f"This table of attitudes has no column {column}. Give it the columns id, text, "
                "source, target and label, where an empty source is the author."
            )
    if options is None:
        return RowRules()
    field = (options.field or "").strip().lower()
    answer_column = next((column for column in columns if field and column.lower() == field), None)
    if options.field and answer_column is None:
        raise FactError(f"There is no column {shown(options.field)}. Name another with --field.")
    return RowRules(
        predicted=True,
        allows_other_words="original" not in columns,
        allows_repeated_words="start" not in columns,
        aliases=options.label_map,
        answer_column=answer_column,
    )


def _restore_added_rows(rows: list[_Row]) -> None:
    """Read a cell of a new row as in the old rows, where the id `7` may stand for `007`."""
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


def _by_sentence(rows: list[_Row], key_column: str) -> list[list[_Row]]:
    """Return the rows of each sentence. A row with no id belongs to the sentence with its text."""
    sentences: dict[str, list[_Row]] = {}
    ids_of_text: dict[str, set[str]] = {}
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
                raise FactError(f"{row.place}: {problem}")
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


def _read_sentence(rows: list[_Row], number: int, rules: RowRules) -> Record:
    fields = _sentence_fields(rows, rules)
    with faults_at(rows[0].place):
        if len(rows) > MAX_ATTITUDES:
            raise FactError(f"The sentence has more than {MAX_ATTITUDES:,} rows. Split it.")
        is_blank_sentence = rows[0].original is not None and not rows[0].cells.get("target")
        if "text" not in fields and not rules.predicted and not is_blank_sentence:
            raise FactError("No row with this id has a text. Correct the id, or give the text.")
        record = read_record({"text": ""} | fields, number)
    attitudes = []
    first_rows: dict[object, tuple[int, bool]] = {}
    for row in rows:
        with faults_at(row.place):
            original = row.original.attitude if row.original else None
            edited = EditedRow(row.cells, original, record.text, rules)
            attitude = edited.attitude()
            if attitude is None:
                continue
            # A system's own table is not checked, because its faults are only wrong answers.
            is_checked = bool(edited.edits) and not rules.allows_other_words
            if is_checked:
                _check_fits(attitude, record, row.cells)
            key = tuple(map(bare_mention, (*attitude.source, attitude.target)))
            first, first_is_checked = first_rows.setdefault(key, (row.number, is_checked))
            if first != row.number and (is_checked or first_is_checked):
                raise FactError(f"Row {first} has the same source and target. Delete one of them.")
        attitudes.append(attitude)
    if rules.allows_repeated_words:
        attitudes = place(attitudes, record.text)
    return msgspec.structs.replace(record, attitudes=tuple(in_sentence_order(attitudes)))


def _sentence_fields(rows: list[_Row], rules: RowRules) -> dict[str, Any]:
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
                raise FactError(f"{row.place}: {problem}")
    fields = {}
    for column, distinct in values.items():
        if column != rules.answer_column:
            listed = list(distinct.values())
            name = column.removeprefix(_FIELD_PREFIX) if _needs_prefix(column) else column
            fields[name] = listed[0] if len(listed) == 1 else listed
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
