"""Prediction on files: reading inputs, splitting documents, and long jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fact_train.prediction.job import Job, Tally, iter_predictions
    from fact_train.prediction.output import predict_files

__all__ = ["Job", "Tally", "iter_predictions", "predict_files"]


def __getattr__(name: str) -> Any:
    # `--help` imports this package, and must not wait for the readers.
    if name in __all__:
        module = "output" if name == "predict_files" else "job"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
