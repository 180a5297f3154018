"""Write tables of results that go into a paper without editing.

`PaperTable` describes a table. It is written in LaTeX, or in the Markdown that GitHub and Pandoc
read.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fact_eval.latex import latex_text
from fact_eval.tables import markdown_text, pipe_table, printable, terminal_width

# About this many characters of a table's type fit across a page, in type that is easy to read.
_PAGE_WIDTH = 116
#: A cell with more characters than this is set on several lines.
_WIDEST_CELL = 36
#: This takes its place if a table then needs only one panel.
_WIDEST_CROWDED_CELL = 24
#: This starts the name of a row that belongs to the row above it.
_INDENT = "  "

# At the start of a paragraph, this place is before a sign that would begin a heading or a list.
_BLOCK_START = re.compile(r"^\d*(?=[#+:=.)-])")

# About this many characters fit into one of two columns, and into a line of the notes.
_COLUMN_WIDTH = 52
_NOTE_WIDTH = 88
# A float has at most about this many lines.
_PAGE_LINES = 42
# A table is made smaller only if it is wider than the text.
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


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
        return {note: number for number, note in enumerate(_footnotes_of(self.rows), 1)}

    def numbers_of(self, cell: PaperCell) -> list[int]:
        """Return the numbers of a cell's footnotes, in order."""
        return sorted({self.footnote_numbers[note] for note in cell.footnotes})

    @cached_property
    def widest_cell(self) -> int:
        """The number of characters after which a cell goes on in another line."""
        usual, crowded = sum(self._widths(_WIDEST_CELL)), sum(self._widths(_WIDEST_CROWDED_CELL))
        return _WIDEST_CROWDED_CELL if crowded <= _PAGE_WIDTH < usual else _WIDEST_CELL

    @cached_property
    def widths(self) -> list[int]:
        """The width of each column in characters, with the gap to the next one."""
        return self._widths(self.widest_cell)

    def _widths(self, widest_cell: int) -> list[int]:
        full_rows = [[cell.text for cell in row] for row in self.rows if len(row) > 1]
        columns = zip(self.header, *full_rows, strict=True)
        return [min(max(map(_width, column)), widest_cell) + 2 for column in columns]

    @cached_property
    def panels(self) -> list[list[int]]:
        """The column numbers of each panel. A table too wide for a page has several panels.

        They stand one under another, are about equally wide, and each repeats the names.
        """
        names = list(range(self.left))
        widths = self.widths[self.left :]
        room = max(_PAGE_WIDTH - sum(self.widths[: self.left]), _WIDEST_CELL)
        count = math.ceil(sum(widths) / room)
        panels: dict[int, list[int]] = {}
        start = 0
        for column, width in enumerate(widths, self.left):
            panel = int((start + width / 2) / sum(widths) * count)
            panels.setdefault(panel, list(names)).append(column)
            start += width
        return list(panels.values())


def _footnotes_of(rows: Iterable[PaperRow]) -> list[str]:
    """Return each footnote of the rows once, in the order of reading."""
    return list(dict.fromkeys(note for row in rows for cell in row for note in cell.footnotes))


def _width(text: str) -> int:
    # A standard deviation is set in smaller type, and without spaces.
    return terminal_width(text.replace(" ± ", ""))


def write_paper_tables(tables: Sequence[PaperTable], style: str) -> str:
    """Return the tables one after another. The style is `latex` or `markdown`."""
    write = {"latex": _latex_floats, "markdown": _markdown_blocks}[style]
    return "\n\n".join(map(write, tables))


def _markdown_blocks(table: PaperTable) -> str:
    """Return the caption with an anchor, the panels, the notes and the footnotes."""
    blocks = [f'<a id="{table.anchor}"></a>**Table.** {markdown_text(table.caption)}']
    for columns in table.panels:
        header = [markdown_text(table.header[column]) for column in columns]
        rows = [_markdown_row(row, columns, table) for row in table.rows]
        widths = [table.widths[column] for column in columns]
        blocks.append(pipe_table([header, *rows], table.left, widths))
    if table.notes:
        blocks.append(_markdown_paragraph(" ".join(table.notes)))
    for note, number in table.footnote_numbers.items():
        blocks.append(f"{_markdown_reference(number, table)}: {_markdown_paragraph(note)}")
    for signature in table.signatures:
        code = printable(signature).replace("`", "'")  # A backtick would end the code.
        blocks.append(f"Signature: `{code}`")
    return "\n\n".join(blocks)


def _markdown_row(row: PaperRow, columns: Sequence[int], table: PaperTable) -> list[str]:
    if len(row) > 1:
        return [_markdown_cell(row[column], table) for column in columns]
    return [_markdown_cell(row[0], table, emphasis="*"), *[""] * (len(columns) - 1)]


def _markdown_cell(cell: PaperCell, table: PaperTable, emphasis: str = "") -> str:
    if cell.bold:
        emphasis = "**"
    indent = "&emsp;" if cell.text.startswith(_INDENT) else ""
    text = emphasis + markdown_text(cell.text).strip() + emphasis
    references = "".join(_markdown_reference(number, table) for number in table.numbers_of(cell))
    return indent + text + cell.mark + references


def _markdown_reference(number: int, table: PaperTable) -> str:
    """Return a footnote's reference. It holds the label, as a page may have several tables."""
    return f"[^{table.anchor}-{number}]"


def _markdown_paragraph(text: str) -> str:
    return _BLOCK_START.sub(r"\g<0>\\", markdown_text(text).strip())


