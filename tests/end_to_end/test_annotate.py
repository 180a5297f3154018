"""`fact annotate`, on tiny real models."""

import csv

import pytest
from click.testing import CliRunner

from fact_baselines.config import SpanConfig
from fact_cli.cli import cli
from fact_eval import notes_of, read_records
from fact_train import fit
from tests.toy import by_heart


@pytest.fixture
def annotate(memorized_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "news.txt").write_text("Okafor sold the yard. Wu said prices\nwill rise.\n")

    def annotate(*arguments, run=memorized_run, status=0, input=None):
        words = ["annotate", str(run), *arguments]
        result = CliRunner().invoke(cli, words, input=input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return annotate


def test_the_terminal_shows_each_sources_view(annotate):
    result = annotate("news.txt")
    assert ["Wu", "rise", "CT+"] in [line.split()[:3] for line in result.stdout.splitlines()]


def test_records_a_spreadsheet_and_a_page_come_from_one_pass(annotate, tmp_path):
    annotate("news.txt", "--records", "a.jsonl", "--csv", "a.csv", "--html", "a.html")
    assert [len(record.attitudes) for record in read_records("a.jsonl")] == [1, 3]
    with open("a.csv", encoding="utf-8-sig", newline="") as sheet:
        targets = [row["target"] for row in csv.DictReader(sheet)]
    assert targets == ["sold", "said", "rise", "rise"]
    assert "Okafor" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_the_report_by_speaker_joins_documents(annotate, tmp_path):
    (tmp_path / "more.txt").write_text("Wu said prices will rise.")
    report = annotate("news.txt", "more.txt", "--by-speaker", "--as", "documents").stdout
    assert "Wu: 2 certainly true" in report and "prices will [rise]  (more.txt:1)" in report
    sheet = annotate("news.txt", "--by-speaker", "--csv", "-").stdout
    rows = [(row["speaker"], row["claim"]) for row in csv.DictReader(sheet.splitlines())]
    assert rows == [("Wu", "prices will [rise]")]


def test_a_users_text_stays_text(annotate):
    text = "=1+1 <script>alert(1)</script>"
    assert "<script>alert" not in annotate("-", "--html", "-", input=text).stdout
    assert "\"'=1+1" in annotate("-", "--csv", "-", input=text).stdout


def test_no_file_is_replaced_unasked(annotate, tmp_path):
    (tmp_path / "a.html").write_text("mine")
    assert "--overwrite" in annotate("news.txt", "--html", "a.html", status=1).stderr
    assert "an input" in annotate("news.txt", "--csv", "news.txt", "--overwrite", status=1).stderr
    assert (tmp_path / "a.html").read_text() == "mine"
    annotate("news.txt", "--csv", "a.html", "--overwrite")
    assert "Okafor" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_a_refused_sentence_is_named(annotate):
    result = annotate("-", input="The yard.\nRain" + " rain" * 600 + ".\n", status=1)
    assert "The yard." in result.stdout and "stdin:2" in result.stderr
    assert "and have no labels" in result.stderr


def test_a_refused_sentence_keeps_its_place_in_the_view(annotate):
    text = "The yard.\nRain" + " rain" * 600 + ".\nThe yard.\n"
    annotate("-", "--records", "a.jsonl", "--batch-size", "1", input=text, status=1)
    assert [bool(notes_of(r).refusal) for r in read_records("a.jsonl")] == [False, True, False]


def test_a_run_of_two_tasks_shows_both(annotate, tiny_t5_model, toy_corpus, tmp_path):
    data = f"{toy_corpus}:source-target", f"{toy_corpus}:author-triplets"
    config = by_heart(tiny_t5_model, *data, weight=(1.0, 1.0), max_tokens=32)
    annotate("news.txt", "--records", "a.jsonl", run=fit(config, tmp_path / "run").path)
    assert {record.projection for record in read_records("a.jsonl")} == {"chains"}


@pytest.fixture
def span_run(tiny_encoder, toy_corpus, tmp_path):
    def span_run(head, **settings):
        data = (f"{toy_corpus}:author",)
        config = SpanConfig(
            model=str(tiny_encoder), data=data, head=head, epochs=1, keep_overlap=True, **settings
        )
        return fit(config, tmp_path / head).path

    return span_run


def test_an_author_only_tagger_does_not_commit_the_author_to_a_quotation(annotate, span_run):
    run = span_run("tagger", weight=(40.0,), batch_size=7, learning_rate=2e-3)
    text = 'Okafor sold the yard. "The yard. Okafor sold the yard. The yard."'
    annotate("-", "--records", "a.jsonl", input=text, run=run)
    own, _, quoted, _ = read_records("a.jsonl")
    assert [(a.target.text, a.label) for a in own.attitudes] == [("sold", "CT+")]
    assert {a.label for a in quoted.attitudes} == {"UU"}


def test_a_head_that_finds_no_targets_refuses_plain_text(annotate, span_run):
    result = annotate("news.txt", run=span_run("regression"), status=1)
    assert "only labels given targets" in result.stderr
