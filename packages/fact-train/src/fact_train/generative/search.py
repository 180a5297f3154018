"""Greedy search for the outputs of many sentences at once.

One sentence's search is a generator. It yields a query whenever it needs the model, and is sent the
answer. A grounded search follows a format's grammar, and asks the model only where more than one
token is allowed. `run_searches` answers many queries with each pass of the network in `passes.py`.
"""

import gc
import math
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from operator import mul
from typing import Any, TypeVar

import numpy as np
import torch
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from fact_eval import Attitude, Choice, GrammarState, Mention, position, score_of_label
from fact_train.generative import passes
from fact_train.generative.passes import AllowedTokens, Feed, GroupCaches
from fact_train.generative.prompts import EncodedOptions, T5Vocabulary, TokenIds, group_by_token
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
#: A sentence full of the format's own delimiters can give an output very many readings.
_MOST_READINGS = 64
_NO_NUMBERS = np.zeros(0, np.float32)


class DecoderQuery(Struct, frozen=True, gc=False):
    """A request to feed `tokens` to the decoder from `position` on, and score the next token.

    The answer is the best token in `allowed`, or of the whole vocabulary if that is None. A
    position that was fed before is overwritten, so a search can try out a token and take it back.
    """

    position: int
    tokens: Sequence[int]
    allowed: Collection[int] | None


class DecoderAnswer(Struct, frozen=True, gc=False):
    """The best next token. The other fields are filled if the query allowed only some tokens."""

    token: int
    #: The best token's probability among the allowed ones.
    probability: float = 1.0
    #: The same for each allowed token, in the query's order. Padding follows them.
    probabilities: NDArray[np.float32] = _NO_NUMBERS


Result = TypeVar("Result")
OutputSearch = Generator[DecoderQuery, DecoderAnswer, Result]


class GroundedOutput(Struct, frozen=True):
    """The attitudes that a search wrote, and whether the token limit cut it short."""

    attitudes: list[Attitude]
    truncated: bool


class _Completed(Struct, frozen=True, gc=False):
    """A mention or attitude that is complete. These form a list that is linked backwards."""

    mention: Mention | None
    attitude: Attitude | None
    #: The output's length before and after the option that completed it.
    start: int
    end: int
    earlier: "_Completed | None"


class _Reading(Struct, gc=False):
    """One way to read the output so far: it is `depth` tokens into some options of `choice`."""

    choice: Choice
    #: The token ids of each option of the choice.
    ids: Sequence[TokenIds]
    depth: int
    #: The options that are still possible, by their next token.
    options_by_token: dict[int, list[int]]
    completed: _Completed | None


def free_search(start: int, end: int, max_tokens: int) -> OutputSearch[list[int]]:
    """Return the ids that the model writes with no grammar, its end token included."""
    written: list[int] = []
    token = start
    while len(written) < max_tokens:
        answer = yield DecoderQuery(len(written), [token], None)
        token = answer.token
        written.append(token)
        if token == end:
            break
    return written


def grounded_search(
    first: GrammarState, vocabulary: T5Vocabulary, start: int, max_tokens: int
) -> OutputSearch[GroundedOutput]:
    """Return the attitudes that the model writes under the grammar whose first state is `first`.

    Different choices can begin with the same tokens, so the search follows every reading of the
    output until a token tells them apart.
    """
    written = [start]
    fed = 0  # How many of the written tokens the decoder has seen.
    probabilities = [1.0]
    label_scores: dict[int, float] = {}
    readings = _enter(first, None, len(written), len(written), vocabulary)
    while len(written) <= max_tokens:
        allowed, labels = _what_may_follow(readings)
        if len(allowed) > 1 or labels:
            answer = yield DecoderQuery(fed, written[fed:], allowed)
            fed = len(written)
            token = answer.token
            probabilities.append(answer.probability)
            if labels and token in labels.options_by_token:
                scores = _scores_of(labels.choice.labels)
                if len(labels.options_by_token) < len(scores):
                    scores = yield from _scores_by_token(labels, fed)
                label_scores[fed] = _expected_score(scores, answer)
        else:
            (token,) = allowed
            probabilities.append(1.0)
        written.append(token)
        if token == vocabulary.end:
            readings = [reading for reading in readings if token in reading.options_by_token]
            break
        readings = _advance(readings, token, len(written), vocabulary)
    attitudes = _collect_attitudes(readings[0].completed, probabilities, label_scores)
    return GroundedOutput(attitudes, truncated=written[-1] != vocabulary.end)


