"""Placing a sentence's tokens in its text. offsets.txt drifts, so it is not used."""

import re
from collections.abc import Sequence
from itertools import groupby

from fact_eval import Span

_NOT_SPACE = re.compile(r"\S+")
_ALIKE = (("``", "''", '"', "“", "”"), ("...", ". . .", "…"))
_SPELLINGS = {spelling: group for group in _ALIKE for spelling in group}
_TOKENS_AHEAD = 8
_CHARACTERS_AHEAD = 500


def align(tokens: Sequence[str], text: str) -> list[Span | None]:
    """Each token's span, left to right; None for a blank token and for one that is not there."""
    spans: list[Span | None] = [None] * len(tokens)
    words = [(index, token.strip()) for index, token in enumerate(tokens) if token.strip()]
    position = next_word = 0
    while next_word < len(words):
        word = words[next_word][1]
        start = position + text.startswith(" ", position)
        end = start + len(word)
        if text.startswith(word, start) and not text[end : end + 1].isalnum():
            skipped, span = 0, (start, end)
        else:
            ahead = [word for _, word in words[next_word : next_word + _TOKENS_AHEAD]]
            if (found := _resume(ahead, text, position)) is None:
                next_word += 1
                continue
            skipped, span = found
        next_word += skipped
        spans[words[next_word][0]], position = span, span[1]
        next_word += 1
    _fill_gaps([index for index, _ in words], spans, text)
    return spans


def _resume(words: Sequence[str], text: str, position: int) -> tuple[int, Span] | None:
    """Where tokens and text meet again after passing over the fewest characters of either."""
    position = rest.start() if (rest := _NOT_SPACE.search(text, position)) else position
    best: tuple[int, int, Span] | None = None
    passed = 0
    for skipped, word in enumerate(words):
        if best and best[0] <= passed:
            break
        span = _find(word, text, position)
        if span and _is_token(span, words[skipped + 1 : skipped + 2], text, in_step=not skipped):
            cost = passed + span[0] - position
            best = min(best, (cost, skipped, span)) if best else (cost, skipped, span)
        passed += len(word)
    return best[1:] if best else None


def _is_token(span: Span, following: Sequence[str], text: str, in_step: bool) -> bool:
    """Whether a match is a token, as `wo` is before `n't`, and not just the `a` of `about`."""
    start, end = span
    if end == len(text) or not text[end - 1 : end + 1].isalnum():
        return True
    if text.startswith(tuple(following), end):
        return True
    return in_step and not text.startswith(tuple(following), start)


def _find(word: str, text: str, position: int) -> Span | None:
    """The first spelling of `word` that does not begin inside another word."""
    found = []
    for spelling in _SPELLINGS.get(word, (word,)):
        limit = position + _CHARACTERS_AHEAD + len(spelling)
        start = text.find(spelling, position, limit)
        while start > position and text[start - 1 : start + 1].isalnum():
            start = text.find(spelling, start + 1, limit)
        if start >= 0:
            found.append((start, start + len(spelling)))
    return min(found, default=None)


def _fill_gaps(indices: Sequence[int], spans: list[Span | None], text: str) -> None:
    """Tokens that the text spells another way take the words between their neighbours."""
    runs = [list(run) for _, run in groupby(indices, lambda index: spans[index] is None)]
    for number, run in enumerate(runs):
        if spans[run[0]] is not None:
            continue
        before = spans[runs[number - 1][-1]] if number else None
        after = spans[runs[number + 1][0]] if number + 1 < len(runs) else None
        start, end = before[1] if before else 0, after[0] if after else len(text)
        gap = [match.span() for match in _NOT_SPACE.finditer(text, start, end)]
        if len(gap) == len(run):
            for index, span in zip(run, gap, strict=True):
                spans[index] = span
