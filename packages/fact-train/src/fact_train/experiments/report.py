"""An experiment's results, and how they are written as tables, as JSON and as HTML pages.

A report has a section for each test, and in it an entry for each system.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from textwrap import TextWrapper
from typing import Any, Literal

from fact_eval import (
    Comparison,
    PageOverview,
    PaperCell,
    PaperTable,
    Record,
    atomic_writer,
    comparison_page,
    counted,
    figure_cell,
    figure_title,
    legend,
    method_note,
    paired_texts,
    printable,
    text_table,
    unknown_name,
    write_paper_tables,
)

_TABLE_FILES = {"text": "table.txt", "markdown": "table.md", "latex": "table.tex"}
_NOTE_WRAPPER = TextWrapper(
    width=100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
)
_COSTS_NOTE = (
    "Training time and speed are means over the runs. The speed is that of one pass over the "
    "scored split. A combination has the costs of its models together."
)


@dataclass(frozen=True)
class SystemCosts:
    """The costs of one seed of a system. Those of a combiner are its models' costs together."""

    #: The pretrained models that the system starts from.
    models: list[str]
    parameters: int
    #: This includes the validation, and the experiment's runs that the system starts from.
    training_seconds: float
    #: This is the speed of one pass over the test sentences, without the loading of the model.
    sentences_per_second: float
    #: The kinds of device that trained or predicted, such as `cpu` and `cuda`.
    devices: list[str]

    def texts(self) -> dict[str, str]:
        """Return the cells of the system's row in the table of costs, by their column's title."""
        return {
            "model": " + ".join(Path(model).name for model in self.models),
            "parameters": f"{self.parameters / 1e6:,.1f}M",
            "training (min)": f"{self.training_seconds / 60:,.1f}",
            "sentences/s": f"{self.sentences_per_second:,.1f}",
            "device": ", ".join(self.devices),
        }


@dataclass
class ReportEntry:
    """One system's result on one dataset. It has the figures of those seeds that have finished."""

    name: str
    label: str
    #: A quoted entry has only a paper's cells.
    state: Literal["done", "skipped", "unfinished", "failed", "quoted"] = "done"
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
    costs: SystemCosts | None = None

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
        fields = asdict(replace(self, predictions={}, scores=[]))
        del fields["predictions"], fields["scores"]
        return fields | {"seeds": list(self.predictions)}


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

    @property
    def has_other_baselines(self) -> bool:
        """Whether a system is tested against another than the section's baseline."""
        baseline = self.comparison["baseline"] if self.comparison else None
        return any(entry.test and entry.test["against"] != baseline for entry in self.entries)

    @property
    def description(self) -> str:
        """The note that says on how many sentences, and how, the entries were compared."""
        parts = [f"The figures are for {counted(len(self.gold), 'sentence')} of “{self.name}”."]
        parts += self.notes
        if self.comparison and self.comparison["tests"]:
            tested = figure_title(self.comparison["metrics"][0])
            against = f"“{self.comparison['baseline']}”"
            if self.has_other_baselines:
                against = "the system under “against”"
            parts.append(f"Δ and p compare {tested} with that of {against}.")
        if self.comparison:
            parts.append(method_note(self.comparison, with_intervals=False))
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class ExperimentReport:
    """Everything that an experiment found."""

    title: str
    #: The figures that the experiment's file asks for. They are the table's first columns.
    figures: Sequence[str]
    sections: Sequence[ReportSection]
    skipped: Sequence[ReportEntry]
    notes: Sequence[str]
    #: The name of the results' folder, which the table's label holds.
    name: str
    shows_error_reduction: bool

    @property
    def entries(self) -> list[ReportEntry]:
        """The entries of every section, and then those of the skipped systems."""
        return [*(entry for section in self.sections for entry in section.entries), *self.skipped]

    @property
    def measured_figures(self) -> list[str]:
        """The figures that some entry has, with those that the file asks for first."""
        measured = [name for entry in self.entries for name in entry.figures]
        return [name for name in dict.fromkeys([*self.figures, *measured]) if name in measured]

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


def write_report(report: ExperimentReport, folder: str | Path) -> list[Path]:
    """Write the table in each style, the JSON and each section's page, and return their paths."""
    texts = {name: report_table(report, style) for style, name in _TABLE_FILES.items()}
    texts["results.json"] = json.dumps(report.as_json(), indent=2, ensure_ascii=False)
    texts |= _pages(report)
    for name, text in texts.items():
        with atomic_writer(Path(folder, name)) as stream:
            stream.write(text + "\n")
    for path in Path(folder).iterdir():
        if re.fullmatch(r"page(-\d+)?\.html", path.name) and path.name not in texts:
            path.unlink()  # It shows a section that only an earlier table had.
    return [Path(folder, name) for name in texts]


def report_table(report: ExperimentReport, style: str = "text") -> str:
    """Return the report's title, its table and the table's notes, as text, markdown or latex."""
    if style not in _TABLE_FILES:
        raise unknown_name("table style", style, _TABLE_FILES)
    if style != "text":
        return write_paper_tables(_paper_tables(report), style)
    table = _plain_table(report, _columns(report))
    blocks = [printable(report.title), text_table(table.rows, table.left)]
    if costs := _costs_table(report):
        blocks.append(text_table(costs, left=2))
    blocks.append("\n".join(_NOTE_WRAPPER.fill(printable(note)) for note in table.notes))
    return "\n\n".join(blocks)


