"""FactBank's published totals, to compare an import with. A difference is shown, not refused."""

from typing import Any, NamedTuple

from factbank_db.corpus import SPLITS, Corpus, by_split
from factbank_db.projections import project_corpus
from factbank_db.stats import SEVEN_LABELS, label_shift, sizes

_DOCUMENTS = 208
_LABEL_ROWS = 13_506
_AUTHOR_LABELS = 9_740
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


class _Total(NamedTuple):
    """One figure of an import, beside the published one."""

    name: str
    found: float
    published: float | str


def beside_published(corpus: Corpus) -> dict[str, Any]:
    """Return what became of FactBank's label rows, and each total beside the published one.

    For any other corpus the result is empty.
    """
    if corpus.format != "factbank":
        return {}
    label_rows = {
        outcome: corpus.file_counts.get(f"label rows {outcome}", 0)
        for outcome in ("kept", "merged", "skipped")
    }
    totals = _release_totals(corpus) + _label_percentages(corpus) + _split_sizes(corpus)
    return {"label_rows": label_rows, "published": [total._asdict() for total in totals]}


def _release_totals(corpus: Corpus) -> list[_Total]:
    records, counts = corpus.records, corpus.file_counts
    totals = [
        _Total("documents", sizes(records)["documents"], _DOCUMENTS),
        _Total("fb_factValue rows", counts.get("label rows", 0), _LABEL_ROWS),
    ]
    for label, published in _ROWS_BY_LABEL.items():
        totals.append(_Total(f"{label} rows", counts.get(f"{label.upper()} rows", 0), published))
    author_labels = sum(not attitude.source for record in records for attitude in record.attitudes)
    matched = sum(entry.release.matched_labels for entry in corpus.entries if entry.release)
    totals.append(_Total("author labels", author_labels, _AUTHOR_LABELS))
    totals.append(_Total("author labels by the 2022 text match", matched, _AUTHOR_LABELS))
    return totals


def _label_percentages(corpus: Corpus) -> list[_Total]:
    found = label_shift(corpus)
    totals = []
    for projection, percentages in _LABEL_PERCENTAGES.items():
        for label, published in zip(SEVEN_LABELS.values(), percentages, strict=True):
            name = f"Table 2 (2022), {projection}, % {label}"
            totals.append(_Total(name, found[projection][label], published))
    return totals


def _split_sizes(corpus: Corpus) -> list[_Total]:
    totals = []
    for projection, published_sizes in _SPLIT_SIZES.items():
        splits = by_split(project_corpus(corpus, projection, "paper"))
        found = {split: sizes(records) for split, records in splits.items()}
        for unit in ("attitudes", "sentences"):
            for split, published in zip(SPLITS, published_sizes, strict=True):
                name = f"Table 3 (2023), {projection}, {split} {unit}"
                totals.append(_Total(name, found[split][unit], published))
    return totals
