"""Errors by kind, the confusion matrix, and where two systems differ."""

import csv
import io

import pytest
from pytest import approx

from fact_eval import differences, errors, score
from fact_eval.error_analysis import write_error_sheet
from tests.fact_eval_tests.samples import WU, noisy, output, random_gold, record, wu


def test_each_kind_of_miss_is_told_apart():
    gold = record(WU, ("sold", "CT+"), ("said", "CT+"), ("money", "UU"), ("Wu", "double", "CT+"))
    result = errors([gold], [output("sold likely, houses true, said false, double he true, x")])
    assert [(item["target"], item["kind"], item["predicted"]) for item in result["items"]] == [
        ("sold", "wrong_strength", "PR+"),
        ("houses", "spurious_target", "CT+"),
        ("said", "wrong_polarity", "CT-"),
        ("double", "wrong_source", "CT+ by he"),
        ("money", "missed_target", "none"),
        (None, "malformed", "x"),
    ]
    assert set(result["kinds"].values()) == {1}
    assert result["confusion"]["CT+"] == {
        "CT+": 0,
        "PR+": 1,
        "UU": 0,
        "PR-": 0,
        "CT-": 1,
        "none": 1,
    }


@pytest.mark.parametrize("match", ["words", "span"])
@pytest.mark.parametrize("seed", range(3))
def test_errors_account_for_every_attitude_that_score_counts(seed, match):
    gold = random_gold(seed)
    predicted = noisy(gold, seed)
    result, scores = errors(gold, predicted, match=match), score(gold, predicted, match=match)
    matrix, counts = result["confusion"], scores["counts"]
    assert result["correct"] == approx(scores["full"]["recall"] * counts["gold"])
    assert (
        sum(sum(row.values()) for name, row in matrix.items() if name != "none") == counts["gold"]
    )
    assert len(result["items"]) == sum(result["kinds"].values())


def test_a_system_is_not_blamed_for_what_it_was_not_asked():
    assert errors([wu()], [output("(Wu, double, true)")])["items"] == []


def test_differences_say_which_system_is_right():
    first = [output("sold true, said false, double false Wu false, money true")]
    second = [output("sold false, said true, double likely Wu false")]
    result = differences([wu()], first, second)
    assert [(item["target"], item["right"]) for item in result["items"]] == [
        ("sold", "first"),
        ("said", "second"),
        ("double", "neither"),
        ("money", "second"),
    ]
    assert differences([wu()], first, first)["items"] == []


def test_the_sheet_is_a_seeded_sample_with_no_formulas():
    gold = [record("=1+1 rose", ("rose", "CT+"), id=str(number)) for number in range(30)]
    items = errors(gold, [], missing="empty")["items"]

    def sheet(seed):
        stream = io.StringIO()
        write_error_sheet(items, stream, 5, seed)
        return list(csv.DictReader(io.StringIO(stream.getvalue())))

    assert sheet(1) == sheet(1) != sheet(2)
    assert [(row["text"], row["category"]) for row in sheet(1)] == [("'=1+1 rose", "")] * 5
