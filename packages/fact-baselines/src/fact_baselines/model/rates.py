"""How fast each weight learns. The harness reads the attributes that are set here."""

from collections.abc import Iterable
from typing import Any

from torch import nn

from fact_baselines.config import SpanConfig
from fact_baselines.model.network import SpanNetwork


def set_rates(network: SpanNetwork, config: SpanConfig) -> None:
    """Fresh heads learn fast, and the encoder more slowly the lower its layer."""
    for name, module in network.named_children():
        if name != "encoder":
            _mark(module.parameters(), rate_scale=config.head_rate, always_trained=True)
    model = network.encoder.model
    layers = _layers(model)
    _mark(model.parameters(), rate_scale=config.layer_decay ** len(layers))
    for depth, layer in enumerate(reversed(layers)):
        _mark(layer.parameters(), rate_scale=config.layer_decay**depth)
    # The table is a third of RoBERTa-base, and a small corpus touches few of its rows.
    model.get_input_embeddings().requires_grad_(config.train_embeddings)


def _layers(model: Any) -> list[nn.Module]:
    """The stack of transformer layers, whatever the architecture calls it."""
    count = getattr(model.config, "num_hidden_layers", None)
    stacks = (m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
    return list(next(stacks, []))


def _mark(parameters: Iterable[nn.Parameter], **attributes: float) -> None:
    for parameter in parameters:
        vars(parameter).update(attributes)
