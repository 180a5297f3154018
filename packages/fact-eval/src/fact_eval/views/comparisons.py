"""The page of a comparison: table, intervals, errors, and every sentence side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from html import escape
from typing import Any

from fact_eval.comparison import Comparison, Systems, compare, runs_of
from fact_eval.comparison.table import method_note, paired_rows, system_rows
from fact_eval.error_analysis import Row, aligned, kind_rows, kind_title, summary_of
from fact_eval.error_analysis.findings import CORRECT, KINDS, Finding, reviews
from fact_eval.inputs import Source, gold_records, rereadable
from fact_eval.options import Options
from fact_eval.records import Record
from fact_eval.views.page import LABEL_FILTER, Card, Page, chip, figures_table, page, sentence_card
from fact_eval.views.plots import confusion_table, interval_plot
from fact_eval.views.segments import source_title

_KIND_FILTER = {"error": "every error", **{kind: kind_title(kind) for kind in KINDS}}
_AGREEMENT_FILTER = {"differ": "systems differ", "agree": "systems agree"}


def comparison_page(
    gold: Source,
    systems: Systems,
    comparison: Comparison | None = None,
    title: str = "Comparison of systems",
    **keywords: Any,
) -> Page:
    """A self-contained HTML page that compares `systems`. It also shows in a notebook.

    The arguments are those of `compare`. Pass its result as `comparison` if you have it.
    """
    sentences = list(gold_records(gold))
    runs = {name: list(map(rereadable, runs_of(system))) for name, system in systems.items()}
    comparison = comparison or compare(sentences, runs, **keywords)
    options = Options(**{f.name: keywords[f.name] for f in fields(Options) if f.name in keywords})
    reviewed = reviews(sentences, [first for first, *_ in runs.values()], options)
    summaries = dict(zip(runs, map(summary_of, reviewed), strict=True))
    filters = {
        "label": LABEL_FILTER,
        "kind": _KIND_FILTER,
        "system": {str(column): name for column, name in enumerate(runs)},
        "agreement": _AGREEMENT_FILTER,
    }
    head = "<thead><tr><th>source<th>target<th>gold" + "".join(f"<th>{escape(n)}" for n in runs)
    cards = [_card(sentence, rows, head) for sentence, rows in aligned(reviewed)]
    return page(title, _figures(comparison) + _errors(summaries), filters, cards)


def _figures(comparison: Comparison) -> str:
    tests = figures_table(paired_rows(comparison), left=2) if comparison["tests"] else ""
    plots = "".join(interval_plot(comparison, metric) for metric in comparison["metrics"])
    return (
        f"{figures_table(system_rows(comparison))}{tests}"
        f"<p class=note>{escape(method_note(comparison))}<br>"
        f"<code>{escape(comparison['signature'])}</code></p>"
        "<h2>Intervals</h2><p class=note>The dot is the mean, the bar its 95% interval, and each "
        f"tick a run.</p><div class=gallery>{plots}</div>"
    )


def _errors(summaries: dict[str, dict[str, Any]]) -> str:
    matrices = "".join(
        confusion_table(name, summary["confusion"])
        for name, summary in summaries.items()
        if summary["confusion"]
    )
    return (
        "<h2>Errors</h2><p class=note>From here on, each system is its first run. A confusion "
        "matrix has gold labels down and predicted ones across.</p>"
        f"{figures_table(kind_rows(summaries))}<div class=gallery>{matrices}</div>"
    )


def _card(sentence: Record, rows: Sequence[Row], head: str) -> Card:
    body = "".join(map(_row, rows))
    table = f"<div class=wide><table class=sides>{head}<tbody>{body}</table></div>" if rows else ""
    gold = [row.attitude for row in rows if row.attitude and row.in_gold]
    tags = [tag for row in rows for tag in _tags(row)]
    return Card(sentence_card(sentence, gold, table), f"{sentence.id} {sentence.text}", tags)


def _row(row: Row) -> str:
    attitude = row.attitude
    source, target = (source_title(attitude), attitude.target.text) if attitude else ("", "")
    gold = (chip(attitude.label) or "✓") if attitude and row.in_gold else "–"
    answers = "".join(map(_cell, row.findings))
    return f"<tr><td>{escape(source)}<td>{escape(target)}<td>{gold}{answers}"


def _cell(finding: Finding | None) -> str:
    if finding is None:
        return "<td>–"
    guess = finding.predicted
    said = (chip(guess.label) or "✓") if guess else escape(finding.fragment[:200]) or "–"
    if finding.kind == CORRECT:
        return f"<td>{said}"
    whose = f": {escape(source_title(guess))}" if guess and finding.kind == "wrong_source" else ""
    return f"<td class=wrong>{said} <i>✗ {kind_title(finding.kind)}{whose}</i>"


def _tags(row: Row) -> Iterator[tuple[str, ...]]:
    """The label is gold's, or the predicted one where gold has none."""
    agreement = "differ" if row.differs else "agree"
    for column, finding in enumerate(row.findings):
        if finding:
            attitude = finding.gold or finding.predicted
            label = attitude.label or "" if attitude else ""
            for kind in [CORRECT] if finding.kind == CORRECT else [finding.kind, "error"]:
                yield label, kind, str(column), agreement
