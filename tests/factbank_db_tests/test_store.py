import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from fact_eval.problems import FactError
from factbank_db import check_corpora, import_corpus, list_corpora, load_corpus
from factbank_db.store import _sqlite_uri
from tests.factbank_db_tests.examples import TEXT, brief, flat, write
from tests.support import INVENTED_FACTBANK, ROOT

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def sql(db, query):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(query).fetchall()


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_committed_format_1_store_opens():
    old = shutil.copy(ROOT / "tests" / "data" / "store-format-1.db", "old.db")
    assert sql(old, "PRAGMA user_version") == [(1,)]
    assert check_corpora(db=old).problems == []
    records = flat(load_corpus("factbank", db=old))
    assert len(records) == 45
    assert "union > managers > cut CT-" in brief(records["inv_0012:1"])
    import_corpus("text", write("mine.txt", TEXT), "mine", old)
    assert [corpus["name"] for corpus in list_corpora(old)] == ["factbank", "mine"]


def test_a_name_is_replaced_only_when_asked(db, run):
    before, arguments = db.read_bytes(), ("text", write("mine.txt", TEXT), "--name", "factbank")
    assert "--replace" in run("import", *arguments, fails=True)
    assert db.read_bytes() == before
    run("import", *arguments, "--replace")
    assert [(c["name"], c["train"]) for c in json.loads(run("list", "--json"))] == [("factbank", 2)]


@pytest.mark.parametrize("name", ["", "a:b", "a/b", "x'; DROP TABLE corpora"])
def test_a_name_that_could_not_be_loaded_is_refused(name):
    with pytest.raises(FactError, match="cannot be the name"):
        import_corpus("text", write("mine.txt", TEXT), name)


def test_removing_a_corpus_leaves_none_of_it_and_all_of_the_others(db, run):
    run("import", "text", write("mine.txt", TEXT))
    mine = load_corpus("mine")
    run("remove", "factbank")
    assert load_corpus("mine") == mine
    assert sql(db, "SELECT count(*) FROM attitudes") == [(13,)]
    assert b"Vantongren" not in db.read_bytes()
    assert "has no corpus 'factbank'" in run("remove", "factbank", fails=True)


@pytest.mark.parametrize("kind", ["text", "sqlite", "newer"])
def test_a_file_that_is_not_our_store_is_refused_untouched(db, run, kind):
    if kind == "newer":
        sql(db, "PRAGMA user_version = 2")
    elif kind == "text":
        db.write_text("my notes, which I would like to keep\n" * 9)
    else:
        db.unlink()
        sql(db, "CREATE TABLE mine (x)")
    before, message = db.read_bytes(), "newer" if kind == "newer" else "not a factbank-db store"
    for command in (["import", "factbank", INVENTED_FACTBANK], ["list"], ["remove", "factbank"]):
        assert message in run(*command, fails=True)
    assert db.read_bytes() == before


def test_sqlite_opens_the_uri_of_a_windows_share(tmp_path):
    """Unix reads `//tmp/x` as `/tmp/x`, so the share's first folder can stand in for a server."""
    path = tmp_path / "100% ours #1.db"
    share = PureWindowsPath(f"/{path}")
    assert share.drive.startswith("\\\\")
    with closing(sqlite3.connect(f"{_sqlite_uri(share)}?mode=rwc", uri=True)) as connection:
        connection.execute("CREATE TABLE facts (id)")
    assert path.stat().st_size > 0


def test_reading_creates_no_store(run):
    run("list")
    run("export", "uw", fails=True)
    assert list(Path().iterdir()) == []


KILLED_IMPORT = """
import os, signal, sys
from factbank_db import SAMPLE_FOLDER, import_corpus
from factbank_db import store
insert = store._NewRows.insert
def insert_and_die(rows):
    insert(rows)
    os.kill(os.getpid(), signal.SIGKILL)
store._NewRows.insert = insert_and_die
import_corpus("text", SAMPLE_FOLDER / "war.txt", "factbank", replace=True)
"""
# Python ignores the signal for a file that outgrows its limit, and sees a failed write. With the
# signal's default, the system kills it in the middle of the commit.
LIMITED_IMPORT = """
import resource, signal, sys
from factbank_db import SAMPLE_FOLDER
from factbank_db.cli import cli
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
cli(["import", "text", str(SAMPLE_FOLDER), "--name", "factbank", "--replace"])
"""


