"""An experiment's results, and how they are written: as a table, as JSON and as HTML pages."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from textwrap import TextWrapper
from typing import Any, Literal

from fact_eval import (
    Comparison,
    PageOverview,
    Record,
    atomic_writer,
    comparison_page,
    figure_title,
    latex_table,
    markdown_table,
    mean_and_sd,
    method_note,
    p_value_text,
    printable,
    text_table,
    unknown_name,
)

_TABLE_FILES = {"text": "table.txt", "markdown": "table.md", "latex": "table.tex"}
_PAGE_FILE = re.compile(r"page(-\d+)?\.html")
_NOTE_WRAPPER = TextWrapper(
    width=100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
)


@dataclass
class ReportEntry:
    """The result of one system on one dataset.

    An unfinished or failed system still has the figures of the seeds that did finish.
    """

    name: str
    label: str
    state: Literal["done", "skipped", "unfinished", "failed"] = "done"
    notes: list[str] = field(default_factory=list)
    #: The predictions of each finished seed, and the result of `fact_eval.score` for each.
    predictions: dict[int, list[Record]] = field(default_factory=dict)
    scores: list[dict[str, Any]] = field(default_factory=list)
    #: The folders of the runs that made the predictions.
    runs: list[str] = field(default_factory=list)
    #: Each figure's mean, sd and interval, and the paired test, as `fact_eval.compare` gives them.
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    test: dict[str, Any] | None = None
    #: The paper's cell for each figure, as printed.
    published: dict[str, str] = field(default_factory=dict)
    published_notes: list[str] = field(default_factory=list)

    @property
    def gold_heads(self) -> bool:
        """Whether the system was given the targets."""
        return any(result["gold_heads"] for result in self.scores)

    def fail(self, reason: str) -> None:
        """Mark the entry as failed, and drop its predictions."""
        self.state = "failed"
        self.notes.append(f"Failed: {reason}")
        self.predictions = {}
        self.scores = []

    def as_json(self) -> dict[str, Any]:
        """Return the entry's part of the report's JSON, which has seeds in place of predictions."""
        fields = dict(vars(self))
        del fields["predictions"], fields["scores"]
        return {**fields, "seeds": list(self.predictions)}


@dataclass
class ReportSection:
    """Entries that were scored on the same sentences and in the same way."""

    name: str
    gold: Sequence[Record]
    entries: list[ReportEntry]
    #: The scorer's `normalize` option.
    normalization: str
    notes: Sequence[str] = ()
    #: The result of `fact_eval.compare`, or None if no entry has predictions.
    comparison: Comparison | None = None

    @property
    def systems(self) -> dict[str, list[list[Record]]]:
        """The entries' predictions, in the form that `fact_eval.compare` takes."""
        scored = [entry for entry in self.entries if entry.predictions]
        return {entry.label: list(entry.predictions.values()) for entry in scored}


@dataclass(frozen=True)
class ExperimentReport:
    """Everything that an experiment found."""

    title: str
    #: The figures that the experiment's file asks for. They are the table's first columns.
    figures: Sequence[str]
    sections: Sequence[ReportSection]
    skipped: Sequence[ReportEntry]
    notes: Sequence[str]

    @property
    def entries(self) -> list[ReportEntry]:
        """The entries of every section, and then those of the skipped systems."""
        return [*(entry for section in self.sections for entry in section.entries), *self.skipped]

    @property
    def incomplete(self) -> list[str]:
        """The names of the failed and unfinished systems, or of all if every one was skipped."""
        states = ("failed", "unfinished") if self.sections else ("skipped",)
        return list(dict.fromkeys(entry.name for entry in self.entries if entry.state in states))

    def as_json(self) -> dict[str, Any]:
        """Return the object that `fact experiment --json` prints."""
        sections = [
            {
                "name": section.name,
                "sentences": len(section.gold),
                "notes": list(section.notes),
                "systems": [entry.as_json() for entry in section.entries],
                "comparison": section.comparison,
            }
            for section in self.sections
        ]
        skipped = [entry.as_json() for entry in self.skipped]
        return {"title": self.title, "sections": sections, "skipped": skipped, "notes": self.notes}


def report_table(report: ExperimentReport, style: str = "text") -> str:
    """Return the report's title, its table and the table's notes, as text, markdown or latex."""
    if style not in _TABLE_FILES:
        raise unknown_name("table style", style, _TABLE_FILES)
    table = _ReportTable(report)
    title = printable(report.title)
    notes = [printable(note) for note in table.notes]
    if style == "markdown":
        notes_table = markdown_table([["notes"], *([note] for note in notes)])
        blocks = [escape(title, quote=False), markdown_table(table.rows, table.left), notes_table]
        return "\n\n".join(blocks)
    if style == "latex":
        comments = [f"% {note}" for note in notes]
        return "\n".join([f"% {title}", latex_table(table.rows, table.left), *comments])
    wrapped = [_NOTE_WRAPPER.fill(note) for note in notes]
    return "\n".join([title, "", text_table(table.rows, table.left), "", *wrapped])


