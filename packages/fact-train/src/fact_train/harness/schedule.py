"""Which examples make each update, and at what rate. Seed, epoch and step decide both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fact_eval import FactError
from fact_train.harness.config import TrainConfig


@dataclass(frozen=True)
class Stage:
    """A stretch of epochs with one mixture and one sweep of the learning rate."""

    epochs: int
    examples: Sequence[Sequence[Any]]
    weights: Sequence[float]


def stages(config: TrainConfig, examples: Sequence[Sequence[Any]]) -> list[Stage]:
    """The mixture, then the main task alone if `finetune_epochs` asks for it."""
    for name, own, weight in zip(config.data, examples, config.weight, strict=False):
        if not round(weight * len(own)):
            raise FactError(f"--weight {weight} draws no sentence of {name}. Raise it.")
    mixed = Stage(config.epochs, examples, config.weight or [1.0] * len(examples))
    alone = Stage(config.finetune_epochs, examples[:1], [1.0])
    return [mixed, alone] if config.finetune_epochs else [mixed]


def epoch_order(stage: Stage, seed: int, epoch: int) -> list[Any]:
    """An epoch's examples, shuffled. A weight of 2.5 is two full passes and a random half."""
    generator = np.random.default_rng([seed, epoch])
    drawn = []
    for examples, weight in zip(stage.examples, stage.weights, strict=True):
        picks = np.resize(generator.permutation(len(examples)), round(weight * len(examples)))
        drawn += [examples[index] for index in picks.tolist()]
    return [drawn[index] for index in generator.permutation(len(drawn))]


def updates(
    order: Sequence[Any], config: TrainConfig, rank: int = 0, world: int = 1
) -> list[list[Sequence[Any]]]:
    """This process's batches for each update. Every process makes as many updates."""
    size = config.batch_size * config.accumulate * world
    result = []
    for start in range(0, len(order), size):
        share = order[start : start + size][rank::world] or order[start : start + 1]
        cuts = range(0, len(share), config.batch_size)
        result.append([share[cut : cut + config.batch_size] for cut in cuts])
    return result


def learning_rate(config: TrainConfig, done: int, total: int) -> float:
    """The rate for the update after `done` of `total`: a linear rise, then a linear fall."""
    rising = round(config.warmup * total)
    share = (done + 1) / (rising + 1) if done < rising else (total - done) / (total - rising)
    return config.learning_rate * share
