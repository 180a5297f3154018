"""A report as one table with its footnotes, and as files: text, Markdown, LaTeX, JSON and pages."""

import json
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from textwrap import TextWrapper

from fact_eval import (
    atomic_writer,
    comparison_page,
    figures_table,
    latex_table,
    markdown_table,
    mean_and_sd,
    method_note,
    metric_title,
    paired_rows,
    printable,
    text_table,
    unknown_name,
)
from fact_train.experiments.report import Entry, Report, Section

_FILES = {"text": "table.txt", "markdown": "table.md", "latex": "table.tex"}
_LINE_WIDTH = 100


def report_table(report: Report, style: str = "text") -> str:
    """The title, the table and its notes, as `text`, `markdown` or `latex`."""
    if style not in _FILES:
        raise unknown_name("table style", style, _FILES)
    layout, title = _Layout(report), printable(report.title)
    rows, left, notes = layout.rows, layout.left, list(map(printable, layout.notes))
    if style == "markdown":
        below = markdown_table([["notes"], *([note] for note in notes)])
        return "\n\n".join([escape(title, quote=False), markdown_table(rows, left), below])
    if style == "latex":
        return "\n".join([f"% {title}", latex_table(rows, left), *(f"% {n}" for n in notes)])
    wrapper = TextWrapper(_LINE_WIDTH, subsequent_indent="    ", break_long_words=False)
    wrapper.break_on_hyphens = False
    return "\n".join([title, "", text_table(rows, left), "", *map(wrapper.fill, notes)])


def write_report(report: Report, folder: str | Path) -> list[Path]:
    """Write the table in each style, the JSON, and a page for each section. Returns the files."""
    texts = {name: report_table(report, style) for style, name in _FILES.items()}
    texts["results.json"] = json.dumps(report.as_json(), indent=2, ensure_ascii=False)
    texts |= _pages(report)
    for name, text in texts.items():
        with atomic_writer(Path(folder, name)) as stream:
            stream.write(text + "\n")
    for page in Path(folder).glob("page-[0-9]*.html"):
        if page.name not in texts:
            page.unlink()  # it is of a section that only an earlier table had
    return [Path(folder, name) for name in texts]


def _pages(report: Report) -> dict[str, str]:
    """Each section's page, which opens with the whole table and leads to the others."""
    compared = [section for section in report.sections if section.comparison]
    names = ["page.html", *(f"page-{n}.html" for n in range(2, len(compared) + 1))]
    sections = dict(zip(names, compared, strict=False))
    layout = _Layout(report)
    links = [f'<a href="{name}">{escape(each.name)}</a>' for name, each in sections.items()]
    lines = [*map(escape, layout.notes), *([" · ".join(links)] if len(links) > 1 else [])]
    whole = f"{figures_table(layout.rows, layout.left)}<p class=note>{'<br>'.join(lines)}</p>"
    return {
        name: comparison_page(each.gold, each.systems, each.comparison, report.title).replace(
            "</h1>", f"</h1>{whole}<h2>{escape(each.name)}</h2>", 1
        )
        for name, each in sections.items()
    }


class _Layout:
    """The table's cells, and the lines under it. The first `left` columns hold names."""

    def __init__(self, report: Report) -> None:
        measured = dict.fromkeys(name for entry in report.entries for name in entry.figures)
        self.columns = [n for n in dict.fromkeys([*report.figures, *measured]) if n in measured]
        self.footnotes: dict[str, int] = {}
        rows = [["scored on", "system", "runs", *map(metric_title, self.columns), "Δ", "p"]]
        for section in report.sections:
            rows += self._section_rows(section)
        rows += [["", *row, "", ""] for entry in report.skipped for row in self._rows(entry)]
        self.left = 2 if len(report.sections) > 1 else 1
        tested = any(entry.test for entry in report.entries)
        self.rows = [row[2 - self.left : None if tested else -2] for row in rows]
        footnotes = [f"[{number}] {note}" for note, number in self.footnotes.items()]
        self.notes = [*footnotes, *map(_caption, report.sections), *report.notes]

    def _section_rows(self, section: Section) -> Iterator[list[str]]:
        tests = paired_rows(section.comparison)[1:] if section.comparison else []
        cells = {system: [difference, p] for system, _, difference, *_, p in tests}
        heading = section.name
        for entry in section.entries:
            ours, *published = self._rows(entry)
            yield [heading, *ours, *cells.get(entry.label, ["", ""])]
            yield from (["", *row, "", ""] for row in published)
            heading = ""

    def _rows(self, entry: Entry) -> Iterator[list[str]]:
        """Our figures, and then the paper's."""
        label = self._marked(entry.label, entry.notes)
        if not entry.figures:
            yield [label, entry.state, *[""] * len(self.columns)]
            return
        runs = str(len(entry.predictions) or "")
        yield [label, runs, *(mean_and_sd(entry.figures.get(name)) for name in self.columns)]
        if entry.published:
            cells = (entry.published.get(name, "").replace("±", " ± ") for name in self.columns)
            yield [self._marked("  published", entry.published_notes), "", *cells]

    def _marked(self, label: str, notes: Sequence[str]) -> str:
        numbers = {self.footnotes.setdefault(note, len(self.footnotes) + 1) for note in notes}
        return f"{label} [{','.join(map(str, sorted(numbers)))}]" if numbers else label


def _caption(section: Section) -> str:
    parts = [f"{section.name}: {len(section.gold):,} sentences.", *section.notes]
    if comparison := section.comparison:
        tested = metric_title(comparison["metrics"][0])
        if comparison["tests"]:
            parts += [f"Δ and p are of {tested}, against “{comparison['baseline']}”."]
        parts += [method_note(comparison), f"Signature: {comparison['signature']}"]
    return " ".join(parts)
