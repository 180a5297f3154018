"""jiant's JSON Lines: `{"text": "Ana left .", "targets": [{"span1": [1, 2], "label": 3.0}]}`."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec

from fact_eval.files.jsonl import FIELDS, json_line, parse_objects
from fact_eval.files.text import iter_lines
from fact_eval.files.tokens import scored, scored_tokens, token_spans
from fact_eval.files.values import (
    fold_keys,
    read_id,
    read_label,
    read_number,
    read_score,
    read_sentence,
    shown,
)
from fact_eval.labels import NOT_A_HEAD, score_of_label
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record, mention_at
from fact_eval.words import Span

#: The order of the 2022 paper's tables.
_CLASSES = {
    3: ("CT-", "UU", "CT+"),
    5: ("CT-", "PR-", "UU", "PR+", "CT+"),
    6: ("CT-", "PR-", "UU", "PR+", "CT+", NOT_A_HEAD),
}
_KEYS = FIELDS | {"targets", "file_idx", "idx", "prediction"}
_TARGET_KEYS = frozenset({"span1", "span_text", "label", "prediction"})
_MISNAMED_PREDICTION = re.compile(r"pred(?!icate)|logit|output", re.IGNORECASE)


def read_jiant(path: str | Path) -> list[Record]:
    """A jiant file's gold, as the author's attitudes. CB, RP and MV are not exhaustive."""
    return list(parse_objects(iter_lines(path), path, jiant_gold))


def jiant_gold(fields: dict[str, Any], number: int) -> Record:
    """The record of one line, from each target's `label`."""
    record, targets = _sentence(fields, number)
    attitudes = tuple(_attitude(mention, t.get("label"), False) for mention, t in targets)
    return msgspec.structs.replace(record, attitudes=attitudes)


def jiant_scores(fields: dict[str, Any], number: int) -> Record:
    """The record of one line, for a system that wrote its scores over the labels."""
    record, targets = _sentence(fields, number)
    if has_prediction(fields):
        raise FactError('has a "prediction", but the first sentence has none; give each target one')
    keys = (*fields, *(key for _, target in targets for key in target))
    if key := next(filter(_MISNAMED_PREDICTION.search, keys), None):  # then "label" is the gold
        raise FactError(
            f'has {shown(key)} beside "label"; put the system\'s scores in "prediction"'
        )
    attitudes = tuple(_attitude(mention, t.get("label"), True) for mention, t in targets)
    return msgspec.structs.replace(record, attitudes=attitudes)


def jiant_prediction(
    fields: dict[str, Any], number: int, logit_labels: Sequence[str] = ()
) -> Record:
    """The record of one line, from each target's `prediction`: a score, a label or logits."""
    record, targets = _sentence(fields, number)
    values = [target.get("prediction") for _, target in targets]
    if None in values:
        raise FactError('a target has no "prediction"; give each one a number or logits')
    attitudes = [
        _predicted(mention, value, logit_labels)
        for (mention, _), value in zip(targets, values, strict=True)
    ]
    sizes = {len(value) for value in values if isinstance(value, list)}
    # A model with the class O was asked about every word, so it found the heads itself.
    tagger = NOT_A_HEAD in logit_labels or 6 in sizes
    flags = {"gold_heads": bool(targets) and not tagger, "polarity_only": 3 in sizes}
    return msgspec.structs.replace(
        record,
        attitudes=tuple(filter(None, attitudes)),
        exhaustive=not flags["gold_heads"],
        extra=record.extra | {name: True for name, holds in flags.items() if holds},
    )


def has_prediction(fields: Mapping[str, Any]) -> bool:
    """Whether a line carries a system's predictions beside the gold labels."""
    return any("prediction" in target for target in _targets(fold_keys(fields, _KEYS)))


