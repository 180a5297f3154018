"""Save and load the `model` folder of a span run, and write a compact copy of a run.

The folder holds:

- `config.json`, `model.safetensors` and the tokenizer's files, as transformers saves them;
- `heads.safetensors`, with every weight that is not the encoder's;
- `punctuation.json`, with the punctuation that was a target or a source in the training data.

A compact run has `model.int8.safetensors` and `heads.int8.safetensors` in place of the two files
of weights. Their names differ so that no other program mistakes their integers for weights.

For prediction, BERT and RoBERTa load as `SavedBert` and `SavedTokenizer`, without transformers.
Importing its model classes takes several times as long as importing torch, and a prediction needs
none of their code, because the forward pass is in model/encoder.py.
"""

import json
import shutil
from collections import OrderedDict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor, nn

from fact_baselines.config import SpanConfig
from fact_baselines.inference import PunctuationMentions
from fact_baselines.model.encoder import SpanEncoder
from fact_baselines.model.network import SpanNetwork
from fact_eval import FactError, reporting_full_disk
from fact_train import Run, load_tokenizer, quantize_rows

CONFIG_FILE = "config.json"
ENCODER_FILE = "model.safetensors"
HEADS_FILE = "heads.safetensors"
PUNCTUATION_FILE = "punctuation.json"

# In a compact file, the scales of a matrix's rows have the matrix's name with this ending.
_SCALES = ".row_scales"
_BERT_TYPES = ("bert", "roberta", "xlm-roberta")


def save_model(
    network: SpanNetwork, tokenizer: Any, punctuation: PunctuationMentions, folder: Path
) -> None:
    """Write a model into `folder`. transformers' `AutoModel` can load the encoder from there."""
    tokenizer.save_pretrained(folder)
    network.encoder.model.save_pretrained(folder)
    save_file(network.head_weights(), folder / HEADS_FILE)
    (folder / PUNCTUATION_FILE).write_bytes(msgspec.json.encode(punctuation))


def load_for_prediction(folder: Path) -> tuple[SpanEncoder, Any]:
    """Return a saved encoder and its tokenizer. BERT and RoBERTa load without transformers."""
    config = _read_json(folder / CONFIG_FILE, dict[str, Any])
    if not is_plain_bert(config):
        return load_encoder_for_training(folder), load_tokenizer(folder)
    weights = _read_weights(folder / ENCODER_FILE)
    try:
        return SpanEncoder(SavedBert(config, weights)), SavedTokenizer(folder)
    except Exception as error:  # The tokenizers library raises plain `Exception`.
        raise _damaged(folder, error) from error


def load_encoder_for_training(folder: Path) -> SpanEncoder:
    """Return a saved encoder, with transformers' own model inside it."""
    if not _is_compact(folder / ENCODER_FILE):
        return SpanEncoder.from_pretrained(folder, use_safetensors=True)
    # On Windows the file stays open for as long as the weights are in use.
    with TemporaryDirectory(ignore_cleanup_errors=True) as expanded:
        shutil.copy(folder / CONFIG_FILE, expanded)
        save_file(_read_weights(folder / ENCODER_FILE), Path(expanded, ENCODER_FILE))
        return SpanEncoder.from_pretrained(expanded, use_safetensors=True)


def load_heads(network: SpanNetwork, folder: Path, *, require_all: bool) -> None:
    """Load into `network` each saved weight of the heads whose name and shape fit it.

    With `require_all`, raise FactError if that leaves out any weight of the network's heads.
    """
    wanted = network.head_weights()
    fitting = {
        name: weight
        for name, weight in _read_weights(folder / HEADS_FILE).items()
        if name in wanted and wanted[name].shape == weight.shape
    }
    if require_all and len(fitting) < len(wanted):
        raise FactError(f"{folder}: The saved heads belong to another run. Copy the run again.")
    network.load_state_dict(fitting, strict=False)


def load_punctuation(folder: Path) -> PunctuationMentions:
    """Return the punctuation that a saved model may report. A run of version 0.1 lists none."""
    if not (folder / PUNCTUATION_FILE).exists():
        return PunctuationMentions()
    punctuation: PunctuationMentions = _read_json(folder / PUNCTUATION_FILE, PunctuationMentions)
    return punctuation


def write_compact_run(run: str | Path, out: str | Path) -> Run:
    """Copy a finished span run to the new folder `out`, with weights of a quarter of the size.

    Each matrix is stored in int8 with a scale for each row, and becomes floats again on loading.
    The copy works wherever the run does. Its other files, including the saved scores and
    predictions, are those of the original. The folder appears whole or not at all.
    """
    original, out = Run.open(run), Path(out)
    if original.family != SpanConfig.family:
        raise FactError(
            f"{run}: This is a {original.family} run, and only a span run has a compact form. "
            "Give a run that `fact-baselines fit` wrote."
        )
    if out.exists():
        raise FactError(f"{out}: This exists already. Name a new folder for the compact run.")
    if out.resolve().is_relative_to(original.path.resolve()):
        raise FactError(f"{out}: This is inside the run. Name a folder outside it.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with reporting_full_disk(out), TemporaryDirectory(dir=out.parent, prefix=".") as temporary:
        copy = Path(temporary, "run")
        shutil.copytree(original.path, copy, ignore=shutil.ignore_patterns("*.safetensors"))
        model = Run.open(copy).model
        for name in (ENCODER_FILE, HEADS_FILE):
            compact_file = _compact_path(model / name)
            save_file(_compact(_read_weights(original.model / name)), compact_file)
            # safetensors makes its files private, whatever the umask is.
            shutil.copymode(model / CONFIG_FILE, compact_file)
        copy.rename(out)
    return Run.open(out)


def _compact(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return `weights` with each matrix in int8, and the scales of its rows beside it."""
    compact = {}
    for name, weight in weights.items():
        if weight.dim() == 2 and weight.is_floating_point():
            compact[name], compact[name + _SCALES] = quantize_rows(weight)
        else:
            compact[name] = weight
    return compact


def _expand(compact: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights that `_compact` was given, but for rounding."""
    weights = {}
    for name, weight in compact.items():
        if weight.dtype == torch.int8:
            weights[name] = weight.float().mul_(compact[name + _SCALES])
        elif not name.endswith(_SCALES):
            weights[name] = weight
    return weights


def _compact_path(path: Path) -> Path:
    return path.with_suffix(".int8.safetensors")


def _is_compact(path: Path) -> bool:
    """Return whether the run has the compact form of the file of weights `path`."""
    return _compact_path(path).exists()


def _read_weights(path: Path) -> dict[str, Tensor]:
    """Return the weights in the file `path`, or in its compact form."""
    if _is_compact(path):
        path = _compact_path(path)
    try:
        return _expand(load_file(path))
    except (OSError, SafetensorError, KeyError) as error:
        raise _damaged(path, error) from error


def _read_json(path: Path, expected_type: Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=expected_type)
    except (OSError, msgspec.DecodeError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> FactError:
    cause = " ".join(str(error).split())[:200]
    return FactError(f"{path}: The saved model cannot be read ({cause}). Copy the run again.")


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
        config.get("model_type") in _BERT_TYPES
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
