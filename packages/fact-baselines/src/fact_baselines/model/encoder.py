"""The pretrained encoder, which gives each subword a state.

BERT and its close relatives run *packed*: several sentences share a row, so that little work goes
to padding. The forward pass for that is written here, over the model's own layers. Any other
encoder runs through transformers' forward pass, with one padded sentence in each row.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from fact_eval import FactError
from fact_train import (
    Batch,
    TokenGrid,
    apply_each,
    attend,
    dropout,
    load_pretrained,
    load_weights,
    mask_bias,
    pack,
    round_up,
    same_segment,
)

_ROBERTA_TYPES = ("roberta", "xlm-roberta")
_TYPES_WITH_POOLER = ("bert", *_ROBERTA_TYPES)
_PACKED_TYPES = (*_TYPES_WITH_POOLER, "electra")
# Attention costs more in a shared row, which is wider. So in prediction, sentences get a row each
# if their lengths are so similar that less than this share of the grid is padding.
_NEGLIGIBLE_PADDING = 0.1


class SpanEncoder(nn.Module):
    """Turns a grid of subword ids into one state for each place in the grid.

    `model` is a model of transformers, or a `SavedBert`, whose layers have the same names.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        config = model.config
        self.size: int = config.hidden_size
        self.is_packed: bool = config.model_type in _PACKED_TYPES and not config.is_decoder
        self.checkpointing = False
        self.has_dropout = True
        self.padding_id: int = getattr(config, "pad_token_id", None) or 0
        self.first_position = _first_position(model)

    @classmethod
    def from_pretrained(cls, name: str | Path, **options: Any) -> Self:
        """Load the encoder with that name or in that folder, without its sentence pooler."""
        from transformers import AutoConfig, AutoModel  # This takes seconds. See storage.py.

        config = load_pretrained(AutoConfig.from_pretrained, name)
        if config.is_encoder_decoder:
            raise FactError(
                f"{name}: This is an encoder-decoder model. Train it with `fact-train fit`, or "
                "give --model an encoder such as FacebookAI/roberta-base."
            )
        if config.model_type in _TYPES_WITH_POOLER:
            options["add_pooling_layer"] = False
        model = load_weights(AutoModel.from_pretrained, name, **options)
        if hasattr(model, "pooler"):
            model.pooler = None
        return cls(model)

    def token_limit(self, wanted: int) -> int:
        """Return `wanted`, or the number of positions that the encoder has if that is smaller."""
        positions: int = getattr(self.model.config, "max_position_embeddings", None) or 0
        if positions <= 0:  # The encoder has no table of positions.
            return wanted
        return min(wanted, positions - self.first_position)

    def prepare_training(self, checkpointing: bool, cuda_graph: bool) -> None:
        """Turn on checkpointing if asked. Raise FactError for an option that the model lacks."""
        self.checkpointing = checkpointing
        if self.is_packed:
            return
        model_type = self.model.config.model_type
        if cuda_graph:
            raise FactError(
                f"--cuda-graph does not work with {model_type} encoders. Leave it out, or choose "
                f"an encoder of one of these types: {', '.join(_PACKED_TYPES)}."
            )
        if not checkpointing:
            return
        if not self.model.supports_gradient_checkpointing:
            raise FactError(
                f"--checkpointing does not work with {model_type} encoders. Leave it out, and "
                "lower --batch-size to save memory."
            )
        # Later versions of transformers have a new name for this method.
        enable = getattr(self.model, "activation_checkpointing_enable", None)
        enable = enable or self.model.gradient_checkpointing_enable
        enable({"use_reentrant": False})

    def turn_off_dropout(self) -> None:
        """Train without dropout. The saved settings of the encoder keep their rates."""
        self.has_dropout = False
        for module in self.model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0

    def layers(self) -> list[nn.Module]:
        """Return the transformer layers from the lowest up, whatever the model calls their list."""
        count = getattr(self.model.config, "num_hidden_layers", None)
        for module in self.model.modules():
            if isinstance(module, nn.ModuleList) and len(module) == count:
                return list(module)
        return []

    def lay_out(self, lengths: Sequence[int], fixed_shapes: bool) -> TokenGrid:
        """Return where sentences of these lengths go: in shared rows, or each in its own row."""
        padding_share = 1 - sum(lengths) / (len(lengths) * max(lengths))
        is_even = padding_share < _NEGLIGIBLE_PADDING
        if self.is_packed and (self.training or fixed_shapes or not is_even):
            [grid] = pack(lengths, fixed_shapes=fixed_shapes)
            return grid
        width = round_up(max(lengths)) if fixed_shapes else max(lengths)
        starts = range(0, len(lengths) * width, width)
        return TokenGrid(len(lengths), width, lengths, starts)

    def forward(self, batch: Batch, wanted: Tensor | None = None) -> Tensor:
        """Return the states [places, size] of the flattened grid, or of the places `wanted`."""
        if not self.is_packed:
            mask = (batch["segments"] > 0).long()
            output = self.model(input_ids=batch["ids"], attention_mask=mask)
            return _select(output.last_hidden_state, wanted)
        states = self._embed(batch["ids"], batch["positions"])  # [rows, width, size]
        bias = mask_bias(same_segment(batch["segments"], batch["segments"]), states.dtype)
        *lower_layers, top_layer = self.model.encoder.layer
        for layer in lower_layers:
            states = self._run_layer(layer, states, bias, None).view_as(states)
        return self._run_layer(top_layer, states, bias, wanted)

    def _embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        tables = self.model.embeddings
        states: Tensor = tables.word_embeddings(ids) + tables.token_type_embeddings.weight[0]
        states = states + tables.position_embeddings(positions + self.first_position)
        states = self._dropout(tables.LayerNorm(states))
        if hasattr(self.model, "embeddings_project"):  # ELECTRA's tables may be narrower.
            states = self.model.embeddings_project(states)
        return states

    def _run_layer(self, layer: Any, states: Tensor, bias: Tensor, wanted: Tensor | None) -> Tensor:
        if not (self.checkpointing and self.training):
            return self._layer(layer, states, bias, wanted)
        output: Tensor = checkpoint(self._layer, layer, states, bias, wanted, use_reentrant=False)
        return output

    def _layer(self, layer: Any, states: Tensor, bias: Tensor, wanted: Tensor | None) -> Tensor:
        """Run one transformer layer. After attention, only the places `wanted` are computed."""
        attended = _select(self._attention(layer.attention.self, states, bias), wanted)
        states = self._add_and_normalize(layer.attention.output, attended, _select(states, wanted))
        return self._add_and_normalize(layer.output, layer.intermediate(states), states)

    def _attention(self, attention: Any, states: Tensor, bias: Tensor) -> Tensor:
        config = self.model.config
        head_size = self.size // config.num_attention_heads
        query, key, value = (  # [rows, heads, width, head size]
            projected.unflatten(-1, (-1, head_size)).transpose(1, 2)
            for projected in apply_each([attention.query, attention.key, attention.value], states)
        )
        rate = config.attention_probs_dropout_prob if self.training and self.has_dropout else 0.0
        attended = attend(query, key, value, bias, head_size**-0.5, rate)
        return attended.transpose(1, 2).flatten(2)

    def _add_and_normalize(self, block: Any, update: Tensor, states: Tensor) -> Tensor:
        normalized: Tensor = block.LayerNorm(states + self._dropout(block.dense(update)))
        return normalized

    def _dropout(self, values: Tensor) -> Tensor:
        rate = self.model.config.hidden_dropout_prob
        return dropout(values, rate, self.training and self.has_dropout)


def _first_position(model: Any) -> int:
    """Return the number of a sentence's first position.

    It is 0, except in RoBERTa and the models that copy it, which count from after the padding id.
    """
    if model.config.model_type in _ROBERTA_TYPES:
        padding_id = model.config.pad_token_id
    else:
        padding_id = getattr(getattr(model, "embeddings", None), "padding_idx", None)
    return 0 if padding_id is None else int(padding_id) + 1


def _select(states: Tensor, wanted: Tensor | None) -> Tensor:
    """Flatten `states` [rows, width, size] to [places, size], and keep the places `wanted`."""
    flat = states.flatten(0, 1)
    return flat if wanted is None else flat.index_select(0, wanted)
