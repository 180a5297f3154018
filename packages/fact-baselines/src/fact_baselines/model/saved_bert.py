"""Load a saved BERT or RoBERTa model and its tokenizer without transformers.

Importing transformers' model classes takes several times as long as importing torch, and a
prediction needs none of their code: the forward pass is in encoder.py. The two classes here offer
the few attributes and methods of transformers' objects that this package uses.
"""

import json
from collections import OrderedDict
from pathlib import Path
from typing import Any

import msgspec
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from torch import Tensor, nn

CONFIG_FILE = "config.json"
ENCODER_FILE = "model.safetensors"

_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")


class BertSettings(msgspec.Struct, frozen=True):
    """The fields of transformers' `config.json` that the forward pass depends on."""

    model_type: str
    vocab_size: int
    type_vocab_size: int
    max_position_embeddings: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float
    hidden_dropout_prob: float
    attention_probs_dropout_prob: float
    pad_token_id: int | None = None
    is_decoder: bool = False


def is_plain_bert(config: dict[str, Any]) -> bool:
    """Return whether `SavedBert` can stand in for the model with this `config.json`."""
    return (
        config.get("model_type") in _MODEL_TYPES
        and config.get("hidden_act") == "gelu"
        and not config.get("is_decoder")
    )


class SavedBert(nn.Module):
    """The layers of a BERT or RoBERTa encoder, under the names that transformers gives them."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.whole_config = config
        self.config = msgspec.convert(config, BertSettings)
        self.embeddings = _embeddings(self.config)
        layers = [_layer(self.config) for _ in range(self.config.num_hidden_layers)]
        self.encoder = nn.ModuleDict({"layer": nn.ModuleList(layers)})
        # With `assign`, the saved tensors take the place of the empty ones without being copied.
        self.load_state_dict({_modern_name(name): weights[name] for name in weights}, assign=True)

    def save_pretrained(self, folder: Path) -> None:
        """Write the files that this model was made from."""
        (folder / CONFIG_FILE).write_text(json.dumps(self.whole_config, indent=2), encoding="utf-8")
        save_file(self.state_dict(), folder / ENCODER_FILE, metadata={"format": "pt"})


class SavedTokenizer:
    """The tokenizer in a folder that transformers saved."""

    def __init__(self, folder: Path) -> None:
        self.backend_tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.settings = (folder / "tokenizer_config.json").read_bytes()

    def save_pretrained(self, folder: Path) -> None:
        """Write the files that this tokenizer was made from."""
        self.backend_tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_bytes(self.settings)


def _modern_name(name: str) -> str:
    """Return a weight's usual name. The original BERT models have others for their LayerNorms."""
    name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
    return name.replace("LayerNorm.beta", "LayerNorm.bias")


def _embeddings(config: BertSettings) -> nn.Module:
    size = config.hidden_size
    return nn.ModuleDict(
        {
            "word_embeddings": _empty_table(config.vocab_size, size),
            "position_embeddings": _empty_table(config.max_position_embeddings, size),
            "token_type_embeddings": _empty_table(config.type_vocab_size, size),
            "LayerNorm": nn.LayerNorm(size, config.layer_norm_eps),
        }
    )


def _layer(config: BertSettings) -> nn.Module:
    size, wide_size = config.hidden_size, config.intermediate_size
    projections = {name: _empty_linear(size, size) for name in ("query", "key", "value")}
    attention = {"self": nn.ModuleDict(projections), "output": _output_block(size, config)}
    intermediate = OrderedDict(dense=_empty_linear(size, wide_size), activation=nn.GELU())
    return nn.ModuleDict(
        {
            "attention": nn.ModuleDict(attention),
            "intermediate": nn.Sequential(intermediate),
            "output": _output_block(wide_size, config),
        }
    )


def _output_block(input_size: int, config: BertSettings) -> nn.Module:
    return nn.ModuleDict(
        {
            "dense": _empty_linear(input_size, config.hidden_size),
            "LayerNorm": nn.LayerNorm(config.hidden_size, config.layer_norm_eps),
        }
    )


# These two spend no time on drawing random weights, which the saved ones would replace.
def _empty_linear(input_size: int, output_size: int) -> nn.Module:
    return nn.Linear(input_size, output_size, device="meta")


def _empty_table(rows: int, size: int) -> nn.Module:
    return nn.Embedding(rows, size, _weight=torch.empty(rows, size, device="meta"))
