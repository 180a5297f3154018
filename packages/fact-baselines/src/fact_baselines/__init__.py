"""Span models and combiners for event factuality.

Train a span model with `fact_train.fit(SpanConfig(...), out)`, and predict with it through
`fact_train.Predictor`. family.py shows the steps of both. The combiners are in `combiners`.
"""

from typing import TYPE_CHECKING, Any

from fact_baselines.combiners import combine
from fact_baselines.combiners.ensemble import combine_ensemble
from fact_baselines.combiners.polarity import combine_polarity
from fact_baselines.combiners.pos_switch import combine_pos_switch
from fact_baselines.config import SpanConfig
from fact_baselines.majority import majority_baseline

if TYPE_CHECKING:
    from fact_baselines.storage import write_compact_run

__all__ = [
    "SpanConfig",
    "combine",
    "combine_ensemble",
    "combine_polarity",
    "combine_pos_switch",
    "majority_baseline",
    "write_compact_run",
]


def __getattr__(name: str) -> Any:
    """Import `write_compact_run` on first use, so that `--help` does not wait for torch."""
    if name == "write_compact_run":
        from fact_baselines.storage import write_compact_run

        return write_compact_run
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
