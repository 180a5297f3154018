"""The network's work in prediction: one pass of T5's encoder, and one pass of its decoder.

A pass of the decoder takes a flat list of tokens, each with its own row and position. So a
finished sentence costs nothing, and a sentence can be fed several tokens without padding the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn import functional

from fact_train.generative.t5 import T5
from fact_train.modeling.int8 import apply_each
from fact_train.modeling.layers import batches_by_length, mask_bias

#: A CPU encodes fastest in parts this small, whose states stay in its cache.
_TOKENS_PER_CPU_PART = 1024
#: Matrix products are compiled for each number of tokens, so a feed is padded to a multiple.
_FEED_MULTIPLE = 4
#: The output tokens that a group first has room for. The room doubles when it runs out.
_FIRST_CAPACITY = 16

Integers = NDArray[np.int64]


class Feed(NamedTuple):
    """One group's tokens in one pass of the decoder. Every row that is not finished has some."""

    caches: "GroupCaches"
    #: A line of three numbers for each token: its id, its row, and its position in the output.
    tokens: Integers
    #: The index in `tokens` of each row's last token, which is the one whose successor is scored.
    last_tokens: Integers


class AllowedTokens(NamedTuple):
    """The tokens that each row allows next, as one flat list, and how many each row has in it."""

    ids: Integers
    counts: Integers


class NextTokens(NamedTuple):
    """Each row's best token. If only some are allowed, also their probabilities."""

    best: Tensor  # [rows]
    probabilities: Tensor | None = None  # [rows, most allowed tokens], padded with 0


def encoder_pass(t5: T5, inputs: Sequence[Sequence[int]]) -> "GroupCaches":
    """Encode a group of inputs of similar length, and return the caches to decode them with."""
    lengths = [len(ids) for ids in inputs]
    caches = GroupCaches(t5, lengths)
    part_tokens = _TOKENS_PER_CPU_PART if caches.device.type == "cpu" else caches.input_tokens
    for rows in batches_by_length(lengths, len(lengths), part_tokens):
        caches.encode([inputs[row] for row in rows], rows)
    return caches


def decoder_pass(t5: T5, feeds: Sequence[Feed], allowed: AllowedTokens | None) -> NextTokens:
    """Feed all the tokens to the decoder, and choose the next token of each row."""
    steps = [feed.caches.next_step(feed.tokens) for feed in feeds]
    sizes = [len(step.ids) for step in steps]

    def attend_to_output(module: Any, states: Tensor) -> Tensor:
        projected = apply_each([module.q, module.k, module.v], states)
        queries, keys, values = (each.split_with_sizes(sizes) for each in projected)
        attended = []
        for index, step in enumerate(steps):
            cache = step.caches.of_output[module]
            cache.write(step, keys[index], values[index])
            attended.append(cache.attend(queries[index], step.output_lookup))
        return torch.cat(attended)

    def attend_to_input(module: Any, states: Tensor) -> Tensor:
        attended = []
        for step, queries in zip(steps, module.q(states).split_with_sizes(sizes), strict=True):
            attended.append(step.caches.of_input[module].attend(queries, step.input_lookup))
        return torch.cat(attended)

    embedded = t5.model.shared(torch.cat([step.ids for step in steps]))
    states = t5.stack(t5.model.decoder, embedded, attend_to_output, attend_to_input)
    last_states = [
        part[_as_tensor(feed.last_tokens, part.device)]
        for feed, part in zip(feeds, states.split(sizes), strict=True)
    ]
    states = t5.scaled(torch.cat(last_states))
    if allowed is None:
        return NextTokens(t5.model.lm_head(states).argmax(-1))
    return _choose_among(allowed, states, t5.model.lm_head.weight)


def _choose_among(allowed: AllowedTokens, states: Tensor, output_weights: Tensor) -> NextTokens:
    """Choose each row's best allowed token, without computing the logit of any other token."""
    ids = _as_tensor(allowed.ids, states.device)
    starts = allowed.counts.cumsum() - allowed.counts
    row_of_id = np.repeat(np.arange(len(states)), allowed.counts)
    rows = _as_tensor(row_of_id, states.device)
    columns = _as_tensor(np.arange(len(ids)) - starts[row_of_id], states.device)
    products = output_weights.index_select(0, ids).mul_(states.index_select(0, rows))
    shape = (len(states), int(allowed.counts.max()))
    logits = torch.full(shape, -torch.inf, device=states.device)
    logits[rows, columns] = products.sum(-1, dtype=torch.float32)
    best = ids[_as_tensor(starts, states.device) + logits.argmax(-1)]
    return NextTokens(best, logits.softmax(-1))


