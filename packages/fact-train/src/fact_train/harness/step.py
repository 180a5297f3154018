"""One training step on any device: the loss, its gradients, clipping, and AdamW's update."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Family

Batch = dict[str, Tensor]
#: A function that backpropagates one batch's loss. Its second argument is true for the last batch
#: of an update, after which DDP averages the gradients of all processes.
Backward = Callable[[Tensor, bool], None]


def _plain_backward(loss: Tensor, is_last: bool) -> None:
    loss.backward()


class TrainingStep:
    """Updates a family's weights each time that it is called.

    It never reads a value back from the GPU, so that a CUDA graph can capture the whole step.
    """

    def __init__(self, family: Family, config: TrainConfig, dtype: torch.dtype) -> None:
        self.family = family
        self.clip = config.clip
        self.dtype = dtype
        self.parameters = [p for p in family.network.parameters() if p.requires_grad]
        self.device = self.parameters[0].device
        self.optimizer = torch.optim.AdamW(
            _parameter_groups(self.parameters, config),
            fused=True,
            capturable=self.device.type == "cuda",
        )

    def set_rate(self, rate: float) -> None:
        """Set the learning rate. Its tensor is changed in place, where a CUDA graph reads it."""
        for group in self.optimizer.param_groups:
            group["lr"].fill_(rate * group["rate_scale"])

    def __call__(self, batches: Sequence[Batch], backward: Backward = _plain_backward) -> Tensor:
        """Update the weights on the mean loss of `batches`, and return that loss."""
        mean_loss = torch.zeros((), device=self.device)
        is_mixed = self.dtype != torch.float32
        for number, batch in enumerate(batches, start=1):
            with torch.autocast(self.device.type, self.dtype, is_mixed, cache_enabled=False):
                loss = self.family.loss(batch) / len(batches)
            backward(loss, number == len(batches))
            mean_loss += loss.detach()
        self._clip_and_update()
        return mean_loss

    def _clip_and_update(self) -> None:
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        # Fused AdamW divides the gradients by `grad_scale` as it reads them. Clipping in this way
        # saves a pass over all of them.
        self.optimizer.grad_scale = (norm / self.clip).clamp(min=1.0)  # type: ignore[attr-defined]
        self.optimizer.step()
        self.optimizer.zero_grad()


def _parameter_groups(parameters: Sequence[Tensor], config: TrainConfig) -> list[dict[str, Any]]:
    """Group the parameters by their `rate_scale`, and by whether they get weight decay."""
    groups: dict[tuple[bool, float], list[Tensor]] = {}
    for parameter in parameters:
        is_matrix = parameter.ndim > 1
        rate_scale = float(getattr(parameter, "rate_scale", 1.0))
        groups.setdefault((is_matrix, rate_scale), []).append(parameter)
    return [
        {
            "params": members,
            "lr": torch.tensor(config.learning_rate * rate_scale, device=members[0].device),
            "rate_scale": rate_scale,
            "weight_decay": config.weight_decay if is_matrix else 0.0,
        }
        for (is_matrix, rate_scale), members in groups.items()
    ]
