"""The SQLite store: many corpora in one file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fact_eval import FactError

DEFAULT_DB = "facts.db"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"FACT")
_SECONDS_TO_WAIT_FOR_LOCK = 60
_FIXES = {
    "SQLITE_NOTADB": "it is not a factbank-db store, so choose another file with --db",
    "SQLITE_FULL": "nothing was changed; free some space and try again",
    "SQLITE_IOERR": "nothing was changed; see whether the disk is full",
    "SQLITE_BUSY": "another job is using the store; try again when it has finished",
    "SQLITE_READONLY": "use a store in a folder that you can write to",
    "SQLITE_CANTOPEN": "see that the folder exists and that you may use the file",
    "SQLITE_CORRUPT": "import the corpora again into a new store",
}


def store_exists(db: str | Path) -> bool:
    """True for our store, and false for no file or an empty one. Any other file is refused."""
    with _plain_errors(db):
        return _holds_store(db, "ro")


@contextmanager
def reading(db: str | Path) -> Iterator[sqlite3.Connection]:
    """A read-only connection that sees one state of the store. It needs no right to write."""
    with _plain_errors(db):
        if not store_exists(db):
            raise FactError(f"{db}: there is no store here; import a corpus, or name one with --db")
        with closing(_connect(db, "ro")) as connection:
            connection.execute("BEGIN")
            yield connection


@contextmanager
def writing(db: str | Path) -> Iterator[sqlite3.Connection]:
    """One transaction on the store, which is created if need be. A failure changes nothing."""
    path, is_new = Path(db), not Path(db).exists()
    try:
        with _plain_errors(db):
            store_exists(db)  # refuses a file that is not ours, before it is touched
            path.parent.mkdir(parents=True, exist_ok=True)
            with closing(_connect(db, "rwc")) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                # Leave the file alone until the commit, so that readers go on reading.
                connection.execute("PRAGMA cache_spill = OFF")
                connection.execute("BEGIN IMMEDIATE")
                if _pragma(connection, "application_id") != APPLICATION_ID:
                    _create_schema(connection)
                yield connection
                connection.execute("COMMIT")
    except BaseException:
        if is_new and path.exists() and _is_empty(db):
            path.unlink()
        raise


def _connect(db: str | Path, mode: str) -> sqlite3.Connection:
    uri = f"{Path(db).resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, _SECONDS_TO_WAIT_FOR_LOCK, isolation_level=None, uri=True)


def _is_empty(db: str | Path) -> bool:
    """A first import that was killed leaves an empty file."""
    return not Path(db).exists() or Path(db).stat().st_size == 0


def _holds_store(db: str | Path, mode: str) -> bool:
    if Path(db).is_dir():
        raise FactError(f"{db} is a folder; give --db a file, such as {Path(db, DEFAULT_DB)}")
    if _is_empty(db):
        return False
    try:
        with closing(_connect(db, mode)) as connection:
            owner = _pragma(connection, "application_id")
            version = _pragma(connection, "user_version")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK" or mode != "ro":
            raise
        # A writer was killed in its commit; SQLite undoes that once it may write.
        return _holds_store(db, "rw")
    if _is_empty(db):
        return False  # what was undone was the first import
    if owner != APPLICATION_ID:
        raise FactError(f"{db} is not a factbank-db store; choose another file with --db")
    if version != FORMAT_VERSION:
        raise FactError(
            f"{db} has store format {version} and this version reads format {FORMAT_VERSION}; "
            "install a newer factbank-db"
        )
    return True


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def _create_schema(connection: sqlite3.Connection) -> None:
    # executescript would commit, and the schema belongs to the first import's transaction.
    for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@contextmanager
def _plain_errors(db: str | Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite quoted damaged bytes in its own message
        raise FactError(f"{db} is damaged; {_FIXES['SQLITE_CORRUPT']}") from error
    except sqlite3.DatabaseError as error:
        family = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        fix = _FIXES.get(family, "nothing was changed")
        raise FactError(f"{db}: {' '.join(str(error).split())}; {fix}") from error