def ended(process):
    _, errors = process.communicate()
    return process.returncode, errors


@posix_only
def test_an_import_killed_half_way_changes_nothing(db):
    before, records = db.read_bytes(), load_corpus("factbank")
    assert ended(python(KILLED_IMPORT))[0] == -signal.SIGKILL
    assert db.read_bytes() == before
    assert load_corpus("factbank") == records


@posix_only
def test_an_import_killed_in_its_commit_is_undone_by_the_next_reader(db):
    before, records = db.read_bytes(), load_corpus("factbank")
    assert ended(python(LIMITED_IMPORT, "SIG_DFL"))[0] == -signal.SIGXFSZ
    assert db.read_bytes() != before
    assert load_corpus("factbank") == records
    assert db.read_bytes() == before


@posix_only
def test_a_killed_first_import_does_not_block_the_next(run):
    assert ended(python(LIMITED_IMPORT, "SIG_DFL"))[0] == -signal.SIGXFSZ
    run("import", "factbank", INVENTED_FACTBANK)
    assert check_corpora().problems == []


@posix_only
def test_a_full_disk_gives_one_line_and_loses_nothing(db):
    before = db.read_bytes()
    status, errors = ended(python(LIMITED_IMPORT, "SIG_IGN"))
    assert (status, len(errors.splitlines())) == (1, 1)
    assert "disk is full" in errors
    assert db.read_bytes() == before


@posix_only
def test_a_full_disk_leaves_no_new_store():
    assert ended(python(LIMITED_IMPORT, "SIG_IGN"))[0] == 1
    assert list(Path().iterdir()) == []


READER = """
import os, sys
from factbank_db import load_corpus
if os.getuid() == 0:
    os.setuid(65534)  # root may write anywhere
assert not os.access(os.path.dirname(sys.argv[1]), os.W_OK)
print(sum(len(load_corpus("factbank", db=sys.argv[1])["train"]) for _ in range(10)))
"""


@posix_only
def test_many_jobs_read_a_store_in_a_folder_that_cannot_be_written(db):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(db, Path(folder, "facts #1?.db")))
        copy.chmod(0o444)
        copy.parent.chmod(0o555)
        jobs = [python(READER, copy) for _ in range(4)]
        assert [job.communicate() for job in jobs] == [("330\n", "")] * 4


def test_imports_at_once_into_a_new_store_all_arrive():
    code = "import sys, factbank_db as f; f.import_corpus('factbank', *sys.argv[1:])"
    jobs = [python(code, INVENTED_FACTBANK, name) for name in "abc"]
    assert list(map(ended, jobs)) == [(0, "")] * 3
    assert [corpus["name"] for corpus in list_corpora()] == ["a", "b", "c"]


def test_views_need_no_joins(db):
    query = "SELECT chain, label FROM attitude_view WHERE target = 'cut' ORDER BY depth"
    assert sql(db, query) == [
        ("AUTHOR", "UU"),
        ("AUTHOR > union", "UU"),
        ("AUTHOR > union > managers", "CT-"),
    ]
    assert sql(db, "SELECT count(*) FROM author_view WHERE corpus = 'factbank'") == [(90,)]
    assert sql(db, "SELECT count(*) FROM sentence_view") == [(45,)]


def test_a_cycle_of_sources_is_refused_and_cannot_hang_a_reader(db):
    cycle = "UPDATE sources SET parent_source_id = source_id WHERE nesting_level = 2"
    with pytest.raises(sqlite3.IntegrityError):
        sql(db, cycle)
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(f"PRAGMA ignore_check_constraints = ON; {cycle}")
    with pytest.raises(FactError, match="damaged"):
        load_corpus("factbank")
    assert sql(db, "SELECT max(depth) FROM attitude_view") == [(1,)]


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        ("UPDATE mentions SET text = 'x' WHERE mention_id = 1", "'x' is not at 11-16"),
        ("DELETE FROM mentions WHERE mention_id = 1", "points at a missing row of mentions"),
        ("UPDATE attitudes SET target_mention_id = 9 WHERE attitude_id = 1", "different sentences"),
    ],
)
def test_check_finds_damage(db, run, edit, problem):
    assert "no problems" in run("check")
    sql(db, edit)
    assert problem in " ".join(check_corpora().problems)
    assert "found damage" in run("check", fails=True)
