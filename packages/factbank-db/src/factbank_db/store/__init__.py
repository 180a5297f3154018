"""Opening the SQLite store, which holds many corpora in one file.

A file that is not a store of this format is refused and left untouched. Every change is one
transaction. `schema.sql` defines the tables, and `rows.py` reads and writes them.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any

import msgspec

from fact_eval import (
    MAX_CHAIN_DEPTH,
    PROJECTIONS,
    Attitude,
    FactError,
    Mention,
    Record,
    Span,
    shown,
)
from factbank_db.corpus import Corpus, Entry, Note, ReleaseFacts
from factbank_db.projections import with_label_and_score

DEFAULT_DB = "facts.db"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"FACT")

_SECONDS_TO_WAIT_FOR_LOCK = 60
_NOT_A_STORE = "This file is not a factbank-db store. Choose another file with --db."
_DAMAGED = "The store is damaged. Import the corpora again into a new store."
#: The message for each of SQLite's primary result codes that a user can do something about.
_MESSAGES = {
    sqlite3.SQLITE_NOTADB: _NOT_A_STORE,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "The disk is full, so nothing was changed. Make room, and try again.",
    sqlite3.SQLITE_IOERR: (
        "The store could not be read or written, so nothing was changed. "
        "See whether the disk is full."
    ),
    sqlite3.SQLITE_BUSY: "Another job is using the store. Try again when it has finished.",
    sqlite3.SQLITE_READONLY: (
        "The store cannot be written. Use a store in a folder that you can write to."
    ),
    sqlite3.SQLITE_CANTOPEN: (
        "The store cannot be opened. See that its folder exists and that you may use the file."
    ),
}


def store_exists(db: str | Path) -> bool:
    """Return whether `db` is a store. A missing or empty file is none, and any other is refused."""
    if Path(db).is_dir():
        raise FactError(
            f"{db}: This is a folder. Give --db a file, such as {Path(db, DEFAULT_DB)}."
        )
    if _is_missing_or_empty(db):
        return False
    with _sqlite_errors_explained(db):
        try:
            application, version = _application_and_version(db, "ro")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":
                raise
            # A writer was killed during its commit. SQLite undoes the change once it may write.
            application, version = _application_and_version(db, "rw")
    if _is_missing_or_empty(db):
        return False  # The change that SQLite undid was the first import.
    if application != APPLICATION_ID:
        raise FactError(f"{db}: {_NOT_A_STORE}")
    if version != FORMAT_VERSION:
        raise FactError(
            f"{db}: The store has format {version}, and this version reads format "
            f"{FORMAT_VERSION}. Install a newer factbank-db."
        )
    return True


@contextmanager
def reading(db: str | Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection that sees one state of the store, and needs no right to write."""
    if not store_exists(db):
        raise FactError(
            f"{db}: There is no store here. Import a corpus, or name another store with --db."
        )
    with _sqlite_errors_explained(db), closing(_connect(db, "ro")) as connection:
        connection.execute("BEGIN")
        yield connection


