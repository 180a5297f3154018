"""8-bit matrix products for prediction on the CPU: faster, and slightly less exact."""

import torch
from torch import Tensor, nn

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
