"""One SQLite store for FactBank and the other event factuality corpora.

`import_corpus` reads a corpus's files into the store, `load_corpus` returns its train, dev and
test records, and `export_corpus` writes them to a file.
"""

from factbank_db.catalogue import (
    OPEN_CORPORA,
    SAMPLE_FOLDER,
    corpus_available,
    how_to_obtain,
    load_corpus,
    open_corpus,
)
from factbank_db.checks import check_corpora, find_leaks
from factbank_db.corpus import SPLITS, Corpus, Entry, Note, leak_key
from factbank_db.exporting import Export, export_corpus, export_folder
from factbank_db.importing import fetch_corpus, import_corpus, read_corpus, resplit
from factbank_db.projections import project
from factbank_db.published import beside_published
from factbank_db.sentences import sentence_spans, spans_from_starts, unescape_quotation_marks
from factbank_db.splits import SplitRule, is_split_as_published, save_manifest
from factbank_db.stated_splits import ReadOptions
from factbank_db.stats import corpus_statistics, label_shift
from factbank_db.store import list_corpora, remove_corpus

__all__ = [
    "OPEN_CORPORA",
    "SAMPLE_FOLDER",
    "SPLITS",
    "Corpus",
    "Entry",
    "Export",
    "Note",
    "ReadOptions",
    "SplitRule",
    "beside_published",
    "check_corpora",
    "corpus_available",
    "corpus_statistics",
    "export_corpus",
    "export_folder",
    "fetch_corpus",
    "find_leaks",
    "how_to_obtain",
    "import_corpus",
    "is_split_as_published",
    "label_shift",
    "leak_key",
    "list_corpora",
    "load_corpus",
    "open_corpus",
    "project",
    "read_corpus",
    "remove_corpus",
    "resplit",
    "save_manifest",
    "sentence_spans",
    "spans_from_starts",
    "unescape_quotation_marks",
]
