"""Losses, each summed over the examples whose answer is known."""

import torch
from torch import Tensor
from torch.nn import functional

from fact_baselines.examples import UNKNOWN

FOCAL_GAMMA = 2.0


def label_loss(logits: Tensor, labels: Tensor, gamma: float = 0.0) -> Tensor:
    """Cross-entropy; with `gamma`, focal loss, which scales each example's by (1 - p) ** gamma."""
    losses = functional.cross_entropy(
        logits.flatten(0, -2).float(), labels.flatten(), ignore_index=UNKNOWN, reduction="none"
    )
    return (losses * torch.expm1(-losses).abs() ** gamma if gamma else losses).sum()


def binary_loss(logits: Tensor, answers: Tensor) -> Tensor:
    """Binary cross-entropy against answers of 0, 1 or UNKNOWN."""
    losses = functional.binary_cross_entropy_with_logits(
        logits.float(), (answers == 1).float(), reduction="none"
    )
    return (losses * (answers != UNKNOWN)).sum()


def score_loss(predicted: Tensor, scores: Tensor, weights: Tensor, beta: float = 1.0) -> Tensor:
    """SmoothL1, weighted example by example."""
    losses = functional.smooth_l1_loss(predicted.float(), scores, reduction="none", beta=beta)
    return (losses * weights).sum()
