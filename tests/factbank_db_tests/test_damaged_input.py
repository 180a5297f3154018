"""Whatever the damage, a reader gives a sound corpus or a one-line error."""

import random
import shutil

import pytest

from fact_eval.problems import FactError
from factbank_db import (
    SplitRule,
    check_corpora,
    load_corpus,
    open_corpus,
    read_corpus,
    save_manifest,
)
from factbank_db.checks import corpus_problems
from factbank_db.readers.factbank.tables import TABLE_FILES
from tests.factbank_db_tests import examples
from tests.factbank_db_tests.examples import write

INSERTS = [bytes([byte]) for byte in b"\n \0\xff\\'\"#;>=@_()<&[]-09"] + [b"|||", b"99999", b"=="]


def damaged(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 3, 40])
        elsewhere = rng.randrange(len(content) + 1)
        insert = rng.choice([b"", rng.choice(INSERTS), content[elsewhere : elsewhere + 30]])
        content = content[:start] + insert + content[end:]
    return content


def outcomes(path, attempt, tries):
    """What `attempt` gives for each damaged copy of the file, or None where it is refused."""
    rng, content = random.Random(0), path.read_bytes()
    for _ in range(tries):
        path.write_bytes(damaged(content, rng))
        try:
            yield attempt()
        except FactError as error:
            assert "\n" not in str(error)
            yield None


@pytest.mark.parametrize(
    ("corpus_format", "name"),
    [
        ("text", "doc.txt"),
        ("gate", "doc.xml"),
        ("ldccb", "post.xml"),
        ("ldccb", "post.txt"),
        ("mpqa", "doc.json"),
        ("umr", "doc.umr"),
        ("modal-dependency", "doc.txt"),
        ("maven-fact", "doc.jsonl"),
        ("brat", "marked.ann"),
    ],
)
def test_a_damaged_file_is_read_soundly_or_refused(corpus_format, name):
    write("post.txt", examples.LDCCB_SOURCE)
    write("marked.txt", examples.BRAT_TEXT)
    content = getattr(examples, corpus_format.upper().replace("-", "_"))
    path = write(name.replace("post.txt", "post.xml"), content)
    found = outcomes(path.with_name(name), lambda: read_corpus(corpus_format, path), 300)
    corpora = list(filter(None, found))
    assert corpora
    assert [problem for corpus in corpora for problem in corpus_problems(corpus)] == []


@pytest.mark.parametrize("table", TABLE_FILES)
def test_no_damaged_row_stops_a_factbank_import(release, table):
    for corpus in outcomes(release / table, lambda: read_corpus("factbank", release), 50):
        assert list(corpus_problems(corpus)) == []
        assert corpus.file_counts["label rows skipped"] == 0 or len(corpus.notes) > 1


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_damaged_archive_is_refused_in_one_line(release, tmp_path, kind):
    archive = tmp_path / shutil.make_archive("archive", kind, release)
    assert None in list(outcomes(archive, lambda: read_corpus("factbank", archive), 40))


def test_a_damaged_manifest_is_refused_in_one_line(db, tmp_path):
    corpus, path = open_corpus("factbank"), tmp_path / "split.json"
    save_manifest(corpus, path)
    assert None in list(outcomes(path, lambda: SplitRule(manifest=path).apply(corpus), 200))


def test_a_damaged_store_is_refused_in_one_line(db):
    assert None in list(outcomes(db, lambda: (check_corpora(), load_corpus("factbank")), 60))
