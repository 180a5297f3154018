"""Runs many searches at once against T5's decoder, doing only the work that they ask for."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fact_train.generative.search import Query, Result, Search
from fact_train.generative.t5 import T5
from fact_train.modeling.layers import mask_bias
from fact_train.modeling.packing import batches_by_length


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


# A CPU encodes fastest in parts whose states stay in its cache.
_CACHED_TOKENS = 1024
# Matrix products are compiled for each number of rows, so a feed is padded to a multiple of this.
_ROW_MULTIPLE = 4
_FIRST_CAPACITY = 16


def as_tensor(values: Any, device: torch.device) -> Tensor:
    """Whole numbers as a tensor. numpy reads lists several times faster than torch does."""
    return torch.from_numpy(np.array(values, dtype=np.int64)).to(device)


class Group:
    """One row for each of the prompts `members`. A row is live while `queries` holds it."""

    def __init__(self, t5: T5, prompts: Sequence[Sequence[int]], members: Sequence[int]) -> None:
        self.t5 = t5
        self.members = members
        self.queries: dict[int, Query] = {}
        self.device = t5.model.shared.weight.device
        self._tensor = partial(as_tensor, device=self.device)
        lengths = [len(prompts[member]) for member in members]
        present = torch.arange(max(lengths), device=self.device) < self._tensor(lengths)[:, None]
        self.memory_tokens = present.numel()
        self.memory_bias = mask_bias(present[:, None], t5.dtype)
        config, blocks = t5.model.config, t5.model.decoder.block
        zeros = partial(Cache.zeros, self.memory_bias, len(members), config.num_heads * config.d_kv)
        self.memory = {block.layer[1].EncDecAttention: zeros(max(lengths)) for block in blocks}
        self.own = {block.layer[0].SelfAttention: zeros(0) for block in blocks}
        part_tokens = _CACHED_TOKENS if self.device.type == "cpu" else self.memory_tokens
        for part in batches_by_length(lengths, len(lengths), part_tokens):
            self._encode([prompts[members[row]] for row in part], self._tensor(part), present)
        #: Each row's place in the caches, which drop finished rows when they grow.
        self.places = torch.arange(len(members), device=self.device)
        self._grow(None, _FIRST_CAPACITY)

    def _encode(self, prompts: Sequence[Sequence[int]], rows: Tensor, present: Tensor) -> None:
        """Fill these rows of `memory`. The prompts are of nearly one length, so none is packed."""
        width = max(map(len, prompts))
        ids = self._tensor([[*prompt, *[0] * (width - len(prompt))] for prompt in prompts])
        states = self.t5.encode(self.t5.model.shared(ids), present[rows, :width])
        for module, cache in self.memory.items():
            cache.fill(rows, module.k(states), module.v(states))

    def _grow(self, live: Tensor | None, capacity: int) -> None:
        if live is not None:
            for caches in (self.memory, self.own):
                for module, cache in caches.items():
                    caches[module] = cache.of_rows(self.places[live])
            self.places[live] = torch.arange(len(live), device=self.device)
            self.memory_tokens = len(live) * self.memory_bias.shape[-1]
        self.own = {module: cache.grown(capacity) for module, cache in self.own.items()}
        causal = torch.ones(capacity, capacity, dtype=torch.bool, device=self.device).tril()
        bias = self.t5.position_bias(self.t5.model.decoder, capacity)[0]
        self.own_bias = (bias + mask_bias(causal, self.t5.dtype)).transpose(0, 1)

    def feed(self) -> "Feed":
        """The tokens that the live rows ask to be fed, with room made for them."""
        fed = [
            (token, row, position)
            for row, query in self.queries.items()
            for position, token in enumerate(query.tokens, query.position)
        ]
        length = max(position for _, _, position in fed) + 1
        if length > len(self.own_bias):
            self._grow(self._tensor(list(self.queries)), max(length, 2 * len(self.own_bias)))
        tokens, rows, positions = self._tensor(fed + fed[-1:] * (-len(fed) % _ROW_MULTIPLE)).T
        ends = self._tensor(list(accumulate(len(q.tokens) for q in self.queries.values())))
        lookup = partial(Lookup.of, self.places[rows], config=self.t5.model.config)
        own, memory = lookup(self.own_bias[positions]), lookup(self.memory_bias[rows])
        return Feed(self, tokens, positions, ends - 1, own, memory)


@dataclass(frozen=True)
class Feed:
    """A group's share of one pass, flat. `lasts` is where each query's last token lies."""

    group: Group
    tokens: Tensor
    positions: Tensor
    lasts: Tensor
    own: Lookup
    memory: Lookup

    def attend_own(self, module: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        self.group.own[module].write(self.own.rows, self.positions, keys, values)
        return self.group.own[module].attend(queries, self.own)

    def attend_memory(self, module: Any, queries: Tensor) -> Tensor:
        return self.group.memory[module].attend(queries, self.memory)


# A group of long prompts has fewer rows, so that it holds no more tokens than this for each.
_TOKENS_FOR_A_ROW = 64


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Searches make many small objects, and each full collection walks all of transformers."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@_collector_paused()
def decode(
    t5: T5, prompts: Sequence[Sequence[int]], searches: Sequence[Search[Result]], rows: int
) -> list[Result]:
    """Answer each search's queries about its prompt, with up to `rows` of them in a pass.

    Groups of like length join as others finish, the longest first, so no pass runs nearly empty
    for the sake of a few long outputs.
    """
    results: dict[int, Result] = {}

    def resume(group: Group, row: int, answer: Any) -> None:
        try:
            group.queries[row] = searches[group.members[row]].send(answer)
        except StopIteration as stop:
            results[group.members[row]] = stop.value
            group.queries.pop(row, None)

    size = -(-rows // 2)
    waiting = batches_by_length(list(map(len, prompts)), size, size * _TOKENS_FOR_A_ROW)
    groups: list[Group] = []
    while waiting or groups:
        if waiting and _has_room(groups, len(waiting[-1]), rows):
            groups.append(Group(t5, prompts, waiting.pop()))
            for row in range(len(groups[-1].members)):
                resume(groups[-1], row, None)
        else:
            asking = [(group, row) for group in groups for row in group.queries]
            for (group, row), answer in zip(asking, _answer(t5, groups), strict=True):
                resume(group, row, answer)
        groups = [group for group in groups if group.queries]
    return [results[index] for index in range(len(searches))]


def _has_room(groups: Sequence[Group], joining: int, rows: int) -> bool:
    """Whether a pass has room for more rows, and the caches for more tokens."""
    tokens = sum(group.memory_tokens for group in groups)
    live = sum(len(group.queries) for group in groups)
    return live + joining <= rows and tokens <= rows * _TOKENS_FOR_A_ROW


def _answer(t5: T5, groups: Sequence[Group]) -> list[Sequence[float]]:
    """Feed every query's tokens in one pass, and score what each allows next."""
    feeds = [group.feed() for group in groups]
    sizes = [len(feed.tokens) for feed in feeds]

    def own(module: Any, states: Tensor) -> Tensor:
        parts = (projection(states).split(sizes) for projection in (module.q, module.k, module.v))
        return torch.cat(
            [feed.attend_own(module, *own) for feed, *own in zip(feeds, *parts, strict=True)]
        )

    def memory(module: Any, states: Tensor) -> Tensor:
        parts = zip(feeds, module.q(states).split(sizes), strict=True)
        return torch.cat([feed.attend_memory(module, queries) for feed, queries in parts])

    embedded = t5.model.shared(torch.cat([feed.tokens for feed in feeds]))
    states = t5.stack(t5.model.decoder, embedded, own, memory).split(sizes)
    last = torch.cat([part[feed.lasts] for feed, part in zip(feeds, states, strict=True)])
    return _score(
        t5, t5.scaled(last), [query for group in groups for query in group.queries.values()]
    )


def _score(t5: T5, states: Tensor, queries: Sequence[Query]) -> list[Sequence[float]]:
    """Logits for the tokens that each query allows, not for the whole vocabulary."""
    if queries[0].allowed is None:
        return list(t5.model.lm_head(states).argmax(-1, keepdim=True).tolist())
    sizes = [len(query.allowed or ()) for query in queries]
    tokens = list(chain.from_iterable(query.allowed or () for query in queries))
    owners = np.repeat(np.arange(len(sizes)), sizes)
    weights = t5.model.lm_head.weight.index_select(0, as_tensor(tokens, states.device))
    products = weights.mul_(states.index_select(0, as_tensor(owners, states.device)))
    logits = products.sum(-1, dtype=torch.float32).tolist()
    return [logits[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]
