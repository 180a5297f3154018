"""Make the page of a comparison: its tables, its intervals, and the systems' answers side by side.

This module works out what the page shows, and templates/comparison.html lays it out.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import product
from typing import Any

from msgspec import Struct

from fact_eval.comparison import Comparison, Systems, compare, runs_of
from fact_eval.comparison.table import method_note, p_value_text, paired_rows, system_rows
from fact_eval.error_analysis import CORRECT, KINDS, Finding, FindingRow, Review
from fact_eval.figure_names import figure_title, lower_is_better
from fact_eval.inputs import Source, gold_records, rereadable
from fact_eval.options import Options
from fact_eval.problems import listing
from fact_eval.records import notes_of, speaker_name
from fact_eval.tables import figure
from fact_eval.views.pages import Page, PageOverview, PageSentence, render_page
from fact_eval.views.text import source_title

_LONGEST_FRAGMENT = 200
_TICK_STEPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_WIDEST_TICK_STEP = 2
_MOST_STEPS = 4


class _Answer(Struct, array_like=True, gc=False):
    """What one system made of an item."""

    #: Whether the system has an attitude here.
    said: bool = False
    label: str | None = None
    #: The kind of error, or None if the system is right.
    error: str | None = None
    #: The wrong source, or the start of the text that did not parse.
    detail: str = ""


class _Item(Struct, array_like=True, gc=False):
    """One source's view of one target, as `readRow` in templates/comparison.js reads it."""

    #: The source, speaker and target are empty in the row of a text that did not parse.
    source: str
    speaker: str
    target: str
    start: int | None
    #: Gold's label.
    label: str | None
    in_gold: bool
    differs: bool
    answers: list[_Answer]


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
    review = Review(sentences, [first for first, *_ in runs.values()], options)
    summaries = {name: review.summary(number) for number, name in enumerate(names)}
    listed = []
    for pairs, rows in review.sentences:
        reasons = [notes_of(pair.predicted).refusal if pair.predicted else None for pair in pairs]
        named = zip(names, reasons, strict=True)
        refusals = [(f"Not labelled by {name}", reason) for name, reason in named if reason]
        sentence, items = pairs[0].gold, [_item(row) for row in rows]
        listed.append(PageSentence(sentence.id, sentence.document, sentence.text, refusals, items))
    return render_page(
        "comparison",
        title,
        listed,
        {"systems": names, "errors": KINDS},
        overview=overview,
        verdict=verdict(comparison),
        system_rows=system_rows(comparison),
        test_rows=paired_rows(comparison) if comparison["tests"] else None,
        method_note=method_note(comparison),
        signature=comparison["signature"],
        plots=list(_interval_plots(comparison)),
        kind_rows=_kind_rows(summaries),
        difference_rows=_difference_rows(names, listed),
        summaries=summaries,
        system_choices=[(name, name) for name in names],
        errors=KINDS,
    )


def _item(row: FindingRow) -> _Item:
    answers = [_answer(finding) for finding in row.findings]
    attitude = row.attitude
    if attitude is None:
        return _Item("", "", "", None, None, False, row.differs, answers)
    return _Item(
        source_title(attitude, with_speakers=False),
        speaker_name(attitude),
        attitude.target.text,
        attitude.target.start,
        attitude.label if row.in_gold else None,
        row.in_gold,
        row.differs,
        answers,
    )


def _answer(finding: Finding | None) -> _Answer:
    if finding is None:  # The system said nothing and gold has nothing, which is right.
        return _Answer()
    error = None if finding.kind == CORRECT else finding.kind
    predicted = finding.predicted
    if predicted is None:
        return _Answer(False, None, error, finding.fragment[:_LONGEST_FRAGMENT])
    source = source_title(predicted, with_speakers=False) if error == "wrong_source" else ""
    return _Answer(True, predicted.label, error, source)


