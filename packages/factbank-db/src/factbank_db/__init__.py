"""One SQLite store for FactBank and the other event factuality corpora."""

from factbank_db.catalogue import how_to_obtain
from factbank_db.leaks import leak_key
from factbank_db.loading import corpus_available, load_corpus
from factbank_db.projections import project

__all__ = ["corpus_available", "how_to_obtain", "leak_key", "load_corpus", "project"]
