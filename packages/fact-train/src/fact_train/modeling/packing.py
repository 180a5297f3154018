"""Packing: a batch's sequences share a few full rows, so that little work goes to padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# Attention costs grow with a row's width, and the waste at the rows' ends with their number.
ROW_TOKENS = 96
# About the width at which attention costs as much as the rest of a layer.
_ATTENTION_PARITY = 1200


@dataclass(frozen=True)
class TokenGrid:
    """Where each sequence lies in a grid of `rows` by `width` tokens."""

    rows: int
    width: int
    lengths: Sequence[int]
    #: Each sequence's first place in the flattened grid.
    starts: Sequence[int]

    def fill(self, sequences: Sequence[Sequence[int]], padding: int) -> Tensor:
        """The grid that holds `sequences`, and `padding` in every other place."""
        grid = np.full(self.rows * self.width, padding, dtype=np.int64)
        for start, sequence in zip(self.starts, sequences, strict=True):
            grid[start : start + len(sequence)] = sequence
        return torch.from_numpy(grid).view(self.rows, self.width)

    def segments(self) -> Tensor:
        """The grid of each token's sequence number, from 1. Padding is 0."""
        return self.fill([[index] * n for index, n in enumerate(self.lengths, start=1)], 0)

    def positions(self) -> Tensor:
        """The grid of each token's place in its own sequence."""
        return self.fill([range(length) for length in self.lengths], 0)


def round_up(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24...: few shapes, and at most a third wasted."""
    step = 1 << max((size - 1).bit_length() - 2, 0)
    return -(-size // step) * step


def pack(*sides: Sequence[int], fixed_shapes: bool = False) -> list[TokenGrid]:
    """One layout for each side's lengths. An example's input and output share a row number."""
    most = max(1, sum(sides[0]) // max(ROW_TOKENS, *sides[0]))
    if fixed_shapes:
        return _pack_into(round_up(most), sides, round_up)
    # A few long sequences fill some numbers of rows much better than others.
    counts = range(max(1, most - 3), most + 1) if most < 16 else [most]
    return min((_pack_into(rows, sides, int) for rows in counts), key=_cost)


def _cost(layouts: Sequence[TokenGrid]) -> float:
    return sum(grid.rows * grid.width * (1 + grid.width / _ATTENTION_PARITY) for grid in layouts)


def _pack_into(
    rows: int, sides: Sequence[Sequence[int]], widen: Callable[[int], int]
) -> list[TokenGrid]:
    """Longest first, each example goes to the row that it leaves least full."""
    lengths = np.array(sides, dtype=np.int64).T  # [examples, sides]
    shares = lengths / lengths.sum(axis=0)
    used = np.zeros((rows, len(sides)), dtype=np.int64)
    loads = np.zeros(used.shape)
    row_of = np.zeros(len(lengths), dtype=np.int64)
    offsets = np.zeros_like(lengths)
    for example in np.argsort(-shares.sum(axis=1), kind="stable"):
        row = row_of[example] = (loads + shares[example]).max(axis=1).argmin()
        offsets[example] = used[row]
        used[row] += lengths[example]
        loads[row] += shares[example]
    return [
        TokenGrid(rows, width, sides[side], (row_of * width + offsets[:, side]).tolist())
        for side, width in enumerate(map(widen, used.max(axis=0).tolist()))
    ]


def same_segment(queries: Tensor, keys: Tensor) -> Tensor:
    """The attention mask [rows, 1, queries, keys] that keeps packed sequences apart.

    Padding may look anywhere, since fused kernels can give NaN for a query that sees nothing.
    """
    queries = queries[:, None, :, None]
    return (queries == keys[:, None, None, :]) | (queries == 0)


def batches_by_length(lengths: Sequence[int], max_items: int, max_tokens: int) -> list[list[int]]:
    """Indices in batches of similar length, each within both limits once it is padded."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        size = len(batches[-1]) + 1 if batches else max_items + 1
        if size > max_items or size * lengths[index] > max_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches
