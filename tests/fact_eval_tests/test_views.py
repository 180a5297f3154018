"""The terminal view, the spreadsheet, and the words that say which system leads."""

import csv
import io
import subprocess
import sys

import pytest

from fact_eval import (
    Attitude,
    FactError,
    Mention,
    PredictionNotes,
    Record,
    compare,
    views,
    with_notes,
)
from fact_eval.views.comparisons import verdict
from tests.fact_eval_tests.samples import record, wu

GOLD = [wu(), record("It never rained.", ("rained", "CT-"), id="2")]


def test_the_terminal_view_needs_no_colour():
    assert views.terminal_view(wu(), color=False).splitlines()[1:] == [
        "  Author  sold    CT+ certainly true",
        "          said    CT+ certainly true",
        "          double  UU  unknown",
        "  Wu      double  CT+ certainly true",
    ]
    assert "\x1b[32m" in views.terminal_view(wu())


def test_a_sentence_cannot_steer_the_terminal():
    view = views.terminal_view(record("a\x1b]0;title\x07 \x9b rose", ("rose", 2.0)))
    assert not any(code in view for code in ("\x1b]", "\x07", "\x9b")) and "score +2.0" in view


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t", " ="])
def test_a_sentence_is_no_formula_but_a_score_is_a_number(start):
    stream = io.StringIO()
    views.write_annotation_csv(
        [record(f"{start}SUM(A1) fell", ("fell", -2.0)), record("Hi")], stream
    )
    row, empty = csv.DictReader(io.StringIO(stream.getvalue()))
    assert (row["text"], row["label"], row["score"]) == (f"'{start}SUM(A1) fell", "PR-", "-2.0")
    assert (empty["text"], empty["target"]) == ("Hi", "")


def test_a_spreadsheet_that_was_corrected_is_replaced_only_with_overwrite(tmp_path):
    sheet, page = tmp_path / "sheet.csv", tmp_path / "page.html"
    sheet.write_text("corrected by hand")
    with pytest.raises(FactError, match="--overwrite"):
        views.write_views(iter(GOLD), str(page), str(sheet))
    assert sheet.read_text() == "corrected by hand" and page.exists()
    views.write_views(iter(GOLD), None, str(sheet), overwrite=True)
    assert "rained" in sheet.read_text(encoding="utf-8")


def test_the_terminal_view_imports_neither_jinja_nor_numpy():
    code = "import sys, fact_eval.views; sys.exit(bool({'jinja2', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_refused_sentence_is_marked_in_the_terminal_and_the_spreadsheet():
    reason = "It is <i>too long."
    refused = with_notes(record("Fares rose."), PredictionNotes(refusal=reason))
    assert views.terminal_view(refused, color=False) == f"Fares rose.\n  Not labelled: {reason}"
    stream = io.StringIO()
    views.write_annotation_csv([refused, record("Hi")], stream)
    assert [row["refusal"] for row in csv.DictReader(io.StringIO(stream.getvalue()))] == [
        reason,
        "",
    ]


def test_the_terminal_view_names_the_speaker_and_shows_the_phrase():
    shut = Mention("shut", 22, 26, phrase=(8, 26))
    chains = [
        (Mention("He", 0, 2, speaker="Li Wu"),),
        (Mention("DUMMY", speaker="Ana\x1b Ruiz"),),
        (Mention("GEN"),),
    ]
    attitudes = [Attitude(chain, shut, "CT+") for chain in chains]
    sentence = Record("1", "He said the mill will shut.", tuple(attitudes))
    lines = views.terminal_view(sentence, color=False).splitlines()
    assert lines[1::2] == [
        "  Li Wu (He)               shut  CT+ certainly true",
        "  Ana  Ruiz (DUMMY)        shut  CT+ certainly true",
        "  people in general (GEN)  shut  CT+ certainly true",
    ]
    assert [line.strip() for line in lines[2::2]] == ["“the mill will shut”"] * 3


def verdict_on(systems, metrics=(), sentences=30, **options):
    """Each system is the number of sentences that it has right."""

    def run(right):
        scores = [3.0] * right + [-3.0] * (sentences - right)
        return [record("It rose.", ("rose", score), id=str(n)) for n, score in enumerate(scores)]

    runs = {name: run(right) for name, right in systems.items()}
    return verdict(compare(run(sentences), runs, metrics or ["author"], resamples=2000, **options))


def test_the_verdict_says_which_system_leads_and_whether_that_is_significant():
    assert verdict_on({"a": 6, "b": 30}) == (
        "“b” leads on author F1, with 1.000 against 0.200 for “a”. "
        "Its lead over “a” (p < 0.001) is significant."
    )
    assert verdict_on({"a": 30, "b": 29}).endswith("“b” (p = 1.000) is not significant.")
    assert verdict_on({"a": 6, "b": 30}, ["mae"]).startswith("“b” leads on MAE, with 0.000")


def test_the_verdict_claims_no_lead_that_is_not_there():
    assert (
        verdict_on({"a": 9, "b": 9})
        == "“a” and “b” are level in the lead on author F1, with 0.300."
    )
    assert "lead" not in verdict_on({"a": 9})
    three = {"a": 6, "b": 30, "c": 15}
    assert "over “c” was not tested" in verdict_on(three)
    assert "not tested" not in verdict_on(three, all_pairs=True)