@contextmanager
def writing(db: str | Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection inside one transaction, creating the store if there is none.

    A failure changes nothing, and leaves no new file behind.
    """
    path = Path(db)
    is_new = not path.exists()
    store_exists(db)  # This refuses a file that is not a store, before the file is touched.
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _sqlite_errors_explained(db), closing(_connect(db, "rwc")) as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            # The file is left alone until the commit, so that other jobs can go on reading.
            connection.execute("PRAGMA cache_spill = OFF")
            connection.execute("BEGIN IMMEDIATE")
            _create_missing_tables(connection)
            yield connection
            connection.execute("COMMIT")
    except BaseException:
        if is_new and _is_missing_or_empty(db):
            path.unlink(missing_ok=True)
        raise


def _connect(db: str | Path, mode: str) -> sqlite3.Connection:
    uri = f"{_sqlite_uri(Path(db).resolve())}?mode={mode}"
    return sqlite3.connect(uri, timeout=_SECONDS_TO_WAIT_FOR_LOCK, isolation_level=None, uri=True)


def _sqlite_uri(path: PurePath) -> str:
    """Return the URI by which SQLite opens an absolute path."""
    uri = path.as_uri()
    if uri.startswith("file:///"):
        return uri
    # SQLite allows no host in a URI, so a Windows share such as `//server/data` goes in the path.
    return "file://" + uri.removeprefix("file:")


def _is_missing_or_empty(db: str | Path) -> bool:
    """Return whether there is no file, or the empty one that a killed first import leaves."""
    return not Path(db).exists() or Path(db).stat().st_size == 0


def _application_and_version(db: str | Path, mode: str) -> tuple[int, int]:
    with closing(_connect(db, mode)) as connection:
        return _pragma(connection, "application_id"), _pragma(connection, "user_version")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    (value,) = connection.execute(f"PRAGMA {name}").fetchone()
    return int(value)


def _create_missing_tables(connection: sqlite3.Connection) -> None:
    is_new = _pragma(connection, "application_id") != APPLICATION_ID
    # `executescript` would commit, and the schema must be part of the first import's transaction.
    schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
    for statement in schema.split(";\n"):
        if is_new or "IF NOT EXISTS" in statement:
            connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@contextmanager
def _sqlite_errors_explained(db: str | Path) -> Iterator[None]:
    """Turn SQLite's errors into a FactError that says what to do."""
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite quoted damaged bytes in its own message.
        raise FactError(f"{db}: {_DAMAGED}") from error
    except sqlite3.DatabaseError as error:
        # The lowest byte of an extended result code is its primary code.
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        reason = " ".join(str(error).split())
        other = f"SQLite stopped ({reason}), so nothing was changed. Run `factbank-db check`."
        raise FactError(f"{db}: {_MESSAGES.get(code, other)}") from error


_Chain = tuple[Mention, ...]

#: The key column of each table. Rows are inserted in this order, so each refers to earlier ones.
_KEY_COLUMNS = {
    "corpora": "corpus_id",
    "notes": "note_id",
    "documents": "document_id",
    "sentences": "sentence_id",
    "factbank_sentences": "sentence_id",
    "mentions": "mention_id",
    "mention_details": "mention_id",
    "sources": "source_id",
    "attitudes": "attitude_id",
}


def corpus_names(db: str | Path = DEFAULT_DB) -> list[str]:
    """Return the names in the store in alphabetical order, or none if there is no store."""
    return [row["name"] for row in _select(db, "SELECT name FROM corpora ORDER BY name")]


def list_corpora(db: str | Path = DEFAULT_DB) -> list[dict[str, Any]]:
    """Return each stored corpus's name, format, projection, split sizes and split method."""
    return _select(
        db,
        """SELECT name, format, corpora.projection,
               count(*) FILTER (WHERE split = 'train') AS train,
               count(*) FILTER (WHERE split = 'dev') AS dev,
               count(*) FILTER (WHERE split = 'test') AS test, split_method
           FROM corpora LEFT JOIN sentences USING (corpus_id) GROUP BY name ORDER BY name""",
    )


def read_stored(name: str, db: str | Path = DEFAULT_DB) -> Corpus:
    """Return the corpus called `name`, as it was imported."""
    with reading(db) as connection:
        query = "SELECT corpus_id, format, split_method, file_counts FROM corpora WHERE name = ?"
        row = connection.execute(query, [name]).fetchone()
        if row is None:
            raise _no_such_corpus(name, db)
        corpus_id, corpus_format, split_method, file_counts = row
        query = "SELECT kind, place, detail FROM notes WHERE corpus_id = ? ORDER BY note_id"
        notes = [Note(*note) for note in connection.execute(query, [corpus_id])]
        try:
            entries = _read_entries(connection, corpus_id)
            return Corpus(corpus_format, entries, notes, split_method, _from_json(file_counts))
        except (KeyError, ValueError, msgspec.DecodeError) as error:
            raise FactError(
                f"{db}: The rows of {shown(name)} are damaged. Run `factbank-db check` to see "
                "where, or import the corpus again with --replace."
            ) from error


def check_new_name(name: str, db: str | Path, replace: bool) -> None:
    """Raise FactError if `save_corpus` would refuse this name or this store."""
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise FactError(
            f"{shown(name)} cannot be the name of a corpus. Start the name with a letter or a "
            "digit, and use only those and the marks . _ + and -."
        )
    if name in corpus_names(db) and not replace:
        raise _name_taken(name, db)


def save_corpus(
    corpus: Corpus, name: str, db: str | Path = DEFAULT_DB, replace: bool = False
) -> None:
    """Store `corpus`, whose sentences must all have a split, in one transaction."""
    check_new_name(name, db, replace)
    with writing(db) as connection:
        if connection.execute("SELECT 1 FROM corpora WHERE name = ?", [name]).fetchone():
            if not replace:
                raise _name_taken(name, db)  # Another job took the name after the check above.
            _delete(connection, name)
        rows = _NewRows(connection)
        rows.add_corpus(corpus, name)
        rows.insert()


def remove_corpus(name: str, db: str | Path = DEFAULT_DB) -> None:
    """Delete a corpus and all its rows."""
    if name not in corpus_names(db):
        raise _no_such_corpus(name, db)
    with writing(db) as connection:
        _delete(connection, name)


def _no_such_corpus(name: str, db: str | Path) -> FactError:
    return FactError(
        f"{db}: The store has no corpus {shown(name)}. Run `factbank-db list` to see what it has."
    )


def _name_taken(name: str, db: str | Path) -> FactError:
    return FactError(
        f"{db}: The store already has a corpus {shown(name)}. "
        "Choose another name, or add --replace."
    )


def _select(db: str | Path, query: str) -> list[dict[str, Any]]:
    if not store_exists(db):
        return []
    with reading(db) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(query)]


