"""Compute each figure from sums of counts: precision, recall, F1, macro-F1, Pearson and MAE.

A sum is one number for a plain score, or an array with one number for each resample. The same
formula serves both.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fact_eval.figure_names import EXACT_MATCH_GROUPS, PARTS
from fact_eval.scoring.counting import Array, Counts
from fact_eval.scoring.tally import SystemTally

#: The sum of each count, by a name such as `triplet.correct`.
Sums = Mapping[str, Any]

_CALIBRATION_BINS = 10
#: A variance that is this small a share of the sum of squares is only rounding error.
_NO_VARIANCE = 1e-10


def compute_figure(name: str, sums: Sums, tally: SystemTally) -> Any:
    """Return the figure with this full name. `tally` says which classes a macro-F1 averages."""
    if name == "pearson":
        return _pearson(sums)
    if name == "mae":
        return _ratio(sums["score.error"], sums["score.n"])
    if "macro_f1" in name:
        groups = _averaged_groups(name, tally)
        return sum(compute_figure(f"{group}.f1", sums, tally) for group in groups) / len(groups)
    group, _, part = name.rpartition(".")
    correct = sums[f"{group}.correct"]
    if part == "precision":
        return _ratio(correct, sums[f"{group}.predicted"])
    if part == "recall":
        return _ratio(correct, sums[f"{group}.gold"])
    return _ratio(2 * correct, sums[f"{group}.gold"] + sums[f"{group}.predicted"])


def _averaged_groups(macro_f1: str, tally: SystemTally) -> list[str]:
    if macro_f1 == "polarity.macro_f1":
        return [f"polarity.per_label.{polarity}" for polarity in tally.polarities]
    groups = [f"per_label.{label}" for label in tally.labels]
    if macro_f1 == "macro_f1_with_o" and tally.total("not_a_head.gold"):
        groups.append("not_a_head")
    return groups


def _pearson(sums: Sums) -> Any:
    """Return the correlation of gold and predicted scores, or NaN if either side is constant."""
    n, x, y, xx, yy, xy = (sums[f"score.{name}"] for name in ("n", "x", "y", "xx", "yy", "xy"))
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    both_vary = (spread_x > _NO_VARIANCE * n * xx) & (spread_y > _NO_VARIANCE * n * yy)
    spread = np.sqrt(np.where(both_vary, spread_x * spread_y, np.nan))
    return np.clip((n * xy - x * y) / spread, -1, 1)


def _ratio(part: Any, whole: Any) -> Any:
    """Return `part / whole`, or 0 where both are 0."""
    return part / np.where(whole > 0, whole, 1)


def figures(tally: SystemTally, counts: Counts) -> dict[str, Any]:
    """Return every figure as a result holds it, with None for those that the data cannot support.

    `counts` is the tally's normalized counts or its raw ones.
    """
    totals = {name: by_sentence.sum() for name, by_sentence in counts.items()}

    def value(name: str) -> float | None:
        number = float(compute_figure(name, totals, tally))
        return None if math.isnan(number) else number

    def parts(group: str) -> dict[str, Any]:
        return {part: value(f"{group}.{part}") for part in PARTS}

    def with_support(group: str) -> dict[str, Any]:
        return parts(group) | {"support": int(totals[f"{group}.gold"])}

    names = ("macro_f1", "per_label", "macro_f1_with_o", "not_a_head", "polarity", "pearson", "mae")
    result: dict[str, Any] = dict.fromkeys([*EXACT_MATCH_GROUPS, *names])
    result["malformed"] = int(totals["malformed"])
    has_classes = tally.coverage.author and tally.coverage.labels and tally.labels
    if has_classes:
        classes = {name: with_support(f"polarity.per_label.{name}") for name in tally.polarities}
        result["polarity"] = {"macro_f1": value("polarity.macro_f1"), "per_label": classes}
    if tally.polarity_only:
        return result

    for group, is_covered in _covered_groups(tally).items():
        if is_covered and (totals[f"{group}.gold"] or totals[f"{group}.predicted"]):
            result[group] = parts(group)
            # Where gold labels only some targets, nobody knows whether the others are false alarms.
            if tally.reported["unjudged"] and not tally.gold_heads:
                result[group] |= {"precision": None, "f1": None}
    if not has_classes:
        return result

    result["macro_f1"] = value("macro_f1")
    result["per_label"] = {label: with_support(f"per_label.{label}") for label in tally.labels}
    if tally.gold_is_exhaustive and not tally.gold_heads:
        result["macro_f1_with_o"] = value("macro_f1_with_o")
        result["not_a_head"] = with_support("not_a_head") if totals["not_a_head.gold"] else None
    if totals["score.n"] == totals["author.gold"]:
        result |= {"pearson": value("pearson"), "mae": value("mae")}
    return result


def _covered_groups(tally: SystemTally) -> dict[str, bool]:
    """Return, for each exact-match group, whether both sides report what it compares."""
    coverage = tally.coverage
    return {
        "full": coverage.chains and coverage.labels,
        "author": coverage.author and coverage.labels,
        "nested": coverage.chains and coverage.labels,
        "triplet": coverage.sources and coverage.labels,
        "source": coverage.sources,
        "target": coverage.sources,
        "source_target": coverage.sources,
        "author_target": coverage.author and not tally.gold_heads,
    }


def judged_confidences(tally: SystemTally) -> tuple[Array, Array]:
    """Return the confidence of each attitude that gold can judge, and whether it is right.

    Both are empty if some prediction has no confidence, or if the system gives only polarity.
    """
    coverage, columns = tally.coverage, tally.confidences
    judged = np.where(columns["is_nested"], coverage.sources, coverage.author)
    if tally.polarity_only or np.isnan(columns["confidence"]).any():
        judged[:] = False
    right = columns["right_as_chain" if coverage.chains else "right_as_triplet"]
    return columns["confidence"][judged], right[judged]


def calibration_error(tally: SystemTally) -> float | None:
    """Return the expected calibration error, or None unless every prediction has a confidence.

    It is the gap between mean confidence and the share that is right, in bins of equal width,
    weighted by the bins' sizes.
    """
    confidence, right = judged_confidences(tally)
    if len(confidence) == 0 or not tally.coverage.labels:
        return None
    gaps = confidence - right
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    total_gap = sum(abs(math.fsum(gaps[bins == number])) for number in range(_CALIBRATION_BINS))
    return total_gap / len(gaps)
