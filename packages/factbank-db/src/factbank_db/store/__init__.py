"""Opening the SQLite store, which holds many corpora in one file.

A file that is not a store of this format is refused and left untouched. Every change is one
transaction. `schema.sql` defines the tables, and `rows.py` reads and writes them.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath

from fact_eval import FactError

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
