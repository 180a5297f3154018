"""The unified CoNLL of Stanovsky et al. (2017). Each line has a token's index, word and score.

jiant's files also hold the author's scores on tokens, so `jiant` uses the functions for those.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

from fact_eval.files import Lines, at_line, iter_lines
from fact_eval.files.values import UnreadFields, read_label, read_score, read_sentence
from fact_eval.labels import label_of_score, score_of, score_of_label
from fact_eval.mentions import Span, place, span_of, token_spans
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of
from fact_eval.records import MAX_SENTENCE_CHARACTERS, Attitude, Mention, Record

_NO_TARGET = "_"
_NO_PREDICTION = "DEFAULT"
#: Columns are counted from 1. The unified files have seven, and the fifth is the syntactic head.
SCORE_COLUMN = 3
_HEAD_COLUMN = 5
_COLUMN_COUNT = 7
_LONGEST_INDEX = 6

#: The number of a token's line, and its cells.
_TokenLine = tuple[int, list[str]]


def read_conll(
    path: str | Path, default_score: float | None = None, predicted: bool = False
) -> list[Record]:
    """Return a CoNLL file's scores as the author's attitudes. Sentences are numbered from 0.

    `default_score` stands in for DEFAULT. `predicted` scores get no label, and may overshoot.
    """
    return list(parse_conll(iter_lines(path), path, default_score, predicted))


def parse_conll(
    lines: Lines,
    name: str | Path,
    default_score: float | None = None,
    predicted: bool = False,
    column: int = SCORE_COLUMN,
    unread: UnreadFields | None = None,
) -> Iterator[Record]:
    """Yield the records of a CoNLL file's lines, with the scores of `column`.

    Later columns that could hold a system's answers are added to `unread`.
    """
    other_columns = _OtherColumns()
    for sentence_number, tokens in enumerate(_sentences(lines, name)):
        attitudes, words, start = [], [], 0
        for line_number, cells in tokens:
            word = cells[1].strip()
            if len(cells) < column:
                problem = f"The line has no column {column}. Name another with --field."
                raise at_line(name, line_number, problem)
            written = cells[column - 1].strip()
            if written != _NO_TARGET:
                target = Mention(word, start, start + len(word))
                try:
                    attitudes.append(_attitude(target, written, default_score, predicted))
                except FactError as error:
                    raise at_line(name, line_number, error) from None
            if unread is not None:
                other_columns.look_at(line_number, cells, is_target=written != _NO_TARGET)
            words.append(word)
            start += len(word) + 1
        yield Record(str(sentence_number), " ".join(words), tuple(attitudes), projection="author")
    if unread is not None:
        unread.update(other_columns.possible_answers())


def _sentences(lines: Lines, name: str | Path) -> Iterator[list[_TokenLine]]:
    """Yield each sentence's tokens.

    The index says where a sentence starts, because editors add and lose blank lines.
    """
    tokens: list[_TokenLine] = []
    first_index = None
    characters = 0
    for line_number, line in lines:
        if not line.strip() or is_comment(line):
            continue
        try:
            cells = _cells(line)
            index = int(cells[0])
            if first_index is None:
                first_index = min(index, 1)  # A file counts from 0 or from 1.
            if index == first_index and tokens:
                yield tokens
                tokens, characters = [], 0
            expected = first_index + len(tokens)
            if index != expected:
                raise FactError(
                    f"Token {index} stands where token {expected} should. Restore their order."
                )
            tokens.append((line_number, cells))
            characters += len(cells[1]) + 1
            if characters > MAX_SENTENCE_CHARACTERS:  # `read_sentence` then refuses the sentence.
                read_sentence(" ".join(cells[1].strip() for _, cells in tokens))
        except FactError as error:
            raise at_line(name, line_number, error) from None
    if tokens:
        yield tokens


def is_comment(line: str) -> bool:
    """Return whether a line is a comment, and not a row whose index a spreadsheet made `#REF!`."""
    return line.startswith("#") and line.strip().count("\t") < 2


def _cells(line: str) -> list[str]:
    stripped = line.strip()
    cells = stripped.split("\t") if "\t" in stripped else stripped.split()
    index = cells[0].strip()
    has_index = index.isascii() and index.isdigit() and len(index) <= _LONGEST_INDEX
    if len(cells) < SCORE_COLUMN or not has_index or not cells[1].strip():
        raise FactError(
            f"The line {shown(line)} is not a token. Write an index, a word, and a score or _, "
            "with tabs between them, and start any other line with #."
        )
    return cells


def _attitude(
    target: Mention, written: str, default_score: float | None, predicted: bool
) -> Attitude:
    if written.upper() != _NO_PREDICTION:
        return read_judgement(target, written, predicted)
    if default_score is None:
        raise FactError(
            f"The word {shown(target.text)} has the score DEFAULT, which means that the system "
            "made no prediction for it. Say what score it gets, such as --default-score 3, the "
            "commonest."
        )
    return read_judgement(target, default_score, predicted)


class _OtherColumns:
    """Finds the columns after the third that could hold a system's answers.

    Such a column has only scores or labels on the targets, or has nothing on the other words.
    """

    def __init__(self) -> None:
        self._first_lines: dict[int, int] = {}
        self._not_scores: set[int] = set()
        self._on_other_words: set[int] = set()

    def look_at(self, line_number: int, cells: list[str], is_target: bool) -> None:
        """Take note of the cells of one token."""
        for column, cell in enumerate(cells[SCORE_COLUMN:], SCORE_COLUMN + 1):
            if cell in ("", _NO_TARGET):
                continue
            if not is_target:
                self._on_other_words.add(column)
            elif column not in self._not_scores:
                self._first_lines.setdefault(column, line_number)
                is_head = column == _HEAD_COLUMN and len(cells) >= _COLUMN_COUNT and cell.isdigit()
                if is_head or not _is_judgement(cell):
                    self._not_scores.add(column)

    def possible_answers(self) -> UnreadFields:
        """Return the number of each such column, with the first line on which a target fills it."""
        return {
            str(column): line_number
            for column, line_number in self._first_lines.items()
            if column not in self._not_scores or column not in self._on_other_words
        }


def _is_judgement(cell: str) -> bool:
    try:
        _attitude(Mention(""), cell.strip(), default_score=0, predicted=True)
    except FactError:
        return False
    return True


def write_conll(records: Iterable[Record], stream: TextIO) -> None:
    """Write the author's scores. Ids are lost, and the columns for syntax hold `_`."""
    for record in records:
        tokens, targets = tokens_and_scores(record)
        scores = {first: score for first, end, score in targets if end == first + 1}
        if len(scores) < len(targets) or not tokens:
            raise FactError(
                f"Record {record.id}: CoNLL holds one score for one token, but here a target is "
                "longer or repeated, or the text is empty. Write jiant or records."
            )
        for index, token in enumerate(tokens):
            cells = [str(index), token, str(scores.get(index, _NO_TARGET))]
            cells += ["_"] * (_COLUMN_COUNT - len(cells))
            stream.write("\t".join(cells) + "\n")
        stream.write("\n")


