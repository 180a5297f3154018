"""One training step on any device: the loss, its gradients, clipping, and AdamW's update.

On a GPU the step can be replayed from a CUDA graph, which saves launching its kernels one by one.
"""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Family

log = logging.getLogger(__name__)

#: Whether a run uses a graph wherever one applies, without `--cuda-graph` or `--no-cuda-graph`.
#: Set this to True once `pytest -m gpu` has passed on a GPU.
CUDA_GRAPH_BY_DEFAULT = False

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
        norm = nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None])
        # Fused AdamW divides the gradients by `grad_scale` as it reads them. Clipping in this way
        # saves a pass over all of them.
        self.optimizer.grad_scale = (norm / self.clip).clamp(min=1.0)  # type: ignore[attr-defined]
        self.optimizer.step()
        self.optimizer.zero_grad()
        return mean_loss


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


def uses_cuda_graph(config: TrainConfig, device: torch.device, family: Family) -> bool:
    """Return whether a CUDA graph is wanted and possible. Warn if it was asked for in vain."""
    obstacles = {
        "with several devices": config.distributed,
        "with --lora-rank": config.lora_rank,
        "with --checkpointing": config.checkpointing,
        "with this model": not getattr(family, "fits_cuda_graph", True),
        "on the CPU": device.type != "cuda",
    }
    for words, is_present in obstacles.items():
        if is_present:
            if config.cuda_graph:
                log.warning(f"--cuda-graph cannot be used {words}. This run takes ordinary steps.")
            return False
    return CUDA_GRAPH_BY_DEFAULT if config.cuda_graph is None else config.cuda_graph


class GraphedStep:
    """A training step that keeps one CUDA graph for each shape of batch.

    The first batch of a shape takes the ordinary step, and the second is captured. The ordinary
    step is also the warm-up that a capture needs, so the weights get no extra update.
    """

    def __init__(self, step: TrainingStep) -> None:
        self.step = step
        self.pool = torch.cuda.graph_pool_handle()
        self.seen_shapes: set[Hashable] = set()
        #: Each graph, with the tensors that it reads its batches from and writes its loss to.
        self.captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Batch], Tensor]] = {}

    def __call__(self, batches: Sequence[Batch]) -> Tensor:
        """Update the weights on the mean loss of `batches`, and return that loss."""
        shape = tuple((name, tensor.shape) for batch in batches for name, tensor in batch.items())
        if shape not in self.seen_shapes:
            self.seen_shapes.add(shape)
            return self.step(batches)
        if shape not in self.captured:
            inputs = [{name: tensor.clone() for name, tensor in batch.items()} for batch in batches]
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=self.pool):
                self.captured[shape] = graph, inputs, self.step(inputs)
        graph, inputs, loss = self.captured[shape]
        for graph_input, batch in zip(inputs, batches, strict=True):
            for name, tensor in batch.items():
                graph_input[name].copy_(tensor, non_blocking=True)
        graph.replay()
        return loss.clone()
