from importlib.util import find_spec

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fact_baselines import (
    combine,
    combine_ensemble,
    combine_polarity,
    combine_pos_switch,
    majority_baseline,
)
from fact_baselines.combiners import pos_switch
from fact_eval import attitude_rows, write_records
from fact_eval.labels import LABELS
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record
from factbank_db import project
from tests.fact_baselines_tests.support import CHAINS, placed, record, summary

needs_tagger = pytest.mark.skipif(
    find_spec(pos_switch.SPACY_MODEL) is None, reason="spaCy's tagger is not installed"
)
RAIN = "Rain fell."
SIGNS = {"extra": {"polarity_only": True}}
NESTED = "Ana said Wu thinks Bo left."


def one(combiner, *records):
    [combined] = combiner([[each] for each in records])
    return combined


@pytest.mark.parametrize(
    ("sign", "expected"),
    [
        ("CT+", ["CT+", "PR+", "UU", "PR+", "CT+"]),
        ("UU", ["UU"] * 5),
        ("CT-", ["CT-", "PR-", "UU", "PR-", "CT-"]),
    ],
)
def test_polarity_gives_the_sign_and_the_other_model_the_strength(sign, expected):
    signs = record(RAIN, ("fell", sign), **SIGNS)
    combined = [one(combine_polarity, signs, record(RAIN, ("fell", label))) for label in LABELS]
    assert [summary(each)["fell"] for each in combined] == expected
    assert combined[0].extra == {}


@pytest.mark.parametrize(
    ("sign", "score", "expected"),
    [
        ("CT-", 3.0, (-3.0, "CT-")),
        ("CT+", -3.0, (3.0, "CT+")),
        ("CT-", 2.5, (-2.5, "CT-")),
        ("CT+", -2.5, (2.5, "CT+")),
        ("CT-", 0.5, (-0.5, "PR-")),
        ("CT+", -0.5, (0.5, "PR+")),
        ("CT-", 0.49, (-0.49, "UU")),
        ("UU", -2.9, (0.0, "UU")),
    ],
)
def test_polarity_on_scores_is_sign_times_magnitude(sign, score, expected):
    both = record(RAIN, ("fell", sign)), record(RAIN, ("fell", score))
    [attitude] = one(combine_polarity, *both).attitudes
    assert (attitude.score, attitude.label) == expected


def test_a_marked_polarity_model_may_come_second_and_leaves_other_attitudes_alone():
    signs = record(NESTED, ("said", "CT-"), ("left", "UU"), projection="author", **SIGNS)
    other = record(NESTED, ("said", "PR+"), ("thinks", "PR+"), ("Ana>left", "CT+"))
    expected = {"said": "PR-", "thinks": "PR+", "Ana>left": "CT+"}
    assert summary(one(combine_polarity, other, signs)) == expected


@needs_tagger
@pytest.mark.parametrize("values", [("CT+", "UU"), (2.5, -0.5)])
def test_the_switch_tells_a_noun_from_a_verb_of_the_same_spelling(values):
    text = "They will attack the city if the attack on the port fails."
    nouns, others = (record(text, ("attack", v), ("attack#2", v), ("fails", v)) for v in values)
    expected = (others.attitudes[0], nouns.attitudes[1], others.attitudes[2])
    assert one(combine_pos_switch, nouns, others).attitudes == expected


@needs_tagger
def test_the_switch_goes_by_the_head_of_a_clause_and_by_each_systems_own_targets():
    text = "She knows that Mary left before the explosion."
    nouns = record(text, ("Mary left", "CT+"), ("knows", "CT+"), ("explosion", "CT+"))
    others = record(text, ("Mary left", "UU"))
    assert summary(one(combine_pos_switch, nouns, others)) == {
        "Mary left": "UU",
        "explosion": "CT+",
    }


def test_a_missing_tagger_is_reported_before_any_file_is_read(monkeypatch):
    monkeypatch.setattr(pos_switch, "SPACY_MODEL", "a_tagger_that_nobody_has")
    with pytest.raises(FactError, match="python -m spacy download a_tagger_that_nobody_has"):
        combine("pos-switch", ["absent.jsonl", "absent-too.jsonl"])


