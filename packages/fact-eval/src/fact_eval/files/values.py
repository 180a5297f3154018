"""Single values as people write them: numbers, labels, ids and sentences."""

import math
import re
from collections.abc import Mapping

from fact_eval.formats.spelling import LabelReader
from fact_eval.labels import LABELS
from fact_eval.problems import FactError
from fact_eval.records import MAX_SENTENCE_CHARACTERS

#: A regression model overshoots the scale a little. More than this is another scale.
PREDICTED_SCORE_LIMIT = 4.0
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_AS_PYTHON_WRITES = str.maketrans({"−": "-", "–": "-", ",": "."})


def shown(value: object) -> str:
    """A value short enough to stand in a one-line message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def read_number(value: object, what: str) -> float:
    """A finite number. None of ours reaches a thousand, so a comma is a decimal comma."""
    if isinstance(value, str | int | float):
        written = str(value).strip().translate(_AS_PYTHON_WRITES)
        if _NUMBER.fullmatch(written) and math.isfinite(number := float(written)):
            return number
    raise FactError(f"the {what} {shown(value)} is not a number; write one such as -1.5")


def read_score(value: object, predicted: bool = False) -> float:
    """A score on the scale from -3 to 3."""
    score = read_number(value, "score")
    if abs(score) > (PREDICTED_SCORE_LIMIT if predicted else 3):
        raise FactError(f"the score {shown(value)} is outside [-3, 3]; rescale it")
    return score


def read_label(value: object, aliases: Mapping[str, str] | None = None) -> str:
    """The one of the five labels that a label, raw label or label word stands for."""
    label = LabelReader(aliases or {}).exact(value) if isinstance(value, str) else None
    if label is None:
        raise FactError(
            f"unknown label {shown(value)}; use {', '.join(LABELS)}, "
            "or translate your own words with `fact-eval score --label-map`"
        )
    return label


def read_id(value: object, what: str = "id") -> str:
    """An id as a string. Tables that went through a data frame write 7 as 7.0."""
    if isinstance(value, str) and value:
        return value
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    raise FactError(f"the {what} is {shown(value)}; give a string or a whole number")


def read_sentence(value: object) -> str:
    """A sentence's text, within the limit."""
    if not isinstance(value, str):
        raise FactError(f'"text" is {shown(value)}; give the sentence as a string')
    if len(value) > MAX_SENTENCE_CHARACTERS:
        raise FactError(
            f"the text has {len(value):,} characters, over the limit of "
            f"{MAX_SENTENCE_CHARACTERS:,}; split it into sentences"
        )
    return value


def fold_keys(fields: Mapping[str, object], known: frozenset[str]) -> dict[str, object]:
    """`fields` with each known key in lower case, however it was written."""
    if fields.keys() <= known:
        return dict(fields)
    return {
        folded if (folded := key.strip().lower()) in known and folded not in fields else key: value
        for key, value in fields.items()
    }
