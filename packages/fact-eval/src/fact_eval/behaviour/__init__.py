"""The behavioural suite: model-written minimal pairs, and a check for bias towards sources."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fact_eval.behaviour.figures import score_behaviour
    from fact_eval.behaviour.suite import behaviour_inputs

__all__ = ["behaviour_inputs", "score_behaviour"]

# Imported on first use, because `--help` passes through this package.
_MODULES = {"behaviour_inputs": "suite", "score_behaviour": "figures"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
