"""Self-attentive span pooling."""

import torch
from torch import Tensor, nn


class SpanPooling(nn.Module):
    """A learned score for each subword, a softmax over the span, and the weighted sum."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Linear(size, 1, bias=False)  # a softmax would cancel a bias

    def forward(self, states: Tensor, owners: Tensor, spans: int) -> Tensor:
        """Pool `states` [subwords, size] into [spans, size].

        `owners` [subwords] holds each subword's span, or `spans` for padding. With flat lists
        one long clause costs its own length, and does not widen every other span.
        """
        scores = self.score(states).squeeze(-1).float()  # [subwords]
        zeros = scores.new_zeros(spans + 1)
        peaks = zeros.scatter_reduce(0, owners, scores.detach(), "amax", include_self=False)
        weights = torch.exp(scores - peaks[owners])
        weights = weights / zeros.index_add(0, owners, weights).index_select(0, owners)
        pooled = scores.new_zeros(spans + 1, states.shape[1])  # [spans + 1, size]
        summed: Tensor = pooled.index_add(0, owners, states * weights[:, None])
        return summed[:spans].to(states.dtype)
