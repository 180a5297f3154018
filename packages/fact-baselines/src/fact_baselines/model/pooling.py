"""Self-attentive span pooling, which makes one state from the states of a span's subwords."""

import torch
from torch import Tensor, nn


class SpanPooling(nn.Module):
    """Scores each subword, takes a softmax over each span, and sums the weighted states."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.score = nn.Linear(size, 1, bias=False)  # The softmax would cancel a bias.

    def forward(self, states: Tensor, owners: Tensor, span_count: int) -> Tensor:
        """Pool `states` [subwords, size] into [spans, size].

        `owners` [subwords] holds the number of each subword's span, or `span_count` for padding.
        The subwords are one flat list, so a long clause does not widen every other span.
        """
        scores = self.score(states).squeeze(-1).float()  # [subwords]
        zeros = scores.new_zeros(span_count + 1)  # The last one collects the padding.
        # A softmax within each span. Subtracting the span's highest score prevents overflow.
        highest = zeros.scatter_reduce(0, owners, scores.detach(), "amax", include_self=False)
        weights = torch.exp(scores - highest[owners])  # [subwords]
        totals = zeros.index_add(0, owners, weights)  # [spans + 1]
        weights = weights / totals.index_select(0, owners)

        pooled: Tensor = scores.new_zeros(span_count + 1, states.shape[1])
        pooled = pooled.index_add(0, owners, states * weights[:, None])  # [spans + 1, size]
        return pooled[:span_count].to(states.dtype)
