"""The int8 linear layer, against the float layer that it replaces."""

import pytest
import torch
from torch import nn

from fact_train.modeling import int8
from fact_train.modeling.int8 import (
    Int8Linear,
    apply_each,
    has_fast_int8,
    quantize_layers,
    quantize_rows,
)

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
    linear = nn.Linear(512, 256, bias=bias)
    states = torch.randn(10, 30, 512)
    states[0, 0] *= 1e4
    expected = linear(states)
    found = Int8Linear(linear).to(dtype)(states.to(dtype))
    errors = (found - expected).norm(dim=-1) / expected.norm(dim=-1)
    assert found.dtype == dtype
    assert 1e-3 < errors.max() < 0.03


@needs_int8
@torch.inference_mode()
def test_the_largest_products_do_not_overflow():
    linear = nn.Linear(512, 256, bias=False)
    linear.weight[:128], linear.weight[128:] = 1, -1
    states = torch.tensor([[1.0] * 512, [-1.0] * 512, [0.0] * 512] * 100)
    torch.testing.assert_close(Int8Linear(linear)(states), linear(states))


@needs_int8
@torch.inference_mode()
def test_no_pattern_of_large_weights_overflows():
    torch.manual_seed(0)
    linear = nn.Linear(512, 256, bias=False)
    linear.weight.zero_()
    for row, weights in enumerate(linear.weight):
        # Each row has two large weights, at a distance of one to four.
        weights[row], weights[row + 1 + row // 64] = 1, torch.randn(()).sign()
    states = torch.randn(300, 512).sign()
    torch.testing.assert_close(Int8Linear(linear)(states), linear(states), atol=0.03, rtol=0)


@needs_int8
@torch.inference_mode()
def test_layers_that_share_their_input_give_what_each_gives_alone():
    layers = [Int8Linear(nn.Linear(512, width)) for width in (256, 384)]
    states = torch.randn(4, 30, 512)
    for layer, together in zip(layers, apply_each(layers, states), strict=True):
        assert torch.equal(together, layer(states))


@needs_int8
@torch.inference_mode()
def test_a_token_gives_the_same_in_a_small_batch_and_in_a_large_one():
    layer, states = Int8Linear(nn.Linear(512, 384)), torch.randn(200, 512)
    torch.testing.assert_close(layer(states[:4]), layer(states)[:4])


def test_a_few_tokens_are_multiplied_as_floats():
    linear, states = nn.Linear(512, 256), torch.randn(3, 512)
    assert torch.equal(Int8Linear(linear)(states), linear(states))


@pytest.mark.parametrize("is_fast", [True, False])
def test_only_wide_transformer_layers_change_and_only_where_int8_is_fast(is_fast, monkeypatch):
    monkeypatch.setattr(int8, "has_fast_int8", lambda: is_fast)
    layers = nn.ModuleList([nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 4))])
    network = nn.ModuleDict({"layers": layers, "head": nn.Linear(256, 256)})
    quantize_layers(network)
    assert isinstance(layers[0][0], Int8Linear) == is_fast
    assert isinstance(layers[0][1], nn.Linear)
    assert isinstance(network["head"], nn.Linear)
