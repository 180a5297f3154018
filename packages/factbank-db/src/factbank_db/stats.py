"""Counts that describe a corpus: its sizes, its labels and how deeply its sources nest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fact_eval import DUMMY, GEN, LABELS, Attitude, Record
from factbank_db.corpus import Corpus, by_split
from factbank_db.loading import open_corpus
from factbank_db.projections import project_corpus
from factbank_db.store import DEFAULT_DB

#: FactBank's main labels, by their scores.
SEVEN_LABELS = {3: "CT+", 2: "PR+", 1: "PS+", 0: "UU", -1: "PS-", -2: "PR-", -3: "CT-"}


def corpus_statistics(
    corpus: str | Corpus,
    projection: str | None = None,
    db: str | Path = DEFAULT_DB,
    protocol: str = "default",
) -> dict[str, Any]:
    """Return what `stats --json` prints for a corpus, or for one named as for `load_corpus`."""
    opened = open_corpus(corpus, db) if isinstance(corpus, str) else corpus
    entries = project_corpus(opened, projection, protocol)
    records = [entry.record for entry in entries]
    attitudes = [attitude for record in records for attitude in record.attitudes]
    nested = [attitude for attitude in attitudes if attitude.source]
    innermost_sources = [attitude.source[-1] for attitude in nested]
    unplaced = Counter(source.text for source in innermost_sources if source.start is None)
    raw_labels = Counter(attitude.raw_label for attitude in attitudes if attitude.raw_label)
    # Words are counted by spaces, so punctuation is a word only in tokenized text.
    words = sum(len(record.text.split()) for record in records)
    return {
        "format": opened.format,
        "projection": records[0].projection if records else projection or opened.projection,
        "split_method": opened.split_method,
        **sizes(records),
        "splits": {split: sizes(of_split) for split, of_split in by_split(entries).items()},
        "words_per_sentence": words / len(records) if records else None,
        **_sentence_kinds(records),
        "labels": {
            "author": _label_counts(attitude for attitude in attitudes if not attitude.source),
            "nested": _label_counts(nested),
        },
        "raw_labels": dict(raw_labels.most_common()),
        "unplaced_sources": {GEN: unplaced[GEN], DUMMY: unplaced[DUMMY]},
        "notes": dict(Counter(note.kind for note in opened.notes).most_common()),
    }


def sizes(records: Sequence[Record]) -> dict[str, int]:
    """Return how many documents, sentences, targets and attitudes `records` have."""
    return {
        "documents": len({record.document for record in records} - {None}),
        "sentences": len(records),
        "targets": sum(len({each.target for each in record.attitudes}) for record in records),
        "attitudes": sum(len(record.attitudes) for record in records),
    }


def label_shift(corpus: Corpus) -> dict[str, dict[str, float]]:
    """Return the percentage of each of the seven labels, under `legacy-2017` and `author`."""
    return {name: _label_percentages(corpus, name) for name in ("legacy-2017", "author")}


def _label_percentages(corpus: Corpus, projection: str) -> dict[str, float]:
    counts = Counter(
        round(attitude.score or 0)
        for entry in project_corpus(corpus, projection)
        for attitude in entry.record.attitudes
    )
    total = max(1, counts.total())
    return {label: 100 * counts[score] / total for score, label in SEVEN_LABELS.items()}


def _sentence_kinds(records: Sequence[Record]) -> dict[str, dict[str, float | None]]:
    longest_chains = [
        max(len(attitude.source) for attitude in record.attitudes)
        for record in records
        if record.attitudes
    ]
    counts = {
        "with_nested_source": sum(length >= 1 for length in longest_chains),
        "with_chain_of_two": sum(length >= 2 for length in longest_chains),
        "with_no_event": len(records) - len(longest_chains),
    }
    return {
        kind: {"sentences": count, "share": count / len(records) if records else None}
        for kind, count in counts.items()
    }


def _label_counts(attitudes: Iterable[Attitude]) -> dict[str, int]:
    counts = Counter(attitude.label for attitude in attitudes)
    return {label: counts[label] for label in LABELS}