def test_a_confident_label_outvotes_two_doubtful_ones():
    votes = [("UU", 0.4), ("CT+", 0.9), ("UU", 0.4)]
    [attitude] = one(combine_ensemble, *(record(RAIN, ("fell", *v)) for v in votes)).attitudes
    assert (attitude.label, attitude.score, attitude.confidence) == ("CT+", 3, 0.3)


def test_a_minoritys_target_needs_confidence_and_takes_its_sources_with_it():
    bold = record(NESTED, ("said", "CT+", 0.9), ("left", "UU", 0.7), ("Ana>left", "CT+", 1.0))
    silent = record(NESTED)
    assert summary(one(combine_ensemble, bold, silent)) == {"said": "CT+"}
    assert summary(one(combine_ensemble, bold, silent, silent)) == {}


def test_systems_that_differ_on_the_outer_source_still_agree_on_the_inner():
    systems = [
        record(NESTED, ("left", "UU"), ("Ana>left", "UU"), ("Ana>Wu>left", "CT+")),
        record(NESTED, ("left", "UU"), ("GEN>left", "UU"), ("GEN>Wu>left", "CT+")),
        record(NESTED, ("left", "UU")),
    ]
    assert summary(one(combine_ensemble, *systems)) == {"left": "UU", "Wu>left": "CT+"}


def test_each_system_votes_only_on_what_it_covers():
    chains = record(NESTED, ("left", "CT+"), ("Ana>left", "UU"), ("Ana>Wu>left", "PR+", 0.6))
    author = record(NESTED, ("left", "UU"), projection="author")
    inner = record(NESTED, ("Ana>left", "UU"), ("Wu>left", "CT-", 0.9), projection="source-target")
    assert summary(one(combine_ensemble, chains, author, author, inner)) == {
        "left": "UU",
        "Ana>left": "UU",
        "Ana>Wu>left": "CT-",
    }
    assert summary(one(combine_ensemble, inner, chains)) == {"Ana>left": "UU", "Wu>left": "CT-"}
    assert summary(one(combine_ensemble, author, chains)) == {"left": "UU"}


def test_generated_words_without_offsets_vote_with_spans():
    written = (
        Attitude((), Mention("left"), "UU"),
        Attitude((Mention("wu"),), Mention("left"), "PR+"),
    )
    generated = Record("1", NESTED, written, output="left unknown wu likely", format="chain")
    spans = record(NESTED, ("left", "UU", 0.5), ("Wu>left", "PR+", 0.5))
    combined = one(combine_ensemble, generated, spans, record(NESTED))
    assert placed(combined) == placed(spans)
    assert combined.output is None


def test_regression_scores_are_averaged():
    systems = (record(RAIN, ("fell", score)) for score in (3.0, 2.9, 1.0))
    [attitude] = one(combine_ensemble, *systems).attitudes
    assert (attitude.score, attitude.label) == (2.3, "PR+")


def test_the_expected_scores_of_a_generative_model_do_not_replace_the_vote():
    [sure] = record(RAIN, ("fell", "CT+", 0.8)).attitudes
    generative = Record("1", RAIN, (replace(sure, score=2.4),))
    [attitude] = one(combine_ensemble, generative, record(RAIN, ("fell", "UU", 0.5))).attitudes
    assert (attitude.label, attitude.confidence) == ("CT+", 0.4)


def _system(paths):
    attitudes = [(">".join([*chain, target]), *vote) for (chain, target), vote in paths.items()]
    return record("Ana Wu said Wu left", *attitudes)


_chains = st.lists(st.sampled_from(["Ana", "Wu", "Wu#2", "GEN"]), max_size=3).map(tuple)
_votes = st.tuples(st.sampled_from(LABELS), st.floats(0, 1))
systems = st.dictionaries(st.tuples(_chains, st.sampled_from(["said", "left"])), _votes, max_size=6)
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@quick
@given(systems)
def test_an_ensemble_of_copies_is_the_system_itself(paths):
    system = _system(paths)
    assert placed(one(combine_ensemble, system, system, system)) == placed(system)


@quick
@given(st.lists(systems, min_size=2, max_size=4))
def test_whole_chains_in_give_whole_chains_out_and_each_once(all_paths):
    closed = [
        {(chain[:n], target): vote for (chain, target), vote in paths.items() for n in range(4)}
        for paths in all_paths
    ]
    attitudes = one(combine_ensemble, *map(_system, closed)).attitudes
    found = {(a.source, a.target) for a in attitudes}
    assert len(found) == len(attitudes)
    assert all((source[:-1], target) in found for source, target in found)


