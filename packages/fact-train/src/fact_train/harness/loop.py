"""The Lightning loop: epochs of steps, validation, early stopping and the resume state."""

import logging
import math
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import Tensor, distributed
from torch.utils.data import DataLoader
from tqdm import tqdm

from fact_eval import FactError, Record, score
from fact_train.harness.config import TrainConfig
from fact_train.harness.data import TaskData
from fact_train.harness.evaluation import figure, predict_split
from fact_train.harness.family import Family
from fact_train.harness.graph import GraphedStep
from fact_train.harness.schedule import Stage, epoch_order, learning_rate, updates
from fact_train.harness.step import Batch, TrainingStep
from fact_train.modeling.device import cast_for_inference, pick_device

log = logging.getLogger(__name__)

# Reading the loss waits for the device, so it is read only this often.
REPORT_EVERY = 10


@dataclass
class Progress:
    """How far a run has come. With the weights and the optimizer, it is all that resume needs."""

    stage: int = 0
    epoch_in_stage: int = 0
    epochs_without_gain: int = 0
    best_epoch: int = 0
    best_figure: float = -math.inf
    history: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class TrainingJob:
    """What the loop trains, on what, and where it puts its state after each epoch."""

    family: Family
    config: TrainConfig
    stages: Sequence[Stage]
    main: TaskData
    monitor: str
    dtype: torch.dtype
    save_state: Callable[[dict[str, Any]], None]


