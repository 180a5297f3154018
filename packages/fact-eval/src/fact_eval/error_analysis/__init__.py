"""Error analysis: each miss by kind, confusion matrices, and where two systems differ."""

from fact_eval.error_analysis.findings import KINDS
from fact_eval.error_analysis.summary import differences, errors, write_error_sheet

__all__ = ["KINDS", "differences", "errors", "write_error_sheet"]