class ScoredTokens(NamedTuple):
    """The author's score for the tokens from `first` up to `end`, which is exclusive."""

    first: int
    end: int
    score: float


def read_judgement(target: Mention, value: object, predicted: bool) -> Attitude:
    """Return the author's attitude with this score or label. A gold score gets its label too."""
    if isinstance(value, str) and value.strip()[:1].isalpha() and value.lower() != "nan":
        return Attitude((), target, read_label(value), score_of_label(value))
    score = read_score(value, predicted)
    return Attitude((), target, None if predicted else label_of_score(score), score)


def tokens_and_scores(record: Record) -> tuple[list[str], list[ScoredTokens]]:
    """Return a record's tokens, and the author's scores on them.

    A token is cut where a target ends inside it, as `rose` does in `rose.`.
    """
    if not coverage_of(record.projection).author:
        raise FactError(
            f"Record {record.id}: The {record.projection} projection lacks the author's scores, "
            "which are all that jiant and CoNLL files hold. Write records or CSV."
        )
    targets = [
        _span_and_score(attitude, record)
        for attitude in place(record.attitudes, record.text)
        if not attitude.source
    ]
    cuts = {0, len(record.text)}
    for span, _ in targets:
        cuts.update(span)
    tokens, starts = [], []
    for left, right in pairwise(sorted(cuts)):
        piece = record.text[left:right]
        for start, end in token_spans(piece):
            tokens.append(piece[start:end])
            starts.append(left + start)
    scores = [
        ScoredTokens(bisect_left(starts, start), bisect_left(starts, end), score)
        for (start, end), score in targets
    ]
    return tokens, scores


def _span_and_score(attitude: Attitude, record: Record) -> tuple[Span, float]:
    span, score = span_of(attitude.target), score_of(attitude)
    if span is None or score is None:
        fault = "is not in the text" if span is None else "has no label and no score"
        raise FactError(
            f"Record {record.id}: The target {shown(attitude.target.text)} {fault}. "
            "Mend or drop it."
        )
    return span, score
