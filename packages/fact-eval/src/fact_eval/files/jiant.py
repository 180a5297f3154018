"""jiant's JSON Lines, in which Jiang and de Marneffe (2021) published six corpora.

A line is `{"text": "Ana left .", "targets": [{"span1": [1, 2], "label": 3.0}], "idx": 0}`. jiant
writes its predictions into a copy of that line. There `text` and `span1` count subwords, and the
words are kept in `orig_text` and `orig_span1`.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import msgspec
from msgspec.structs import replace

from fact_eval.files import iter_lines
from fact_eval.files.jsonl import ABSENT, RECORD_FIELDS, read_json_lines, value_at
from fact_eval.files.tokens import read_judgement, tokens_and_scores
from fact_eval.files.values import (
    UnreadField,
    fold_keys,
    json_line,
    read_id,
    read_number,
    read_sentence,
)
from fact_eval.labels import NOT_A_HEAD
from fact_eval.mentions import Span, token_spans
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.records import Attitude, Mention, PredictionNotes, Record, mention_at, with_notes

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
            return read_judgement(target, answer, predicted=True)
        if len(answer) == 1:
            return read_judgement(target, answer[0], predicted=True)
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
        file_idx = int(record.id) if _NUMERIC_ID.fullmatch(record.id) else record.id
        fields = {"text": text, "targets": targets, "idx": number, "file_idx": file_idx}
        if record.document:
            fields["document"] = record.document
        if not record.exhaustive:
            fields["uID"] = record.extra.get("uID", record.id)
        stream.write(json_line(fields) + "\n")
