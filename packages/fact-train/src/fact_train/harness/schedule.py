"""Decide which examples make each update, and at what learning rate.

Both depend only on the seed, the epoch and the number of the update. So a resumed run sees the
same batches as an unbroken one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fact_eval import FactError
from fact_train.harness.config import TrainConfig


@dataclass(frozen=True)
class Stage:
    """A number of epochs on one mixture of tasks. The learning rate rises and falls once in it."""

    epochs: int
    #: The training examples of each task.
    examples: Sequence[Sequence[Any]]
    #: How many passes an epoch makes over each task.
    weights: Sequence[float]


def stages(config: TrainConfig, examples: Sequence[Sequence[Any]]) -> list[Stage]:
    """Return the stage with all tasks and, with `finetune_epochs`, one with the first alone."""
    for name, task_examples, weight in zip(config.data, examples, config.weights, strict=True):
        if round(weight * len(task_examples)) == 0:
            raise FactError(f"--weight {weight} draws no sentence of {name}. Give a higher weight.")
    planned = [Stage(config.epochs, examples, config.weights)]
    if config.finetune_epochs:
        planned.append(Stage(config.finetune_epochs, examples[:1], [1.0]))
    return planned


def epoch_order(stage: Stage, seed: int, epoch: int) -> list[Any]:
    """Return an epoch's examples, shuffled. A weight of 2.5 is two passes and a random half."""
    generator = np.random.default_rng([seed, epoch])
    drawn = []
    for examples, weight in zip(stage.examples, stage.weights, strict=True):
        shuffled = generator.permutation(len(examples))
        repeated = np.resize(shuffled, round(weight * len(examples)))
        drawn += [examples[index] for index in repeated.tolist()]
    return [drawn[index] for index in generator.permutation(len(drawn))]


def updates(
    order: Sequence[Any], config: TrainConfig, rank: int = 0, processes: int = 1
) -> list[list[Sequence[Any]]]:
    """Cut an epoch's examples into updates, and return the batches of process `rank` in each."""
    update_size = config.batch_size * config.accumulate * processes
    batches_of_updates = []
    for start in range(0, len(order), update_size):
        update = order[start : start + update_size]
        share = update[rank::processes]
        if not share:  # DDP waits for every process, so none may skip the short last update.
            share = update[:1]
        cuts = range(0, len(share), config.batch_size)
        batches_of_updates.append([share[cut : cut + config.batch_size] for cut in cuts])
    return batches_of_updates


def learning_rate(config: TrainConfig, done: int, total: int) -> float:
    """Return the rate after `done` of `total` updates. It rises and then falls, linearly."""
    warmup_updates = round(config.warmup * total)
    if done < warmup_updates:
        share_of_peak = (done + 1) / (warmup_updates + 1)
    else:
        share_of_peak = (total - done) / (total - warmup_updates)
    return config.learning_rate * share_of_peak
