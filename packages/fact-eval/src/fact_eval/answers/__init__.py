"""What systems write, read back: the output formats, BeLeaf's trees and a prompted model's JSON."""

from fact_eval.answers.detection import is_settled, settle
from fact_eval.answers.parsing import parse_output
from fact_eval.formats import ANSWER_FORMATS

__all__ = ["ANSWER_FORMATS", "is_settled", "parse_output", "settle"]
