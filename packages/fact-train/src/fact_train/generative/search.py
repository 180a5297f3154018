"""Greedy search for one sentence's output.

A search is a generator. It yields a query whenever it needs the model and is sent the answer, so
that `decoder.py` can answer many searches in one pass. A grounded search follows a format's
grammar, and asks the model only where more than one token is allowed.
"""

import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from fact_eval import Attitude, Choice, GrammarState, Mention, position, score_of_label
from fact_train.generative.prompts import T5Vocabulary, TokenIds, group_by_token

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
    allowed: Sequence[int] | None


class DecoderAnswer(Struct, frozen=True, gc=False):
    """The best next token. The other fields are filled if the query allowed only some tokens."""

    token: int
    #: The best token's log-probability among the allowed ones.
    log_probability: float = 0.0
    #: The same for each allowed token, in the query's order. Padding follows them.
    log_probabilities: NDArray[np.float32] = _NO_NUMBERS


Result = TypeVar("Result")
OutputSearch = Generator[DecoderQuery, DecoderAnswer, Result]


class GroundedOutput(NamedTuple):
    """The attitudes that a search wrote, and whether the token limit cut it short."""

    attitudes: list[Attitude]
    truncated: bool


class _Completed(Struct, frozen=True):
    """A mention or attitude that is complete. These form a list that is linked backwards."""

    mention: Mention | None
    attitude: Attitude | None
    #: The output's length before and after the option that completed it.
    start: int
    end: int
    earlier: "_Completed | None"


class _Reading(Struct):
    """One way to read the output so far: it is `depth` tokens into some options of `choice`."""

    choice: Choice
    #: The token ids of each option of the choice.
    ids: Sequence[TokenIds]
    depth: int
    #: The options that are still possible, by their next token.
    options_by_token: Mapping[int, Sequence[int]]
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
    log_probabilities = [0.0]
    label_scores: dict[int, float] = {}
    readings = _enter(first, None, len(written), len(written), vocabulary)
    while len(written) <= max_tokens:
        allowed, label_reading = _what_may_follow(readings)
        token, log_probability = allowed[0], 0.0
        if len(allowed) > 1 or label_reading:
            answer = yield DecoderQuery(fed, written[fed:], allowed)
            fed = len(written)
            token, log_probability = answer.token, answer.log_probability
            if label_reading:
                label_scores[fed] = yield from _expected_score(label_reading, answer, fed)
        written.append(token)
        log_probabilities.append(log_probability)
        if token == vocabulary.end:
            readings = [reading for reading in readings if token in reading.options_by_token]
            break
        readings = _advance(readings, token, len(written), vocabulary)
    attitudes = _collect_attitudes(readings[0].completed, log_probabilities, label_scores)
    return GroundedOutput(attitudes, truncated=written[-1] != vocabulary.end)


def _what_may_follow(readings: Iterable[_Reading]) -> tuple[list[int], _Reading | None]:
    """Return the tokens that may come next, and the reading that starts a label, if any does.

    That reading's tokens come first.
    """
    tokens: dict[int, Sequence[int]] = {}
    label_reading = None
    for reading in readings:
        if reading.choice.labels and reading.depth == 0:
            label_reading = reading
            tokens = {**reading.options_by_token, **tokens}
        else:
            tokens.update(reading.options_by_token)
    return list(tokens), label_reading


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
        if choice.then is None:
            ids, options_by_token = vocabulary.encoded_end
            readings.append(_Reading(choice, ids, 0, options_by_token, completed))
        elif choice.options == ((),):  # There is nothing to write, so the next state follows.
            readings += _enter(choice.then(0), completed, end, end, vocabulary)
        else:
            ids, options_by_token = vocabulary.encode_options(choice.options)
            if choice.closed:
                options_by_token = _without(options_by_token, choice.closed, ids)
            readings.append(_Reading(choice, ids, 0, options_by_token, completed))
    return readings


def _without(
    options_by_token: Mapping[int, Sequence[int]], closed: Iterable[int], ids: Sequence[TokenIds]
) -> Mapping[int, Sequence[int]]:
    """Return a copy of `options_by_token` that lacks the `closed` options."""
    remaining = dict(options_by_token)
    for option in closed:
        token = ids[option][0]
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
        unfinished = []
        for option in reading.options_by_token[token]:
            if len(ids[option]) > depth:
                unfinished.append(option)
            elif choice.then:
                state = choice.then(option)
                advanced += _enter(state, reading.completed, length - depth, length, vocabulary)
        if unfinished:
            options_by_token = group_by_token(ids, unfinished, depth)
            advanced.append(_Reading(choice, ids, depth, options_by_token, reading.completed))
    return advanced[:_MOST_READINGS]


def _expected_score(
    labels: _Reading, answer: DecoderAnswer, label_start: int
) -> OutputSearch[float]:
    """Return the mean score of the labels of a reading, weighted by their probabilities.

    `answer` is to a query that allowed the labels' next tokens first. Labels that share that
    token, as `possibly true` and `possibly false` do, need another query to tell them apart.
    """
    log_probabilities = answer.log_probabilities[: len(labels.options_by_token)].tolist()
    best = max(log_probabilities)
    weighted_sum = total_weight = 0.0
    for index, options in enumerate(labels.options_by_token.values()):
        fork = _first_difference(labels.ids, options) if len(options) > 1 else None
        if fork is None:
            score = _score_of(labels.choice.labels[options[0]])
        else:
            options_by_token = group_by_token(labels.ids, options, fork)
            shared_tokens = labels.ids[options[0]][:fork]
            later = yield DecoderQuery(label_start, shared_tokens, list(options_by_token))
            branch = _Reading(labels.choice, labels.ids, fork, options_by_token, None)
            score = yield from _expected_score(branch, later, label_start)
        weight = math.exp(log_probabilities[index] - best)
        weighted_sum += weight * score
        total_weight += weight
    return weighted_sum / total_weight


@cache
def _score_of(label: str) -> float:
    return score_of_label(label) or 0.0


def _first_difference(ids: Sequence[TokenIds], options: Iterable[int]) -> int | None:
    """Return the first index at which the options have different tokens, if there is one."""
    for index, tokens in enumerate(zip(*[ids[option] for option in options], strict=False)):
        if len(set(tokens)) > 1:
            return index
    return None


def _collect_attitudes(
    last: _Completed | None, log_probabilities: Sequence[float], label_scores: Mapping[int, float]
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
    mention_log_probabilities: dict[str, float] = {}
    counted = 0
    for completed in reversed(backwards):
        log_probability = sum(log_probabilities[counted : completed.end])
        counted = completed.end
        if completed.mention:
            mention_log_probabilities[completed.mention.text] = log_probability
            log_probability = 0.0
        attitude = completed.attitude
        if attitude:
            for mention in (attitude.target, *attitude.source):
                log_probability += mention_log_probabilities.get(mention.text, 0.0)
            confidence = round(math.exp(log_probability), 4)
            score = round(label_scores[completed.start], 4) if attitude.label else None
            attitudes.append(replace(attitude, score=score, confidence=confidence))
    return sorted(attitudes, key=lambda attitude: position(attitude.target))
