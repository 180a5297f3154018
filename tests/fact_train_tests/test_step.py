"""The packed step computes what transformers computes."""

import copy
import random

import pytest
import torch
from transformers import MT5Config, T5Config

from fact_train import GenerativeConfig
from fact_train.generative.family import GenerativeFamily
from fact_train.generative.t5 import IGNORED, cross_entropy
from fact_train.harness.family import Task
from fact_train.harness.step import GraphedStep, TrainingStep
from fact_train.modeling.layers import batches_by_length, dropout, pack, round_up
from tests.tiny import tiny_t5
from tests.toy import TOY

TASK = Task("toy", "chains")


def build(model, **settings):
    config = GenerativeConfig(model=str(model), **settings)
    family = GenerativeFamily.build(config, [TASK], [TOY])
    return family, config, [family.encode(record, TASK) for record in TOY * 3]


def transformers_loss(network, examples):
    def padded(rows, value):
        rows = [torch.tensor(row) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)

    inputs = padded([example.inputs for example in examples], 0)
    labels = padded([example.labels for example in examples], IGNORED)
    return network(input_ids=inputs, attention_mask=inputs != 0, labels=labels).loss


def assert_same_weights(ours, theirs, tolerance):
    for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(one, other, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("config_type", "changes", "checkpointing"),
    [
        (T5Config, {}, False),
        (T5Config, {}, True),
        (T5Config, {"feed_forward_proj": "relu", "tie_word_embeddings": True}, False),
        (MT5Config, {}, False),
    ],
)
def test_loss_and_gradients_equal_transformers(tmp_path, config_type, changes, checkpointing):
    family, _, examples = build(
        tiny_t5(tmp_path, config_type, **changes), checkpointing=checkpointing
    )
    reference = copy.deepcopy(family.network)
    ours = family.loss(family.collate(examples, fixed_shapes=checkpointing))
    theirs = transformers_loss(reference, examples)
    torch.testing.assert_close(ours, theirs)
    ours.backward()
    theirs.backward()
    for one, other in zip(family.network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(one.grad, other.grad, atol=1e-5, rtol=1e-3)


def test_an_accumulated_clipped_update_equals_plain_adamw(tiny_t5_model):
    family, config, examples = build(tiny_t5_model, clip=0.1, rates="uniform")
    reference = copy.deepcopy(family.network)
    optimizer = torch.optim.AdamW(reference.parameters(), lr=1e-3, weight_decay=0)
    step = TrainingStep(family, config, torch.float32)
    step.set_rate(1e-3)
    for halves in ([examples[:3], examples[3:6]], [examples[6:7], examples[2:4]]):
        step([family.collate(half, fixed_shapes=False) for half in halves])
        (sum(transformers_loss(reference, half) for half in halves) / 2).backward()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
    assert_same_weights(family.network, reference, 1e-4)


def test_the_loss_reads_no_value_on_the_host(tiny_t5_model):
    family, _, examples = build(tiny_t5_model)
    batch = {name: t.to("meta") for name, t in family.collate(examples, True).items()}
    family.network.to("meta")
    family.loss(batch).backward()  # a meta tensor has no values, so any read would raise
    assert family.network.shared.weight.grad.is_meta


def test_a_nearly_certain_token_keeps_its_gradient_in_bf16():
    logits = torch.tensor([[9.0, 0.0, 0.0]], dtype=torch.bfloat16, requires_grad=True)
    cross_entropy(logits, torch.tensor([0])).backward()
    assert logits.grad[0].tolist() == pytest.approx([-2.47e-4, 1.23e-4, 1.23e-4], rel=0.02)


@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(200_003), rate, training=True)
    assert float((dropped == 0).float().mean()) == pytest.approx(rate, abs=0.005)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


def test_packing_keeps_every_sequence_whole_and_on_one_row():
    rng = random.Random(0)
    for fixed_shapes in (False, True) * 25:
        count = rng.randint(1, 40)
        sides = [[rng.randint(1, most) for _ in range(count)] for most in (200, 50)]
        layouts = pack(*sides, fixed_shapes=fixed_shapes)
        for lengths, layout in zip(sides, layouts, strict=True):
            assert layout.segments().flatten().bincount()[1:].tolist() == lengths
        rows = [
            [
                (start // grid.width, (start + n - 1) // grid.width)
                for start, n in zip(grid.starts, grid.lengths, strict=True)
            ]
            for grid in layouts
        ]
        assert rows[0] == rows[1] and all(first == last for first, last in rows[0])


def test_fixed_shapes_are_few():
    assert sorted({round_up(size) for size in range(1, 49)}) == [
        1,
        2,
        3,
        4,
        6,
        8,
        12,
        16,
        24,
        32,
        48,
    ]


def test_batches_by_length_keep_both_limits():
    assert batches_by_length([9, 1, 2, 1, 30], max_items=3, max_tokens=20) == [[1, 3, 2], [0], [4]]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_captured_step_trains_as_the_eager_step_does(tiny_t5_model):
    networks = []
    for wrap in (lambda step: step, GraphedStep):
        family, config, examples = build(tiny_t5_model)
        family.network.cuda().train()
        step = TrainingStep(family, config, torch.float32)
        run = wrap(step)
        for number in range(8):
            step.set_rate(1e-3 / (number + 1))
            batch = family.collate(examples[number % 2 :: 2], fixed_shapes=True)
            run([{name: tensor.cuda() for name, tensor in batch.items()}])
        networks.append(family.network)
    assert_same_weights(*networks, 1e-4)
