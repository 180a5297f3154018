"""`Wu [sold | true] it`: the 2023 paper's format that marks the author's targets in place."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fact_eval.formats.base import (
    END,
    Format,
    Key,
    Piece,
    Shape,
    Step,
    forced,
    in_sentence_order,
    label_to_write,
    longer_or_done,
    split_words,
)
from fact_eval.formats.placing import place, span_of
from fact_eval.formats.spelling import LabelReader
from fact_eval.records import AUTHOR_PROJECTIONS, Attitude, Mention, Record, mention_at
from fact_eval.words import Span, word_spans

OPEN, BAR, CLOSE = "[", " |", "]"
_MOST_BRACKETS_IN_TARGET = 64
_FIELD = r"([^\[\]|,]*)"
_TAILS = {1: re.compile(rf" ?\|{_FIELD}\]"), 2: re.compile(rf" ?\|{_FIELD}[|,]{_FIELD}\]")}


@dataclass(frozen=True)
class InlineFormat(Format):
    """The whole sentence again. Of two targets that overlap it can mark only the first."""

    @property
    def projections(self) -> tuple[str, ...]:
        return AUTHOR_PROJECTIONS

    def projection_read(self, projection: str) -> str:
        """Return `author` whatever was asked for, since this format cannot name a source."""
        return "author"

    def label_piece(self, label: str) -> str:
        return " " + f"{BAR} ".join(self.spelling[label])

    def _pieces(self, record: Record, key: Key) -> list[Piece]:
        text, cursor = record.text, 0
        pieces: list[Piece] = []
        for attitude in in_sentence_order(place(record.attitudes, text)):
            span = span_of(attitude.target)
            if span is None or span[0] < cursor:
                continue
            label = self.label_piece(label_to_write(attitude, record))
            pieces += map(Piece, [*_opening(text, cursor, span), BAR])
            pieces += [Piece(label, is_label=True), Piece(CLOSE)]
            cursor = span[1]
        return [*pieces, *map(Piece, split_words(text[cursor:]))] if pieces else []

    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        attitudes, malformed = [], []
        read, cursor = 0, len(text) - len(text.lstrip())
        for tail in _TAILS[len(self.spelling["UU"])].finditer(output):
            if text.startswith(output[read : tail.end()], cursor):
                continue  # the sentence's own brackets
            stretch = output[read : tail.start()]
            target, opening = _target(stretch, text, cursor)
            malformed += _stray_marks(stretch[:opening], text)
            label = reader.read(tail.groups()) if target.text else None
            if label is None:
                malformed.append(output[read + opening : tail.end()])
            else:
                attitudes.append(Attitude((), target, label))
            read, cursor = tail.end(), target.end or cursor
        return place(attitudes, text), malformed + _stray_marks(output[read:], text)

    def _grammar(
        self, text: str, projection: str, shape: Shape, targets: Sequence[Mention] | None, key: Key
    ) -> Sequence[Step]:
        grammar = _Grammar(self, text, word_spans(text), shape, targets)
        return grammar.onwards(0, 0) if grammar.words else []


def _copy(text: str, cursor: int, end: int) -> str:
    return " " + text[:end].lstrip() if cursor == 0 else text[cursor:end]


def _opening(text: str, cursor: int, target: Span) -> list[str]:
    """The pieces from `cursor` to the end of the next target."""
    start, end = target
    return [*split_words(_copy(text, cursor, start) + OPEN), *split_words(text[start:end])]


def _target(stretch: str, text: str, cursor: int) -> tuple[Mention, int]:
    """The target that ends `stretch`, and where its bracket opens.

    While the output copies the sentence faithfully, it gives the offsets too.
    """
    openings = [match.start() for match in re.finditer(re.escape(OPEN), stretch[:-1])][::-1]
    for opening in openings[:_MOST_BRACKETS_IN_TARGET]:
        if text.startswith(stretch[:opening] + stretch[opening + 1 :], cursor):
            return mention_at(text, cursor + opening, cursor + len(stretch) - 1), opening
    if not openings:
        return Mention(""), 0
    return Mention(stretch[openings[0] + 1 :].strip()), openings[0]


def _stray_marks(stretch: str, text: str) -> list[str]:
    """Brackets that the output opens, that hold no label and are not the sentence's."""
    marks = re.findall(r"\[[^\[\]]*\]?", stretch)
    return [] if OPEN in text else [mark.strip() for mark in marks]


@dataclass(frozen=True)
class _Grammar:
    format: InlineFormat
    text: str
    words: Sequence[Span]
    shape: Shape
    targets: Sequence[Mention] | None

    def onwards(self, cursor: int, marked: int) -> Sequence[Step]:
        if self.targets:
            return self.to_given_target(self.targets, cursor, marked)
        index = next((i for i, (start, _) in enumerate(self.words) if start >= cursor), None)
        if index is None:
            return [END]
        start, end = self.words[index]
        word, close = mention_at(self.text, start, end), partial(self.close, marked)
        inside = (
            partial(longer_or_done, self.text, self.words, index, index, close)
            if self.shape.phrases
            else partial(close, word)
        )
        return [
            Step(_copy(self.text, cursor, end), partial(self.onwards, end, marked), word),
            *forced(_opening(self.text, cursor, (start, end)), inside),
        ]

    def to_given_target(
        self, targets: Sequence[Mention], cursor: int, marked: int
    ) -> Sequence[Step]:
        for index in range(marked, len(targets)):
            span = span_of(targets[index])
            if span and span[0] >= cursor:
                close = partial(self.close, index, targets[index])
                return forced(_opening(self.text, cursor, span), close)
        return forced(split_words(self.text[cursor:]), lambda: [END])

    def close(self, marked: int, target: Mention) -> Sequence[Step]:
        then = partial(forced, [CLOSE], partial(self.onwards, target.end or 0, marked + 1))
        labels = [
            Step(self.format.label_piece(label), then, attitude=Attitude((), target, label))
            for label in self.format.spelling
        ]
        return forced([BAR], lambda: labels, target)
