"""T5's forward pass over transformers' own modules, for packed rows.

transformers builds one mask for a whole row, so it cannot keep packed examples apart.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from fact_train.modeling.layers import attend, dropout, mask_bias
from fact_train.modeling.packing import same_segment

#: Given an attention module and the normed states, the heads' outputs, joined.
Attention = Callable[[Any, Tensor], Tensor]


@dataclass(frozen=True)
class T5:
    """A `T5ForConditionalGeneration` or its mT5 twin. The residual stream is always fp32."""

    model: Any
    checkpointing: bool = False

    @property
    def dtype(self) -> torch.dtype:
        """The type that matrix products run in."""
        weight: Tensor = self.model.shared.weight
        device = "cuda" if weight.is_cuda else "cpu"
        if torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
        return weight.dtype

    @property
    def rate(self) -> float:
        return float(self.model.config.dropout_rate) if self.model.training else 0.0

    def drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate, training=True)

    def norm(self, layer_norm: Any, states: Tensor) -> Tensor:
        weight, epsilon = layer_norm.weight.float(), layer_norm.variance_epsilon
        return functional.rms_norm(states, weight.shape, weight, epsilon).to(self.dtype)

    def heads(self, states: Tensor) -> Tensor:
        """[rows, tokens, heads * size] as [rows, heads, tokens, size]."""
        return torch.unflatten(states, -1, (self.model.config.num_heads, -1)).transpose(1, 2)

    def attention(
        self, module: Any, states: Tensor, bias: Tensor, memory: Tensor | None = None
    ) -> Tensor:
        """Attention within rows: to `states` themselves, or to `memory`."""
        source = states if memory is None else memory
        query, key, value = map(self.heads, (module.q(states), module.k(source), module.v(source)))
        return attend(query, key, value, bias, 1.0, self.rate).transpose(1, 2).flatten(2)

    def feed_forward(self, layer: Any, states: Tensor) -> Tensor:
        dense, normed = layer.DenseReluDense, self.norm(layer.layer_norm, states)
        activate = dense.act
        if self.model.config.dense_act_fn == "gelu_new":
            # The exact GELU is far faster on a CPU, and within bf16's rounding of T5's tanh form.
            exact = normed.is_cpu and normed.dtype == torch.bfloat16
            activate = partial(functional.gelu, approximate="none" if exact else "tanh")
        if self.model.config.is_gated_act:
            hidden = activate(dense.wi_0(normed)) * dense.wi_1(normed)
        else:
            hidden = activate(dense.wi(normed))
        return states + self.drop(dense.wo(self.drop(hidden)))

    def block(self, block: Any, states: Tensor, *attentions: Attention) -> Tensor:
        """Self-attention, in the decoder also cross-attention, then the feed-forward layer."""
        names = ("SelfAttention", "EncDecAttention")
        for layer, name, attention in zip(block.layer, names, attentions, strict=False):
            module = getattr(layer, name)
            attended = attention(module, self.norm(layer.layer_norm, states))
            states = states + self.drop(module.o(attended))
        return self.feed_forward(block.layer[-1], states)

    def stack(self, stack: Any, embedded: Tensor, *attentions: Attention) -> Tensor:
        """The encoder's or decoder's final states."""
        states = self.drop(embedded.float())
        for block in stack.block:
            if self.checkpointing and torch.is_grad_enabled():
                states = checkpoint(self.block, block, states, *attentions, use_reentrant=False)
            else:
                states = self.block(block, states, *attentions)
        return self.drop(self.norm(stack.final_layer_norm, states))

    def position_bias(self, stack: Any, width: int) -> Tensor:
        """[1, heads, width, width]. It depends on distances alone, so packing leaves it right."""
        bias: Tensor = stack.block[0].layer[0].SelfAttention.compute_bias(width, width)
        return bias.to(self.dtype).contiguous()

    def encode(self, embedded: Tensor, segments: Tensor) -> Tensor:
        """The encoder's states for packed rows."""
        bias = mask_bias(same_segment(segments, segments), self.dtype)
        bias = bias + self.position_bias(self.model.encoder, segments.shape[1])
        return self.stack(self.model.encoder, embedded, partial(self.attention, bias=bias))

    def scaled(self, states: Tensor) -> Tensor:
        """The decoder's states as the output layer takes them. Only the first T5 scales them."""
        if getattr(self.model.config, "scale_decoder_outputs", False):
            return states * float(self.model.config.d_model**-0.5)
        return states

    def logits(self, batch: dict[str, Tensor]) -> Tensor:
        """[rows, output tokens, vocabulary], with the decoder fed the gold tokens."""
        inputs, outputs = batch["input_segments"], batch["output_segments"]
        # One look-up, since each costs a gradient the size of the whole table.
        embedded = self.model.shared(torch.cat([batch["inputs"], batch["decoder_inputs"]], dim=1))
        memory = self.encode(embedded[:, : inputs.shape[1]], inputs)
        own = mask_bias(same_segment(outputs, outputs).tril(), self.dtype)
        own = own + self.position_bias(self.model.decoder, outputs.shape[1])
        cross = mask_bias(same_segment(outputs, inputs), self.dtype)
        states = self.stack(
            self.model.decoder,
            embedded[:, inputs.shape[1] :],
            partial(self.attention, bias=own),
            partial(self.attention, bias=cross, memory=memory),
        )
        logits: Tensor = self.model.lm_head(self.scaled(states))
        return logits

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """The mean cross-entropy of the output tokens that are not `IGNORED`."""
        return cross_entropy(self.logits(batch).flatten(0, 1), batch["labels"].flatten())


IGNORED = -100


class _CrossEntropy(torch.autograd.Function):
    """The softmax is turned into its own gradient in place, in the logits' type."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        counted = (labels != IGNORED).float()[:, None]
        weights, gold = counted / counted.sum(), labels.clamp(min=0)[:, None]
        gradient = logits.softmax(-1)
        likelihood = gradient.gather(1, gold).float().clamp(min=torch.finfo(torch.float32).tiny)
        # Near 1, bf16 rounds p - 1 to nothing. The sum of the other probabilities keeps it.
        gradient.scatter_(1, gold, 0.0)
        gradient.scatter_(1, gold, -gradient.sum(-1, keepdim=True).to(gradient.dtype))
        ctx.save_for_backward(gradient, weights)
        return -(likelihood.log() * weights).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        gradient, weights = ctx.saved_tensors
        return gradient.mul_((weights * upstream).to(gradient.dtype)), None


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean loss of [tokens, vocabulary] logits, over the labels that are not `IGNORED`."""
    loss: Tensor = _CrossEntropy.apply(logits, labels)  # type: ignore[no-untyped-call]
    return loss


#: A tensor with this root mean square learns at `learning_rate` itself.
_USUAL_SIZE = 0.25
_LEAST_SIZE = 1e-3


def set_relative_rates(network: nn.Module) -> None:
    """Scale each tensor's rate by its size, to a power of two, so that few groups result."""
    for parameter in network.parameters():
        size = max(float(parameter.detach().square().mean().sqrt()), _LEAST_SIZE)
        vars(parameter)["rate_scale"] = 2.0 ** round(math.log2(size / _USUAL_SIZE))
