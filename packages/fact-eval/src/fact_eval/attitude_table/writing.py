"""The columns of the table of attitudes, and the rows that a record gives."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import msgspec

from fact_eval.attitude_table.cells import cell_text, is_fragile
from fact_eval.files.jsonl import RECORD_FIELDS
from fact_eval.labels import MEANINGS, label_of
from fact_eval.mentions import in_sentence_order, place
from fact_eval.notebooks import ROWS_SHOWN, DisplayedList, html_of_dicts
from fact_eval.records import Attitude, Mention, Record, chain_name, chain_of, speaker_name
from fact_eval.tables import write_sheet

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
