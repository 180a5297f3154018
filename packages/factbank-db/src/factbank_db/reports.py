"""What `import`, `stats`, `list` and `check` print, as lines for a person to read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fact_eval import LABELS, text_table
from factbank_db.checks import CheckReport
from factbank_db.corpus import SPLITS, Note
from factbank_db.stats import SEVEN_LABELS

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
