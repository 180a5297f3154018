"""The epochs of a training, run by Lightning: steps, validation, early stopping and saved state.

`run_epochs` starts Lightning, which then calls the methods of `Loop` in the order in which they
are written here.
"""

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

from fact_eval import FactError, Record
from fact_train.harness.config import TrainConfig
from fact_train.harness.evaluation import Evaluator
from fact_train.harness.family import Family
from fact_train.harness.graph import GraphedStep
from fact_train.harness.schedule import Stage, epoch_order, learning_rate, updates
from fact_train.harness.step import Batch, TrainingStep
from fact_train.modeling.device import cast_for_inference

log = logging.getLogger(__name__)

# Reading the loss makes the CPU wait for the GPU, so it is read only once in this many updates.
_UPDATES_BETWEEN_REPORTS = 10


@dataclass(frozen=True)
class TrainingJob:
    """What the loop trains, on which examples, and how it is validated."""

    family: Family
    config: TrainConfig
    stages: Sequence[Stage]
    evaluator: Evaluator
    device: torch.device
    dtype: torch.dtype
    uses_cuda_graph: bool


@dataclass
class TrainingProgress:
    """How far a run has come. It is saved after each epoch, with the weights and the optimizer."""

    stage: int = 0
    epoch_in_stage: int = 0
    epochs_without_gain: int = 0
    best_epoch: int = 0
    best_figure: float = -math.inf
    #: The loss and the dev figure of each finished epoch.
    history: list[dict[str, float]] = field(default_factory=list)


