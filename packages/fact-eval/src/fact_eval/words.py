"""Words, defined once for the whole toolkit. A mention is a run of them."""

import re
from functools import lru_cache

#: A word is a run of letters and digits, or any other single character that is not a space.
#: As in the Penn Treebank, `n't` is a word of its own, so `isn't` is `is` and `n't`.
WORD = re.compile(r"[nN]['’][tT]\b|\w+(?!(?<=[nN])['’][tT]\b)|[^\w\s]")
#: Matches at a place between two letters or digits, unless `n't` starts there.
_INSIDE_WORD = re.compile(r"(?<=\w)(?![nN]['’][tT]\b)\w")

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
