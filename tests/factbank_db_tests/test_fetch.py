import csv
import threading
from dataclasses import replace
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from click.testing import CliRunner

from factbank_db import OPEN_CORPORA, SPLITS, load_corpus
from factbank_db.catalogue import OPEN_CORPORA_URL
from factbank_db.cli import cli
from tests.factbank_db_tests.examples import JIANT, write
from tests.support import SHARED, needs_shared


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local mirror whose `uw` is three one-line files."""
    for split in SPLITS:
        write(f"mirror/UW/{split}.jsonl", JIANT)
    hashes = (sha256(JIANT.encode()).hexdigest(),) * 3
    monkeypatch.setitem(OPEN_CORPORA, "uw", replace(OPEN_CORPORA["uw"], hashes=hashes))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def fetch(server, *names):
    return "fetch", *names, "--cache", "cache", "--url", f"http://127.0.0.1:{server.server_port}"


def test_fetch_shows_the_terms_and_imports(server):
    result = CliRunner().invoke(cli, fetch(server, "uw"))
    assert "Licence: none seen" in result.stderr
    assert "Lee, Artzi" in result.stderr
    assert [records[0].id for records in load_corpus("uw").values()] == [
        "train:0",
        "dev:0",
        "test:0",
    ]


def test_a_second_fetch_uses_the_cache_and_mends_it(server, run):
    run(*fetch(server, "uw"))
    Path("mirror/UW/train.jsonl").unlink()
    write("cache/uw/dev.jsonl", "cut short")
    run(*fetch(server, "uw"), "--db", "second.db")
    assert load_corpus("uw", db="second.db") == load_corpus("uw")


def test_a_file_with_another_hash_is_not_kept(server, run):
    write("mirror/UW/dev.jsonl", JIANT * 2)
    assert "pinned hash" in run(*fetch(server, "uw"), fails=True)
    assert [path.name for path in Path("cache/uw").iterdir()] == ["train.jsonl"]
    assert not Path("facts.db").exists()


def test_a_missing_file_gives_the_status(server, run):
    assert "HTTP 404" in run(*fetch(server, "cb"), fails=True)


def test_no_connection_gives_a_way_round(server, run):
    server.finish_request = lambda *_: None  # hang up without an answer
    error = run(*fetch(server, "uw"), fails=True)
    assert "no connection" in error
    assert "save it as cache" in error


def test_a_wrong_name_stops_before_any_download(server, run):
    assert "Did you mean 'meantime'" in run(*fetch(server, "uw", "meantim"), fails=True)
    assert "LDC2009T23" in run(*fetch(server, "factbank"), fails=True)
    assert not Path("cache").exists()


@needs_shared
def test_the_pins_are_those_of_the_public_files():
    with (SHARED / "SOURCES.tsv").open(encoding="utf-8") as file:
        sources = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    for name, corpus in OPEN_CORPORA.items():
        for split, pinned in zip(SPLITS, corpus.hashes, strict=True):
            row = sources[f"jiant/{name}/{split}.jsonl"]
            address = f"{OPEN_CORPORA_URL}{corpus.folder}/{split}.jsonl"
            assert address.endswith("/{repository}/{commit}/{path}".format(**row))
            assert (pinned, corpus.licence) == (row["sha256"], row["licence"])
