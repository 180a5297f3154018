"""One system's counts on one gold file, and what those counts can support."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain, islice
from typing import NamedTuple

import msgspec
import numpy as np

from fact_eval.files.values import shown
from fact_eval.labels import LABELS, score_of_label
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.records import AUTHOR_PROJECTIONS, Record
from fact_eval.scoring.counting import Counter, Counts, confidence_rows
from fact_eval.scoring.items import Floats, Integers, Items, Vocabulary, concatenated, items_of
from fact_eval.scoring.pairs import NO_REPAIRS, Pair, Repairs, listed, needs_parsing

#: Records become numbers a few at a time, while they are in the processor's cache. Arrays are
#: quick only when long, so many such batches are counted together.
_SENTENCES_IN_BATCH, _BATCHES_AT_ONCE = 64, 32
_COVERS = {
    "chains": {"author", "sources", "chains", "labels"},
    "source-target": {"sources", "labels"},
    "opinion": {"sources"},
    **{projection: {"author", "labels"} for projection in AUTHOR_PROJECTIONS},
}


@dataclass
class Tally:
    """Counts for each sentence, in the order of the ids, so that no file's order matters."""

    options: Options
    ids: list[str] = field(default_factory=list)
    documents: list[str | None] = field(default_factory=list)
    counts: Counts = field(default_factory=dict)
    raw_counts: Counts = field(default_factory=dict)
    confidences: list[Floats] = field(default_factory=list)
    gold_projections: set[str] = field(default_factory=set)
    projections: set[str] = field(default_factory=set)
    formats: set[str] = field(default_factory=set)
    repairs: Repairs = NO_REPAIRS
    #: Gold sentences that needed a prediction and have none.
    missing: list[Record] = field(default_factory=list)
    gold_digest: int = 0
    exhaustive: bool = True
    gold_heads: bool = False
    polarity_only: bool = False

    def total(self, name: str) -> float:
        """The sum of one count over all sentences."""
        return float(self.counts[name].sum())

    @property
    def labels(self) -> list[str]:
        """The labels of the author's gold pairs: the classes of macro-F1."""
        return [label for label in LABELS if self.total(f"{label}.gold")]

    @property
    def covers(self) -> set[str]:
        """What both gold and predictions report: author, sources, chains and labels."""
        covers = set.intersection(*(_COVERS[p] for p in self.gold_projections | self.projections))
        if self.total("unlabelled.gold") or self.total("unlabelled.predicted"):
            covers.discard("labels")
        return covers


class _Batch(NamedTuple):
    texts: list[str]
    opinions: list[bool]
    gold: Items
    normalized: Items
    raw: Items


def tally_pairs(pairs: Iterable[Pair], options: Options) -> Tally:
    """Count a stream of pairs, keeping none of them."""
    tally = Tally(options, gold_heads=options.gold_heads)
    chunks: list[tuple[Counts, Counts]] = []
    stream = iter(pairs)
    groups = iter(lambda: list(islice(stream, _SENTENCES_IN_BATCH)), [])
    while True:
        vocabulary = Vocabulary(options.match)
        batches = [_batch(tally, group, vocabulary) for group in islice(groups, _BATCHES_AT_ONCE)]
        if not batches:
            break
        chunks.append(_count(tally, batches))
    if not chunks:
        raise FactError("the gold data has no sentences; give a file with some")
    order = np.array(sorted(range(len(tally.ids)), key=tally.ids.__getitem__))
    tally.ids, tally.documents = sorted(tally.ids), [tally.documents[i] for i in order.tolist()]
    tally.counts = tally.raw_counts = _joined([counts for counts, _ in chunks], order)
    if any(raw is not counts for counts, raw in chunks):
        tally.raw_counts = _joined([raw for _, raw in chunks], order)
    tally.gold_heads = tally.gold_heads or _seems_given_heads(tally)
    _check_missing(tally)
    _check_comparable(tally)
    return tally


def _describe(tally: Tally, pairs: Sequence[Pair]) -> None:
    gold = [pair.gold for pair in pairs]
    answered = [(pair.gold, pair.predicted) for pair in pairs if pair.predicted is not None]
    flagged = [record.extra for _, record in answered if record.extra]
    tally.missing += [pair.gold for pair in pairs if pair.predicted is None]
    tally.ids += [record.id for record in gold]
    tally.documents += [record.document for record in gold]
    tally.exhaustive &= all(record.exhaustive for record in gold)
    tally.gold_projections |= {record.projection for record in gold}
    tally.projections |= {record.projection for _, record in answered}
    tally.formats |= {str(r.format) for _, r in answered if r.format and needs_parsing(r)}
    tally.polarity_only |= any(extra.get("polarity_only") for extra in flagged)
    tally.gold_heads |= any(extra.get("gold_heads") for extra in flagged)
    tally.gold_heads |= any(truth.exhaustive and not r.exhaustive for truth, r in answered)
    repairs = [pair.repairs for pair in pairs if pair.repairs is not NO_REPAIRS]
    tally.repairs = Repairs(*map(sum, zip(tally.repairs, *repairs, strict=True)))
    for projection in (tally.gold_projections | tally.projections) - _COVERS.keys():
        raise FactError(f"unknown projection {shown(projection)}; use {', '.join(_COVERS)}")


