"""The commands, through the real harness."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
from click.testing import CliRunner
from msgspec.structs import replace
from safetensors.torch import load_file

from fact_baselines import SpanConfig
from fact_baselines.cli import cli
from fact_baselines.family import SpanFamily
from fact_eval.files import read_records, record_from_dict, write_records
from fact_eval.records import Record
from fact_train import Predictor, fit
from fact_train.harness.family import Task
from tests.fact_baselines_tests.support import CHAINS, placed, summary
from tests.toy import interrupt_in_epoch


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def printed(result):
    assert result.exit_code == 0, result.output
    return [record_from_dict(json.loads(line)) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpora") / "news"
    folder.mkdir()
    for split in ("train", "dev", "test"):
        records = [replace(r, id=f"{split}-{r.id}") for r in CHAINS]
        write_records(records, folder / f"{split}.jsonl")
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory, corpus, tiny_encoder):
    folder = tmp_path_factory.mktemp("runs")
    for head, passes in [("pair", 100), ("polarity", 40)]:
        options = {"data": corpus, "model": tiny_encoder, "head": head, "out": folder / head}
        options |= {"epochs": 2, "weight": passes, "learning-rate": 2e-3, "head-rate": 2}
        options |= {"batch-size": 7, "precision": "fp32"}
        result = run(
            "fit", "--keep-overlap", *(f"--{name}={value}" for name, value in options.items())
        )
        assert result.exit_code == 0, result.output
    return folder


def test_a_pair_run_learns_its_data_and_works_after_a_move(runs, tmp_path):
    assert json.loads((runs / "pair" / "scores.json").read_text())["test"]["full"]["f1"] == 1
    moved = shutil.copytree(runs / "pair", tmp_path / "moved")
    [predicted] = Predictor.load(moved).predict([CHAINS[0].text])
    assert placed(predicted) == placed(CHAINS[0])


def test_combine_takes_runs_and_files_alike(runs, tmp_path):
    file = runs / "polarity" / "dev.predictions.jsonl"
    from_runs = printed(run("combine", "polarity", runs / "polarity", runs / "pair", "--split=dev"))
    run("combine", "polarity", file, runs / "pair", "--split=dev", "--out", tmp_path / "out.jsonl")
    assert read_records(tmp_path / "out.jsonl") == from_runs
    assert [placed(r) for r in from_runs] == [placed(r) for r in CHAINS]


def test_on_new_text_a_polarity_run_labels_the_targets_that_the_other_finds(runs, tmp_path):
    write_records([Record("new", CHAINS[5].text)], tmp_path / "new.jsonl")
    both = runs / "polarity", runs / "pair"
    [combined] = printed(run("combine", "polarity", *both, "--input", tmp_path / "new.jsonl"))
    assert summary(combined) == {"sold off": "CT-"}
    assert combined.exhaustive


def test_combine_keeps_a_long_quotation_from_the_author(runs, tmp_path):
    quoted = replace(CHAINS[5], extra={"quoted": [[0, len(CHAINS[5].text)]]})
    write_records([quoted], tmp_path / "new.jsonl")
    arguments = runs / "pair", runs / "pair", "--gold-heads", "--input", tmp_path / "new.jsonl"
    assert summary(printed(run("combine", "ensemble", *arguments))[0])["sold off"] == "UU"


def test_a_stopped_run_resumes_to_the_same_weights(corpus, tiny_encoder, tmp_path):
    data = f"{corpus}:chains", f"{corpus}:author"
    config = SpanConfig(
        model=str(tiny_encoder), data=data, epochs=2, finetune_epochs=1, keep_overlap=True
    )
    straight = fit(config, tmp_path / "straight")
    with interrupt_in_epoch(2):
        fit(config, tmp_path / "stopped")
    resumed = fit(config, tmp_path / "stopped", resume=True)
    assert "resuming after epoch 1" in (resumed.path / "train.log").read_text()
    assert resumed.manifest["training"]["history"] == straight.manifest["training"]["history"]
    for file in ("model.safetensors", "heads.safetensors"):
        assert (resumed.model / file).read_bytes() == (straight.model / file).read_bytes()


def test_combine_never_writes_over_one_of_its_systems(runs):
    file = runs / "pair" / "dev.predictions.jsonl"
    assert "is also an input" in run("combine", "ensemble", file, file, "--out", file).stderr


def test_a_mistyped_combiner_gets_a_suggestion(runs):
    result = run("combine", "pos_switch", runs / "pair", runs / "pair")
    assert result.exit_code == 1 and "Did you mean 'pos-switch'" in result.stderr


def test_majority_labels_the_test_split(corpus):
    predicted = printed(run("majority", "--data", f"{corpus}:author"))
    assert [r.id for r in predicted] == [f"test-{r.id}" for r in CHAINS]
    assert {a.label for r in predicted for a in r.attitudes} == {"UU"}


def test_init_keeps_what_fits_and_gives_a_new_corpus_the_common_head(runs):
    config = SpanConfig(init=str(runs / "pair"))
    tasks = [Task("other", "chains"), Task("news", "chains")]
    weights = SpanFamily.build(config, tasks, [CHAINS] * 2).network.state_dict()
    saved = load_file(runs / "pair" / "model" / "heads.safetensors")
    assert all(torch.equal(weights[name], weight) for name, weight in saved.items())
    assert not weights["pairs.readout.corrections.heads.other:chains.weight"].any()


def test_lora_trains_attention_and_the_heads_and_saves_a_plain_model(runs, corpus, tmp_path):
    settings = {"init": str(runs / "polarity"), "head": "classifier", "lora_rank": 2, "epochs": 1}
    trained = fit(
        SpanConfig(data=(str(corpus),), checkpointing=True, keep_overlap=True, **settings),
        tmp_path / "run",
    )
    changed = set()
    for file in ("model.safetensors", "heads.safetensors"):
        before, after = load_file(runs / "polarity/model" / file), load_file(trained.model / file)
        assert before.keys() == after.keys()
        changed |= {n.split(".")[-2] for n in before if not torch.equal(before[n], after[n])}
    assert changed == {"query", "value", "score", "0", "2", "4"}


def test_help_and_the_combiners_load_neither_torch_nor_spacy():
    code = "import sys, fact_baselines.cli; print({'torch', 'spacy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
