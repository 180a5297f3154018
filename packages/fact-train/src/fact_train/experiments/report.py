"""An experiment's results: its entries, in sections that were each compared on one test set."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from textwrap import TextWrapper
from typing import Any

from fact_eval import (
    Comparison,
    PageOverview,
    Record,
    atomic_writer,
    compare,
    comparison_page,
    figure_title,
    latex_table,
    markdown_table,
    mean_and_sd,
    method_note,
    paired_rows,
    printable,
    text_table,
    unknown_name,
)

_RAW = "raw."


@dataclass
class Entry:
    """One system on one test set. `state` is done, skipped, unfinished or failed.

    An unfinished or failed system still has the figures of the seeds that did finish.
    """

    name: str
    label: str
    state: str = "done"
    notes: list[str] = field(default_factory=list)
    predictions: dict[int, list[Record]] = field(default_factory=dict)
    #: One seed's result of `fact_eval.score`, which shows what the system can be compared on.
    scores: dict[str, Any] = field(default_factory=dict)
    runs: list[str] = field(default_factory=list)
    figures: dict[str, dict[str, Any]] = field(default_factory=dict)
    test: dict[str, Any] | None = None
    published: dict[str, str] = field(default_factory=dict)
    published_notes: list[str] = field(default_factory=list)

    @property
    def gold_heads(self) -> bool:
        return bool(self.scores.get("gold_heads"))

    def as_json(self) -> dict[str, Any]:
        shown = {key: v for key, v in vars(self).items() if key not in ("predictions", "scores")}
        return {**shown, "seeds": list(self.predictions)}


@dataclass
class Section:
    """Entries that were scored on the same sentences in the same way."""

    name: str
    gold: Sequence[Record]
    entries: list[Entry]
    notes: Sequence[str] = ()
    comparison: Comparison | None = None

    @property
    def systems(self) -> dict[str, list[list[Record]]]:
        """The predictions, as `fact_eval.compare` takes them."""
        return {e.label: list(e.predictions.values()) for e in self.entries if e.predictions}

    def compare(self, metrics: Sequence[str], baseline: str, normalized: bool) -> None:
        """Compare the entries, and give each its figures and its test against the baseline."""
        if not normalized:
            usual = metrics or compare(self.gold, self.systems, resamples=1)["metrics"]
            metrics = [_RAW + name for name in usual]
        self.comparison = compare(self.gold, self.systems, metrics, baseline=baseline)
        entries = {entry.label: entry for entry in self.entries}
        for system in self.comparison["systems"]:
            figures = {n.removeprefix(_RAW): s for n, s in system["figures"].items() if s}
            entries[system["name"]].figures = figures
        for test in self.comparison["tests"]:
            entries[test["system"]].test = test


@dataclass(frozen=True)
class Report:
    """All that an experiment found. `figures` are the columns that its file asks for."""

    title: str
    figures: Sequence[str]
    sections: Sequence[Section]
    skipped: Sequence[Entry]
    notes: Sequence[str]

    @property
    def entries(self) -> list[Entry]:
        return [*(entry for section in self.sections for entry in section.entries), *self.skipped]

    @property
    def incomplete(self) -> list[str]:
        """The systems that failed or are unfinished; or the skipped ones, if that is all."""
        wanting = ("failed", "unfinished") if self.sections else ("skipped",)
        return list(dict.fromkeys(entry.name for entry in self.entries if entry.state in wanting))

    def as_json(self) -> dict[str, Any]:
        """The object that `fact experiment --json` prints."""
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
    links = {name: each.name for name, each in sections.items()} if len(sections) > 1 else {}
    pages: dict[str, str] = {}
    for name, each in sections.items():
        overview = PageOverview(
            rows=layout.rows, left=layout.left, notes=layout.notes, links=links, heading=each.name
        )
        pages[name] = comparison_page(
            each.gold, each.systems, each.comparison, report.title, overview=overview
        )
    return pages


class _Layout:
    """The table's cells, and the lines under it. The first `left` columns hold names."""

    def __init__(self, report: Report) -> None:
        measured = dict.fromkeys(name for entry in report.entries for name in entry.figures)
        self.columns = [n for n in dict.fromkeys([*report.figures, *measured]) if n in measured]
        self.footnotes: dict[str, int] = {}
        rows = [["scored on", "system", "runs", *map(figure_title, self.columns), "Δ", "p"]]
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
        tested = figure_title(comparison["metrics"][0])
        if comparison["tests"]:
            parts += [f"Δ and p are of {tested}, against “{comparison['baseline']}”."]
        parts += [method_note(comparison), f"Signature: {comparison['signature']}"]
    return " ".join(parts)
