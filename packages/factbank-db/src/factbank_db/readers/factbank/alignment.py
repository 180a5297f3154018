"""Finding a sentence's tokens in its text, even where the two are spelled differently."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fact_eval import Span

_NOT_SPACE = re.compile(r"\S+")
#: The marks that the tokens and the text may spell differently.
_EQUIVALENT_MARKS = (("``", "''", '"', "“", "”"), ("...", ". . .", "…"))
_SPELLINGS = {mark: marks for marks in _EQUIVALENT_MARKS for mark in marks}
#: How far ahead to look for agreement, once the tokens and the text differ.
_TOKENS_AHEAD = 8
_CHARACTERS_AHEAD = 500


class _Agreement(NamedTuple):
    """A token that is found in the text, and what had to be passed over to get to it."""

    characters_passed: int
    tokens_passed: int
    span: Span


def align(tokens: Sequence[str], text: str) -> list[Span | None]:
    """Return each token's span in `text`. A token that is blank or is not there gets None."""
    indices = [index for index, token in enumerate(tokens) if token.strip()]
    words = [tokens[index].strip() for index in indices]
    word_spans = _spans_of_equal_words(words, text)
    _fill_gaps(word_spans, text)
    span_of_index = dict(zip(indices, word_spans, strict=True))
    return [span_of_index.get(index) for index in range(len(tokens))]


def _spans_of_equal_words(words: Sequence[str], text: str) -> list[Span | None]:
    """Find the words in the text from left to right."""
    spans: list[Span | None] = [None] * len(words)
    position = 0
    index = 0
    while index < len(words):
        start = position + 1 if text.startswith(" ", position) else position
        end = start + len(words[index])
        if text.startswith(words[index], start) and not text[end : end + 1].isalnum():
            spans[index] = (start, end)
            position = end
        elif agreement := _next_agreement(words[index : index + _TOKENS_AHEAD], text, position):
            index += agreement.tokens_passed
            spans[index] = agreement.span
            _, position = agreement.span
        index += 1
    return spans


def _next_agreement(words: Sequence[str], text: str, position: int) -> _Agreement | None:
    """Return where the words and the text agree again, passing over the fewest characters."""
    if rest := _NOT_SPACE.search(text, position):
        position = rest.start()
    best = None
    characters_of_passed_words = 0
    for index, word in enumerate(words):
        if best and best.characters_passed <= characters_of_passed_words:
            break
        span = _find_word(word, text, position)
        following = words[index + 1] if index + 1 < len(words) else None
        if span and _is_whole_token(span, following, text, is_next_word=index == 0):
            start, _ = span
            found = _Agreement(characters_of_passed_words + start - position, index, span)
            if best is None or found < best:
                best = found
        characters_of_passed_words += len(word)
    return best


def _find_word(word: str, text: str, position: int) -> Span | None:
    """Return the first span from `position` on that spells `word` and is not inside a word."""
    found = []
    for spelling in _SPELLINGS.get(word, (word,)):
        limit = position + _CHARACTERS_AHEAD + len(spelling)
        start = text.find(spelling, position, limit)
        while start > position and text[start - 1 : start + 1].isalnum():
            start = text.find(spelling, start + 1, limit)
        if start >= 0:
            found.append((start, start + len(spelling)))
    return min(found, default=None)


def _is_whole_token(span: Span, following: str | None, text: str, is_next_word: bool) -> bool:
    """Return whether a match is a token, as `wo` is in `won't`, and not the `a` of `about`.

    `following` is the token after it, and `is_next_word` is true if no token was passed over.
    """
    start, end = span
    ends_inside_word = end < len(text) and text[end - 1 : end + 1].isalnum()
    if not ends_inside_word:
        return True
    if following is None:
        return is_next_word
    if text.startswith(following, end):
        return True
    return is_next_word and not text.startswith(following, start)


def _fill_gaps(spans: list[Span | None], text: str) -> None:
    """Give tokens that were not found the words between their neighbours, if the counts agree."""
    missing: list[int] = []
    gap_start = 0
    end_of_text = (len(text), len(text))
    for index, span in enumerate([*spans, end_of_text]):
        if span is None:
            missing.append(index)
            continue
        start, end = span
        if missing:
            words = [word.span() for word in _NOT_SPACE.finditer(text, gap_start, start)]
            if len(words) == len(missing):
                spans[missing[0] : index] = words
            missing = []
        gap_start = end