def _as_tensor(values: ArrayLike, device: torch.device) -> Tensor:
    """Return whole numbers as a tensor. numpy reads lists several times faster than torch does."""
    return torch.from_numpy(np.asarray(values, dtype=np.int64)).to(device)


class GroupCaches:
    """The keys and values that the decoder attends to, for a group with one input in each row."""

    def __init__(self, t5: T5, lengths: Sequence[int]) -> None:
        self.t5 = t5
        self.device = t5.model.shared.weight.device
        places = torch.arange(max(lengths), device=self.device)
        self.is_token = places < self._tensor(lengths)[:, None]  # [rows, longest input]
        #: How many input tokens the caches hold, padding included.
        self.input_tokens = self.is_token.numel()
        self.input_bias = mask_bias(self.is_token[:, None], t5.dtype)
        #: Each row's place in the caches. Finished rows are dropped whenever the caches grow.
        self.cache_rows = torch.arange(len(lengths), device=self.device)

        #: A cache for each of the decoder's attention modules.
        self.of_input: dict[Any, _Cache] = {}
        self.of_output: dict[Any, _Cache] = {}
        for block in t5.model.decoder.block:
            self_attention, cross_attention, _ = block.layer
            self.of_output[self_attention.SelfAttention] = self._empty_cache(_FIRST_CAPACITY)
            self.of_input[cross_attention.EncDecAttention] = self._empty_cache(max(lengths))
        self.output_bias = self._output_bias(_FIRST_CAPACITY)

    def encode(self, inputs: Sequence[Sequence[int]], row_numbers: Sequence[int]) -> None:
        """Encode some of the group's inputs, and fill their rows of the input caches.

        The states are a flat list of tokens. Only attention sees them as padded rows.
        """
        t5, rows = self.t5, self._tensor(row_numbers)
        is_token = self.is_token[rows, : max(map(len, inputs))]
        bias = t5.encoder_bias(is_token)
        place_of_token = is_token.flatten().nonzero().flatten()
        token_at_place = is_token.flatten().cumsum(0) - 1  # Padding repeats a row's last token.

        def project_into_rows(layers: Sequence[Any], states: Tensor) -> list[Tensor]:
            padded = [each.index_select(0, token_at_place) for each in apply_each(layers, states)]
            return [each.view(*is_token.shape, -1) for each in padded]

        def attend_within_input(module: Any, states: Tensor) -> Tensor:
            attended = t5.attend(project_into_rows([module.q, module.k, module.v], states), bias)
            return attended.flatten(0, 1).index_select(0, place_of_token)

        embedded = t5.model.shared(self._tensor(list(chain.from_iterable(inputs))))
        states = t5.stack(t5.model.encoder, embedded, attend_within_input)
        for module, cache in self.of_input.items():
            cache.fill(rows, *project_into_rows([module.k, module.v], states))

    def next_step(self, tokens: Integers) -> "_Step":
        """Make room for the tokens of a `Feed`, and return where they read and write."""
        _, fed_rows, fed_positions = tokens.T
        length, capacity = int(fed_positions.max()) + 1, len(self.output_bias)
        if length > capacity:
            self._keep_rows(self._tensor(np.unique(fed_rows)))
            self._make_room(max(length, 2 * capacity))
        # Feeding the last token again changes nothing, so it serves as padding.
        padding = tokens[-1:].repeat(-len(tokens) % _FEED_MULTIPLE, axis=0)
        ids, rows, positions = self._tensor(np.concatenate([tokens, padding])).T
        config, cache_rows = self.t5.model.config, self.cache_rows[rows]
        return _Step(
            self,
            ids,
            positions,
            places=cache_rows * len(self.output_bias) + positions,
            output_lookup=_Lookup.of(cache_rows, self.output_bias[positions], config),
            input_lookup=_Lookup.of(cache_rows, self.input_bias[rows], config),
        )

    def _tensor(self, values: ArrayLike) -> Tensor:
        return _as_tensor(values, self.device)

    def _empty_cache(self, length: int) -> "_Cache":
        config = self.t5.model.config
        rows, width = len(self.cache_rows), config.num_heads * config.d_kv
        keys = torch.zeros(rows, width, length, dtype=self.t5.cache_dtype, device=self.device)
        return _Cache(keys, values=keys.new_zeros(rows, length, width))

    def _keep_rows(self, live: Tensor) -> None:
        for caches in (self.of_input, self.of_output):
            for module, cache in caches.items():
                caches[module] = cache.of_rows(self.cache_rows[live])
        self.cache_rows[live] = torch.arange(len(live), device=self.device)
        self.input_tokens = len(live) * self.input_bias.shape[-1]

    def _make_room(self, capacity: int) -> None:
        """Grow the output caches, and their attention bias, to `capacity` tokens."""
        for module, cache in self.of_output.items():
            self.of_output[module] = cache.grown(capacity)
        self.output_bias = self._output_bias(capacity)

    def _output_bias(self, capacity: int) -> Tensor:
        """Return the self-attention bias, with the shape [position, heads, capacity]."""
        causal = torch.ones(capacity, capacity, dtype=torch.bool, device=self.device).tril()
        bias = self.t5.position_bias(self.t5.model.decoder, capacity)[0]
        return (bias + mask_bias(causal, self.t5.dtype)).transpose(0, 1)


