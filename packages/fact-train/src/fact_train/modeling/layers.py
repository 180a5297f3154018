"""The layers that both model families share: dropout, attention, and 8-bit linear layers.

Each has a CPU version that is faster than torch's own.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

# This is one less than int8's largest value, so that a product that bf16 rounds up still fits.
_LARGEST_INT8 = 126


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Return `values` with dropout applied. On the CPU, `rate` is rounded to 256ths."""
    if not training or not rate:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    # Drawing random numbers is the main cost on a CPU, so each 64-bit draw is used as eight bytes.
    count = values.numel()
    draws = torch.empty((count + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    random_bytes = draws.view(torch.uint8)[:count].view(values.shape)
    threshold = round(rate * 256)
    if threshold == 0:
        return values
    # This is 0 for a byte below the threshold and 1 for any other. A comparison would be slower.
    kept = random_bytes.clamp_(threshold - 1, threshold).sub_(threshold - 1)
    return values * kept.to(values.dtype).mul_(256 / (256 - threshold))


def mask_bias(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the attention bias that is 0 where `allowed` is true, and very negative elsewhere."""
    bias = torch.zeros(allowed.shape, dtype=dtype, device=allowed.device)
    return bias.masked_fill_(~allowed, -1e9)


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, rate: float = 0.0
) -> Tensor:
    """Return scaled dot-product attention, with dropout at `rate` on its weights.

    `query`, `key`, `value` and the result have the shape [rows, heads, tokens, head size].
    """
    if query.device.type != "cpu":
        # cuDNN's kernel is left out. It plans anew for every shape, which costs more than it saves.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return functional.scaled_dot_product_attention(
                query, key, value, bias.to(query.dtype), dropout_p=rate, scale=scale
            )
    # torch's CPU kernel has no dropout and no gradient for a bias, and is slow on short rows.
    scores = torch.add(bias.to(query.dtype), query @ key.transpose(-1, -2), alpha=scale)
    return dropout(scores.softmax(-1), rate, training=True) @ value


def quantize_layers(network: nn.Module) -> None:
    """Make the transformer's blocks multiply in 8 bits, which is faster and slightly less exact.

    It is for prediction on the CPU. The embeddings and the output layers stay as they are.
    """
    quantizer = _InputQuantizer()
    block_lists = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    for blocks in block_lists:
        for module in list(blocks.modules()):
            for name, child in module.named_children():
                if isinstance(child, nn.Linear):
                    setattr(module, name, _Int8Linear(child, quantizer))


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows in int8, and the factor by which each row was scaled up."""
    factors = _LARGEST_INT8 / rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
    return (rows * factors).round_().to(torch.int8), factors


class _InputQuantizer:
    """Quantizes the inputs of one network's layers, and remembers the last one.

    The layers for queries, keys and values get the same input, so it is quantized only once.
    """

    def __init__(self) -> None:
        self.last: tuple[Tensor, tuple[Tensor, Tensor]] | None = None

    def __call__(self, states: Tensor) -> tuple[Tensor, Tensor]:
        if self.last is not None:
            last_states, last_result = self.last
            if last_states is states:
                return last_result
        result = _quantize(states.flatten(0, -2))
        self.last = (states, result)
        return result


class _Int8Linear(nn.Module):
    """A linear layer in int8, with one scale for each output and one for each token."""

    weight: Tensor
    output_scales: Tensor

    def __init__(self, linear: nn.Linear, quantize_input: _InputQuantizer) -> None:
        super().__init__()
        weight, factors = _quantize(linear.weight.detach())
        self.register_buffer("weight", weight.T)
        self.register_buffer("output_scales", 1 / factors.T)
        self.bias = linear.bias
        self.quantize_input = quantize_input

    def forward(self, states: Tensor) -> Tensor:
        tokens, token_factors = self.quantize_input(states)
        product = torch._int_mm(tokens, self.weight).to(states.dtype)
        product.mul_(self.output_scales).div_(token_factors)
        if self.bias is not None:
            product.add_(self.bias)
        return product.view(*states.shape[:-1], -1)
