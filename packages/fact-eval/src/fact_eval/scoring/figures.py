"""Compute each figure from sums of counts: precision, recall, F1, macro-F1, Pearson and MAE.

A sum is one number for a plain score, or an array with one number for each resample. The same
formula serves both.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fact_eval.figure_names import EXACT_MATCH_GROUPS, PARTS, POLARITIES
from fact_eval.labels import NOT_A_HEAD
from fact_eval.projections import Coverage
from fact_eval.scoring.counting import Counts
from fact_eval.scoring.tally import SystemTally

#: Gives the sum of the count that has a name, such as `triplet.correct`.
Sums = Callable[[str], Any]
#: Computes one figure from the sums.
Formula = Callable[[Sums], Any]

#: A variance that is this small a share of the sum of squares is only rounding error.
_NO_VARIANCE = 1e-10


def precision(group: str, sums: Sums) -> Any:
    """Return the share of a group's predictions that are correct."""
    return _ratio(sums(f"{group}.correct"), sums(f"{group}.predicted"))


def recall(group: str, sums: Sums) -> Any:
    """Return the share of a group's gold attitudes that were predicted."""
    return _ratio(sums(f"{group}.correct"), sums(f"{group}.gold"))


def f1(group: str, sums: Sums) -> Any:
    """Return the harmonic mean of a group's precision and recall."""
    return _ratio(2 * sums(f"{group}.correct"), sums(f"{group}.gold") + sums(f"{group}.predicted"))


def macro_f1(groups: Sequence[str], sums: Sums) -> Any:
    """Return the mean F1 of several groups."""
    return sum(f1(group, sums) for group in groups) / len(groups)


def mae(sums: Sums) -> Any:
    """Return the mean absolute error of the predicted scores."""
    return _ratio(sums("score.error"), sums("score.n"))


def pearson(sums: Sums) -> Any:
    """Return the correlation of gold and predicted scores, or NaN if either side is constant."""
    n, x, y, xx, yy, xy = (sums(f"score.{name}") for name in ("n", "x", "y", "xx", "yy", "xy"))
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    both_vary = (spread_x > _NO_VARIANCE * n * xx) & (spread_y > _NO_VARIANCE * n * yy)
    spread = np.sqrt(np.where(both_vary, spread_x * spread_y, np.nan))
    return np.clip((n * xy - x * y) / spread, -1, 1)


def _ratio(part: Any, whole: Any) -> Any:
    """Return `part / whole`, or 0 where both are 0."""
    return part / np.where(whole > 0, whole, 1)


def supported_formulas(tally: SystemTally, counts: Counts) -> dict[str, Formula]:
    """Return the formula of each figure that the data supports, by the figure's full name.

    `counts` is the tally's normalized counts or its raw ones.
    """
    coverage = tally.coverage
    formulas: dict[str, Formula] = {}
    if not tally.polarity_only:
        formulas |= _exact_match_formulas(tally, counts)
    if coverage.author and coverage.labels and tally.labels:
        formulas |= _polarity_formulas(tally)
        if not tally.polarity_only:
            formulas |= _label_formulas(tally, counts)
    return formulas


def _exact_match_formulas(tally: SystemTally, counts: Counts) -> dict[str, Formula]:
    covered = _covered_groups(tally.coverage)
    if tally.gold_heads:
        covered["author_target"] = False  # The system did not have to find its targets.
    # Where gold labels only some targets, nobody knows whether the others are false alarms.
    recall_only = tally.reported["unjudged"] > 0 and not tally.gold_heads
    formulas: dict[str, Formula] = {}
    for group in EXACT_MATCH_GROUPS:
        has_items = counts[f"{group}.gold"].any() or counts[f"{group}.predicted"].any()
        if not covered[group] or not has_items:
            continue
        if recall_only:
            formulas[f"{group}.recall"] = partial(recall, group)
        else:
            formulas |= _group_formulas(group, group)
    return formulas


