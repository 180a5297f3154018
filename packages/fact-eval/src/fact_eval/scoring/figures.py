"""Figures from summed counts. A sum is one number, or an array with one for each resample."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fact_eval.labels import NOT_A_HEAD
from fact_eval.scoring.counting import POLARITIES, Counts
from fact_eval.scoring.tally import Tally

Sums = Callable[[str], Any]
Metric = Callable[[Sums], Any]

#: Each exact-match figure, and what gold and predictions must both report for it.
EXACT_MATCH = {
    "full": {"chains", "labels"},
    "author": {"author", "labels"},
    "nested": {"chains", "labels"},
    "triplet": {"sources", "labels"},
    "source": {"sources"},
    "target": {"sources"},
    "source_target": {"sources"},
    "author_target": {"author"},
}
#: A variance this small beside the sum of squares is rounding error.
_NO_VARIANCE = 1e-10


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, 1)


def precision(name: str, sums: Sums) -> Any:
    return _ratio(sums(f"{name}.correct"), sums(f"{name}.predicted"))


def recall(name: str, sums: Sums) -> Any:
    return _ratio(sums(f"{name}.correct"), sums(f"{name}.gold"))


def f1(name: str, sums: Sums) -> Any:
    return _ratio(2 * sums(f"{name}.correct"), sums(f"{name}.gold") + sums(f"{name}.predicted"))


def macro_f1(names: Sequence[str], sums: Sums) -> Any:
    return sum(f1(name, sums) for name in names) / len(names)


def mae(sums: Sums) -> Any:
    return _ratio(sums("score.error"), sums("score.n"))


def pearson(sums: Sums) -> Any:
    """NaN where either side is constant."""
    n, x, y, xx, yy, xy = (sums(f"score.{name}") for name in ("n", "x", "y", "xx", "yy", "xy"))
    spread_x, spread_y = n * xx - x * x, n * yy - y * y
    varies = (spread_x > _NO_VARIANCE * n * xx) & (spread_y > _NO_VARIANCE * n * yy)
    return np.clip((n * xy - x * y) / np.sqrt(np.where(varies, spread_x * spread_y, np.nan)), -1, 1)


def supported_metrics(tally: Tally, counts: Counts) -> dict[str, Metric]:
    """Each figure that the data supports, named by its path in the result, as `triplet.f1`."""
    covers = set() if tally.polarity_only else tally.covers
    metrics: dict[str, Metric] = {}
    for name, needs in EXACT_MATCH.items():
        given = name == "author_target" and tally.gold_heads
        if needs <= covers and not given:
            # Where gold labels only some targets, nobody knows if the others are false alarms.
            partly = bool(tally.repairs.unjudged) and not tally.gold_heads
            if counts[f"{name}.gold"].any() or counts[f"{name}.predicted"].any():
                metrics |= _three(name, name, recall_only=partly)
    if {"author", "labels"} <= covers and tally.labels:
        metrics |= _label_metrics(tally, counts)
    if {"author", "labels"} <= tally.covers and tally.labels:
        signs = [f"polarity.{sign}" for sign in POLARITIES if tally.total(f"polarity.{sign}.gold")]
        metrics["polarity.macro_f1"] = partial(macro_f1, signs)
        for sign in signs:
            metrics |= _three(sign.replace(".", ".per_label."), sign)
    return metrics


def _three(path: str, name: str, recall_only: bool = False) -> dict[str, Metric]:
    parts = [recall] if recall_only else [precision, recall, f1]
    return {f"{path}.{part.__name__}": partial(part, name) for part in parts}


def _label_metrics(tally: Tally, counts: Counts) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {"macro_f1": partial(macro_f1, tally.labels)}
    for label in tally.labels:
        metrics |= _three(f"per_label.{label}", label)
    if tally.exhaustive and not tally.gold_heads:
        classes = tally.labels + [NOT_A_HEAD] * bool(tally.total(f"{NOT_A_HEAD}.gold"))
        metrics["macro_f1_with_o"] = partial(macro_f1, classes)
        metrics |= _three("not_a_head", NOT_A_HEAD) if NOT_A_HEAD in classes else {}
    if counts["score.n"].sum() == counts["author.gold"].sum():
        metrics |= {"pearson": pearson, "mae": mae}
    return metrics


def figures(tally: Tally, counts: Counts) -> dict[str, Any]:
    """Every figure, with None for those that cannot be computed."""
    totals = {name: values.sum() for name, values in counts.items()}
    metrics = supported_metrics(tally, counts)
    values = {path: float(metric(totals.__getitem__)) for path, metric in metrics.items()}

    def three(path: str, supported_by: str | None = None) -> dict[str, Any] | None:
        if f"{path}.recall" not in values:
            return None
        parts = {part: values.get(f"{path}.{part}") for part in ("precision", "recall", "f1")}
        return parts | ({"support": int(totals[f"{supported_by}.gold"])} if supported_by else {})

    per_label = {label: three(f"per_label.{label}", label) for label in tally.labels}
    signs = {s: three(f"polarity.per_label.{s}", f"polarity.{s}") for s in POLARITIES}
    polarity = {
        "macro_f1": values.get("polarity.macro_f1"),
        "per_label": {sign: parts for sign, parts in signs.items() if parts},
    }
    return {
        **{name: three(name) for name in EXACT_MATCH},
        "macro_f1": values.get("macro_f1"),
        "per_label": per_label if "macro_f1" in values else None,
        "macro_f1_with_o": values.get("macro_f1_with_o"),
        "not_a_head": three("not_a_head", NOT_A_HEAD),
        "polarity": polarity if polarity["per_label"] else None,
        "pearson": None if np.isnan(values.get("pearson", np.nan)) else values["pearson"],
        "mae": values.get("mae"),
        "malformed": int(totals["malformed"]),
    }
