"""FactBank's published totals, to compare an import with. A difference is shown, not refused."""

from collections.abc import Iterator
from typing import Any

from factbank_db.corpus import Corpus, by_split
from factbank_db.projections import project_corpus
from factbank_db.stats import label_shift, sizes

_ROWS_BY_LABEL = {
    "CT+": 7_749,
    "PR+": 363,
    "PS+": 226,
    "Uu": 4_607,
    "PS-": 14,
    "PR-": 56,
    "CT-": 433,
    "CTu": 12,
}
#: Table 2 of the 2022 paper: the percentage of each of the seven labels, from CT+ to CT-.
_LABEL_PERCENTAGES = {
    "author": (57.1, 1.1, 1.1, 38.3, 0.1, 0.1, 2.2),
    "legacy-2017": (75.3, 3.1, 2.2, 14.5, 0.1, 0.6, 4.2),
}
#: Table 3 of the 2023 paper: the sizes of train, dev and test, as printed. The table names no
#: unit, so each size is compared with both the attitudes and the sentences.
_SPLIT_SIZES = {"source-target": ("2.5K", "767", "392"), "author": ("6.8K", "1.9K", "1K")}


def beside_published(corpus: Corpus) -> dict[str, Any]:
    """Return what became of FactBank's label rows, and each total beside the published one.

    For any other corpus the result is empty.
    """
    if corpus.format != "factbank":
        return {}
    outcomes = ("kept", "merged", "skipped")
    return {
        "label_rows": {each: corpus.file_counts.get(f"label rows {each}", 0) for each in outcomes},
        "published": [
            {"name": name, "found": found, "published": published}
            for name, found, published in [*_release_totals(corpus), *_table_totals(corpus)]
        ],
    }


def _release_totals(corpus: Corpus) -> Iterator[tuple[str, float, float | str]]:
    """Yield the name, the found value and the published value of each total of the release."""
    records, counts = corpus.records, corpus.file_counts
    yield "documents", sizes(records)["documents"], 208
    yield "fb_factValue rows", counts.get("label rows", 0), 13_506
    for label, published in _ROWS_BY_LABEL.items():
        yield f"{label} rows", counts.get(f"{label.upper()} rows", 0), published
    author_labels = sum(not attitude.source for record in records for attitude in record.attitudes)
    matched = sum(entry.release.matched_labels for entry in corpus.entries if entry.release)
    yield "author labels", author_labels, 9_740
    yield "author labels by the 2022 text match", matched, 9_740


def _table_totals(corpus: Corpus) -> Iterator[tuple[str, float, float | str]]:
    """Yield the same for each figure in the papers' tables."""
    shift = label_shift(corpus)
    for projection, percentages in _LABEL_PERCENTAGES.items():
        for (label, found), published in zip(shift[projection].items(), percentages, strict=True):
            yield f"Table 2 (2022), {projection}, % {label}", found, published
    for projection, printed_sizes in _SPLIT_SIZES.items():
        splits = by_split(project_corpus(corpus, projection, "paper"))
        found_sizes = {split: sizes(records) for split, records in splits.items()}
        for unit in ("attitudes", "sentences"):
            for (split, size), printed in zip(found_sizes.items(), printed_sizes, strict=True):
                yield f"Table 3 (2023), {projection}, {split} {unit}", size[unit], printed
