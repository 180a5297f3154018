"""An export carries its split, loses no file, and sends no control character to a terminal."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

from factbank_db import SAMPLE_FOLDER, load_corpus
from factbank_db.cli import cli
from tests.factbank_db_tests.examples import TEXT, write

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and terminals")
COMMAND = [sys.executable, "-c", "from factbank_db.cli import cli; cli()"]


def letters(corpus):
    """Return the sentences of each split, without the spaces that tokenizing adds."""
    splits = load_corpus(corpus).items()
    return {split: ["".join(r.text.split()) for r in records] for split, records in splits}


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("kind", ["records", "table", "jiant", "conll", "text"])
def test_an_export_to_one_file_is_imported_with_the_same_split(db, run, kind):
    run("export", "factbank", "--format", kind, "--out", "whole")
    run("export", "factbank", "--format", kind, "--split", "test", "--out", "gold")
    run("import", kind, "whole")
    run("import", kind, "gold")
    assert letters("whole") == letters("factbank")
    assert letters("gold") == letters("factbank") | {"train": [], "dev": []}


def test_a_file_named_after_its_split_has_no_split_field(db, run):
    run("export", "factbank", "--split", "dev", "--out", "dev.jsonl")
    assert '"split"' not in Path("dev.jsonl").read_text()


@pytest.mark.parametrize(
    ("kind", "path"), [("text", "a.out"), ("csv", "a.csv"), ("records", "a.txt")]
)
def test_a_file_that_people_correct_is_changed_only_with_overwrite(db, run, kind, path):
    export = "export", "factbank", "--format", kind, "--out", path
    run(*export)
    run(*export)
    exported = Path(path).read_bytes()
    write(path, "corrected")
    assert "--overwrite" in run(*export, fails=True)
    assert Path(path).read_text() == "corrected"
    run(*export, "--overwrite")
    assert Path(path).read_bytes() == exported


@pytest.mark.parametrize("path", ["a.xlsx", "a.ODS", "a.parquet", "a.jsonl.gz"])
def test_text_is_not_written_under_the_name_of_a_binary_file(db, run, path):
    error = run("export", "factbank", "--format", "table", "--out", path, fails=True)
    assert ".csv for a spreadsheet" in error
    assert not Path(path).exists()


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--out a.csv", "--format table"),
        ("--out a.conll", "--format conll"),
        ("--out a.txt", "--format text"),
        ("--out a.csv --format table", None),
        ("--out a.jsonl", None),
    ],
)
def test_records_under_the_name_of_another_format_come_with_advice(db, options, advice):
    printed = CliRunner().invoke(cli, ["export", "factbank", *options.split()]).stderr
    assert advice in printed if advice else "--format" not in printed


def test_one_corrected_file_keeps_a_whole_folder_as_it_is(db, run):
    write("out/test.txt", "corrected")
    export = "export", "factbank", "--format", "text", "--out-dir", "out"
    assert "test.txt" in run(*export, fails=True)
    assert files("out") == {"test.txt": b"corrected"}
    run(*export, "--overwrite")
    assert letters("out") == letters("factbank")


def test_no_output_replaces_another_store_a_manifest_or_a_bundled_file(db, run):
    run("import", "text", write("mine.txt", TEXT), "--db", "other.db")
    run("split", "factbank", "--save-manifest", "split.json")
    before = files(".")
    run("export", "factbank", "--out", "other.db", "--overwrite", fails=True)
    run("split", "factbank", "--save-manifest", "mine.txt", fails=True)
    manifests = "--manifest", "split.json", "--save-manifest", "split.json"
    run("split", "factbank", *manifests, "--replace", fails=True)
    assert files(".") == before
    bundled = SAMPLE_FOLDER / "war.txt"
    assert "also an input" in run("export", "sample", "--out", bundled, fails=True)


@posix_only
def test_a_folder_appears_whole_or_not_at_all(db, run):
    import resource

    def export_with_little_room(folder):
        result = subprocess.run(
            [*COMMAND, "export", "big", "--out-dir", folder],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
            capture_output=True,
            text=True,
            check=False,
        )
        assert "no room" in result.stderr

    run("split", "factbank", "--ratios", "1/1/98", "--as", "big")
    run("export", "factbank", "--out-dir", "old")
    before = files("old")
    export_with_little_room("old")
    export_with_little_room("new")
    assert files("old") == before
    assert sorted(os.listdir()) == ["facts.db", "old"]


def on_a_terminal(*arguments):
    import pty

    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


@posix_only
@pytest.mark.parametrize(
    "command", ["check mine", "stats mine --notes", "export mine --format text"]
)
def test_no_escape_sequence_of_a_corpus_reaches_the_terminal(run, command):
    title = "\x1b]0;title\x07"
    row = {"id": title, "text": f"It {title} fell.", "attitudes": []}
    for name in ("train.jsonl", "test.jsonl", f"{title}.md"):
        write(f"mine/{name}", json.dumps(row))
    run("import", "records", "mine")
    shown = on_a_terminal(*command.split())
    assert "0;title" in shown
    assert "\x1b" not in shown
