"""FactBank's published totals, to hold an import against. A difference is shown, never fatal."""

from typing import Any, NamedTuple

from factbank_db.corpus import SPLITS, Corpus, by_split
from factbank_db.projections import project_corpus
from factbank_db.stats import SEVEN_LABELS, label_shift, sizes

_DOCUMENTS, _LABEL_ROWS, _AUTHOR_LABELS = 208, 13_506, 9_740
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
#: Table 2 of the 2022 paper, in percent.
_SHIFT = {
    "author": (57.1, 1.1, 1.1, 38.3, 0.1, 0.1, 2.2),
    "legacy-2017": (75.3, 3.1, 2.2, 14.5, 0.1, 0.6, 4.2),
}
#: Table 3 of the 2023 paper, as printed. It names no unit, so both readings are shown.
_SPLIT_SIZES = {"source-target": ("2.5K", "767", "392"), "author": ("6.8K", "1.9K", "1K")}


class Total(NamedTuple):
    """One figure of an import beside the published one."""

    name: str
    found: float
    published: float | str


def beside_published(corpus: Corpus) -> dict[str, Any]:
    """What became of FactBank's label rows, and each total beside the published one.

    Empty for any other corpus.
    """
    if corpus.format != "factbank":
        return {}
    fates = ("kept", "merged", "skipped")
    return {
        "label_rows": {fate: corpus.file_counts.get(f"label rows {fate}", 0) for fate in fates},
        "published": [total._asdict() for total in _totals(corpus)],
    }


def _totals(corpus: Corpus) -> list[Total]:
    records, counts = corpus.records, corpus.file_counts
    author_labels = sum(not a.source for record in records for a in record.attitudes)
    matched = sum(entry.release.matched_labels for entry in corpus.entries if entry.release)
    return [
        Total("documents", sizes(records)["documents"], _DOCUMENTS),
        Total("fb_factValue rows", counts.get("label rows", 0), _LABEL_ROWS),
        *(
            Total(f"{label} rows", counts.get(f"{label.upper()} rows", 0), published)
            for label, published in _ROWS_BY_LABEL.items()
        ),
        Total("author labels", author_labels, _AUTHOR_LABELS),
        Total("author labels by the 2022 text match", matched, _AUTHOR_LABELS),
        *_table_2(corpus),
        *_table_3(corpus),
    ]


def _table_2(corpus: Corpus) -> list[Total]:
    shift = label_shift(corpus)
    return [
        Total(f"Table 2 (2022), {projection}, % {label}", shift[projection][label], published)
        for projection, row in _SHIFT.items()
        for label, published in zip(SEVEN_LABELS, row, strict=True)
    ]


def _table_3(corpus: Corpus) -> list[Total]:
    totals = []
    for projection, row in _SPLIT_SIZES.items():
        splits = by_split(project_corpus(corpus, projection, "paper"))
        found = {split: sizes(records) for split, records in splits.items()}
        totals += [
            Total(f"Table 3 (2023), {projection}, {split} {unit}", found[split][unit], published)
            for unit in ("attitudes", "sentences")
            for split, published in zip(SPLITS, row, strict=True)
        ]
    return totals
