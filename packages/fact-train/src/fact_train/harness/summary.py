"""The headline figures of a run, or their mean and spread over seeds."""

from collections.abc import Sequence
from statistics import mean, stdev
from typing import Any

from fact_train.harness.run import Run

_F1_GROUPS = ("full", "author", "nested", "triplet", "source_target")
_SINGLE_FIGURES = ("macro_f1", "pearson", "mae")


def _headline(scores: dict[str, Any]) -> dict[str, float | None]:
    return {
        **{f"{group}_f1": (scores[group] or {}).get("f1") for group in _F1_GROUPS},
        **{name: scores[name] for name in _SINGLE_FIGURES},
        "polarity_f1": (scores["polarity"] or {}).get("macro_f1"),
    }


def summarize(runs: Sequence[Run]) -> dict[str, dict[str, dict[str, Any]]]:
    """For each split and figure: its value in each run, their mean and their sample sd."""
    summary: dict[str, dict[str, dict[str, Any]]] = {}
    for split in runs[0].scores:
        headlines = [_headline(run.scores[split]) for run in runs]
        for name in headlines[0]:
            values = [value for headline in headlines if (value := headline[name]) is not None]
            if len(values) == len(runs):
                spread = stdev(values) if len(values) > 1 else None
                figures = {"mean": mean(values), "sd": spread, "values": values}
                summary.setdefault(split, {})[name] = figures
    return summary


def summary_table(runs: Sequence[Run]) -> str:
    """`summarize` as a table, with a column for each split."""
    summary = summarize(runs)
    names = dict.fromkeys(name for figures in summary.values() for name in figures)
    rows = [["", *summary]]
    rows += [[name, *(_cell(figures.get(name)) for figures in summary.values())] for name in names]
    return "\n".join("".join(f"{cell:<18}" for cell in row).rstrip() for row in rows)


def _cell(figures: dict[str, Any] | None) -> str:
    if figures is None:
        return "-"
    spread = "" if figures["sd"] is None else f" ± {figures['sd']:.3f}"
    return f"{figures['mean']:.3f}{spread}"
