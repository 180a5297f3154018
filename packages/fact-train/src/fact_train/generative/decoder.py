"""Answers the queries of many searches at once with T5's decoder.

Sentences of similar length are encoded together as a group. Each pass of the decoder then feeds
exactly the tokens that the live searches of all groups ask for. A finished sentence costs
nothing, and a sentence can be fed several tokens without padding the others.
"""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fact_train.generative.search import DecoderQuery, OutputSearch, Result
from fact_train.generative.t5 import T5
from fact_train.modeling.layers import mask_bias
from fact_train.modeling.packing import batches_by_length

#: The input tokens held for each row, on average. A group of longer inputs has fewer rows.
_TOKENS_PER_ROW = 64
#: A CPU encodes fastest in parts this small, whose states stay in its cache.
_TOKENS_PER_CPU_PART = 1024
#: Matrix products are compiled for each number of tokens, so a feed is padded to a multiple.
_FEED_MULTIPLE = 4
#: The output tokens that a group first has room for. The room doubles when it runs out.
_FIRST_CAPACITY = 16


def run_searches(
    t5: T5, inputs: Sequence[Sequence[int]], searches: Sequence[OutputSearch[Result]], rows: int
) -> list[Result]:
    """Run each search on its input, with up to `rows` of them in a pass, and return the results.

    A new group joins when others have finished, the longest inputs first. So no pass runs nearly
    empty for the sake of a few long outputs.
    """
    results: dict[int, Result] = {}

    def resume(group: _Group, row: int, answer: Any) -> None:
        index = group.members[row]
        try:
            group.queries[row] = searches[index].send(answer)
        except StopIteration as stop:
            results[index] = stop.value
            group.queries.pop(row, None)

    group_size = (rows + 1) // 2
    lengths = [len(ids) for ids in inputs]
    waiting = batches_by_length(lengths, group_size, group_size * _TOKENS_PER_ROW)
    groups: list[_Group] = []
    with _garbage_collection_paused():
        while waiting or groups:
            if waiting and _has_room(groups, len(waiting[-1]), rows):
                joining = _Group(t5, inputs, waiting.pop())
                groups.append(joining)
                for row in range(len(joining.members)):
                    resume(joining, row, None)
            else:
                asking = [(group, row) for group in groups for row in group.queries]
                for (group, row), answer in zip(asking, _answer_queries(t5, groups), strict=True):
                    resume(group, row, answer)
            groups = [group for group in groups if group.queries]
    return [results[index] for index in range(len(searches))]


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Pause the collector, which the searches' many small objects would set off again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def _has_room(groups: Sequence["_Group"], joining: int, rows: int) -> bool:
    """Return whether a pass has room for `joining` more rows, and the caches for more inputs."""
    live_rows = sum(len(group.queries) for group in groups)
    input_tokens = sum(group.input_tokens for group in groups)
    return live_rows + joining <= rows and input_tokens <= rows * _TOKENS_PER_ROW


def _answer_queries(t5: T5, groups: Sequence["_Group"]) -> list[Sequence[float]]:
    """Feed every query's tokens to the decoder in one pass, and return each query's answer."""
    feeds = [group.next_feed() for group in groups]
    sizes = [len(feed.tokens) for feed in feeds]

    def attend_to_output(module: Any, states: Tensor) -> Tensor:
        queries = module.q(states).split(sizes)
        keys = module.k(states).split(sizes)
        values = module.v(states).split(sizes)
        attended = []
        for index, feed in enumerate(feeds):
            cache = feed.group.output_caches[module]
            cache.write(feed.output_lookup.rows, feed.positions, keys[index], values[index])
            attended.append(cache.attend(queries[index], feed.output_lookup))
        return torch.cat(attended)

    def attend_to_input(module: Any, states: Tensor) -> Tensor:
        attended = []
        for feed, queries in zip(feeds, module.q(states).split(sizes), strict=True):
            attended.append(feed.group.input_caches[module].attend(queries, feed.input_lookup))
        return torch.cat(attended)

    embedded = t5.model.shared(torch.cat([feed.tokens for feed in feeds]))
    states = t5.stack(t5.model.decoder, embedded, attend_to_output, attend_to_input)
    last_states = [
        part[feed.last_tokens] for feed, part in zip(feeds, states.split(sizes), strict=True)
    ]
    queries = [query for group in groups for query in group.queries.values()]
    return _score_next_tokens(t5, t5.scaled(torch.cat(last_states)), queries)


