"""A mention's `speaker` and `phrase` survive every package, and change no score."""

import shutil

import pytest
from msgspec.structs import replace

from fact_baselines.combiners.ensemble import combine_ensemble
from fact_eval import Attitude, FactError, Mention, Record, read_records, score, write_records
from fact_eval.files.jsonl import record_from_dict
from factbank_db import check_corpora, import_corpus, load_corpus
from tests.support import ROOT

TEXT = "Mr. Wu said prices rose."


def sentence(wu, dummy, rose):
    attitudes = (Attitude((wu,), rose, "CT+", 3.0), Attitude((dummy,), rose, "UU", 0.0))
    return Record("1", TEXT, attitudes, projection="source-target")


PLAIN = sentence(Mention("Wu", 4, 6), Mention("DUMMY"), Mention("rose", 19, 23))
DETAILED = sentence(
    Mention("Wu", 4, 6, speaker="Li Wu", phrase=(0, 6)),
    Mention("DUMMY", speaker="Ana Ruiz"),
    Mention("rose", 19, 23, phrase=(12, 23)),
)


def test_a_file_and_a_format_1_store_keep_both_fields(tmp_path):
    path = tmp_path / "train.jsonl"
    write_records([DETAILED], path)
    assert read_records(path) == [DETAILED]
    db = shutil.copy(ROOT / "tests" / "data" / "store-format-1.db", tmp_path / "old.db")
    import_corpus("records", path, "mine", db)
    assert load_corpus("mine", db=db)["train"][0].attitudes == DETAILED.attitudes
    assert check_corpora(db=db).problems == []


@pytest.mark.parametrize(
    "fields", [{"phrase": [3, 99]}, {"phrase": [5, 5]}, {"phrase": "Mr. Wu"}, {"speaker": 7}]
)
def test_a_bad_field_is_named(fields, tmp_path):
    attitude = {"source": [{"text": "Wu", "start": 4, "end": 6} | fields], "target": "rose"}
    with pytest.raises(FactError, match=f'The field "{next(iter(fields))}"'):
        record_from_dict({"id": "1", "text": TEXT, "attitudes": [attitude]})


def test_a_saved_phrase_past_the_sentence_is_refused(tmp_path):
    write_records([replace(DETAILED, text=TEXT[:-1])], tmp_path / "whole.jsonl")
    assert read_records(tmp_path / "whole.jsonl")
    long = sentence(Mention("Wu", 4, 6), Mention("DUMMY"), Mention("rose", 19, 23, phrase=(12, 99)))
    write_records([long], tmp_path / "long.jsonl")
    with pytest.raises(FactError, match='line 1: The field "phrase"'):
        read_records(tmp_path / "long.jsonl")


def test_scores_and_signatures_ignore_both_fields():
    assert score([PLAIN], [DETAILED]) == score([DETAILED], [PLAIN]) == score([PLAIN], [PLAIN])


def test_the_ensemble_votes_on_heads_and_keeps_the_first_systems_fields():
    (combined,) = combine_ensemble([[DETAILED], [PLAIN]])
    found = [(each.source, each.target, each.confidence) for each in combined.attitudes]
    assert found == [(each.source, each.target, 1.0) for each in DETAILED.attitudes]
