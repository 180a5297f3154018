"""`said true, rise unknown clerk unknown judge unlikely`: whole chains, short and lossless.

Each target stands once, in sentence order, with the author's label. Each source that follows
is nested in the one before it, and each `|` goes back up one level.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from fact_eval.formats.base import (
    Format,
    Key,
    Piece,
    Shape,
    Step,
    in_sentence_order,
    label_to_write,
)
from fact_eval.formats.chain_grammar import ChainGrammar
from fact_eval.formats.chain_mentions import AT, COMMA, NUMBER, QUOTE, UP, Sentence, name
from fact_eval.formats.placing import BEFORE_ALL, source_order, span_of, target_order
from fact_eval.formats.spelling import LabelReader
from fact_eval.records import (
    AUTHOR_PROJECTIONS,
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
)
from fact_eval.words import Span, occurrences

_TOKEN = re.compile(r'"(?:[^"]|"")+"(?!")|[,|]|[^\s,|]+')
_MARK = re.compile(rf"{AT}?{NUMBER.pattern}")
#: Read as a source and then normalized, these would turn `not true` into someone's `true`.
_MODIFIERS = ("not", "possibly", "probably")


@dataclass(frozen=True)
class ChainFormat(Format):
    """The toolkit's own format."""

    @property
    def projections(self) -> tuple[str, ...]:
        return ("chains", "source-target", *AUTHOR_PROJECTIONS)

    def _pieces(self, record: Record, key: Key) -> list[Piece]:
        sentence, previous = Sentence(record.text, key), BEFORE_ALL
        pieces: list[Piece] = []
        for target, attitudes in _entries(record.attitudes):
            if pieces:
                pieces.append(Piece(COMMA))
            pieces += map(Piece, name(target, target_order(sentence.alike(target.text), previous)))
            previous = span_of(target) or previous
            path: tuple[Mention, ...] = ()
            for attitude in attitudes:
                kept = _shared_levels(path, attitude.source[:-1])
                pieces += [Piece(f" {UP}")] * (len(path) - kept)
                for source in attitude.source[kept:]:
                    order = source_order(sentence.alike(source.text), target)
                    pieces += map(Piece, name(source, order))
                (word,) = self.spelling[label_to_write(attitude, record)]
                pieces.append(Piece(f" {word}", is_label=True))
                path = attitude.source
        return pieces

    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        attitudes: list[Attitude] = []
        malformed, previous = [], BEFORE_ALL
        for is_comma, group in groupby(_TOKEN.findall(output), key=COMMA.__eq__):
            if is_comma:
                continue
            tokens = list(group)
            entry, unread = _read_entry(tokens, text, previous, reader)
            attitudes += entry
            if unread:
                malformed.append(" ".join(unread))
            if entry:
                previous = span_of(entry[0].target) or previous
        return attitudes, malformed

    def _grammar(
        self, text: str, projection: str, shape: Shape, targets: Sequence[Mention] | None, key: Key
    ) -> Sequence[Step]:
        grammar = ChainGrammar(self.spelling, Sentence(text, key), projection, shape, targets)
        return grammar.next_target(BEFORE_ALL, 0)


def _entries(attitudes: Sequence[Attitude]) -> Iterator[tuple[Mention, list[Attitude]]]:
    """Each target with its attitudes, parents first. A second author label opens a new entry."""
    entry: list[Attitude] = []
    for attitude in in_sentence_order(attitudes):
        if entry and not (attitude.source and _same(attitude.target, entry[0].target)):
            yield entry[0].target, entry
            entry = []
        entry.append(attitude)
    if entry:
        yield entry[0].target, entry


def _same(one: Mention, other: Mention) -> bool:
    return (one.text, one.start) == (other.text, other.start)


def _shared_levels(path: Sequence[Mention], parents: Sequence[Mention]) -> int:
    differing = (i for i, pair in enumerate(zip(path, parents, strict=False)) if not _same(*pair))
    return next(differing, min(len(path), len(parents)))


def _read_entry(
    tokens: list[str], text: str, previous: Span, reader: LabelReader
) -> tuple[list[Attitude], list[str]]:
    """One target's attitudes, and the tokens from the first fault onwards."""
    attitudes: list[Attitude] = []
    order = partial(target_order, previous=previous)
    target, index = _read_mention(tokens, 0, text, order, reader)
    path: list[Mention] = []
    understood, labelled = 0, False
    while target and index < len(tokens):
        token = tokens[index]
        if token == UP and labelled and path:
            path.pop()
            index += 1
        elif not labelled and (label := _read_label(token, text, reader)):
            attitudes.append(Attitude(tuple(path), target, label))
            understood = index = index + 1
            labelled = True
        elif token.lower() in _MODIFIERS and not occurrences(token, text):
            break
        else:
            order = partial(source_order, target=target)
            source, index = _read_mention(tokens, index, text, order, reader)
            if source is None or len(path) == MAX_CHAIN_DEPTH:
                break
            path.append(source)
            labelled = False
    return attitudes, tokens[understood:]


def _read_label(token: str, text: str, reader: LabelReader) -> str | None:
    # A word of the sentence that is one edit from a label is a source, not a slip.
    return reader.exact(token) or (None if occurrences(token, text) else reader.read([token]))


def _read_mention(
    tokens: list[str],
    index: int,
    text: str,
    order: Callable[..., list[Span]],
    reader: LabelReader,
) -> tuple[Mention | None, int]:
    """The mention at `index`, if there is one, and the index after it and its mark."""
    token = tokens[index]
    if token in UNPLACED_SOURCES:
        return Mention(token), index + 1
    if len(token) > 2 and token[0] == token[-1] == QUOTE:
        token = token[1:-1].replace(QUOTE * 2, QUOTE)
    elif token == UP or QUOTE in token or reader.exact(token):
        return None, index
    if not token.strip():
        return None, index
    marked = index + 1 < len(tokens) and _MARK.fullmatch(tokens[index + 1][:9])
    mark, after = (marked[0], index + 2) if marked else ("1", index + 1)
    spans: Sequence[Span]
    if mark.startswith(AT):
        start = int(mark[1:])
        spans, rank = [(start, start + len(token))] * text.startswith(token, start), 1
    else:
        spans, rank = occurrences(token, text), int(mark)
        spans = order(spans, most=rank) if len(spans) > 1 else spans
    return (Mention(token, *spans[rank - 1]) if 0 < rank <= len(spans) else Mention(token)), after
