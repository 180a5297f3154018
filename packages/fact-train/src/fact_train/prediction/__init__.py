"""Label new text with a trained run. `fact_train.prediction.job` gives the order of the steps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fact_train.prediction.settings import Job

if TYPE_CHECKING:
    from fact_train.prediction.job import SentenceCounts, iter_predictions, predict_files

__all__ = ["Job", "SentenceCounts", "iter_predictions", "predict_files"]


def __getattr__(name: str) -> Any:
    # These names are imported on first use, so that `--help` does not wait for the readers.
    if name in __all__:
        return getattr(import_module(f"{__name__}.job"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
