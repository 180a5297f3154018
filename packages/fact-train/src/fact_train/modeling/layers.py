"""The pieces of a forward pass that every family shares, each the fast way for its device."""

import torch
from torch import Tensor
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
