"""A sentence as the encoder sees it: subwords, and the words that may be mentions."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from fact_eval import UNPLACED_SOURCES, Span, word_spans
from fact_train import plain_quotes

#: A sentence's columns are AUTHOR, GEN and DUMMY, and then its words.
FIRST_WORD = len(UNPLACED_SOURCES)
# A rule of dashes is many words in one subword. With a cap, the token limit bounds all costs.
_WORDS_IN_A_SUBWORD = 3

_NEEDLESS_SPACE = re.compile(
    r"""^\s+ | (?<=\s)\s+ | \s+$
    | (?<=[(\[{$`“‘])\s+
    | \s+(?= [,.;:!?%)\]}]+(?!\w) | n['’]t\b | ['’](?:s|re|ve|ll|d|m)\b | '' | ” )
    | (?<=[s'])\s+(?=['’](?!\S))""",
    re.VERBOSE | re.IGNORECASE,
)
_STRAIGHT_QUOTE = re.compile(r'(?<!\s)(\s*)"(?=(\s*))')


class Kind(IntEnum):
    """What a column holds. The first three are the sources that have no place in the text."""

    AUTHOR = 0
    GEN = 1
    DUMMY = 2
    WORD = 3
    #: A word that starts inside the subword of the word before it.
    FUSED_WORD = 4


@dataclass
class Sentence:
    """Token ids, and how they lie in the original text."""

    text: str
    ids: list[int]
    #: The number of special tokens before the text's own, and those tokens' character offsets.
    lead: int
    starts: list[int]
    ends: list[int]
    #: Each column's characters, subwords and kind. Only the heads that find mentions have them.
    columns: list[Span] = field(default_factory=list)
    column_tokens: list[range] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)

    def tokens(self, span: Span) -> range:
        """The subwords that overlap `span`, or the nearest if the tokenizer dropped its text."""
        if overlapping := self._overlapping(span):
            return overlapping
        nearest = min(overlapping.start, self.lead + len(self.starts) - 1) if self.starts else 0
        return range(nearest, nearest + 1)

    def columns_of(self, span: Span) -> range:
        """The columns of the words that overlap `span`."""
        first = bisect_right(self.columns, span[0], FIRST_WORD, key=lambda word: word[1])
        return range(first, bisect_left(self.columns, span[1], first, key=lambda word: word[0]))

    def add_columns(self) -> None:
        """List the candidates for a mention. Those with no place take the first token."""
        self.columns = [(0, 0)] * FIRST_WORD
        self.column_tokens = [range(1)] * FIRST_WORD
        self.kinds = [Kind.AUTHOR, Kind.GEN, Kind.DUMMY]
        previous, fused = -1, 0
        for word in word_spans(self.text):
            if not (tokens := self._overlapping(word)):
                continue
            fused = fused + 1 if tokens.start == previous else 0
            previous = tokens[-1]
            if fused < _WORDS_IN_A_SUBWORD:
                self.columns.append(word)
                self.column_tokens.append(tokens)
                self.kinds.append(Kind.FUSED_WORD if fused else Kind.WORD)

    def _overlapping(self, span: Span) -> range:
        first, stop = bisect_right(self.ends, span[0]), bisect_left(self.starts, span[1])
        return range(self.lead + first, self.lead + stop)


def natural_text(text: str) -> tuple[str, list[int]]:
    """`text` as a person would type it, and each character's offset in the original.

    Corpora come tokenized (`` He did n't . '') and users' text does not. Undoing that gives the
    encoder the same input for both, and the kind of input that it was pretrained on.
    """
    gaps = [match.span() for match in _NEEDLESS_SPACE.finditer(text)]
    dropped = {offset for gap in (*gaps, *_gaps_in_quotes(text)) for offset in range(*gap)}
    kept = [offset for offset in range(len(text)) if offset not in dropped]
    joined = "".join(text[offset] for offset in kept) if dropped else text
    plain, origin = plain_quotes(re.sub(r"\s", " ", joined))
    return plain, [kept[origin[index]] for index in range(len(plain))]


def _gaps_in_quotes(text: str) -> Iterator[Span]:
    """The inner space of each straight quotation mark that stands alone."""
    if '"' not in text:
        return
    for number, match in enumerate(_STRAIGHT_QUOTE.finditer(text)):
        first, last = match.start() == 0, match.end(2) == len(text)
        if (match[1] or first) and (match[2] or last):
            yield match.span(1 if last or number % 2 else 2)


def tokenize(tokenizer: Any, texts: Sequence[str], with_columns: bool) -> list[Sentence]:
    """Each text as a `Sentence`, by a tokenizer of the `tokenizers` library."""
    natural = [natural_text(text) for text in texts]
    encodings = tokenizer.encode_batch([plain for plain, _ in natural])
    sentences = [
        _sentence(text, origin, encoding)
        for text, (_, origin), encoding in zip(texts, natural, encodings, strict=True)
    ]
    for sentence in sentences if with_columns else ():
        sentence.add_columns()
    return sentences


def _sentence(text: str, origin: list[int], encoding: Any) -> Sentence:
    own = [index for index, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    offsets = encoding.offsets[own[0] : own[-1] + 1] if own else []
    origin = [*origin, len(text)]
    starts = [origin[start] for start, _ in offsets]
    ends = [origin[end - 1] + 1 if end > start else origin[start] for start, end in offsets]
    return Sentence(text, encoding.ids or [0], own[0] if own else 0, starts, ends)
