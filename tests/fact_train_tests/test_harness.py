"""Runs: what they hold, how they stop, resume and fail, and that nothing is lost."""

import json
import re
import resource
import shutil
import signal
from dataclasses import fields, replace

import pytest
import torch
from click.testing import CliRunner
from msgspec.structs import replace as with_fields
from safetensors.torch import load_file, save_file

from fact_eval import read_records, score
from fact_eval.problems import FactError
from fact_train import GenerativeConfig, Predictor, Run, fit
from fact_train.cli import cli
from fact_train.generative.family import GenerativeFamily
from fact_train.generative.prompts import make_prompts
from fact_train.harness.data import load_data
from fact_train.harness.family import Task
from fact_train.harness.schedule import Stage, epoch_order, learning_rate, updates
from fact_train.harness.workspace import Workspace
from fact_train.modeling.device import cast_for_inference, pick_device
from tests.support import ROOT
from tests.tiny import tiny_t5
from tests.toy import (
    TOY,
    by_heart,
    interrupt_in_epoch,
    labelled,
    save_before_every_update,
    write_corpus,
)


@pytest.fixture
def quick(tiny_t5_model, toy_corpus):
    return by_heart(tiny_t5_model, toy_corpus, weight=(), max_tokens=48)


def invoke(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)))


def weights(run):
    return load_file(run.model / "model.safetensors")


def test_a_run_holds_what_is_needed_to_repeat_and_use_it(memorized_run, toy_corpus, tmp_path):
    moved = Run.open(shutil.copytree(memorized_run, tmp_path / "moved"))
    assert moved.config.learning_rate == 6e-3
    assert set(moved.manifest["config"]) == {field.name for field in fields(GenerativeConfig)}
    assert torch.__version__.startswith(moved.manifest["versions"]["torch"])
    assert set(moved.manifest["data_hashes"]["toy:chains"]) == {"train", "dev", "test"}
    assert "would reach dev_full 1.0000" in (moved.path / "train.log").read_text()
    assert list(moved.path.glob("logs/csv/*/metrics.csv"))
    assert score(toy_corpus / "test.jsonl", moved.predictions("test")) == moved.scores["test"]
    assert Predictor.load(moved.path).predict(TOY[0].text)[0].output == "sold true"


def test_a_run_of_format_one_opens():
    predictor = Predictor.load(ROOT / "tests" / "data" / "run-format-1")
    assert predictor.predict(TOY[1].text)[0].output == "said true, rise unknown Wu true"
    assert predictor.run.scores["test"]["full"]["f1"] == 1


def test_a_run_of_a_later_format_is_refused(memorized_run, tmp_path):
    manifest = json.loads((memorized_run / "run.json").read_text()) | {"format": 2}
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(FactError, match="Upgrade"):
        Run.open(tmp_path)


@pytest.mark.parametrize("tied", [False, True])
def test_logits_survive_save_and_load(tmp_path, tied):
    config = GenerativeConfig(model=str(tiny_t5(tmp_path / "t5", tie_word_embeddings=tied)))
    task = Task("toy", "chains")
    family = GenerativeFamily.build(config, [task], [TOY])
    batch = family.collate([family.encode(record, task) for record in TOY], False)
    family.save(tmp_path)
    loaded = GenerativeFamily.load(tmp_path, config, [task])
    assert torch.equal(family.t5.logits(batch), loaded.t5.logits(batch))
    assert (loaded.network.lm_head.weight is loaded.network.shared.weight) == tied


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 4},
        {"epochs": 4, "validate_every": 3},
        {"epochs": 2, "finetune_epochs": 2, "lora_rank": 2},
    ],
)
def test_a_run_stopped_in_its_third_epoch_resumes_to_the_same_weights(quick, tmp_path, settings):
    model = tiny_t5(tmp_path / "t5", dropout_rate=0.1)
    config = replace(quick, model=str(model), batch_size=2, **settings)
    straight = fit(config, tmp_path / "straight")
    with interrupt_in_epoch(3):
        fit(config, tmp_path / "stopped")
    with pytest.raises(FactError, match="--resume"):
        fit(config, tmp_path / "stopped")
    with pytest.raises(FactError, match="seed was 42 and is now 1"):
        fit(replace(config, seed=1), tmp_path / "stopped", resume=True)
    resumed = fit(config, tmp_path / "stopped", resume=True)
    assert resumed.manifest["training"]["history"] == straight.manifest["training"]["history"]
    torch.testing.assert_close(weights(resumed), weights(straight), atol=0, rtol=0)
    assert "resuming after epoch 2" in (resumed.path / "train.log").read_text()


