"""Write rows of cells as a table: for a terminal, in Markdown or for a spreadsheet.

A cell may hold a user's text. In every kind of table that text stays text, and never becomes an
escape sequence, markup or a formula.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TextIO

#: The rows of a table. A whole number is written with thousands separators.
Rows = Sequence[Sequence[str | int]]

#: A spreadsheet program runs a cell that starts with one of these characters.
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")

# Control characters, line separators, and the characters that change the direction of writing.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&$~^]")


def printable(text: str) -> str:
    """Return `text` as one line, with a space for each character that could control a terminal."""
    return _UNPRINTABLE.sub(" ", text)


def figure(value: float | None, number_format: str = ".3f") -> str:
    """Return a figure with three decimal places, or a dash if it could not be computed."""
    return "–" if value is None else format(value, number_format)


def text_table(rows: Rows, left: int = 1) -> str:
    """Return the rows as aligned columns that are safe to print in a terminal.

    The first `left` columns are aligned to the left, and the others to the right.
    """
    cells = _printable_cells(rows)
    widths = [max(map(terminal_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        padded = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - terminal_width(cell))
            padded.append(cell + padding if column < left else padding + cell)
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def terminal_width(text: str) -> int:
    """Return how many columns of a terminal `text` fills.

    A Chinese character fills two, and a combining accent fills none.
    """
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in text)
    combining = sum(unicodedata.combining(character) > 0 for character in text)
    return len(text) + wide - combining


def markdown_table(rows: Rows, left: int = 1) -> str:
    """Return a Markdown table whose header is the first row, aligned as by `text_table`."""
    return pipe_table([list(map(markdown_text, row)) for row in _printable_cells(rows)], left)


def pipe_table(rows: Sequence[Sequence[str]], left: int, widths: Sequence[int] = ()) -> str:
    """Return a Markdown table of cells that are already Markdown.

    `widths` are the lengths of the rules under the header, by which Pandoc shares out a page.
    """
    header, *body = rows
    rules = ["-" * max(width - 1, 2) for width in widths or [0] * len(header)]
    alignments = [f":{rule}" if column < left else f"{rule}:" for column, rule in enumerate(rules)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *body])


def markdown_text(text: str) -> str:
    """Return the Markdown that shows `text` as it is, on one line."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))


def write_sheet(rows: Iterable[Sequence[object]], stream: TextIO) -> None:
    """Write the rows as CSV, with an apostrophe before any text that would start a formula.

    A file that is not all ASCII starts with a byte-order mark, without which Excel misreads UTF-8.
    """
    sheet = io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        writer.writerow([_sheet_text(cell) if isinstance(cell, str) else cell for cell in row])
    content = sheet.getvalue()
    is_file = isinstance(stream, io.TextIOWrapper) and stream.seekable()
    if is_file and stream.encoding == "utf-8" and stream.tell() == 0 and not content.isascii():
        stream.write("\ufeff")
    stream.write(content)


def _printable_cells(rows: Rows) -> list[list[str]]:
    return [
        [f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row] for row in rows
    ]


def _sheet_text(cell: str) -> str:
    cell = cell.replace("\0", " ")  # A spreadsheet drops this character, and shows what follows.
    if cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r")):
        return "'" + cell
    return cell
