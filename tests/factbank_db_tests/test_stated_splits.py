"""A split that the files state is kept, and every file of a folder is read or named."""

import json
from pathlib import Path

import pytest

from fact_eval import FactError
from factbank_db import load_corpus, open_corpus
from tests.factbank_db_tests.examples import GATE, write


def rows(path, *splits, field="split"):
    """Write one sentence for each of `splits`. Its text names its file and its number."""
    lines = []
    for number, split in enumerate(splits):
        row = {"text": f"{Path(path).stem} {number}", "attitudes": []}
        lines.append(json.dumps(row if split is None else row | {field: split}) + "\n")
    return write(path, "".join(lines))


def splits_of(corpus):
    return {entry.record.text: entry.split for entry in open_corpus(corpus).entries}


@pytest.mark.parametrize(
    "names",
    [
        ("trainset", "devset", "testset"),
        ("Training", "validation", "testing"),
        ("newsTrain", "newsVal", "newsTest"),
        ("train_data", "dev-2", "uw.TEST"),
        ("train/a", "valid/b", "test/train-crash"),
    ],
)
def test_the_names_of_files_and_folders_state_the_split(run, names):
    for name in names:
        rows(f"news/{name}.jsonl", None)
    run("import", "records", "news")
    expected = [f"{Path(name).name} 0" for name in names]
    assert splits_of("news") == dict(zip(expected, ["train", "dev", "test"], strict=True))


@pytest.mark.parametrize("name", ["all", "train_all", "train_and_test", "eval"])
def test_lines_that_state_several_splits_go_before_a_word_in_the_files_name(run, name):
    path = rows(f"{name}.jsonl", "Train", " validation", "test_set", field="Split")
    run("import", "records", path, "--name", "mine")
    assert list(splits_of("mine").values()) == ["train", "dev", "test"]


@pytest.mark.parametrize(
    ("files", "named", "option", "expected"),
    [
        ({"a": ["train", "heldout"]}, "'heldout'", "--split-name heldout=test", ["train", "test"]),
        ({"a": [0, 2]}, "'0'", "--split-name 0=train --split-name 2=dev", ["train", "dev"]),
        ({"a": ["test", None]}, "1 of the 2", "--default-split train", ["test", "train"]),
        ({"eval": [None], "train": [None]}, "eval", "--split-name eval=dev", ["train", "dev"]),
        ({"holdout": [None]}, "holdout", "--split-name holdout=test", ["test"]),
        ({"test": [None], "x": [None]}, "x.jsonl", "--skip x.jsonl", ["test"]),
        ({"dev": [None], "dev_2": [None]}, "dev_2", "--split-name dev_2=dev", ["dev", "dev"]),
        (
            {"mytest": [None], "mytrain": [None]},
            "mytest",
            "--split-name mytest=test --split-name mytrain=train",
            ["test", "train"],
        ),
    ],
)
def test_an_unclear_split_is_refused_until_an_option_settles_it(
    run, files, named, option, expected
):
    for name, splits in files.items():
        rows(f"news/{name}.jsonl", *splits)
    error = run("import", "records", "news", fails=True)
    assert named in error
    assert option.split()[0] in error
    run("import", "records", "news", *option.split())
    assert list(splits_of("news").values()) == expected


def test_a_split_in_another_field_is_not_overlooked(run):
    path = rows("a.jsonl", {"part": "dev"}, {"part": "test"}, field="meta")
    assert "--split-field meta.part" in run("import", "records", path, fails=True)
    assert "No line has" in run("import", "records", path, "--split-field", "part", fails=True)
    run("import", "records", path, "--split-field", "meta.part")
    assert list(splits_of("a").values()) == ["dev", "test"]


def test_a_file_whose_name_and_lines_disagree_is_read_only_to_be_split_anew(run):
    path = rows("news/test.jsonl", "train", "train", "train")
    assert "its lines say train" in run("import", "records", path, fails=True)
    assert "its lines say train" in run("stats", "./news", fails=True)
    run("import", "records", path, "--name", "mine", "--split-by", "article")
    assert set(splits_of("mine").values()) == {"train", "dev", "test"}


def test_the_name_of_a_document_is_no_split(run):
    write("lu/nuclear-test.xml", GATE)
    run("import", "gate", "lu")
    assert set(splits_of("lu").values()) == {"train"}


def test_a_field_such_as_doc_id_names_the_article(run):
    run("import", "records", rows("a.jsonl", *"xxyyzz", field="Doc_ID"))
    for records in load_corpus("a").values():
        assert len(records) == 2
        assert records[0].document == records[1].document == records[0].extra["Doc_ID"]


@pytest.mark.parametrize("other", ["train.jsonl.gz", "more/extra.csv", "notes.txt"])
def test_a_file_that_cannot_be_read_stops_the_import_until_it_is_skipped(run, other):
    rows("news/test.jsonl", None)
    write("news/README.md", "About this corpus.")
    write("news/.DS_Store", b"\0")
    write(f"news/{other}", "x")
    assert Path(other).name in run("import", "records", "news", fails=True)
    printed = run("import", "records", "news", "--skip", Path(other).parts[0])
    assert Path(other).name in printed
    assert "README.md" in printed
    run("import", "records", "news", "--skip", f"./news/{other}", "--replace")


@pytest.mark.parametrize(
    "other", ["train_2.jsonl", "eval.jsonl", "dev.jsonl.gz", "train.csv", "test/a.jsonl"]
)
def test_a_folder_used_as_a_corpus_leaves_out_no_sentences(other):
    rows("news/train.jsonl", None)
    for harmless in ("README.txt", "split.json", "train.log", "runs/test.jsonl"):
        write(f"news/{harmless}", "x")
    assert splits_of("news") == {"train 0": "train"}
    rows(f"news/{other}", None)
    with pytest.raises(FactError, match=Path(other).parts[0]):
        load_corpus("news")
