"""T5's forward pass, its loss, and the learning rate of each of its tensors.

Training packs several examples into one row. transformers builds one attention mask for a whole
row and cannot keep them apart, so the forward pass is written out here over its modules.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from fact_train.modeling.int8 import Int8Linear, apply_each
from fact_train.modeling.layers import attend, dropout, mask_bias, same_segment

#: Takes an attention module and the normalized states, and gives the heads' outputs, joined.
Attention = Callable[[Any, Tensor], Tensor]
#: The label of an output token that the loss leaves out.
IGNORED = -100
#: A tensor with this root mean square learns at `learning_rate` itself.
_USUAL_SIZE = 0.25
_LEAST_SIZE = 1e-3


@dataclass(frozen=True)
class T5:
    """Runs a T5 or mT5 model of transformers. The states between layers are always fp32."""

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
    def cache_dtype(self) -> torch.dtype:
        """The type that decoding keeps keys and values in.

        Reading them takes most of attention's time. Beside int8 layers, fp16 is precise enough.
        """
        query_layer = self.model.decoder.block[0].layer[0].SelfAttention.q
        if isinstance(query_layer, Int8Linear) and self.dtype == torch.float32:
            return torch.float16
        return self.dtype

    @property
    def dropout_rate(self) -> float:
        """The model's dropout rate while it trains, and otherwise 0."""
        return float(self.model.config.dropout_rate) if self.model.training else 0.0

    def drop(self, values: Tensor) -> Tensor:
        """Return `values` after dropout."""
        return dropout(values, self.dropout_rate, training=True)

    def norm(self, layer_norm: Any, states: Tensor) -> Tensor:
        """Return `states` after one of T5's layer norms, ready for a matrix product."""
        weight, epsilon = layer_norm.weight.float(), layer_norm.variance_epsilon
        if states.is_cpu and not torch.is_grad_enabled():
            # torch's own CPU version writes out every square, and takes twice as long.
            lengths = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
            scales: Tensor = lengths.square_().div_(len(weight)).add_(epsilon).rsqrt_()
            return (states * scales).mul_(weight).to(self.dtype)
        return functional.rms_norm(states, weight.shape, weight, epsilon).to(self.dtype)

    def split_heads(self, states: Tensor) -> Tensor:
        """Return states of [rows, tokens, heads * size] as [rows, heads, tokens, size]."""
        return torch.unflatten(states, -1, (self.model.config.num_heads, -1)).transpose(1, 2)

    def attention(
        self, module: Any, states: Tensor, bias: Tensor, memory: Tensor | None = None
    ) -> Tensor:
        """Return each row's attention to its own `states`, or to the encoder's `memory`."""
        if memory is None:
            projected = apply_each([module.q, module.k, module.v], states)
        else:
            projected = [module.q(states), module.k(memory), module.v(memory)]
        return self.attend(projected, bias)

    def attend(self, projected: Iterable[Tensor], bias: Tensor) -> Tensor:
        """Return the heads' joined outputs, given their queries, keys and values."""
        query, key, value = map(self.split_heads, projected)
        attended = attend(query, key, value, bias, 1.0, self.dropout_rate)
        return attended.transpose(1, 2).flatten(2)

    def feed_forward(self, layer: Any, states: Tensor) -> Tensor:
        """Return `states` after a feed-forward layer."""
        dense, normed = layer.DenseReluDense, self.norm(layer.layer_norm, states)
        activate = dense.act
        if self.model.config.dense_act_fn == "gelu_new":
            # The exact GELU is far faster on a CPU. It differs from T5's tanh form by less than
            # the rounding of bf16 or int8.
            is_rounded = normed.dtype == torch.bfloat16 or isinstance(dense.wo, Int8Linear)
            exact = normed.is_cpu and is_rounded
            activate = partial(functional.gelu, approximate="none" if exact else "tanh")
        if self.model.config.is_gated_act:
            gate, linear = apply_each([dense.wi_0, dense.wi_1], normed)
            hidden = activate(gate) * linear
        else:
            hidden = activate(dense.wi(normed))
        return states + self.drop(dense.wo(self.drop(hidden)))

    def block(self, block: Any, states: Tensor, *attentions: Attention) -> Tensor:
        """Return `states` after self-attention, any cross-attention, and the feed-forward layer."""
        names = ("SelfAttention", "EncDecAttention")
        for layer, name, attention in zip(block.layer, names, attentions, strict=False):
            module = getattr(layer, name)
            attended = attention(module, self.norm(layer.layer_norm, states))
            states = states + self.drop(module.o(attended))
        return self.feed_forward(block.layer[-1], states)

    def stack(self, stack: Any, embedded: Tensor, *attentions: Attention) -> Tensor:
        """Return the final states of the encoder or the decoder, whichever `stack` is."""
        states = self.drop(embedded.float())
        for block in stack.block:
            if self.checkpointing and torch.is_grad_enabled():
                states = checkpoint(self.block, block, states, *attentions, use_reentrant=False)
            else:
                states = self.block(block, states, *attentions)
        return self.drop(self.norm(stack.final_layer_norm, states))

    def position_bias(self, stack: Any, width: int) -> Tensor:
        """Return the attention bias for positions, with the shape [1, heads, width, width].

        It depends only on the distance between two tokens, so it is right for packed rows too.
        """
        bias: Tensor = stack.block[0].layer[0].SelfAttention.compute_bias(width, width)
        return bias.to(self.dtype).contiguous()

    def encoder_bias(self, segments: Tensor) -> Tensor:
        """Return the bias with which a token attends only to those of its own segment."""
        bias = mask_bias(same_segment(segments, segments), self.dtype)
        return bias + self.position_bias(self.model.encoder, segments.shape[1])

    def scaled(self, states: Tensor) -> Tensor:
        """Return the decoder's states for the output layer. Only the original T5 scales them."""
        if getattr(self.model.config, "scale_decoder_outputs", False):
            return states * float(self.model.config.d_model**-0.5)
        return states

    def logits(self, batch: dict[str, Tensor]) -> Tensor:
        """Return logits of [rows, output tokens, vocabulary], feeding the decoder gold tokens."""
        inputs, outputs = batch["input_segments"], batch["output_segments"]
        # Both sides are embedded at once, since each look-up costs a gradient of the whole table.
        embedded = self.model.shared(torch.cat([batch["inputs"], batch["decoder_inputs"]], dim=1))
        within_input = partial(self.attention, bias=self.encoder_bias(inputs))
        memory = self.stack(self.model.encoder, embedded[:, : inputs.shape[1]], within_input)
        self_bias = mask_bias(same_segment(outputs, outputs).tril(), self.dtype)
        self_bias = self_bias + self.position_bias(self.model.decoder, outputs.shape[1])
        cross_bias = mask_bias(same_segment(outputs, inputs), self.dtype)
        states = self.stack(
            self.model.decoder,
            embedded[:, inputs.shape[1] :],
            partial(self.attention, bias=self_bias),
            partial(self.attention, bias=cross_bias, memory=memory),
        )
        logits: Tensor = self.model.lm_head(self.scaled(states))
        return logits

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the mean cross-entropy of the output tokens that are not `IGNORED`."""
        return cross_entropy(self.logits(batch).flatten(0, 1), batch["labels"].flatten())


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy that passes over the logits a third as often as torch's own does.

    The gradient is the softmax, less 1 at the gold token. So the forward pass turns the softmax
    into the gradient in place, in the logits' own type.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        counted = (labels != IGNORED).float()[:, None]
        weights = counted / counted.sum()
        gold = labels.clamp(min=0)[:, None]
        gradient = logits.softmax(-1)
        likelihood = gradient.gather(1, gold).float().clamp(min=torch.finfo(torch.float32).tiny)
        # For p near 1, bf16 rounds p - 1 to 0. Minus the sum of the other probabilities is the
        # same number, and is not rounded away.
        gradient.scatter_(1, gold, 0.0)
        gradient.scatter_(1, gold, -gradient.sum(-1, keepdim=True).to(gradient.dtype))
        ctx.save_for_backward(gradient, weights)
        return -(likelihood.log() * weights).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        gradient, weights = ctx.saved_tensors
        return gradient.mul_((weights * upstream).to(gradient.dtype)), None


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean loss of logits of [tokens, vocabulary], leaving out `IGNORED` labels."""
    loss: Tensor = _CrossEntropy.apply(logits, labels)  # type: ignore[no-untyped-call]
    return loss


def set_relative_rates(network: nn.Module) -> None:
    """Scale each tensor's learning rate by the size of its weights.

    T5 was pretrained with Adafactor, whose steps are in proportion to a tensor's size. Its tensors
    differ 500-fold in size, so a single AdamW rate is too fast for some and too slow for the rest.
    Each scale is rounded to a power of two, so that the optimizer needs only a few groups.
    """
    for parameter in network.parameters():
        size = max(float(parameter.detach().square().mean().sqrt()), _LEAST_SIZE)
        vars(parameter)["rate_scale"] = 2.0 ** round(math.log2(size / _USUAL_SIZE))
