"""These names are now in `fact_eval.mentions`."""

from fact_eval.mentions import BEFORE_ALL, place, source_order, span_of, target_order

__all__ = ["BEFORE_ALL", "place", "source_order", "span_of", "target_order"]