class Loop(pl.LightningModule):
    """Trains a job's network, and keeps the weights of its best epoch.

    After each epoch it passes its state to `save_state`. Given such a `state`, it goes on from
    there exactly as an unbroken run would.
    """

    def __init__(
        self,
        job: TrainingJob,
        save_state: Callable[[dict[str, Any]], None],
        state: dict[str, Any] | None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.job = job
        self.save_state = save_state
        self.network = job.family.network.train()
        self.progress = TrainingProgress()
        self.best_weights: dict[str, Tensor] = {}
        self.saved_optimizer: dict[str, Any] | None = None
        self.losses: list[Tensor] = []
        if state:
            self.progress = TrainingProgress(**state["progress"])
            self.best_weights = state["best_weights"]
            self.saved_optimizer = state["optimizer"]
            # The state holds only the weights that are trained, so it is not `strict`.
            self.network.load_state_dict(state["weights"], strict=False)

    @property
    def finished(self) -> bool:
        """Whether every stage is over."""
        return self.progress.stage == len(self.job.stages)

    def restore_best(self) -> None:
        """Go back to the weights of the best epoch so far."""
        self.network.load_state_dict(self.best_weights, strict=False)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Create the training step, now that Lightning has moved the network to its device."""
        self.step = TrainingStep(self.job.family, self.job.config, self.job.dtype)
        optimizer = self.step.optimizer
        if self.saved_optimizer:
            optimizer.load_state_dict(self.saved_optimizer)
            self.saved_optimizer = None
            for group in optimizer.param_groups:  # The run may have begun on another device.
                group["lr"] = group["lr"].to(self.device)
                group["capturable"] = optimizer.defaults["capturable"]
        self.graphed_step = GraphedStep(self.step) if self.job.uses_cuda_graph else None
        return optimizer

    def train_dataloader(self) -> DataLoader[Any]:
        """Return this process's updates for the next epoch."""
        config = self.job.config
        stage = self.job.stages[self.progress.stage]
        order = epoch_order(stage, config.seed, len(self.progress.history))
        own_updates: Any = updates(order, config, self.global_rank, self.trainer.world_size)
        self.updates_in_epoch = len(own_updates)
        # Without a generator of its own, the loader would draw from the one that decides dropout.
        return DataLoader(
            own_updates, batch_size=None, collate_fn=self._collate, generator=torch.Generator()
        )

    def _collate(self, update: Sequence[Sequence[Any]]) -> list[Batch]:
        return [self.job.family.collate(batch, self.job.uses_cuda_graph) for batch in update]

    def on_train_epoch_start(self) -> None:
        """Seed this epoch's dropout, so that it does not depend on the epochs before."""
        finished_epochs = len(self.progress.history)
        seeds = np.random.SeedSequence([self.job.config.seed, finished_epochs, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self.losses = []
        self.bar = tqdm(
            total=self.updates_in_epoch,
            desc=f"epoch {finished_epochs + 1}",
            leave=False,
            disable=None if self.trainer.is_global_zero else True,  # None: only in a terminal.
        )

    def training_step(self, batches: list[Batch], index: int) -> None:
        """Make one update."""
        done = self.progress.epoch_in_stage * self.updates_in_epoch + index
        total = self.job.stages[self.progress.stage].epochs * self.updates_in_epoch
        self.step.set_rate(learning_rate(self.job.config, done, total))
        if self.graphed_step:
            self.losses.append(self.graphed_step(batches))
        else:
            self.losses.append(self.step(batches, self._backward))
        if len(self.losses) % _UPDATES_BETWEEN_REPORTS == 0:
            recent_loss = self._mean_loss(self.losses[-_UPDATES_BETWEEN_REPORTS:])
            self.bar.set_postfix(loss=recent_loss, refresh=False)
        self.bar.update()

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        """Backpropagate. DDP exchanges gradients only after the last batch of an update."""
        if is_last:
            self.manual_backward(loss)
            return
        without_exchange = getattr(self.trainer.strategy, "block_backward_sync", nullcontext)
        with without_exchange():
            self.manual_backward(loss)

    def _mean_loss(self, losses: list[Tensor]) -> float:
        """Return the mean over all processes, and raise FactError if it is not finite."""
        mean = float(self.trainer.strategy.reduce(torch.stack(losses).mean()))
        if not math.isfinite(mean):
            raise FactError(
                f"The loss is {mean} in epoch {len(self.progress.history) + 1}. "
                "Try a lower --learning-rate, or --precision fp32."
            )
        return mean

    def on_train_epoch_end(self) -> None:
        """Validate, keep the weights if they are the best, and save the state for `--resume`."""
        self.bar.close()
        self._record_epoch()
        weights = self._copy_weights()
        self._keep_if_best(weights)
        if self._stage_is_over():
            self._begin_next_stage()
            weights = self.best_weights
        if self.trainer.is_global_zero:
            self.save_state(
                {
                    "progress": asdict(self.progress),
                    "weights": weights,
                    "best_weights": self.best_weights,
                    "optimizer": self.step.optimizer.state_dict(),
                }
            )
        self.trainer.should_stop = self.finished

    def _record_epoch(self) -> None:
        """Add the epoch's loss and dev figure to the history and to the logs."""
        evaluator = self.job.evaluator
        epoch = len(self.progress.history) + 1
        figures = {"loss": self._mean_loss(self.losses)}
        if evaluator.data.dev:
            figures[f"dev_{evaluator.monitor}"] = evaluator.dev_figure(self._predict_dev())
        self.progress.history.append({"epoch": epoch, **figures})
        self.progress.epoch_in_stage += 1
        shown = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        log.info("epoch %d: %s", epoch, shown)
        for logger in self.loggers:
            logger.log_metrics(figures, step=epoch)
            logger.save()

    def _predict_dev(self) -> list[Record]:
        """Predict this process's share of dev, and return the predictions of all processes."""
        processes = self.trainer.world_size
        with cast_for_inference(self.network, self.job.dtype):
            own_share = self.job.evaluator.predict("dev", self.global_rank, processes)
        if processes == 1:
            return own_share
        shares: list[list[Record]] = [[] for _ in range(processes)]
        distributed.all_gather_object(shares, own_share)
        return [record for share in shares for record in share]

    def _copy_weights(self) -> dict[str, Tensor]:
        return {
            name: parameter.detach().to("cpu", copy=True)
            for name, parameter in self.network.named_parameters()
            if parameter.requires_grad
        }

    def _keep_if_best(self, weights: dict[str, Tensor]) -> None:
        progress = self.progress
        latest = progress.history[-1]
        # Without a dev split, each epoch counts as better than the one before.
        figure = latest.get(f"dev_{self.job.evaluator.monitor}", latest["epoch"])
        if figure > progress.best_figure:
            progress.epochs_without_gain = 0
        else:
            progress.epochs_without_gain += 1
        if figure >= progress.best_figure:  # A tie goes to the later epoch, which trained longer.
            progress.best_figure = figure
            progress.best_epoch = len(progress.history)
            self.best_weights = weights

    def _stage_is_over(self) -> bool:
        stage = self.job.stages[self.progress.stage]
        out_of_patience = self.progress.epochs_without_gain >= self.job.config.patience
        return out_of_patience or self.progress.epoch_in_stage == stage.epochs

    def _begin_next_stage(self) -> None:
        """Start the next stage from the best weights, with a fresh optimizer."""
        self.progress.stage += 1
        self.progress.epoch_in_stage = 0
        self.progress.epochs_without_gain = 0
        self.restore_best()
        self.step.optimizer.state.clear()
        if self.graphed_step:  # Its graphs point at the optimizer's old tensors.
            self.graphed_step = GraphedStep(self.step)


def run_epochs(loop: Loop, metrics_folder: Path) -> None:
    """Run the loop's remaining epochs, and write each epoch's figures into `metrics_folder`."""
    if loop.finished:
        return
    config = loop.job.config
    loggers: list[Logger] = [CSVLogger(metrics_folder, name="csv")]
    if find_spec("tensorboard"):
        loggers.append(TensorBoardLogger(metrics_folder, name="tensorboard"))
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), _stopping_on_signals():
        # Lightning's advice on data workers and logging intervals does not apply to this loop.
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=loop.job.device.type,
            devices=config.devices,
            num_nodes=config.nodes,
            # A batch may leave the output layers of some corpora unused.
            strategy="ddp_find_unused_parameters_true" if config.distributed else "auto",
            # A single process must not be treated as a cluster job, even inside one of Slurm's.
            plugins=None if config.distributed else [LightningEnvironment()],
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            logger=loggers,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        trainer.fit(loop)


def is_first_process() -> bool:
    """Return whether this is the process of rank 0, which alone writes the run."""
    # Until DDP has started, the first process of every node believes that it has rank 0.
    return getattr(rank_zero_only, "rank", 0) == 0 and LightningEnvironment().node_rank() == 0


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM end the training as they end any other Python program.

    Lightning exits with status 0 after SIGTERM. After one Ctrl-C, it ignores all later ones.
    """
    ctrl_c_handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:
        signal.signal(signal.SIGINT, ctrl_c_handler)
        log.warning("The training was stopped. It can be resumed from its last finished epoch.")
        if isinstance(stop, SIGTERMException):
            raise SystemExit(128 + signal.SIGTERM) from None
        raise KeyboardInterrupt from None
