"""Turn a model's own probabilities into confidences that say how often it is right.

The method is beta calibration (Kull, Silva Filho and Flach, 2017), which is a logistic regression
on log(p) and -log(1 - p). It never reverses the order of two confidences. `fit` learns the three
numbers on dev and saves them in run.json. Only that step imports scikit-learn.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from fact_eval import Record, notes_of

_DECIMALS = 4
# Models round their probabilities, so a 0 or a 1 stands for a value within this distance of it.
_MARGIN = 0.5 * 10**-_DECIMALS
# One imagined attitude at each of these confidences is right exactly that often. They keep the map
# near the model's own probabilities if dev is tiny, or if the model is always right on it.
_IMAGINED_CONFIDENCES = tuple((tenth + 0.5) / 10 for tenth in range(10))
# Confidences that say nothing about being right get this slope, which still keeps their order.
_SMALLEST_SLOPE = 0.01

_Slope = Annotated[float, msgspec.Meta(ge=0)]


class Calibration(msgspec.Struct, frozen=True):
    """The map from a probability p to sigmoid(a log(p) - b log(1 - p) + c)."""

    #: The name of the task whose predictions it is for.
    task: str
    #: Whether it is for predictions on given targets, which are right more often.
    gold_heads: bool
    #: How many attitudes it was learnt from.
    attitudes: int
    a: _Slope
    b: _Slope
    c: float

    def confidence(self, probability: float) -> float:
        """Return the confidence of an attitude to which the model gives `probability`."""
        low, high = _features(probability)
        logit = self.a * low + self.b * high + self.c
        sigmoid = (1 + math.tanh(logit / 2)) / 2  # This form cannot overflow.
        return round(sigmoid, _DECIMALS)


def calibrated(prediction: Record, task: str, calibrations: Iterable[Calibration]) -> Record:
    """Return a prediction for `task` with calibrated confidences, or as it is if no map fits."""
    gold_heads = notes_of(prediction).gold_heads
    fitting = [each for each in calibrations if (each.task, each.gold_heads) == (task, gold_heads)]
    if not fitting:
        return prediction
    attitudes = []
    for attitude in prediction.attitudes:
        if attitude.confidence is not None:
            attitude = replace(attitude, confidence=fitting[0].confidence(attitude.confidence))
        attitudes.append(attitude)
    return replace(prediction, attitudes=tuple(attitudes))


def learn_calibration(
    outcomes: Sequence[tuple[float, bool]], task: str, gold_heads: bool
) -> Calibration:
    """Return the map that best fits `outcomes`, which `fact_eval.confidence_outcomes` gives."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    examples = [(probability, right, 1.0) for probability, right in outcomes]
    for probability in _IMAGINED_CONFIDENCES:
        examples += [(probability, True, probability), (probability, False, 1 - probability)]
    probabilities, right, weights = zip(*examples, strict=True)
    features = np.array([_features(probability) for probability in probabilities])

    # A negative slope could reverse the order. So its feature is left out, and the rest refitted.
    columns = [0, 1]
    while columns:
        regression = LogisticRegression(C=1e4, max_iter=1000)
        regression.fit(features[:, columns], right, sample_weight=weights)
        slopes = np.zeros(2)
        slopes[columns] = regression.coef_[0]
        if slopes.min() >= 0:
            a, b = slopes.tolist()
            return Calibration(task, gold_heads, len(outcomes), a, b, regression.intercept_.item())
        columns.remove(int(slopes.argmin()))
    accuracy = np.average(right, weights=weights)
    log_odds = math.log(accuracy / (1 - accuracy))
    return Calibration(task, gold_heads, len(outcomes), _SMALLEST_SLOPE, _SMALLEST_SLOPE, log_odds)


def _features(probability: float) -> tuple[float, float]:
    inside = min(max(probability, _MARGIN), 1 - _MARGIN)
    return math.log(inside), -math.log(1 - inside)
