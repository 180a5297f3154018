"""The SQLite store, which holds many corpora in one file. `schema.sql` defines its tables.

A file that is not a store of this format is refused and left untouched. Every change is one
transaction.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any

import msgspec

from fact_eval import MAX_CHAIN_DEPTH, PROJECTIONS, Attitude, FactError, Mention, Record, shown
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
#: Rows are inserted in this order, so that each refers only to earlier ones.
_TABLES = (
    "corpora",
    "notes",
    "documents",
    "sentences",
    "factbank_sentences",
    "mentions",
    "mention_details",
    "sources",
    "attitudes",
)


def corpus_names(db: str | Path) -> list[str]:
    """Return the names in the store in alphabetical order, or none if there is no store."""
    return [row["name"] for row in _select(db, "SELECT name FROM corpora ORDER BY name")]


def is_stored(corpus: str, db: str | Path) -> bool:
    """Return whether `corpus` is a name in the store. A path such as `./uw` never is."""
    return Path(corpus).name == corpus and corpus in corpus_names(db)


def list_corpora(db: str | Path = DEFAULT_DB) -> list[dict[str, Any]]:
    """Return each stored corpus's name, format, projection, split sizes and split method."""
    query = """SELECT name, format, corpora.projection,
            count(*) FILTER (WHERE split = 'train') AS train,
            count(*) FILTER (WHERE split = 'dev') AS dev,
            count(*) FILTER (WHERE split = 'test') AS test, split_method
        FROM corpora LEFT JOIN sentences USING (corpus_id) GROUP BY name ORDER BY name"""
    return _select(db, query)


def read_stored(name: str, db: str | Path) -> Corpus:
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
        raise FactError(
            f"{db}: The store already has a corpus {shown(name)}. "
            "Choose another name, or add --replace."
        )


def save_corpus(corpus: Corpus, name: str, db: str | Path, replace: bool) -> None:
    """Store `corpus`, whose sentences must all have a split, in one transaction."""
    with _writing(db) as connection:
        check_new_name(name, db, replace)  # From here on, no other job can take the name.
        _delete(connection, name)
        _NewRows(connection, corpus, name).insert()


def remove_corpus(name: str, db: str | Path = DEFAULT_DB) -> None:
    """Delete a corpus and all its rows."""
    if name not in corpus_names(db):
        raise _no_such_corpus(name, db)
    with _writing(db) as connection:
        _delete(connection, name)


def _no_such_corpus(name: str, db: str | Path) -> FactError:
    return FactError(
        f"{db}: The store has no corpus {shown(name)}. Run `factbank-db list` to see what it has."
    )


def _select(db: str | Path, query: str) -> list[dict[str, Any]]:
    if not _store_exists(db):
        return []
    with reading(db) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(query)]


def _delete(connection: sqlite3.Connection, name: str) -> None:
    # The text may be licensed, so it must not stay behind in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("DELETE FROM corpora WHERE name = ?", [name])


# Opening the file


