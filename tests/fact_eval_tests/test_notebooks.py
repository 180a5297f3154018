"""What a notebook holds goes into every function, and the results show there as tables."""

import copy
import json
import pickle
import subprocess
import sys

import pandas as pd
import pytest
from datasets import Dataset, DatasetDict

from fact_eval import (
    FactError,
    Record,
    attitude_rows,
    compare,
    convert,
    differences,
    errors,
    read_records,
    record_to_json,
    score,
    write_records,
)
from fact_eval.views import annotation_page
from tests.fact_eval_tests.test_attitude_table import RECORDS

GOLD = [RECORDS[0], Record("b", "Hi <b>$5</b>", document="d")]
LINES = [json.loads(record_to_json(record)) for record in GOLD]
HOLDERS = {
    "rows": lambda: attitude_rows(GOLD),
    "frame": lambda: pd.DataFrame(attitude_rows(GOLD)),
    "frame by id": lambda: pd.DataFrame(attitude_rows(GOLD)).set_index("id").iloc[::-1],
    "nullable frame": lambda: pd.DataFrame(attitude_rows(GOLD)).convert_dtypes(),
    "dicts with NaN": lambda: pd.DataFrame(attitude_rows(GOLD)).to_dict("records"),
    "columns": lambda: pd.DataFrame(attitude_rows(GOLD)).to_dict("list"),
    "frame of lines": lambda: pd.DataFrame(LINES),
    "frame of records": lambda: pd.DataFrame(GOLD),
    "dataset": lambda: Dataset.from_list(attitude_rows(GOLD)),
    "dataset for numpy": lambda: Dataset.from_list(attitude_rows(GOLD)).with_format("numpy"),
    "dataset of lines": lambda: Dataset.from_list(LINES),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_function_takes_what_a_notebook_holds(holder, tmp_path):
    held = HOLDERS[holder]()
    assert [record.attitudes for record in read_records(held)] == [r.attitudes for r in GOLD]
    expected = score(GOLD, GOLD, match="span")
    assert score(held, GOLD, match="span") == score(GOLD, held, match="span") == expected
    assert errors(held, held)["items"] == differences(held, held, GOLD)["items"] == []
    comparison = compare(held, {"one": held, "two": [held, held]}, resamples=10)
    assert [len(system["runs"]) for system in comparison["systems"]] == [1, 2]
    write_records(held, tmp_path / "a.jsonl")
    convert(held, tmp_path / "a.csv", "table")
    assert score(tmp_path / "a.jsonl", tmp_path / "a.csv", match="span") == expected
    assert "Li Wu" in annotation_page(held)


def test_the_table_survives_the_files_of_pandas(tmp_path):
    write_records(RECORDS, tmp_path / "a.csv")
    frame = pd.read_csv(tmp_path / "a.csv")
    frame.to_csv(tmp_path / "b.csv")
    frame.to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    for source in (frame, tmp_path / "b.csv", tmp_path / "b.jsonl"):
        assert read_records(source) == RECORDS
    assert read_records(Dataset.from_list(attitude_rows(RECORDS))) == RECORDS


def test_a_data_frame_has_useful_columns():
    frame = pd.DataFrame(attitude_rows(GOLD))
    assert frame.groupby("speaker").size().to_dict() == {"AUTHOR": 3, "GEN": 1, "Li Wu": 2}
    assert frame.loc[frame.source == "Wu", ["target_phrase", "score", "year"]].values.tolist() == [
        ["he rose", 1.0, 2020]
    ]


def test_a_data_frame_may_have_the_columns_of_the_papers_csv():
    frame = pd.DataFrame({"sentence": ["It fell."], "gold": ["fell true"], "pred": ["fell false"]})
    assert score(frame)["full"]["f1"] == 0 and score(frame, field="gold")["full"]["f1"] == 1


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.conll"])
def test_records_are_read_from_each_kind_of_file_that_is_written(tmp_path, name):
    record = read_records({"text": "It fell .", "attitudes": [{"target": "fell", "label": "CT-"}]})
    write_records(record, tmp_path / name)
    assert score(record, read_records(tmp_path / name))["author"]["f1"] == 1


@pytest.mark.parametrize(
    "value",
    [
        None,
        7,
        b"gold.jsonl",
        [1],
        [LINES[0], "two"],
        {"test": GOLD},
        {"text": ["a"], "id": [1, 2]},
        pd.DataFrame({"a": [1]}),
        pd.DataFrame([["a", "b"]], columns=["text", "text"]),
        pd.DataFrame({"text": ["It fell."], "target": ["fell"], "label": ["CT+"]}),
        DatasetDict(test=Dataset.from_list(LINES)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_raises_a_fact_error(value):
    for call in (read_records, attitude_rows, lambda gold: score(gold, GOLD)):
        with pytest.raises(FactError):
            call(value)
    with pytest.raises(FactError):
        compare(GOLD, {"mine": value})


def test_results_show_as_tables_and_stay_plain():
    wrong = [Record(record.id, record.text, output="<b> true", format="chain") for record in GOLD]
    dicts = [score(GOLD, wrong), compare(GOLD, {"<b>": wrong}, resamples=10), errors(GOLD, wrong)]
    dicts.append(differences(GOLD, GOLD, wrong))
    lists = [read_records(GOLD), read_records(GOLD)[1:], attitude_rows(GOLD)]
    for result in [*dicts, *lists, GOLD[1]]:
        assert "<table>" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert all("&lt;b&gt;" in result._repr_html_() for result in [*dicts[1:], *lists])
    assert "Wu &gt; he" in GOLD[0]._repr_html_()
    for result in dicts:
        assert json.loads(json.dumps(result)) == result
        assert type(pickle.loads(pickle.dumps(result))) is dict
    assert lists[0] == GOLD and type(copy.deepcopy(lists[0])) is list


def test_a_long_list_shows_only_its_start():
    html = read_records([Record(str(number), "Hi") for number in range(500)])._repr_html_()
    assert html.count("<tr>") == 41 and "500 sentences" in html


def test_neither_pandas_nor_datasets_is_imported():
    code = (
        "import sys, fact_eval; fact_eval.attitude_rows({'text': 'Hi'});"
        "sys.exit(bool({'pandas', 'datasets', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
