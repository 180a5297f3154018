"""Predicting and scoring a split of the main task, during training and after it."""

from collections.abc import Sequence
from typing import Any

import torch

from fact_eval import AUTHOR_PROJECTIONS, FactError, Record, score
from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Family, PredictOptions, Task, accepted


def on_gold_heads(family: Family, task: Task) -> bool:
    """Whether a task is scored on given targets: the model finds none, or gold lists only some."""
    return family.needs_gold_heads or not task.exhaustive


def predict_split(family: Family, records: Sequence[Record], task: Task) -> list[Record]:
    """Predictions for every record of a split."""
    with torch.inference_mode():
        results = family.predict(records, task, PredictOptions(on_gold_heads(family, task)))
    return accepted(results)


def monitor_name(config: TrainConfig, family: Family, task: Task) -> str:
    """The dev figure that picks the best epoch."""
    if config.monitor != "auto":
        return config.monitor
    if task.projection in AUTHOR_PROJECTIONS:
        return family.monitor(task) or "author"
    usual = {"chains": "full", "opinion": "source_target"}.get(task.projection, "triplet")
    return family.monitor(task) or usual


def figure(scores: dict[str, Any], name: str) -> float | None:
    """One figure of a `fact_eval.score` result, by its name in `--monitor`."""
    if name == "pearson-mae":  # constant predictions have no correlation
        value = None if scores["mae"] is None else (scores["pearson"] or 0.0) - scores["mae"]
    elif name == "macro-f1":
        value = scores["macro_f1"]
    else:
        value = (scores[name] or {}).get("macro_f1" if name == "polarity" else "f1")
    return None if value is None else float(value)


def best_possible(family: Family, gold: Sequence[Record], task: Task, monitor: str) -> float:
    """The monitored figure of a perfect model, which the output format may hold below 1."""
    value = figure(score(gold, [family.ceiling(record, task) for record in gold]), monitor)
    if value is None:
        raise FactError(
            f"--monitor {monitor} cannot be computed for this model on {task.name}. "
            "Choose another, or leave it out."
        )
    return value
