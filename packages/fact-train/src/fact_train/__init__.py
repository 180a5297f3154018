"""Training and prediction for event factuality, with generative Flan-T5 models."""

from typing import TYPE_CHECKING, Any

from fact_train.generative.config import GenerativeConfig
from fact_train.harness.config import TrainConfig
from fact_train.harness.fit import fit, fit_seeds
from fact_train.harness.run import Run

if TYPE_CHECKING:
    from fact_train.predictor import Predictor

__all__ = ["GenerativeConfig", "Predictor", "Run", "TrainConfig", "fit", "fit_seeds"]


def __getattr__(name: str) -> Any:
    # Predictor needs torch, which `--help` must not wait for.
    if name == "Predictor":
        from fact_train.predictor import Predictor

        return Predictor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
