"""Prediction on sentences in context: what a quotation says is never the author's word."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import tee
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from fact_eval import (
    AUTHOR,
    AUTHOR_PROJECTIONS,
    DUMMY,
    MAX_CHAIN_DEPTH,
    Attitude,
    Mention,
    Record,
    Span,
    label_of_score,
    mention_at,
)
from fact_train.documents.quotations import QUOTED, SINGLE_MARKS
from fact_train.harness.family import PredictOptions, Refused

if TYPE_CHECKING:
    from fact_train.prediction.predictor import Predictor

_LINE_BREAK = re.compile(r"(?<!\s)\s*\n\s*")
_NOBODY = Mention(DUMMY)


def predict_in_context(
    predictor: Predictor,
    records: Iterable[Record],
    options: PredictOptions,
    task: str | None = None,
) -> Iterator[tuple[Record, Record | Refused]]:
    """Each record with its prediction, in order, heeding the stretches that it has as `quoted`."""
    views, queued = tee(map(_View, records))
    results = predictor.stream((view.shown for view in queued), options, task)
    for view, result in zip(views, results, strict=True):
        yield view.record, result if isinstance(result, Refused) else view.restore(result)


def with_attitudes(record: Record, attitudes: Iterable[Attitude]) -> Record:
    """`record` with other attitudes, and without a raw output that would contradict them."""
    attitudes = tuple(attitudes)
    if attitudes == record.attitudes:
        return record
    return replace(record, attitudes=attitudes, output=None, format=None)


class _View:
    """A sentence as the model is shown it: on one line, with the quotation marks that it lacks."""

    def __init__(self, record: Record) -> None:
        self.record = self.shown = record
        self.quoted = _quoted(record)
        if self.quoted or "\n" in record.text:
            opening, closing = _missing_marks(record.text, self.quoted)
            breaks = _LINE_BREAK.finditer(record.text)
            dropped = {place for gap in breaks for place in range(gap.start() + 1, gap.end())}
            kept = [place for place in range(len(record.text)) if place not in dropped]
            #: Each shown character's place in the sentence; an added mark has none.
            self.places = [*(None for _ in opening), *kept, *(None for _ in closing)]
            text = opening + _LINE_BREAK.sub(" ", record.text) + closing
            forward = {place: shown for shown, place in enumerate(self.places)}
            places = [forward.get(place) for place in range(len(record.text))]
            self.shown = replace(record, text=text, attitudes=_moved(record, places, text))

    def restore(self, predicted: Record) -> Record:
        """The prediction for the shown text, as one for the sentence."""
        if self.shown is self.record:
            return predicted
        text = self.record.text
        moved = _moved(predicted, self.places, text)
        restored = replace(predicted, text=text, attitudes=moved)
        if len(moved) < len(predicted.attitudes):
            restored = replace(restored, output=None, format=None)
        for span in self.quoted:
            restored = attribute_quotation(restored, span)
        return restored


def _quoted(record: Record) -> list[Span]:
    if QUOTED not in record.extra:
        return []
    try:
        spans = msgspec.convert(record.extra[QUOTED], list[Span])
    except msgspec.ValidationError:
        return []  # someone else's field of the same name
    return [(start, end) for start, end in spans if 0 <= start < end <= len(record.text)]


def _missing_marks(text: str, quoted: Sequence[Span]) -> tuple[str, str]:
    if not quoted:
        return "", ""
    space = " " if text.endswith((" .", " ''", ' "')) else ""  # tokenized text
    after, before = text[quoted[0][1] :][:2], text[: quoted[-1][0]][-2:]
    opening = _mark_like(after[:1], after) + space if quoted[0][0] == 0 else ""
    closing = space + _mark_like(before[-1:], before) if quoted[-1][1] == len(text) else ""
    return opening, closing


def _mark_like(partner: str, pair: str) -> str:
    return "'" if partner and partner in SINGLE_MARKS and pair not in ("``", "''") else '"'


def _moved(record: Record, places: Sequence[int | None], text: str) -> tuple[Attitude, ...]:
    """The attitudes with offsets into `text`, less those on a mark that `text` lacks."""
    moved = []
    for attitude in record.attitudes:
        target = _moved_mention(attitude.target, places, text)
        if target is not None:
            source = tuple(_moved_mention(m, places, text) or _NOBODY for m in attitude.source)
            moved.append(replace(attitude, source=source, target=target))
    return tuple(moved)


def _moved_mention(mention: Mention, places: Sequence[int | None], text: str) -> Mention | None:
    if mention.start is None:
        return mention
    kept = [place for place in places[mention.start : mention.end] if place is not None]
    return mention_at(text, kept[0], kept[-1] + 1) if kept else None


def attribute_quotation(record: Record, span: Span) -> Record:
    """`record` with the targets in `span` taken from the author and given to their speaker.

    The speaker is the source that the model found outside the quotation, or else DUMMY.
    """
    by_target: dict[Mention, list[Attitude]] = {}
    for attitude in record.attitudes:
        by_target.setdefault(attitude.target, []).append(attitude)
    inside = [a for a in record.attitudes if _lies_in(a.target, span)]
    usual = _speaker(inside, span) or _NOBODY
    attitudes = []
    for target, group in by_target.items():
        if _lies_in(target, span):
            group = _attributed(group, _speaker(group, span) or usual, span, record.projection)
        attitudes += group
    return record if set(attitudes) == set(record.attitudes) else with_attitudes(record, attitudes)


def _attributed(
    group: Sequence[Attitude], speaker: Mention, span: Span, projection: str
) -> list[Attitude]:
    authors = [attitude for attitude in group if _is_authors(attitude)]
    if projection in AUTHOR_PROJECTIONS:
        return [_uncommitted(attitude) for attitude in group]
    if projection != "chains":  # these name the innermost source alone
        return [replace(a, source=(speaker,)) if a in authors else a for a in group]
    chains = {a.source: a for a in group if _speaker([a], span)}
    for attitude in group:
        if not _speaker([attitude], span):
            chain = (speaker, *(() if attitude in authors else attitude.source))[:MAX_CHAIN_DEPTH]
            chains.setdefault(chain, replace(attitude, source=chain))
    by_depth = sorted(chains.values(), key=lambda attitude: len(attitude.source))
    return [*map(_uncommitted, authors), *by_depth]


def _speaker(attitudes: Iterable[Attitude], span: Span) -> Mention | None:
    outermost = (attitude.source[0] for attitude in attitudes if attitude.source)
    return next(
        (m for m in outermost if m == _NOBODY or (m.start is not None and not _lies_in(m, span))),
        None,
    )


def _lies_in(mention: Mention, span: Span) -> bool:
    return mention.start is not None and span[0] <= mention.start < span[1]


def _is_authors(attitude: Attitude) -> bool:
    return attitude.source in ((), (Mention(AUTHOR),))


def _uncommitted(attitude: Attitude) -> Attitude:
    label, score = attitude.label, attitude.score
    if label in (None, "UU") and (score is None or label_of_score(score) == "UU"):
        return attitude
    return replace(
        attitude, label=label and "UU", score=None if score is None else 0.0, raw_label=None
    )
