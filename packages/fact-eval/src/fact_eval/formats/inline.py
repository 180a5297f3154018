"""The 2023 paper's format that marks the author's targets in place: `Wu [sold | true] it`."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fact_eval.formats.base import Format, Piece
from fact_eval.formats.grammar import (
    END,
    Candidates,
    Choice,
    GrammarInput,
    GrammarState,
    Option,
    PieceKey,
    split_words,
    write_pieces,
)
from fact_eval.formats.spelling import LabelReader
from fact_eval.mentions import Span, in_sentence_order, place, span_of
from fact_eval.projections import AUTHOR_PROJECTIONS
from fact_eval.records import Attitude, Mention, Record, mention_at

OPEN, BAR, CLOSE = "[", " |", "]"
_MOST_BRACKETS_IN_TARGET = 64
_FIELD = r"([^\[\]|,]*)"
#: The end of a mark, from its bar to its closing bracket, by the number of fields in a label.
_MARK_ENDS = {
    1: re.compile(rf" ?\|{_FIELD}\]"),
    2: re.compile(rf" ?\|{_FIELD}[|,]{_FIELD}\]"),
}
_OPENING = re.compile(re.escape(OPEN))
_BRACKETED = re.compile(r"\[[^\[\]]*\]?")


@dataclass(frozen=True)
class InlineFormat(Format):
    """A copy of the sentence with marks. Of two targets that overlap it can mark only the first."""

    @property
    def projections(self) -> tuple[str, ...]:
        return AUTHOR_PROJECTIONS

    def projection_read(self, projection: str) -> str:
        """Return `author` whatever was asked for, since this format cannot name a source."""
        return "author"

    def label_piece(self, label: str) -> str:
        return " " + f"{BAR} ".join(self.spelling[label])

    def _pieces(self, record: Record, key: PieceKey | None) -> list[Piece]:
        pieces: list[Piece] = []
        cursor = 0
        for attitude in in_sentence_order(place(record.attitudes, record.text)):
            span = span_of(attitude.target)
            if span is None or span[0] < cursor:
                continue
            pieces += map(Piece, _copy_and_open(record.text, cursor, span))
            pieces += [Piece(BAR), self._label_of(attitude, record), Piece(CLOSE)]
            cursor = span[1]
        if pieces:
            pieces += map(Piece, split_words(record.text[cursor:]))
        return pieces

    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        attitudes, malformed = [], []
        # The output has been read up to `read`, and has copied the sentence up to `cursor`.
        read, cursor = 0, len(text) - len(text.lstrip())
        for mark_end in _MARK_ENDS[len(self.spelling["UU"])].finditer(output):
            if mark_end[0] in text and _is_copy(output[read : mark_end.end()], text, cursor):
                continue  # The sentence itself has this bar and bracket.
            stretch = output[read : mark_end.start()]
            target, opening = _read_target(stretch, text, cursor)
            malformed += _unlabelled_marks(stretch[:opening], text)
            label = reader.read(mark_end.groups()) if target.text else None
            if label is None:
                malformed.append(output[read + opening : mark_end.end()])
            else:
                attitudes.append(Attitude((), target, label))
            read = mark_end.end()
            cursor = target.end or cursor
        return place(attitudes, text), malformed + _unlabelled_marks(output[read:], text)

    def _first_choices(self, sentence: GrammarInput) -> list[Choice]:
        if not sentence.text.strip():
            return []
        return _Grammar(self, sentence).choices_from(0)


def _copy(text: str, cursor: int, end: int) -> str:
    """Return the sentence from `cursor` to `end`. Like every output, it starts with one space."""
    return " " + text[:end].lstrip() if cursor == 0 else text[cursor:end]


def _copy_and_open(text: str, cursor: int, target: Span) -> Option:
    """Return the pieces that copy up to `target`, open a mark there, and copy the target."""
    start, end = target
    return (*split_words(_copy(text, cursor, start) + OPEN), *split_words(text[start:end]))


def _openings(stretch: str, text: str, cursor: int) -> list[int]:
    """Return each bracket's index without which `stretch` copies `text` from `cursor` on."""
    brackets = [match.start() for match in _OPENING.finditer(stretch[:-1])]
    return [
        index
        for index in reversed(brackets[-_MOST_BRACKETS_IN_TARGET:])
        if text.startswith(stretch[:index] + stretch[index + 1 :], cursor)
    ]


