"""Output formats: attitudes as the strings that a generative model writes."""

from typing import Literal, get_args

from fact_eval.formats.base import Format, Parsed, Piece, Shape, Step
from fact_eval.formats.chain import ChainFormat
from fact_eval.formats.inline import InlineFormat
from fact_eval.formats.spelling import CHAIN_WORDS, PAPER_WORDS, POLARITY_WORDS, RAW_LABELS
from fact_eval.formats.tuples import TupleFormat
from fact_eval.problems import unknown_name

__all__ = [
    "ANSWER_FORMATS",
    "FORMATS",
    "Format",
    "FormatName",
    "Parsed",
    "Piece",
    "Shape",
    "Step",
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
#: Also those that are only read.
ANSWER_FORMATS = (*FORMATS, "tree", "json")


def get_format(name: str, raw_labels: bool = False) -> Format:
    """The format called `name`. With `raw_labels` it writes CT+ where it would write `true`."""
    if name not in FORMATS:
        raise unknown_name("output format", name, FORMATS)
    if name == "chain":
        return ChainFormat(name, RAW_LABELS if raw_labels else CHAIN_WORDS)
    spelling = RAW_LABELS if raw_labels else PAPER_WORDS
    if name.endswith("-polarity"):
        spelling = POLARITY_WORDS
    if name.startswith("inline"):
        return InlineFormat(name, spelling)
    return TupleFormat(name, spelling, named=name != "tuple")


def projection_read(format_name: str | None, projection: str) -> str:
    """Return the projection that an answer in this format covers, if `projection` was asked for."""
    if format_name in FORMATS:
        return get_format(format_name).projection_read(projection)
    return projection
