"""Each format and each mixture trains on a tiny model, and learns a few sentences by heart."""

import json

import pytest
from msgspec.structs import replace

from fact_eval import score
from fact_eval.records import Attitude
from fact_train import Predictor, fit
from fact_train.generative.t5 import IGNORED
from fact_train.harness.family import Task
from factbank_db import load_corpus
from tests.toy import TOY, by_heart, labelled, write_corpus

FEW = [TOY[1], TOY[3], TOY[4]]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpora") / "few", FEW, FEW, FEW)


@pytest.mark.parametrize(
    ("projection", "figure", "settings"),
    [
        ("source-target", "triplet", {"format": "tuple"}),
        ("source-target", "triplet", {"format": "chain"}),
        ("source-target", "triplet", {"protocol": "paper"}),
        ("author", "author", {"format": "attribute-value", "labels": "raw"}),
        ("author", "author", {"format": "attribute-value-polarity", "monitor": "macro-f1"}),
        ("author", "author", {"format": "inline"}),
        ("author", "author", {"format": "inline-polarity", "decoding": "free"}),
        ("chains", "full", {"lora_rank": 16, "checkpointing": True, "learning_rate": 1e-2}),
        ("chains", "full", {"accumulate": 2, "batch_size": 2, "precision": "bf16"}),
    ],
)
def test_a_format_is_learnt(tiny_t5_model, corpus, tmp_path, projection, figure, settings):
    config = by_heart(tiny_t5_model, f"{corpus}:{projection}", **{"batch_size": 3} | settings)
    run = fit(config, tmp_path)
    assert run.scores["test"][figure]["f1"] == 1
    gold = load_corpus(str(corpus), projection, protocol=config.protocol)["test"]
    assert score(gold, Predictor.load(tmp_path).predict(gold))[figure]["f1"] == 1


@pytest.mark.parametrize("author", ["author", "author-triplets"])
def test_both_tasks_of_the_paper_are_learnt_together(tiny_t5_model, corpus, tmp_path, author):
    data = f"{corpus}:source-target", f"{corpus}:{author}"
    fit(by_heart(tiny_t5_model, *data, format="attribute-value"), tmp_path)
    assert score(FEW, Predictor.load(tmp_path).predict(FEW, task="all"))["full"]["f1"] == 1


def test_auxiliary_corpora_keep_their_own_labels(tiny_t5_model, corpus, tmp_path):
    rated = replace(labelled("r", "The strike may close it.", "close PR-"), projection="author")
    one_target = replace(
        labelled("c", "She said he left.", "left CT-"), projection="author", exhaustive=False
    )
    fear = labelled("o", "Ana fears rain.", "Ana > rain UU").attitudes[0]
    opinion = replace(
        labelled("o", "Ana fears rain."),
        attitudes=(Attitude(fear.source, fear.target),),
        projection="opinion",
    )
    others = {"uw": rated, "cb": one_target, "mpqa": opinion}
    folders = [write_corpus(tmp_path / name, [record], [], []) for name, record in others.items()]
    run = fit(by_heart(tiny_t5_model, corpus, *folders, batch_size=5), tmp_path / "run")
    assert run.scores["test"]["full"]["f1"] == 1
    predictor = Predictor.load(run.path)
    outputs = [
        predictor.predict([r], task=n, gold_heads=n == "cb")[0].output for n, r in others.items()
    ]
    assert outputs == ["close unlikely", "left false", "(source = Ana, target = rain)"]
    prompts = json.loads((run.model / "prompts.json").read_text())
    assert len({prompt["prefix"] for prompt in prompts.values()}) == 4
    # Only the label is taught, so `said` is never taught to be no event.
    example = predictor.family.encode(one_target, Task("cb", "author", exhaustive=False))
    taught = [token for token in example.labels if token != IGNORED]
    assert predictor.family.vocabulary.text(taught) == "false"