def _delete(connection: sqlite3.Connection, name: str) -> None:
    # The text may be licensed, so it must not stay behind in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("DELETE FROM corpora WHERE name = ?", [name])


def _from_json(written: str | None) -> dict[str, Any]:
    return msgspec.json.decode(written, type=dict[str, Any]) if written else {}


def _to_json(fields: dict[str, Any]) -> str:
    return msgspec.json.encode(fields).decode()


def _read_entries(connection: sqlite3.Connection, corpus_id: int) -> list[Entry]:
    attitudes_of = _read_attitudes(connection, corpus_id)
    rows = connection.execute(
        """SELECT sentence_id, record_id, text, documents.name, projection, exhaustive, extra,
               split, token_order, token_count, matched_labels
           FROM sentences
           LEFT JOIN documents USING (document_id) LEFT JOIN factbank_sentences USING (sentence_id)
           WHERE sentences.corpus_id = ? ORDER BY sentence_id""",
        [corpus_id],
    )
    entries = []
    for key, record_id, text, document, projection, exhaustive, extra, split, *facts in rows:
        if projection not in PROJECTIONS:
            raise ValueError(f"Sentence {key} has an unknown projection.")
        record = Record(
            id=record_id,
            text=text,
            attitudes=tuple(attitudes_of[key]),
            document=document,
            projection=projection,
            exhaustive=bool(exhaustive),
            extra=_from_json(extra),
        )
        release = None if None in facts else ReleaseFacts(*facts)
        entries.append(Entry(record, split, release))
    return entries


def _read_attitudes(connection: sqlite3.Connection, corpus_id: int) -> dict[int, list[Attitude]]:
    """Return the attitudes of each sentence, by the sentence's key."""
    mentions = _read_mentions(connection, corpus_id)
    chains = _read_chains(connection, corpus_id, mentions)
    rows = connection.execute(
        """SELECT sentence_id, source_id, target_mention_id, label, score, raw_label, confidence
           FROM attitudes JOIN sources USING (source_id) JOIN sentences USING (sentence_id)
           WHERE corpus_id = ? ORDER BY attitude_id""",
        [corpus_id],
    )
    attitudes_of = defaultdict(list)
    for sentence, source, target, label, score, raw_label, confidence in rows:
        attitude = Attitude(chains[source], mentions[target], label, score, raw_label, confidence)
        attitudes_of[sentence].append(attitude)
    return attitudes_of


def _read_mentions(connection: sqlite3.Connection, corpus_id: int) -> dict[int, Mention]:
    # A mention contains its coreferent mentions, and those come after it in the table. So the
    # table is read from its end.
    rows = connection.execute(
        """SELECT mention_id, mentions.text, start_offset, end_offset, same_as_mention_id
           FROM mentions JOIN sentences USING (sentence_id)
           WHERE corpus_id = ? ORDER BY mention_id DESC""",
        [corpus_id],
    )
    details = _read_mention_details(connection, corpus_id)
    mentions = {}
    coreferent_with: defaultdict[int, list[Mention]] = defaultdict(list)
    for key, text, start, end, same_as in rows:
        coreferent = tuple(reversed(coreferent_with.pop(key, ())))
        speaker, phrase = details.get(key, (None, None))
        mentions[key] = Mention(text, start, end, coreferent, speaker, phrase)
        if same_as is not None:
            coreferent_with[same_as].append(mentions[key])
    return mentions


def _read_mention_details(
    connection: sqlite3.Connection, corpus_id: int
) -> dict[int, tuple[str | None, Span | None]]:
    """Return the speaker and the phrase of each mention that has either, by the mention's key."""
    if not connection.execute("PRAGMA table_info(mention_details)").fetchone():
        return {}  # Only factbank-db 0.1 has written to this store.
    rows = connection.execute(
        """SELECT mention_id, speaker, phrase_start, phrase_end
           FROM mention_details JOIN mentions USING (mention_id) JOIN sentences USING (sentence_id)
           WHERE corpus_id = ?""",
        [corpus_id],
    )
    return {
        key: (speaker, None if start is None else (start, end)) for key, speaker, start, end in rows
    }


