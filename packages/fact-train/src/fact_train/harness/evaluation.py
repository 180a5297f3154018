"""Predict and score the dev and test splits of a run's first task, and calibrate on dev."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import torch

from fact_eval import (
    FactError,
    PredictionNotes,
    Record,
    confidence_outcomes,
    coverage_of,
    score,
    with_notes,
)
from fact_train.harness.calibration import Calibration, learn_calibration
from fact_train.harness.config import TrainConfig
from fact_train.harness.data import NORMALIZATION_OF_PROTOCOL, TaskData
from fact_train.harness.family import Family, PredictOptions, accepted
from fact_train.harness.run import fingerprint, monitored_figure

log = logging.getLogger(__name__)

# More dev sentences than this would take longer, and hardly change a map of three numbers.
_CALIBRATION_SENTENCES = 500


@dataclass(frozen=True)
class Evaluator:
    """Measures a model on the held-out splits of `data`."""

    family: Family
    config: TrainConfig
    data: TaskData
    #: The fingerprints of the sentences that the model is or was trained on.
    fingerprints: frozenset[bytes]

    @property
    def monitor(self) -> str:
        """The name of the dev figure that picks the best epoch."""
        if self.config.monitor != "auto":
            return self.config.monitor
        return self.family.monitor(self.data.task) or _usual_monitor(self.data.task.projection)

    def check_monitor(self) -> None:
        """Log the dev figure of a perfect model, or raise FactError if it would have none."""
        task, dev = self.data.task, self.data.dev
        if not dev:
            log.warning("%s has no dev split, so the last epoch is kept.", task.name)
            return
        notes = PredictionNotes(gold_heads=self._is_on_gold_heads(dev))
        best = self.dev_figure([with_notes(self.family.ceiling(gold, task), notes) for gold in dev])
        if best is None:
            raise FactError(
                f"--monitor {self.monitor} cannot be computed for this model on {task.name}. "
                "Choose another figure, or leave the option out."
            )
        log.info("a perfect model of this kind would reach dev_%s %.4f", self.monitor, best)

    def predict(self, split: str, rank: int = 0, processes: int = 1) -> list[Record]:
        """Return the predictions for a split, or for the share of it that one process takes."""
        gold = self.data.splits[split]
        options = PredictOptions(self._is_on_gold_heads(gold))
        predictions = self._predict(gold[rank::processes], options)
        return [self._mark_if_trained_on(prediction) for prediction in predictions]

    def score(self, gold: Sequence[Record], predictions: Sequence[Record]) -> dict[str, Any]:
        """Return the result of `fact_eval.score` under the run's protocol."""
        return score(gold, predictions, normalize=NORMALIZATION_OF_PROTOCOL[self.config.protocol])

    def dev_figure(self, predictions: Sequence[Record]) -> float | None:
        """Return the monitored figure of the predictions for dev, if they have it."""
        return monitored_figure(self.score(self.data.dev, predictions), self.monitor)

    def calibrations(self) -> list[Calibration]:
        """Return a map of confidence for found targets and one for given targets.

        They are learnt from the dev sentences that the model was not trained on. A map is left
        out if the model cannot predict in that way, or gives no confidence that dev can judge.
        """
        unseen = [gold for gold in self.data.dev if fingerprint(gold.text) not in self.fingerprints]
        if not any(gold.attitudes for gold in unseen):
            return []
        dev = unseen[:: ceil(len(unseen) / _CALIBRATION_SENTENCES)]
        normalization = NORMALIZATION_OF_PROTOCOL[self.config.protocol]
        calibrations = []
        ways = [True] if self._is_on_gold_heads(self.data.dev) else [False, True]
        for gold_heads in ways:
            predictions = self._predict(dev, PredictOptions(gold_heads, decoding="grounded"))
            outcomes = confidence_outcomes(dev, predictions, normalize=normalization)
            if outcomes:
                calibrations.append(learn_calibration(outcomes, self.data.task.name, gold_heads))
        return calibrations

    def _predict(self, gold: Sequence[Record], options: PredictOptions) -> list[Record]:
        with torch.inference_mode():
            return accepted(self.family.predict(gold, self.data.task, options))

    def _mark_if_trained_on(self, prediction: Record) -> Record:
        if fingerprint(prediction.text) in self.fingerprints:
            return with_notes(prediction, PredictionNotes(trained_on=True))
        return prediction

    def _is_on_gold_heads(self, gold: Sequence[Record]) -> bool:
        """Return whether the model is given a split's targets.

        It is if it has not learnt to find targets, or if the split could not check them because
        none of its sentences has every target labelled.
        """
        if self.family.needs_gold_heads or not self.data.task.exhaustive:
            return True
        return not any(record.exhaustive for record in gold)


def _usual_monitor(projection: str) -> str:
    """Return the F1 that covers all that `projection` reports."""
    coverage = coverage_of(projection)
    if not coverage.sources:
        return "author"
    if not coverage.labels:
        return "source_target"
    return "full" if coverage.chains else "triplet"
