"""Lightning's trainer as a run needs it: its processes, its logs, and how it stops."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytorch_lightning as pl
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import SIGTERMException

from fact_train.harness.loop import Loop
from fact_train.modeling.device import pick_device

log = logging.getLogger(__name__)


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
