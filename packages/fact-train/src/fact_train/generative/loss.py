"""Cross-entropy over a large vocabulary, in a third of torch's passes over the logits."""

from typing import Any

import torch
from torch import Tensor

IGNORED = -100


class _CrossEntropy(torch.autograd.Function):
    """The softmax is turned into its own gradient in place, in the logits' type."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        counted = (labels != IGNORED).float()[:, None]
        weights, gold = counted / counted.sum(), labels.clamp(min=0)[:, None]
        gradient = logits.softmax(-1)
        likelihood = gradient.gather(1, gold).float().clamp(min=torch.finfo(torch.float32).tiny)
        # Near 1, bf16 rounds p - 1 to nothing. The sum of the other probabilities keeps it.
        gradient.scatter_(1, gold, 0.0)
        gradient.scatter_(1, gold, -gradient.sum(-1, keepdim=True).to(gradient.dtype))
        ctx.save_for_backward(gradient, weights)
        return -(likelihood.log() * weights).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        gradient, weights = ctx.saved_tensors
        return gradient.mul_((weights * upstream).to(gradient.dtype)), None


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean loss of [tokens, vocabulary] logits, over the labels that are not `IGNORED`."""
    loss: Tensor = _CrossEntropy.apply(logits, labels)  # type: ignore[no-untyped-call]
    return loss