def write_report(report: ExperimentReport, folder: str | Path) -> list[Path]:
    """Write the table in each style, the JSON and each section's page, and return their paths."""
    texts = {name: report_table(report, style) for style, name in _TABLE_FILES.items()}
    texts["results.json"] = json.dumps(report.as_json(), indent=2, ensure_ascii=False)
    texts |= _pages(report)
    for name, text in texts.items():
        with atomic_writer(Path(folder, name)) as stream:
            stream.write(text + "\n")
    for path in Path(folder).iterdir():
        if _PAGE_FILE.fullmatch(path.name) and path.name not in texts:
            path.unlink()  # It shows a section that only an earlier table had.
    return [Path(folder, name) for name in texts]


def _pages(report: ExperimentReport) -> dict[str, str]:
    """Return each section's page by its file's name. Every page opens with the whole table."""
    compared = [section for section in report.sections if section.comparison]
    sections = {}
    for number, section in enumerate(compared, 1):
        sections["page.html" if number == 1 else f"page-{number}.html"] = section
    links = {name: section.name for name, section in sections.items()} if len(sections) > 1 else {}
    table = _ReportTable(report)
    pages: dict[str, str] = {}
    for name, section in sections.items():
        overview = PageOverview(
            rows=table.rows, left=table.left, notes=table.notes, links=links, heading=section.name
        )
        pages[name] = comparison_page(
            section.gold,
            section.systems,
            section.comparison,
            report.title,
            overview=overview,
            normalize=section.normalization,
        )
    return pages


class _ReportTable:
    """The cells of a report's table, and the notes under it.

    The first of `rows` is the header, and the first `left` columns hold names.
    """

    def __init__(self, report: ExperimentReport) -> None:
        measured = [name for entry in report.entries for name in entry.figures]
        figures = [name for name in dict.fromkeys([*report.figures, *measured]) if name in measured]
        columns = {"system": "system", "runs": "runs"}
        if len(report.sections) > 1:
            columns = {"section": "scored on", **columns}
        columns |= {name: figure_title(name) for name in figures}
        if any(entry.test for entry in report.entries):
            columns |= {"difference": "Δ", "p": "p"}

        self._figures = figures
        self._footnote_numbers: dict[str, int] = {}
        rows = [columns]
        for section in report.sections:
            section_rows = [row for entry in section.entries for row in self._rows_of(entry)]
            section_rows[0]["section"] = section.name
            rows += section_rows
        for entry in report.skipped:
            rows += self._rows_of(entry)

        self.rows = [[row.get(column, "") for column in columns] for row in rows]
        self.left = 2 if "section" in columns else 1
        footnotes = [f"[{number}] {note}" for note, number in self._footnote_numbers.items()]
        self.notes = [*footnotes, *map(_caption, report.sections), *report.notes]

    def _rows_of(self, entry: ReportEntry) -> Iterator[dict[str, str]]:
        """Yield the entry's row, and then the paper's row if it has one, as cells by column."""
        label = self._with_footnotes(entry.label, entry.notes)
        if not entry.figures:
            yield {"system": label, "runs": entry.state}
            return
        row = {name: mean_and_sd(entry.figures.get(name)) for name in self._figures}
        row["system"] = label
        if entry.predictions:
            row["runs"] = str(len(entry.predictions))
        if entry.test:
            difference = entry.test["difference"]
            row["difference"] = "–" if difference is None else f"{difference:+.3f}"
            row["p"] = p_value_text(entry.test["p_value"])
        yield row
        if entry.published:
            row = {name: cell.replace("±", " ± ") for name, cell in entry.published.items()}
            row["system"] = self._with_footnotes("  published", entry.published_notes)
            yield row

    def _with_footnotes(self, label: str, notes: Sequence[str]) -> str:
        """Return `label` with the numbers of its notes. Equal notes share one number."""
        if not notes:
            return label
        for note in notes:
            self._footnote_numbers.setdefault(note, len(self._footnote_numbers) + 1)
        numbers = sorted({self._footnote_numbers[note] for note in notes})
        return f"{label} [{','.join(map(str, numbers))}]"


def _caption(section: ReportSection) -> str:
    """Return the note that says on which sentences, and how, a section was compared."""
    parts = [f"{section.name}: {len(section.gold):,} sentences.", *section.notes]
    comparison = section.comparison
    if comparison:
        if comparison["tests"]:
            tested = figure_title(comparison["metrics"][0])
            parts.append(f"Δ and p compare {tested} with that of “{comparison['baseline']}”.")
        parts += [method_note(comparison), f"Signature: {comparison['signature']}"]
    return " ".join(parts)
