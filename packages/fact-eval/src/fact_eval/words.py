"""Words, defined once for the whole toolkit. A mention is a run of them."""

import re
from functools import lru_cache

WORD = re.compile(r"\w+|[^\w\s]")
_INSIDE_WORD = re.compile(r"(?<=\w)\w")

Span = tuple[int, int]


def word_spans(text: str) -> list[Span]:
    """The start and exclusive end of each word."""
    return [match.span() for match in WORD.finditer(text)]


@lru_cache(maxsize=1024)  # a sentence's attitudes name the same words again and again
def occurrences(mention: str, text: str) -> tuple[Span, ...]:
    """Every place where `mention` is a run of whole words of `text`, left to right."""
    if not mention or mention != mention.strip():
        return ()
    found = []
    start = text.find(mention)
    while start >= 0:
        end = start + len(mention)
        if not _INSIDE_WORD.match(text, start) and not _INSIDE_WORD.match(text, end):
            found.append((start, end))
        start = text.find(mention, start + 1)
    return tuple(found)
