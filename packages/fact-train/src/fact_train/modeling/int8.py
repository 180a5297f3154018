"""Matrices of 8-bit integers: for `--precision int8` on the CPU, and for storing weights compactly.

A matrix becomes integers with one scale for each row. In a linear layer, each output's weights
have a scale and so does each token, so a token with large values costs the others no precision.
"""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

logger = logging.getLogger(__name__)

# For a small product, the conversions to and from integers take longer than int8 saves. So a
# layer multiplies floats unless both of its sizes, its tokens and its work reach these limits.
_NARROWEST_LAYER = 256
_FEWEST_TOKENS = 4
_FEWEST_MULTIPLICATIONS = 750_000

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
    return _magnitudes(matrix) / largest


def _magnitudes(matrix: Tensor) -> Tensor:
    """Return the largest absolute value in each row, or a tiny number for a row of zeros."""
    highest, lowest = matrix.amax(-1, keepdim=True), matrix.amin(-1, keepdim=True)
    return torch.maximum(highest, -lowest).clamp_(min=1e-12)


class _PackedWeights(NamedTuple):
    """The weights of some layers, one after another, in the form that oneDNN multiplies by."""

    integers: Tensor
    scales: Tensor
    zero_points: Tensor
    #: What to add to each output because a byte of `_INPUT_ZERO` stands for 0.
    corrections: Tensor
    #: What to add to each input to make it unsigned.
    input_offsets: Tensor
    widths: list[int]

    @classmethod
    def of(cls, matrices: Sequence[Tensor]) -> Self:
        """Return the packed form of matrices of [outputs, inputs]."""
        weight = torch.cat([matrix.detach() for matrix in matrices]).float()
        sums = weight[:, :-1] + weight[:, 1:]
        scales = torch.maximum(_row_scales(weight), _row_scales(sums, _LARGEST_SUM))
        integers, _ = quantize_rows(weight, scales)
        scales = scales.flatten() / _LARGEST_INT8
        return cls(
            torch.ops.onednn.qlinear_prepack(integers, None),
            scales,
            zero_points=torch.zeros(len(scales), dtype=torch.int64),
            corrections=-_INPUT_ZERO * integers.sum(-1, dtype=torch.int32) * scales,
            # The conversion to an integer drops the fraction, so adding a half makes it round.
            input_offsets=torch.full(weight.shape[1:], _INPUT_ZERO + 0.5),
            widths=[len(matrix) for matrix in matrices],
        )

    def multiply(self, states: Tensor) -> Tensor:
        """Return the fp32 product of `states` and the weights."""
        states = states.float()
        magnitudes = _magnitudes(states)
        scaled = torch.addcdiv(self.input_offsets, states, magnitudes, value=_LARGEST_INT8)
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=scaled.to(torch.int16).to(torch.uint8),  # One step would be four times slower.
            x_scale=1.0,
            x_zero_point=0,  # oneDNN would work out the `corrections` again in every call.
            qw=self.integers,
            w_scale=self.scales,
            w_zero_point=self.zero_points,
            bias=self.corrections,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return product.mul_(magnitudes)


class Int8Linear(nn.Module):
    """A linear layer for inference, which multiplies in int8 when it is given enough tokens."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = linear.weight
        self.bias = linear.bias
        #: The weights in int8, for each list of layers that is applied with this one first. They
        #: are made on first use, so a short input never waits for them.
        self.packed: dict[tuple[nn.Module, ...], _PackedWeights] = {}

    def forward(self, states: Tensor) -> Tensor:
        """Return the layer's output."""
        (output,) = apply_each([self], states)
        return output


def apply_each(layers: Sequence[Any], states: Tensor) -> list[Tensor]:
    """Return each linear layer's output for the same `states`. In int8 that is one product."""
    if not all(isinstance(layer, Int8Linear) for layer in layers):
        return [layer(states) for layer in layers]
    first, key = layers[0], tuple(layers)
    tokens = states.numel() // states.shape[-1]
    multiplications = tokens * sum(layer.weight.numel() for layer in layers)
    if tokens < _FEWEST_TOKENS or multiplications < _FEWEST_MULTIPLICATIONS:
        return [functional.linear(states, layer.weight, layer.bias) for layer in layers]
    if key not in first.packed:
        first.packed[key] = _PackedWeights.of([layer.weight for layer in layers])
    weights = first.packed[key]
    outputs = weights.multiply(states).split_with_sizes(weights.widths, -1)
    for layer, output in zip(layers, outputs, strict=True):
        if layer.bias is not None:
            output.add_(layer.bias)
    return [output.to(states.dtype) for output in outputs]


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
