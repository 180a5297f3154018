"""Statistics, import summaries and check results as lines for a person to read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fact_eval import LABELS
from factbank_db.checks import CheckReport
from factbank_db.corpus import Note
from factbank_db.stats import SEVEN_LABELS

_SIZES = ("documents", "sentences", "targets", "attitudes")
_SENTENCE_KINDS = {
    "with_nested_source": "sentences with a nested source",
    "with_chain_of_two": "sentences with a chain of two or more",
    "with_no_event": "sentences with no event",
}
_EXAMPLES = 3


def table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Aligned columns: words to the left, and columns that hold numbers to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(isinstance(v, int | float) for v in column) for column in zip(*rows, strict=True)
    ]
    for row in cells:
        padded = zip(row, widths, numeric, strict=True)
        yield "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in padded).rstrip()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.1f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def statistics_lines(name: str, stats: Mapping[str, Any]) -> Iterator[str]:
    """What `stats` prints."""
    yield from _sizes(name, stats)
    if stats["sentences"]:
        yield ""
        yield from table(list(_composition(stats)))
    if any(any(counts.values()) for counts in stats["labels"].values()):
        yield ""
        rows = [(holder, *counts.values()) for holder, counts in stats["labels"].items()]
        yield from table([("labels", *LABELS), *rows])
    if stats["raw_labels"]:
        yield "raw labels: " + ", ".join(f"{k} {n:,}" for k, n in stats["raw_labels"].items())
    if "shift" in stats:
        yield ""
        rows = [(projection, *shares.values()) for projection, shares in stats["shift"].items()]
        yield from table([("percent", *SEVEN_LABELS), *rows])
    yield from _published(stats)
    if stats["notes"]:
        yield f"\n{sum(stats['notes'].values()):,} notes from the import; --notes lists them"


def import_lines(name: str, stats: Mapping[str, Any], notes: Sequence[Note]) -> Iterator[str]:
    """What `import` prints: sizes, each kind of odd row with examples, and published totals."""
    yield from _sizes(name, stats)
    kinds = defaultdict(list)
    for note in notes:
        kinds[note.kind].append(note)
    for kind, found in kinds.items():
        yield f"\n{len(found):,} × {kind}"
        yield from (f"  {note.place}: {note.detail}" for note in found[:_EXAMPLES])
    if any(len(found) > _EXAMPLES for found in kinds.values()):
        yield f"\n`factbank-db stats {name} --notes` lists them all."
    yield from _published(stats)


def _sizes(name: str, stats: Mapping[str, Any]) -> Iterator[str]:
    yield f"{name}: {stats['projection']} projection; split: {stats['split_method']}"
    parts = {**stats["splits"], "all": stats}
    rows = [(split, *(part[size] for size in _SIZES)) for split, part in parts.items()]
    yield from table([("split", "articles", *_SIZES[1:]), *rows])


def _composition(stats: Mapping[str, Any]) -> Iterator[tuple[str, float, str]]:
    yield "words a sentence", stats["words_per_sentence"], ""
    for kind, title in _SENTENCE_KINDS.items():
        yield title, stats[kind]["sentences"], f"{stats[kind]['share']:.1%}"
    for source, count in stats["unplaced_sources"].items():
        yield f"attitudes of {source}", count, ""


def _published(stats: Mapping[str, Any]) -> Iterator[str]:
    if "published" in stats:
        yield "\nfb_factValue: " + ", ".join(f"{n:,} {k}" for k, n in stats["label_rows"].items())
        yield ""
        rows = [tuple(total.values()) for total in stats["published"]]
        yield from table([("FactBank", "found", "published"), *rows])
        yield "Small differences are expected: the published counts disagree among themselves."


def check_lines(report: CheckReport, every_sentence: bool) -> Iterator[str]:
    """What `check` prints."""
    yield from report.problems
    yield f"integrity: {len(report.problems) or 'no'} problems in {', '.join(report.corpora)}"
    for name, documents in report.divided_documents.items():
        yield f"{name}: {len(documents):,} articles lie in several splits, such as {documents[0]}"
    if not report.leaks:
        yield "leaks: no sentence is in two splits or corpora"
    for leak in report.leaks:
        parts = " and ".join(" ".join(part) for part in (leak.first, leak.second))
        yield f"{parts} share {len(leak.sentences):,} of their sentences"
        for shared in leak.sentences if every_sentence else leak.sentences[:1]:
            text = shared.text if every_sentence else shared.text[:60]
            yield f"  {', '.join(shared.first_ids[:_EXAMPLES])} = {shared.second_ids[0]}: {text}"
