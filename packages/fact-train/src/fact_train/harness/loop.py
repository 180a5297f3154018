"""The epochs of a training, run by Lightning: steps, validation, early stopping and saved state.

`run_epochs` starts Lightning, which then calls the methods of `Loop` from `configure_optimizers`
on, in the order in which they are written here.
"""

import logging
import math
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from torch import Tensor, distributed
from torch.utils.data import DataLoader
from tqdm import tqdm

from fact_eval import FactError
from fact_train.harness.evaluation import Evaluator
from fact_train.harness.launch import StopSignals, is_first_process, stop_for
from fact_train.harness.logs import MetricsLog
from fact_train.harness.run import METRICS
from fact_train.harness.schedule import Stage, epoch_order, learning_rate, updates
from fact_train.harness.step import Batch, GraphedStep, TrainingStep, uses_cuda_graph
from fact_train.harness.workspace import Workspace
from fact_train.modeling.device import (
    cast_for_inference,
    pick_dtype,
    random_state,
    set_random_state,
)

log = logging.getLogger(__name__)

# Reading the loss makes the CPU wait for the GPU, so it is read only once in this many updates.
_UPDATES_BETWEEN_REPORTS = 10
# The state is saved this often, unless that would take more than the given share of the time.
_SECONDS_BETWEEN_SAVES = 300.0
_SHARE_OF_TIME_FOR_SAVING = 0.04


@dataclass
class TrainingProgress:
    """How far a run has come. It is saved for `--resume`, with the weights and the optimizer."""

    stage: int = 0
    epoch_in_stage: int = 0
    #: The number of updates in all finished epochs, and in the epoch that has begun.
    earlier_updates: int = 0
    updates_in_epoch: int = 0
    #: The number of validations in a row without a gain. Saved states hold it under this name.
    epochs_without_gain: int = 0
    best_epoch: int = 0
    best_figure: float = -math.inf
    #: The loss of each finished epoch, and its dev figure if the epoch's end was validated.
    history: list[dict[str, float]] = field(default_factory=list)

    @property
    def updates(self) -> int:
        """The number of updates so far."""
        return self.earlier_updates + self.updates_in_epoch


