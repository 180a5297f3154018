"""Write a comparison as two tables: the figures of each system, and the tests between them."""

import json
from typing import Any

from fact_eval.figure_names import figure_title
from fact_eval.notebooks import html_tables
from fact_eval.notes import INCOMPLETE_KINDS, incomplete_lines
from fact_eval.options import TABLE_STYLES
from fact_eval.problems import unknown_name
from fact_eval.tables import figure, latex_table, markdown_table, printable, text_table

#: The object that `compare` returns.
Comparison = dict[str, Any]

_TABLE_WRITERS = {"text": text_table, "markdown": markdown_table, "latex": latex_table}


def comparison_table(comparison: Comparison, style: str = "text") -> str:
    """Return the result of `compare` as `text`, `markdown`, `latex` or `json`."""
    if style not in TABLE_STYLES:
        raise unknown_name("table style", style, TABLE_STYLES)
    if style == "json":
        return json.dumps(comparison, indent=2)
    write_table = _TABLE_WRITERS[style]
    blocks = [write_table(system_rows(comparison))]
    if comparison["tests"]:
        blocks.append(write_table(paired_rows(comparison), left=2))
    gaps = _named_gaps(comparison)
    if gaps and style == "text":
        blocks.append("\n".join(gaps))
    method, signature = method_note(comparison), printable(comparison["signature"])
    notes = {
        "text": f"{method}\nsignature: {signature}",
        "markdown": f"{method} Signature: `{signature}`",
        "latex": f"% {method}\n% signature: {signature}",
    }
    return "\n\n".join([*blocks, notes[style]])


def comparison_html(comparison: Comparison) -> str:
    """Return the result of `compare` as the tables that a notebook shows."""
    tables = [system_rows(comparison)]
    if comparison["tests"]:
        tables.append(paired_rows(comparison))
    return html_tables(tables, f"{method_note(comparison)}\nsignature: {comparison['signature']}")


def _named_gaps(comparison: Comparison) -> list[str]:
    """Return lines that name the sentences for which a run has no whole answer."""
    lines = []
    for system in comparison["systems"]:
        for number, run in enumerate(system["runs"], start=1):
            for line in incomplete_lines(run.get("incomplete", [])):
                lines.append(printable(f"{system['name']}, run {number}: {line}"))
    return lines


def system_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header and a row for each system. The first figure has its interval beside it."""
    first, *others = comparison["metrics"]
    rows = [["system", "runs", figure_title(first), "95% interval", *map(figure_title, others)]]
    for system in comparison["systems"]:
        figures = system["figures"]
        row = [system["name"], str(len(system["runs"]))]
        row += [mean_and_sd(figures[first]), _interval_text(figures[first], ".3f")]
        row += [mean_and_sd(figures[name]) for name in others]
        rows.append(row)
    return rows


def paired_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header and a row for each paired test."""
    title = figure_title(comparison["metrics"][0])
    rows = [["system", "against", f"Δ {title}", "95% interval", "error reduction", "p"]]
    for test in comparison["tests"]:
        row = [test["system"], test["against"]]
        row += [_number_text(test["difference"], "+.3f"), _interval_text(test, "+.3f")]
        row += [_number_text(test["error_reduction"], ".1%"), p_value_text(test["p_value"])]
        rows.append(row)
    return rows


def method_note(comparison: Comparison) -> str:
    """Return how the intervals and tests were made, and what else a reader must know."""
    method = comparison["resampling"]
    note = (
        f"Mean ± sample sd over runs. {method['resamples']:,} resamples of {method['units']:,} "
        f"{method['unit']}s: bootstrap intervals, "
        "and paired permutation tests with Holm's correction."
    )
    for number, system in enumerate(comparison["systems"], start=1):
        trained_on = max(run["counts"].get("trained_on", 0) for run in system["runs"])
        if trained_on:
            note += (
                f" The system in row {number} was trained on {trained_on:,} of these sentences, "
                "so its figures overstate how it does on new text."
            )
        for kind, title in INCOMPLETE_KINDS.items():
            count = sum(run["counts"].get(kind, 0) for run in system["runs"])
            if count:
                note += f" The figures in row {number} include {title} ({count:,})."
    return note


def mean_and_sd(summary: dict[str, Any] | None) -> str:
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


def _number_text(value: float | None, number_format: str) -> str:
    return figure(None) if value is None else format(value, number_format)


def _interval_text(estimate: dict[str, Any] | None, number_format: str) -> str:
    if estimate is None or estimate["low"] is None:
        return figure(None)
    return f"{estimate['low']:{number_format}} to {estimate['high']:{number_format}}"
