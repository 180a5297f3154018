"""The layers that both model families share: dropout and attention.

Each has a CPU version that is faster than torch's own.
"""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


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