def _score_next_tokens(
    t5: T5, states: Tensor, queries: Sequence[DecoderQuery]
) -> list[Sequence[float]]:
    """Return the logits of the tokens that each query allows, without computing any others.

    The queries are either all grounded or all free. A free query gets its best token's id.
    """
    if queries[0].allowed is None:
        return list(t5.model.lm_head(states).argmax(-1, keepdim=True).tolist())
    tokens: list[int] = []
    sizes = []
    for query in queries:
        tokens += query.allowed or ()
        sizes.append(len(query.allowed or ()))
    query_of_token = np.repeat(np.arange(len(sizes)), sizes)
    weights = t5.model.lm_head.weight.index_select(0, _as_tensor(tokens, states.device))
    products = weights.mul_(states.index_select(0, _as_tensor(query_of_token, states.device)))
    logits = products.sum(-1, dtype=torch.float32).tolist()
    return [logits[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _as_tensor(values: Any, device: torch.device) -> Tensor:
    """Return whole numbers as a tensor. numpy reads lists several times faster than torch does."""
    return torch.from_numpy(np.array(values, dtype=np.int64)).to(device)


class _Group:
    """The inputs with the indices `members`, one in each row, and their caches.

    A row is live while `queries` holds its search's latest query.
    """

    def __init__(self, t5: T5, inputs: Sequence[Sequence[int]], members: Sequence[int]) -> None:
        self.t5 = t5
        self.members = members
        self.queries: dict[int, DecoderQuery] = {}
        self.device = t5.model.shared.weight.device
        lengths = [len(inputs[member]) for member in members]
        places = torch.arange(max(lengths), device=self.device)
        is_token = places < self._tensor(lengths)[:, None]  # [rows, longest input]
        self.input_tokens = is_token.numel()
        self.input_bias = mask_bias(is_token[:, None], t5.dtype)
        #: Each row's place in the caches. Finished rows are dropped whenever the caches grow.
        self.cache_rows = torch.arange(len(members), device=self.device)

        #: A cache for each of the decoder's attention modules.
        self.input_caches: dict[Any, _Cache] = {}
        self.output_caches: dict[Any, _Cache] = {}
        for block in t5.model.decoder.block:
            self_attention, cross_attention, _ = block.layer
            self.output_caches[self_attention.SelfAttention] = self._empty_cache(0)
            self.input_caches[cross_attention.EncDecAttention] = self._empty_cache(max(lengths))

        part_tokens = _TOKENS_PER_CPU_PART if self.device.type == "cpu" else self.input_tokens
        for part in batches_by_length(lengths, len(lengths), part_tokens):
            self._encode([inputs[members[row]] for row in part], self._tensor(part), is_token)
        self._make_room(_FIRST_CAPACITY)

    def next_feed(self) -> "_Feed":
        """Return the tokens that the live rows ask to be fed, and make room for them."""
        fed = [
            (token, row, position)
            for row, query in self.queries.items()
            for position, token in enumerate(query.tokens, query.position)
        ]
        length = max(position for _, _, position in fed) + 1
        capacity = len(self.output_bias)
        if length > capacity:
            self._drop_finished_rows()
            self._make_room(max(length, 2 * capacity))
        # Feeding the last token again changes nothing, so it serves as padding.
        padding = [fed[-1]] * (-len(fed) % _FEED_MULTIPLE)
        tokens, rows, positions = self._tensor(fed + padding).T
        ends = accumulate(len(query.tokens) for query in self.queries.values())
        config, cache_rows = self.t5.model.config, self.cache_rows[rows]
        return _Feed(
            self,
            tokens,
            positions,
            last_tokens=self._tensor(list(ends)) - 1,
            output_lookup=_Lookup.of(cache_rows, self.output_bias[positions], config),
            input_lookup=_Lookup.of(cache_rows, self.input_bias[rows], config),
        )

    def _tensor(self, values: Any) -> Tensor:
        return _as_tensor(values, self.device)

    def _empty_cache(self, length: int) -> "_Cache":
        config = self.t5.model.config
        rows, width = len(self.members), config.num_heads * config.d_kv
        zeros = self.input_bias.new_zeros
        return _Cache(keys=zeros(rows, width, length), values=zeros(rows, length, width))

    def _encode(self, inputs: Sequence[Sequence[int]], rows: Tensor, is_token: Tensor) -> None:
        """Encode inputs of similar length, and fill their `rows` of the input caches."""
        width = max(map(len, inputs))
        padded = self._tensor([list(ids) + [0] * (width - len(ids)) for ids in inputs])
        states = self.t5.encode(self.t5.model.shared(padded), is_token[rows, :width])
        for module, cache in self.input_caches.items():
            cache.fill(rows, module.k(states), module.v(states))

    def _drop_finished_rows(self) -> None:
        live = self._tensor(list(self.queries))
        for caches in (self.input_caches, self.output_caches):
            for module, cache in caches.items():
                caches[module] = cache.of_rows(self.cache_rows[live])
        self.cache_rows[live] = torch.arange(len(live), device=self.device)
        self.input_tokens = len(live) * self.input_bias.shape[-1]

    def _make_room(self, capacity: int) -> None:
        """Grow the output caches, and their attention bias, to `capacity` tokens."""
        for module, cache in self.output_caches.items():
            self.output_caches[module] = cache.grown(capacity)
        causal = torch.ones(capacity, capacity, dtype=torch.bool, device=self.device).tril()
        bias = self.t5.position_bias(self.t5.model.decoder, capacity)[0]
        #: The bias has the shape [position, heads, capacity].
        self.output_bias = (bias + mask_bias(causal, self.t5.dtype)).transpose(0, 1)


@dataclass(frozen=True)
class _Feed:
    """One group's tokens in one pass, as a flat list."""

    group: _Group
    tokens: Tensor
    #: Each token's position in its output.
    positions: Tensor
    #: The index in `tokens` of each query's last token.
    last_tokens: Tensor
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
        self.keys[:, :, : keys.shape[1]].index_copy_(0, rows, keys.transpose(1, 2).contiguous())
        self.values[:, : values.shape[1]].index_copy_(0, rows, values)

    def write(self, rows: Tensor, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        """Write single tokens, each at its own row and position."""
        self.keys[rows, :, positions] = keys
        self.values.flatten(0, 1).index_copy_(0, rows * self.values.shape[1] + positions, values)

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
    return functional.embedding_bag(
        indices, table, mode="sum", per_sample_weights=weights.view_as(indices)
    )
