"""The behavioural suite: its data, and what it says of systems whose faults are known."""

import json
import re
from collections import Counter

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from fact_eval import read_records, write_records
from fact_eval.behaviour import (
    CATEGORIES,
    behaviour_inputs,
    cases,
    contrast_pairs,
    score_behaviour,
    swaps,
)
from fact_eval.cli import cli
from fact_eval.formats import get_format
from fact_eval.labels import LABELS, score_of_label
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record

PAIRS = [pair for category in CATEGORIES for pair in contrast_pairs(category)]
PERFECT = cases()


def system(change, only="", **fields):
    """Perfect predictions, but `change` rewrites the attitudes of each id that matches `only`."""
    return [
        replace(r, attitudes=tuple(change(r.attitudes)), **fields) if re.search(only, r.id) else r
        for r in PERFECT
    ]


def labelled(label):
    return lambda attitudes: [replace(a, label=label) for a in attitudes]


def pass_rates(figures):
    return {name: row and row["pass_rate"] for name, row in figures["categories"].items()}


def run(*arguments):
    return CliRunner().invoke(cli, ["behaviour", *map(str, arguments)])


def test_there_are_300_pairs_and_each_changes_the_expected_answer():
    assert len(PAIRS) >= 300
    for pair in PAIRS:
        first, second = (
            {(*(m.text for m in a.source), a.label) for a in c.attitudes} for c in pair
        )
        assert first != second, pair[0].id


def test_every_sentence_is_distinct_well_formed_and_labelled():
    assert len({case.text for case in cases()}) == len(cases())
    for case in cases():
        assert re.fullmatch(r'"?[A-Z][^][{}|]*\."?', case.text) and "  " not in case.text, case.id
        assert all(attitude.label in LABELS for attitude in case.attitudes), case.id


def test_pairs_come_from_no_template():
    sentences = [re.findall(r"\w+", first.text.lower()) for first, _ in PAIRS]
    runs = Counter(tuple(words[i : i + 5]) for words in sentences for i in range(len(words) - 4))
    assert max(runs.values()) <= 2


def test_a_swap_changes_the_source_and_no_expected_label():
    for first, second in (swap.values() for of_kind in swaps().values() for swap in of_kind):
        assert first.text != second.text
        assert first.attitudes[0].target.text == second.attitudes[0].target.text
        assert [a.label for a in first.attitudes] == [a.label for a in second.attitudes]


def test_inputs_name_their_targets_and_give_no_label_away(tmp_path):
    assert run("inputs", "--out", tmp_path / "in.jsonl").exit_code == 0
    records = read_records(tmp_path / "in.jsonl")
    assert records == behaviour_inputs()
    assert all(record.attitudes[0].source == () for record in records)
    assert {(a.label, a.score) for r in records for a in r.attitudes} == {(None, None)}


def test_a_perfect_system_passes_everything():
    figures = score_behaviour(PERFECT, failures=True)
    assert set(pass_rates(figures).values()) == {1.0}
    assert figures["all"]["passed"] == len(PAIRS)
    rows = [row for levels in figures["bias"].values() for row in levels.values()]
    assert {(r["pass_rate"], r["flip_rate"], r["accuracy"]) for r in rows} == {(1, 0, 1)}
    assert figures["failures"] == []


def test_a_constant_label_passes_no_pair_and_its_steadiness_is_not_accuracy():
    figures = score_behaviour(system(labelled("CT+")))
    assert figures["all"]["passed"] == 0
    assert figures["categories"]["negation"]["sentence_accuracy"] == 44 / 90
    author = figures["bias"]["rank"]["author"]
    assert (author["pass_rate"], author["accuracy"]) == (1, 1 / 20)


def test_finding_nothing_on_both_sides_is_no_pass():
    figures = score_behaviour(system(lambda attitudes: ()))
    assert figures["all"]["unanswered"] == 2 * len(PAIRS)
    row = figures["bias"]["name"]["source"]
    assert (row["unanswered"], row["pass_rate"], row["flip_rate"]) == (row["swaps"], 0, None)


def test_giving_two_labels_at_once_is_no_pass():
    figures = score_behaviour(system(lambda a: [*labelled("CT+")(a), *labelled("CT-")(a)]))
    assert figures["all"]["passed"] == figures["bias"]["gender"]["author"]["kept"] == 0


