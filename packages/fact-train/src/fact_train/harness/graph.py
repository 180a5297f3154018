"""The step replayed from CUDA graphs, which spares the launch of each of its kernels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fact_train.harness.step import Batch, TrainingStep


@dataclass(frozen=True)
class _Captured:
    graph: torch.cuda.CUDAGraph
    batches: Sequence[Batch]
    loss: Tensor


class GraphedStep:
    """Runs a shape eagerly when it is first seen, and captures it when it comes again.

    The eager run is a real update and the warm-up too, so no extra step touches the weights.
    """

    def __init__(self, step: TrainingStep) -> None:
        self.step = step
        self.pool = torch.cuda.graph_pool_handle()
        self.captured: dict[Hashable, _Captured | None] = {}

    def __call__(self, batches: Sequence[Batch]) -> Tensor:
        shape = tuple((name, tensor.shape) for batch in batches for name, tensor in batch.items())
        if shape not in self.captured:
            self.captured[shape] = None
            return self.step(batches)
        captured = self.captured[shape] = self.captured[shape] or self._capture(batches)
        for static, batch in zip(captured.batches, batches, strict=True):
            for name, tensor in batch.items():
                static[name].copy_(tensor, non_blocking=True)
        captured.graph.replay()
        return captured.loss.clone()

    def _capture(self, batches: Sequence[Batch]) -> _Captured:
        static = [{name: tensor.clone() for name, tensor in batch.items()} for batch in batches]
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self.pool):
            loss = self.step(static)
        return _Captured(graph, static, loss)