def _sentence(
    line: Mapping[str, Any], number: int
) -> tuple[Record, list[tuple[Mention, dict[str, Any]]]]:
    fields = fold_keys(line, _KEYS)
    text, document = read_sentence(fields.get("text")), fields.get("document")
    extra = {key: value for key, value in fields.items() if key not in _KEYS}
    record = Record(
        read_id(fields.get("file_idx", fields.get("idx", fields.get("id", number)))),
        text,
        document=read_id(document, "document") if document else None,
        projection="author",
        exhaustive="uid" not in map(str.lower, extra),
        extra=extra,
    )
    tokens = token_spans(text)
    return record, [(_mention(t.get("span1"), text, tokens), t) for t in _targets(fields)]


def _targets(fields: Mapping[str, Any]) -> list[dict[str, Any]]:
    listed = fields.get("targets")
    if not isinstance(listed, list) or not all(isinstance(target, dict) for target in listed):
        raise FactError(f'"targets" is {shown(listed)}; give a list of objects with "span1"')
    targets = [fold_keys(target, _TARGET_KEYS) for target in listed]
    if (shared := fields.get("prediction")) is None:
        return targets
    each = shared if isinstance(shared, list) and len(shared) == len(targets) else [shared]
    if len(each) != len(targets):
        raise FactError(f'"prediction" does not fit the {len(targets)} targets; give each its own')
    return [{"prediction": value, **target} for value, target in zip(each, targets, strict=True)]


def _mention(span: object, text: str, tokens: Sequence[Span]) -> Mention:
    try:
        first, end = msgspec.convert(span, tuple[int, int], strict=False)
    except msgspec.ValidationError:
        first = end = 0
    if not 0 <= first < end <= len(tokens):
        raise FactError(
            f'"span1" is {shown(span)}, in a text of {len(tokens)} tokens; '
            "give [first, end], counting tokens from 0, end exclusive"
        )
    return mention_at(text, tokens[first][0], tokens[end - 1][1])


def _attitude(target: Mention, value: object, predicted: bool) -> Attitude:
    if value is None:
        raise FactError(f'the target {shown(target.text)} has no "label"; give it a score')
    if isinstance(value, str) and value.strip()[:1].isalpha():
        return Attitude((), target, read_label(value), score_of_label(value))
    return scored(target, read_score(value, predicted), predicted)


def _predicted(target: Mention, value: object, logit_labels: Sequence[str]) -> Attitude | None:
    if not isinstance(value, list) or len(value) == 1:
        return _attitude(target, value[0] if isinstance(value, list) else value, True)
    logits = [read_number(logit, "logit") for logit in value]
    classes = logit_labels or _CLASSES.get(len(logits), ())
    if not logits or len(classes) != len(logits):
        raise FactError(f"a prediction has {len(logits)} logits; name each with --logit-labels")
    best = max(logits)
    label = classes[logits.index(best)]
    probabilities = min(logits) >= 0 and math.isclose(sum(logits), 1, abs_tol=1e-3)
    confidence = min(best, 1) if probabilities else 1 / sum(math.exp(x - best) for x in logits)
    return None if label == NOT_A_HEAD else Attitude((), target, label, confidence=confidence)


def write_jiant(records: Iterable[Record], stream: TextIO) -> None:
    """Write the author's scores. `file_idx` holds the id, and `uID` marks partial labelling."""
    for number, record in enumerate(records):
        tokens, scores = scored_tokens(record)
        targets = [
            {"span1": [first, end], "span_text": " ".join(tokens[first:end]), "label": score}
            for first, end, score in scores
        ]
        text = record.text if record.text.split() == tokens else " ".join(tokens)
        numeric = record.id.isdecimal() and len(record.id) < 16 and str(int(record.id)) == record.id
        fields = {"text": text, "targets": targets, "idx": number}
        fields["file_idx"] = int(record.id) if numeric else record.id
        if record.document:
            fields["document"] = record.document
        if not record.exhaustive:
            fields["uID"] = record.extra.get("uID", record.id)
        stream.write(json_line(fields) + "\n")
