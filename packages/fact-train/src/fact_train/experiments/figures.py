"""The columns of an experiment's table: their full names, and which of them a score holds."""

from collections.abc import Sequence
from typing import Any

from fact_eval import LABELS, Attitude, Record, compare, mention_at

_LAST_RESORTS = ("author.f1", "triplet.f1", "source_target.f1")


def full_names(figures: Sequence[str]) -> list[str]:
    """`triplet` as `triplet.f1`, and so on. A name that the scorer does not know is an error."""
    if not figures:
        return []
    text = "a b c d e f g"
    words = [mention_at(text, start, start + 1) for start in range(0, len(text), 2)]
    own = [Attitude((), word, label) for word, label in zip(words, LABELS, strict=False)]
    # A sentence that supports every figure, so that a typo shows before any training.
    gold = [Record("1", text, (*own, Attitude((words[-1],), words[0], LABELS[0])))]
    return list(compare(gold, {"gold": gold}, figures, resamples=1)["metrics"])


def value_of(scores: dict[str, Any], figure: str) -> float | None:
    """A figure, by its full name, from a result of `fact_eval.score`."""
    found: Any = scores
    for key in figure.split("."):
        found = found.get(key) if found else None
    return None if found is None else float(found)


def comparable(figures: Sequence[str], results: Sequence[dict[str, Any]]) -> list[str]:
    """The figures that any result holds. The first, which is tested, is one that all hold."""
    if not figures:
        return []  # `compare` chooses
    names = [*figures, *_LAST_RESORTS]
    held = {name: [value_of(each, name) is not None for each in results] for name in names}
    first = next((name for name in names if all(held[name])), None)
    return list(dict.fromkeys([first, *(n for n in figures if any(held[n]))])) if first else []
