"""Gather one system's counts on one gold file, and check that the two can be scored together.

This module also writes the signature, which names every setting behind those counts. It is
`name:value` fields joined by `|`. Two figures are comparable if their signatures are equal.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from fact_eval.answers import needs_parsing
from fact_eval.labels import LABELS, label_of, score_of, score_of_label
from fact_eval.options import Options, __version__
from fact_eval.problems import FactError, listing, shown
from fact_eval.projections import Coverage, coverage_of
from fact_eval.records import (
    INCOMPLETE_KINDS,
    Attitude,
    Incomplete,
    Record,
    incomplete_kind,
    incomplete_lines,
    notes_of,
)
from fact_eval.scoring.counting import (
    AttitudeColumns,
    AttitudeCounter,
    Confidences,
    Counts,
    Integers,
    MentionNumbers,
    columns_of,
    concatenated,
)
from fact_eval.scoring.pairs import SentencePair, first_of
from fact_eval.scoring.reading import NOTHING_TO_REPORT, AnswerReading

Element = TypeVar("Element")

# Records become numbers a few at a time, while they are in the processor's cache. Arrays are fast
# only when they are long, so many such batches are then counted together.
_SENTENCES_IN_BATCH = 128
_BATCHES_COUNTED_TOGETHER = 16

_HASH_RANGE = 2**48
_LABEL_SCORES: dict[str | None, float | None] = {label: score_of_label(label) for label in LABELS}
_encode = msgspec.msgpack.Encoder().encode


@dataclass
class SystemTally:
    """One system's counts for each sentence, and what is known about how they were made.

    The sentences are in the order of their ids, so that the order of a file changes nothing.
    """

    options: Options
    ids: list[str] = field(default_factory=list)
    documents: list[str | None] = field(default_factory=list)
    counts: Counts = field(default_factory=dict)
    #: The counts before normalization.
    raw_counts: Counts = field(default_factory=dict)
    confidences: list[Confidences | None] = field(default_factory=list)
    #: The totals of each field of `ReadingCounts`, of `trained_on`, and of `INCOMPLETE_KINDS`.
    reported: Counter[str] = field(default_factory=Counter)
    #: Gold sentences that needed a prediction and have none.
    missing: list[Record] = field(default_factory=list)
    incomplete: list[Incomplete] = field(default_factory=list)

    gold_hash: int = 0
    gold_projections: set[str] = field(default_factory=set)
    gold_is_exhaustive: bool = True
    #: The projections of the predictions, and the formats of the strings that were parsed.
    projections: set[str] = field(default_factory=set)
    formats: set[str] = field(default_factory=set)
    gold_heads: bool = False
    polarity_only: bool = False

    def total(self, name: str) -> int:
        """Return the sum of one count over all sentences."""
        return int(self.counts[name].sum())

    @property
    def labels(self) -> list[str]:
        """The labels of the author's gold attitudes, which are the classes of macro-F1."""
        return [label for label in LABELS if self.total(f"{label}.gold")]

    @property
    def coverage(self) -> Coverage:
        """What gold and the predictions both report."""
        coverage = coverage_of(*self.gold_projections, *self.projections)
        if self.total("unlabelled.gold") or self.total("unlabelled.predicted"):
            return coverage._replace(labels=False)
        return coverage


class _NumberedBatch(NamedTuple):
    texts: list[str]
    is_opinion: list[bool]
    gold: AttitudeColumns
    normalized: AttitudeColumns
    raw: AttitudeColumns


def tally_pairs(pairs: Iterable[SentencePair], options: Options) -> SystemTally:
    """Count a stream of pairs without keeping them. Raise FactError if they cannot be scored."""
    tally = SystemTally(options, gold_heads=options.gold_heads)
    parts: list[Counts] = []
    raw_parts: list[Counts] = []
    batches = _batched(pairs, _SENTENCES_IN_BATCH)
    while True:
        numbers = MentionNumbers(options.match)
        numbered = []
        for batch in islice(batches, _BATCHES_COUNTED_TOGETHER):
            _note_gold(tally, [pair.gold for pair in batch])
            _note_predictions(tally, batch)
            numbered.append(_numbered(batch, numbers))
        if not numbered:
            break
        counts, raw_counts, confidences = _count(numbered)
        parts.append(counts)
        raw_parts.append(raw_counts)
        tally.confidences.append(confidences)
    if not parts:
        raise FactError("The gold data has no sentences. Give a file that has some.")

    order = sorted(range(len(tally.ids)), key=tally.ids.__getitem__)
    tally.ids = [tally.ids[row] for row in order]
    tally.documents = [tally.documents[row] for row in order]
    tally.counts = tally.raw_counts = _joined(parts, np.array(order))
    if any(raw is not counts for counts, raw in zip(parts, raw_parts, strict=True)):
        tally.raw_counts = _joined(raw_parts, np.array(order))
    tally.incomplete.sort(key=lambda item: item["id"])
    _check_failed(tally)
    _check_missing(tally)
    _check_shared_figures(tally)
    _check_labelled(tally)
    return tally


