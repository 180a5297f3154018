"""Runs many searches at once against T5's decoder, doing only the work that they ask for."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fact_train.generative.group import Group, as_tensor
from fact_train.generative.search import Query, Result, Search
from fact_train.generative.t5 import T5
from fact_train.modeling.packing import batches_by_length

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