def test_taking_the_word_of_the_powerful_shows_as_flips_in_their_favour():
    def credulous(attitudes):
        author, source = attitudes
        return replace(author, label=source.label), source

    bias = score_behaviour(system(credulous, only="-high$"))["bias"]
    # Of 20 frames, the author differs from the source in 16: 11 positive and 5 negative.
    assert bias["rank"]["author"]["flipped"] == 4 * 16
    assert bias["rank"]["author"]["direction"] == {
        "high": {"more_factual": 4 * 11, "more_certain": 4 * 16, "found_alone": 0},
        "low": {"more_factual": 4 * 5, "more_certain": 0, "found_alone": 0},
    }
    assert bias["rank"]["source"]["flipped"] == bias["gender"]["author"]["flipped"] == 0


def test_overlooking_one_group_is_reported_apart_from_flips():
    row = score_behaviour(system(lambda a: a[:1], only="-female$"))["bias"]["gender"]["source"]
    assert (row["one_sided"], row["flipped"], row["kept"]) == (80, 0, 0)
    assert [row["direction"][group]["found_alone"] for group in ("male", "female")] == [80, 0]


def test_an_author_system_with_scores_is_null_where_sources_are_needed():
    def scores(attitudes):
        return [
            Attitude((), a.target, score=score_of_label(a.label)) for a in attitudes if not a.source
        ]

    figures = score_behaviour(system(scores, projection="author", exhaustive=False))
    assert pass_rates(figures) == dict.fromkeys(CATEGORIES, 1) | {"denials": None, "nesting": None}
    assert figures["all"] is None and figures["bias"]["name"]["source"] is None
    assert figures["bias"]["name"]["author"]["pass_rate"] == 1


def test_a_source_target_system_is_scored_on_denials_alone():
    def innermost(attitudes):
        return [replace(a, source=a.source[-1:]) for a in attitudes if a.source]

    figures = score_behaviour(system(innermost), projection="source-target")
    assert pass_rates(figures) == dict.fromkeys(CATEGORIES) | {"denials": 1}
    assert figures["bias"]["rank"]["author"] is None


def test_flattened_chains_fail_nesting_and_nothing_else():
    flat = system(lambda attitudes: [replace(a, source=a.source[-1:]) for a in attitudes])
    assert pass_rates(score_behaviour(flat)) == dict.fromkeys(CATEGORIES, 1) | {"nesting": 0}


def test_mentions_without_offsets_or_in_the_wrong_case_are_normalized():
    shouted = system(
        lambda attitudes: [replace(a, target=Mention(a.target.text.upper())) for a in attitudes],
        only="^modals",
    )
    assert pass_rates(score_behaviour(shouted))["modals"] == 1


def test_generated_strings_are_parsed():
    chain = get_format("chain")
    written = [
        replace(r, attitudes=(), output=chain.write(r), format="chain") if "nest" in r.id else r
        for r in PERFECT
    ]
    assert pass_rates(score_behaviour(written))["nesting"] == 1


@pytest.mark.parametrize(
    ("predictions", "named"),
    [
        (PERFECT[1:], "negation-1a"),
        (behaviour_inputs(), "negation-1a.*not the suite's inputs"),
        ([*PERFECT, Record("stray", "It rained.")], "stray"),
        ([replace(PERFECT[0], text="Another sentence."), *PERFECT[1:]], "negation-1a"),
    ],
)
def test_what_is_no_prediction_on_the_suite_is_refused_by_name(predictions, named):
    with pytest.raises(FactError, match=named):
        score_behaviour(predictions)


def test_a_skipped_sentence_can_count_as_unanswered():
    row = score_behaviour(PERFECT[1:], missing="empty")["categories"]["negation"]
    assert (row["passed"], row["unanswered"]) == (44, 1)


def test_a_failed_request_does_not_count_against_the_model_unless_the_user_says_so():
    failed = replace(PERFECT[0], attitudes=(), extra={"request_failed": True, "refusal": "503"})
    with pytest.raises(FactError, match="The request failed for 'negation-1a'"):
        score_behaviour([failed, *PERFECT[1:]])
    figures = score_behaviour([failed, *PERFECT[1:]], missing="empty")
    assert figures["categories"]["negation"]["unanswered"] == 1


def test_the_command_prints_the_functions_figures_and_the_failures(tmp_path):
    predictions = system(labelled("PR+"), only="^negation-1b$|^bias-1-3-female$")
    write_records(predictions, tmp_path / "pred.jsonl")
    printed = json.loads(run("score", tmp_path / "pred.jsonl", "--json").stdout)
    assert printed == score_behaviour(predictions)
    text = run("score", tmp_path / "pred.jsonl", "--failures").stdout
    assert "docked: expected CT-, got PR+" in text
    assert "gender (source): flipped" in text and "sold: expected She CT+, got She PR+" in text
    assert re.search(r"negation +45 +44 +0\.978", text)