def test_a_killed_run_exits_with_a_failure_and_can_be_resumed(quick, tmp_path):
    with interrupt_in_epoch(1, signal.SIGTERM) as stop:
        fit(replace(quick, epochs=2), tmp_path)
    assert stop.value.code == 143 and Workspace(tmp_path).resumable


def test_ctrl_c_still_works_after_it_has_stopped_a_run(quick, tmp_path):
    with interrupt_in_epoch(1):
        try:
            fit(quick, tmp_path)
        finally:
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda run: (run / "model/tokenizer.json").unlink(), "has no tokenizer.json"),
        (lambda run: (run / "model/tokenizer.json").write_text("{}"), "model cannot be loaded"),
        (lambda run: save_file({}, run / "model/model.safetensors"), "of its weights"),
        (lambda run: shutil.rmtree(run / "model"), "has no model folder"),
        (lambda run: (run / "run.json").write_text('{"tasks": []}'), "not the manifest"),
    ],
)
def test_a_damaged_run_is_refused(memorized_run, tmp_path, damage, message):
    damage(shutil.copytree(memorized_run, tmp_path / "run"))
    with pytest.raises(FactError, match=message):
        Predictor.load(tmp_path / "run")


def test_a_run_that_learnt_only_labels_is_not_asked_to_find_targets(quick, tmp_path):
    partial = [with_fields(TOY[0], projection="author", exhaustive=False)]
    corpus = write_corpus(tmp_path / "cb", partial, [], [])
    predictor = Predictor.load(fit(replace(quick, data=(str(corpus),)), tmp_path / "run").path)
    assert [a.target.text for a in predictor.predict(partial)[0].attitudes] == ["sold"]
    with pytest.raises(FactError, match="only labels given targets"):
        predictor.predict(TOY[0].text)


def test_training_stops_when_dev_stops_improving(quick, memorized_run, tmp_path):
    config = replace(quick, init=str(memorized_run), epochs=9, patience=2, learning_rate=1e-6)
    history = fit(config, tmp_path).manifest["training"]["history"]
    assert [epoch["dev_full"] for epoch in history] == [1, 1, 1]


def test_patience_counts_validations_inside_an_epoch(quick, memorized_run, tmp_path):
    config = replace(quick, init=str(memorized_run), epochs=9, patience=2, learning_rate=1e-6)
    config = replace(config, weight=(2.0,), batch_size=1, validate_every=2, finetune_epochs=1)
    log = (fit(config, tmp_path).path / "train.log").read_text()
    moments = re.findall(r" (update \d+|epoch \d+): ", log)
    first_stage = ["update 2", "update 4", "update 6", "epoch 1"]
    assert moments == [*first_stage, "update 8", "update 10", "epoch 2"]


def test_a_run_shorter_than_the_interval_is_validated_once_at_its_end(quick, tmp_path):
    training = fit(replace(quick, epochs=2, validate_every=500), tmp_path).manifest["training"]
    assert ["dev_full" in epoch for epoch in training["history"]] == [False, True]
    assert training["best_epoch"] == 2


def test_the_training_time_includes_the_time_before_a_stop(quick, tmp_path):
    with interrupt_in_epoch(1):
        fit(quick, tmp_path)
    workspace = Workspace(tmp_path)
    state = workspace.load_state()
    assert state["seconds"] > 0
    workspace.save_state(state | {"seconds": 5000})
    assert fit(quick, tmp_path, resume=True).manifest["training"]["seconds"] > 5000


