"""Send progress messages to standard error and to a file, and figures to Lightning's loggers.

`--help` imports this module, so Lightning is imported only when a logger starts.
"""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import msgspec

from fact_eval import FactError, printable
from fact_train.harness.config import TrainConfig

_PACKAGE_LOGGER = logging.getLogger("fact_train")

log = logging.getLogger(__name__)


class _StandardErrorHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A message may quote a user's file, whose control characters must not reach the terminal.
        for line in self.format(record).split("\n"):
            click.echo(printable(line), err=True)


# A logger adds the same handler only once, however often `show_progress` is called.
_STANDARD_ERROR = _StandardErrorHandler()


def show_progress() -> None:
    """Print the progress messages on standard error from now on."""
    _PACKAGE_LOGGER.setLevel(logging.INFO)
    _PACKAGE_LOGGER.addHandler(_STANDARD_ERROR)


class _LogFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Print no traceback on a full disk. The next write of a run's file reports that."""


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """Append the progress messages to a file during the block, and close the file after it."""
    handler = _LogFileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    earlier_level = _PACKAGE_LOGGER.level
    _PACKAGE_LOGGER.setLevel(logging.INFO)
    _PACKAGE_LOGGER.addHandler(handler)
    try:
        yield
    finally:
        _PACKAGE_LOGGER.removeHandler(handler)
        _PACKAGE_LOGGER.setLevel(earlier_level)
        handler.close()


class MetricsLog:
    """Passes figures to the loggers on a thread of its own, so that no update waits for them."""

    def __init__(self) -> None:
        self._loggers: dict[str, Any] = {}
        self._thread = ThreadPoolExecutor(max_workers=1)

    @contextmanager
    def opened(self, config: TrainConfig, folder: Path, run_name: str) -> Iterator[None]:
        """Start the loggers of `config`, or raise FactError. Close them after the block."""
        from pytorch_lightning.utilities import rank_zero_only

        # Loggers are silent on other ranks, and Lightning takes any Slurm task's number for one.
        rank_zero_only.rank = 0  # type: ignore[attr-defined]
        names = ["csv", *config.logger]
        if find_spec("tensorboard"):
            names.append("tensorboard")
        status = "failed"
        try:
            for name in dict.fromkeys(names):
                self._loggers[name] = _start_logger(name, config, folder, run_name)
            yield
            status = "success"
        finally:
            self._thread.shutdown()
            self._call_loggers("finalize", status)
            # These two would otherwise add the next seed's figures to the same run.
            if "wandb" in self._loggers:
                self._loggers["wandb"].experiment.finish()
            if "comet" in self._loggers:
                self._loggers["comet"].experiment.end()

    def add(self, figures: dict[str, float], step: int) -> None:
        """Log figures that were reached after `step` updates."""
        self._thread.submit(self._call_loggers, "log_metrics", figures, step)

    def flush(self) -> None:
        """Have the loggers write what they hold."""
        self._thread.submit(self._call_loggers, "save")

    def _call_loggers(self, method: str, *arguments: Any) -> None:
        for name, logger in list(self._loggers.items()):
            try:
                getattr(logger, method)(*arguments)
            except Exception as error:  # A server that goes away must not cost the training.
                del self._loggers[name]
                log.warning("The %s logger failed (%s). The run goes on without it.", name, error)


def _start_logger(name: str, config: TrainConfig, folder: Path, run_name: str) -> Any:
    """Return the logger with this name, after it has taken the run's settings."""
    from pytorch_lightning import loggers

    constructors: dict[str, Callable[[], Any]] = {
        "csv": lambda: loggers.CSVLogger(folder, name="csv"),
        "tensorboard": lambda: loggers.TensorBoardLogger(folder, name="tensorboard"),
        "wandb": lambda: loggers.WandbLogger(name=run_name, save_dir=os.getenv("WANDB_DIR", ".")),
        "mlflow": lambda: loggers.MLFlowLogger(
            experiment_name=os.environ.get("MLFLOW_EXPERIMENT_NAME", "fact-train"),
            tracking_uri=os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db"),
            run_name=run_name,
        ),
        "comet": lambda: loggers.CometLogger(name=run_name),
        "litlogger": lambda: loggers.LitLogger(name=run_name, save_logs=False),
    }
    try:
        logger = constructors[name]()
        logger.log_hyperparams(msgspec.to_builtins(config))
    except Exception as error:  # Each service's library has errors of its own.
        if name == "csv":
            raise  # This is a fault of the disk.
        cause = str(error).strip().partition("\n")[0]
        raise FactError(
            f"The {name} logger cannot start ({cause}). Install and set up its library, or leave "
            f"out `--logger {name}`."
        ) from error
    return logger
