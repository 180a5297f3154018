"""Prompts of like length that are encoded together, and their caches while they are decoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fact_train.generative.cache import Cache, Lookup
from fact_train.generative.search import Query
from fact_train.generative.t5 import T5
from fact_train.modeling.layers import mask_bias
from fact_train.modeling.packing import batches_by_length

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