@pytest.mark.parametrize(("protocol", "name"), [("default", "cb "), ("paper", "")])
def test_only_the_papers_protocol_gives_a_second_corpus_the_plain_prefix(quick, protocol, name):
    tasks = [Task("news", "source-target"), Task("cb", "author")]
    prompts = make_prompts(replace(quick, protocol=protocol), tasks, [TOY, TOY])
    assert prompts["cb:author"].prefix == f"{name}author only factuality: "


def test_the_best_epoch_is_kept_not_the_last(quick, memorized_run, tmp_path):
    unlearning = write_corpus(tmp_path / "wrong", [labelled("1", TOY[0].text, "sold CT-")])
    config = replace(quick, data=(str(unlearning),), init=str(memorized_run), epochs=6)
    run = fit(replace(config, warmup=0.9, learning_rate=5e-3), tmp_path / "run")
    figures = [epoch["dev_full"] for epoch in run.manifest["training"]["history"]]
    assert run.scores["dev"]["full"]["f1"] == max(figures) > figures[-1]


def test_a_run_is_replaced_only_when_asked_and_only_by_a_whole_one(quick, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    first = weights(fit(quick, tmp_path))
    with pytest.raises(FactError, match="already holds a run"):
        fit(quick, tmp_path)
    with pytest.raises(FactError, match="model cannot be loaded"):
        fit(replace(quick, model=str(tmp_path / "no" / "such")), tmp_path, overwrite=True)
    torch.testing.assert_close(weights(fit(quick, tmp_path, resume=True)), first)
    assert fit(replace(quick, seed=1), tmp_path, overwrite=True).config.seed == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("mine", ["logs", "unfinished/thesis"])
def test_files_that_are_not_a_runs_are_never_replaced(quick, tmp_path, mine):
    (tmp_path / mine).mkdir(parents=True)
    with pytest.raises(FactError, match=r"belongs to no run.*Choose another --out"):
        fit(quick, tmp_path, overwrite=True)
    assert (tmp_path / mine).exists() and len(list(tmp_path.iterdir())) == 1


def test_too_little_gpu_memory_says_what_to_change(quick, tmp_path, monkeypatch):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(GenerativeFamily, "loss", exhausted)
    with pytest.raises(FactError, match="Lower --batch-size and raise --accumulate"):
        fit(quick, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_two_runs_cannot_share_a_folder(quick, tmp_path):
    with (
        Workspace(tmp_path).claimed(False, False),
        pytest.raises(FactError, match="Another process"),
    ):
        fit(quick, tmp_path)


def test_a_full_disk_keeps_the_last_epoch(quick, tmp_path, monkeypatch):
    save_before_every_update(monkeypatch)
    config = replace(quick, epochs=3)
    with interrupt_in_epoch(2):
        fit(config, tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(FactError, match=r"no room.*resume"):
            fit(config, tmp_path, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(fit(config, tmp_path, resume=True).manifest["training"]["history"]) == 3


def test_a_disk_that_fills_under_the_log_gives_one_line(quick, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        result = invoke("fit", "--data", "sample", "--model", quick.model, "--out", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Make room" in result.stderr and "Traceback" not in result.stderr


def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_nothing(quick, tmp_path):
    broken = tiny_t5(tmp_path / "t5", layer_norm_epsilon=-1e9)
    with pytest.raises(FactError, match="The loss is nan in epoch 1"):
        fit(replace(quick, model=str(broken)), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("protocol", "left"), [("default", 1), ("paper", 2)])
def test_auxiliary_sentences_that_leak_are_removed(tmp_path, caplog, protocol, left):
    train = [
        labelled("a", "OKAFOR sold the yard !", "sold CT+"),
        labelled("b", "It fell.", "fell CT+"),
    ]
    first = write_corpus(tmp_path / "first", TOY[1:6], TOY[:1], [])
    data = str(first), str(write_corpus(tmp_path / "other", train))
    main, other = load_data(GenerativeConfig(data=data, protocol=protocol))
    assert (len(main.train), len(other.train)) == (5, left)
    assert "other:chains: 1 training sentences are also in" in caplog.text


def test_corpora_mix_in_proportion_or_by_weight():
    corpora = [list("abcd"), list("xy")]
    assert sorted(epoch_order(Stage(1, corpora, [1, 1]), 0, 0)) == list("abcdxy")
    weighted = epoch_order(Stage(1, corpora, [0.5, 2]), 0, 0)
    assert (len(weighted), weighted.count("x"), weighted.count("y")) == (6, 2, 2)


def test_processes_share_each_update_and_none_is_idle():
    config = GenerativeConfig(batch_size=2)
    first, second = (updates(list("abcde"), config, rank, 2) for rank in (0, 1))
    assert (first, second) == ([[["a", "c"]], [["e"]]], [[["b", "d"]], [["e"]]])


def test_the_rate_rises_then_falls():
    config = GenerativeConfig(learning_rate=1.0, warmup=0.2)
    assert [learning_rate(config, done, 5) for done in range(5)] == [0.5, 1, 0.75, 0.5, 0.25]


def test_two_processes_under_ddp_score_an_odd_number_of_rows_once_each(quick, tmp_path):
    config = replace(quick, devices=2, weight=(120.0,), batch_size=2, accumulate=2)
    run = fit(config, tmp_path)
    assert [r.id for r in read_records(run.predictions("dev"))] == [r.id for r in TOY]
    assert (
        run.manifest["training"]["history"][0]["dev_full"] == run.scores["dev"]["full"]["f1"] > 0.9
    )


def test_validation_in_bf16_keeps_the_hooks_that_ddp_averages_gradients_in():
    layer, calls = torch.nn.Linear(2, 2), []
    accumulator = torch.autograd.graph.get_gradient_edge(layer.weight).node
    accumulator.register_hook(lambda *_: calls.append("reduce"))
    with cast_for_inference(layer, torch.bfloat16):
        assert layer.weight.dtype == torch.bfloat16
    layer(torch.ones(2)).sum().backward()
    assert calls == ["reduce"]


def test_more_devices_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(FactError, match="torch sees 1"):
        pick_device("auto", 2)


def test_flags_override_a_toml_file_and_seeds_give_a_mean_and_sd(quick, tmp_path):
    settings = tmp_path / "settings.toml"
    lines = (
        f'model = "{quick.model}"\r\ndata = "{quick.data[0]}"\r\nmax-tokens = 48\r\nepochs = 9\r\n'
    )
    lines += "keep-overlap = true\r\n"
    settings.write_bytes(lines.encode("utf-8-sig"))
    arguments = "fit", "--config", settings, "--epochs", 1, "--seeds", "7,21", "--out", tmp_path
    figure = json.loads(invoke(*arguments, "--json").stdout)["test"]["full_f1"]
    runs = [Run.open(tmp_path / f"seed-{seed}") for seed in (7, 21)]
    assert [(run.config.seed, run.config.epochs) for run in runs] == [(7, 1), (21, 1)]
    assert figure["values"] == [run.scores["test"]["full"]["f1"] for run in runs]
    assert f"{figure['mean']:.3f} ± {figure['sd']:.3f}" in invoke(*arguments, "--resume").stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 3", "The setting 'epoch' is unknown. Did you mean 'epochs'?"),
        ("epochs = 0", "$.epochs"),
        ("learning_rate = 0,001", "line 1"),
        ('data = "sample:chain"', "Did you mean 'chains'?"),
        ('data = "sample"\nweight = [1, 2]', "one --weight for each"),
        ('data = "sample"\nmodel = "{model}"\nformat = "inline"', "cannot hold the chains"),
        ('data = "sample"\nmodel = "{model}"\nmax_tokens = 20', "train split: The sentence"),
        ('data = "sample"\nmodel = "{model}"\nmax_train = 9\nweight = [0.01]', "no sentence"),
        ('data = "sample"\nmodel = "{encoder}"', "fact-baselines"),
        ("", "nothing to train on"),
    ],
)
def test_bad_settings_give_one_line_and_no_run(
    tmp_path, tiny_t5_model, tiny_encoder, content, message
):
    (tmp_path / "bad.toml").write_text(content.format(model=tiny_t5_model, encoder=tiny_encoder))
    result = invoke("fit", "--config", tmp_path / "bad.toml", "--out", tmp_path / "run")
    assert result.exit_code == 1 and message in result.stderr.splitlines()[-1]
    assert not (tmp_path / "run").exists()
