"""A corpus goes to a spreadsheet or a data frame and back, with its split."""

from pathlib import Path

import pandas as pd
import pytest
from datasets import Dataset, DatasetDict

from fact_eval import FactError, Record, attitude_rows, write_records
from factbank_db import find_leaks, import_corpus, load_corpus


def texts(corpus):
    return {split: [r.text for r in records] for split, records in load_corpus(corpus).items()}


def test_a_sorted_table_is_imported_as_the_same_corpus(db, run):
    run("export", "factbank", "--format", "table", "--out", "all.csv")
    frame = pd.read_csv("all.csv").sort_values("target")
    frame.to_csv("sorted.csv", sep=";", decimal=",")
    run("import", "records", "sorted.csv")
    import_corpus("table", frame, "frame")
    for split, records in load_corpus("factbank").items():
        expected = [(r.id, r.document, r.text, set(r.attitudes)) for r in records]
        for name in ("sorted", "frame"):
            read = load_corpus(name)[split]
            assert [(r.id, r.document, r.text, set(r.attitudes)) for r in read] == expected


@pytest.mark.parametrize("kind", ["table", "csv"])
def test_a_folder_of_csv_files_is_a_corpus(db, run, kind):
    run("export", "factbank", "--format", kind, "--out-dir", "folder")
    run("import", "records", "folder", "--name", "mine")
    assert texts("./folder") == texts("mine") == texts("factbank")


def test_the_papers_csv_is_never_split_anew_unasked(db, run):
    run("export", "factbank", "--format", "csv", "--out", "all.csv")
    assert "--format table" in run("import", "records", "all.csv", fails=True)
    run("import", "records", "all.csv", "--default-split", "test")
    assert texts("all")["train"] == []
    Path("two.csv").write_text("sentence,gold,split\nIt fell.,fell true,dev\nHi.,none,test\n")
    run("import", "records", "two.csv")
    assert texts("two") == {"train": [], "dev": ["It fell."], "test": ["Hi."]}


def test_a_dict_of_datasets_keeps_its_splits(db):
    rows = {split: attitude_rows(records) for split, records in load_corpus("factbank").items()}
    rows["validation"] = rows.pop("dev")
    datasets = DatasetDict({split: Dataset.from_list(each) for split, each in rows.items()})
    import_corpus("records", datasets, "mine")
    assert texts("mine") == texts("factbank")
    assert len(find_leaks({"mine": datasets})) == len(find_leaks({"mine": load_corpus("mine")})) > 0
    with pytest.raises(FactError, match="read from files"):
        import_corpus("jiant", datasets, "other")


def test_an_exported_table_is_marked_as_utf_8_for_excel(run):
    write_records([Record("a", "Café", extra={"split": "test"})], "one.jsonl")
    run("import", "records", "one.jsonl")
    run("export", "one", "--format", "table", "--out", "one.csv")
    assert Path("one.csv").read_bytes().startswith(b'\xef\xbb\xbf"id"')
