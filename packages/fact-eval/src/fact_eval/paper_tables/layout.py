"""What a table for a paper holds, and how its columns are shared out to fit a page."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fact_eval.tables import terminal_width

# About this many characters of a table's type fit across a page, in type that is easy to read.
_PAGE_WIDTH = 116
#: A cell with more characters than this is set on several lines.
WIDEST_CELL = 36
#: This starts the name of a row that belongs to the row above it.
INDENT = "  "


@dataclass(frozen=True)
class PaperCell:
    """One cell. Its text and its footnotes are plain text, and are never read as markup."""

    text: str = ""
    bold: bool = False
    #: A raised sign after the text, such as that for a significant difference.
    mark: str = ""
    footnotes: Sequence[str] = ()


#: A row with only one cell is the heading of the rows under it.
PaperRow = Sequence[PaperCell]


@dataclass(frozen=True)
class PaperTable:
    """A table with its caption, its label for cross-references, and its notes."""

    caption: str
    label: str
    header: Sequence[str]
    rows: Sequence[PaperRow]
    #: The number of first columns that hold names. They are aligned to the left.
    left: int = 1
    notes: Sequence[str] = ()
    #: The signatures of the figures. LaTeX keeps them as comments.
    signatures: Sequence[str] = ()

    @property
    def anchor(self) -> str:
        """The label, with a hyphen for any characters that a cross-reference cannot hold."""
        return re.sub(r"[^A-Za-z0-9:._-]+", "-", self.label)

    @cached_property
    def footnote_numbers(self) -> dict[str, int]:
        """Each footnote with its number. Equal footnotes share one."""
        return {note: number for number, note in enumerate(footnotes_of(self.rows), 1)}

    def numbers_of(self, cell: PaperCell) -> list[int]:
        """Return the numbers of a cell's footnotes, in order."""
        return sorted({self.footnote_numbers[note] for note in cell.footnotes})

    @cached_property
    def widths(self) -> list[int]:
        """The width of each column in characters, with the gap to the next one."""
        full_rows = [[cell.text for cell in row] for row in self.rows if len(row) > 1]
        columns = zip(self.header, *full_rows, strict=True)
        return [max(map(_width, column)) + 2 for column in columns]

    @cached_property
    def panels(self) -> list[list[int]]:
        """The column numbers of each panel. A table too wide for a page has several panels.

        They stand one under another, are about equally wide, and each repeats the names.
        """
        names = list(range(self.left))
        widths = self.widths[self.left :]
        room = max(_PAGE_WIDTH - sum(self.widths[: self.left]), WIDEST_CELL)
        count = math.ceil(sum(widths) / room)
        panels: dict[int, list[int]] = {}
        start = 0
        for column, width in enumerate(widths, self.left):
            panel = int((start + width / 2) / sum(widths) * count)
            panels.setdefault(panel, list(names)).append(column)
            start += width
        return list(panels.values())


def footnotes_of(rows: Iterable[PaperRow]) -> list[str]:
    """Return each footnote of the rows once, in the order of reading."""
    return list(dict.fromkeys(note for row in rows for cell in row for note in cell.footnotes))


def _width(text: str) -> int:
    # A standard deviation is set in smaller type, and without spaces.
    return min(terminal_width(text.replace(" ± ", "")), WIDEST_CELL)