def _latex_floats(table: PaperTable) -> str:
    """Return a float for the table, or several if it is too long for one page."""
    widest = max(sum(table.widths[column] for column in panel) for panel in table.panels)
    pages = _pages(table)
    is_narrow = widest <= _COLUMN_WIDTH and len(pages) == 1
    environment = "table" if is_narrow else "table*"
    lines = [r"% This table needs \usepackage{booktabs,graphicx}."]
    lines += [f"% signature: {printable(signature)}" for signature in table.signatures]
    for rows in pages:
        lines += [rf"\begin{{{environment}}}[tp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        lines += [_FIT, *_stacked_panels(table, rows), r"}\par\smallskip"]
        lines += _latex_notes(table, rows, table.notes if rows is pages[0] else ())
        if rows is pages[0]:
            lines += [rf"\caption{{{latex_text(table.caption)}}}", rf"\label{{{table.anchor}}}"]
        else:
            lines.append(rf"\caption{{Table~\ref{{{table.anchor}}}, continued.}}")
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines)


def _pages(table: PaperTable) -> list[list[PaperRow]]:
    """Share out the rows among floats. A row stays with its heading and its indented rows."""
    groups: list[list[PaperRow]] = []
    for row in table.rows:
        if groups and (len(groups[-1][-1]) == 1 or row[0].text.startswith(_INDENT)):
            groups[-1].append(row)
        else:
            groups.append([row])
    pages: list[list[PaperRow]] = [[]]
    heading: list[PaperRow] = []
    for group in groups:
        has_heading = len(group[0]) == 1
        notes = table.notes if len(pages) == 1 else ()
        if pages[-1] and _height(table, [*pages[-1], *group], notes) > _PAGE_LINES:
            pages.append([] if has_heading else list(heading))
        pages[-1] += group
        if has_heading:
            heading = group[:1]
    return pages


def _height(table: PaperTable, rows: Sequence[PaperRow], notes: Sequence[str]) -> float:
    """Return about how many lines a float with these rows and notes fills."""
    lines = 3.0  # These are the header and the rules.
    for row in rows:
        if len(row) == 1:
            lines += 1.5
        else:
            lines += max(math.ceil(terminal_width(cell.text) / table.widest_cell) for cell in row)
    paragraphs = [" ".join(notes), *_footnotes_of(rows)]
    note_lines = sum(math.ceil(len(paragraph) / _NOTE_WIDTH) for paragraph in paragraphs)
    return lines * len(table.panels) + note_lines


def _stacked_panels(table: PaperTable, rows: Sequence[PaperRow]) -> list[str]:
    """Return all panels as one box, so that they shrink alike and their names line up."""
    first, *others = (_tabular(table, rows, columns) for columns in table.panels)
    if not others:
        return first
    lines = [r"\begin{tabular}{@{}l@{}}", *first]
    for panel in others:
        lines += [r"\\\addlinespace", *panel]
    return [*lines, r"\end{tabular}%"]


def _tabular(table: PaperTable, rows: Sequence[PaperRow], columns: Sequence[int]) -> list[str]:
    alignments = "l" * table.left + "r" * (len(columns) - table.left)
    header = " & ".join(latex_text(table.header[column]) for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", rf"{header} \\"]
    for number, row in enumerate(rows):
        if number == 0 or len(row) == 1:
            lines.append(r"\midrule")
        if len(row) == 1:
            heading = rf"\textit{{{latex_text(row[0].text)}}}{_latex_references(row[0], table)}"
            lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{{heading}}} \\")
        else:
            lines.append(" & ".join(_latex_cell(row[column], table) for column in columns) + r" \\")
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _latex_cell(cell: PaperCell, table: PaperTable) -> str:
    value, _, deviation = cell.text.strip().partition(" ± ")
    if not re.fullmatch(r"[\d.]+", deviation):
        value, deviation = cell.text.strip(), ""
    text = latex_text(re.sub(r"(?<!\S)-(?=\d+\.\d)", "−", value))
    if cell.bold:
        text = rf"\textbf{{{text}}}"
    if deviation:
        text += rf"{{\scriptsize$\pm${deviation}}}"
    if cell.mark:  # The mark takes no room, so that the figures of a column stay aligned.
        text += rf"\rlap{{\textsuperscript{{{latex_text(cell.mark)}}}}}"
    text += _latex_references(cell, table)
    if cell.text.startswith(_INDENT):
        text = rf"\quad {text}"
    if terminal_width(cell.text) > table.widest_cell:
        text = rf"\parbox[t]{{{table.widest_cell // 2}em}}{{\raggedright {text}\strut}}"
    return text


def _latex_references(cell: PaperCell, table: PaperTable) -> str:
    numbers = ",".join(map(str, table.numbers_of(cell)))
    return rf"\textsuperscript{{{numbers}}}" if numbers else ""


def _latex_notes(table: PaperTable, rows: Sequence[PaperRow], notes: Sequence[str]) -> list[str]:
    """Return the lines that print the notes, and the rows' footnotes, under a float."""
    paragraphs = [latex_text(" ".join(notes))] if notes else []
    for note, number in table.footnote_numbers.items():
        if note in _footnotes_of(rows):
            paragraphs.append(rf"\textsuperscript{{{number}}}{latex_text(note)}")
    if not paragraphs:
        return []
    lines = [rf"{paragraph}\par" for paragraph in paragraphs]
    return [r"\parbox{\linewidth}{\footnotesize\raggedright", *lines, "}"]
