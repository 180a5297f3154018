from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from fact_eval.problems import FactError
from fact_train import Run, fit
from fact_train.generative.t5 import set_relative_rates
from fact_train.harness.workspace import Workspace
from tests.support import ROOT
from tests.tiny import tiny_t5
from tests.toy import by_heart, interrupt_in_epoch


@pytest.fixture
def one_update(toy_corpus, tmp_path):
    return by_heart(tiny_t5(tmp_path / "t5"), toy_corpus, weight=(1.0,), learning_rate=1e-3)


def test_a_rate_follows_its_tensors_size():
    sizes = [0.0, 0.03, 0.25, 11.0]
    network = torch.nn.ParameterList(torch.full((3, 3), -size) for size in sizes)
    set_relative_rates(network)
    assert [tensor.rate_scale for tensor in network] == [1 / 256, 1 / 8, 1, 32]


@pytest.mark.parametrize(("rates", "scale"), [("relative", 4), ("uniform", 1)])
def test_the_first_update_moves_a_tensor_by_its_own_rate(one_update, tmp_path, rates, scale):
    run = fit(replace(one_update, rates=rates), tmp_path / "run")
    name = "encoder.final_layer_norm.weight"  # it starts as ones, four times the usual size
    moved = load_file(run.model / "model.safetensors")[name] - 1
    assert moved.abs().max() == pytest.approx(scale * 1e-3, rel=0.01)


def test_a_run_that_states_no_rates_had_uniform_ones():
    assert Run.open(ROOT / "tests" / "data" / "run-format-1").config.rates == "uniform"


def test_an_unfinished_run_that_states_no_rates_resumes_with_uniform_ones(one_update, tmp_path):
    config, out = replace(one_update, rates="uniform", epochs=2), tmp_path / "run"
    with interrupt_in_epoch(2):
        fit(config, out)
    state = Workspace(out).load_state()
    del state["manifest"]["config"]["rates"]
    Workspace(out).save_state(state)
    with pytest.raises(FactError, match="rates was 'uniform' and is now 'relative'"):
        fit(replace(config, rates="relative"), out, resume=True)
    resumed = fit(config, out, resume=True)
    assert "resuming after epoch 1" in (resumed.path / "train.log").read_text()
