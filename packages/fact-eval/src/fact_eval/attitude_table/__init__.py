"""The flat table of attitudes, which serves spreadsheets, pandas and Hugging Face datasets.

It has a row for each attitude, and one for each sentence that has none. Its last column,
`original`, records what the row said when it was written. From that a reader can tell which cells
a person has edited, and can undo what a spreadsheet program did to the others.

This module writes the rows, and knows what programs do to a cell. `reading` gathers rows into
sentences, and `edits` works out the attitude of each row.
"""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TextIO

import msgspec

from fact_eval.files.jsonl import RECORD_FIELDS
from fact_eval.files.values import json_line, read_number
from fact_eval.labels import MEANINGS, label_of
from fact_eval.mentions import in_sentence_order, place
from fact_eval.notebooks import ROWS_SHOWN, DisplayedList, html_of_dicts
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record, chain_name, chain_of, speaker_name
from fact_eval.tables import FORMULA_STARTS, write_sheet

#: One row of the table. Each value is text, a number, a truth value or None.
AttitudeRow = dict[str, Any]

ATTITUDE_COLUMNS = (
    *("source", "target", "start", "end", "label", "meaning", "score", "confidence"),
    *("speaker", "source_phrase", "target_phrase", "source_start", "raw_label"),
)
#: The columns that come before those for a record's other fields.
_FIRST_COLUMNS = ("id", "document", "text", *ATTITUDE_COLUMNS, "projection", "exhaustive")
_LAST_COLUMNS = ("sentence_number", "original")
TABLE_COLUMNS = frozenset(_FIRST_COLUMNS + _LAST_COLUMNS)
_SHOWN_COLUMNS = (
    *("id", "text", "source", "speaker", "target", "label", "meaning", "score", "confidence"),
    "refusal",
)
#: Stands in `source_start` for a source of a chain that has no place in the sentence.
NO_START = "_"

# A record's own field `source` gets the column `sentence_source`.
_FIELD_PREFIX = "sentence_"
_FIELD_PREFIXES = re.compile(f"^(?:{_FIELD_PREFIX})*")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
#: Text that a program takes for a number, a date, a time or a truth value.
_LOOKS_LIKE_VALUE = re.compile(
    rf"(?=.*\d)(?:[-+−\s\d.,:/%$€£¥()et]|{_MONTH}|[ap]m)++|true|false", re.IGNORECASE
)
#: A number, a date or a time as a program writes it, in any language: `7`, `02. Jan`, `1E+05`.
_WRITTEN_VALUE = re.compile(r"(?=.*\d)[\W\d]*+(?:[^\W\d]{1,5}+[\W\d]*+){0,2}")
_FORMULA_ERROR = re.compile(r"#[\w/]+[?!]?|Err:\d+")
_TRUTH_VALUES = {
    "true": ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"),
    "false": ("false", "falsch", "faux", "falso", "onwaar"),
}
#: pandas reads these words in a CSV file as a missing value.
_MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None")
_DIGIT = re.compile(r"\d")
_DECIMALS = re.compile(r"[.,](\d{2,20})$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+")
#: The groups leave out the century, which a program may add or drop.
_DATE = re.compile(r"(?:\d\d(?=\d\d))?(\d\d?)[-/.](\d\d?)[-/.](?:\d\d(?=\d\d))?(\d\d?)(?!\d)")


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


def attitude_cells(attitude: Attitude, text: str) -> AttitudeRow:
    """Return the value of each of `ATTITUDE_COLUMNS` for an attitude in the sentence `text`."""
    chain, target, label = chain_of(attitude), attitude.target, label_of(attitude)
    starts = [NO_START if source.start is None else str(source.start) for source in chain]
    return {
        "source": chain_name(attitude),
        "target": target.text,
        "start": target.start,
        "end": target.end,
        "label": label,
        "meaning": MEANINGS[label] if label else None,
        "score": attitude.score,
        "confidence": attitude.confidence,
        "speaker": speaker_name(attitude),
        "source_phrase": _phrase(chain[-1], text) if chain else None,
        "target_phrase": _phrase(target, text),
        "source_start": " > ".join(starts) or None,
        "raw_label": attitude.raw_label,
    }


