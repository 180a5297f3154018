"""The two kinds of file that hold the author's scores on tokens: unified CoNLL and jiant.

In the unified CoNLL of Stanovsky et al. (2017), each line has a token's index, word and score.

Jiang and de Marneffe (2021) published six corpora as jiant's JSON Lines. A line is
`{"text": "Ana left .", "targets": [{"span1": [1, 2], "label": 3.0}], "idx": 0}`. jiant writes its
predictions into a copy of that line. There `text` and `span1` count subwords, and the words are
kept in `orig_text` and `orig_span1`.
"""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO

import msgspec
from msgspec.structs import replace

from fact_eval.files import Lines, at_line, iter_lines
from fact_eval.files.jsonl import ABSENT, RECORD_FIELDS, read_json_lines, value_at
from fact_eval.files.values import (
    UnreadField,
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
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of
from fact_eval.records import (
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
_SCORE_COLUMN = 3
_HEAD_COLUMN = 5
_COLUMN_COUNT = 7
_INDEX = re.compile(r"[0-9]{1,6}\s*")

_PREDICTION = "prediction"

#: The class of each logit, in the order of the 2022 paper's tables.
_POLARITY_CLASSES = ("CT-", "UU", "CT+")
_LABEL_CLASSES = ("CT-", "PR-", "UU", "PR+", "CT+")
_TAGGER_CLASSES = (*_LABEL_CLASSES, NOT_A_HEAD)
_CLASSES_BY_COUNT = {
    len(classes): classes for classes in (_POLARITY_CLASSES, _LABEL_CLASSES, _TAGGER_CLASSES)
}
_LINE_KEYS = RECORD_FIELDS | {"targets", "file_idx", "idx", "orig_text", _PREDICTION}
_TARGET_KEYS = frozenset({"span1", "orig_span1", "span_text", "label", _PREDICTION})
_NUMERIC_ID = re.compile("0|[1-9][0-9]{0,14}")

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
        return _read_judgement(target, written, predicted=options is not None)
    if options is None or options.default_score is None:
        raise FactError(
            f"The word {shown(target.text)} has the score DEFAULT, which means that the system "
            "made no prediction for it. Say what score it gets, such as --default-score 3, the "
            "commonest."
        )
    return _read_judgement(target, options.default_score, predicted=True)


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
        _read_judgement(Mention(""), cell, predicted=True)
    except FactError:
        return cell.upper() == _NO_PREDICTION
    return True


def write_conll(records: Iterable[Record], stream: TextIO) -> None:
    """Write the author's scores. Ids are lost, and the columns for syntax hold `_`."""
    for record in records:
        tokens, targets = _tokens_and_scores(record)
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


def read_jiant(path: str | Path) -> list[Record]:
    """Return a jiant file's gold as the author's attitudes. CB, RP and MV are not exhaustive."""
    return list(read_json_lines(iter_lines(path), path, JiantReader().read_gold))


def has_jiant_prediction(line: Mapping[str, Any]) -> bool:
    """Return whether a jiant line has a system's predictions beside the gold labels."""
    targets = value_at(line, "targets")
    return value_at(line, _PREDICTION) is not None or (
        isinstance(targets, list)
        and any(value_at(target, _PREDICTION, ABSENT) is not ABSENT for target in targets)
    )


@dataclass
class JiantReader:
    """Reads one jiant file. Each `read_` method takes a line and its number."""

    options: Options = field(default_factory=Options)
    unread: UnreadField = field(default_factory=UnreadField)
    _times_seen: Counter[str] = field(default_factory=Counter)

    def read_gold(self, line: dict[str, Any], number: int) -> Record:
        """Return the record of one line, from each target's `label`."""
        record, targets = self._sentence(line, number)
        return replace(record, attitudes=_labelled(targets, predicted=False))

    def read_scores(self, line: dict[str, Any], number: int) -> Record:
        """Return the record of a system that wrote its scores over the labels."""
        record, targets = self._sentence(line, number)
        fields = fold_keys(line, _LINE_KEYS)
        target_keys = [name for _, target in targets for name in target]
        if fields.get(_PREDICTION) is not None or _PREDICTION in target_keys:
            raise FactError(
                'This line has a "prediction", but the first sentence has none. '
                "Give each target one."
            )
        self.unread.take_first(name for name in target_keys if name not in _TARGET_KEYS)
        self.unread.take_first(name for name in ("output", "attitudes") if name in fields)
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
        is_tagger = NOT_A_HEAD in self.options.logit_labels or len(_TAGGER_CLASSES) in lengths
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
        path = self.options.field or _PREDICTION
        answers = [value_at(target, path.removeprefix("targets."), ABSENT) for target in targets]
        if targets and all(answer is ABSENT for answer in answers):
            shared = value_at(line, path)
            is_one_each = isinstance(shared, list) and len(shared) == len(targets)
            answers = shared if is_one_each else [shared]
        if ABSENT in answers or None in answers:
            raise FactError(f'A target has no "{path}". Give each one a score, a label or logits.')
        if len(answers) != len(targets):
            raise FactError(
                f'The field "{path}" does not fit the {len(targets)} targets. Give each its own.'
            )
        return answers

    def _predicted_attitude(self, target: Mention, answer: object) -> Attitude:
        if not isinstance(answer, list):
            return _read_judgement(target, answer, predicted=True)
        if len(answer) == 1:
            return _read_judgement(target, answer[0], predicted=True)
        logits = [read_number(logit, "logit") for logit in answer]
        classes = self.options.logit_labels or _CLASSES_BY_COUNT.get(len(logits), ())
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
        attitudes.append(_read_judgement(target, fields["label"], predicted))
    return tuple(attitudes)


def write_jiant(records: Iterable[Record], stream: TextIO) -> None:
    """Write the author's scores. `file_idx` holds the id, and `uID` marks partial labelling."""
    for number, record in enumerate(records):
        tokens, scores = _tokens_and_scores(record)
        targets = [
            {"span1": [first, end], "span_text": " ".join(tokens[first:end]), "label": score}
            for first, end, score in scores
        ]
        text = record.text if record.text.split() == tokens else " ".join(tokens)
        file_idx = int(record.id) if _NUMERIC_ID.fullmatch(record.id) else record.id
        fields = {"text": text, "targets": targets, "idx": number, "file_idx": file_idx}
        if record.document:
            fields["document"] = record.document
        if not record.exhaustive:
            fields["uID"] = record.extra.get("uID", record.id)
        stream.write(json_line(fields) + "\n")


def _read_judgement(target: Mention, value: object, predicted: bool) -> Attitude:
    """Return the author's attitude with this score or label. A gold score gets its label too."""
    if isinstance(value, str) and value.strip()[:1].isalpha() and value.lower() != "nan":
        return Attitude((), target, read_label(value), score_of_label(value))
    score = read_score(value, predicted)
    return Attitude((), target, None if predicted else label_of_score(score), score)


def _tokens_and_scores(record: Record) -> tuple[list[str], list[tuple[int, int, float]]]:
    """Return a record's tokens, and each of the author's scores after its first and end token.

    A token is cut where a target ends inside it, as `rose` does in `rose.`.
    """
    if not coverage_of(record.projection).author:
        raise FactError(
            f"Record {record.id}: The {record.projection} projection lacks the author's scores, "
            "which are all that jiant and CoNLL files hold. Write records or CSV."
        )
    targets = []
    cuts = {0, len(record.text)}
    for attitude in place(record.attitudes, record.text):
        if attitude.source:
            continue
        span, score = span_of(attitude.target), score_of(attitude)
        if span is None or score is None:
            fault = "is not in the text" if span is None else "has no label and no score"
            raise FactError(
                f"Record {record.id}: The target {shown(attitude.target.text)} {fault}. "
                "Mend or drop it."
            )
        targets.append((span, score))
        cuts.update(span)
    tokens, starts = [], []
    for left, right in pairwise(sorted(cuts)):
        piece = record.text[left:right]
        for start, end in token_spans(piece):
            tokens.append(piece[start:end])
            starts.append(left + start)
    return tokens, [
        (bisect_left(starts, start), bisect_left(starts, end), score)
        for (start, end), score in targets
    ]
