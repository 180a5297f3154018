"""Views for people: self-contained pages that also show in a notebook, the terminal, and CSV."""

from fact_eval.views.annotations import annotation_page
from fact_eval.views.comparisons import comparison_page
from fact_eval.views.page import Page
from fact_eval.views.segments import PRONOUN_NOTE
from fact_eval.views.terminal import terminal_view, write_annotation_csv
from fact_eval.views.writing import write_views

__all__ = [
    "PRONOUN_NOTE",
    "Page",
    "annotation_page",
    "comparison_page",
    "terminal_view",
    "write_annotation_csv",
    "write_views",
]