def _what_may_follow(readings: Sequence[_Reading]) -> tuple[Collection[int], _Reading | None]:
    """Return the tokens that may come next, and the reading that starts a label, if any does.

    That reading's tokens come first.
    """
    tokens: dict[int, list[int]] = {}
    labels = None
    for reading in readings:
        if reading.choice.labels and reading.depth == 0:
            labels = reading
            tokens = reading.options_by_token | tokens if tokens else reading.options_by_token
        else:
            tokens = tokens | reading.options_by_token if tokens else reading.options_by_token
    return tokens, labels


def _enter(
    state: GrammarState,
    completed: _Completed | None,
    start: int,
    end: int,
    vocabulary: T5Vocabulary,
) -> list[_Reading]:
    """Return a reading for each choice of a state, which the tokens `start` to `end` led to."""
    if state.mention or state.attitude:
        completed = _Completed(state.mention, state.attitude, start, end, completed)
    readings = []
    for choice in state.choices:
        then = choice.then
        encoded = vocabulary.encode_options(choice.options) if then else vocabulary.encoded_end
        options_by_token = _without(choice.closed, encoded) if choice.closed else encoded.by_token
        if options_by_token:
            readings.append(_Reading(choice, encoded.ids, 0, options_by_token, completed))
        if then and encoded.empty is not None and encoded.empty not in choice.closed:
            # This option has nothing to write, so its state follows at once.
            readings += _enter(then(encoded.empty), completed, end, end, vocabulary)
    return readings


def _without(closed: Iterable[int], encoded: EncodedOptions) -> dict[int, list[int]]:
    """Return the options that are not `closed`, by their first token."""
    remaining = encoded.by_token.copy()
    for option in closed:
        if option != encoded.empty:
            token = encoded.ids[option][0]
            options = remaining.pop(token)
            if len(options) > 1:
                remaining[token] = [other for other in options if other != option]
    return remaining


def _advance(
    readings: Iterable[_Reading], token: int, length: int, vocabulary: T5Vocabulary
) -> list[_Reading]:
    """Return the readings after `token`, which has made the output `length` tokens long."""
    advanced: list[_Reading] = []
    for reading in readings:
        if token not in reading.options_by_token:
            continue
        choice, ids, depth = reading.choice, reading.ids, reading.depth + 1
        options = reading.options_by_token[token]
        has_unfinished = False
        for option in options:
            if len(ids[option]) > depth:
                has_unfinished = True
            elif choice.then:
                state = choice.then(option)
                advanced += _enter(state, reading.completed, length - depth, length, vocabulary)
        if has_unfinished:
            options_by_token = group_by_token(ids, options, depth)
            advanced.append(_Reading(choice, ids, depth, options_by_token, reading.completed))
    del advanced[_MOST_READINGS:]
    return advanced


def _expected_score(scores: Sequence[float], answer: DecoderAnswer) -> float:
    """Return the mean of `scores`, weighted by the probabilities of the first allowed tokens."""
    weights: list[float] = answer.probabilities[: len(scores)].tolist()
    weighted_sum: float = sum(map(mul, weights, scores))
    return weighted_sum / sum(weights)


