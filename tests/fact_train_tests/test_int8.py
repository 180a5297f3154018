"""The int8 linear layer, against the float layer that it replaces."""

import pytest
import torch
from torch import nn

from fact_train.modeling import int8
from fact_train.modeling.int8 import Int8Linear, has_fast_int8, quantize_layers, quantize_rows

needs_int8 = pytest.mark.skipif(not has_fast_int8(), reason="this CPU has no fast int8")


def test_each_row_is_rounded_on_its_own_scale():
    integers, scales = quantize_rows(torch.tensor([[254.0, -3.2], [0.0, 0.0], [0.05, -0.127]]))
    assert integers.tolist() == [[127, -2], [0, 0], [50, -127]]
    assert scales.flatten().tolist() == pytest.approx([2, 0, 0.001])


@needs_int8
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("bias", [True, False])
@torch.inference_mode()
def test_a_token_with_huge_values_costs_the_others_no_precision(bias, dtype):
    torch.manual_seed(0)
    linear = nn.Linear(96, 40, bias=bias)
    states = torch.randn(4, 30, 96)
    states[0, 0] *= 1e4
    expected = linear(states)
    found = Int8Linear(linear).to(dtype)(states.to(dtype))
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert found.dtype == dtype
    assert 1e-3 < errors.max() < 0.03


@needs_int8
@torch.inference_mode()
def test_the_largest_products_do_not_overflow():
    linear = nn.Linear(64, 2, bias=False)
    linear.weight[0], linear.weight[1] = 1, -1
    states = torch.tensor([[1.0] * 64, [-1.0] * 64, [0.0] * 64] * 40)
    torch.testing.assert_close(Int8Linear(linear)(states), linear(states))


def test_a_few_tokens_are_multiplied_as_floats():
    linear, states = nn.Linear(8, 4), torch.randn(3, 8)
    assert torch.equal(Int8Linear(linear)(states), linear(states))


@pytest.mark.parametrize("is_fast", [True, False])
def test_only_transformer_layers_change_and_only_where_int8_is_fast(is_fast, monkeypatch):
    monkeypatch.setattr(int8, "has_fast_int8", lambda: is_fast)
    layers = nn.ModuleList([nn.Sequential(nn.Linear(4, 4))])
    network = nn.ModuleDict({"layers": layers, "head": nn.Linear(4, 2)})
    quantize_layers(network)
    assert isinstance(layers[0][0], Int8Linear) == is_fast
    assert isinstance(network["head"], nn.Linear)
