"""From a corpus to the store's tables."""

import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from fact_eval import FactError, Mention
from factbank_db.corpus import SAMPLE, Corpus, Entry
from factbank_db.projections import with_label_and_score
from factbank_db.store.connection import DEFAULT_DB, writing
from factbank_db.store.reading import corpus_id_of, corpus_names, missing_corpus

# In the order of insertion, each with its key.
_KEYS = {
    "corpora": "corpus_id",
    "notes": "note_id",
    "documents": "document_id",
    "sentences": "sentence_id",
    "factbank_sentences": "sentence_id",
    "mentions": "mention_id",
    "sources": "source_id",
    "attitudes": "attitude_id",
}


def check_new_name(name: str, db: str | Path, replace: bool) -> None:
    """Refuse a name, or a store, that `save_corpus` would refuse, before any work is done."""
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise FactError(f"{name!r} cannot name a corpus; use letters, digits, and . _ + -")
    if name == SAMPLE:
        raise FactError(f"{SAMPLE!r} is the bundled corpus, always there; choose another name")
    if name in corpus_names(db) and not replace:
        raise _name_taken(name, db)


def save_corpus(
    corpus: Corpus, name: str, db: str | Path = DEFAULT_DB, replace: bool = False
) -> None:
    """Store `corpus`, whose sentences all have a split, in one transaction."""
    check_new_name(name, db, replace)
    with writing(db) as connection:
        if corpus_id_of(connection, name) is not None:
            if not replace:
                raise _name_taken(name, db)  # by another job, since the check
            _delete(connection, name)
        rows = _Rows(connection)
        rows.add_corpus(corpus, name)
        rows.insert()


def remove_corpus(name: str, db: str | Path = DEFAULT_DB) -> None:
    """Delete a corpus and all its rows."""
    if name not in corpus_names(db):
        raise missing_corpus(name, db)
    with writing(db) as connection:
        _delete(connection, name)


def _name_taken(name: str, db: str | Path) -> FactError:
    return FactError(f"{db} already has a corpus {name!r}; choose another name, or add --replace")


def _delete(connection: sqlite3.Connection, name: str) -> None:
    connection.execute("PRAGMA secure_delete = ON")  # removed text may be licensed
    connection.execute("DELETE FROM corpora WHERE name = ?", [name])


def _json(value: dict[str, Any]) -> str:
    return msgspec.json.encode(value).decode()


class _Rows:
    """Rows with their keys already chosen, so that each table takes one `executemany`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.rows: dict[str, list[Sequence[Any]]] = {table: [] for table in _KEYS}
        self.last_key: dict[str, int] = {
            table: connection.execute(f"SELECT max({key}) FROM {table}").fetchone()[0] or 0
            for table, key in _KEYS.items()
        }

    def add(self, table: str, *values: Any) -> int:
        key = self.last_key[table] = self.last_key[table] + 1
        self.rows[table].append((key, *values))
        return key

    def insert(self) -> None:
        for table, rows in self.rows.items():
            if rows:
                places = ", ".join("?" * len(rows[0]))
                self.connection.executemany(f"INSERT INTO {table} VALUES ({places})", rows)

    def add_corpus(self, corpus: Corpus, name: str) -> None:
        about = corpus.format, corpus.projection, corpus.split_method, _json(corpus.file_counts)
        key = self.add("corpora", name, *about)
        for note in corpus.notes:
            self.add("notes", key, *note)
        names = dict.fromkeys(r.document for r in corpus.records if r.document is not None)
        documents = {name: self.add("documents", key, name) for name in names}
        for entry in corpus.entries:
            document = entry.record.document
            self.add_sentence(entry, key, None if document is None else documents[document])

    def add_sentence(self, entry: Entry, corpus_id: int, document_id: int | None) -> None:
        record = entry.record
        extra = _json(record.extra) if record.extra else None
        fields = record.id, record.text, entry.split, record.projection, record.exhaustive, extra
        key = self.add("sentences", corpus_id, document_id, *fields)
        if entry.release:
            self.rows["factbank_sentences"].append((key, *entry.release))
        mentions: dict[Mention, int] = {}
        sources: dict[tuple[Mention, ...], int] = {}
        for attitude in map(with_label_and_score, record.attitudes):
            source = self.source(attitude.source, key, sources, mentions)
            target = self.mention(attitude.target, key, mentions)
            judgement = attitude.label, attitude.score, attitude.raw_label, attitude.confidence
            self.add("attitudes", source, target, *judgement)

    def source(
        self,
        chain: tuple[Mention, ...],
        sentence: int,
        sources: dict[tuple[Mention, ...], int],
        mentions: dict[Mention, int],
    ) -> int:
        if chain not in sources:
            parent = self.source(chain[:-1], sentence, sources, mentions) if chain else None
            mention = self.mention(chain[-1], sentence, mentions) if chain else None
            sources[chain] = self.add("sources", sentence, parent, mention, len(chain))
        return sources[chain]

    def mention(self, mention: Mention, sentence: int, mentions: dict[Mention, int]) -> int:
        if mention not in mentions:
            mentions[mention] = self.new_mention(mention, sentence, None)
        return mentions[mention]

    def new_mention(self, mention: Mention, sentence: int, same_as: int | None) -> int:
        key = self.add("mentions", sentence, mention.text, mention.start, mention.end, same_as)
        for coreferent in mention.same_as:
            self.new_mention(coreferent, sentence, key)
        return key