class Loop(pl.LightningModule):
    """Each epoch seeds its own dropout, so resuming is exact."""

    def __init__(self, job: TrainingJob, state: dict[str, Any] | None) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.job = job
        self.network = job.family.network.train()
        self.progress = Progress(**state["progress"]) if state else Progress()
        self.best_weights: dict[str, Tensor] = state["best_weights"] if state else {}
        self.optimizer_state = state["optimizer"] if state else None
        self.losses: list[Tensor] = []
        if state:
            self.network.load_state_dict(state["weights"], strict=False)

    @property
    def finished(self) -> bool:
        return self.progress.stage == len(self.job.stages)

    def restore_best(self) -> None:
        """Go back to the weights of the best epoch so far."""
        self.network.load_state_dict(self.best_weights, strict=False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.step = TrainingStep(self.job.family, self.job.config, self.job.dtype)
        if self.optimizer_state:
            self.step.optimizer.load_state_dict(self.optimizer_state)
            self.optimizer_state = None
            for group in self.step.optimizer.param_groups:
                group["lr"] = group["lr"].to(self.device)  # the run may have begun on another
                group["capturable"] = self.step.optimizer.defaults["capturable"]
        self.graphed = GraphedStep(self.step) if self._captures_graphs() else None
        return self.step.optimizer

    def _captures_graphs(self) -> bool:
        config = self.job.config
        alone_on_gpu = self.device.type == "cuda" and self.trainer.world_size == 1
        return config.cuda_graph and alone_on_gpu and not (config.lora_rank or config.checkpointing)

    def train_dataloader(self) -> DataLoader[Any]:
        config, stage = self.job.config, self.job.stages[self.progress.stage]
        order = epoch_order(stage, config.seed, len(self.progress.history))
        batches: Any = updates(order, config, self.global_rank, self.trainer.world_size)
        self.updates_in_epoch = len(batches)
        # Without a generator of its own, the loader draws from the one that decides dropout.
        return DataLoader(batches, None, collate_fn=self._collate, generator=torch.Generator())

    def _collate(self, update: Sequence[Sequence[Any]]) -> list[Batch]:
        return [self.job.family.collate(batch, self.graphed is not None) for batch in update]

    def on_train_epoch_start(self) -> None:
        epoch = len(self.progress.history)
        entropy = np.random.SeedSequence([self.job.config.seed, epoch, self.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        self.losses = []
        self.bar = tqdm(
            total=self.updates_in_epoch,
            desc=f"epoch {epoch + 1}",
            leave=False,
            disable=None if self.trainer.is_global_zero else True,
        )

    def training_step(self, batches: list[Batch], index: int) -> None:
        done = self.progress.epoch_in_stage * self.updates_in_epoch + index
        total = self.job.stages[self.progress.stage].epochs * self.updates_in_epoch
        self.step.set_rate(learning_rate(self.job.config, done, total))
        loss = self.graphed(batches) if self.graphed else self.step(batches, self._backward)
        self.losses.append(loss)
        if len(self.losses) % REPORT_EVERY == 0:
            self.bar.set_postfix(loss=self._mean_loss(self.losses[-REPORT_EVERY:]), refresh=False)
        self.bar.update()

    def _backward(self, loss: Tensor, last: bool) -> None:
        pause_sync = getattr(self.trainer.strategy, "block_backward_sync", nullcontext)
        with nullcontext() if last else pause_sync():
            self.manual_backward(loss)

    def _mean_loss(self, losses: list[Tensor]) -> float:
        mean = float(self.trainer.strategy.reduce(torch.stack(losses).mean()))
        if not math.isfinite(mean):
            raise FactError(
                f"the loss is {mean} in epoch {len(self.progress.history) + 1}. "
                "Try a lower --learning-rate, or --precision fp32."
            )
        return mean

    def on_train_epoch_end(self) -> None:
        self.bar.close()
        self._record_epoch()
        weights = self._note_best()
        if self._stage_is_over():
            weights = self._begin_next_stage()
        if self.trainer.is_global_zero:
            self.job.save_state(
                {
                    "progress": asdict(self.progress),
                    "weights": weights,
                    "best_weights": self.best_weights,
                    "optimizer": self.step.optimizer.state_dict(),
                }
            )
        self.trainer.should_stop = self.finished

    def _record_epoch(self) -> None:
        epoch = len(self.progress.history) + 1
        figures = {"loss": self._mean_loss(self.losses)}
        if self.job.main.dev:
            scores = score(self.job.main.dev, self._predict_dev())
            figures[f"dev_{self.job.monitor}"] = figure(scores, self.job.monitor) or 0.0
        self.progress.history.append({"epoch": epoch, **figures})
        self.progress.epoch_in_stage += 1
        log.info("epoch %d: %s", epoch, ", ".join(f"{k} {v:.4f}" for k, v in figures.items()))
        for logger in self.loggers:
            logger.log_metrics(figures, step=epoch)
            logger.save()

    def _predict_dev(self) -> list[Record]:
        """Each process predicts its own share, with no padding, and all receive the whole."""
        world = self.trainer.world_size
        with cast_for_inference(self.network, self.job.dtype):
            share = self.job.main.dev[self.global_rank :: world]
            shares = [predict_split(self.job.family, share, self.job.main.task)] * world
        if world > 1:
            distributed.all_gather_object(shares, shares[0])
        return [record for records in shares for record in records]

    def _note_best(self) -> dict[str, Tensor]:
        """A copy of the weights, which become the best if dev says so or there is no dev."""
        progress, last = self.progress, self.progress.history[-1]
        weights = {
            name: parameter.detach().to("cpu", copy=True)
            for name, parameter in self.network.named_parameters()
            if parameter.requires_grad
        }
        value = last.get(f"dev_{self.job.monitor}", last["epoch"])
        progress.epochs_without_gain += 1
        # A tie goes to the later epoch, which has trained longer, but does not renew patience.
        if value >= progress.best_figure:
            if value > progress.best_figure:
                progress.epochs_without_gain = 0
            progress.best_figure, progress.best_epoch = value, len(progress.history)
            self.best_weights = weights
        return weights

    def _stage_is_over(self) -> bool:
        out_of_patience = self.progress.epochs_without_gain >= self.job.config.patience
        epochs = self.job.stages[self.progress.stage].epochs
        return out_of_patience or self.progress.epoch_in_stage == epochs

    def _begin_next_stage(self) -> dict[str, Tensor]:
        self.progress.stage += 1
        self.progress.epoch_in_stage = self.progress.epochs_without_gain = 0
        self.restore_best()
        self.step.optimizer.state.clear()
        if self.graphed:
            self.graphed = GraphedStep(self.step)
        return self.best_weights


def is_first_process() -> bool:
    """Whether this is rank 0. Until DDP has started, each node's first process has that rank."""
    return getattr(rank_zero_only, "rank", 0) == 0 and LightningEnvironment().node_rank() == 0


def run_lightning(loop: Loop, metrics: Path) -> None:
    """Run the loop's remaining epochs, with its logs in the folder `metrics`."""
    config = loop.job.config
    loggers: list[Logger] = [CSVLogger(metrics, name="csv")]
    if find_spec("tensorboard"):
        loggers.append(TensorBoardLogger(metrics, name="tensorboard"))
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), _passing_on_signals():
        # Its advice on workers and logging intervals is for loops that it drives itself.
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        pl.Trainer(
            accelerator=pick_device(config.device).type,
            devices=config.devices,
            num_nodes=config.nodes,
            # A batch may use only some corpora's heads.
            strategy="ddp_find_unused_parameters_true" if config.distributed else "auto",
            # One process is no cluster job, even inside a SLURM allocation.
            plugins=None if config.distributed else [LightningEnvironment()],
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            logger=loggers,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        ).fit(loop)


@contextmanager
def _passing_on_signals() -> Iterator[None]:
    """Lightning exits with status 0 when it is killed, and after Ctrl-C ignores it for good."""
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        signal.signal(signal.SIGINT, on_ctrl_c)
        log.warning("stopped. Add --resume to go on from the last finished epoch.")
        if isinstance(stop, SIGTERMException):
            raise SystemExit(128 + signal.SIGTERM) from None
        raise KeyboardInterrupt from None
