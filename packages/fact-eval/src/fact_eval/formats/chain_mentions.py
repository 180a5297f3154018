"""How the `chain` format names a mention: bare where it can, quoted or numbered where it must."""

import re
from collections.abc import Hashable, Sequence
from functools import cached_property, lru_cache

from fact_eval.formats.base import NOTHING, Key, split_words
from fact_eval.formats.spelling import LabelReader
from fact_eval.records import UNPLACED_SOURCES, Mention
from fact_eval.words import WORD, Span, word_spans

COMMA, UP, QUOTE, AT = ",", "|", '"', "@"
NUMBER = re.compile(r"[0-9]+")
_RESERVED = {COMMA, UP, QUOTE, AT, *UNPLACED_SOURCES}


def is_bare(mention: str) -> bool:
    """Whether a mention is one word that cannot be taken for a label, number or delimiter."""
    return bool(
        WORD.fullmatch(mention)
        and mention not in _RESERVED
        and mention.lower() != NOTHING
        and not NUMBER.fullmatch(mention)
        and LabelReader().exact(mention) is None
    )


def escape(text: str) -> str:
    return text.replace(QUOTE, QUOTE * 2)


@lru_cache(maxsize=1 << 16)
def spell(mention: str) -> tuple[str, ...]:
    """The pieces of a mention's words."""
    if is_bare(mention):
        return (f" {mention}",)
    return f" {QUOTE}", *map(escape, split_words(mention)), QUOTE


class Sentence:
    """A sentence's words, and which of its mentions look alike under `key`."""

    def __init__(self, text: str, key: Key) -> None:
        self.text = text
        self.key = key
        self.words = word_spans(text)

    def _signature(self, mention: str) -> Hashable:
        return tuple(map(self.key, spell(mention)))

    @cached_property
    def word_groups(self) -> dict[Hashable, list[Span]]:
        """The places of each distinct word."""
        groups: dict[Hashable, list[Span]] = {}
        for start, end in self.words:
            groups.setdefault(self._signature(self.text[start:end]), []).append((start, end))
        return groups

    def alike(self, mention: str) -> Sequence[Span]:
        """Every run of words that is written as `mention` is."""
        signature, length = self._signature(mention), len(split_words(mention))
        if length <= 1:
            return self.word_groups.get(signature, [])
        runs = zip(self.words, self.words[length - 1 :], strict=False)
        spans = [(first[0], last[1]) for first, last in runs]
        return [span for span in spans if self._signature(self.text[slice(*span)]) == signature]


def name(mention: Mention, order: Sequence[Span]) -> Sequence[str]:
    """A mention's pieces, with what it takes to tell it from the others in `order`."""
    if mention.start is None:
        return [f" {mention.text}"] if mention.text in UNPLACED_SOURCES else spell(mention.text)
    if (mention.start, mention.end) not in order:  # it starts or ends inside a word
        return [*spell(mention.text), f" {AT}{mention.start}"]
    rank = order.index((mention.start, mention.end)) + 1
    return [*spell(mention.text), f" {rank}"] if rank > 1 else spell(mention.text)
