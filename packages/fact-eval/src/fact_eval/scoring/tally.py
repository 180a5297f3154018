"""Gather one system's counts on one gold file, and check that the two can be scored together.

This module also writes the signature, which names every setting behind those counts. It is
`name:value` fields joined by `|`. Two figures are comparable if their signatures are equal.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import islice

import msgspec
import numpy as np
from msgspec.structs import replace

from fact_eval.answers import needs_parsing
from fact_eval.figure_names import POLARITIES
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
from fact_eval.scoring.counting import Array, AttitudeCounter, Columns, Counts
from fact_eval.scoring.pairs import SentencePair, first_of

# A batch is long enough for numpy to be fast, and short enough to stay in the processor's cache.
_SENTENCES_IN_BATCH = 512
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
    confidences: Columns = field(default_factory=dict)
    #: The totals of `READING_COUNTS`, of `trained_on`, and of `INCOMPLETE_KINDS`.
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
        return [label for label in LABELS if self.total(f"per_label.{label}.gold")]

    @property
    def polarities(self) -> list[str]:
        """The polarities of the author's gold attitudes."""
        return [name for name in POLARITIES if self.total(f"polarity.per_label.{name}.gold")]

    @property
    def coverage(self) -> Coverage:
        """What gold and the predictions both report."""
        coverage = coverage_of(*self.gold_projections, *self.projections)
        if self.total("unlabelled.gold") or self.total("unlabelled.predicted"):
            return coverage._replace(labels=False)
        return coverage


def tally_pairs(pairs: Iterable[SentencePair], options: Options) -> SystemTally:
    """Count a stream of pairs without keeping them. Raise FactError if they cannot be scored."""
    tally = SystemTally(options, gold_heads=options.gold_heads)
    parts = []
    stream = iter(pairs)
    while batch := list(islice(stream, _SENTENCES_IN_BATCH)):
        _note_gold(tally, [pair.gold for pair in batch])
        _note_predictions(tally, batch)
        parts.append(_count(batch, options.match))
    if not parts:
        raise FactError("The gold data has no sentences. Give a file that has some.")

    order = np.array(sorted(range(len(tally.ids)), key=tally.ids.__getitem__))
    tally.ids = [tally.ids[row] for row in order]
    tally.documents = [tally.documents[row] for row in order]
    tally.incomplete.sort(key=lambda item: item["id"])
    counts, raw_counts, confidences = zip(*parts, strict=True)
    tally.counts = tally.raw_counts = _joined(counts, order)
    if any(raw is not normalized for normalized, raw, _ in parts):
        tally.raw_counts = _joined(raw_counts, order)
    tally.confidences = _joined(confidences, order=slice(None))
    _check_missing(tally)
    _check_comparable(tally)
    return tally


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
        if pair.counts:
            tally.reported.update(pair.counts)
        # If gold has every target and the prediction does not, the system was given its targets.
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


def _count(pairs: Sequence[SentencePair], match: str) -> tuple[Counts, Counts, Columns]:
    """Return the counts after normalization, the counts before it, and the confidences."""
    counter = AttitudeCounter([pair.gold for pair in pairs], match)
    normalized, raw = [pair.normalized for pair in pairs], [pair.raw for pair in pairs]
    counts, confidences = counter.count(normalized)
    raw_counts = counts if raw == normalized else counter.count(raw)[0]
    return counts, raw_counts, confidences


def _joined(parts: Sequence[dict[str, Array]], order: Array | slice) -> dict[str, Array]:
    """Return the arrays of all batches end to end, with their rows in `order`."""
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}


def _check_missing(tally: SystemTally) -> None:
    """Raise FactError if a gold sentence lacks a prediction, unless the user allows that.

    A request that failed is no fault of the model's, so it counts as a missing prediction. A system
    on gold heads needs no prediction for a sentence in which it had nothing to label.
    """
    if tally.reported["failed"] and tally.options.missing != "empty":
        gaps = "\n".join(f"  {line}" for line in incomplete_lines(tally.incomplete))
        raise FactError(
            f"Some requests have no answer.\n{gaps}\nSend the failed requests again, or score "
            "them as no output with --missing empty."
        )
    scores_sources = tally.coverage.sources
    with_targets = [
        sentence
        for sentence in tally.missing
        if any(scores_sources or not attitude.source for attitude in sentence.attitudes)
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


def _check_comparable(tally: SystemTally) -> None:
    """Raise FactError if the two sides share no figure, or if an attitude lacks its label."""
    if not tally.coverage.author and not tally.coverage.sources:
        raise FactError(
            f"Gold is {listing(sorted(tally.gold_projections))} and the predictions are "
            f"{listing(sorted(tally.projections))}, so they share no figure. "
            "Score against gold that has the projection of the predictions."
        )
    if "opinion" in tally.gold_projections | tally.projections:
        return
    if 0 < tally.total("unlabelled.gold") == tally.total("full.gold"):
        return  # Gold has no labels at all, so it is scored as opinions.
    for side in ("gold", "predicted"):
        rows = np.flatnonzero(tally.counts[f"unlabelled.{side}"])
        if len(rows):
            raise FactError(
                f"Sentence {shown(tally.ids[rows[0]])} has a {side} attitude with no label and no "
                'score. Give it one, or set "projection" to "opinion".'
            )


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
        # Speakers and phrases change no score, so they are left out. `find` is quicker than `in`.
        if attitudes.find(b"speaker") >= 0 or attitudes.find(b"phrase") >= 0:
            attitudes = _encoded(map(_without_speakers_and_phrases, record.attitudes))
        content = _encode((record.text, record.projection, record.exhaustive)) + attitudes
        total += int.from_bytes(blake2b(content, digest_size=8).digest())
    return total % _HASH_RANGE


def _encoded(attitudes: Iterable[Attitude]) -> bytes:
    """Return the attitudes as bytes that do not depend on their order."""
    encoded = []
    for attitude in attitudes:
        # A label is hashed with its score, so that an export that writes both is the same gold.
        label = attitude.label
        if attitude.score is None and attitude.raw_label is None and label in _LABEL_SCORES:
            score = _LABEL_SCORES[label]
        else:
            label = None if label is None else label_of(attitude)
            score = score_of(attitude)
            score = None if score is None else float(score)
        encoded.append(_encode((attitude.source, attitude.target, label, score)))
    encoded.sort()
    return b"".join(encoded)


def _without_speakers_and_phrases(attitude: Attitude) -> Attitude:
    source = tuple(replace(mention, speaker=None, phrase=None) for mention in attitude.source)
    target = replace(attitude.target, speaker=None, phrase=None)
    return replace(attitude, source=source, target=target)