def signature(*tallies: SystemTally) -> str:
    """Return everything besides the predictions that decides the figures of these systems."""
    return signature_of([_signature_fields(tally) for tally in tallies])


def _signature_fields(tally: SystemTally) -> dict[str, str]:
    fields = {
        "match": tally.options.match,
        "norm": tally.options.normalize,
        "heads": "gold" if tally.gold_heads else "predicted",
        "labels": ",".join(tally.labels) or "none",
        "gold": f"{tally.gold_hash:012x}",
        **reading_fields(tally.options, tally.projections, tally.formats),
    }
    if tally.polarity_only:
        fields["polarity-only"] = "yes"
    if tally.reported["unjudged"]:
        fields["other-targets"] = "ignored"
    for name in ("trained_on", *INCOMPLETE_KINDS):
        if tally.reported[name]:
            fields[name.replace("_", "-")] = str(tally.reported[name])
    return fields


def _batched(elements: Iterable[Element], size: int) -> Iterator[list[Element]]:
    stream = iter(elements)
    while batch := list(islice(stream, size)):
        yield batch


def _note_gold(tally: SystemTally, sentences: Sequence[Record]) -> None:
    tally.ids += [sentence.id for sentence in sentences]
    tally.documents += [sentence.document for sentence in sentences]
    tally.gold_projections |= {sentence.projection for sentence in sentences}
    tally.gold_is_exhaustive &= all(sentence.exhaustive for sentence in sentences)
    tally.gold_hash = gold_hash(sentences, tally.gold_hash)


def _note_predictions(tally: SystemTally, pairs: Sequence[SentencePair]) -> None:
    """Add to the tally what the predictions say of themselves, and what reading them found."""
    for pair in pairs:
        record = pair.predicted
        if record is None:
            tally.missing.append(pair.gold)
            continue
        tally.projections.add(record.projection)
        if record.format and needs_parsing(record):
            tally.formats.add(record.format)
        if pair.counts is not NOTHING_TO_REPORT:
            tally.reported.update(pair.counts._asdict())
        # Beside gold with all its targets, this says that the system labelled only given ones.
        if pair.gold.exhaustive and not record.exhaustive:
            tally.gold_heads = True
        if record.extra:
            notes = notes_of(record)
            tally.gold_heads |= notes.gold_heads
            tally.polarity_only |= notes.polarity_only
            tally.reported["trained_on"] += notes.trained_on
            kind = incomplete_kind(notes)
            if kind:
                tally.reported[kind] += 1
                tally.incomplete.append({"id": pair.gold.id, "kind": kind, "reason": notes.refusal})


def _numbered(pairs: Sequence[SentencePair], numbers: MentionNumbers) -> _NumberedBatch:
    def predicted_columns(readings: Sequence[AnswerReading]) -> AttitudeColumns:
        attitudes = [reading.attitudes for reading in readings]
        return columns_of(attitudes, [len(reading.malformed) for reading in readings], numbers)

    sentences = [pair.gold for pair in pairs]
    gold = columns_of([sentence.attitudes for sentence in sentences], [0] * len(pairs), numbers)
    normalized_readings = [pair.normalized for pair in pairs]
    raw_readings = [pair.raw for pair in pairs]
    normalized = predicted_columns(normalized_readings)
    raw = normalized if raw_readings == normalized_readings else predicted_columns(raw_readings)
    texts = [sentence.text for sentence in sentences]
    is_opinion = [sentence.projection == "opinion" for sentence in sentences]
    return _NumberedBatch(texts, is_opinion, gold, normalized, raw)


def _count(batches: Sequence[_NumberedBatch]) -> tuple[Counts, Counts, Confidences | None]:
    """Return the counts after normalization, the counts before it, and the confidences."""
    counter = AttitudeCounter(
        [text for batch in batches for text in batch.texts],
        [flag for batch in batches for flag in batch.is_opinion],
        concatenated([batch.gold for batch in batches]),
    )
    counts, confidences = counter.count(concatenated([batch.normalized for batch in batches]))
    if all(batch.raw is batch.normalized for batch in batches):
        return counts, counts, confidences
    raw_counts, _ = counter.count(concatenated([batch.raw for batch in batches]))
    return counts, raw_counts, confidences


def _joined(parts: Sequence[Counts], order: Integers) -> Counts:
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _check_failed(tally: SystemTally) -> None:
    """Raise FactError if a request failed, which is no fault of the model's, unless allowed."""
    if tally.reported["failed"] and tally.options.missing != "empty":
        gaps = "\n".join(f"  {line}" for line in incomplete_lines(tally.incomplete))
        raise FactError(
            f"Some requests have no answer.\n{gaps}\nSend the failed requests again, or score "
            "them as no output with --missing empty."
        )