def test_records_are_joined_by_id_in_the_first_systems_order():
    assert [placed(r) for r in combine_ensemble([CHAINS, CHAINS[::-1]])] == list(
        map(placed, CHAINS)
    )


def test_on_gold_heads_a_sentence_without_targets_may_be_left_out():
    given_targets = [replace(r, exhaustive=False) for r in CHAINS]
    combined = combine_ensemble([given_targets[:-1], given_targets])
    assert [r.id for r in combined] == [r.id for r in CHAINS]
    assert all(r.extra == {"gold_heads": True} for r in combined)


FELL = record(RAIN, ("fell", "CT+"))


@pytest.mark.parametrize(
    ("combiner", "predictions", "message"),
    [
        (combine_polarity, [[FELL]] * 3, "two systems"),
        (combine_ensemble, [[FELL]], "two systems or more"),
        (combine_ensemble, [CHAINS, CHAINS[1:]], "System 2 has no prediction for sentence nested"),
        (combine_ensemble, [[FELL], []], "System 2 has no prediction"),
        (combine_ensemble, [[FELL, FELL], [FELL]], "sentence 1 twice"),
        (combine_ensemble, [[FELL], [record("Snow fell.")]], "different text"),
        (combine_ensemble, [[FELL], [replace(FELL, exhaustive=False)]], "--gold-heads for all"),
        (combine_ensemble, [[FELL], [replace(FELL, **SIGNS)]], "only polarity"),
        (combine_polarity, [[replace(FELL, **SIGNS)]] * 2, "Both systems"),
        (
            combine_polarity,
            [[project(FELL, "author")], [project(FELL, "source-target")]],
            "same projection",
        ),
    ],
)
def test_systems_that_do_not_belong_together_are_refused(combiner, predictions, message):
    with pytest.raises(FactError, match=message):
        combiner(predictions)


def test_the_majority_label_is_counted_apart_for_the_author_and_the_sources():
    train = [
        record(NESTED, ("said", 0.2), ("thinks", "UU"), ("left", "CT+")),
        record(NESTED, ("Ana>left", "PS+"), ("Wu>left", "PR+"), ("Ana>thinks", "CT+")),
    ]
    [guessed] = majority_baseline(train, [record(NESTED, ("left", "CT-"), ("Bo>left", "CT-"))])
    assert [(a.label, a.score) for a in guessed.attitudes] == [("UU", 0), ("PR+", 2)]
    assert guessed.extra == {"gold_heads": True}
    with pytest.raises(FactError, match="no label or score"):
        majority_baseline([project(train[1], "opinion")], [FELL])


@pytest.mark.parametrize("combiner", [combine_ensemble, combine_polarity])
@pytest.mark.parametrize("seen_by", [0, 1])
@pytest.mark.parametrize("prediction", [FELL, record(RAIN)])
def test_a_combination_says_if_any_system_trained_on_the_sentence(combiner, seen_by, prediction):
    systems = [prediction, prediction]
    systems[seen_by] = replace(prediction, extra={"trained_on": True})
    assert one(combiner, *systems).extra == {"trained_on": True}


def test_a_wrong_number_of_systems_is_reported_before_any_file_is_read():
    with pytest.raises(FactError, match="takes two systems, not 1"):
        combine("polarity", ["absent.jsonl"])


def test_a_generated_string_is_read_as_the_scorer_reads_it():
    answer = Record("1", NESTED, output="said true, left unknown Ana likely", format="chain")
    assert summary(one(combine_ensemble, answer, answer)) == {
        "said": "CT+",
        "left": "UU",
        "Ana>left": "PR+",
    }


def test_the_combiners_take_paths_and_tables(tmp_path):
    frame, path = pd.DataFrame(attitude_rows([FELL])), tmp_path / "system.csv"
    write_records([FELL], path)
    expected = [record.attitudes for record in combine_ensemble([[FELL], [FELL]])]
    for combined in (combine_ensemble([frame, path]), combine("ensemble", [frame, [FELL]])):
        assert [record.attitudes for record in combined] == expected
    assert majority_baseline(frame, path) == majority_baseline([FELL], [FELL])
    with pytest.raises(FactError, match="not in a list"):
        combine_ensemble(frame)