def _phrase(mention: Mention, text: str) -> str | None:
    return text[slice(*mention.phrase)] if mention.phrase else None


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


def cell_text(value: object) -> str:
    """Return any value as the text of a cell. A missing value is empty, and 7.0 is `7`."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json_line(value)


def truth_value(cell: str) -> bool | None:
    """Return the truth value in a cell, in the languages of Excel, or None if it holds none."""
    word = cell.lower()
    if word in _TRUTH_VALUES["true"]:
        return True
    if word in _TRUTH_VALUES["false"]:
        return False
    return None


def without_apostrophe(cell: str) -> str:
    """Return a cell of a CSV file without the apostrophe that kept it from being a formula."""
    if cell.startswith("'") and cell[1:].lstrip().startswith(FORMULA_STARTS):
        return cell[1:]
    return cell


def is_fragile(text: str) -> bool:
    """Return whether `text` could come back changed from a file that was opened and saved."""
    return (
        text.startswith(("'", *FORMULA_STARTS))
        or text != text.strip()
        or not text.isprintable()
        or text in _MISSING_WORDS
        or text != _as_windows_1252(text)
        or _LOOKS_LIKE_VALUE.fullmatch(text) is not None
    )


def stands_for(cell: str, written: str) -> bool:
    """Return whether `cell` is the text `written`, or what a program makes of it, and no edit."""
    if cell == written:
        return True
    if not is_fragile(written):
        return False
    if not cell:
        return written in _MISSING_WORDS or not _bare(written)
    if _bare(cell) in (_bare(written), _bare(_as_windows_1252(written))):
        return True
    if written.lstrip().startswith(FORMULA_STARTS) and _FORMULA_ERROR.fullmatch(cell):
        return True
    if written.lower() in _TRUTH_VALUES:
        return cell.lower() in _TRUTH_VALUES[written.lower()]
    return _LOOKS_LIKE_VALUE.fullmatch(written.strip()) is not None and _is_same_value(
        cell, written
    )


def _is_same_value(cell: str, written: str) -> bool:
    """Return whether `cell` could be another form of the number, date or time `written`."""
    if _THOUSANDS.fullmatch(written) and cell == "".join(_DIGIT.findall(written)):
        return True
    with suppress(FactError):
        number, written_number = read_number(cell, "cell"), read_number(written, "cell")
        # Excel saves only the digits that it shows, as in 0.91 or 1.23E+18.
        decimals = _DECIMALS.search(cell)
        if decimals and abs(number - written_number) <= 0.5 / 10 ** len(decimals[1]):
            return True
        tolerance = 0.01 if "E" in cell else 1e-9
        return math.isclose(number, written_number, rel_tol=tolerance, abs_tol=1e-6)
    if written.isdigit():
        return False
    if _is_another_date(cell, written):
        return False
    # Other digits in the very same form were typed by a person.
    has_same_form = _DIGIT.sub("0", cell) == _DIGIT.sub("0", written)
    return not has_same_form and _WRITTEN_VALUE.fullmatch(cell) is not None


def _is_another_date(cell: str, written: str) -> bool:
    """Return whether two dates in digits differ in their day, month or year, in whatever order."""
    date, written_date = _DATE.match(cell), _DATE.match(written)
    if date is None or written_date is None:
        return False
    return sorted(map(int, date.groups())) != sorted(map(int, written_date.groups()))


def _bare(text: str) -> str:
    return "".join(text.replace("\0", "").split()).lstrip("'")


def _as_windows_1252(text: str) -> str:
    """Return `text` as Excel's plain CSV has it, with a question mark for each foreign letter."""
    return text if text.isascii() else text.encode("cp1252", "replace").decode("cp1252")