@dataclass(frozen=True)
class _Step:
    """A feed on the device, padded."""

    caches: GroupCaches
    ids: Tensor
    positions: Tensor
    #: Each token's place among all the rows and positions of an output cache.
    places: Tensor
    output_lookup: "_Lookup"
    input_lookup: "_Lookup"


@dataclass(frozen=True)
class _Lookup:
    """Where the tokens of a feed read in a cache. It is the same for every layer."""

    rows: Tensor  # [tokens]
    bias: Tensor  # [tokens, heads or 1, length]
    key_indices: Tensor  # [tokens * heads, head size]
    value_indices: Tensor  # [tokens * heads, length]

    @classmethod
    def of(cls, rows: Tensor, bias: Tensor, config: Any) -> Self:
        """Return the look-up for tokens that belong to these `rows` of a cache."""
        heads, size, length = config.num_heads, config.d_kv, bias.shape[-1]
        keys_in_row = torch.arange(heads * size, device=rows.device)
        values_in_row = torch.arange(length * heads, device=rows.device)
        values_in_row = values_in_row.view(length, heads).T.flatten()  # Ordered by head.
        key_indices = rows[:, None] * len(keys_in_row) + keys_in_row
        value_indices = rows[:, None] * len(values_in_row) + values_in_row
        return cls(rows, bias, key_indices.view(-1, size), value_indices.view(-1, length))


@dataclass(frozen=True)
class _Cache:
    """One attention module's keys and values, for the rows of one group."""

    keys: Tensor  # [rows, heads * head size, length]
    values: Tensor  # [rows, length, heads * head size]

    def fill(self, rows: Tensor, keys: Tensor, values: Tensor) -> None:
        """Write the start of whole rows, from tensors of [rows, tokens, heads * head size]."""
        keys, values = keys.to(self.keys.dtype), values.to(self.values.dtype)
        self.keys[:, :, : keys.shape[1]].index_copy_(0, rows, keys.transpose(1, 2).contiguous())
        self.values[:, : values.shape[1]].index_copy_(0, rows, values)

    def write(self, step: _Step, keys: Tensor, values: Tensor) -> None:
        """Write the tokens of a step, each at its own row and position."""
        self.keys[step.output_lookup.rows, :, step.positions] = keys.to(self.keys.dtype)
        self.values.flatten(0, 1).index_copy_(0, step.places, values.to(self.values.dtype))

    def of_rows(self, rows: Tensor) -> "_Cache":
        """Return a cache that has only these rows."""
        return _Cache(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def grown(self, length: int) -> "_Cache":
        """Return a copy with room for `length` tokens."""
        more = length - self.values.shape[1]
        keys = functional.pad(self.keys, (0, more))
        return _Cache(keys, functional.pad(self.values, (0, 0, 0, more)))

    def attend(self, queries: Tensor, lookup: _Lookup) -> Tensor:
        """Return attention's result for `queries`. Both are [tokens, heads * head size].

        Each of attention's two products is a weighted sum of some rows of a table. `embedding_bag`
        computes such sums in place, so no token needs a copy of its row's keys and values.
        """
        size, length = lookup.key_indices.shape[1], self.keys.shape[2]
        scores = _weighted_sums(self.keys.view(-1, length), lookup.key_indices, queries)
        weights = scores.view(len(queries), -1, length).add_(lookup.bias).softmax(-1)
        attended = _weighted_sums(self.values.view(-1, size), lookup.value_indices, weights)
        return attended.view_as(queries)


def _weighted_sums(table: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """Return, for each row of `indices`, the weighted sum of the rows of `table` that it lists."""
    factors = weights.to(table.dtype).reshape(indices.shape)
    sums = functional.embedding_bag(indices, table, mode="sum", per_sample_weights=factors)
    return sums.to(weights.dtype)
