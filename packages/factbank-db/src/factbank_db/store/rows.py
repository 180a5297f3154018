"""From the store's tables to a corpus."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from fact_eval import MAX_CHAIN_DEPTH, PROJECTIONS, Attitude, FactError, Mention, Record
from factbank_db.corpus import SAMPLE, Corpus, Entry, Note, ReleaseFacts
from factbank_db.projections import with_label_and_score
from factbank_db.store import DEFAULT_DB, reading, store_exists, writing

Chain = tuple[Mention, ...]


def corpus_names(db: str | Path = DEFAULT_DB) -> list[str]:
    """The names in the store, in alphabetical order; none if there is no store."""
    return [summary["name"] for summary in _rows(db, "SELECT name FROM corpora ORDER BY name")]


def list_corpora(db: str | Path = DEFAULT_DB) -> list[dict[str, Any]]:
    """Each stored corpus's name, format, natural projection, split method and split sizes."""
    return _rows(
        db,
        """SELECT name, format, corpora.projection,
               count(*) FILTER (WHERE split = 'train') AS train,
               count(*) FILTER (WHERE split = 'dev') AS dev,
               count(*) FILTER (WHERE split = 'test') AS test, split_method
           FROM corpora LEFT JOIN sentences USING (corpus_id) GROUP BY name ORDER BY name""",
    )


def read_stored(name: str, db: str | Path = DEFAULT_DB) -> Corpus:
    """The corpus called `name`, as it was imported."""
    with reading(db) as connection:
        return select_corpus(connection, name, db)


def corpus_id_of(connection: sqlite3.Connection, name: str) -> int | None:
    """The key of the corpus called `name`, if there is one."""
    row = connection.execute("SELECT corpus_id FROM corpora WHERE name = ?", [name]).fetchone()
    return None if row is None else int(row[0])


def missing_corpus(name: str, db: str | Path) -> FactError:
    """The error for a name that is not in the store."""
    return FactError(f"{db} has no corpus {name!r}; `factbank-db list` shows what it has")


def select_corpus(connection: sqlite3.Connection, name: str, db: str | Path) -> Corpus:
    """The corpus called `name`, from an open store."""
    query = "SELECT corpus_id, format, split_method, file_counts FROM corpora WHERE name = ?"
    if (row := connection.execute(query, [name]).fetchone()) is None:
        raise missing_corpus(name, db)
    corpus_id, corpus_format, split_method, file_counts = row
    query = "SELECT kind, place, detail FROM notes WHERE corpus_id = ? ORDER BY note_id"
    notes = [Note(*note) for note in connection.execute(query, [corpus_id])]
    try:
        entries = _entries(connection, corpus_id)
        return Corpus(corpus_format, entries, notes, split_method, _json_object(file_counts))
    except (KeyError, ValueError, msgspec.DecodeError) as error:
        raise FactError(
            f"{db}: the rows of {name!r} are damaged; `factbank-db check` says where, "
            "and importing it again with --replace mends it"
        ) from error


def _rows(db: str | Path, query: str) -> list[dict[str, Any]]:
    if not store_exists(db):
        return []
    with reading(db) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(query)]


def _json_object(written: str | None) -> dict[str, Any]:
    return msgspec.json.decode(written, type=dict[str, Any]) if written else {}


def _entries(connection: sqlite3.Connection, corpus_id: int) -> list[Entry]:
    attitudes = _attitudes(connection, corpus_id)
    rows = connection.execute(
        """SELECT sentence_id, record_id, text, documents.name, projection, exhaustive, extra,
               split, token_order, token_count, matched_labels
           FROM sentences
           LEFT JOIN documents USING (document_id) LEFT JOIN factbank_sentences USING (sentence_id)
           WHERE sentences.corpus_id = ? ORDER BY sentence_id""",
        [corpus_id],
    )
    entries = []
    for key, name, text, document, projection, exhaustive, extra, split, *release in rows:
        if projection not in PROJECTIONS:
            raise ValueError(projection)
        fields = (name, text, tuple(attitudes[key]), document, projection, bool(exhaustive))
        record = Record(*fields, extra=_json_object(extra))
        entries.append(Entry(record, split, None if None in release else ReleaseFacts(*release)))
    return entries


def _attitudes(connection: sqlite3.Connection, corpus_id: int) -> dict[int, list[Attitude]]:
    mentions = _mentions(connection, corpus_id)
    chains = _chains(connection, corpus_id, mentions)
    rows = connection.execute(
        """SELECT sentence_id, source_id, target_mention_id, label, score, raw_label, confidence
           FROM attitudes JOIN sources USING (source_id) JOIN sentences USING (sentence_id)
           WHERE corpus_id = ? ORDER BY attitude_id""",
        [corpus_id],
    )
    attitudes = defaultdict(list)
    for sentence_id, source_id, target_id, *judgement in rows:
        attitudes[sentence_id].append(Attitude(chains[source_id], mentions[target_id], *judgement))
    return attitudes


def _mentions(connection: sqlite3.Connection, corpus_id: int) -> dict[int, Mention]:
    # Last first: a mention's coreferent ones follow it in the table, and it needs them built.
    rows = connection.execute(
        """SELECT mention_id, mentions.text, start_offset, end_offset, same_as_mention_id
           FROM mentions JOIN sentences USING (sentence_id)
           WHERE corpus_id = ? ORDER BY mention_id DESC""",
        [corpus_id],
    )
    mentions = {}
    coreferent: defaultdict[int, list[Mention]] = defaultdict(list)
    for key, text, start, end, same_as in rows:
        mentions[key] = Mention(text, start, end, tuple(reversed(coreferent.pop(key, ()))))
        if same_as is not None:
            coreferent[same_as].append(mentions[key])
    return mentions


def _chains(
    connection: sqlite3.Connection, corpus_id: int, mentions: dict[int, Mention]
) -> dict[int, Chain]:
    # One pass, parents first: a cycle in an edited store is a missing parent, never a loop.
    rows = connection.execute(
        """SELECT source_id, parent_source_id, mention_id
           FROM sources JOIN sentences USING (sentence_id)
           WHERE corpus_id = ? ORDER BY source_id""",
        [corpus_id],
    )
    chains: dict[int, Chain] = {}
    for key, parent, mention in rows:
        chains[key] = () if parent is None else (*chains[parent], mentions[mention])
        if len(chains[key]) > MAX_CHAIN_DEPTH:
            raise ValueError(key)
    return chains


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
