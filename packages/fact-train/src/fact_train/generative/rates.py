"""How fast each of T5's weights learns.

T5 was pretrained with Adafactor, whose steps are in proportion to a tensor's size. So its tensors
differ 500-fold in size, and one AdamW rate either wrecks the queries or hardly moves the rest.
"""

import math

from torch import nn

#: A tensor with this root mean square learns at `learning_rate` itself.
_USUAL_SIZE = 0.25
_LEAST_SIZE = 1e-3


def set_relative_rates(network: nn.Module) -> None:
    """Scale each tensor's rate by its size, to a power of two, so that few groups result."""
    for parameter in network.parameters():
        size = max(float(parameter.detach().square().mean().sqrt()), _LEAST_SIZE)
        vars(parameter)["rate_scale"] = 2.0 ** round(math.log2(size / _USUAL_SIZE))
