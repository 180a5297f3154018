"""Write a table for a paper in the Markdown that GitHub and Pandoc read."""

import re
from collections.abc import Sequence

from fact_eval.paper_tables.layout import INDENT, PaperCell, PaperRow, PaperTable
from fact_eval.tables import markdown_text, pipe_table, printable

# At the start of a paragraph, this place is before a sign that would begin a heading or a list.
_BLOCK_START = re.compile(r"^\d*(?=[#+:=.)-])")


def markdown_blocks(table: PaperTable) -> str:
    """Return the caption with an anchor, the panels, the notes and the footnotes."""
    blocks = [f'<a id="{table.anchor}"></a>**Table.** {markdown_text(table.caption)}']
    for columns in table.panels:
        header = [markdown_text(table.header[column]) for column in columns]
        rows = [_row(row, columns, table) for row in table.rows]
        blocks.append(pipe_table([header, *rows], table.left))
    if table.notes:
        blocks.append(_paragraph(" ".join(table.notes)))
    for note, number in table.footnote_numbers.items():
        blocks.append(f"{_reference(number, table)}: {_paragraph(note)}")
    for signature in table.signatures:
        code = printable(signature).replace("`", "'")  # A backtick would end the code.
        blocks.append(f"Signature: `{code}`")
    return "\n\n".join(blocks)


def _row(row: PaperRow, columns: Sequence[int], table: PaperTable) -> list[str]:
    if len(row) > 1:
        return [_cell(row[column], table) for column in columns]
    return [_cell(row[0], table, emphasis="*"), *[""] * (len(columns) - 1)]


def _cell(cell: PaperCell, table: PaperTable, emphasis: str = "") -> str:
    if cell.bold:
        emphasis = "**"
    indent = "&emsp;" if cell.text.startswith(INDENT) else ""
    text = emphasis + markdown_text(cell.text).strip() + emphasis
    references = "".join(_reference(number, table) for number in table.numbers_of(cell))
    return indent + text + cell.mark + references


def _reference(number: int, table: PaperTable) -> str:
    """Return a footnote's reference. It holds the label, as a page may have several tables."""
    return f"[^{table.anchor}-{number}]"


def _paragraph(text: str) -> str:
    return _BLOCK_START.sub(r"\g<0>\\", markdown_text(text).strip())
