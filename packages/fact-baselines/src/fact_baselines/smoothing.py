"""Label distribution smoothing (Yang et al. 2021): loss weights that favour rare scores."""

from collections.abc import Sequence

import numpy as np

BINS = 50
WINDOW = (0.8583, 0.9458, 1.0, 0.9458, 0.8583)


def score_bin(score: float) -> int:
    """Which of 50 equal bins on [-3, 3] holds `score`. An edge belongs to the bin above it."""
    # The margin keeps a score such as -2.7 + 0.3, a hair under its edge, in its own bin.
    return min(max(int((score + 3) * BINS / 6 + 1e-9), 0), BINS - 1)


def lds_weights(scores: Sequence[float], square_root: bool = False) -> list[float]:
    """The weight of each bin: one over its smoothed count, scaled so that `scores` average 1.

    With `square_root`, the roots of the counts are smoothed. A bin with no score in its window
    weighs 0.
    """
    if not scores:
        return [0.0] * BINS
    counts = np.bincount([score_bin(score) for score in scores], minlength=BINS)
    smoothed = np.convolve(np.sqrt(counts) if square_root else counts, WINDOW, mode="same")
    weights = np.divide(1, smoothed, out=np.zeros(BINS), where=smoothed > 0)
    scaled: list[float] = (weights * len(scores) / (weights @ counts)).tolist()
    return scaled
