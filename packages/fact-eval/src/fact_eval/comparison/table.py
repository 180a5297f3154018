"""A comparison as tables: the figures of each system, and the tests between them."""

import json
from typing import Any

from fact_eval.comparison import Comparison
from fact_eval.options import TABLE_STYLES
from fact_eval.problems import unknown_name
from fact_eval.tables import figure, latex_table, markdown_table, text_table

_TITLES = {
    "macro_f1": "macro-F1",
    "macro_f1_with_o": "macro-F1 with O",
    "f1": "F1",
    "pearson": "Pearson",
    "mae": "MAE",
    "source_target": "source+target",
    "author_target": "author's target",
    "not_a_head": "O",
}
_TABLES = {"text": text_table, "markdown": markdown_table, "latex": latex_table}


def comparison_table(comparison: Comparison, style: str = "text") -> str:
    """The result of `compare` as `text`, `markdown`, `latex` or `json`."""
    if style not in TABLE_STYLES:
        raise unknown_name("table style", style, TABLE_STYLES)
    if style == "json":
        return json.dumps(comparison, indent=2)
    table = _TABLES[style]
    blocks = [table(system_rows(comparison))]
    if comparison["tests"]:
        blocks.append(table(paired_rows(comparison), left=2))
    method, signature = method_note(comparison), comparison["signature"]
    notes = {
        "text": f"{method}\nsignature: {signature}",
        "markdown": f"{method} Signature: `{signature}`",
        "latex": f"% {method}\n% signature: {signature}",
    }
    return "\n\n".join([*blocks, notes[style]])


def metric_title(name: str) -> str:
    """A figure's name for a reader: `triplet.f1` is `triplet F1`."""
    return " ".join(_TITLES.get(part, part) for part in name.split(".") if part != "per_label")


def system_rows(comparison: Comparison) -> list[list[str]]:
    """A header and a row for each system: mean ± sd, and the first figure's interval."""
    first, *others = comparison["metrics"]
    rows = [["system", "runs", metric_title(first), "95% interval", *map(metric_title, others)]]
    for system in comparison["systems"]:
        figures = system["figures"]
        cells = [mean_and_sd(figures[first]), _interval(figures[first] or {}, ".3f")]
        cells += [mean_and_sd(figures[name]) for name in others]
        rows.append([system["name"], str(len(system["runs"])), *cells])
    return rows


def paired_rows(comparison: Comparison) -> list[list[str]]:
    """A header and a row for each test."""
    title = metric_title(comparison["metrics"][0])
    rows = [["system", "against", f"Δ {title}", "95% interval", "error reduction", "p"]]
    for test in comparison["tests"]:
        cells = [_number(test["difference"], "+.3f"), _interval(test, "+.3f")]
        cells += [_number(test["error_reduction"], ".1%"), _p(test["p_value"])]
        rows.append([test["system"], test["against"], *cells])
    return rows


def method_note(comparison: Comparison) -> str:
    """How the intervals and p were made."""
    method = comparison["resampling"]
    return (
        f"Mean ± sample sd over runs. {method['resamples']:,} resamples of {method['units']:,} "
        f"{method['unit']}s: bootstrap intervals, "
        "and paired permutation tests with Holm's correction."
    )


def mean_and_sd(summary: dict[str, Any] | None) -> str:
    """`0.684 ± 0.030`, or the mean alone for a single run."""
    if summary is None:
        return figure(None)
    return figure(summary["mean"]) + ("" if summary["sd"] is None else f" ± {summary['sd']:.3f}")


def _number(value: float | None, style: str) -> str:
    return figure(None) if value is None else format(value, style)


def _interval(estimate: dict[str, Any], style: str) -> str:
    if estimate.get("low") is None:
        return figure(None)
    return f"{estimate['low']:{style}} to {estimate['high']:{style}}"


def _p(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else figure(value)
