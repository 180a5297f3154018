"""Expected calibration error: how far `confidence` is from the share that is right."""

import math
from collections.abc import Sequence

import numpy as np

from fact_eval.scoring.items import Flags, Floats, Items

BINS = 10


def confidence_rows(items: Items, hits: tuple[Flags, Flags]) -> Floats:
    """Confidence, whether the whole attitude is right, whether its triplet is, and if it is nested.

    Of two equal predictions for one gold attitude, the more confident is the right one.
    """
    if np.isnan(items.confidence).any():
        return np.full((4, 1), np.nan)
    rows = [items.confidence]
    for right, source in zip(hits, (items.chain, items.source), strict=True):
        equals = (items.label, items.target, source, items.sentence)
        reordered = np.empty(len(right))
        reordered[np.lexsort((-items.confidence, *equals))] = right[np.lexsort(equals)]
        rows.append(reordered)
    return np.array([*rows, items.chain > 0], dtype=float)


def calibration_error(chunks: Sequence[Floats], covers: set[str]) -> float | None:
    """The mean gap over ten equal bins, weighted by size. None unless all have a confidence."""
    confidence, whole, triplet, nested = np.concatenate(chunks, axis=1)
    judged = np.where(nested == 1, "sources" in covers, "author" in covers)
    if "labels" not in covers or np.isnan(confidence).any() or not judged.any():
        return None
    gaps = (confidence - (whole if "chains" in covers else triplet))[judged]
    bins = np.minimum((confidence[judged] * BINS).astype(int), BINS - 1)
    return sum(abs(math.fsum(gaps[bins == index])) for index in range(BINS)) / len(gaps)
