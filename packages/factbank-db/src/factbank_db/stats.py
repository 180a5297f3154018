"""Counts that describe a corpus: its sizes, its labels and how deeply its sources nest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fact_eval import DUMMY, GEN, LABELS, Attitude, Record, text_table
from factbank_db.catalogue import open_corpus
from factbank_db.checks import CheckReport
from factbank_db.corpus import SPLITS, Corpus, Note, by_split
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


#: The heading of each size in a table, by its key in the statistics.
_SIZE_HEADINGS = {
    "documents": "articles",
    "sentences": "sentences",
    "targets": "targets",
    "attitudes": "attitudes",
}
_SENTENCE_KINDS = {
    "with_nested_source": "sentences with a nested source",
    "with_chain_of_two": "sentences with a chain of two or more",
    "with_no_event": "sentences with no event",
}
_EXAMPLES_SHOWN = 3
_CHARACTERS_SHOWN = 60


def statistics_lines(name: str, stats: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines that `stats` prints for one corpus."""
    yield from _size_lines(name, stats)
    if stats["sentences"]:
        yield ""
        yield from _composition_lines(stats)
    if any(any(counts.values()) for counts in stats["labels"].values()):
        rows = [(holder, *counts.values()) for holder, counts in stats["labels"].items()]
        yield ""
        yield from _table([("labels", *LABELS), *rows])
    if stats["raw_labels"]:
        counts = [f"{label} {count:,}" for label, count in stats["raw_labels"].items()]
        yield f"raw labels: {', '.join(counts)}"
    if "shift" in stats:
        rows = [(projection, *shares.values()) for projection, shares in stats["shift"].items()]
        yield ""
        yield from _table([("percent", *SEVEN_LABELS.values()), *rows])
    yield from _published_lines(stats)
    if stats["notes"]:
        yield ""
        yield f"Notes from the import: {sum(stats['notes'].values()):,}. Add --notes to list them."


def import_lines(name: str, stats: Mapping[str, Any], notes: Sequence[Note]) -> Iterator[str]:
    """Yield the lines that `import` prints: sizes, each kind of note, and published totals."""
    yield from _size_lines(name, stats)
    notes_by_kind = defaultdict(list)
    for note in notes:
        notes_by_kind[note.kind].append(note)
    for kind, of_kind in notes_by_kind.items():
        yield ""
        yield f"{len(of_kind):,} × {kind}"
        for note in of_kind[:_EXAMPLES_SHOWN]:
            yield "  " + _joined(note.place, note.detail)
    if any(len(of_kind) > _EXAMPLES_SHOWN for of_kind in notes_by_kind.values()):
        yield ""
        yield f"`factbank-db stats {name} --notes` lists them all."
    yield from _published_lines(stats)


def note_lines(name: str, notes: Sequence[Note]) -> list[str]:
    """Return the lines that `stats --notes` prints for one corpus."""
    return [_joined(name, note.place, note.kind, note.detail) for note in notes]


def list_lines(corpora: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the lines that `list` prints."""
    word_columns = ("name", "format", "projection", "split_method")
    columns = (*word_columns, *SPLITS)
    rows = [[corpus[column] for column in columns] for corpus in corpora]
    return _table([columns, *rows], left=len(word_columns))


def check_lines(report: CheckReport, every_sentence: bool) -> Iterator[str]:
    """Yield the lines that `check` prints."""
    yield from report.problems
    yield f"integrity: {len(report.problems) or 'no'} problems in {', '.join(report.corpora)}"
    for name, documents in report.divided_documents.items():
        yield f"{name}: {len(documents):,} articles lie in several splits, such as {documents[0]}"
    if not report.leaks:
        yield "leaks: no sentence is in two splits or corpora"
    for leak in report.leaks:
        first, second = " ".join(leak.first), " ".join(leak.second)
        yield f"{first} and {second} share {len(leak.sentences):,} of their sentences"
        listed = leak.sentences if every_sentence else leak.sentences[:1]
        for shared in listed:
            first_ids = ", ".join(shared.first_ids[:_EXAMPLES_SHOWN])
            text = shared.text if every_sentence else shared.text[:_CHARACTERS_SHOWN]
            yield f"  {first_ids} = {shared.second_ids[0]}: {text}"


def _joined(*parts: str) -> str:
    return ": ".join(part for part in parts if part)


def _table(rows: Sequence[Sequence[Any]], left: int = 1) -> list[str]:
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    return text_table(cells, left).split("\n")


def _size_lines(name: str, stats: Mapping[str, Any]) -> Iterator[str]:
    yield f"{name}: {stats['projection']} projection; split: {stats['split_method']}"
    rows = [["split", *_SIZE_HEADINGS.values()]]
    for split, sizes in {**stats["splits"], "all": stats}.items():
        rows.append([split, *(sizes[key] for key in _SIZE_HEADINGS)])
    yield from _table(rows)


def _composition_lines(stats: Mapping[str, Any]) -> list[str]:
    rows = [("words a sentence", stats["words_per_sentence"], "")]
    for kind, title in _SENTENCE_KINDS.items():
        rows.append((title, stats[kind]["sentences"], f"{stats[kind]['share']:.1%}"))
    for source, count in stats["unplaced_sources"].items():
        rows.append((f"attitudes of {source}", count, ""))
    return _table(rows)


def _published_lines(stats: Mapping[str, Any]) -> Iterator[str]:
    if "published" not in stats:
        return
    outcomes = [f"{count:,} {outcome}" for outcome, count in stats["label_rows"].items()]
    rows = [(total["name"], total["found"], total["published"]) for total in stats["published"]]
    yield ""
    yield f"fb_factValue: {', '.join(outcomes)}"
    yield ""
    yield from _table([("FactBank", "found", "published"), *rows])
    yield "Small differences are expected, because the published counts disagree among themselves."