def _batch(tally: Tally, pairs: Sequence[Pair], vocabulary: Vocabulary) -> _Batch:
    _describe(tally, pairs)
    records = [pair.gold for pair in pairs]
    tally.gold_digest += digest(records)
    readings = [[pair.normalized for pair in pairs], [pair.raw for pair in pairs]]
    predicted = [
        items_of([r.attitudes for r in each], vocabulary, [len(r.malformed) for r in each])
        for each in readings[: 1 if readings[0] == readings[1] else 2]
    ]
    return _Batch(
        [record.text for record in records],
        [record.projection == "opinion" for record in records],
        items_of([record.attitudes for record in records], vocabulary, [0] * len(records)),
        predicted[0],
        predicted[-1],
    )


def _count(tally: Tally, batches: Sequence[_Batch]) -> tuple[Counts, Counts]:
    """The counts after normalization, and before it."""
    texts, opinions, gold, normalized, raw = zip(*batches, strict=True)
    counter = Counter(list(chain(*texts)), list(chain(*opinions)), concatenated(gold))
    items = concatenated(normalized)
    counts, hits = counter.count(items)
    tally.confidences.append(confidence_rows(items, hits))
    unchanged = all(batch.raw is batch.normalized for batch in batches)
    return counts, counts if unchanged else counter.count(concatenated(raw))[0]


def _joined(chunks: list[Counts], order: Integers) -> Counts:
    return {name: np.concatenate([c[name] for c in chunks])[order] for name in chunks[0]}


def _seems_given_heads(tally: Tally) -> bool:
    """Whether a system that does not say so was handed the targets.

    It has exactly gold's, and is a regression, or was never shown a sentence without targets, or
    has found just the one target that a partly labelled corpus asks about.
    """
    targets = tally.total("author.gold")
    if not targets or tally.repairs.unjudged:
        return False
    if not tally.total("score.n") == tally.total("author.predicted") == targets:
        return False
    scored = tally.total("with_score") == tally.total("full.predicted")
    return not tally.exhaustive or (
        scored and (bool(tally.missing) or not tally.total("with_label"))
    )


def _check_missing(tally: Tally) -> None:
    if tally.gold_heads:
        sources = "sources" in tally.covers
        tally.missing = [
            r for r in tally.missing if any(sources or not a.source for a in r.attitudes)
        ]
    if tally.missing and tally.options.missing == "error":
        raise FactError(
            f"no prediction for the gold sentence {listed(tally.missing)}; "
            "add it, or score it as no output with --missing empty"
        )


def _check_comparable(tally: Tally) -> None:
    if not tally.covers & {"author", "sources"}:
        raise FactError(
            f"gold is {'+'.join(sorted(tally.gold_projections))} and the predictions are "
            f"{'+'.join(sorted(tally.projections))}, which share no figure; "
            "score against gold of the predictions' projection"
        )
    if "opinion" in tally.gold_projections | tally.projections:
        return
    if 0 < tally.total("unlabelled.gold") == tally.total("full.gold"):
        return  # opinion pairs that do not say so
    for side in ("gold", "predicted"):
        if (unlabelled := tally.counts[f"unlabelled.{side}"]).any():
            raise FactError(
                f"sentence {tally.ids[int(unlabelled.argmax())]!r} has a {side} attitude with no "
                'label and no score; give it one, or set "projection" to "opinion"'
            )


_IMPLIED: dict[str | None, float | None] = {label: score_of_label(label) for label in LABELS}
_encode = msgspec.msgpack.Encoder().encode


def digest(records: Iterable[Record]) -> int:
    """The sum of each sentence's hash, so parts of a file can be added in any order."""
    total = 0
    for record in records:
        # An export spells out the score that a label implies, and is still the same gold.
        attitudes = [
            _encode(
                (a.source, a.target, a.label, _IMPLIED.get(a.label) if a.score is None else a.score)
            )
            for a in record.attitudes
        ]
        sentence = _encode((record.text, record.projection, record.exhaustive))
        content = b"".join([sentence, *sorted(attitudes)])
        total += int.from_bytes(blake2b(content, digest_size=8).digest())
    return total
