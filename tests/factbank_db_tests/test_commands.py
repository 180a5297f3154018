import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from factbank_db import leak_key, load_corpus
from tests.factbank_db_tests.examples import JIANT, TEXT, flat, write


def test_help_imports_nothing_heavy():
    code = "import sys, factbank_db.cli; print(*{'numpy', 'pooch', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_an_exported_folder_loads_as_the_corpus_does(db, run):
    run("export", "factbank", "--out-dir", "out")
    assert load_corpus("out") == load_corpus("factbank")


def test_one_split_can_be_exported(db, run):
    lines = run("export", "factbank", "--split", "test").splitlines()
    assert [json.loads(line)["id"] for line in lines] == [
        r.id for r in load_corpus("factbank")["test"]
    ]


def scores(name):
    return [
        (a.target.text, a.score)
        for r in flat(load_corpus(name, "author")).values()
        for a in r.attitudes
    ]


def test_jiant_and_conll_hold_the_authors_scores(db, run):
    run("export", "factbank", "--format", "jiant", "--out-dir", "jiant")
    run("export", "factbank", "--format", "conll", "--out-dir", "conll")
    assert scores("jiant") == scores("factbank")
    splits = load_corpus("conll").values()
    found = [(a.target.text, a.score) for part in splits for r in part for a in r.attitudes]
    assert sorted(found) == sorted((w, s) for text, s in scores("factbank") for w in text.split())


def test_a_format_that_would_lose_the_sources_is_refused(db, run):
    arguments = "--format", "jiant", "--projection", "chains", "--out", "lossy.jsonl"
    assert "only the author's" in run("export", "factbank", *arguments, fails=True)
    assert not Path("lossy.jsonl").exists()


@pytest.mark.parametrize(
    ("projection", "output_format", "expected"),
    [
        ("source-target", "tuple", "(Ngata, retire, false)"),
        ("source-target", "attribute-value", "(source = Ngata, target = retire, false)"),
        ("author-triplets", "tuple", "(AUTHOR, sold, true); (AUTHOR, said, true); (AUTHOR, ret"),
        ("author", "inline", "Ngata [sold | true] the mill"),
    ],
)
def test_the_authors_csv_comes_in_any_output_format(run, projection, output_format, expected):
    run("import", "text", write("mine.txt", TEXT))
    arguments = "--format", "csv", "--projection", projection, "--output-format", output_format
    row = next(csv.DictReader(io.StringIO(run("export", "mine", *arguments))))
    assert row["input_text"].endswith(": Ngata sold the mill and said she would not retire.")
    assert row["target_text"].startswith(expected)


def test_no_output_overwrites_the_store(db, run):
    assert "SQLite store" in run("export", "factbank", "--out", db, fails=True)
    assert "SQLite store" in run("split", "factbank", "--save-manifest", db, fails=True)


def test_stats_counts_sentences_sources_and_labels(run):
    run("import", "text", write("mine.txt", TEXT))
    stats = json.loads(run("stats", "mine", "--json"))
    assert [stats[size] for size in ("documents", "sentences", "targets")] == [2, 4, 8]
    assert stats["words_per_sentence"] == 34 / 4
    assert stats["with_nested_source"] == {"sentences": 3, "share": 0.75}
    assert stats["with_chain_of_two"]["sentences"] == stats["with_no_event"]["sentences"] == 1
    assert stats["labels"]["nested"] == {"CT+": 1, "PR+": 1, "UU": 1, "PR-": 1, "CT-": 1}
    assert stats["unplaced_sources"] == {"GEN": 1, "DUMMY": 0}
    assert "75.0%" in run("stats", "mine")


def test_the_notes_of_an_import_are_kept(db, run):
    assert "fb_source.txt, line 65" in run("stats", "factbank", "--notes")


def test_a_leak_key_ignores_tokenization():
    assert leak_key("He didn't go (Muñoz).") == "hedidntgomuñoz"
    assert leak_key("he did n't go -LRB- Mun\u0303oz -RRB- .") == "hedidntgomuñoz"


def test_check_finds_a_sentence_in_two_corpora(run):
    run("import", "text", write("mine.txt", "== a test\nAna left.\n* * *\n== b train\n. . .\n"))
    run("import", "jiant", write("uw/train.jsonl", JIANT).parent)
    (leak,) = json.loads(run("check", "--json"))["leaks"]
    assert leak == {
        "first": ["mine", "test"],
        "second": ["uw", "train"],
        "sentences": [{"text": "Ana left.", "first_ids": ["a:1"], "second_ids": ["train:0"]}],
    }
    assert "leaks" in run("check", "--strict", fails=True)


def test_bad_input_leaves_no_store(run):
    error = run("import", "text", write("mine.txt", TEXT + "  lost CT+\n"), fails=True)
    assert "mine.txt, line 21: 'lost' is not in the sentence" in error
    assert not Path("facts.db").exists()


@pytest.mark.parametrize("where", [("--out-dir", "mine"), ("--out", "mine/train.jsonl")])
def test_an_export_never_replaces_the_files_that_it_reads(db, run, where):
    run("export", "factbank", "--out-dir", "mine")
    assert "would be lost" in run("export", "mine", "--projection", "author", *where, fails=True)
    assert load_corpus("mine") == load_corpus("factbank")


def test_records_without_attitudes_are_not_read_as_having_no_events(run):
    Path("mine").mkdir()
    write("mine/train.jsonl", '{"id": "1", "text": "Wu left.", "labels": ["CT+"]}\n')
    for command in (("import", "records"), ("stats",)):
        assert 'line 1: This gold has no "attitudes"' in run(*command, "mine", fails=True)


def test_a_split_field_is_the_corpus_own_split(run):
    rows = [{"id": name, "text": name, "attitudes": [], "split": "Test"} for name in "abc"]
    write("mine.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    run("import", "records", "mine.jsonl")
    assert [(r.id, r.extra) for r in load_corpus("mine")["test"]] == [(n, {}) for n in "abc"]
