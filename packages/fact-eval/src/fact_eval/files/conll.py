"""The unified CoNLL of Stanovsky et al. (2017): a token a line, with index, word and score."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from fact_eval.files.text import Lines, at_line, iter_lines
from fact_eval.files.tokens import scored, scored_tokens
from fact_eval.files.values import read_score, read_sentence, shown
from fact_eval.problems import FactError
from fact_eval.records import MAX_SENTENCE_CHARACTERS, Mention, Record

_INDEX = re.compile(r"[0-9]{1,6}")
_NO_TARGET, _DEFAULT = "_", "DEFAULT"
_COLUMNS = 7

Token = tuple[str, float | None]


def read_conll(
    path: str | Path, default_score: float | None = None, predicted: bool = False
) -> list[Record]:
    """A CoNLL file's scores, as the author's attitudes. Sentences are numbered from 0.

    `default_score` stands in for DEFAULT. `predicted` scores get no label, and may overshoot.
    """
    return list(parse_conll(iter_lines(path), path, default_score, predicted))


def parse_conll(
    lines: Lines, name: str | Path, default_score: float | None = None, predicted: bool = False
) -> Iterator[Record]:
    """The records of a CoNLL file's lines."""
    for number, tokens in enumerate(_sentences(lines, name, default_score, predicted)):
        attitudes, start = [], 0
        for word, score in tokens:
            if score is not None:
                attitudes.append(scored(Mention(word, start, start + len(word)), score, predicted))
            start += len(word) + 1
        text = " ".join(word for word, _ in tokens)
        yield Record(str(number), text, tuple(attitudes), projection="author")


def _sentences(
    lines: Lines, name: str | Path, default_score: float | None, predicted: bool
) -> Iterator[list[Token]]:
    """The index, not a blank line, says where a sentence starts: editors add and lose those."""
    tokens: list[Token] = []
    first_index, characters = None, 0
    for number, line in lines:
        if not line.strip() or is_comment(line):
            continue
        try:
            index, word, score = _columns(line)
            first_index = min(index, 1) if first_index is None else first_index
            if index == first_index and tokens:
                yield tokens
                tokens, characters = [], 0
            if index != first_index + len(tokens):
                expected = first_index + len(tokens)
                raise FactError(f"token {index} stands where {expected} should; restore the order")
            tokens.append((word, _score(score, word, default_score, predicted)))
            if (characters := characters + len(word) + 1) > MAX_SENTENCE_CHARACTERS:
                read_sentence(" ".join(word for word, _ in tokens))
        except FactError as error:
            raise at_line(name, number, error) from None
    if tokens:
        yield tokens


def is_comment(line: str) -> bool:
    """Whether a line is a comment, and not a row whose index a spreadsheet made `#REF!`."""
    return line.startswith("#") and line.strip().count("\t") < 2


def _columns(line: str) -> tuple[int, str, str]:
    cells = line.strip().split("\t" if "\t" in line.strip() else None)
    if len(cells) < 3 or not cells[1].strip() or not _INDEX.fullmatch(cells[0].strip()):
        raise FactError(
            f"{shown(line)} is not a token; a CoNLL line has an index, a word and a score or _, "
            "between tabs, and any other line starts with #"
        )
    return int(cells[0]), cells[1].strip(), cells[2].strip()


def _score(written: str, word: str, default_score: float | None, predicted: bool) -> float | None:
    if written == _NO_TARGET:
        return None
    if written.upper() != _DEFAULT:
        return read_score(written, predicted)
    if default_score is None:
        raise FactError(
            f"{shown(word)} has the score DEFAULT, which means that the system made no prediction "
            "for this target; say what score it gets, such as --default-score 3 (the commonest)"
        )
    return read_score(default_score)


def write_conll(records: Iterable[Record], stream: TextIO) -> None:
    """Write the author's scores. Ids are lost, and the syntax columns hold `_`."""
    for record in records:
        tokens, targets = scored_tokens(record)
        scores = {first: score for first, end, score in targets if end == first + 1}
        if len(scores) < len(targets) or not tokens:
            raise FactError(
                f"record {record.id}: CoNLL holds one score for one token, but here a target is "
                "longer or repeated, or the text is empty; write jiant or records"
            )
        for index, token in enumerate(tokens):
            cells = [str(index), token, str(scores.get(index, _NO_TARGET))]
            stream.write("\t".join(cells + ["_"] * (_COLUMNS - len(cells))) + "\n")
        stream.write("\n")
