"""Span-head models and combiners for event factuality.

Train with `fact_train.fit(SpanConfig(...), out)`, and predict with `fact_train.Predictor`.
"""

from fact_baselines.combiners import combine
from fact_baselines.combiners.ensemble import combine_ensemble
from fact_baselines.combiners.polarity import combine_polarity
from fact_baselines.combiners.pos_switch import combine_pos_switch
from fact_baselines.config import SpanConfig
from fact_baselines.majority import majority_baseline

__all__ = [
    "SpanConfig",
    "combine",
    "combine_ensemble",
    "combine_polarity",
    "combine_pos_switch",
    "majority_baseline",
]
