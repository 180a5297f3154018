"""Answers the queries of many searches at once with T5's decoder.

Sentences of similar length are encoded together as a group. Each pass of the decoder then feeds
exactly the tokens that the live searches of all groups ask for. `passes.py` runs the network.
"""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from fact_train.generative import passes
from fact_train.generative.passes import AllowedTokens, Feed, GroupCaches
from fact_train.generative.search import DecoderAnswer, DecoderQuery, OutputSearch, Result
from fact_train.generative.t5 import T5
from fact_train.modeling.layers import batches_by_length

#: How many sentences are decoded at once, unless the caller gives a number. A CPU takes as many
#: as this in fp32, and twice as many if its caches hold 16-bit numbers.
_ROWS_ON_CPU = 384
_ROWS_ON_GPU = 1024
#: Every input is padded to the longest of its group, and a CPU reads that padding in each pass.
_LARGEST_CPU_GROUP = 192
#: The input tokens held for each row, on average. A group of longer inputs has fewer rows.
_TOKENS_PER_ROW = 64


@dataclass
class _Group:
    """The inputs with the indices `members`, one in each row of the `caches`."""

    members: Sequence[int]
    caches: GroupCaches
    #: The latest query of each row whose search has not finished.
    queries: dict[int, DecoderQuery] = field(default_factory=dict)

    def feed(self) -> Feed:
        """Return the tokens that the group's searches ask to be fed."""
        numbers: list[int] = []
        lengths = []
        for row, query in self.queries.items():
            lengths.append(len(query.tokens))
            for position, token in enumerate(query.tokens, query.position):
                numbers += (token, row, position)
        return Feed(self.caches, np.array(numbers).reshape(-1, 3), np.cumsum(lengths) - 1)


def run_searches(
    t5: T5,
    inputs: Sequence[Sequence[int]],
    searches: Sequence[OutputSearch[Result]],
    rows: int | None,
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

    if t5.model.device.type == "cuda":
        rows = rows or _ROWS_ON_GPU
        group_size = (rows + 1) // 2
    else:
        rows = rows or _ROWS_ON_CPU * (1 if t5.cache_dtype == torch.float32 else 2)
        group_size = min((rows + 1) // 2, _LARGEST_CPU_GROUP)
    lengths = [len(ids) for ids in inputs]
    waiting = batches_by_length(lengths, group_size, group_size * _TOKENS_PER_ROW)
    groups: list[_Group] = []
    with _garbage_collection_paused():
        while waiting or groups:
            if waiting and _has_room(groups, len(waiting[-1]), rows):
                members = waiting.pop()
                caches = passes.encoder_pass(t5, [inputs[member] for member in members])
                joining = _Group(members, caches)
                groups.append(joining)
                for row in range(len(members)):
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


def _has_room(groups: Sequence[_Group], joining: int, rows: int) -> bool:
    """Return whether a pass has room for `joining` more rows, and the caches for more inputs."""
    live_rows = sum(len(group.queries) for group in groups)
    input_tokens = sum(group.caches.input_tokens for group in groups)
    return live_rows + joining <= rows and input_tokens <= rows * _TOKENS_PER_ROW


def _answer_queries(t5: T5, groups: Sequence[_Group]) -> list[DecoderAnswer]:
    """Feed every query's tokens to the decoder in one pass, and return each query's answer."""
    queries = [query for group in groups for query in group.queries.values()]
    chosen = passes.decoder_pass(t5, [group.feed() for group in groups], _allowed_tokens(queries))
    best = chosen.best.tolist()
    if chosen.log_probabilities is None:
        return list(map(DecoderAnswer, best))
    table = chosen.log_probabilities.cpu().numpy()
    return list(map(DecoderAnswer, best, table.max(axis=1).tolist(), table))


def _allowed_tokens(queries: Sequence[DecoderQuery]) -> AllowedTokens | None:
    """Return the tokens that the queries allow, or None for free queries. The two never mix."""
    ids: list[int] = []
    counts = []
    for query in queries:
        if query.allowed is None:
            return None
        ids += query.allowed
        counts.append(len(query.allowed))
    return AllowedTokens(np.fromiter(ids, np.int64, len(ids)), np.array(counts))
