"""Runs many searches at once against T5's decoder, doing only the work that they ask for."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fact_train.generative.cache import Cache, Lookup
from fact_train.generative.search import Query, Result, Search
from fact_train.generative.t5 import T5
from fact_train.harness.layers import mask_bias
from fact_train.harness.packing import batches_by_length

# A CPU encodes fastest in parts whose states stay in its cache.
_CACHED_TOKENS = 1024
# Matrix products are compiled for each number of rows, so a pass is padded to a multiple of this.
_ROW_MULTIPLE = 8
_FIRST_CAPACITY = 16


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
    t5: T5, prompts: Sequence[Sequence[int]], searches: Sequence[Search[Result]]
) -> list[Result]:
    """Answer each search's queries about its prompt, until all have their results."""
    results: dict[int, Result] = {}

    def resume(row: int, answer: Any) -> Query | None:
        try:
            return searches[row].send(answer)
        except StopIteration as stop:
            results[row] = stop.value
            return None

    decoder = _Decoder(t5, prompts)
    queries = {row: query for row in range(len(searches)) if (query := resume(row, None))}
    while queries:
        answers = zip(queries, decoder.answer(queries), strict=True)
        queries = {row: query for row, answer in answers if (query := resume(row, answer))}
    return [results[row] for row in range(len(searches))]


class _Decoder:
    """A batch's caches. Each pass computes only the tokens that it is fed."""

    def __init__(self, t5: T5, prompts: Sequence[Sequence[int]]) -> None:
        self.t5 = t5
        self.device = t5.model.shared.weight.device
        lengths = [len(prompt) for prompt in prompts]
        present = torch.arange(max(lengths), device=self.device) < self._tensor(lengths)[:, None]
        self.memory_bias = mask_bias(present[:, None], t5.dtype)
        config, blocks = t5.model.config, t5.model.decoder.block
        zeros = partial(Cache.zeros, self.memory_bias, len(prompts), config.num_heads * config.d_kv)
        self.memory = {block.layer[1].EncDecAttention: zeros(max(lengths)) for block in blocks}
        self.own = {block.layer[0].SelfAttention: zeros(0) for block in blocks}
        part_tokens = _CACHED_TOKENS if self.device.type == "cpu" else present.numel()
        for part in batches_by_length(lengths, len(lengths), part_tokens):
            self._encode([prompts[row] for row in part], self._tensor(part), present)
        #: Each prompt's row in `own`, which drops finished rows when it grows.
        self.own_rows = torch.arange(len(prompts), device=self.device)
        self._grow(range(len(prompts)), _FIRST_CAPACITY)

    def _encode(self, prompts: Sequence[Sequence[int]], rows: Tensor, present: Tensor) -> None:
        """Fill these rows of `memory`. The prompts are of nearly one length, so none is packed."""
        width = max(map(len, prompts))
        ids = self._tensor([[*prompt, *[0] * (width - len(prompt))] for prompt in prompts])
        states = self.t5.encode(self.t5.model.shared(ids), present[rows, :width])
        for module, cache in self.memory.items():
            cache.fill(rows, module.k(states), module.v(states))

    def _tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=np.int64)).to(self.device)

    def _grow(self, live: Sequence[int], capacity: int) -> None:
        rows = self._tensor(live)
        for module, cache in self.own.items():
            self.own[module] = cache.grown(self.own_rows[rows], capacity)
        self.own_rows[rows] = torch.arange(len(rows), device=self.device)
        causal = torch.ones(capacity, capacity, dtype=torch.bool, device=self.device).tril()
        bias = self.t5.position_bias(self.t5.model.decoder, capacity)[0]
        self.own_bias = (bias + mask_bias(causal, self.t5.dtype)).transpose(0, 1)

    def answer(self, queries: dict[int, Query]) -> list[Sequence[float]]:
        """Feed every query's tokens in one pass, and score what each allows next."""
        fed = [
            (token, row, position)
            for row, query in queries.items()
            for position, token in enumerate(query.tokens, query.position)
        ]
        length = max(position for _, _, position in fed) + 1
        if length > len(self.own_bias):
            self._grow(list(queries), max(length, 2 * len(self.own_bias)))
        tokens, rows, positions = self._tensor(fed + fed[-1:] * (-len(fed) % _ROW_MULTIPLE)).T
        own = Lookup.of(self.own_rows[rows], self.own_bias[positions], self.t5.model.config)
        memory = Lookup.of(rows, self.memory_bias[rows], self.t5.model.config)
        states = self.t5.stack(
            self.t5.model.decoder,
            self.t5.model.shared(tokens),
            partial(self._self_attention, lookup=own, positions=positions),
            lambda module, states: self.memory[module].attend(module.q(states), memory),
        )
        ends = self._tensor(list(accumulate(len(query.tokens) for query in queries.values())))
        return self._score(self.t5.scaled(states[ends - 1]), list(queries.values()))

    def _self_attention(
        self, module: Any, states: Tensor, lookup: Lookup, positions: Tensor
    ) -> Tensor:
        self.own[module].write(lookup.rows, positions, module.k(states), module.v(states))
        return self.own[module].attend(module.q(states), lookup)

    def _score(self, states: Tensor, queries: Sequence[Query]) -> list[Sequence[float]]:
        """Logits for the tokens that some query allows, not for the whole vocabulary."""
        if queries[0].allowed is None:
            return list(self.t5.model.lm_head(states).argmax(-1, keepdim=True).tolist())
        sizes = [len(query.allowed or ()) for query in queries]
        tokens = self._tensor(list(chain.from_iterable(query.allowed or () for query in queries)))
        owners = self._tensor(np.repeat(np.arange(len(sizes)), sizes))
        weights = self.t5.model.lm_head.weight.index_select(0, tokens)
        products = weights.mul_(states.index_select(0, owners))
        logits = products.sum(-1, dtype=torch.float32).tolist()
        return [
            logits[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)
        ]
