"""The SQLite store: many corpora in one file."""
