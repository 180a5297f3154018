"""Calibration: the map itself, and its use by `fit` and by prediction in both families."""

import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace
from statistics import fmean

import msgspec
import pytest

from fact_baselines import SpanConfig
from fact_eval import FactError, Record, confidence_outcomes, read_records, write_records
from fact_train import Predictor, Run, fit
from fact_train.harness.calibration import learn_calibration
from tests.toy import TOY, by_heart

GRID = [step / 200 for step in range(201)]
# These differ from the training sentences only after their last mention.
DEV = [Record(f"dev-{r.id}", f"{r.text} Indeed", r.attitudes) for r in TOY]


def drawn(chance_of_being_right, count=4000):
    generator = random.Random(0)
    probabilities = [generator.random() for _ in range(count)]
    return [(p, generator.random() < chance_of_being_right(p)) for p in probabilities]


def learnt(outcomes):
    return learn_calibration(outcomes, "news:chains", False).confidence


@pytest.mark.parametrize("chance", [lambda p: p, lambda p: p**3, lambda p: 1 - (1 - p) ** 2])
def test_the_map_finds_how_often_the_model_is_right(chance):
    confidence = learnt(drawn(chance))
    assert max(abs(confidence(p) - chance(p)) for p in GRID) < 0.04


@pytest.mark.parametrize(
    "outcomes",
    [
        [(0.9, True)],
        [(1.0, False)],
        [(0.0, True), (1.0, False)],
        [(0.3, True)] * 500,
        [(0.99, False)] * 500,
        drawn(lambda p: 1 - p),
        drawn(lambda p: 4 * p * (1 - p)),
    ],
)
def test_the_order_is_kept_whatever_dev_shows(outcomes):
    confidences = list(map(learnt(outcomes), GRID))
    assert confidences == sorted(confidences)
    assert 0 <= confidences[0] < confidences[-1] <= 1


def test_a_few_right_answers_move_confidence_only_a_little():
    confidence = learnt([(0.8, True), (0.9, True), (0.95, True)])
    assert 0.5 < confidence(0.5) < 0.6
    assert 0.9 < confidence(0.9) < 0.98


def test_right_answers_count_even_if_an_expected_score_lies_under_another_label():
    gold = TOY[4]
    unsure = msgspec.structs.replace(gold.attitudes[0], score=0.2, confidence=0.4)
    assert confidence_outcomes([gold], [Record(gold.id, gold.text, (unsure,))]) == [(0.4, True)]


@pytest.fixture(scope="module", params=["generative", "span"])
def run(request, tmp_path_factory, tiny_t5_model, tiny_encoder):
    corpus = tmp_path_factory.mktemp("news")
    write_records(TOY, corpus / "train.jsonl")
    write_records(DEV, corpus / "dev.jsonl")
    config = replace(by_heart(tiny_t5_model, corpus), epochs=1)
    if request.param == "span":
        config = SpanConfig(data=config.data, model=str(tiny_encoder), epochs=1, threshold=0.01)
    return fit(config, tmp_path_factory.mktemp("run"))


def with_calibration(run, folder, calibration):
    shutil.copytree(run.path, folder)
    manifest = {name: value for name, value in run.manifest.items() if name != "calibration"}
    (folder / "run.json").write_text(json.dumps(manifest | calibration))
    return folder


def confidences(records):
    return [attitude.confidence for record in records for attitude in record.attitudes]


@pytest.mark.parametrize("gold_heads", [False, True])
def test_prediction_applies_the_map_and_a_run_without_one_is_unchanged(run, tmp_path, gold_heads):
    [calibration] = [each for each in run.calibrations if each.gold_heads == gold_heads]
    old = Predictor.load(with_calibration(run, tmp_path / "old", {}))
    raw = old.predict(DEV, gold_heads=gold_heads)
    new = Predictor.load(run.path).predict(DEV, gold_heads=gold_heads)
    assert confidences(new) == list(map(calibration.confidence, confidences(raw)))
    assert confidences(new) != confidences(raw)
    assert [record.output for record in new] == [record.output for record in raw]

    def squared_error(predictions):
        return fmean((p - right) ** 2 for p, right in confidence_outcomes(DEV, predictions))

    assert squared_error(new) < squared_error(raw)


def test_the_saved_predictions_and_min_confidence_use_calibrated_values(run):
    predictor = Predictor.load(run.path)
    everything = confidences(predictor.predict(DEV))
    assert confidences(read_records(run.predictions("dev"))) == pytest.approx(everything, abs=1e-3)
    kept = confidences(predictor.predict(DEV, min_confidence=max(everything)))
    assert set(kept) == {max(everything)}


def test_sentences_that_were_trained_on_calibrate_nothing(memorized_run):
    assert Run.open(memorized_run).calibrations == []


def test_a_damaged_map_is_refused(run, tmp_path):
    reversing = run.manifest["calibration"][0] | {"a": -1}
    with pytest.raises(FactError, match="calibration"):
        Run.open(with_calibration(run, tmp_path / "run", {"calibration": [reversing]}))


def test_applying_a_map_imports_no_scikit_learn(run):
    program = (
        "import sys; from fact_train import Run; "
        "Run.open(sys.argv[1]).calibrations[0].confidence(0.5); print('sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, run.path]).strip() == b"False"
