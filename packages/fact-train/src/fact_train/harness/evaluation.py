"""Predict and score the dev and test splits of a run's first task, and calibrate on dev."""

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
from fact_train.harness.data import TaskData
from fact_train.harness.family import Family, PredictOptions, accepted
from fact_train.harness.run import fingerprint, monitored_figure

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

    def predict(self, split: str, rank: int = 0, processes: int = 1) -> list[Record]:
        """Return the predictions for a split, or for the share of it that one process takes."""
        records = self.data.splits()[split][rank::processes]
        options = PredictOptions(gold_heads=self._is_on_gold_heads(split))
        with torch.inference_mode():
            results = self.family.predict(records, self.data.task, options)
        return [self._mark_if_trained_on(record) for record in accepted(results)]

    def score(self, split: str, predictions: Sequence[Record]) -> dict[str, Any]:
        """Return the result of `fact_eval.score` for the predictions of a whole split."""
        return score(self.data.splits()[split], predictions, **self._scoring_options())

    def calibrations(self) -> list[Calibration]:
        """Return a map of confidence for found targets and one for given targets.

        They are learnt from the dev sentences that the model was not trained on. A map is left
        out if the model cannot predict in that way, or gives no confidence that dev can judge.
        """
        unseen = [gold for gold in self.data.dev if fingerprint(gold.text) not in self.fingerprints]
        if not any(gold.attitudes for gold in unseen):
            return []
        dev = unseen[:: ceil(len(unseen) / _CALIBRATION_SENTENCES)]
        calibrations = []
        for gold_heads in (True,) if self._is_on_gold_heads("dev") else (False, True):
            options = PredictOptions(gold_heads, decoding="grounded")
            with torch.inference_mode():
                predictions = accepted(self.family.predict(dev, self.data.task, options))
            outcomes = confidence_outcomes(dev, predictions, **self._scoring_options())
            if outcomes:
                calibrations.append(learn_calibration(outcomes, self.data.task.name, gold_heads))
        return calibrations

    def dev_figure(self, predictions: Sequence[Record]) -> float:
        """Return the monitored figure of the predictions for dev, or 0 if they have none."""
        return monitored_figure(self.score("dev", predictions), self.monitor) or 0.0

    def best_possible_dev_figure(self) -> float:
        """Return the monitored figure of a perfect model, which its output may hold below 1.

        Raise FactError if not even a perfect model of this kind would have that figure.
        """
        task = self.data.task
        notes = PredictionNotes(gold_heads=self._is_on_gold_heads("dev"))
        perfect = [with_notes(self.family.ceiling(gold, task), notes) for gold in self.data.dev]
        figure = monitored_figure(self.score("dev", perfect), self.monitor)
        if figure is None:
            raise FactError(
                f"--monitor {self.monitor} cannot be computed for this model on {task.name}. "
                "Choose another figure, or leave the option out."
            )
        return figure

    def _scoring_options(self) -> dict[str, Any]:
        return {"normalize": "nearest-word"} if self.config.protocol == "paper" else {}

    def _is_on_gold_heads(self, split: str) -> bool:
        """Return whether the model is given a split's targets.

        It is if it has not learnt to find targets, or if the split could not check them because
        none of its sentences has every target labelled.
        """
        if self.family.needs_gold_heads or not self.data.task.exhaustive:
            return True
        return not any(record.exhaustive for record in self.data.splits()[split])

    def _mark_if_trained_on(self, prediction: Record) -> Record:
        if fingerprint(prediction.text) in self.fingerprints:
            return with_notes(prediction, PredictionNotes(trained_on=True))
        return prediction


def _usual_monitor(projection: str) -> str:
    """Return the F1 that covers all that `projection` reports."""
    coverage = coverage_of(projection)
    if not coverage.sources:
        return "author"
    if not coverage.labels:
        return "source_target"
    return "full" if coverage.chains else "triplet"
