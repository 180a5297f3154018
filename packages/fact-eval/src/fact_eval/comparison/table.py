"""Write a comparison as two tables: the figures of each system, and the tests between them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from fact_eval.figure_names import RAW_PREFIX, figure_title, lower_is_better
from fact_eval.notebooks import html_tables
from fact_eval.options import TABLE_LABEL, TABLE_STYLES
from fact_eval.paper_tables import PaperCell, PaperRow, PaperTable, write_paper_tables
from fact_eval.problems import counted, listing, unknown_name
from fact_eval.records import INCOMPLETE_KINDS, incomplete_lines
from fact_eval.tables import figure, printable, text_table

#: The object that `compare` returns.
Comparison = dict[str, Any]


def comparison_table(
    comparison: Comparison, style: str = "text", *, caption: str = "", label: str = TABLE_LABEL
) -> str:
    """Return the result of `compare` as `text`, `markdown`, `latex` or `json`.

    In Markdown and LaTeX, the table of figures has the caption and the label.
    """
    if style not in TABLE_STYLES:
        raise unknown_name("table style", style, TABLE_STYLES)
    if style == "json":
        return json.dumps(comparison, indent=2)
    if style != "text":
        tables = [_figures_table(comparison, caption, label)]
        if comparison["tests"]:
            tables.append(_tests_table(comparison, label))
        return write_paper_tables(tables, style)
    blocks = [text_table(system_rows(comparison))]
    if comparison["tests"]:
        blocks.append(text_table(paired_rows(comparison), left=2))
    gaps = [
        printable(f"{system['name']}, run {number}: {line}")
        for system in comparison["systems"]
        for number, run in enumerate(system["runs"], start=1)
        for line in incomplete_lines(run.get("incomplete", []))
    ]
    if gaps:
        blocks.append("\n".join(gaps))
    blocks.append(f"{method_note(comparison)}\nsignature: {printable(comparison['signature'])}")
    return "\n\n".join(blocks)


def _figures_table(comparison: Comparison, caption: str, label: str) -> PaperTable:
    """Return the table of `system_rows`, with the best figures in bold and the tests' marks."""
    baseline = comparison["baseline"]
    tests = {}
    for test in comparison["tests"]:
        if test["against"] == baseline:
            tests[test["system"]] = test
        elif test["system"] == baseline:
            tests[test["against"]] = test
    systems = comparison["systems"]
    header, *plain_rows = system_rows(comparison)
    rows = []
    for system, (name, runs, _, interval, *_) in zip(systems, plain_rows, strict=True):
        first, *others = (
            figure_cell(metric, summary, [s["figures"][metric] for s in systems], tests.get(name))
            for metric, summary in system["figures"].items()
        )
        rows.append([PaperCell(name), PaperCell(runs), first, PaperCell(interval), *others])
    notes = legend(rows, against=f"“{baseline}”")
    if tests and len(comparison["metrics"]) > 1:
        notes.append(f"Only {figure_title(comparison['metrics'][0])} was tested.")
    if any(summary is None for system in systems for summary in system["figures"].values()):
        notes.append("A dash means that the figure is not defined for that system.")
    notes.append(method_note(comparison))
    sentences = systems[0]["runs"][0]["counts"]["sentences"]
    caption = caption or f"Event factuality results on {counted(sentences, 'sentence')}."
    return PaperTable(caption, label, header, rows, 1, notes, [comparison["signature"]])


def _tests_table(comparison: Comparison, label: str) -> PaperTable:
    header, *rows = paired_rows(comparison)
    tested = figure_title(comparison["metrics"][0])
    caption = f"Paired permutation tests on {tested}, with Holm's correction."
    cells = [[PaperCell(text) for text in row] for row in rows]
    return PaperTable(caption, f"{label}-tests", header, cells, left=2)


def figure_cell(
    name: str,
    summary: dict[str, Any] | None,
    rivals: Iterable[dict[str, Any] | None],
    test: dict[str, Any] | None,
) -> PaperCell:
    """Return the cell of one system's figure, with a mark if its test is significant.

    `rivals` has this figure for every system that is ranked. The cell is bold if none of them is
    better as printed, so figures that look equal are all bold.
    """
    if summary is None:
        return PaperCell(figure(None))
    means = [rival["mean"] for rival in rivals if rival]
    is_best = False
    if len(means) > 1:
        best = min(means) if lower_is_better(name) else max(means)
        is_best = figure(best) == figure(summary["mean"])
    p_value = test["p_value"] if test and test["metric"] in (name, RAW_PREFIX + name) else None
    mark = ""
    if p_value is not None and p_value < 0.05:
        mark = "‡" if p_value < 0.01 else "†"
    return PaperCell(_mean_and_sd(summary), is_best, mark)


