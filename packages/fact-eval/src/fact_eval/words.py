"""These names are now in `fact_eval.mentions`."""

from fact_eval.mentions import WORD, Span, occurrences, word_spans

__all__ = ["WORD", "Span", "occurrences", "word_spans"]
