"""The dropout and attention that both model families share, and the packing of their batches.

Dropout and attention each have a CPU version that is faster than torch's own. Packing puts several
sequences side by side in one row, so that little work is spent on padding. The mask from
`same_segment` keeps each one from attending to the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

# The width to aim for. Wider rows make attention dearer, and more rows waste more at their ends.
_ROW_TOKENS = 96
# At about this width, attention costs as much as the rest of a layer.
_WIDTH_OF_EQUAL_COST = 1200
# With fewer rows than this, some numbers of rows fill much better than others.
_FEW_ROWS = 16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Return `values` with dropout applied. On the CPU, `rate` is rounded to 256ths."""
    if not training or not rate:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    # Drawing random numbers is the main cost on a CPU, so each 64-bit draw is used as eight bytes.
    count = values.numel()
    draws = torch.empty((count + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    random_bytes = draws.view(torch.uint8)[:count].view(values.shape)
    threshold = round(rate * 256)
    if threshold == 0:
        return values
    # This is 0 for a byte below the threshold and 1 for any other. A comparison would be slower.
    kept = random_bytes.clamp_(threshold - 1, threshold).sub_(threshold - 1)
    return values * kept.to(values.dtype).mul_(256 / (256 - threshold))


def mask_bias(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the attention bias that is 0 where `allowed` is true, and very negative elsewhere."""
    bias = torch.zeros(allowed.shape, dtype=dtype, device=allowed.device)
    return bias.masked_fill_(~allowed, -1e9)


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, rate: float = 0.0
) -> Tensor:
    """Return scaled dot-product attention, with dropout at `rate` on its weights.

    `query`, `key`, `value` and the result have the shape [rows, heads, tokens, head size].
    """
    bias = bias.to(query.dtype)
    if query.device.type != "cpu":
        # cuDNN's kernel is left out. It plans anew for every shape, which costs more than it saves.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return functional.scaled_dot_product_attention(
                query, key, value, bias, dropout_p=rate, scale=scale
            )
    if query.dtype == torch.float32 and torch.is_inference_mode_enabled() and not rate:
        return functional.scaled_dot_product_attention(query, key, value, bias, scale=scale)
    # torch's CPU kernel has no dropout and no gradient for a bias, and is slow in bf16.
    scores = torch.add(bias, query @ key.transpose(-1, -2), alpha=scale)
    return dropout(scores.softmax(-1), rate, training=True) @ value


@dataclass(frozen=True)
class TokenGrid:
    """The places of a batch's sequences in a grid of `rows` by `width` tokens."""

    rows: int
    width: int
    lengths: Sequence[int]
    #: The place of each sequence's first token, counted row by row through the whole grid.
    starts: Sequence[int]

    def fill(self, sequences: Sequence[Sequence[int]], padding: int) -> Tensor:
        """Return the grid with `sequences` in their places, and `padding` everywhere else."""
        grid = np.full(self.rows * self.width, padding, dtype=np.int64)
        for start, sequence in zip(self.starts, sequences, strict=True):
            grid[start : start + len(sequence)] = sequence
        return torch.from_numpy(grid).view(self.rows, self.width)

    def segments(self) -> Tensor:
        """Return the grid with the number of each token's sequence, from 1. Padding gets 0."""
        numbers = [[number] * length for number, length in enumerate(self.lengths, start=1)]
        return self.fill(numbers, 0)

    def positions(self) -> Tensor:
        """Return the grid with each token's position in its own sequence."""
        return self.fill([range(length) for length in self.lengths], 0)


def round_up(size: int) -> int:
    """Return the first of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on that is at least `size`.

    Rounding in this way gives few different shapes, and wastes at most a third.
    """
    step: int = 2 ** max((size - 1).bit_length() - 2, 0)
    return (size + step - 1) // step * step


def pack(*sides: Sequence[int], fixed_shapes: bool = False) -> list[TokenGrid]:
    """Return one grid for each side of a batch, given the lengths of that side's sequences.

    An encoder has one side, and T5 has two: inputs and outputs. An example is in the same row of
    every grid. With `fixed_shapes`, the grids take one of a few shapes, as a CUDA graph needs.
    """
    input_lengths = sides[0]
    width = max(_ROW_TOKENS, *input_lengths)
    rows = max(1, sum(input_lengths) // width)
    if fixed_shapes:
        return _pack_into(round_up(rows), sides, fixed_shapes=True)
    fewest_rows = max(1, rows - 3) if rows < _FEW_ROWS else rows
    candidates = [_pack_into(count, sides) for count in range(fewest_rows, rows + 1)]
    return min(candidates, key=_cost)


def _cost(grids: Sequence[TokenGrid]) -> float:
    """Estimate the work of one layer on these grids."""
    return sum(grid.rows * grid.width * (1 + grid.width / _WIDTH_OF_EQUAL_COST) for grid in grids)


def _pack_into(
    rows: int, sides: Sequence[Sequence[int]], fixed_shapes: bool = False
) -> list[TokenGrid]:
    """Place the examples, longest first, each in the row that is least full after taking it."""
    lengths = np.array(sides, dtype=np.int64).T  # [examples, sides]
    # Fullness is measured as a share of each side's tokens, so that the sides count equally.
    shares = lengths / lengths.sum(axis=0)
    fullness = np.zeros((rows, len(sides)))
    tokens_in_row = np.zeros((rows, len(sides)), dtype=np.int64)
    row_of_example = np.zeros(len(lengths), dtype=np.int64)
    columns = np.zeros_like(lengths)  # [examples, sides]
    for example in np.argsort(-shares.sum(axis=1), kind="stable"):
        row = (fullness + shares[example]).max(axis=1).argmin()
        row_of_example[example] = row
        columns[example] = tokens_in_row[row]
        tokens_in_row[row] += lengths[example]
        fullness[row] += shares[example]

    grids = []
    for side, longest_row in enumerate(tokens_in_row.max(axis=0).tolist()):
        width = round_up(longest_row) if fixed_shapes else longest_row
        starts = row_of_example * width + columns[:, side]
        grids.append(TokenGrid(rows, width, sides[side], starts.tolist()))
    return grids


def same_segment(queries: Tensor, keys: Tensor) -> Tensor:
    """Return the attention mask [rows, 1, queries, keys] that keeps packed sequences apart.

    Both arguments come from `TokenGrid.segments`. Padding may attend to anything, because fused
    kernels can give NaN for a query that attends to nothing.
    """
    queries = queries[:, None, :, None]
    return (queries == keys[:, None, None, :]) | (queries == 0)


def batches_by_length(lengths: Sequence[int], max_items: int, max_tokens: int) -> list[list[int]]:
    """Group the indices of `lengths` into batches of similar length, shortest first.

    A batch has at most `max_items` items and, with its padding, at most `max_tokens` tokens. An
    item that is longer than `max_tokens` gets a batch of its own.
    """
    batches = []
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: lengths[index]):
        size_with_item = len(batch) + 1
        fits = size_with_item <= max_items and size_with_item * lengths[index] <= max_tokens
        if batch and not fits:
            batches.append(batch)
            batch = []
        batch.append(index)
    if batch:
        batches.append(batch)
    return batches
