"""Rows of cells as a table in plain text, Markdown or LaTeX. Whatever a cell holds stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

Rows = Sequence[Sequence[str]]

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&$~]")
_LATEX = str.maketrans(
    {special: f"\\{special}" for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "Δ": r"$\Delta$"}
)
FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def printable(text: str) -> str:
    """`text` with a space for each character that would steer a terminal."""
    return _CONTROL.sub(" ", text)


def text_table(rows: Rows, left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, and the figures to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def markdown_table(rows: Rows, left: int = 1) -> str:
    """A pipe table whose first row is its header."""
    head, *body = [[_MARKDOWN.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in rows]
    rule = [":--" if place < left else "--:" for place in range(len(head))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, rule, *body])


def latex_table(rows: Rows, left: int = 1) -> str:
    """A `tabular` with booktabs' rules, whose first row is its header."""
    head, *body = (" & ".join(printable(c).translate(_LATEX) for c in row) + r" \\" for row in rows)
    begin = r"\begin{tabular}{" + "l" * left + "r" * (len(rows[0]) - left) + "}"
    return "\n".join(
        [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    )


def write_sheet(rows: Iterable[Sequence[object]], stream: TextIO) -> None:
    """CSV for a spreadsheet: an apostrophe goes before any text that would start a formula."""
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        writer.writerow([_inert(cell) if isinstance(cell, str) else cell for cell in row])


def _inert(cell: str) -> str:
    risky = cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    return "'" + cell if risky else cell


def figure(value: float | None) -> str:
    """A figure to three places, or a dash for one that cannot be computed."""
    return "–" if value is None else f"{value:.3f}"
