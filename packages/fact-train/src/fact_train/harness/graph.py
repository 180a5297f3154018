"""Replay the training step from a CUDA graph, which saves launching its kernels one by one."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fact_train.harness.config import TrainConfig
from fact_train.harness.family import Family
from fact_train.harness.step import Batch, TrainingStep

log = logging.getLogger(__name__)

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