def _check_missing(tally: SystemTally) -> None:
    """Raise FactError if a gold sentence lacks a prediction, unless the user allows that.

    A system on gold heads needs no prediction for a sentence in which it had nothing to label.
    """
    sources_count = tally.coverage.sources
    with_targets = [
        sentence
        for sentence in tally.missing
        if any(sources_count or not attitude.source for attitude in sentence.attitudes)
    ]
    if tally.gold_heads:
        tally.missing = with_targets
    if not tally.missing or tally.options.missing == "empty":
        return
    advice = "Add it, or score it as no output with --missing empty."
    if not with_targets:
        advice += " If the system was given the targets, say so with --gold-heads."
    raise FactError(
        f"There is no prediction for the gold sentence {first_of(tally.missing)}. {advice}"
    )


def _check_shared_figures(tally: SystemTally) -> None:
    coverage = tally.coverage
    if not coverage.author and not coverage.sources:
        raise FactError(
            f"Gold is {listing(sorted(tally.gold_projections))} and the predictions are "
            f"{listing(sorted(tally.projections))}, so they share no figure. "
            "Score against gold that has the projection of the predictions."
        )


def _check_labelled(tally: SystemTally) -> None:
    """Raise FactError if an attitude has neither a label nor a score, unless it is an opinion."""
    if "opinion" in tally.gold_projections | tally.projections:
        return
    if 0 < tally.total("unlabelled.gold") == tally.total("full.gold"):
        return  # Gold has no labels at all, so it holds opinions without saying so.
    for side in ("gold", "predicted"):
        rows = np.flatnonzero(tally.counts[f"unlabelled.{side}"])
        if len(rows):
            raise FactError(
                f"Sentence {shown(tally.ids[rows[0]])} has a {side} attitude with no label and no "
                'score. Give it one, or set "projection" to "opinion".'
            )


def signature_of(systems: Sequence[Mapping[str, str]]) -> str:
    """Return the signature for one or more systems' fields.

    Where the systems differ, a field lists each of their values, joined by `/`.
    """
    parts = [f"fact-eval:{__version__}"]
    for name in dict.fromkeys(name for fields in systems for name in fields):
        values = dict.fromkeys(fields.get(name, "none") for fields in systems)
        parts.append(f"{name}:{'/'.join(values)}")
    return "|".join(parts)


def reading_fields(
    options: Options, projections: Iterable[str], formats: Iterable[str]
) -> dict[str, str]:
    """Return the fields that say how predictions were read. An unused option has no field."""
    fields = {
        "projection": ",".join(sorted(projections)),
        "format": ",".join(sorted(formats)),
        "field": options.field or "",
        "join": options.join or "",
        "logits": ",".join(options.logit_labels),
    }
    if options.label_map:
        content = _encode(sorted(options.label_map.items()))
        fields["label-map"] = blake2b(content, digest_size=4).hexdigest()
    if options.missing == "empty":
        fields["missing"] = "empty"
    if options.default_score is not None:
        fields["default"] = f"{options.default_score:.15g}"
    return {name: value for name, value in fields.items() if value}


def gold_hash(records: Iterable[Record], earlier: int = 0) -> int:
    """Return a hash of gold records, added to `earlier`, the hash of other records of the file.

    It is the sum of each sentence's hash, so ids, order and the kind of file do not change it.
    """
    total = earlier
    for record in records:
        attitudes = _encoded(record.attitudes)
        # A speaker and a phrase change no score. On bytes, `find` is far quicker than `in`.
        if attitudes.find(b"speaker") >= 0 or attitudes.find(b"phrase") >= 0:
            attitudes = _encoded(map(_without_speakers_and_phrases, record.attitudes))
        content = _encode((record.text, record.projection, record.exhaustive)) + attitudes
        total += int.from_bytes(blake2b(content, digest_size=8).digest())
    return total % _HASH_RANGE


def _encoded(attitudes: Iterable[Attitude]) -> bytes:
    """Return the attitudes as bytes that do not depend on their order."""
    encoded = []
    for attitude in attitudes:
        # An export spells out the score that a label implies, and is still the same gold.
        label = attitude.label
        if attitude.score is None and attitude.raw_label is None and label in _LABEL_SCORES:
            score = _LABEL_SCORES[label]
        else:
            label, score = _label_and_score(attitude)
        encoded.append(_encode((attitude.source, attitude.target, label, score)))
    encoded.sort()
    return b"".join(encoded)


def _without_speakers_and_phrases(attitude: Attitude) -> Attitude:
    source = tuple(replace(mention, speaker=None, phrase=None) for mention in attitude.source)
    target = replace(attitude.target, speaker=None, phrase=None)
    return replace(attitude, source=source, target=target)


def _label_and_score(attitude: Attitude) -> tuple[str | None, float | None]:
    """Return an attitude's label and score as a file gives them: PS+ is PR+ with the score 1.0."""
    label = None if attitude.label is None else label_of(attitude)
    score = score_of(attitude)
    return label, None if score is None else float(score)
