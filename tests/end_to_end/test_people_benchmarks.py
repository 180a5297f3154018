"""The scorers for data that people labelled, and the corrections that the recipe for `en` makes."""

import json
import subprocess
import sys
from importlib import import_module

import pytest

from fact_eval import Attitude, Mention, Record, mention_at, write_records
from tests.support import ROOT

TEXT = "Li Wu said prices rose. Dray recalled the flood."


def mention(word, text=TEXT):
    return mention_at(text, text.index(word), text.index(word) + len(word))


def run_tool(name, *arguments):
    command = [sys.executable, ROOT / "tools" / "benchmarks" / name, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def marked(tmp_path):
    """PolNeAR's layout with one article, converted."""
    dev = tmp_path / "data" / "dev"
    (dev / "text").mkdir(parents=True)
    (dev / "attributions").mkdir()
    (dev / "text" / "gazette_1.txt").write_text(TEXT)
    (dev / "attributions" / "gazette_1_abcd.ann").write_text(
        "T1\tSource 0 5\tLi Wu\nT2\tCue 6 10\tsaid\nT3\tContent 11 22\tprices rose\n"
        "T4\tSource 24 28\tDray\nT5\tCue 29 37\trecalled\nT6\tContent 38 47\tthe flood\n"
        "E1\tAttribution:T9 Source:T1 Cue:T2 Content:T3\n"
        "E2\tAttribution:T8 Source:T4 Cue:T5 Content:T6\n"
    )
    run_tool("polnear.py", tmp_path / "data", tmp_path / "out")
    return tmp_path / "out" / "dev.jsonl"


@pytest.fixture
def one_of_two_found(tmp_path):
    source = Mention("Wu", 3, 5, speaker="Li Wu", phrase=(0, 5))
    attitude = Attitude((source,), mention("rose"), "CT+")
    place = {"document_start": 0, "document_end": 23}
    path = tmp_path / "predicted.jsonl"
    write_records([Record("1", TEXT[:23], (attitude,), "gazette_1", extra=place)], path)
    return path


def test_finding_one_of_two_attributions_is_half_the_recall(marked, one_of_two_found):
    _header, row, *_ = run_tool("attribution_score.py", marked, one_of_two_found).splitlines()
    assert row.split() == ["all", "2", "1", "0", "100.0", "50.0", "66.7", "100.0"]


def test_a_mention_without_a_phrase_stands_for_itself(marked, one_of_two_found, tmp_path):
    speakers = tmp_path / "speakers.jsonl"
    named = [{"source": [0, 5], "surname": "Wu", "by": "name"}]
    speakers.write_text(json.dumps({"id": "gazette_1", "speakers": named}))
    shown = run_tool("speaker_score.py", marked, one_of_two_found, "--speakers", speakers)
    assert shown.splitlines()[1].split() == ["all", "1", "100.0", "0.0"]
    assert "source F1 100.0, claim F1 66.7" in shown


def test_a_system_that_never_finds_a_belief_is_at_chance(tmp_path):
    rows = ["antecedent_verb\tantecedent_frame\tantecedent_text\tconsequent_verb\ttarget\tresponse"]
    rows.append("know\tthat S\tA knew that C happened\tbelieve\tsubject\t1.0")
    rows.append("know\tthat S\tA didn't know that C happened\tbelieve\tsubject\t0.1")
    (tmp_path / "mega.tsv").write_text("\n".join(rows))
    run_tool("megabelief.py", "convert", tmp_path / "mega.tsv", tmp_path / "out")
    [gold] = (tmp_path / "out").iterdir()
    silent = [json.loads(line) | {"attitudes": []} for line in gold.read_text().splitlines()]
    (tmp_path / "silent.jsonl").write_text("\n".join(map(json.dumps, silent)))
    shown = run_tool("megabelief.py", "score", gold, tmp_path / "silent.jsonl")
    assert "balanced accuracy 50.0" in shown
    assert "one rater 100.0" in shown


@pytest.mark.parametrize(("times_found", "is_added"), [(2, True), (0, False)])
def test_a_missed_source_is_added_only_for_a_cue_that_the_teacher_knows(
    monkeypatch, times_found, is_added
):
    for folder in ("benchmarks", "distillation"):
        monkeypatch.syspath_prepend(ROOT / "tools" / folder)
    corrections, polnear = import_module("corrections"), import_module("polnear")
    people = [polnear.Attribution([(0, 5)], [(6, 10)], [(11, 22)])]
    authors = Attitude((), mention("rose"), "CT+")
    found = Record("1", TEXT, (authors, Attitude((mention("Wu"),), mention("rose"), "CT+")))
    missed = Record("2", TEXT, (authors,))
    records = [found] * times_found + [missed] * (3 - times_found)
    *_, last = corrections.correct_sources([corrections.TaughtSentence(r, people) for r in records])
    unlabelled = (Attitude((), mention("rose")), Attitude((mention("Wu"),), mention("rose")))
    assert last.attitudes == (unlabelled if is_added else (authors,))
