"""The two kinds of file that hold the author's scores on tokens: CoNLL and jiant."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import msgspec
from msgspec.structs import replace

from fact_eval.files import Lines, at_line, iter_lines
from fact_eval.files.jsonl import ABSENT, RECORD_FIELDS, read_json_lines, value_at
from fact_eval.files.values import (
    UnreadFields,
    fold_keys,
    json_line,
    read_id,
    read_label,
    read_number,
    read_score,
    read_sentence,
)
from fact_eval.labels import NOT_A_HEAD, label_of_score, score_of, score_of_label
from fact_eval.mentions import Span, place, span_of, token_spans
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of
from fact_eval.records import (
    MAX_SENTENCE_CHARACTERS,
    Attitude,
    Mention,
    PredictionNotes,
    Record,
    mention_at,
    with_notes,
)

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


PREDICTION = "prediction"

#: The class of each logit, in the order of the 2022 paper's tables.
_POLARITY_CLASSES = ("CT-", "UU", "CT+")
_LABEL_CLASSES = ("CT-", "PR-", "UU", "PR+", "CT+")
_TAGGER_CLASSES = (*_LABEL_CLASSES, NOT_A_HEAD)
_CLASSES_BY_COUNT = {
    len(classes): classes for classes in (_POLARITY_CLASSES, _LABEL_CLASSES, _TAGGER_CLASSES)
}
_LINE_KEYS = RECORD_FIELDS | {"targets", "file_idx", "idx", "orig_text", PREDICTION}
_TARGET_KEYS = frozenset({"span1", "orig_span1", "span_text", "label", PREDICTION})
_LONGEST_NUMERIC_ID = 15


def read_jiant(path: str | Path) -> list[Record]:
    """Return a jiant file's gold as the author's attitudes. CB, RP and MV are not exhaustive."""
    return list(read_json_lines(iter_lines(path), path, JiantReader().read_gold))


def has_prediction(line: Mapping[str, Any]) -> bool:
    """Return whether a line has a system's predictions beside the gold labels."""
    fields = fold_keys(line, _LINE_KEYS)
    if fields.get(PREDICTION) is not None:
        return True
    targets = fields.get("targets")
    if not isinstance(targets, list):
        return False
    return any(value_at(target, PREDICTION) is not ABSENT for target in targets)


