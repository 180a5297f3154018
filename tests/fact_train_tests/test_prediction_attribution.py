"""Whatever a model says of a quoted sentence, the author is not committed to it."""

import pytest
from msgspec.structs import replace

from fact_eval.records import Attitude, Record, mention_at
from fact_train.prediction.attribution import attribute_quotation
from tests.toy import labelled

TEXT = 'Ana denied it fell," Wu said.'
QUOTATION = (0, TEXT.index('"'))


@pytest.mark.parametrize(
    ("predicted", "expected"),
    [
        (["denied CT+", "said CT+"], ["denied UU", "DUMMY > denied CT+", "said CT+"]),
        (
            ["fell UU", "Ana > fell CT-"],
            ["fell UU", "DUMMY > fell UU", "DUMMY > Ana > fell CT-"],
        ),
        (["denied CT+", "Wu > denied CT+"], ["denied UU", "Wu > denied CT+"]),
        (
            ["denied UU", "Wu > denied CT+", "fell UU", "GEN > fell CT-"],
            ["denied UU", "Wu > denied CT+", "fell UU", "Wu > fell UU", "Wu > GEN > fell CT-"],
        ),
    ],
)
def test_quoted_targets_go_to_their_speaker(predicted, expected):
    record = replace(labelled("1", TEXT, *predicted), output="stale", format="chain")
    assert attribute_quotation(record, QUOTATION) == labelled("1", TEXT, *expected)


def test_a_right_prediction_is_left_as_it_is():
    record = replace(labelled("1", TEXT, "fell UU", "Wu > fell CT+"), output="kept")
    assert attribute_quotation(record, QUOTATION) == record


@pytest.mark.parametrize(("label", "expected"), [("CT+", "UU"), (None, None)])
def test_an_author_only_model_becomes_uncommitted(label, expected):
    target = mention_at(TEXT, 4, 10)
    record = Record("1", TEXT, (Attitude((), target, label, 2.9),), projection="author")
    assert attribute_quotation(record, QUOTATION).attitudes == (Attitude((), target, expected, 0),)


def test_a_model_of_innermost_sources_keeps_them():
    record = replace(labelled("1", TEXT, "Ana > fell CT-"), projection="source-target")
    assert attribute_quotation(record, QUOTATION) == record