def _kind_rows(summaries: Mapping[str, dict[str, Any]]) -> list[list[Any]]:
    """Return a table of how many errors of each kind each system made."""
    rows: list[list[Any]] = [["kind", *summaries]]
    rows.append([CORRECT, *(f"{summary[CORRECT]:,}" for summary in summaries.values())])
    for kind, title in KINDS.items():
        counts = [
            _linked(summary["kinds"][kind], wrong=name, kind=kind)
            for name, summary in summaries.items()
        ]
        rows.append([title, *counts])
    return rows


def _difference_rows(names: Sequence[str], sentences: Sequence[PageSentence]) -> list[list[Any]]:
    """Return a table of how many items the system of a row has right and that of a column wrong."""
    counts: Counter[tuple[str, str]] = Counter()
    for item in (item for sentence in sentences for item in sentence.rows if item.differs):
        wrong = {name for name, answer in zip(names, item.answers, strict=True) if answer.error}
        counts.update(product(set(names) - wrong, wrong))
    rows: list[list[Any]] = [["", *(f"wrong in {name}" for name in names)]]
    for name in names:
        cells = [
            "" if other == name else _linked(counts[name, other], right=name, wrong=other)
            for other in names
        ]
        rows.append([f"right in {name}", *cells])
    return rows


def _linked(count: int, **filters: str) -> str | dict[str, Any]:
    """Return a table's cell for a count, with the filters that list the items that it counts."""
    return {"text": f"{count:,}", "filters": filters} if count else "0"


def _interval_plots(comparison: Comparison) -> Iterator[dict[str, Any]]:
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
            ticks = _ticks(min(values), max(values))
            yield {"title": figure_title(metric), "estimates": estimates, "ticks": ticks}


def _ticks(low: float, high: float) -> list[float]:
    """Return two or more evenly spaced round numbers that reach from `low` to `high`."""
    large_enough = (step for step in _TICK_STEPS if high - low <= _MOST_STEPS * step)
    step = next(large_enough, _WIDEST_TICK_STEP)
    first, last = math.floor(low / step), math.ceil(high / step)
    if first == last:
        first -= 1
    return [number * step for number in range(first, last + 1)]


def verdict(comparison: Comparison) -> str:
    """Return a few sentences on the system that is best on the tested figure."""
    metric = comparison["metrics"][0]
    title = figure_title(metric)
    means = {
        system["name"]: system["figures"][metric]["mean"]
        for system in comparison["systems"]
        if system["figures"][metric]
    }
    if not means:
        return f"No system leads, because {title} could not be computed for any."
    ranked = sorted(means, key=means.__getitem__, reverse=not lower_is_better(metric))
    best = means[ranked[0]]
    leaders = [name for name in ranked if means[name] == best]
    if len(ranked) == 1:
        return f"“{ranked[0]}” has {figure(best)} on {title}. No other system has that figure."
    if len(leaders) > 1:
        names = listing(f"“{name}”" for name in leaders)
        return f"{names} are level in the lead on {title}, with {figure(best)}."
    leader, second = ranked[:2]
    lead = (
        f"“{leader}” leads on {title}, with {figure(best)} against {figure(means[second])} "
        f"for “{second}”."
    )
    return " ".join([lead, *_significance(comparison, leader, ranked[1:])])


def _significance(comparison: Comparison, leader: str, others: list[str]) -> list[str]:
    """Return a sentence each for the leads that are significant, are not, and were not tested."""
    p_values = {
        frozenset([test["system"], test["against"]]): test["p_value"]
        for test in comparison["tests"]
    }
    level = round(1 - comparison["resampling"]["confidence"], 6)
    names_by_outcome = defaultdict(list)
    for name in others:
        p_value = p_values.get(frozenset([leader, name]))
        if p_value is None:
            outcome = "was not tested, because each system is tested only against the baseline"
            names_by_outcome[outcome].append(f"“{name}”")
        else:
            outcome = "is significant" if p_value < level else "is not significant"
            p_text = f"p = {p_value_text(p_value)}".replace("= <", "< ")
            names_by_outcome[outcome].append(f"“{name}” ({p_text})")
    return [
        f"Its lead over {listing(names)} {outcome}." for outcome, names in names_by_outcome.items()
    ]
