"""The facts that every package shares: projections, scores, notes, and safe outputs."""

import ast
import errno
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

import fact_eval
from fact_eval import (
    Attitude,
    FactError,
    Mention,
    PredictionNotes,
    as_prediction,
    atomic_writer,
    check_outputs,
    convert,
    coverage_of,
    label_of,
    narrow,
    notes_of,
    reporting_full_disk,
    score_of,
)
from tests.fact_eval_tests.samples import run, saved, wu


@pytest.mark.parametrize(
    "fields,label,score",
    [
        ({"label": "PR+", "raw_label": "PS+"}, "PR+", 1),
        ({"label": "PS+"}, "PR+", 1),
        ({"label": "CT-", "raw_label": "PS+"}, "CT-", -3),
        ({"score": -0.5}, "PR-", -0.5),
        ({}, None, None),
    ],
)
def test_an_attitudes_label_and_score(fields, label, score):
    attitude = Attitude((), Mention("rose"), **fields)
    assert (label_of(attitude), score_of(attitude)) == (label, score)


def test_coverage_is_what_all_the_projections_report():
    assert coverage_of("chains", "source-target") == (False, True, False, True)
    assert coverage_of("author", "opinion") == (False, False, False, False)


def test_the_legacy_projection_pools_sources_and_never_becomes_the_authors(tmp_path):
    legacy = narrow(wu(), "legacy-2017")
    assert [attitude.label for attitude in legacy.attitudes] == ["CT+"] * 3
    with pytest.raises(FactError, match="legacy-2017"):
        convert([legacy], tmp_path / "out", to_projection="author")


def test_a_prediction_keeps_the_inputs_fields_that_are_named_like_its_own():
    post = wu(format="HTML", extra={"truncated": True, "input_truncated": 1, "quoted": "by Li"})
    predicted = as_prediction(post, (), "chains", PredictionNotes(gold_heads=True))
    assert predicted.extra == {
        "input_truncated": 1,
        "input_input_truncated": True,
        "input_quoted": "by Li",
        "input_format": "HTML",
        "gold_heads": True,
    }
    assert notes_of(replace(post, extra={"truncated": "by the feed"})) == PredictionNotes()


def test_a_new_prediction_drops_an_earlier_ones_notes():
    notes = PredictionNotes(decoding="free", truncated=True, malformed=("oops",), quoted=((0, 2),))
    earlier = as_prediction(wu(), (), "chains", notes)
    assert notes_of(earlier) == notes
    assert as_prediction(earlier, (), "chains").extra == {"quoted": [[0, 2]]}


@pytest.mark.parametrize("output", ["data/gold", "data/../data/gold", "symbolic", "hard"])
@pytest.mark.parametrize("source", ["data/gold", "symbolic", "data"])
def test_no_spelling_of_an_input_is_an_output(tmp_path, source, output):
    (tmp_path / "data").mkdir()
    gold = saved(tmp_path / "data" / "gold", [wu()])
    os.symlink(gold, tmp_path / "symbolic")
    os.link(gold, tmp_path / "hard")
    check_outputs([tmp_path / "data" / "new", "-", None], [tmp_path / source, None])
    with pytest.raises(FactError, match="also an input"):
        check_outputs([tmp_path / output], [tmp_path / source])


@pytest.mark.parametrize("name", ["store", "store-wal"])
def test_no_output_replaces_a_store(tmp_path, name):
    with closing(sqlite3.connect(tmp_path / "store")) as connection:
        connection.execute("CREATE TABLE sentences (text)")
    before = (tmp_path / "store").read_bytes()
    with pytest.raises(FactError, match="SQLite store"), atomic_writer(tmp_path / name):
        pass
    assert (tmp_path / "store").read_bytes() == before


@pytest.mark.parametrize("command", ["convert gold", "view gold --csv", "errors gold gold --sheet"])
def test_a_spreadsheet_that_would_change_needs_overwrite(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "gold", [wu()])
    arguments, sheet = [*command.split(), "sheet.csv"], tmp_path / "sheet.csv"
    assert run(*arguments).exit_code == run(*arguments).exit_code == 0
    written = sheet.read_bytes()
    sheet.write_bytes(written + b"a correction\n")
    assert "--overwrite" in run(*arguments).stderr and sheet.read_bytes() != written
    assert run(*arguments, "--overwrite").exit_code == 0 and sheet.read_bytes() == written


def test_a_label_map_is_an_input_and_two_outputs_need_two_files(tmp_path):
    gold, words = saved(tmp_path / "gold", [wu()]), saved(tmp_path / "words.json", "{}")
    assert "also an input" in run("convert", gold, words, "--label-map", words).stderr
    page = tmp_path / "page"
    assert "two outputs" in run("view", gold, "--html", page, "--csv", page).stderr


def test_a_full_disk_is_reported_through_the_error_that_hides_it():
    with (
        pytest.raises(FactError, match=r"run: .*Make room, and add --resume\."),
        reporting_full_disk("run", "add --resume"),
    ):
        raise RuntimeError("unexpected position") from OSError(errno.ENOSPC, "full")
    with pytest.raises(PermissionError), reporting_full_disk("run"):
        raise PermissionError(errno.EACCES, "denied")


def test_type_checkers_see_the_names_that_the_package_imports_on_first_use():
    tree = ast.parse(Path(fact_eval.__file__).read_text("utf-8"))
    (branch,) = [node for node in tree.body if isinstance(node, ast.If)]
    imported = {node.names[0].name: node.module for node in branch.body}
    assert imported == {name: f"fact_eval.{at}" for name, at in fact_eval._MODULE_OF.items()}
    assert "score" in dir(fact_eval)
