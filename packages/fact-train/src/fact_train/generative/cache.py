"""Keys and values for decoding, and attention to them from any tokens of any rows.

Both of attention's products are weighted sums of a table's rows, which `embedding_bag` computes
in place. So finished rows cost nothing, and a row may be fed several tokens without padding.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Lookup:
    """Where a pass's tokens read in a cache. It is the same for every layer."""

    rows: Tensor  # [tokens]
    bias: Tensor  # [tokens, heads or 1, length]
    key_rows: Tensor  # [tokens * heads, size]
    value_rows: Tensor  # [tokens * heads, length]

    @classmethod
    def of(cls, rows: Tensor, bias: Tensor, config: Any) -> "Lookup":
        heads, size, length = config.num_heads, config.d_kv, bias.shape[-1]
        keys = torch.arange(heads * size, device=rows.device)
        values = torch.arange(length * heads, device=rows.device).view(length, heads).T.flatten()
        key_rows = (rows[:, None] * len(keys) + keys).view(-1, size)
        return cls(rows, bias, key_rows, (rows[:, None] * len(values) + values).view(-1, length))


@dataclass(frozen=True)
class Cache:
    """One attention module's keys and values."""

    keys: Tensor  # [rows, heads * size, length]
    values: Tensor  # [rows, length, heads * size]

    @classmethod
    def zeros(cls, like: Tensor, rows: int, width: int, length: int) -> "Cache":
        return cls(like.new_zeros(rows, width, length), like.new_zeros(rows, length, width))

    def fill(self, rows: Tensor, keys: Tensor, values: Tensor) -> None:
        """Write the start of whole rows, from projections [rows, tokens, heads * size]."""
        self.keys[:, :, : keys.shape[1]].index_copy_(0, rows, keys.transpose(1, 2).contiguous())
        self.values[:, : values.shape[1]].index_copy_(0, rows, values)

    def of_rows(self, rows: Tensor) -> "Cache":
        return Cache(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def grown(self, length: int) -> "Cache":
        """The same, with room for `length` tokens."""
        more = length - self.values.shape[1]
        return Cache(
            functional.pad(self.keys, (0, more)), functional.pad(self.values, (0, 0, 0, more))
        )

    def write(self, rows: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        """Write single tokens."""
        self.keys[rows, :, positions] = keys
        self.values.flatten(0, 1).index_copy_(0, rows * self.values.shape[1] + positions, values)

    def attend(self, queries: Tensor, lookup: Lookup) -> Tensor:
        """[tokens, heads * size] in, and out."""
        size, length = lookup.key_rows.shape[1], self.keys.shape[2]
        scores = _weighted_rows(self.keys.view(-1, length), lookup.key_rows, queries)
        weights = scores.view(len(queries), -1, length).add_(lookup.bias).softmax(-1)
        return _weighted_rows(self.values.view(-1, size), lookup.value_rows, weights).view_as(
            queries
        )


def _weighted_rows(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    return functional.embedding_bag(
        rows, table, mode="sum", per_sample_weights=weights.view_as(rows)
    )
