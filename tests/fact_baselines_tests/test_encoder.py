import json

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel

from fact_baselines.model.encoder import SpanEncoder
from fact_baselines.storage import SavedBert, is_plain_bert
from fact_eval.problems import FactError

SENTENCES = [[5, 9, 7], list(range(2, 62)), [8, 3] * 30, [4] * 45, [6], list(range(40, 10, -1))]
SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "vocab_size": 64}


def encoder_of(kind, folder):
    torch.manual_seed(0)
    settings = AutoConfig.for_model(kind, **SIZES, intermediate_size=24, initializer_range=0.3)
    AutoModel.from_config(settings).save_pretrained(folder)
    return SpanEncoder.from_pretrained(str(folder))


def batch_of(encoder, fixed_shapes=False):
    layout = encoder.lay_out([len(ids) for ids in SENTENCES], fixed_shapes)
    batch = {
        "ids": layout.fill(SENTENCES, encoder.padding_id),
        "positions": layout.positions(),
        "segments": layout.segments(),
    }
    places = [
        start + n
        for start, ids in zip(layout.starts, SENTENCES, strict=True)
        for n in range(len(ids))
    ]
    return batch, torch.tensor(places)


def gradients(encoder, states):
    direction = torch.randn(states.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad((states * direction).sum(), list(encoder.parameters()))


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "electra", "distilbert"])
def test_states_and_gradients_are_those_of_transformers_on_each_sentence_alone(kind, tmp_path):
    encoder = encoder_of(kind, tmp_path).eval()
    alone = torch.cat(
        [encoder.model(torch.tensor([ids])).last_hidden_state[0] for ids in SENTENCES]
    )
    batch, places = batch_of(encoder, fixed_shapes=True)

    assert (len(batch["ids"]) < len(SENTENCES)) == (kind != "distilbert")
    torch.testing.assert_close(encoder(batch)[places], alone, atol=1e-4, rtol=1e-4)
    ours, theirs = gradients(encoder, encoder(batch, places)), gradients(encoder, alone)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("lengths", "rows"), [([20, 21, 22, 22], 4), ([3, 9, 40], 1)])
@torch.inference_mode()
def test_prediction_gives_the_states_of_transformers_in_either_layout(lengths, rows, tmp_path):
    encoder = encoder_of("bert", tmp_path).eval()
    sentences = [list(range(2, 2 + length)) for length in lengths]
    grid = encoder.lay_out(lengths, fixed_shapes=False)
    ids = grid.fill(sentences, encoder.padding_id)
    states = encoder({"ids": ids, "positions": grid.positions(), "segments": grid.segments()})

    assert grid.rows == rows
    for start, sentence in zip(grid.starts, sentences, strict=True):
        alone = encoder.model(torch.tensor([sentence])).last_hidden_state[0]
        ours = states[start : start + len(sentence)]
        torch.testing.assert_close(ours, alone, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("old_names", [False, True])
@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
def test_a_model_loaded_without_transformers_gives_the_same_states(kind, old_names, tmp_path):
    encoder_of(kind, tmp_path / "pretrained").model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    weights = load_file(tmp_path / "model.safetensors")
    if old_names:
        weights = {n.replace("Norm.weight", "Norm.gamma"): w for n, w in weights.items()}
        weights = {n.replace("Norm.bias", "Norm.beta"): w for n, w in weights.items()}
    ours = SpanEncoder(SavedBert(config, weights)).eval()
    theirs = SpanEncoder.from_pretrained(tmp_path).eval()

    assert is_plain_bert(config) and not is_plain_bert(config | {"hidden_act": "relu"})
    torch.testing.assert_close(ours(*batch_of(ours)), theirs(*batch_of(theirs)))
    assert ours.token_limit(4096) == theirs.token_limit(4096)


@pytest.mark.parametrize("kind", ["roberta", "distilbert"])
def test_checkpointing_recomputes_with_the_same_dropout(kind, tmp_path):
    encoder = encoder_of(kind, tmp_path).train()
    found, saved = [], []
    for checkpointing in (False, True):
        encoder.prepare_training(checkpointing, cuda_graph=False)
        torch.manual_seed(2)
        saved.append([])
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: saved[-1].append(t) or t, lambda t: t
        ):
            states = encoder(*batch_of(encoder))
        found.append(gradients(encoder, states))

    torch.testing.assert_close(*found)
    assert len(saved[1]) < len(saved[0]) / 2


def test_the_token_limit_respects_the_position_table(tiny_encoder):
    encoder = SpanEncoder.from_pretrained(str(tiny_encoder))
    assert (encoder.token_limit(100), encoder.token_limit(4096)) == (100, 512)


def test_a_generative_model_is_sent_to_fact_train(tiny_t5_model):
    with pytest.raises(FactError, match="fact-train fit"):
        SpanEncoder.from_pretrained(str(tiny_t5_model))
