"""The commands, through the real harness."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from msgspec.structs import replace
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel

from fact_baselines import SpanConfig, write_compact_run
from fact_baselines.cli import cli
from fact_baselines.family import SpanFamily
from fact_eval import FactError, read_records, record_from_dict, write_records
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


def test_combine_never_writes_over_a_file_of_a_run_or_of_its_input(runs, corpus):
    both = "combine", "ensemble", runs / "pair", runs / "pair"
    for file in (
        runs / "pair/test.predictions.jsonl",
        runs / "pair/run.json",
        corpus / "dev.jsonl",
    ):
        before = file.read_bytes()
        assert "is also an input" in run(*both, "--input", corpus, "--out", file).stderr
        assert file.read_bytes() == before


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_majority_never_writes_over_a_file_of_its_corpus(corpus, split):
    file = corpus / f"{split}.jsonl"
    before = file.read_bytes()
    assert "is also an input" in run("majority", "--data", f"{corpus}:author", "-o", file).stderr
    assert file.read_bytes() == before


def test_one_partly_labelled_sentence_does_not_stop_a_run_from_finding_targets(
    tiny_encoder, tmp_path
):
    write_records([*CHAINS[:3], replace(CHAINS[3], exhaustive=False)], tmp_path / "c/train.jsonl")
    write_records(CHAINS[4:], tmp_path / "c/dev.jsonl")
    config = SpanConfig(model=str(tiny_encoder), data=(str(tmp_path / "c"),), epochs=1)
    [predicted] = Predictor.load(fit(config, tmp_path / "run").path).predict(["The yard shut."])
    assert predicted.exhaustive


def weight_bytes(model):
    return sum(file.stat().st_size for file in model.glob("*.safetensors"))


def test_a_compact_run_is_smaller_and_predicts_the_same(runs, tmp_path):
    compact = write_compact_run(runs / "pair", tmp_path / "compact")
    assert weight_bytes(compact.model) < 0.3 * weight_bytes(runs / "pair/model")
    assert [path.name for path in tmp_path.iterdir()] == ["compact"]
    assert len({path.stat().st_mode for path in compact.model.iterdir()}) == 1
    predicted = Predictor.load(compact.path).predict([r.text for r in CHAINS])
    assert [placed(r) for r in predicted] == [placed(r) for r in CHAINS]


def test_init_from_a_compact_run_starts_within_rounding_of_the_original(runs, tmp_path):
    compact = write_compact_run(runs / "pair", tmp_path / "compact")
    original, rounded = (
        SpanFamily.build(SpanConfig(init=str(path)), compact.tasks, [CHAINS]).network.state_dict()
        for path in (runs / "pair", compact.path)
    )
    for name, weight in original.items():
        half_a_step = weight.abs().amax(-1, keepdim=True) / 254 if weight.dim() == 2 else 0
        assert ((rounded[name] - weight).abs() <= half_a_step * 1.001).all(), name


def test_a_compact_run_works_with_an_encoder_that_needs_transformers(
    corpus, tiny_encoder, tmp_path
):
    encoder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    sizes = {"vocab_size": 420, "dim": 16, "hidden_dim": 32, "n_heads": 2, "n_layers": 1}
    AutoModel.from_config(AutoConfig.for_model("distilbert", **sizes)).save_pretrained(encoder)
    settings = {"head": "regression", "epochs": 1, "keep_overlap": True, "precision": "fp32"}
    fit(SpanConfig(model=str(encoder), data=(str(corpus),), **settings), tmp_path / "run")
    write_compact_run(tmp_path / "run", tmp_path / "compact")
    original, compact = (
        Predictor.load(tmp_path / name, precision="fp32").predict(CHAINS[:1])[0].attitudes
        for name in ("run", "compact")
    )
    assert [a.score for a in compact] == pytest.approx([a.score for a in original], abs=0.02)


def test_a_compact_run_replaces_nothing_and_needs_a_span_run(runs, tmp_path):
    with pytest.raises(FactError, match="exists already"):
        write_compact_run(runs / "pair", runs / "polarity")
    with pytest.raises(FactError, match="inside the run"):
        write_compact_run(runs / "pair", runs / "pair/compact")
    with pytest.raises(FactError, match="only a span run"):
        write_compact_run(Path(__file__).parents[1] / "data/run-format-1", tmp_path / "compact")


def test_a_roberta_run_predicts_without_importing_transformers(runs, tmp_path):
    (tmp_path / "new.txt").write_text(CHAINS[0].text)
    arguments = ["predict", str(runs / "pair"), str(tmp_path / "new.txt")]
    slow = {"transformers", "torch._dynamo", "sympy", "spacy", "pytorch_lightning", "sklearn"}
    code = (
        "import sys; from fact_train.cli import cli; "
        f"cli({arguments}, standalone_mode=False); print({slow} & set(sys.modules))"
    )
    prediction, imported = subprocess.check_output([sys.executable, "-c", code]).splitlines()
    assert placed(record_from_dict(json.loads(prediction))) == placed(CHAINS[0])
    assert imported == b"set()"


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
