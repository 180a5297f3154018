"""Make the page of a comparison: its tables, its intervals, and the systems' answers side by side.

This module works out what the page shows, and templates/comparison.html lays it out.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

from fact_eval.comparison import Comparison, Systems, compare, runs_of
from fact_eval.comparison.table import method_note, paired_rows, system_rows
from fact_eval.error_analysis import kind_rows, kind_title, summary_of
from fact_eval.error_analysis.findings import CORRECT, KINDS, FindingRow, aligned, reviews
from fact_eval.figure_names import figure_title
from fact_eval.inputs import Source, gold_records, rereadable
from fact_eval.options import Options
from fact_eval.records import Record
from fact_eval.views.pages import LABEL_CHOICES, Card, Page, PageOverview, card_macros, render_page
from fact_eval.views.sentences import cut_at_targets

_ANY_ERROR = "error"
_KIND_TITLES = {kind: kind_title(kind) for kind in KINDS}
_AGREEMENT_CHOICES = {"differ": "systems differ", "agree": "systems agree"}
_TICK_STEPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_WIDEST_TICK_STEP = 2
_MOST_STEPS = 5


@dataclass(frozen=True)
class IntervalPlot:
    """One figure of every system that has it, drawn along one axis."""

    title: str
    #: Each system's name, with the `mean`, `low`, `high` and `values` that `compare` gives it.
    estimates: dict[str, dict[str, Any]]
    #: The values that are marked on the axis, from its left end to its right end.
    ticks: list[float]


def comparison_page(
    gold: Source,
    systems: Systems,
    comparison: Comparison | None = None,
    title: str = "Comparison of systems",
    *,
    overview: PageOverview | None = None,
    **keywords: Any,
) -> Page:
    """Return a page that compares `systems`, with their errors in each sentence.

    `gold`, `systems` and `keywords` are the arguments of `compare`. If you already have its
    result, pass that as `comparison`.
    """
    sentences = list(gold_records(gold))
    runs = {name: list(map(rereadable, runs_of(system))) for name, system in systems.items()}
    names = list(runs)
    comparison = comparison or compare(sentences, runs, **keywords)
    option_names = {option.name for option in fields(Options)}
    options = Options(**{name: keywords[name] for name in option_names & keywords.keys()})
    first_runs = [system_runs[0] for system_runs in runs.values()]
    reviewed = reviews(sentences, first_runs, options)
    summaries = dict(zip(names, map(summary_of, reviewed), strict=True))
    filters = {
        "label": LABEL_CHOICES,
        "kind": {_ANY_ERROR: "every error", **_KIND_TITLES},
        "system": {str(column): name for column, name in enumerate(names)},
        "agreement": _AGREEMENT_CHOICES,
    }
    return render_page(
        "comparison.html",
        title,
        filters,
        [_card(sentence, rows, names) for sentence, rows in aligned(reviewed)],
        overview=overview,
        system_rows=system_rows(comparison),
        test_rows=paired_rows(comparison) if comparison["tests"] else None,
        method_note=method_note(comparison),
        signature=comparison["signature"],
        plots=list(_interval_plots(comparison)),
        kind_rows=kind_rows(summaries),
        summaries=summaries,
    )


def _card(sentence: Record, rows: Sequence[FindingRow], names: Sequence[str]) -> Card:
    gold = [row.attitude for row in rows if row.attitude and row.in_gold]
    segments = cut_at_targets(sentence.text, gold)
    markup = card_macros().comparison_card(sentence, segments, rows, names, _KIND_TITLES)
    tags = [tag for row in rows for tag in _tags(row)]
    return Card(markup, f"{sentence.id} {sentence.text}", tags)


def _tags(row: FindingRow) -> Iterator[tuple[str, ...]]:
    """Yield the label, kind, system and agreement by which the filters find this row."""
    agreement = "differ" if row.differs else "agree"
    for column, finding in enumerate(row.findings):
        if finding is None:
            continue
        attitude = finding.gold or finding.predicted
        label = attitude.label if attitude and attitude.label else ""
        yield label, finding.kind, str(column), agreement
        if finding.kind != CORRECT:
            yield label, _ANY_ERROR, str(column), agreement


def _interval_plots(comparison: Comparison) -> Iterator[IntervalPlot]:
    """Yield a plot for each figure of which any system has an interval."""
    for metric in comparison["metrics"]:
        estimates = {}
        values = []
        for system in comparison["systems"]:
            estimate = system["figures"][metric]
            if estimate and estimate["low"] is not None:
                estimates[system["name"]] = estimate
                values += [estimate["low"], estimate["high"], *estimate["values"]]
        if estimates:
            yield IntervalPlot(figure_title(metric), estimates, _ticks(min(values), max(values)))


def _ticks(low: float, high: float) -> list[float]:
    """Return two or more evenly spaced round numbers that reach from `low` to `high`."""
    large_enough = (step for step in _TICK_STEPS if high - low <= _MOST_STEPS * step)
    step = next(large_enough, _WIDEST_TICK_STEP)
    first, last = math.floor(low / step), math.ceil(high / step)
    if first == last:
        first -= 1
    return [number * step for number in range(first, last + 1)]
