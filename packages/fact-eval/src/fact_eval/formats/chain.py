"""The `chain` format, which holds whole chains of sources and loses nothing.

An example is `said true, rise unknown clerk unknown judge unlikely`. Each target stands once, in
sentence order, with the author's label. Each source that follows is nested in the one before it,
and each `|` goes back up one level. One target with its sources and labels is called an entry.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from fact_eval.formats.base import Format, Piece
from fact_eval.formats.chain_grammar import AT, COMMA, QUOTE, UP, ChainGrammar, Lookalikes
from fact_eval.formats.grammar import Choice, GrammarInput, PieceKey
from fact_eval.formats.spelling import LabelReader
from fact_eval.mentions import (
    BEFORE_ALL,
    Span,
    in_sentence_order,
    occurrences,
    source_order,
    span_of,
    target_order,
)
from fact_eval.projections import AUTHOR_PROJECTIONS
from fact_eval.records import MAX_CHAIN_DEPTH, UNPLACED_SOURCES, Attitude, Mention, Record

#: A token is a quoted mention, a delimiter, or anything else between spaces.
_TOKEN = re.compile(r'"(?:[^"]|"")+"(?!")|[,|]|[^\s,|]+')
_RANK = re.compile(r"[0-9]{1,9}")
_OFFSET = re.compile(rf"{AT}([0-9]{{1,9}})")
#: If these words were read as sources, `not true` would become someone's `true`.
_LABEL_MODIFIERS = ("not", "certainly", "possibly", "probably")
_COMMA_PIECE, _UP_PIECE = Piece(COMMA), Piece(f" {UP}")


@dataclass(frozen=True)
class ChainFormat(Format):
    """The toolkit's own format."""

    @property
    def projections(self) -> tuple[str, ...]:
        return ("chains", "source-target", *AUTHOR_PROJECTIONS)

    def label_piece(self, label: str) -> str:
        (word,) = self.spelling[label]
        return f" {word}"

    def _pieces(self, record: Record, key: PieceKey | None) -> list[Piece]:
        lookalikes = Lookalikes(record.text, key)
        pieces: list[Piece] = []
        previous = BEFORE_ALL
        target = None
        open_chain: tuple[Mention, ...] = ()
        for attitude in in_sentence_order(record.attitudes):
            # A new target starts an entry, and so does every label of the author.
            if not (attitude.source and target and _is_same(attitude.target, target)):
                if target:
                    pieces.append(_COMMA_PIECE)
                target, open_chain = attitude.target, ()
                pieces += map(Piece, lookalikes.spell_target(target, previous))
                previous = span_of(target) or previous
            if attitude.source:
                kept = _shared_levels(open_chain, attitude.source[:-1])
                pieces += [_UP_PIECE] * (len(open_chain) - kept)
                for source in attitude.source[kept:]:
                    pieces += map(Piece, lookalikes.spell_source(source, target))
                open_chain = attitude.source
            pieces.append(self._label_of(attitude, record))
        return pieces

    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        attitudes: list[Attitude] = []
        malformed = []
        previous = BEFORE_ALL
        for tokens in _split_into_entries(output):
            entry, unread = _read_entry(tokens, text, previous, reader)
            attitudes += entry
            if unread:
                malformed.append(" ".join(unread))
            if entry:
                previous = span_of(entry[0].target) or previous
        return attitudes, malformed

    def _first_choices(self, sentence: GrammarInput) -> list[Choice]:
        return [ChainGrammar(self, sentence).target_choice((), set())]


def _is_same(first: Mention, second: Mention) -> bool:
    return first.text == second.text and first.start == second.start


def _shared_levels(first: Sequence[Mention], second: Sequence[Mention]) -> int:
    """Return how many sources two chains have in common at their start."""
    shared = 0
    for one, other in zip(first, second, strict=False):
        if not _is_same(one, other):
            break
        shared += 1
    return shared


def _split_into_entries(output: str) -> Iterator[list[str]]:
    """Yield the tokens of each stretch between commas that is not empty."""
    tokens: list[str] = []
    for token in [*_TOKEN.findall(output), COMMA]:
        if token != COMMA:
            tokens.append(token)
        elif tokens:
            yield tokens
            tokens = []


def _read_entry(
    tokens: list[str], text: str, previous: Span, reader: LabelReader
) -> tuple[list[Attitude], list[str]]:
    """Return one entry's attitudes, and the tokens that are left after the last of them."""
    target, index = _read_mention(tokens, 0, text, partial(target_order, previous=previous), reader)
    if target is None:
        return [], tokens
    attitudes: list[Attitude] = []
    chain: list[Mention] = []
    understood = 0
    has_label = False
    while index < len(tokens):
        token = tokens[index]
        label = None if has_label else _read_label(token, text, reader)
        if label:
            attitudes.append(Attitude(tuple(chain), target, label))
            has_label = True
            index += 1
            understood = index
        elif token == UP and has_label and chain:
            chain.pop()
            index += 1
        elif token.lower() in _LABEL_MODIFIERS and not occurrences(token, text):
            break
        else:
            order = partial(source_order, target=target)
            source, index = _read_mention(tokens, index, text, order, reader)
            if source is None or len(chain) == MAX_CHAIN_DEPTH:
                break
            chain.append(source)
            has_label = False
    return attitudes, tokens[understood:]


def _read_label(token: str, text: str, reader: LabelReader) -> str | None:
    """Return the label that `token` spells. A word of the sentence is never repaired into one."""
    label = reader.exact(token)
    if label or occurrences(token, text):
        return label
    return reader.read([token])


def _read_mention(
    tokens: list[str],
    index: int,
    text: str,
    order: Callable[..., list[Span]],
    reader: LabelReader,
) -> tuple[Mention | None, int]:
    """Return the mention at `index`, or None, and the index after it and its rank or offset.

    `order` sorts the occurrences of the mention's words in the order that ranks count them.
    """
    if tokens[index] in UNPLACED_SOURCES:
        return Mention(tokens[index]), index + 1
    words = _read_words(tokens[index], reader)
    if words is None:
        return None, index
    index += 1
    following = tokens[index] if index < len(tokens) else ""

    offset = _OFFSET.fullmatch(following)
    if offset:
        start = int(offset[1])
        if text.startswith(words, start):
            return Mention(words, start, start + len(words)), index + 1
        return Mention(words), index + 1

    rank = 1
    if _RANK.fullmatch(following):
        rank = int(following)
        index += 1
    spans: Sequence[Span] = occurrences(words, text)
    if not 1 <= rank <= len(spans):
        return Mention(words), index
    if len(spans) > 1:
        spans = order(spans, most=rank)
    return Mention(words, *spans[rank - 1]), index


def _read_words(token: str, reader: LabelReader) -> str | None:
    """Return the words that `token` names, without their quotes, or None if it is no mention."""
    if len(token) > 2 and token.startswith(QUOTE) and token.endswith(QUOTE):
        words = token[1:-1].replace(QUOTE * 2, QUOTE)
        return words if words.strip() else None
    if token == UP or QUOTE in token or reader.exact(token):
        return None
    return token
