"""Matrices of 8-bit integers: for `--precision int8` on the CPU, and for storing weights compactly.

A matrix becomes integers with one scale for each row. In a linear layer, each output's weights
have a scale and so does each token, so a token with large values costs the others no precision.
"""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

logger = logging.getLogger(__name__)

# For a small product, the conversions to and from integers take longer than int8 saves. So a
# layer multiplies floats unless both of its sizes, its tokens and its work reach these limits.
_NARROWEST_LAYER = 256
_FEWEST_TOKENS = 8
_FEWEST_MULTIPLICATIONS = 4_000_000

_LARGEST_INT8 = 127
# AVX2 adds the products of two neighbouring weights in 16 bits. That cannot overflow if the sum of
# the two weights fits in a byte. Rounding both of them can add 1 to it.
_LARGEST_SUM = _LARGEST_INT8 - 1
# oneDNN is quickest with unsigned inputs, so this number stands for zero in them.
_INPUT_ZERO = 128


def quantize_rows(matrix: Tensor, scales: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return integers from -127 to 127, and a scale [rows, 1] for each row.

    The integers times the scales are as near to `matrix` as they can be.
    """
    matrix = matrix.float()
    if scales is None:
        scales = _row_scales(matrix)
    return (matrix / scales).round_().to(torch.int8), scales


def _row_scales(matrix: Tensor, largest: int = _LARGEST_INT8) -> Tensor:
    magnitudes = torch.maximum(matrix.amax(-1, keepdim=True), -matrix.amin(-1, keepdim=True))
    return magnitudes.clamp_(min=1e-12) / largest


class _PackedWeight(NamedTuple):
    """A layer's weights in the form that oneDNN multiplies by."""

    integers: Tensor
    scales: Tensor
    zero_points: Tensor


class _ByteTokens(NamedTuple):
    """Tokens in the form that oneDNN multiplies: uint8 of [tokens, width], and their scales."""

    integers: Tensor
    scales: Tensor


def _as_bytes(states: Tensor) -> _ByteTokens:
    tokens = states.flatten(0, -2).float()
    scales = _row_scales(tokens)
    # The conversion to an integer drops the fraction, so adding a half makes it round.
    scaled = (tokens * scales.reciprocal()).add_(_INPUT_ZERO + 0.5)
    integers = scaled.to(torch.int16).to(torch.uint8)  # One step would be four times slower.
    return _ByteTokens(integers, scales)


class Int8Linear(nn.Module):
    """A linear layer for inference, which multiplies in int8 when it is given enough tokens."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = linear.weight
        self.bias = linear.bias

    @cached_property
    def _packed(self) -> _PackedWeight:
        """The weights in int8. They are made on first use, so a short input never waits for it."""
        weight = self.weight.detach().float()
        sums = weight[:, :-1] + weight[:, 1:]
        scales = torch.maximum(_row_scales(weight), _row_scales(sums, _LARGEST_SUM))
        integers, _ = quantize_rows(weight, scales)
        packed = torch.ops.onednn.qlinear_prepack(integers, None)
        return _PackedWeight(packed, scales.flatten(), torch.zeros(len(scales), dtype=torch.int64))

    def pays_off(self, states: Tensor) -> bool:
        """Return whether `states` has enough tokens for int8 to be faster than floats."""
        tokens = states.numel() // states.shape[-1]
        return tokens >= _FEWEST_TOKENS and tokens * self.weight.numel() >= _FEWEST_MULTIPLICATIONS

    def forward(self, states: Tensor, tokens: _ByteTokens | None = None) -> Tensor:
        """Return the layer's output. `tokens` are the `states`, if they are in bytes already."""
        if not self.pays_off(states):
            return functional.linear(states, self.weight, self.bias)
        tokens = tokens or _as_bytes(states)
        product = self._multiply(tokens.integers)
        if self.bias is None:
            product.mul_(tokens.scales)
        else:
            torch.addcmul(self.bias, product, tokens.scales, out=product)
        return product.to(states.dtype).view(*states.shape[:-1], -1)

    def _multiply(self, integers: Tensor) -> Tensor:
        """Return the fp32 product of tokens in uint8 and the weights, with the weights' scales."""
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=integers,
            x_scale=1.0,
            x_zero_point=_INPUT_ZERO,
            qw=self._packed.integers,
            w_scale=self._packed.scales,
            w_zero_point=self._packed.zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return product


def apply_each(layers: Sequence[nn.Module], states: Tensor) -> list[Tensor]:
    """Return each linear layer's output for the same `states`, which become bytes only once."""
    if all(isinstance(layer, Int8Linear) and layer.pays_off(states) for layer in layers):
        tokens = _as_bytes(states)
        return [layer(states, tokens) for layer in layers]
    return [layer(states) for layer in layers]


def has_fast_int8() -> bool:
    """Return whether this CPU multiplies matrices clearly faster in int8 than in fp32."""
    if not torch.backends.mkldnn.is_available():
        return False
    instructions = torch.backends.cpu.get_cpu_capability()
    if instructions == "AVX512":
        # Without VNNI, AVX-512 gains too little from int8 to pay for converting the tokens.
        return bool(torch.cpu._is_vnni_supported())
    return instructions == "AVX2"


def quantize_layers(network: nn.Module) -> None:
    """Make the linear layers inside the network's transformer layers multiply in int8.

    Embeddings, heads and narrow layers stay as they are. So does everything on a CPU that has no
    fast int8.
    """
    if not has_fast_int8():
        logger.warning("This CPU is no faster in int8, so the model runs with floats.")
        return
    layer_lists = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    for layer_list in layer_lists:
        for parent in list(layer_list.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear) and min(child.weight.shape) >= _NARROWEST_LAYER:
                    setattr(parent, name, Int8Linear(child))