def legend(rows: Sequence[PaperRow], against: str) -> list[str]:
    """Return the sentences that explain the bold type and the marks, if the rows have any."""
    cells = [cell for row in rows for cell in row]
    sentences = []
    if any(cell.bold for cell in cells):
        sentences.append("The best figures are in bold.")
    if any(cell.mark for cell in cells):
        sentences.append(
            f"† (p < 0.05) and ‡ (p < 0.01) mark a figure that differs from that of {against}."
        )
    return sentences


def comparison_html(comparison: Comparison) -> str:
    """Return the result of `compare` as the tables that a notebook shows."""
    tables = [system_rows(comparison)]
    if comparison["tests"]:
        tables.append(paired_rows(comparison))
    return html_tables(tables, f"{method_note(comparison)}\nsignature: {comparison['signature']}")


def system_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header and a row for each system. The first figure has its interval beside it."""
    first, *others = comparison["metrics"]
    rows = [["system", "runs", figure_title(first), "95% interval", *map(figure_title, others)]]
    for system in comparison["systems"]:
        figures = system["figures"]
        row = [system["name"], str(len(system["runs"]))]
        row += [_mean_and_sd(figures[first]), _interval_text(figures[first], ".3f")]
        row += [_mean_and_sd(figures[name]) for name in others]
        rows.append(row)
    return rows


def paired_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header and a row for each paired test."""
    title = figure_title(comparison["metrics"][0])
    rows = [["system", "against", f"Δ {title}", "95% interval", "error reduction", "p"]]
    for test in comparison["tests"]:
        difference, reduction, p_value = paired_texts(test).values()
        interval = _interval_text(test, "+.3f")
        rows.append([test["system"], test["against"], difference, interval, reduction, p_value])
    return rows


def paired_texts(test: dict[str, Any]) -> dict[str, str]:
    """Return the `difference`, the `error_reduction` and the `p` of a test, as a table has them."""
    return {
        "difference": figure(test["difference"], "+.3f"),
        "error_reduction": figure(test["error_reduction"], ".1%"),
        "p": p_value_text(test["p_value"]),
    }


def method_note(comparison: Comparison, with_intervals: bool = True) -> str:
    """Return how the figures, intervals and tests were made, and what else a reader must know.

    Turn `with_intervals` off for a table that shows none.
    """
    method = comparison["resampling"]
    resamples = f"{method['resamples']:,} resamples of {counted(method['units'], method['unit'])}"
    notes = []
    if any(len(system["runs"]) > 1 for system in comparison["systems"]):
        notes.append("Each figure is the mean ± the sample standard deviation over the runs.")
    methods = ["bootstrap intervals"] if with_intervals else []
    if comparison["tests"]:
        methods.append("Holm-corrected paired permutation tests")
    if methods:
        notes.append(f"The {listing(methods)} come from {resamples}.")
    for system in comparison["systems"]:
        name = printable(system["name"])
        trained_on = max(run["counts"].get("trained_on", 0) for run in system["runs"])
        if trained_on:
            notes.append(
                f"“{name}” was trained on {trained_on:,} of these sentences, "
                "so its figures overstate how it does on new text."
            )
        for kind, title in INCOMPLETE_KINDS.items():
            count = sum(run["counts"].get(kind, 0) for run in system["runs"])
            if count:
                notes.append(f"The figures of “{name}” include {title} ({count:,}).")
    return " ".join(notes)


def _mean_and_sd(summary: dict[str, Any] | None) -> str:
    """Return a figure as `0.684 ± 0.030`, or as its mean alone if there was one run."""
    if summary is None:
        return figure(None)
    if summary["sd"] is None:
        return figure(summary["mean"])
    return f"{figure(summary['mean'])} ± {figure(summary['sd'])}"


def p_value_text(p_value: float | None) -> str:
    """Return a p-value with three decimal places, as `<0.001`, or as a dash if there is none."""
    if p_value is not None and p_value < 0.001:
        return "<0.001"
    return figure(p_value)


def _interval_text(estimate: dict[str, Any] | None, number_format: str) -> str:
    if estimate is None or estimate["low"] is None:
        return figure(None)
    return f"{estimate['low']:{number_format}} to {estimate['high']:{number_format}}"
