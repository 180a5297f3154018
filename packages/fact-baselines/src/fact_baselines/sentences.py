"""Turn a text into what the encoder reads: subword ids, and the places that may be mentions.

The heads that find mentions see a sentence as a list of *columns*. The first three columns are
AUTHOR, GEN and DUMMY, the sources that have no place in the text. Each further column is a run
of letters and digits, or a single punctuation mark. A mention is a run of columns.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from fact_eval import UNPLACED_SOURCES, WORD, Span
from fact_train import plain_quotes

#: The number of the first column that has a place in the text.
FIRST_WORD = len(UNPLACED_SOURCES)

# Saved weights depend on this division, because a model measures distances in columns. It differs
# from fact-eval's words only in `n't`, which `TokenizedSentence.span_of_columns` makes up for.
_COLUMN = re.compile(r"\w+|[^\w\s]")
# A line of dashes is one subword but many columns. With this limit on the columns of one subword,
# the limit on a sentence's subwords bounds the time and memory of the heads too.
_MAX_COLUMNS_IN_A_SUBWORD = 3

_NEEDLESS_SPACE = re.compile(
    r"""
    ^\s+ | (?<=\s)\s+ | \s+$                        # at either end, or after another space
    | (?<=[(\[{$`“‘])\s+                            # after an opening mark
    | \s+(?= [,.;:!?%)\]}]+(?!\w) | '' | ”          # before a closing mark
        | n['’]t\b | ['’](?:s|re|ve|ll|d|m)\b )     # before the second half of a contraction
    | (?<=[s'])\s+(?=['’](?!\S))                    # before the apostrophe of a plural
    """,
    re.VERBOSE | re.IGNORECASE,
)
_STRAIGHT_QUOTE = re.compile(r'(?<!\s)(?P<space_before>\s*)"(?=(?P<space_after>\s*))')


class ColumnKind(IntEnum):
    """What a column holds. The first three values are also the numbers of those columns."""

    AUTHOR = 0
    GEN = 1
    DUMMY = 2
    WORD = 3
    #: A word that starts inside the last subword of the word before it, as `re` does in `'re`.
    FUSED_WORD = 4


@dataclass
class TokenizedSentence:
    """A sentence's subword ids, and where its subwords and columns lie in the original text."""

    text: str
    ids: list[int]
    #: The place in `ids` of the text's first subword. Special tokens such as [CLS] come before.
    first_subword: int
    #: The character offsets in `text` of each subword, without the special tokens.
    starts: list[int]
    ends: list[int]
    #: For each column: its characters, its places in `ids`, and its kind. See `add_columns`.
    columns: list[Span] = field(default_factory=list)
    column_tokens: list[range] = field(default_factory=list)
    kinds: list[ColumnKind] = field(default_factory=list)

    def add_columns(self) -> None:
        """Divide the sentence into columns. AUTHOR, GEN and DUMMY each get the first token."""
        self.columns = [(0, 0)] * FIRST_WORD
        self.column_tokens = [range(1)] * FIRST_WORD
        self.kinds = [ColumnKind.AUTHOR, ColumnKind.GEN, ColumnKind.DUMMY]
        previous_token = -1
        fused_in_a_row = 0
        for match in _COLUMN.finditer(self.text):
            tokens = self._overlapping_tokens(match.span())
            if not tokens:  # The tokenizer dropped these characters.
                continue
            fused_in_a_row = fused_in_a_row + 1 if tokens.start == previous_token else 0
            previous_token = tokens[-1]
            if fused_in_a_row < _MAX_COLUMNS_IN_A_SUBWORD:
                self.columns.append(match.span())
                self.column_tokens.append(tokens)
                self.kinds.append(ColumnKind.FUSED_WORD if fused_in_a_row else ColumnKind.WORD)

    def tokens_of(self, span: Span) -> range:
        """Return the places in `ids` of the subwords that overlap `span`.

        If the tokenizer dropped all of the span's characters, return the nearest subword.
        """
        overlapping = self._overlapping_tokens(span)
        if overlapping:
            return overlapping
        if not self.starts:
            return range(1)
        last_subword = self.first_subword + len(self.starts) - 1
        nearest = min(overlapping.start, last_subword)
        return range(nearest, nearest + 1)

    def columns_of(self, span: Span) -> range:
        """Return the numbers of the columns that overlap `span`."""
        start, end = span
        first = bisect_right(self.columns, start, FIRST_WORD, key=lambda column: column[1])
        stop = bisect_left(self.columns, end, first, key=lambda column: column[0])
        return range(first, stop)

    def span_of_columns(self, first: int, last: int) -> Span:
        """Return the span of the mention that runs from column `first` to column `last`.

        It ends where a word of fact-eval ends, so the column `isn` of `isn't` gives `is`.
        """
        start, _ = self.columns[first]
        last_start, last_end = self.columns[last]
        last_word = WORD.match(self.text, last_start)
        return start, last_word.end() if last_word else last_end

    def _overlapping_tokens(self, span: Span) -> range:
        start, end = span
        first = bisect_right(self.ends, start)
        stop = bisect_left(self.starts, end)
        return range(self.first_subword + first, self.first_subword + stop)


def tokenize(tokenizer: Any, texts: Sequence[str], with_columns: bool) -> list[TokenizedSentence]:
    """Return each text as `tokenizer`, which is from the `tokenizers` library, divides it."""
    typed = [typed_text(text) for text in texts]
    encodings = tokenizer.encode_batch([plain for plain, _ in typed])
    sentences = []
    for text, (_, origins), encoding in zip(texts, typed, encodings, strict=True):
        sentence = _sentence_of(text, origins, encoding)
        if with_columns:
            sentence.add_columns()
        sentences.append(sentence)
    return sentences


def _sentence_of(text: str, origins: list[int], encoding: Any) -> TokenizedSentence:
    """Return the sentence for an encoding of `typed_text(text)`, with offsets into `text`."""
    places = [place for place, part in enumerate(encoding.sequence_ids) if part is not None]
    if not places:
        # The encoder needs a token to read, even from a tokenizer that adds no special ones.
        return TokenizedSentence(text, encoding.ids or [0], 0, [], [])
    offsets = encoding.offsets[places[0] : places[-1] + 1]
    origins = [*origins, len(text)]
    starts = [origins[start] for start, _ in offsets]
    ends = [origins[end - 1] + 1 if end > start else origins[start] for start, end in offsets]
    return TokenizedSentence(text, encoding.ids, places[0], starts, ends)


def typed_text(text: str) -> tuple[str, list[int]]:
    """Return `text` as a person would type it, and the offset in `text` of each character.

    Corpora come tokenized, as in `He did n't .`, and users' text does not. Removing the added
    spaces gives the encoder the same input for both, in the form that it was pretrained on.
    """
    spaces = [match.span() for match in _NEEDLESS_SPACE.finditer(text)]
    spaces += _spaces_inside_quotes(text)
    dropped = {offset for start, end in spaces for offset in range(start, end)}
    kept = [offset for offset in range(len(text)) if offset not in dropped]
    joined = "".join(text[offset] for offset in kept) if dropped else text
    plain, offsets_in_joined = plain_quotes(re.sub(r"\s", " ", joined))
    return plain, [kept[offset] for offset in offsets_in_joined[: len(plain)]]


def _spaces_inside_quotes(text: str) -> Iterator[Span]:
    """Yield the space between the quoted words and each `"` that has space on both sides.

    Such marks are taken to open and to close in turn, but one that ends the text always closes.
    """
    if '"' not in text:
        return
    for number, match in enumerate(_STRAIGHT_QUOTE.finditer(text)):
        starts_text = match.start() == 0
        ends_text = match.end("space_after") == len(text)
        if (match["space_before"] or starts_text) and (match["space_after"] or ends_text):
            closes = ends_text or number % 2 == 1
            yield match.span("space_before" if closes else "space_after")
