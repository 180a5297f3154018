"""Label distribution smoothing (Yang et al. 2021), which gives rare scores more weight in the loss.

The scale from -3 to 3 is cut into equal bins, and the training scores in each bin are counted.
The counts are smoothed with a window, and a score's weight is one over its bin's smoothed count.
"""

from collections.abc import Sequence

import numpy as np

BINS = 50
WINDOW = (0.8583, 0.9458, 1.0, 0.9458, 0.8583)
# Rounding can leave a score such as -2.7 + 0.3 just below the edge that it should be on.
_ROUNDING_MARGIN = 1e-9


def score_bin(score: float) -> int:
    """Return the number of the bin that holds `score`. An edge belongs to the bin above it."""
    number = int((score + 3) * BINS / 6 + _ROUNDING_MARGIN)
    return min(max(number, 0), BINS - 1)


def lds_weights(scores: Sequence[float], square_root: bool = False) -> list[float]:
    """Return the weight of each bin, scaled so that the mean weight of `scores` is 1.

    With `square_root`, the square roots of the counts are smoothed, which favours rare scores
    less. A bin with no score in its window gets the weight 0.
    """
    if not scores:
        return [0.0] * BINS
    counts = np.bincount([score_bin(score) for score in scores], minlength=BINS)
    smoothed = np.convolve(np.sqrt(counts) if square_root else counts, WINDOW, mode="same")
    weights = np.divide(1, smoothed, out=np.zeros(BINS), where=smoothed > 0)
    scaled: list[float] = (weights * len(scores) / (weights @ counts)).tolist()
    return scaled
