"""The losses. Each is a sum over the examples whose right answer is known."""

import torch
from torch import Tensor
from torch.nn import functional

from fact_baselines.examples import UNKNOWN

FOCAL_GAMMA = 2.0


def label_loss(logits: Tensor, labels: Tensor, gamma: float = 0.0) -> Tensor:
    """Return the cross-entropy, or with `gamma` the focal loss.

    Focal loss multiplies each example's cross-entropy by (1 - p) ** gamma, where p is the
    probability that the model gives the right label.
    """
    losses = functional.cross_entropy(
        logits.flatten(0, -2).float(), labels.flatten(), ignore_index=UNKNOWN, reduction="none"
    )
    if gamma:
        one_minus_p = torch.expm1(-losses).abs()
        losses = losses * one_minus_p**gamma
    return losses.sum()


def binary_loss(logits: Tensor, answers: Tensor) -> Tensor:
    """Return the binary cross-entropy against answers that are 0, 1 or UNKNOWN."""
    losses = functional.binary_cross_entropy_with_logits(
        logits.float(), (answers == 1).float(), reduction="none"
    )
    return (losses * (answers != UNKNOWN)).sum()


def score_loss(predicted: Tensor, scores: Tensor, weights: Tensor, beta: float = 1.0) -> Tensor:
    """Return the SmoothL1 loss, with each example's loss multiplied by its weight."""
    losses = functional.smooth_l1_loss(predicted.float(), scores, reduction="none", beta=beta)
    return (losses * weights).sum()
