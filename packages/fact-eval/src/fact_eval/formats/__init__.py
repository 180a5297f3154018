"""Output formats: attitudes as the strings that a generative model writes.

To add a format, subclass `Format` in a module of its own, and list it in `FormatName` and in
`get_format`.
"""

from functools import cache
from typing import Literal, get_args

from fact_eval.formats.base import Format, Parsed
from fact_eval.formats.chain import ChainFormat
from fact_eval.formats.grammar import Choice, GrammarLimits, GrammarState
from fact_eval.formats.inline import InlineFormat
from fact_eval.formats.spelling import CHAIN_WORDS, PAPER_WORDS, POLARITY_WORDS, RAW_LABELS
from fact_eval.formats.tuples import TupleFormat
from fact_eval.problems import unknown_name

__all__ = [
    "ANSWER_FORMATS",
    "FORMATS",
    "Choice",
    "Format",
    "FormatName",
    "GrammarLimits",
    "GrammarState",
    "Parsed",
    "get_format",
    "projection_read",
]

FormatName = Literal[
    "chain",
    "tuple",
    "attribute-value",
    "attribute-value-polarity",
    "inline",
    "inline-polarity",
]
FORMATS: tuple[str, ...] = get_args(FormatName)
#: The formats that the scorer reads. `tree` and `json` are read, but never written.
ANSWER_FORMATS = (*FORMATS, "tree", "json")


@cache
def get_format(name: str, raw_labels: bool = False) -> Format:
    """Return the format called `name`.

    With `raw_labels` it writes CT+ in place of `true`. The polarity formats always write words.
    """
    words = RAW_LABELS if raw_labels else PAPER_WORDS
    match name:
        case "chain":
            return ChainFormat(name, RAW_LABELS if raw_labels else CHAIN_WORDS)
        case "tuple":
            return TupleFormat(name, words)
        case "attribute-value":
            return TupleFormat(name, words, names_roles=True)
        case "attribute-value-polarity":
            return TupleFormat(name, POLARITY_WORDS, names_roles=True)
        case "inline":
            return InlineFormat(name, words)
        case "inline-polarity":
            return InlineFormat(name, POLARITY_WORDS)
    raise unknown_name("output format", name, FORMATS)


def projection_read(format_name: str | None, projection: str) -> str:
    """Return the projection that an answer in this format covers, if `projection` was asked for."""
    if format_name in FORMATS:
        return get_format(format_name).projection_read(projection)
    return projection
