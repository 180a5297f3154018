"""Write a table for a paper as LaTeX floats that fit the page, in one column or in two."""

import math
import re
import unicodedata
from collections.abc import Sequence

from fact_eval.paper_tables.layout import (
    INDENT,
    WIDEST_CELL,
    PaperCell,
    PaperRow,
    PaperTable,
    footnotes_of,
)
from fact_eval.tables import printable, terminal_width

# About this many characters fit into one of two columns, and into a line of the notes.
_COLUMN_WIDTH = 52
_NOTE_WIDTH = 88
# A float has at most about this many lines.
_PAGE_LINES = 42
# A table is made smaller only if it is wider than the text.
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"

_BREAK = "\N{ZERO WIDTH SPACE}"
_SPELLINGS = (
    {special: f"\\{special}" for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", '"': r"\texttt{\char34}", _BREAK: r"\allowbreak{}"}
    | {"–": "--", "—": "---", "“": "``", "”": "''", "‘": "`", "’": "'", "…": r"\dots{}"}
    | {"±": r"$\pm$", "×": r"$\times$", "→": r"$\to$", "−": "$-$", "\N{NO-BREAK SPACE}": "~"}
    | {"≤": r"$\leq$", "≥": r"$\geq$", "†": r"$\dagger$", "‡": r"$\ddagger$"}
    | {letter: letter for letter in "ßæÆøØœŒłŁı"}
)
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_SPELLINGS |= {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
_SPELLINGS |= {letter: f"$\\{_GREEK[letter.lower()].title()}$" for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
# The combining accents that every LaTeX font has, with their commands.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
}


def latex_floats(table: PaperTable) -> str:
    """Return a float for the table, or several if it is too long for one page."""
    widest = max(sum(table.widths[column] for column in panel) for panel in table.panels)
    pages = _pages(table)
    is_narrow = widest <= _COLUMN_WIDTH and len(pages) == 1
    environment = "table" if is_narrow else "table*"
    lines = [r"% This table needs \usepackage{booktabs,graphicx}."]
    lines += [f"% signature: {printable(signature)}" for signature in table.signatures]
    for rows in pages:
        lines += [rf"\begin{{{environment}}}[tp]", r"\centering\small\setlength{\tabcolsep}{4pt}"]
        for columns in table.panels:
            lines += [_FIT, *_tabular(table, rows, columns), r"}\par\smallskip"]
        lines += _notes(table, rows, table.notes if rows is pages[0] else ())
        if rows is pages[0]:
            lines += [rf"\caption{{{latex_text(table.caption)}}}", rf"\label{{{table.anchor}}}"]
        else:
            lines.append(rf"\caption{{Table~\ref{{{table.anchor}}}, continued.}}")
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines)


def latex_text(text: str) -> str:
    """Return the LaTeX that prints `text` as it is."""
    text = unicodedata.normalize("NFC", printable(text))
    text = re.sub(r"\S{28}(?=\S)", rf"\g<0>{_BREAK}", text)  # A long path must be able to break.
    # LaTeX would join two hyphens, apostrophes or commas into one sign.
    pieces = re.split(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", text)
    return "{}".join("".join(map(_character, piece)) for piece in pieces)


def _character(character: str) -> str:
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if character.isascii():
        return character
    decomposed = unicodedata.normalize("NFD", character)
    letter, accent = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    # pdfLaTeX would stop at this character, so it gets its number. XeLaTeX and LuaLaTeX print it.
    return rf"\ifdefined\Umathchar{{}}{character}\else(U+{ord(character):04X})\fi{{}}"


def _pages(table: PaperTable) -> list[list[PaperRow]]:
    """Share out the rows among floats. A row stays with its heading and its indented rows."""
    groups: list[list[PaperRow]] = []
    for row in table.rows:
        if groups and (len(groups[-1][-1]) == 1 or row[0].text.startswith(INDENT)):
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
            lines += max(math.ceil(terminal_width(cell.text) / WIDEST_CELL) for cell in row)
    paragraphs = [" ".join(notes), *footnotes_of(rows)]
    note_lines = sum(math.ceil(len(paragraph) / _NOTE_WIDTH) for paragraph in paragraphs)
    return lines * len(table.panels) + note_lines


def _tabular(table: PaperTable, rows: Sequence[PaperRow], columns: Sequence[int]) -> list[str]:
    alignments = "l" * table.left + "r" * (len(columns) - table.left)
    header = " & ".join(latex_text(table.header[column]) for column in columns)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", rf"{header} \\"]
    for number, row in enumerate(rows):
        if number == 0 or len(row) == 1:
            lines.append(r"\midrule")
        if len(row) == 1:
            heading = rf"\textit{{{latex_text(row[0].text)}}}{_references(row[0], table)}"
            lines.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{{heading}}} \\")
        else:
            lines.append(" & ".join(_cell(row[column], table) for column in columns) + r" \\")
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _cell(cell: PaperCell, table: PaperTable) -> str:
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
    text += _references(cell, table)
    if cell.text.startswith(INDENT):
        text = rf"\quad {text}"
    if terminal_width(cell.text) > WIDEST_CELL:
        text = rf"\parbox[t]{{{WIDEST_CELL // 2}em}}{{\raggedright {text}\strut}}"
    return text


def _references(cell: PaperCell, table: PaperTable) -> str:
    numbers = ",".join(map(str, table.numbers_of(cell)))
    return rf"\textsuperscript{{{numbers}}}" if numbers else ""


def _notes(table: PaperTable, rows: Sequence[PaperRow], notes: Sequence[str]) -> list[str]:
    """Return the lines that print the notes, and the rows' footnotes, under a float."""
    paragraphs = [latex_text(" ".join(notes))] if notes else []
    for note, number in table.footnote_numbers.items():
        if note in footnotes_of(rows):
            paragraphs.append(rf"\textsuperscript{{{number}}}{latex_text(note)}")
    if not paragraphs:
        return []
    lines = [rf"{paragraph}\par" for paragraph in paragraphs]
    return [r"\parbox{\linewidth}{\footnotesize\raggedright", *lines, "}"]