class JiantReader:
    """Turns the lines of one file into records. Each `read_` method takes a line and its number.

    `answer_path` says where the predictions are, and `logit_labels` gives the class of each logit.
    """

    def __init__(self, answer_path: str = PREDICTION, logit_labels: Sequence[str] = ()) -> None:
        self.answer_path = answer_path
        self.logit_labels = logit_labels
        self._times_seen: Counter[str] = Counter()

    def read_gold(self, line: dict[str, Any], number: int) -> Record:
        """Return the record of one line, from each target's `label`."""
        record, targets = self._sentence(line, number)
        return replace(record, attitudes=_labelled(targets, predicted=False))

    def read_scores(self, line: dict[str, Any], number: int, unread: list[str]) -> Record:
        """Return the record of a system that wrote its scores over the labels.

        The names of the other fields of its targets are added to `unread`.
        """
        record, targets = self._sentence(line, number)
        fields = fold_keys(line, _LINE_KEYS)
        target_keys = [name for _, target in targets for name in target]
        if fields.get(PREDICTION) is not None or PREDICTION in target_keys:
            raise FactError(
                'This line has a "prediction", but the first sentence has none. '
                "Give each target one."
            )
        unread += [name for name in target_keys if name not in _TARGET_KEYS]
        unread += [name for name in ("output", "attitudes") if name in fields]
        return replace(record, attitudes=_labelled(targets, predicted=True))

    def read_predictions(self, line: dict[str, Any], number: int) -> Record:
        """Return a line's record, from each target's prediction: a score, a label or logits."""
        record, targets = self._sentence(line, number)
        answers = self._answers(line, [fields for _, fields in targets])
        attitudes = []
        for (target, _), answer in zip(targets, answers, strict=True):
            attitude = self._predicted_attitude(target, answer)
            if attitude.label != NOT_A_HEAD:
                attitudes.append(attitude)
        lengths = {len(answer) for answer in answers if isinstance(answer, list)}
        # A model with the class O was asked about every word, so it found the targets itself.
        is_tagger = NOT_A_HEAD in self.logit_labels or len(_TAGGER_CLASSES) in lengths
        notes = PredictionNotes(
            gold_heads=bool(targets) and not is_tagger,
            polarity_only=len(_POLARITY_CLASSES) in lengths,
        )
        record = replace(record, attitudes=tuple(attitudes), exhaustive=not notes.gold_heads)
        return with_notes(record, notes)

    def _sentence(
        self, line: Mapping[str, Any], number: int
    ) -> tuple[Record, list[tuple[Mention, dict[str, Any]]]]:
        """Return a line's record without attitudes, and each target with its fields."""
        fields = fold_keys(line, _LINE_KEYS)
        in_subwords = "orig_text" in fields
        text = read_sentence(fields.get("orig_text" if in_subwords else "text"))
        document = fields.get("document")
        extra = {key: value for key, value in fields.items() if key not in _LINE_KEYS}
        record = Record(
            self._id(fields, number),
            text,
            document=read_id(document, "document") if document else None,
            projection="author",
            exhaustive="uid" not in map(str.lower, extra),
            extra=extra,
        )
        listed = fields.get("targets")
        if not isinstance(listed, list) or not all(isinstance(target, dict) for target in listed):
            raise FactError(
                f'The field "targets" is {shown(listed)}. Give a list of objects with "span1".'
            )
        tokens = token_spans(text)
        span_key = "orig_span1" if in_subwords else "span1"
        targets = [fold_keys(target, _TARGET_KEYS) for target in listed]
        return record, [(_mention(target, span_key, text, tokens), target) for target in targets]

    def _id(self, fields: Mapping[str, Any], number: int) -> str:
        """Return a line's id. The numbers restart in a file of several splits: 0, 1, 0#2, 1#2."""
        for key in ("file_idx", "idx"):
            if key in fields:
                name = read_id(fields[key])
                self._times_seen[name] += 1
                times = self._times_seen[name]
                return name if times == 1 else f"{name}#{times}"
        return read_id(fields.get("id", number))

    def _answers(self, line: Mapping[str, Any], targets: list[dict[str, Any]]) -> list[Any]:
        """Return each target's prediction. It stands in the target, or else in the line."""
        path = self.answer_path
        answers = [value_at(target, path.removeprefix("targets.")) for target in targets]
        if targets and all(answer is ABSENT for answer in answers):
            shared = value_at(line, path)
            is_one_each = isinstance(shared, list) and len(shared) == len(targets)
            answers = shared if is_one_each else [shared]
        if any(answer is ABSENT or answer is None for answer in answers):
            raise FactError(f'A target has no "{path}". Give each one a score, a label or logits.')
        if len(answers) != len(targets):
            raise FactError(
                f'The field "{path}" does not fit the {len(targets)} targets. Give each its own.'
            )
        return answers

    def _predicted_attitude(self, target: Mention, answer: object) -> Attitude:
        if not isinstance(answer, list):
            return read_judgement(target, answer, predicted=True)
        if len(answer) == 1:
            return read_judgement(target, answer[0], predicted=True)
        logits = [read_number(logit, "logit") for logit in answer]
        classes = self.logit_labels or _CLASSES_BY_COUNT.get(len(logits), ())
        if not logits or len(classes) != len(logits):
            raise FactError(
                f"A prediction has {len(logits)} logits. Name the class of each with "
                "--logit-labels."
            )
        best = max(logits)
        if min(logits) >= 0 and math.isclose(sum(logits), 1, abs_tol=1e-3):
            confidence = min(best, 1)  # They are probabilities already.
        else:
            confidence = 1 / sum(math.exp(logit - best) for logit in logits)
        return Attitude((), target, classes[logits.index(best)], confidence=confidence)


def _mention(target: Mapping[str, Any], key: str, text: str, tokens: Sequence[Span]) -> Mention:
    try:
        first, end = msgspec.convert(target.get(key), tuple[int, int], strict=False)
    except msgspec.ValidationError:
        first = end = 0
    if not 0 <= first < end <= len(tokens):
        raise FactError(
            f'The field "{key}" is {shown(target.get(key))}, in a text of {len(tokens)} tokens. '
            "Give [first, end], counting tokens from 0, with the end exclusive."
        )
    start, _ = tokens[first]
    _, stop = tokens[end - 1]
    return mention_at(text, start, stop)


def _labelled(
    targets: Iterable[tuple[Mention, Mapping[str, Any]]], predicted: bool
) -> tuple[Attitude, ...]:
    attitudes = []
    for target, fields in targets:
        if fields.get("label") is None:
            raise FactError(f'The target {shown(target.text)} has no "label". Give it a score.')
        attitudes.append(read_judgement(target, fields["label"], predicted))
    return tuple(attitudes)


def write_jiant(records: Iterable[Record], stream: TextIO) -> None:
    """Write the author's scores. `file_idx` holds the id, and `uID` marks partial labelling."""
    for number, record in enumerate(records):
        tokens, scores = tokens_and_scores(record)
        targets = [
            {"span1": [first, end], "span_text": " ".join(tokens[first:end]), "label": score}
            for first, end, score in scores
        ]
        text = record.text if record.text.split() == tokens else " ".join(tokens)
        fields = {"text": text, "targets": targets, "idx": number, "file_idx": _file_idx(record.id)}
        if record.document:
            fields["document"] = record.document
        if not record.exhaustive:
            fields["uID"] = record.extra.get("uID", record.id)
        stream.write(json_line(fields) + "\n")


def _file_idx(name: str) -> int | str:
    """Return an id as a number if it reads back the same, and else as it is."""
    if name.isdecimal() and len(name) <= _LONGEST_NUMERIC_ID and str(int(name)) == name:
        return int(name)
    return name
