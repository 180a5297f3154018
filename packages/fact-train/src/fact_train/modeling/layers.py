"""The pieces of a forward pass that every family shares, each the fast way for its device."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """Dropout. On the CPU, where drawing numbers is the cost, one draw decides eight values."""
    if not training or not rate:
        return values
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    dropped = round(rate * 256)
    draws = torch.empty(-(-values.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
    noise = draws.view(torch.uint8)[: values.numel()].view(values.shape)
    kept = noise.clamp_(dropped - 1, dropped).sub_(dropped - 1) if dropped else noise.fill_(1)
    return values * kept.to(values.dtype).mul_(256 / (256 - dropped))


def mask_bias(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """A boolean attention mask as a bias."""
    bias = torch.zeros(allowed.shape, dtype=dtype, device=allowed.device)
    return bias.masked_fill_(~allowed, -1e9)


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scale: float, rate: float = 0.0
) -> Tensor:
    """Attention over [rows, heads, tokens, size], with dropout at `rate` on its weights."""
    if query.device.type != "cpu":
        # cuDNN's kernel plans anew for every shape, which costs more than it saves.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return functional.scaled_dot_product_attention(
                query, key, value, bias.to(query.dtype), dropout_p=rate, scale=scale
            )
    # torch's CPU kernel has no dropout and no gradient for a bias, and is slow on short rows.
    scores = torch.add(bias.to(query.dtype), query @ key.transpose(-1, -2), alpha=scale)
    return dropout(scores.softmax(-1), rate, training=True) @ value


# One short of int8's range, so that a product that bf16 rounds up still fits.
_LARGEST = 126


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row in int8, and the factor that it was scaled up by."""
    factors = _LARGEST / rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
    return (rows * factors).round_().to(torch.int8), factors


class Int8Linear(nn.Module):
    """A linear layer with a scale for each output, which scales each token as it comes."""

    weight: Tensor
    steps: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, factors = _quantize(linear.weight.detach())
        self.register_buffer("weight", weight.T)
        self.register_buffer("steps", 1 / factors.T)
        self.bias = linear.bias

    def forward(self, states: Tensor) -> Tensor:
        # Queries, keys and values share one input, so its int8 form is kept on it.
        if "int8" not in vars(states):
            vars(states)["int8"] = _quantize(states.flatten(0, -2))
        tokens, factors = vars(states)["int8"]
        product = torch._int_mm(tokens, self.weight).to(states.dtype).mul_(self.steps).div_(factors)
        product = product if self.bias is None else product.add_(self.bias)
        return product.view(*states.shape[:-1], -1)


def quantize_layers(module: nn.Module, in_stack: bool = False) -> None:
    """Replace the linear layers of the transformer's stacks. Output layers stay as they are."""
    for name, child in module.named_children():
        if in_stack and isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantize_layers(child, in_stack or isinstance(child, nn.ModuleList))