def _is_copy(stretch: str, text: str, cursor: int) -> bool:
    """Return whether `stretch` copies `text` from `cursor` on, with at most one mark opened."""
    return text.startswith(stretch, cursor) or bool(_openings(stretch, text, cursor))


def _read_target(stretch: str, text: str, cursor: int) -> tuple[Mention, int]:
    """Return the target that ends `stretch`, and the index of the bracket that opens its mark.

    The target has offsets if `stretch` copies the sentence faithfully.
    """

    def unpaired_brackets(opening: int) -> int:
        return abs(stretch.count(OPEN, opening + 1) - stretch.count(CLOSE, opening + 1))

    openings = _openings(stretch, text, cursor)
    if openings:
        # In `[[a] b | true]` either bracket could open the mark.
        opening = openings[0] if len(openings) == 1 else min(openings, key=unpaired_brackets)
        return mention_at(text, cursor + opening, cursor + len(stretch) - 1), opening
    opening = stretch.rfind(OPEN, 0, -1)
    if opening < 0:
        return Mention(""), 0
    return Mention(stretch[opening + 1 :].strip()), opening


def _unlabelled_marks(stretch: str, text: str) -> list[str]:
    """Return the marks in `stretch` that have no label, unless the sentence has brackets itself."""
    if OPEN in text:
        return []
    return [mark.strip() for mark in _BRACKETED.findall(stretch)]


class _Grammar:
    """The grammar for one sentence. It copies the sentence word by word, and may mark a word."""

    def __init__(self, format: InlineFormat, sentence: GrammarInput) -> None:
        self.format = format
        self.text = sentence.text
        self.limits = sentence.limits
        self.given_targets = sentence.given_targets
        self.candidates = Candidates(sentence)
        self.words = self.candidates.words

    def choices_from(self, cursor: int) -> list[Choice]:
        """Return the ways to go on when the sentence has been copied up to `cursor`."""
        if self.given_targets:
            return [self._copy_to_given_target(self.given_targets, cursor)]
        index = bisect_right(self.words, cursor, key=lambda word: word[1])
        if index == len(self.words):
            return [END]
        word = self.words[index]
        copy = (_copy(self.text, cursor, word[1]),)
        # As a completed mention, a copied word does not count in the next target's confidence.
        copied = mention_at(self.text, *word)
        choices = [write_pieces(copy, lambda: GrammarState(self.choices_from(word[1]), copied))]
        if word[0] < cursor:
            return choices  # A part of this word has been marked.
        in_mark = self._choices_in_mark(index, index)
        if in_mark:
            opening = _copy_and_open(self.text, cursor, word)
            choices.append(write_pieces(opening, partial(GrammarState, in_mark)))
        for part in self.limits.parts_of(word, self.text):
            choices.append(self._mark(cursor, mention_at(self.text, *part), part))
        return choices

    def _copy_to_given_target(self, targets: Sequence[Mention], cursor: int) -> Choice:
        for target in targets:
            span = span_of(target)
            if span and span[0] >= cursor and span[1] > cursor:
                return self._mark(cursor, target, span)
        return write_pieces(tuple(split_words(self.text[cursor:])), lambda: GrammarState([END]))

    def _mark(self, cursor: int, target: Mention, span: Span) -> Choice:
        """Return the choice that copies up to `target` and marks exactly that."""
        pieces = (*_copy_and_open(self.text, cursor, span), BAR)
        return write_pieces(pieces, partial(self._before_label, target, span[1]))

    def _choices_in_mark(self, first: int, last: int) -> list[Choice]:
        """Return the ways to go on in a mark that holds the words `first` to `last`."""
        start, end = self.words[first][0], self.words[last][1]
        target = mention_at(self.text, start, end)
        choices = []
        if self.limits.allows(target.text):
            choices.append(write_pieces((BAR,), partial(self._before_label, target, end)))
        if self.limits.phrases and self.candidates.can_end_phrase(first, last + 1, taken=set()):
            next_word = (self.text[end : self.words[last + 1][1]],)
            longer = write_pieces(
                next_word, lambda: GrammarState(self._choices_in_mark(first, last + 1))
            )
            choices.append(longer)
        return choices

    def _before_label(self, target: Mention, end: int) -> GrammarState:
        def after_label(number: int) -> GrammarState:
            close = write_pieces((CLOSE,), lambda: GrammarState(self.choices_from(end)))
            return GrammarState([close], attitude=Attitude((), target, self.format.labels[number]))

        labels = Choice(self.format.label_options, after_label, labels=self.format.labels)
        return GrammarState([labels], target)
