"""The unified CoNLL of Stanovsky et al. (2017). Each line has a token's index, word and score."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from fact_eval.files import Lines, at_line, iter_lines
from fact_eval.files.tokens import read_judgement, tokens_and_scores
from fact_eval.files.values import UnreadField, read_sentence
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.records import Attitude, Mention, Record

_NO_TARGET = "_"
_NO_PREDICTION = "DEFAULT"
#: Columns are counted from 1. The unified files have seven, and the fifth is the syntactic head.
_SCORE_COLUMN = 3
_HEAD_COLUMN = 5
_COLUMN_COUNT = 7
_INDEX = re.compile(r"[0-9]{1,6}\s*")

#: A sentence of a CoNLL file: for each token, the number of its line and its cells.
_Sentence = list[tuple[int, list[str]]]


def read_conll(path: str | Path) -> list[Record]:
    """Return a CoNLL file's scores as the author's attitudes. Sentences are numbered from 0."""
    return list(parse_conll(iter_lines(path), path))


def parse_conll(
    lines: Lines,
    name: str | Path,
    options: Options | None = None,
    unread: UnreadField | None = None,
) -> Iterator[Record]:
    """Yield the records of a CoNLL file's lines: a system's with `options`, and else gold."""
    column = _score_column(name, options.field if options else None)
    sentences = _sentences(lines, name)
    if unread is not None:
        sentences = _watching_other_columns(sentences, unread)
    for number, sentence in enumerate(sentences):
        attitudes, words, start = [], [], 0
        try:
            for line_number, cells in sentence:  # noqa: B007  # The message names the line.
                if len(cells) < column:
                    raise FactError(f"The line has no column {column}. Name another with --field.")
                word, written = cells[1].strip(), cells[column - 1].strip()
                if written != _NO_TARGET:
                    target = Mention(word, start, start + len(word))
                    attitudes.append(_conll_attitude(target, written, options))
                words.append(word)
                start += len(word) + 1
            text = read_sentence(" ".join(words))
        except FactError as error:
            raise at_line(name, line_number, error) from None
        yield Record(str(number), text, tuple(attitudes), projection="author")


def _score_column(name: str | Path, field: str | None) -> int:
    if field and (not field.isdecimal() or int(field) < _SCORE_COLUMN):
        raise FactError(
            f"{name}: The columns of a CoNLL file have no names. Give --field the number of "
            "a column, such as 4. The usual column of scores is 3."
        )
    return int(field or _SCORE_COLUMN)


def _sentences(lines: Lines, name: str | Path) -> Iterator[_Sentence]:
    """Yield each sentence. The index says where one starts, as editors add and lose blank lines."""
    sentence: _Sentence = []
    first_index = None
    for number, line in lines:
        stripped = line.strip()
        if not stripped or is_conll_comment(line):
            continue
        cells = stripped.split("\t") if "\t" in stripped else stripped.split()
        if len(cells) < _SCORE_COLUMN or not _INDEX.fullmatch(cells[0]) or not cells[1].strip():
            problem = (
                f"The line {shown(line)} is not a token. Write an index, a word, and a score or _, "
                "with tabs between them, and start any other line with #."
            )
            raise at_line(name, number, problem)
        index = int(cells[0])
        if first_index is None:
            first_index = min(index, 1)  # A file counts from 0 or from 1.
        if index == first_index and sentence:
            yield sentence
            sentence = []
        expected = first_index + len(sentence)
        if index != expected:
            problem = f"Token {index} stands where token {expected} should. Restore their order."
            raise at_line(name, number, problem)
        sentence.append((number, cells))
    if sentence:
        yield sentence


def is_conll_comment(line: str) -> bool:
    """Return whether a line is a comment, and not a row whose index a spreadsheet made `#REF!`."""
    return line.startswith("#") and line.strip().count("\t") < 2


def _conll_attitude(target: Mention, written: str, options: Options | None) -> Attitude:
    if written.upper() != _NO_PREDICTION:
        return read_judgement(target, written, predicted=options is not None)
    if options is None:
        raise FactError(
            f"The word {shown(target.text)} has the score DEFAULT, which only a system's "
            "predictions may have. Give a file of gold scores here."
        )
    if options.default_score is None:
        raise FactError(
            f"The word {shown(target.text)} has the score DEFAULT, which means that the system "
            "made no prediction for it. Say what score it gets, such as --default-score 3, the "
            "commonest."
        )
    return read_judgement(target, options.default_score, predicted=True)


def _watching_other_columns(
    sentences: Iterable[_Sentence], unread: UnreadField
) -> Iterator[_Sentence]:
    """Yield the sentences, and then tell `unread` of a later column that could hold answers.

    Such a column has only scores or labels on the targets, or has nothing on the other words.
    """
    first_lines: dict[int, int] = {}
    not_scores: set[int] = set()
    on_other_words: set[int] = set()
    for sentence in sentences:
        yield sentence
        for number, cells in sentence:
            is_target = cells[_SCORE_COLUMN - 1].strip() != _NO_TARGET
            for column, cell in enumerate(cells[_SCORE_COLUMN:], _SCORE_COLUMN + 1):
                if cell in ("", _NO_TARGET):
                    continue
                if not is_target:
                    on_other_words.add(column)
                elif column not in not_scores:
                    first_lines.setdefault(column, number)
                    has_heads = column == _HEAD_COLUMN and len(cells) >= _COLUMN_COUNT
                    if (has_heads and cell.isdigit()) or not _is_judgement(cell.strip()):
                        not_scores.add(column)
    for column, number in first_lines.items():
        if column not in not_scores or column not in on_other_words:
            unread.name, unread.line = str(column), number
            return


def _is_judgement(cell: str) -> bool:
    try:
        read_judgement(Mention(""), cell, predicted=True)
    except FactError:
        return cell.upper() == _NO_PREDICTION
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