class Loop(pl.LightningModule):
    """Trains the model that `evaluator` measures, and keeps the weights of its best epoch.

    Every few minutes, and before it stops for a signal, it passes its state to `save_state`.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        stages: Sequence[Stage],
        device: torch.device,
        signals: StopSignals,
        save_state: Callable[[dict[str, Any]], None],
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.evaluator = evaluator
        self.family = evaluator.family
        self.config = evaluator.config
        self.network = self.family.network.train()
        self.stages = stages
        self.accelerator = device.type
        self.step_dtype = pick_dtype(self.config.precision, device)
        self.is_graphed = uses_cuda_graph(self.config, device, self.family)
        self.signals = signals
        self.save_state = save_state
        self.next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        self.metrics = MetricsLog()
        self.progress = TrainingProgress()
        self.best_weights: dict[str, Tensor] = {}
        self.saved_optimizer: dict[str, Any] | None = None
        #: Each process's losses and random state, if the saved state is from inside an epoch.
        self.saved_processes: list[dict[str, Any]] = []

    @property
    def finished(self) -> bool:
        """Whether every stage is over."""
        return self.progress.stage == len(self.stages)

    def restore(self, state: dict[str, Any]) -> None:
        """Take up a saved state, to go on from there exactly as an unbroken run would."""
        self.progress = progress = TrainingProgress(**state["progress"])
        self.best_weights = state["best_weights"]
        self.saved_optimizer = state["optimizer"]
        self.saved_processes = state.get("processes", [])
        # The state holds only the weights that are trained, so it is not `strict`.
        self.network.load_state_dict(state["weights"], strict=False)
        log.info(f"resuming after epoch {len(progress.history)}, at update {progress.updates}")

    def restore_best(self) -> None:
        """Go back to the weights of the best epoch so far."""
        self.network.load_state_dict(self.best_weights, strict=False)

    def report(self, seconds: float) -> dict[str, Any]:
        """Return what run.json says about the training."""
        return {
            "monitor": self.evaluator.monitor,
            "best_epoch": self.progress.best_epoch,
            "history": self.progress.history,
            "device": self.accelerator,
            "precision": str(self.step_dtype).removeprefix("torch."),
            "seconds": round(seconds, 1),
        }

    def save_best_weights(self) -> None:
        """Save the result of the finished epochs, so that `--resume` repeats none of them."""
        self._write_state(weights=self.best_weights, optimizer=None)
        log.warning("The epochs are over, and their result is saved for resuming.")

    def _write_state(self, **parts: Any) -> None:
        progress = asdict(self.progress)
        self.save_state({"progress": progress, "best_weights": self.best_weights, **parts})

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Create the training step, now that Lightning has moved the network to its device."""
        self.step = TrainingStep(self.family, self.config, self.step_dtype)
        optimizer = self.step.optimizer
        if self.saved_optimizer:
            optimizer.load_state_dict(self.saved_optimizer)
            self.saved_optimizer = None
            for group in optimizer.param_groups:  # The run may have begun on another device.
                group["lr"] = group["lr"].to(self.device)
                group["capturable"] = optimizer.defaults["capturable"]
        self.graphed_step = GraphedStep(self.step) if self.is_graphed else None
        return optimizer

    def train_dataloader(self) -> DataLoader[Any]:
        """Return this process's remaining updates of the next epoch."""
        # Lightning has just set a handler for SIGTERM, which makes several processes hang.
        self.signals.install_handlers()
        stage = self.stages[self.progress.stage]
        order = epoch_order(stage, self.config.seed, len(self.progress.history))
        own_updates: Any = updates(order, self.config, self.global_rank, self.config.processes)
        self.epoch_length = len(own_updates)
        remaining = own_updates[self.progress.updates_in_epoch :]
        # Without a generator of its own, the loader would draw from the one that decides dropout.
        return DataLoader(
            remaining, batch_size=None, collate_fn=self._collate, generator=torch.Generator()
        )

    def _collate(self, update: Sequence[Sequence[Any]]) -> list[Batch]:
        return [self.family.collate(batch, self.is_graphed) for batch in update]

    def on_train_epoch_start(self) -> None:
        """Seed this epoch's dropout, so that it does not depend on the epochs before."""
        finished_epochs = len(self.progress.history)
        seeds = np.random.SeedSequence([self.config.seed, finished_epochs, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        self.losses: list[Tensor] = []
        if self.progress.updates_in_epoch:  # The run was stopped inside this epoch.
            saved = self.saved_processes[self.global_rank]
            set_random_state(saved["random"], self.device)
            self.losses = list(saved["losses"].to(self.device))
        self.reported_losses = len(self.losses)
        self.bar = tqdm(
            total=self.epoch_length,
            initial=self.progress.updates_in_epoch,
            desc=f"epoch {finished_epochs + 1}",
            leave=False,
            disable=None if self.trainer.is_global_zero else True,  # None: only in a terminal.
        )

    def on_train_batch_start(self, batches: list[Batch], index: int) -> None:
        """Save the state if it is time to, or if a signal has come. Stop after a signal."""
        stop_signal = max(self.signals.received, default=0)
        is_due = time.monotonic() >= self.next_save and self.trainer.is_global_zero
        if self.config.distributed:  # All processes must act before the same update.
            wishes = torch.tensor([stop_signal, int(is_due)], device=self.device)
            distributed.all_reduce(wishes, distributed.ReduceOp.MAX)
            stop_signal, is_due = wishes.tolist()
        if stop_signal or is_due:
            self._save()
        if stop_signal:
            self.bar.close()
            if self.trainer.is_global_zero:
                log.warning("The training was stopped, and its state is saved for resuming.")
            stop_for(stop_signal)

    def _save(self) -> None:
        started = time.monotonic()
        self._report_losses()  # This raises before a loss that is not finite can spoil the state.
        losses = torch.stack(self.losses).cpu() if self.losses else torch.empty(0)
        processes = self._from_all({"losses": losses, "random": random_state(self.device)})
        if self.trainer.is_global_zero:
            weights, optimizer = self._trained_weights(), self.step.optimizer.state_dict()
            self._write_state(weights=weights, optimizer=optimizer, processes=processes)
        self.trainer.strategy.barrier()  # No process may end while the first one is writing.
        seconds = time.monotonic() - started
        pause = max(_SECONDS_BETWEEN_SAVES, seconds / _SHARE_OF_TIME_FOR_SAVING)
        self.next_save = time.monotonic() + pause
        log.info("saved the state in %.1f s", seconds)

    def training_step(self, batches: list[Batch], index: int) -> None:
        """Make one update."""
        progress = self.progress
        done = progress.epoch_in_stage * self.epoch_length + progress.updates_in_epoch
        total = self.stages[progress.stage].epochs * self.epoch_length
        self.step.set_rate(learning_rate(self.config, done, total))
        if self.graphed_step:
            self.losses.append(self.graphed_step(batches))
        else:
            self.losses.append(self.step(batches, self._backward))
        progress.updates_in_epoch += 1
        if progress.updates_in_epoch % _UPDATES_BETWEEN_REPORTS == 0:
            self._report_losses()
        self.bar.update()

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        """Backpropagate. DDP exchanges gradients only after the last batch of an update."""
        without_exchange = getattr(self.trainer.strategy, "block_backward_sync", nullcontext)
        with nullcontext() if is_last else without_exchange():
            self.manual_backward(loss)

    def _report_losses(self) -> None:
        """Log each new loss as a mean over all processes. Raise FactError if one is not finite."""
        new_losses = self.losses[self.reported_losses :]
        if not new_losses:
            return
        values = self.trainer.strategy.reduce(torch.stack(new_losses)).tolist()
        first_step = self.progress.earlier_updates + self.reported_losses + 1
        self.reported_losses = len(self.losses)
        for step, loss in enumerate(values, first_step):
            if not math.isfinite(loss):
                raise FactError(
                    f"The loss is {loss} in epoch {len(self.progress.history) + 1}. "
                    "Try a lower --learning-rate, or --precision fp32."
                )
            self.metrics.add({"step_loss": loss}, step)
        self.bar.set_postfix(loss=sum(values) / len(values), refresh=False)

    def on_train_batch_end(self, *arguments: Any) -> None:
        """Validate if `validate_every` says so, and end the epoch if the patience is used up."""
        if self._is_at_interval():
            self._report_losses()
            if figures := self._validate():
                log.info("update %d: %s", self.progress.updates, _figures_text(figures))
                self.metrics.add(figures, self.progress.updates)
            self.trainer.should_stop = self.progress.epochs_without_gain >= self.config.patience

    def _is_at_interval(self) -> bool:
        interval = self.config.validate_every
        return interval is not None and self.progress.updates % interval == 0

    def on_train_epoch_end(self) -> None:
        """Record the epoch. Under `validate_every`, only a stage's last epoch is validated here."""
        self._report_losses()
        self.bar.close()
        progress = self.progress
        progress.epoch_in_stage += 1
        is_last = progress.epoch_in_stage == self.stages[progress.stage].epochs
        figures = {"loss": float(self.trainer.strategy.reduce(torch.stack(self.losses).mean()))}
        if self.config.validate_every is None or (is_last and not self._is_at_interval()):
            figures |= self._validate()

        progress.history.append({"epoch": len(progress.history) + 1, **figures})
        progress.earlier_updates += progress.updates_in_epoch
        progress.updates_in_epoch = 0
        log.info("epoch %d: %s", len(progress.history), _figures_text(figures))
        self.metrics.add(progress.history[-1].copy(), progress.updates)
        self.metrics.flush()
        if is_last or progress.epochs_without_gain >= self.config.patience:
            self._begin_next_stage()
        self.trainer.should_stop = self.finished

    def _validate(self) -> dict[str, float]:
        """Return the dev figure by its name, and keep the weights if they are the best."""
        if not self.evaluator.data.dev:  # Later weights then always count as better.
            self._keep_if_best(self.progress.updates)
            return {}
        with cast_for_inference(self.network, self.step_dtype):
            own_share = self.evaluator.predict("dev", self.global_rank, self.config.processes)
        predictions = [record for share in self._from_all(own_share) for record in share]
        figure = self.evaluator.dev_figure(predictions) or 0.0
        self._keep_if_best(figure)
        return {f"dev_{self.evaluator.monitor}": figure}

    def _from_all(self, own: Any) -> list[Any]:
        """Return the value of `own` in each process, in the order of their ranks."""
        values = [own] * self.config.processes
        if self.config.distributed:
            distributed.all_gather_object(values, own)
        return values

    def _trained_weights(self) -> dict[str, Tensor]:
        parameters = self.network.named_parameters()
        return {name: weight.detach() for name, weight in parameters if weight.requires_grad}

    def _keep_if_best(self, figure: float) -> None:
        progress = self.progress
        if figure > progress.best_figure:
            progress.epochs_without_gain = 0
        else:
            progress.epochs_without_gain += 1
        if figure >= progress.best_figure:  # A tie goes to the later epoch, which trained longer.
            progress.best_figure = figure
            progress.best_epoch = len(progress.history) + 1
            # A copy on the GPU is quick, but --checkpointing says that its memory is short.
            place = "cpu" if self.config.checkpointing else self.device
            for name, weight in self._trained_weights().items():
                self.best_weights[name] = weight.to(place, copy=True)

    def _begin_next_stage(self) -> None:
        """Start the next stage from the best weights, with a fresh optimizer."""
        self.progress.stage += 1
        self.progress.epoch_in_stage = 0
        self.progress.epochs_without_gain = 0
        self.restore_best()
        self.step.optimizer.state.clear()
        if self.graphed_step:  # Its graphs point at the optimizer's old tensors.
            self.graphed_step = GraphedStep(self.step)


def _figures_text(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in figures.items())


def run_epochs(loop: Loop, workspace: Workspace) -> None:
    """Run the loop's remaining epochs. The local loggers write into the workspace."""
    if loop.finished:
        return
    config, folder = loop.config, workspace.folder / METRICS
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        # Lightning's advice on data workers and logging intervals does not apply to this loop.
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=loop.accelerator,
            devices=config.devices,
            num_nodes=config.nodes,
            # A batch may leave the output layers of some corpora unused.
            strategy="ddp_find_unused_parameters_true" if config.distributed else "auto",
            # `launch.py` has dealt with the cluster, so Lightning must not look for one.
            plugins=[LightningEnvironment()],
            # Under Slurm, Lightning would load any `hpc_ckpt_1.ckpt` that it finds in this folder.
            default_root_dir=folder,
            max_epochs=-1,
            reload_dataloaders_every_n_epochs=1,
            use_distributed_sampler=False,
            barebones=True,  # It then has no logger, checkpoints, summary or progress bar.
        )
        loggers = loop.metrics.opened(config, folder, run_name=workspace.out.as_posix())
        with loggers if is_first_process(config) else nullcontext():
            try:
                with loop.signals.deferred():
                    trainer.fit(loop)
            except SystemExit as stop:
                if stop.code == 1:  # This is what Lightning makes of Ctrl-C.
                    raise KeyboardInterrupt from None
                raise
