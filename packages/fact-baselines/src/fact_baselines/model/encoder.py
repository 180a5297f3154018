"""The pretrained encoder. BERT and its relatives run packed, so no work goes to padding."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AutoConfig, AutoModel

from fact_eval import FactError
from fact_train import (
    TokenGrid,
    attend,
    dropout,
    load_pretrained,
    load_weights,
    mask_bias,
    pack,
    round_up,
    same_segment,
)

_WITH_POOLER = ("bert", "roberta", "xlm-roberta")
_PACKED = (*_WITH_POOLER, "electra")


class Encoder(nn.Module):
    """Turns a grid of token ids into one state for each place in the grid."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        settings = model.config
        self.size: int = settings.hidden_size
        self.packed: bool = settings.model_type in _PACKED and not settings.is_decoder
        self.checkpointing = False
        self.padding_id: int = getattr(settings, "pad_token_id", None) or 0
        # RoBERTa counts positions from just past its padding id.
        padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        self.first_position: int = 0 if padding is None else padding + 1

    @classmethod
    def load(cls, name: str, **options: Any) -> "Encoder":
        """The encoder of that name or in that folder, without its sentence pooler."""
        settings = load_pretrained(AutoConfig.from_pretrained, name)
        if settings.is_encoder_decoder:
            raise FactError(
                f"{name} is an encoder-decoder model. Train it with `fact-train fit`, or give "
                "--model an encoder such as FacebookAI/roberta-base."
            )
        options |= {"add_pooling_layer": False} if settings.model_type in _WITH_POOLER else {}
        model = load_weights(AutoModel.from_pretrained, name, **options)
        if hasattr(model, "pooler"):
            model.pooler = None
        return cls(model)

    def token_limit(self, wanted: int) -> int:
        """`wanted`, or fewer if the encoder has fewer positions."""
        positions = getattr(self.model.config, "max_position_embeddings", None) or 0
        return min(wanted, positions - self.first_position) if positions > 0 else wanted

    def prepare_training(self, checkpointing: bool, cuda_graph: bool) -> None:
        """Turn on checkpointing, and refuse what this architecture cannot do."""
        self.checkpointing = checkpointing
        if self.packed:
            return
        kind = self.model.config.model_type
        if cuda_graph:
            raise FactError(f"--cuda-graph needs one of {', '.join(_PACKED)}, and this is {kind}.")
        if checkpointing and not self.model.supports_gradient_checkpointing:
            raise FactError(f"{kind} encoders have no --checkpointing. Lower --batch-size instead.")
        if checkpointing:
            enable = getattr(self.model, "activation_checkpointing_enable", None)  # its newer name
            (enable or self.model.gradient_checkpointing_enable)({"use_reentrant": False})

    def lay_out(self, lengths: Sequence[int], fixed_shapes: bool) -> TokenGrid:
        """Where each sentence goes: packed into shared rows, or else in a row of its own."""
        if self.packed:
            return pack(lengths, fixed_shapes=fixed_shapes)[0]
        width = round_up(max(lengths)) if fixed_shapes else max(lengths)
        return TokenGrid(len(lengths), width, lengths, range(0, len(lengths) * width, width))

    def forward(self, batch: dict[str, Tensor], wanted: Tensor | None = None) -> Tensor:
        """The states [places, size] of the flattened grid, or of its places `wanted` only."""
        if not self.packed:
            mask = (batch["segments"] > 0).long()
            output = self.model(input_ids=batch["ids"], attention_mask=mask)
            return _select(output.last_hidden_state, wanted)
        states = self._embed(batch["ids"], batch["positions"])
        bias = mask_bias(same_segment(batch["segments"], batch["segments"]), states.dtype)
        *lower, top = self.model.encoder.layer
        for layer in lower:
            states = self._run(layer, states, bias, None).view_as(states)
        return self._run(top, states, bias, wanted)

    def _embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        tables = self.model.embeddings
        states = tables.word_embeddings(ids) + tables.token_type_embeddings.weight[0]
        states = states + tables.position_embeddings(positions + self.first_position)
        states = dropout(tables.LayerNorm(states), tables.dropout.p, self.training)
        widen = getattr(self.model, "embeddings_project", None)  # ELECTRA's tables are narrow
        embedded: Tensor = states if widen is None else widen(states)
        return embedded

    def _run(self, layer: Any, states: Tensor, bias: Tensor, wanted: Tensor | None) -> Tensor:
        if not (self.checkpointing and self.training):
            return _layer(layer, states, bias, wanted)
        output: Tensor = checkpoint(_layer, layer, states, bias, wanted, use_reentrant=False)
        return output


def _layer(layer: Any, states: Tensor, bias: Tensor, wanted: Tensor | None) -> Tensor:
    """One transformer layer. What follows attention is computed for the places `wanted` only."""
    attended = _attention(layer.attention.self, states, bias)
    states = _add(layer.attention.output, _select(attended, wanted), _select(states, wanted))
    return _add(layer.output, layer.intermediate(states), states)


def _attention(attention: Any, states: Tensor, bias: Tensor) -> Tensor:
    size = attention.attention_head_size
    query, key, value = (
        projection(states).unflatten(-1, (-1, size)).transpose(1, 2)
        for projection in (attention.query, attention.key, attention.value)
    )
    rate = attention.dropout.p if attention.training else 0.0
    return attend(query, key, value, bias, size**-0.5, rate).transpose(1, 2).flatten(2)


def _add(block: Any, update: Tensor, states: Tensor) -> Tensor:
    update = dropout(block.dense(update), block.dropout.p, block.training)
    normalized: Tensor = block.LayerNorm(states + update)
    return normalized


def _select(grid: Tensor, wanted: Tensor | None) -> Tensor:
    flat = grid.flatten(0, 1)
    return flat if wanted is None else flat.index_select(0, wanted)
