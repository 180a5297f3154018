"""Take in the tables that a notebook holds, and show results there as tables.

pandas, datasets, polars and pyarrow are never imported. A table is known by its methods.
"""

import html
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from fact_eval.problems import FactError, shown

_Item = TypeVar("_Item")
_ToHtml = Callable[[Any], str]

#: A notebook shows this many rows of a longer table.
ROWS_SHOWN = 40


def items_of(value: object) -> Iterable[Any]:
    """Return the rows of a data frame, a dataset or a dict of columns, each as a dict.

    Any other collection gives its own items, and a dict that is not columns is a single row.
    """
    table: Any = value
    if isinstance(value, Mapping):
        return _rows_of_dict(value)
    if hasattr(table, "notna") and hasattr(table, "columns"):
        return _rows_of_data_frame(table)
    # These are the methods of pyarrow, polars and datasets.
    for method in ("to_pylist", "to_dicts", "to_list"):
        if hasattr(table, method):
            rows: Iterable[Any] = getattr(table, method)()
            return rows
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return value
    return [value]


def _rows_of_data_frame(frame: Any) -> Iterable[Any]:
    if not frame.columns.is_unique:
        raise FactError("Two columns of the table have the same name. Rename or drop one.")
    index_names = [name for name in frame.index.names if name and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    rows: list[Any] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if list(frame.columns) == [0]:  # This is what pandas makes of a plain list.
        return [row[0] for row in rows]
    return rows


def holds_columns(fields: Mapping[Any, Any]) -> bool:
    """Return whether a dict has a whole column as its text or its id, and so is no single row."""
    return any(
        isinstance(value, Iterable) and not isinstance(value, str) for value in _text_and_id(fields)
    )


def _text_and_id(fields: Mapping[Any, Any]) -> list[Any]:
    return [value for name, value in fields.items() if str(name).lower() in ("text", "id")]


def _rows_of_dict(columns: Mapping[Any, Any]) -> Iterable[Any]:
    if not _text_and_id(columns):
        raise FactError(
            f'This dict has no column "text" among its keys {shown(list(columns))}. If it holds '
            'splits, pass one of them, as in data["test"].'
        )
    if not holds_columns(columns):
        return [columns]
    try:
        rows = zip(*map(items_of, columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]
    except ValueError:
        raise FactError("The columns of this dict differ in length. Make them equal.") from None


def as_json_line(row: object) -> str:
    """Return a dict as a line of JSON Lines. NaN, the missing value of pandas, becomes null."""
    if not isinstance(row, Mapping):
        raise not_records(row)
    fields = {
        name: None if isinstance(value, float) and math.isnan(value) else value
        for name, value in row.items()
    }
    try:
        return json.dumps(fields, default=_as_json_value)
    except (TypeError, ValueError, RecursionError) as error:
        raise FactError(
            f"The dict {shown(row)} is not JSON ({error}). Give only strings, numbers, lists "
            "and dicts."
        ) from None


def _as_json_value(value: Any) -> Any:
    """Return plain values for one of numpy's arrays or numbers, for a date or for an Attitude."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return msgspec.to_builtins(value)


def not_records(value: object) -> FactError:
    """Return the error for something that was given in place of sentences."""
    return FactError(
        f"The value {shown(value)} cannot be read as sentences. Give a path, a list of Record "
        "objects or of dicts, a data frame or a dataset."
    )


def html_tables(tables: Iterable[Sequence[Sequence[object]]], note: str = "") -> str:
    """Return tables whose first rows are their headers, with a note below. All text is escaped."""
    parts = []
    for header, *rows in tables:
        head = _row_html(header, "th")
        body = "".join(_row_html(row, "td") for row in rows)
        parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
    paragraph = "<br>".join(map(html.escape, note.splitlines()))
    # Without these classes, a notebook sets the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}<p>{paragraph}</p></div>'


def _row_html(row: Sequence[object], tag: str) -> str:
    cells = [f'<{tag} style="text-align:left">{_cell_html(cell)}</{tag}>' for cell in row]
    return f"<tr>{''.join(cells)}</tr>"


def _cell_html(cell: object) -> str:
    if cell is None:
        return ""
    return f"{cell:.3f}" if isinstance(cell, float) else html.escape(str(cell))


def html_of_dicts(rows: Sequence[Mapping[str, object]], note: str = "") -> str:
    """Return a table of the first rows, without the columns that are empty in all of them."""
    first = rows[:ROWS_SHOWN]
    columns = dict.fromkeys(name for row in first for name in row)
    filled = [name for name in columns if any(row.get(name) is not None for row in first)]
    if len(rows) > ROWS_SHOWN:
        note += f"\nOnly the first {ROWS_SHOWN} rows are shown."
    body = [[row.get(name) for name in filled] for row in first]
    return html_tables([[filled, *body]], note)


class DisplayedList(list[_Item]):
    """A plain list that a notebook shows as `to_html` writes it. A slice of it is shown so too."""

    def __init__(self, items: Iterable[_Item], to_html: _ToHtml | None = None) -> None:
        super().__init__(items)
        self._to_html = to_html

    def __getitem__(self, index: Any) -> Any:
        items = super().__getitem__(index)
        return DisplayedList(items, self._to_html) if isinstance(index, slice) else items

    def _repr_html_(self) -> str | None:
        return self._to_html(self) if self._to_html else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy it as a plain list, which can be loaded without this package."""
        return list, (list(self),)


class DisplayedDict(dict[str, Any]):
    """A plain dict that a notebook shows as `to_html` writes it."""

    def __init__(self, items: Any, to_html: _ToHtml | None = None) -> None:
        super().__init__(items)
        self._to_html = to_html

    def _repr_html_(self) -> str | None:
        return self._to_html(self) if self._to_html else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy it as a plain dict, which can be loaded without this package."""
        return dict, (dict(self),)
