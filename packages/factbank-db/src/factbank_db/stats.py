"""Counts that describe a corpus."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fact_eval import DUMMY, GEN, LABELS, Attitude, Record
from factbank_db.corpus import Corpus, Note, by_split
from factbank_db.loading import open_corpus
from factbank_db.projections import project_corpus
from factbank_db.store import DEFAULT_DB

SEVEN_LABELS = ("CT+", "PR+", "PS+", "UU", "PS-", "PR-", "CT-")


def corpus_statistics(
    corpus: str | Corpus,
    projection: str | None = None,
    db: str | Path = DEFAULT_DB,
    protocol: str = "default",
) -> dict[str, Any]:
    """Sizes, labels and sources of a corpus, or of one that is named as for `load_corpus`."""
    opened = open_corpus(corpus, db) if isinstance(corpus, str) else corpus
    entries = project_corpus(opened, projection, protocol)
    records = [entry.record for entry in entries]
    attitudes = [attitude for record in records for attitude in record.attitudes]
    # By spaces, so that punctuation is a word only in tokenized text.
    words = sum(len(record.text.split()) for record in records)
    return {
        "format": opened.format,
        "projection": records[0].projection if records else projection or opened.projection,
        "split_method": opened.split_method,
        **sizes(records),
        "splits": {split: sizes(part) for split, part in by_split(entries).items()},
        "words_per_sentence": words / len(records) if records else None,
        **_sentence_kinds(records),
        "labels": {
            "author": _label_counts(a for a in attitudes if not a.source),
            "nested": _label_counts(a for a in attitudes if a.source),
        },
        "raw_labels": dict(Counter(a.raw_label for a in attitudes if a.raw_label).most_common()),
        "unplaced_sources": {name: _attitudes_of(name, attitudes) for name in (GEN, DUMMY)},
        "notes": note_counts(opened.notes),
    }


def sizes(records: Sequence[Record]) -> dict[str, int]:
    """How many documents, sentences, targets and attitudes `records` have."""
    return {
        "documents": len({record.document for record in records} - {None}),
        "sentences": len(records),
        "targets": sum(len({a.target for a in record.attitudes}) for record in records),
        "attitudes": sum(len(record.attitudes) for record in records),
    }


def note_counts(notes: Iterable[Note]) -> dict[str, int]:
    """How many notes there are of each kind."""
    return dict(Counter(note.kind for note in notes).most_common())


def label_shift(corpus: Corpus) -> dict[str, dict[str, float]]:
    """The seven labels in percent, under the 2017 projection and the corrected one."""
    return {name: _percentages(corpus, name) for name in ("legacy-2017", "author")}


def _percentages(corpus: Corpus, projection: str) -> dict[str, float]:
    entries = project_corpus(corpus, projection)
    scores = [a.score or 0.0 for entry in entries for a in entry.record.attitudes]
    counts = Counter(SEVEN_LABELS[3 - round(score)] for score in scores)
    return {label: 100 * counts[label] / max(1, len(scores)) for label in SEVEN_LABELS}


def _sentence_kinds(records: Sequence[Record]) -> dict[str, dict[str, float | None]]:
    depths = [max((len(a.source) for a in record.attitudes), default=-1) for record in records]
    counts = {
        "with_nested_source": sum(depth >= 1 for depth in depths),
        "with_chain_of_two": sum(depth >= 2 for depth in depths),
        "with_no_event": depths.count(-1),
    }
    return {
        kind: {"sentences": count, "share": count / len(records) if records else None}
        for kind, count in counts.items()
    }


def _label_counts(attitudes: Iterable[Attitude]) -> dict[str, int]:
    counts = Counter(attitude.label for attitude in attitudes)
    return {label: counts[label] for label in LABELS}


def _attitudes_of(name: str, attitudes: Iterable[Attitude]) -> int:
    return sum(m.text == name and m.start is None for a in attitudes for m in a.source[-1:])
