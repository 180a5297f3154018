"""Write an experiment's report: as a table in three styles, as JSON and as HTML pages."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import TextWrapper

from fact_eval import (
    PageOverview,
    PaperCell,
    PaperTable,
    atomic_writer,
    comparison_page,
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
from fact_train.experiments.report import ExperimentReport, ReportEntry, ReportSection

_TABLE_FILES = {"text": "table.txt", "markdown": "table.md", "latex": "table.tex"}
_PAGE_FILE = re.compile(r"page(-\d+)?\.html")
_NOTE_WRAPPER = TextWrapper(
    width=100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False
)
_COSTS_NOTE = (
    "Training time and speed are means over the runs. The speed is that of one pass over the "
    "scored split. A combination has the costs of its models together."
)

#: A row's cells, by the name of their column.
_Row = dict[str, PaperCell]


def report_table(report: ExperimentReport, style: str = "text") -> str:
    """Return the report's title, its table and the table's notes, as text, markdown or latex."""
    if style not in _TABLE_FILES:
        raise unknown_name("table style", style, _TABLE_FILES)
    table = _ReportTable(report)
    if style != "text":
        return write_paper_tables(table.for_a_paper(), style)
    blocks = [printable(report.title), text_table(table.plain_rows(table.columns), table.left)]
    if table.costs:
        costs = [list(row.values()) for row in table.costs]
        blocks.append(text_table([list(table.costs[0]), *costs], left=2))
    notes = [_NOTE_WRAPPER.fill(printable(note)) for note in table.plain_notes()]
    return "\n\n".join([*blocks, "\n".join(notes)])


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
    rows = table.plain_rows(table.columns | table.cost_columns)
    pages: dict[str, str] = {}
    for name, section in sections.items():
        overview = PageOverview(
            rows=rows, left=table.left, notes=table.plain_notes(), links=links, heading=section.name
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
    """The cells of a report's table, from which each style of the table is made."""

    def __init__(self, report: ExperimentReport) -> None:
        self._report = report
        measured = [name for entry in report.entries for name in entry.figures]
        figures = [name for name in dict.fromkeys([*report.figures, *measured]) if name in measured]
        self._figures = figures
        #: The title of each column, by its name.
        self.columns = {"system": "system", "runs": "runs"}
        self.columns |= {name: figure_title(name) for name in figures}
        if any(map(_has_other_baselines, report.sections)):
            self.columns["against"] = "against"
        if any(entry.test for entry in report.entries):
            self.columns |= {"difference": "Δ", "p": "p"}
        if report.shows_error_reduction:
            self.columns["error_reduction"] = "error reduction"
        self._has_sections = len(report.sections) > 1
        #: The number of columns that hold names in `plain_rows`.
        self.left = 2 if self._has_sections else 1

        # A system that is scored in several sections has the costs of the first.
        costs: dict[str, dict[str, str]] = {}
        for entry in report.entries:
            if entry.costs:
                costs.setdefault(entry.name, {"system": entry.label, **entry.costs.texts()})
        self.costs = list(costs.values())
        self.cost_columns = {title: title for row in self.costs for title in row}

        #: The rows of each section. Those of the skipped systems come last, under None.
        self._sections: list[tuple[ReportSection | None, list[_Row]]] = []
        for section in report.sections:
            self._sections.append((section, self._rows_of(section.entries)))
        if report.skipped:
            self._sections.append((None, self._rows_of(report.skipped)))
        names = [row["system"] for _, rows in self._sections for row in rows]
        self._footnotes = list(dict.fromkeys(note for name in names for note in name.footnotes))

    def _rows_of(self, entries: Sequence[ReportEntry]) -> list[_Row]:
        # A reference is given gold's targets, so it is ranked only with systems that are too.
        on_gold_heads = any(entry.gold_heads for entry in entries)
        ranked = [entry for entry in entries if entry.predictions or on_gold_heads]
        rows: list[_Row] = []
        for entry in entries:
            rows += self._entry_rows(entry, ranked if entry in ranked else [])
        return rows

    def _entry_rows(self, entry: ReportEntry, rivals: Sequence[ReportEntry]) -> Iterator[_Row]:
        """Yield the entry's row, and then the paper's row if it has one."""
        row = {"system": PaperCell(entry.label, footnotes=entry.notes)}
        published = _cells(
            {name: cell.replace("±", " ± ") for name, cell in entry.published.items()}
        )
        if entry.state == "quoted":
            yield row | published
            return
        if not entry.figures:
            yield row | _cells({"runs": entry.state})
            return
        for name in self._figures:
            summaries = [rival.figures.get(name) for rival in rivals]
            row[name] = figure_cell(name, entry.figures.get(name), summaries, entry.test)
        if entry.predictions:
            row["runs"] = PaperCell(str(len(entry.predictions)))
        if entry.test:
            row |= _cells({"against": entry.test["against"], **paired_texts(entry.test)})
        if entry.costs:
            row |= _cells(entry.costs.texts())
        yield row
        if published:
            yield published | {"system": PaperCell("  published", footnotes=entry.published_notes)}

    def plain_rows(self, columns: dict[str, str]) -> list[list[str]]:
        """Return a header and the rows as text. With several sections, a column names them."""
        table = [["scored on", *columns.values()]]
        for section, rows in self._sections:
            for row in rows:
                section_name = section.name if section and row is rows[0] else ""
                cells = [row.get(column, PaperCell()) for column in columns]
                table.append([section_name, *map(self._plain_text, cells)])
        return table if self._has_sections else [row[1:] for row in table]

    def _plain_text(self, cell: PaperCell) -> str:
        if not cell.footnotes:
            return cell.text
        numbers = sorted({self._footnotes.index(note) + 1 for note in cell.footnotes})
        return f"{cell.text} [{','.join(map(str, numbers))}]"

    def plain_notes(self) -> list[str]:
        """Return the notes that go under `plain_rows`."""
        notes = [f"[{number}] {note}" for number, note in enumerate(self._footnotes, 1)]
        for section in self._report.sections:
            note = f"{section.name}: {_section_note(section)}"
            if section.comparison:
                note += f" Signature: {section.comparison['signature']}"
            notes.append(note)
        if self.costs:
            notes.append(_COSTS_NOTE)
        return [*notes, *self._report.notes]

    def for_a_paper(self) -> list[PaperTable]:
        """Return the table of figures, and the table of costs if the report has them."""
        report = self._report
        rows, notes, signatures = [], [], []
        for section, section_rows in self._sections:
            if self._has_sections and section:
                rows.append([PaperCell(section.name, footnotes=[_section_note(section)])])
            elif self._has_sections:
                rows.append([PaperCell("not scored")])
            elif section:
                notes.append(f"{section.name}: {_section_note(section)}")
            if section and section.comparison:
                signatures.append(section.comparison["signature"])
            for row in section_rows:
                rows.append([row.get(column, PaperCell()) for column in self.columns])
        notes = [*legend(rows, against="its baseline"), *notes, *report.notes]
        header, label = list(self.columns.values()), f"tab:{report.name}"
        tables = [PaperTable(f"{report.title}.", label, header, rows, 1, notes, signatures)]
        if self.costs:
            caption = f"{report.title}: size, training time and speed."
            header = list(self.cost_columns)
            rows = [list(_cells(row).values()) for row in self.costs]
            tables.append(PaperTable(caption, f"{label}-costs", header, rows, 2, [_COSTS_NOTE]))
        return tables


def _cells(texts: dict[str, str]) -> _Row:
    return {column: PaperCell(text) for column, text in texts.items()}


def _has_other_baselines(section: ReportSection) -> bool:
    """Return whether a system of the section is tested against another than the baseline."""
    comparison = section.comparison
    if comparison is None:
        return False
    return any(test["against"] != comparison["baseline"] for test in comparison["tests"])


def _section_note(section: ReportSection) -> str:
    """Return the note that says on how many sentences, and how, a section was compared."""
    parts = [f"{len(section.gold):,} sentences.", *section.notes]
    comparison = section.comparison
    if comparison:
        if comparison["tests"]:
            tested = figure_title(comparison["metrics"][0])
            against = f"“{comparison['baseline']}”"
            if _has_other_baselines(section):
                against = "the system under “against”"
            parts.append(f"Δ and p compare {tested} with that of {against}.")
        parts.append(method_note(comparison))
    return " ".join(parts)