@contextmanager
def reading(db: str | Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection that sees one state of the store, and needs no right to write."""
    if not _store_exists(db):
        raise FactError(
            f"{db}: There is no store here. Import a corpus, or name another store with --db."
        )
    with _connect(db, "ro") as connection:
        connection.execute("BEGIN")
        yield connection


@contextmanager
def _writing(db: str | Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection inside one transaction. A failure leaves no change and no new file."""
    path = Path(db)
    is_new = not path.exists()
    _store_exists(db)  # This refuses a file that is not a store, before the file is touched.
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with _connect(db, "rwc") as connection:
            connection.execute("PRAGMA foreign_keys = ON")
            # The file is left alone until the commit, so that other jobs can go on reading.
            connection.execute("PRAGMA cache_spill = OFF")
            connection.execute("BEGIN IMMEDIATE")
            _create_missing_tables(connection)
            yield connection
            connection.execute("COMMIT")
    except BaseException:
        if is_new and _is_missing_or_empty(path):
            path.unlink(missing_ok=True)
        raise


def _store_exists(db: str | Path) -> bool:
    """Return whether `db` is a store. A missing or empty file is none, and any other is refused."""
    path = Path(db)
    if path.is_dir():
        raise FactError(f"{db}: This is a folder. Give --db a file, such as {path / DEFAULT_DB}.")
    if _is_missing_or_empty(path):
        return False
    # A writer that was killed leaves a journal. SQLite undoes its change only if it may write.
    has_journal = Path(f"{path.resolve()}-journal").exists()
    with _connect(db, "rw" if has_journal else "ro") as connection:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
    if _is_missing_or_empty(path):
        return False  # The change that SQLite undid was the first import.
    if application != APPLICATION_ID:
        raise FactError(f"{db}: {_NOT_A_STORE}")
    if version != FORMAT_VERSION:
        raise FactError(
            f"{db}: The store has format {version}, and this version reads format "
            f"{FORMAT_VERSION}. Install a newer factbank-db."
        )
    return True


def _is_missing_or_empty(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


@contextmanager
def _connect(db: str | Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Yield a connection, and turn SQLite's errors into a FactError that says what to do."""
    uri = f"{_sqlite_uri(Path(db).resolve())}?mode={mode}"
    try:
        connection = sqlite3.connect(
            uri, timeout=_SECONDS_TO_WAIT_FOR_LOCK, isolation_level=None, uri=True
        )
        with closing(connection):
            yield connection
    except UnicodeDecodeError as error:  # SQLite quoted damaged bytes in its own message.
        raise FactError(f"{db}: {_DAMAGED}") from error
    except sqlite3.DatabaseError as error:
        # The lowest byte of an extended result code is its primary code.
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        reason = " ".join(str(error).split())
        other = f"SQLite stopped ({reason}), so nothing was changed. Run `factbank-db check`."
        raise FactError(f"{db}: {_MESSAGES.get(code, other)}") from error


def _sqlite_uri(path: PurePath) -> str:
    # SQLite allows no host in a URI, so a Windows share such as `//server/data` goes in the path.
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def _create_missing_tables(connection: sqlite3.Connection) -> None:
    is_new = connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,)
    # `executescript` would commit, and the schema must be part of the first import's transaction.
    schema = Path(__file__).with_name("schema.sql").read_text("utf-8")
    for statement in schema.split(";\n"):
        if is_new or "IF NOT EXISTS" in statement:
            connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


# From rows to records


def _from_json(written: str | None) -> dict[str, Any]:
    return msgspec.json.decode(written, type=dict[str, Any]) if written else {}


def _read_entries(connection: sqlite3.Connection, corpus_id: int) -> list[Entry]:
    attitudes_of = _read_attitudes(connection, corpus_id)
    query = """SELECT sentence_id, record_id, text, documents.name, projection, exhaustive, extra,
            split, token_order, token_count, matched_labels
        FROM sentences
        LEFT JOIN documents USING (document_id) LEFT JOIN factbank_sentences USING (sentence_id)
        WHERE sentences.corpus_id = ? ORDER BY sentence_id"""
    entries = []
    for row in connection.execute(query, [corpus_id]):
        key, record_id, text, document, projection, exhaustive, extra, split, *facts = row
        if projection not in PROJECTIONS:
            raise ValueError(f"Sentence {key} has an unknown projection.")
        attitudes, extra = tuple(attitudes_of[key]), _from_json(extra)
        record = Record(
            record_id, text, attitudes, document, projection, bool(exhaustive), extra=extra
        )
        entries.append(Entry(record, split, None if None in facts else ReleaseFacts(*facts)))
    return entries


def _read_attitudes(connection: sqlite3.Connection, corpus_id: int) -> dict[int, list[Attitude]]:
    """Return the attitudes of each sentence, by the sentence's key."""
    mentions = _read_mentions(connection, corpus_id)
    # Parents come first, so one pass is enough. A cycle in an edited store then shows as a
    # missing parent, and cannot make the reader loop.
    query = """SELECT source_id, parent_source_id, mention_id
        FROM sources JOIN sentences USING (sentence_id) WHERE corpus_id = ? ORDER BY source_id"""
    chains: dict[int, tuple[Mention, ...]] = {}
    for key, parent, mention in connection.execute(query, [corpus_id]):
        chains[key] = () if parent is None else (*chains[parent], mentions[mention])
        if len(chains[key]) > MAX_CHAIN_DEPTH:
            raise ValueError(f"Source {key} is nested too deeply.")
    query = """SELECT sentence_id, source_id, target_mention_id, label, score, raw_label, confidence
        FROM attitudes JOIN sources USING (source_id) JOIN sentences USING (sentence_id)
        WHERE corpus_id = ? ORDER BY attitude_id"""
    attitudes_of = defaultdict(list)
    for sentence, source, target, *values in connection.execute(query, [corpus_id]):
        attitudes_of[sentence].append(Attitude(chains[source], mentions[target], *values))
    return attitudes_of


def _read_mentions(connection: sqlite3.Connection, corpus_id: int) -> dict[int, Mention]:
    details = {}
    # A store that only factbank-db 0.1 has written to lacks this table.
    if connection.execute("PRAGMA table_info(mention_details)").fetchone():
        query = """SELECT mention_id, speaker, phrase_start, phrase_end FROM mention_details
            JOIN mentions USING (mention_id) JOIN sentences USING (sentence_id)
            WHERE corpus_id = ?"""
        for key, speaker, start, end in connection.execute(query, [corpus_id]):
            details[key] = (speaker, None if start is None else (start, end))
    # A mention contains its coreferent mentions, which come after it. So the last is read first.
    query = """SELECT mention_id, mentions.text, start_offset, end_offset, same_as_mention_id
        FROM mentions JOIN sentences USING (sentence_id)
        WHERE corpus_id = ? ORDER BY mention_id DESC"""
    mentions = {}
    coreferent_with: dict[int, tuple[Mention, ...]] = {}
    for key, text, start, end, same_as in connection.execute(query, [corpus_id]):
        speaker, phrase = details.get(key, (None, None))
        mentions[key] = Mention(text, start, end, coreferent_with.get(key, ()), speaker, phrase)
        if same_as is not None:
            coreferent_with[same_as] = (mentions[key], *coreferent_with.get(same_as, ()))
    return mentions


# From records to rows


class _NewRows:
    """The rows of one corpus. Their keys are chosen here, so one `executemany` fills a table."""

    def __init__(self, connection: sqlite3.Connection, corpus: Corpus, name: str) -> None:
        self.connection = connection
        self.rows: dict[str, list[tuple[Any, ...]]] = {table: [] for table in _TABLES}
        self.last_key: dict[str, int] = {}
        for table in _TABLES:
            (highest,) = connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            self.last_key[table] = highest or 0
        counts = msgspec.json.encode(corpus.file_counts).decode()
        corpus_id = self._add(
            "corpora", name, corpus.format, corpus.projection, corpus.split_method, counts
        )
        for note in corpus.notes:
            self._add("notes", corpus_id, *note)
        document_ids: dict[str | None, int | None] = {None: None}
        for entry in corpus.entries:
            document = entry.record.document
            if document not in document_ids:
                document_ids[document] = self._add("documents", corpus_id, document)
            self._add_sentence(entry, corpus_id, document_ids[document])

    def insert(self) -> None:
        for table, rows in self.rows.items():
            if rows:
                placeholders = ", ".join("?" * len(rows[0]))
                self.connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)

    def _add(self, table: str, *values: Any) -> int:
        """Collect one row, and return its new key."""
        key = self.last_key[table] = self.last_key[table] + 1
        self.rows[table].append((key, *values))
        return key

    def _add_sentence(self, entry: Entry, corpus_id: int, document_id: int | None) -> None:
        record, split, release = entry
        extra = msgspec.json.encode(record.extra).decode() if record.extra else None
        values = (record.id, record.text, split, record.projection, record.exhaustive, extra)
        self.sentence_id = self._add("sentences", corpus_id, document_id, *values)
        # These are the keys of the mentions and the sources that this sentence has so far.
        self.mention_ids: dict[Mention, int] = {}
        self.source_ids: dict[tuple[Mention, ...], int] = {}
        if release:
            self.rows["factbank_sentences"].append((self.sentence_id, *release))
        for attitude in map(with_label_and_score, record.attitudes):
            source, target = self._source_id(attitude.source), self._mention_id(attitude.target)
            labels = (attitude.label, attitude.score, attitude.raw_label, attitude.confidence)
            self._add("attitudes", source, target, *labels)

    def _source_id(self, chain: tuple[Mention, ...]) -> int:
        """Return the key of a chain's innermost source, adding it and its parents if need be."""
        if chain not in self.source_ids:
            parent = self._source_id(chain[:-1]) if chain else None
            mention = self._mention_id(chain[-1]) if chain else None
            key = self._add("sources", self.sentence_id, parent, mention, len(chain))
            self.source_ids[chain] = key
        return self.source_ids[chain]

    def _mention_id(self, mention: Mention) -> int:
        if mention not in self.mention_ids:
            self.mention_ids[mention] = self._add_mention(mention, same_as=None)
        return self.mention_ids[mention]

    def _add_mention(self, mention: Mention, same_as: int | None) -> int:
        values = (mention.text, mention.start, mention.end, same_as)
        key = self._add("mentions", self.sentence_id, *values)
        if mention.speaker or mention.phrase:
            start, end = mention.phrase or (None, None)
            self.rows["mention_details"].append((key, mention.speaker, start, end))
        for coreferent in mention.same_as:
            self._add_mention(coreferent, same_as=key)
        return key
