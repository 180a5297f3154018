"""The training step: autocast, backward, accumulation, clipping and update, on any device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Family

Batch = dict[str, Tensor]
#: Backpropagates one batch's loss. The flag marks an update's last batch, which DDP reduces.
Backward = Callable[[Tensor, bool], None]


def plain_backward(loss: Tensor, last: bool) -> None:
    loss.backward()


class TrainingStep:
    """One update. It never waits on the host, so that a CUDA graph can capture it whole."""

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
        """Set the learning rate in place, where a captured step will read it."""
        for group in self.optimizer.param_groups:
            group["lr"].fill_(rate * group["rate_scale"])

    def __call__(self, batches: Sequence[Batch], backward: Backward = plain_backward) -> Tensor:
        """Update on the mean loss of `batches`, and return that loss."""
        total = torch.zeros((), device=self.device)
        for number, batch in enumerate(batches, start=1):
            with torch.autocast(
                self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False
            ):
                loss = self.family.loss(batch) / len(batches)
            backward(loss, number == len(batches))
            total += loss.detach()
        self._update()
        return total

    def _update(self) -> None:
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        # The fused kernel divides gradients by `grad_scale` as it reads them: clipping for free.
        self.optimizer.grad_scale = (norm / self.clip).clamp(min=1.0)  # type: ignore[attr-defined]
        self.optimizer.step()
        self.optimizer.zero_grad()


def _parameter_groups(parameters: Sequence[Tensor], config: TrainConfig) -> list[dict[str, Any]]:
    """Matrices decay and vectors do not. A family may give a parameter a `rate_scale`."""
    groups: dict[tuple[bool, float], list[Tensor]] = {}
    for parameter in parameters:
        kind = parameter.ndim > 1, float(getattr(parameter, "rate_scale", 1.0))
        groups.setdefault(kind, []).append(parameter)
    return [
        {
            "params": members,
            "lr": torch.tensor(config.learning_rate * scale, device=members[0].device),
            "rate_scale": scale,
            "weight_decay": config.weight_decay if is_matrix else 0.0,
        }
        for (is_matrix, scale), members in groups.items()
    ]