def _read_chains(
    connection: sqlite3.Connection, corpus_id: int, mentions: dict[int, Mention]
) -> dict[int, _Chain]:
    # Parents come first, so one pass is enough. A cycle in an edited store then shows as a
    # missing parent, and cannot make the reader loop.
    rows = connection.execute(
        """SELECT source_id, parent_source_id, mention_id
           FROM sources JOIN sentences USING (sentence_id)
           WHERE corpus_id = ? ORDER BY source_id""",
        [corpus_id],
    )
    chains: dict[int, _Chain] = {}
    for key, parent, mention in rows:
        chains[key] = () if parent is None else (*chains[parent], mentions[mention])
        if len(chains[key]) > MAX_CHAIN_DEPTH:
            raise ValueError(f"Source {key} is nested too deeply.")
    return chains


class _NewRows:
    """Collects the rows of one corpus.

    It chooses the rows' keys itself, so that each table can be filled by one `executemany`.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.rows: dict[str, list[Sequence[Any]]] = {table: [] for table in _KEY_COLUMNS}
        self.last_key: dict[str, int] = {}
        for table, column in _KEY_COLUMNS.items():
            (highest,) = connection.execute(f"SELECT max({column}) FROM {table}").fetchone()
            self.last_key[table] = highest or 0
        # The sentence that is being added, and the keys of its mentions and sources so far.
        self.sentence_id = 0
        self.mention_ids: dict[Mention, int] = {}
        self.source_ids: dict[_Chain, int] = {}

    def add_corpus(self, corpus: Corpus, name: str) -> None:
        """Collect every row of `corpus`."""
        file_counts = _to_json(corpus.file_counts)
        corpus_id = self._add(
            "corpora", name, corpus.format, corpus.projection, corpus.split_method, file_counts
        )
        for note in corpus.notes:
            self._add("notes", corpus_id, note.kind, note.place, note.detail)
        document_ids: dict[str | None, int | None] = {None: None}
        for entry in corpus.entries:
            document = entry.record.document
            if document not in document_ids:
                document_ids[document] = self._add("documents", corpus_id, document)
            self._add_sentence(entry, corpus_id, document_ids[document])

    def insert(self) -> None:
        """Write the collected rows into their tables."""
        for table, rows in self.rows.items():
            if rows:
                placeholders = ", ".join("?" * len(rows[0]))
                self.connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)

    def _add(self, table: str, *values: Any) -> int:
        """Collect one row, and return its new key."""
        key = self.last_key[table] + 1
        self.last_key[table] = key
        self.rows[table].append((key, *values))
        return key

    def _add_sentence(self, entry: Entry, corpus_id: int, document_id: int | None) -> None:
        record = entry.record
        self.sentence_id = self._add(
            "sentences",
            corpus_id,
            document_id,
            record.id,
            record.text,
            entry.split,
            record.projection,
            record.exhaustive,
            _to_json(record.extra) if record.extra else None,
        )
        self.mention_ids = {}
        self.source_ids = {}
        if entry.release:
            self.rows["factbank_sentences"].append((self.sentence_id, *entry.release))
        for attitude in map(with_label_and_score, record.attitudes):
            self._add(
                "attitudes",
                self._source_id(attitude.source),
                self._mention_id(attitude.target),
                attitude.label,
                attitude.score,
                attitude.raw_label,
                attitude.confidence,
            )

    def _source_id(self, chain: _Chain) -> int:
        """Return the key of a chain's innermost source, adding it and its parents if need be."""
        if chain not in self.source_ids:
            parent = self._source_id(chain[:-1]) if chain else None
            mention = self._mention_id(chain[-1]) if chain else None
            key = self._add("sources", self.sentence_id, parent, mention, len(chain))
            self.source_ids[chain] = key
        return self.source_ids[chain]

    def _mention_id(self, mention: Mention) -> int:
        """Return the key of a mention, adding the mention if need be."""
        if mention not in self.mention_ids:
            self.mention_ids[mention] = self._add_mention(mention, same_as=None)
        return self.mention_ids[mention]

    def _add_mention(self, mention: Mention, same_as: int | None) -> int:
        key = self._add(
            "mentions", self.sentence_id, mention.text, mention.start, mention.end, same_as
        )
        if mention.speaker or mention.phrase:
            start, end = mention.phrase or (None, None)
            self.rows["mention_details"].append((key, mention.speaker, start, end))
        for coreferent in mention.same_as:
            self._add_mention(coreferent, same_as=key)
        return key
