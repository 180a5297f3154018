import json

import pytest

from fact_eval.problems import FactError
from fact_eval.projections import PROJECTIONS
from fact_eval.records import Attitude, Mention, Record
from factbank_db import load_corpus, project
from tests.factbank_db_tests.examples import brief, flat

DENIAL = "INV20310104.0001:3"


def projected(projection, protocol="default"):
    return flat(load_corpus("factbank", projection, protocol=protocol))


def test_a_denial_is_uu_for_the_author_and_false_under_the_old_rule(db):
    assert [a.label for a in projected("author")[DENIAL].attitudes] == ["CT+", "UU"]
    assert brief(projected("legacy-2017")[DENIAL]) == ["denied CT+", "falsified CT-"]


def test_the_old_rule_prefers_the_weakest_and_labels_each_token(db):
    legacy = projected("legacy-2017")
    assert "poisoned PR-" in brief(legacy["INV20310110.0007:3"])
    assert brief(legacy["inv_0005:1"]) == ["took CT+", "off CT+"]


def test_the_old_rule_loses_short_sentences_and_the_last_one(db):
    lost = projected("author").keys() - projected("legacy-2017").keys()
    assert lost == {"inv_0004:4", "inv_0008:3", "inv_0012:3"}


def test_source_target_keeps_the_innermost_source_only(db):
    assert brief(projected("source-target")["inv_0012:1"]) == [
        "union > denied CT+",
        "union > cut Uu",
        "managers > cut CT-",
    ]


def test_opinions_have_no_label(db):
    (attitude,) = projected("opinion")[DENIAL].attitudes
    assert attitude == Attitude((Mention("Vantongren", 18, 28),), Mention("falsified", 57, 66))


def test_the_papers_protocol_drops_what_the_default_keeps(db):
    default, paper = projected("source-target"), projected("source-target", "paper")
    gen, dummy, ctu, empty = "INV20310105.0002:2", "INV20310105.0002:3", "inv_0005:3", "inv_0004:4"
    assert {gen, dummy, ctu, empty} <= default.keys() - paper.keys()
    assert brief(projected("author", "paper")["INV20310114.0011:2"]) == ["said CT+", "return Uu"]


def test_one_split_serves_every_projection(db):
    whole = {split: {r.id for r in records} for split, records in load_corpus("factbank").items()}
    for projection in PROJECTIONS:
        for split, records in load_corpus("factbank", projection).items():
            assert records
            assert {record.id for record in records} <= whole[split]
            assert {record.projection for record in records} == {projection}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"label": "PS+"}, ("PR+", 1, "PS+")),
        ({"label": "PR-", "raw_label": "PS-"}, ("PR-", -1, "PS-")),
        ({"label": "NCB"}, ("PR+", 2, "NCB")),
        ({"score": 2.6}, ("CT+", 2.6, None)),
    ],
)
def test_every_attitude_gets_a_label_and_a_score(given, expected):
    once = project(Record("1", "go", (Attitude((), Mention("go"), **given),)), "author")
    assert [(a.label, a.score, a.raw_label) for a in once.attitudes] == [expected]
    assert project(once, "author") == once


def test_an_author_only_record_claims_no_nested_sources():
    record = Record("1", "go", projection="author")
    assert project(record, "chains").projection == "author"
    with pytest.raises(FactError, match="covers only the author projection"):
        project(record, "source-target")


def test_a_mistyped_projection_gets_the_nearest_name():
    with pytest.raises(FactError, match="Did you mean 'chains'"):
        project(Record("1", "go"), "chain")


def test_stats_shows_the_shift_towards_uu(db, run):
    shift = json.loads(run("stats", "factbank", "--shift", "--json"))["shift"]
    assert shift["author"]["UU"] == pytest.approx(100 * 37 / 90)
    assert shift["legacy-2017"]["UU"] == pytest.approx(100 * 5 / 90)
