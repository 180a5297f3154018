"""Greedy search for one sentence, as a generator that asks the model only at real choices."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from fact_eval import Attitude, Step, score_of_label
from fact_train.generative.prompts import Ids, Vocabulary


class Query(NamedTuple):
    """Feed `tokens` from `position` on, and score `allowed` as the next token.

    The answer is their logits or, if `allowed` is None, the best id of the whole vocabulary.
    A position that was fed before is overwritten, which lets a search look down a branch.
    """

    position: int
    tokens: Sequence[int]
    allowed: Sequence[int] | None


Result = TypeVar("Result")
Search = Generator[Query, Sequence[float], Result]


@dataclass(frozen=True)
class Grounded:
    """The attitudes that a search wrote, and whether it ended within the token limit."""

    attitudes: list[Attitude]
    complete: bool


class _Trail(NamedTuple):
    """A finished step, the output's length at its end, and the steps before it."""

    step: Step
    end: int
    before: "_Trail | None"


#: A step under way: its ids, how many of them are written, and what led to it.
_Reading = tuple[Step, Ids, int, _Trail | None]


def free_search(start: int, end: int, max_tokens: int) -> Search[list[int]]:
    """The ids that the model writes when nothing holds it to a grammar, its end token included."""
    written = [start]
    while len(written) <= max_tokens and end not in written[1:][-1:]:
        (best,) = yield Query(len(written) - 1, written[-1:], None)
        written.append(int(best))
    return written[1:]


def grounded_search(
    first: Sequence[Step], vocabulary: Vocabulary, start: int, max_tokens: int
) -> Search[Grounded]:
    """The best attitudes that the grammar allows, each with a confidence and an expected score.

    Different steps can begin with the same tokens, so it follows every reading of the output
    so far until the tokens tell them apart.
    """
    written, log_probabilities, fed = [start], [0.0], 0
    scores: dict[int, float] = {}
    readings = _open(first, None, 1, vocabulary, set())
    while len(written) <= max_tokens:
        options: dict[int, list[_Reading]] = {}
        for reading in readings:
            options.setdefault(reading[1][reading[2]], []).append(reading)
        allowed, logits = list(options), [0.0]
        if len(allowed) > 1:
            logits = list((yield Query(fed, written[fed:], allowed)))
            fed = len(written)
            if labels := [
                r for r in readings if r[2] == 0 and r[0].attitude and r[0].attitude.label
            ]:
                scores[fed] = yield from _expected_score(labels, allowed, logits, fed)
        best = max(logits)
        written.append(allowed[logits.index(best)])
        log_probabilities.append(-math.log(sum([math.exp(logit - best) for logit in logits])))
        if written[-1] == vocabulary.end:
            return Grounded(
                _attitudes(options[vocabulary.end][0][3], log_probabilities, scores), True
            )
        readings = _advance(options[written[-1]], len(written), vocabulary)
    return Grounded(_attitudes(readings[0][3], log_probabilities, scores), False)


def _open(
    steps: Iterable[Step],
    trail: _Trail | None,
    length: int,
    vocabulary: Vocabulary,
    settled: set[Ids],
) -> list[_Reading]:
    """Begin each step. Of those that settle something with the same ids, only the first lives."""
    readings: list[_Reading] = []
    for step in steps:
        ids = vocabulary.piece(step.piece) if step.then else (vocabulary.end,)
        if step.mention or step.attitude:
            if ids in settled:
                continue
            settled.add(ids)
        if ids:
            readings.append((step, ids, 0, trail))
        elif step.then:
            readings += _open(step.then(), _Trail(step, length, trail), length, vocabulary, settled)
    return readings


def _advance(readings: Iterable[_Reading], length: int, vocabulary: Vocabulary) -> list[_Reading]:
    advanced: list[_Reading] = []
    settled: set[Ids] = set()
    for step, ids, done, trail in readings:
        if done + 1 < len(ids):
            advanced.append((step, ids, done + 1, trail))
        elif step.then:
            advanced += _open(step.then(), _Trail(step, length, trail), length, vocabulary, settled)
    return advanced


def _expected_score(
    labels: Sequence[_Reading],
    allowed: Sequence[int],
    logits: Sequence[float],
    position: int,
    depth: int = 0,
) -> Search[float]:
    """The mean score of labels that share `depth` tokens, given the logits of their next one."""
    branches: dict[int, list[_Reading]] = {}
    for label in labels:
        branches.setdefault(label[1][depth], []).append(label)
    branch_logits = [logits[allowed.index(token)] for token in branches]
    weights = [math.exp(logit - max(branch_logits)) for logit in branch_logits]
    total = 0.0
    for weight, branch in zip(weights, branches.values(), strict=True):
        if len(branch) == 1:
            attitude = branch[0][0].attitude
            value = (attitude and score_of_label(attitude.label or "")) or 0.0
        else:  # as `possibly true` and `possibly false` do, they part only later
            fork = next(at for at in count(depth) if len({ids[at] for _, ids, _, _ in branch}) > 1)
            tokens = list(dict.fromkeys(ids[fork] for _, ids, _, _ in branch))
            later = yield Query(position, branch[0][1][:fork], tokens)
            value = yield from _expected_score(branch, tokens, later, position, fork)
        total += weight * value
    return total / sum(weights)


def _steps(trail: _Trail | None) -> Iterator[_Trail]:
    backwards = []
    while trail:
        backwards.append(trail)
        trail = trail.before
    return reversed(backwards)


def _attitudes(
    trail: _Trail | None, log_probabilities: Sequence[float], scores: dict[int, float]
) -> list[Attitude]:
    """An attitude's confidence is the probability of its target, its sources and its label."""
    attitudes, settled_at = [], 0
    of_mention: dict[str, float] = {}
    for step, end, before in _steps(trail):
        if not (step.mention or step.attitude):
            continue
        own, settled_at = sum(log_probabilities[settled_at:end]), end
        if step.mention:
            of_mention[step.mention.text], own = own, 0.0
        if attitude := step.attitude:
            mentions = (attitude.target, *attitude.source)
            total = own + sum(of_mention.get(mention.text, 0.0) for mention in mentions)
            score = scores.get(before.end if before else 1)
            score = None if score is None else round(score, 4)
            attitudes.append(replace(attitude, score=score, confidence=round(math.exp(total), 4)))
    return attitudes
