"""The bundled model `en`: its name stands wherever a run does, and its answers are right."""

import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import spacy
import torch
from click.testing import CliRunner

from fact_baselines import SpanConfig, combine
from fact_baselines.models import EN
from fact_cli.cli import cli
from fact_eval import FactError, Record
from fact_train import Predictor, Run, fit
from factbank_db import load_corpus

TEXT = "Wu said that prices fell."


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "article.txt").write_text(TEXT + "\n")


@pytest.fixture(scope="module")
def en():
    return Predictor.load(EN)


def fact(*arguments, status=0):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def labels(attitudes):
    return {" > ".join(m.text for m in (*a.source, a.target)): a.label for a in attitudes}


def test_the_commands_take_the_name_and_annotate_needs_none(en):
    expected = [attitude.confidence for attitude in en.predict(TEXT)[0].attitudes]
    assert expected
    for command in (
        ("train", "predict", "en", "article.txt"),
        ("annotate", "en", "article.txt", "--records", "-"),
        ("annotate", "article.txt", "--records", "-"),
    ):
        attitudes = json.loads(fact(*command).stdout)["attitudes"]
        assert [attitude["confidence"] for attitude in attitudes] == expected


def test_spacy_combiners_and_pickles_take_the_name(en):
    expected = labels(en.predict(TEXT)[0].attitudes)
    nlp = spacy.blank("en")
    nlp.add_pipe("factuality")
    assert labels(nlp(TEXT)._.attitudes) == expected
    [combined] = combine("ensemble", ["en", "en"], inputs=[Record("1", TEXT)])
    assert labels(combined.attitudes) == expected
    copy = pickle.loads(pickle.dumps(Predictor.load("en")))
    assert labels(copy.predict(TEXT)[0].attitudes) == expected


def test_a_run_can_start_from_it(toy_corpus):
    config = SpanConfig(data=(str(toy_corpus),), init="en", epochs=1, keep_overlap=True)
    assert fit(config, "run").parents[0].name == "en"


def test_only_a_run_folder_of_that_name_wins(tmp_path, memorized_run):
    (tmp_path / "en").mkdir()
    assert Run.open("en").path == EN
    (tmp_path / "en" / "unfinished").mkdir()
    with pytest.raises(FactError, match="hides the bundled model"):
        Run.open("en")
    shutil.copytree(memorized_run, "en", dirs_exist_ok=True)
    assert Run.open("en").family == "generative"


def test_annotate_explains_a_first_argument_that_was_meant_as_a_run(tmp_path):
    assert "no run and no input" in fact("annotate", "runs/dmeo", "article.txt", status=1).stderr
    assert "Give an INPUT" in fact("annotate", "en", status=2).stderr
    (tmp_path / "begun" / "unfinished").mkdir(parents=True)
    assert "has not finished" in fact("annotate", "begun", "article.txt", status=1).stderr


def test_it_is_a_small_calibrated_run_with_a_card():
    assert sum(path.stat().st_size for path in EN.rglob("*") if path.is_file()) <= 40_000_000
    assert (EN / "README.md").is_file()
    assert {each.gold_heads for each in Run.open("en").calibrations} == {False, True}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The company closed the factory on Monday.", {"closed": "CT+"}),
        ("The company did not close the factory.", {"close": "CT-"}),
        ("The company will probably close the factory.", {"close": "PR+"}),
        ("Smith said that sales rose.", {"said": "CT+", "rose": "UU", "Smith > rose": "CT+"}),
        (
            "The minister denied that the army had crossed the river.",
            {"denied": "CT+", "crossed": "UU", "minister > crossed": "CT-"},
        ),
    ],
)
def test_its_answers_to_plain_sentences(en, text, expected):
    assert labels(en.predict(text)[0].attitudes) == expected


def test_several_cores_give_the_answers_of_one_and_keep_their_number(en):
    texts = [record.text for record in load_corpus("sample", "chains")["dev"][:120]]
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = en.predict(texts)
        torch.set_num_threads(2)
        found = en.predict(texts)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert [labels(r.attitudes) for r in found] == [labels(r.attitudes) for r in expected]