def _scores_by_token(labels: _Reading, label_start: int) -> OutputSearch[Sequence[float]]:
    """Return the expected score after each token that may come next in a reading of labels.

    Labels that share that token, as `possibly true` and `possibly false` do, need another query
    to tell them apart.
    """
    scores = []
    for options in labels.options_by_token.values():
        fork = _first_difference(labels.ids, options) if len(options) > 1 else None
        if fork is None:
            scores.append(_scores_of(labels.choice.labels)[options[0]])
            continue
        options_by_token = group_by_token(labels.ids, options, fork)
        answer = yield DecoderQuery(label_start, labels.ids[options[0]][:fork], options_by_token)
        branch = _Reading(labels.choice, labels.ids, fork, options_by_token, None)
        later_scores = yield from _scores_by_token(branch, label_start)
        scores.append(_expected_score(later_scores, answer))
    return scores


@cache
def _scores_of(labels: tuple[str, ...]) -> Sequence[float]:
    return [score_of_label(label) or 0.0 for label in labels]


def _first_difference(ids: Sequence[TokenIds], options: Iterable[int]) -> int | None:
    """Return the first index at which the options have different tokens, if there is one."""
    for index, tokens in enumerate(zip(*[ids[option] for option in options], strict=False)):
        if len(set(tokens)) > 1:
            return index
    return None


def _collect_attitudes(
    last: _Completed | None, probabilities: Sequence[float], label_scores: Mapping[int, float]
) -> list[Attitude]:
    """Return the attitudes that were completed up to `last`, in the order of their targets.

    An attitude's confidence is the probability of its target, its sources and its label. Each of
    those counts the tokens that were written since the previous one was complete.
    """
    backwards = []
    while last:
        backwards.append(last)
        last = last.earlier
    attitudes = []
    of_mention: dict[str, float] = {}
    counted = 0
    for completed in reversed(backwards):
        probability = math.prod(probabilities[counted : completed.end])
        counted = completed.end
        if completed.mention:
            of_mention[completed.mention.text] = probability
            probability = 1.0
        attitude = completed.attitude
        if attitude:
            probability *= of_mention.get(attitude.target.text, 1.0)
            for source in attitude.source:
                probability *= of_mention.get(source.text, 1.0)
            score = round(label_scores[completed.start], 4) if attitude.label else None
            attitudes.append(replace(attitude, score=score, confidence=round(probability, 4)))
    return sorted(attitudes, key=lambda attitude: position(attitude.target))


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
            for place, token in enumerate(query.tokens, query.position):
                numbers += (token, row, place)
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

    def resume(group: _Group, answers: Iterable[tuple[int, Any]]) -> None:
        """Send each row's search its answer, and keep its next query or else its result."""
        queries = {}
        for row, answer in answers:
            index = group.members[row]
            try:
                queries[row] = searches[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
        group.queries = queries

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
                groups.append(_Group(members, caches))
                resume(groups[-1], [(row, None) for row in range(len(members))])
            else:
                answers = _answer_queries(t5, groups)
                for group in groups:  # Each group takes as many answers as it has queries.
                    resume(group, zip(group.queries, answers, strict=False))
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


def _answer_queries(t5: T5, groups: Sequence[_Group]) -> Iterator[DecoderAnswer]:
    """Feed every query's tokens to the decoder in one pass, and return each query's answer."""
    queries = [query for group in groups for query in group.queries.values()]
    chosen = passes.decoder_pass(t5, [group.feed() for group in groups], _allowed_tokens(queries))
    best = chosen.best.tolist()
    if chosen.probabilities is None:
        return map(DecoderAnswer, best)
    table = chosen.probabilities.cpu().numpy()
    return map(DecoderAnswer, best, table.max(axis=1).tolist(), table)


def _allowed_tokens(queries: Sequence[DecoderQuery]) -> AllowedTokens | None:
    """Return the tokens that the queries allow, or None for free queries. The two never mix."""
    if queries[0].allowed is None:
        return None
    allowed = [query.allowed or () for query in queries]
    counts = np.fromiter(map(len, allowed), np.int64, len(allowed))
    return AllowedTokens(np.fromiter(chain.from_iterable(allowed), np.int64, counts.sum()), counts)
