"""8-bit matrix products for prediction on the CPU: faster, and slightly less exact."""

import torch
from torch import Tensor, nn


def _quantize(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row in int8, and the step that brings it back."""
    rows = rows.float()
    steps = rows.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(127)
    return (rows / steps).round_().to(torch.int8), steps


class Int8Linear(nn.Module):
    """A linear layer with a scale for each output, which scales each token as it comes."""

    weight: Tensor
    steps: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight, steps = _quantize(linear.weight.detach())
        self.register_buffer("weight", weight.t())
        self.register_buffer("steps", steps.t())
        self.bias = linear.bias

    def forward(self, states: Tensor) -> Tensor:
        tokens, steps = _quantize(states.flatten(0, -2))
        product = torch._int_mm(tokens, self.weight).to(states.dtype)
        product = product.mul_(self.steps).mul_(steps.to(states.dtype))
        product = product if self.bias is None else product.add_(self.bias)
        return product.unflatten(0, states.shape[:-1])


def quantize_layers(module: nn.Module, in_stack: bool = False) -> None:
    """Replace the linear layers of the transformer's stacks. Output layers stay as they are."""
    for name, child in module.named_children():
        if in_stack and isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantize_layers(child, in_stack or isinstance(child, nn.ModuleList))
