"""Runs many searches at once against T5's decoder, doing only the work that they ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fact_train.generative.search import Query, Result, Search
from fact_train.generative.t5 import T5
from fact_train.harness.layers import attend, mask_bias
from fact_train.harness.packing import pack

# Dropping finished rows copies the caches, so it waits until this share of the rows is left.
_COMPACT_BELOW = 0.7
_FIRST_CAPACITY = 16
# A CPU encodes fastest in parts whose states stay in its cache.
_CACHED_TOKENS = 1024


def decode(
    t5: T5, prompts: Sequence[Sequence[int]], searches: Sequence[Search[Result]]
) -> list[Result]:
    """Answer each search's queries about its prompt, until all have their results."""
    results: dict[int, Result] = {}

    def resume(index: int, answer: Any) -> Query | None:
        try:
            return searches[index].send(answer)
        except StopIteration as stop:
            results[index] = stop.value
            return None

    decoder, owners = _Decoder(t5, prompts), list(range(len(searches)))
    queries = {row: query for row in owners if (query := resume(row, None))}
    while queries:
        if len(queries) < _COMPACT_BELOW * len(owners):
            decoder.keep(list(queries))
            owners, queries = [owners[row] for row in queries], dict(enumerate(queries.values()))
        answers = zip(queries, decoder.answer(queries), strict=True)
        queries = {row: query for row, answer in answers if (query := resume(owners[row], answer))}
    return [results[index] for index in range(len(searches))]


@dataclass(frozen=True)
class _Feed:
    """The tokens of one pass, flat. For attention they are spread over [rows, depth]."""

    tokens: Tensor
    rows: Tensor
    positions: Tensor
    slots: Tensor
    depth: int
    length: int


class _Decoder:
    """The keys and values of a batch: [rows, heads, tokens, size] for each attention module."""

    def __init__(self, t5: T5, prompts: Sequence[Sequence[int]]) -> None:
        self.t5 = t5
        self.device = t5.model.shared.weight.device
        memory, spread, present = self._encode(prompts)
        self.memory_bias = mask_bias(present[:, None, None], t5.dtype)
        self.cache: dict[Any, list[Tensor]] = {}
        self.own = [block.layer[0].SelfAttention for block in t5.model.decoder.block]
        for block, own in zip(t5.model.decoder.block, self.own, strict=True):
            cross = block.layer[1].EncDecAttention
            self.cache[cross] = [
                t5.heads(f(memory)[spread]).contiguous() for f in (cross.k, cross.v)
            ]
            self.cache[own] = [tensor[:, :, :0] for tensor in self.cache[cross]]
        self._grow(_FIRST_CAPACITY)

    def _encode(self, prompts: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor, Tensor]:
        """The packed encoder states, flat; each prompt's places in them; which places are real."""
        (layout,) = pack([len(prompt) for prompt in prompts])
        embedded = self.t5.model.shared(layout.fill(prompts, 0).to(self.device))
        segments = layout.segments().to(self.device)
        rows = -(-_CACHED_TOKENS // layout.width) if self.device.type == "cpu" else layout.rows
        parts = map(self.t5.encode, embedded.split(rows), segments.split(rows))
        memory = torch.cat(list(parts)).flatten(0, 1)
        steps = torch.arange(max(layout.lengths), device=self.device)
        present = steps < self._tensor(layout.lengths)[:, None]
        return memory, self._tensor(layout.starts)[:, None] + steps * present, present

    def _tensor(self, values: Sequence[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def _grow(self, capacity: int) -> None:
        for module in self.own:
            self.cache[module] = [
                functional.pad(tensor, (0, 0, 0, capacity - tensor.shape[2]))
                for tensor in self.cache[module]
            ]
        causal = torch.ones(capacity, capacity, dtype=torch.bool, device=self.device).tril()
        bias = self.t5.position_bias(self.t5.model.decoder, capacity)[0]
        self.own_bias = (bias + mask_bias(causal, self.t5.dtype)).transpose(0, 1)

    def keep(self, rows: Sequence[int]) -> None:
        """Drop every other row."""
        kept = self._tensor(rows)
        self.memory_bias = self.memory_bias[kept]
        for module, tensors in self.cache.items():
            self.cache[module] = [tensor.index_select(0, kept) for tensor in tensors]

    def answer(self, queries: dict[int, Query]) -> list[Sequence[float]]:
        """Feed every query's tokens in one pass, and score what each allows next."""
        feed = self._feed(queries)
        if feed.length > len(self.own_bias):
            self._grow(feed.length * 3 // 2)
        bias = self._spread(self.own_bias[feed.positions, :, : feed.length], feed)
        states = self.t5.stack(
            self.t5.model.decoder,
            self.t5.model.shared(feed.tokens),
            partial(self._self_attention, feed=feed, bias=bias),
            partial(self._attention, feed=feed, bias=self.memory_bias),
        )
        ends = self._tensor(list(accumulate(len(query.tokens) for query in queries.values())))
        return self._score(self.t5.scaled(states[ends - 1]), list(queries.values()))

    def _feed(self, queries: dict[int, Query]) -> _Feed:
        depth = max(len(query.tokens) for query in queries.values())
        columns = [
            (token, row, query.position + offset, row * depth + offset)
            for row, query in queries.items()
            for offset, token in enumerate(query.tokens)
        ]
        tokens, rows, positions, slots = torch.tensor(columns, device=self.device).unbind(1)
        return _Feed(tokens, rows, positions, slots, depth, max(c[2] for c in columns) + 1)

    def _spread(self, values: Tensor, feed: _Feed) -> Tensor:
        """[tokens, heads, size] as [rows, heads, depth, size], with zeros where a row is idle."""
        rows = len(self.memory_bias)
        grid = values.new_zeros(rows * feed.depth, *values.shape[1:]).index_copy_(
            0, feed.slots, values
        )
        return grid.unflatten(0, (rows, feed.depth)).transpose(1, 2)

    def _split(self, states: Tensor) -> Tensor:
        return states.unflatten(1, (self.t5.model.config.num_heads, -1))

    def _self_attention(self, module: Any, states: Tensor, feed: _Feed, bias: Tensor) -> Tensor:
        for cached, projection in zip(self.cache[module], (module.k, module.v), strict=True):
            cached[feed.rows, :, feed.positions] = self._split(projection(states))
        return self._attention(module, states, feed, bias)

    def _attention(self, module: Any, states: Tensor, feed: _Feed, bias: Tensor) -> Tensor:
        key, value = (tensor[:, :, : bias.shape[-1]] for tensor in self.cache[module])
        attended = attend(self._spread(self._split(module.q(states)), feed), key, value, bias, 1.0)
        return attended.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, feed.slots)

    def _score(self, states: Tensor, queries: Sequence[Query]) -> list[Sequence[float]]:
        """Logits for the allowed tokens alone: a few dot products, not the whole output layer."""
        if queries[0].allowed is None:
            return list(self.t5.model.lm_head(states).argmax(-1, keepdim=True).tolist())
        sizes = [len(query.allowed or ()) for query in queries]
        tokens = self._tensor([token for query in queries for token in query.allowed or ()])
        weights = self.t5.model.lm_head.weight.index_select(0, tokens).float()
        repeated = states.float().repeat_interleave(self._tensor(sizes), 0, output_size=len(tokens))
        logits = (weights * repeated).sum(-1).tolist()
        return [
            logits[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)
        ]