def _covered_groups(coverage: Coverage) -> dict[str, bool]:
    """Return, for each exact-match group, whether both sides report what it compares."""
    return {
        "full": coverage.chains and coverage.labels,
        "author": coverage.author and coverage.labels,
        "nested": coverage.chains and coverage.labels,
        "triplet": coverage.sources and coverage.labels,
        "source": coverage.sources,
        "target": coverage.sources,
        "source_target": coverage.sources,
        "author_target": coverage.author,
    }


def _label_formulas(tally: SystemTally, counts: Counts) -> dict[str, Formula]:
    formulas: dict[str, Formula] = {"macro_f1": partial(macro_f1, tally.labels)}
    for label in tally.labels:
        formulas |= _group_formulas(f"per_label.{label}", label)
    if tally.gold_is_exhaustive and not tally.gold_heads:
        classes = tally.labels
        if tally.total(f"{NOT_A_HEAD}.gold"):
            classes = [*classes, NOT_A_HEAD]
            formulas |= _group_formulas("not_a_head", NOT_A_HEAD)
        formulas["macro_f1_with_o"] = partial(macro_f1, classes)
    if counts["score.n"].sum() == counts["author.gold"].sum():
        formulas |= {"pearson": pearson, "mae": mae}
    return formulas


def _polarity_formulas(tally: SystemTally) -> dict[str, Formula]:
    in_gold = [polarity for polarity in POLARITIES if tally.total(f"polarity.{polarity}.gold")]
    groups = [f"polarity.{polarity}" for polarity in in_gold]
    formulas: dict[str, Formula] = {"polarity.macro_f1": partial(macro_f1, groups)}
    for polarity, group in zip(in_gold, groups, strict=True):
        formulas |= _group_formulas(f"polarity.per_label.{polarity}", group)
    return formulas


def _group_formulas(path: str, group: str) -> dict[str, Formula]:
    """Return the formulas of one group of counts, named by its `path` in the result."""
    return {
        f"{path}.precision": partial(precision, group),
        f"{path}.recall": partial(recall, group),
        f"{path}.f1": partial(f1, group),
    }


def figures(tally: SystemTally, counts: Counts) -> dict[str, Any]:
    """Return every figure as a result holds it, with None for those that cannot be computed."""
    totals = {name: by_sentence.sum() for name, by_sentence in counts.items()}
    values: dict[str, float] = {}
    for name, formula in supported_formulas(tally, counts).items():
        value = float(formula(totals.__getitem__))
        if not np.isnan(value):
            values[name] = value

    def group_at(path: str) -> dict[str, Any] | None:
        if f"{path}.recall" not in values:
            return None
        return {part: values.get(f"{path}.{part}") for part in PARTS}

    def class_at(path: str, group: str) -> dict[str, Any] | None:
        parts = group_at(path)
        if parts is None:
            return None
        return parts | {"support": int(totals[f"{group}.gold"])}

    per_label = None
    if "macro_f1" in values:
        per_label = {label: class_at(f"per_label.{label}", label) for label in tally.labels}
    polarity = None
    if "polarity.macro_f1" in values:
        classes = {p: class_at(f"polarity.per_label.{p}", f"polarity.{p}") for p in POLARITIES}
        in_gold = {name: parts for name, parts in classes.items() if parts}
        polarity = {"macro_f1": values["polarity.macro_f1"], "per_label": in_gold}
    return {
        **{group: group_at(group) for group in EXACT_MATCH_GROUPS},
        "macro_f1": values.get("macro_f1"),
        "per_label": per_label,
        "macro_f1_with_o": values.get("macro_f1_with_o"),
        "not_a_head": class_at("not_a_head", NOT_A_HEAD),
        "polarity": polarity,
        "pearson": values.get("pearson"),
        "mae": values.get("mae"),
        "malformed": int(totals["malformed"]),
    }
