"""The behavioural suite: model-written minimal pairs, and a check for bias towards sources."""

from fact_eval.behaviour.figures import score_behaviour
from fact_eval.behaviour.suite import behaviour_inputs

__all__ = ["behaviour_inputs", "score_behaviour"]
