"""One training step on any device: the loss, its gradients, clipping, and AdamW's update."""

import logging
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Family

log = logging.getLogger(__name__)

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


#: Whether a run uses a graph wherever one applies, without `--cuda-graph` or `--no-cuda-graph`.
#: Set this to True once `pytest -m gpu` has passed on a GPU.
CUDA_GRAPH_BY_DEFAULT = False


def uses_cuda_graph(config: TrainConfig, device: torch.device, family: Family) -> bool:
    """Return whether a CUDA graph is wanted and possible. Warn if it was asked for in vain."""
    obstacle = _obstacle(config, device, family)
    if config.cuda_graph is None:
        return CUDA_GRAPH_BY_DEFAULT and obstacle is None
    if config.cuda_graph and obstacle:
        log.warning("--cuda-graph cannot be used %s, so this run takes ordinary steps.", obstacle)
    return config.cuda_graph and obstacle is None


def _obstacle(config: TrainConfig, device: torch.device, family: Family) -> str | None:
    """Return what keeps this training from using a CUDA graph, or None if it can use one."""
    if config.distributed:
        return "with several devices"
    if config.lora_rank:
        return "with --lora-rank"
    if config.checkpointing:
        return "with --checkpointing"
    if not getattr(family, "fits_cuda_graph", True):
        return "with this model"
    if device.type != "cuda":
        return "on the CPU"
    return None


@dataclass(frozen=True)
class _CapturedStep:
    """A graph, with the tensors that it reads its batches from and writes its loss to."""

    graph: torch.cuda.CUDAGraph
    batches: Sequence[Batch]
    loss: Tensor


class GraphedStep:
    """A training step that keeps one CUDA graph for each shape of batch.

    The first batch of a shape takes the ordinary step, and the second is captured. The ordinary
    step is also the warm-up that a capture needs, so the weights get no extra update.
    """

    def __init__(self, step: TrainingStep) -> None:
        self.step = step
        self.pool = torch.cuda.graph_pool_handle()
        self.seen_shapes: set[Hashable] = set()
        self.captured: dict[Hashable, _CapturedStep] = {}

    def __call__(self, batches: Sequence[Batch]) -> Tensor:
        """Update the weights on the mean loss of `batches`, and return that loss."""
        shape = tuple((name, tensor.shape) for batch in batches for name, tensor in batch.items())
        if shape not in self.seen_shapes:
            self.seen_shapes.add(shape)
            return self.step(batches)
        if shape not in self.captured:
            self.captured[shape] = self._capture(batches)
        captured = self.captured[shape]
        for graph_input, batch in zip(captured.batches, batches, strict=True):
            for name, tensor in batch.items():
                graph_input[name].copy_(tensor, non_blocking=True)
        captured.graph.replay()
        return captured.loss.clone()

    def _capture(self, batches: Sequence[Batch]) -> _CapturedStep:
        inputs = [{name: tensor.clone() for name, tensor in batch.items()} for batch in batches]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool):
            loss = self.step(inputs)
        return _CapturedStep(graph, inputs, loss)