def _pages(report: ExperimentReport) -> Iterator[tuple[str, str]]:
    """Yield the file name and the text of each section's page. It opens with the whole table."""
    compared = [section for section in report.sections if section.comparison]
    sections = {}
    for number, section in enumerate(compared, 1):
        sections["page.html" if number == 1 else f"page-{number}.html"] = section
    links = {name: section.name for name, section in sections.items()} if len(sections) > 1 else {}
    columns = _columns(report)
    if costs := _costs_table(report):
        columns |= {title: title for title in costs[0]}
    table = _plain_table(report, columns)
    for name, section in sections.items():
        overview = replace(table, links=links, heading=section.name)
        arguments = section.gold, section.systems, section.comparison, report.title
        yield name, comparison_page(*arguments, overview=overview, normalize=section.normalization)


def _plain_table(report: ExperimentReport, columns: dict[str, str]) -> PageOverview:
    """Return the table and its notes as plain text. With several sections, a column names them."""
    rows = [["scored on", *columns.values()]]
    footnotes: dict[str, int] = {}
    groups = [(section.name, section.entries) for section in report.sections]
    for section_name, entries in [*groups, ("", list(report.skipped))]:
        for cells in _rows(report, entries, columns):
            texts = [cell.text for cell in cells]
            for note in cells[0].footnotes:
                footnotes.setdefault(note, len(footnotes) + 1)
            if numbers := sorted({footnotes[note] for note in cells[0].footnotes}):
                texts[0] += f" [{','.join(map(str, numbers))}]"
            rows.append([section_name, *texts])
            section_name = ""  # Only a section's first row has its name.
    notes = [f"[{number}] {note}" for note, number in footnotes.items()]
    for section in report.sections:
        signature = f" Signature: {section.comparison['signature']}" if section.comparison else ""
        notes.append(section.description + signature)
    if _costs_table(report):
        notes.append(_COSTS_NOTE)
    notes += report.notes
    if len(report.sections) > 1:
        return PageOverview(rows=rows, left=2, notes=notes)
    return PageOverview(rows=[row[1:] for row in rows], notes=notes)


def _paper_tables(report: ExperimentReport) -> list[PaperTable]:
    """Return the table of figures, and the table of costs if the report has them."""
    columns = _columns(report)
    has_headings = len(report.sections) > 1
    rows, notes = [], []
    for section in report.sections:
        if has_headings:
            rows.append([PaperCell(section.name, footnotes=[section.description])])
        else:
            notes.append(section.description)
        rows += _rows(report, section.entries, columns)
    if has_headings and report.skipped:
        rows.append([PaperCell("not scored")])
    rows += _rows(report, report.skipped, columns)
    notes = [*legend(rows, against="its baseline"), *notes, *report.notes]
    signatures = [each.comparison["signature"] for each in report.sections if each.comparison]
    header, label = list(columns.values()), f"tab:{report.name}"
    tables = [PaperTable(f"{report.title}.", label, header, rows, 1, notes, signatures)]
    if costs := _costs_table(report):
        caption = f"{report.title}: size, training time and speed."
        rows = [list(map(PaperCell, row)) for row in costs[1:]]
        tables.append(PaperTable(caption, f"{label}-costs", costs[0], rows, 2, [_COSTS_NOTE]))
    return tables


def _columns(report: ExperimentReport) -> dict[str, str]:
    """Return the title of each column of the table, by its name."""
    columns = {"system": "system", "runs": "runs"}
    columns |= {name: figure_title(name) for name in report.measured_figures}
    if any(section.has_other_baselines for section in report.sections):
        columns["against"] = "against"
    if any(entry.test for entry in report.entries):
        columns |= {"difference": "Δ", "p": "p"}
    if report.shows_error_reduction:
        columns["error_reduction"] = "error reduction"
    return columns


def _rows(
    report: ExperimentReport, entries: Sequence[ReportEntry], columns: dict[str, str]
) -> Iterator[list[PaperCell]]:
    """Yield the cells of each entry's row, and under it those of the paper's row if it has one."""
    # A reference is given gold's targets, so it is ranked only with systems that are too.
    on_gold_heads = any(entry.gold_heads for entry in entries)
    ranked = [entry for entry in entries if entry.predictions or on_gold_heads]
    for entry in entries:
        row = {"system": PaperCell(entry.label, footnotes=entry.notes)}
        published = _cells({key: text.replace("±", " ± ") for key, text in entry.published.items()})
        if entry.state == "quoted":
            rows = [row | published]
        elif not entry.figures:
            rows = [row | _cells({"runs": entry.state})]
        else:
            rows = [row | _measured_cells(report, entry, ranked if entry in ranked else [])]
            if published:
                heading = PaperCell("  published", footnotes=entry.published_notes)
                rows.append(published | {"system": heading})
        for cells in rows:
            yield [cells.get(column, PaperCell()) for column in columns]


def _measured_cells(
    report: ExperimentReport, entry: ReportEntry, rivals: Sequence[ReportEntry]
) -> dict[str, PaperCell]:
    cells = {}
    for name in report.measured_figures:
        summaries = [rival.figures.get(name) for rival in rivals]
        cells[name] = figure_cell(name, entry.figures.get(name), summaries, entry.test)
    if entry.predictions:
        cells["runs"] = PaperCell(str(len(entry.predictions)))
    if entry.test:
        cells |= _cells({"against": entry.test["against"], **paired_texts(entry.test)})
    if entry.costs:
        cells |= _cells(entry.costs.texts())
    return cells


def _cells(texts: dict[str, str]) -> dict[str, PaperCell]:
    return {column: PaperCell(text) for column, text in texts.items()}


def _costs_table(report: ExperimentReport) -> list[list[str]]:
    """Return a header and each system's costs in its first section, or nothing if none has any."""
    header: list[str] = []
    rows: dict[str, list[str]] = {}
    for entry in report.entries:
        if entry.costs:
            header = ["system", *entry.costs.texts()]
            rows.setdefault(entry.name, [entry.label, *entry.costs.texts().values()])
    return [header, *rows.values()] if rows else []
