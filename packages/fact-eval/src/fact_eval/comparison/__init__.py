"""Systems side by side: mean ± sd over seeds, intervals, paired tests and tables."""

from fact_eval.comparison.comparing import Comparison, compare, error_reduction
from fact_eval.comparison.systems import Systems
from fact_eval.comparison.table import comparison_table, mean_and_sd, metric_title

__all__ = [
    "Comparison",
    "Systems",
    "compare",
    "comparison_table",
    "error_reduction",
    "mean_and_sd",
    "metric_title",
]
