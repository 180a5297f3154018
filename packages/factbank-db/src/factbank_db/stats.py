"""Counting a corpus's sentences, labels and sources, and printing those counts as tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fact_eval import DUMMY, GEN, LABELS, Attitude, Record, text_table
from factbank_db.catalogue import open_corpus
from factbank_db.corpus import Corpus, Note, by_split
from factbank_db.projections import project_corpus
from factbank_db.store import DEFAULT_DB

#: FactBank's main labels, by their scores.
_SEVEN_LABELS = {3: "CT+", 2: "PR+", 1: "PS+", 0: "UU", -1: "PS-", -2: "PR-", -3: "CT-"}
_SENTENCE_KINDS = {
    "with_nested_source": "sentences with a nested source",
    "with_chain_of_two": "sentences with a chain of two or more",
    "with_no_event": "sentences with no event",
}
_NOTES_SHOWN = 3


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
    shift = {}
    for projection in ("legacy-2017", "author"):
        records = [entry.record for entry in project_corpus(corpus, projection)]
        counts = Counter(round(each.score or 0) for record in records for each in record.attitudes)
        total = max(1, counts.total())
        shift[projection] = {
            label: 100 * counts[score] / total for score, label in _SEVEN_LABELS.items()
        }
    return shift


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


def statistics_lines(name: str, stats: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines that `stats` prints for one corpus."""
    yield from _size_lines(name, stats)
    if stats["sentences"]:
        rows = [("words a sentence", stats["words_per_sentence"], "")]
        for kind, title in _SENTENCE_KINDS.items():
            rows.append((title, stats[kind]["sentences"], f"{stats[kind]['share']:.1%}"))
        for source, count in stats["unplaced_sources"].items():
            rows.append((f"attitudes of {source}", count, ""))
        yield from ["", *_table(rows)]
    if any(any(counts.values()) for counts in stats["labels"].values()):
        yield from ["", *_table_of_labels("labels", stats["labels"])]
    if stats["raw_labels"]:
        counts = [f"{label} {count:,}" for label, count in stats["raw_labels"].items()]
        yield f"raw labels: {', '.join(counts)}"
    if "shift" in stats:
        yield from ["", *_table_of_labels("percent", stats["shift"])]
    yield from _published_lines(stats)
    if stats["notes"]:
        yield ""
        yield f"Notes from the import: {sum(stats['notes'].values()):,}. Add --notes to list them."


def import_lines(name: str, stats: Mapping[str, Any], notes: Sequence[Note]) -> Iterator[str]:
    """Yield the lines that `import` prints: sizes, each kind of note, and published totals."""
    yield from _size_lines(name, stats)
    counts = Counter(note.kind for note in notes)
    for kind, count in counts.items():
        yield from ["", f"{count:,} × {kind}"]
        for note in [note for note in notes if note.kind == kind][:_NOTES_SHOWN]:
            yield "  " + ": ".join(filter(None, [note.place, note.detail]))
    if max(counts.values(), default=0) > _NOTES_SHOWN:
        yield from ["", f"`factbank-db stats {name} --notes` lists them all."]
    yield from _published_lines(stats)


def _size_lines(name: str, stats: Mapping[str, Any]) -> Iterator[str]:
    yield f"{name}: {stats['projection']} projection; split: {stats['split_method']}"
    rows = [["split", "articles", "sentences", "targets", "attitudes"]]
    for split, of_split in {**stats["splits"], "all": stats}.items():
        counts = [of_split[key] for key in ("documents", "sentences", "targets", "attitudes")]
        rows.append([split, *counts])
    yield from _table(rows)


def _published_lines(stats: Mapping[str, Any]) -> Iterator[str]:
    if "published" not in stats:
        return
    outcomes = [f"{count:,} {outcome}" for outcome, count in stats["label_rows"].items()]
    rows = [(total["name"], total["found"], total["published"]) for total in stats["published"]]
    yield from ["", f"fb_factValue: {', '.join(outcomes)}", ""]
    yield from _table([("FactBank", "found", "published"), *rows])
    yield "Small differences are expected, because the published counts disagree among themselves."


def _table_of_labels(title: str, rows: Mapping[str, Mapping[str, float]]) -> list[str]:
    labels = next(iter(rows.values()))
    return _table([(title, *labels), *((name, *row.values()) for name, row in rows.items())])


def _table(rows: Sequence[Sequence[Any]]) -> list[str]:
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    return text_table(cells).split("\n")
