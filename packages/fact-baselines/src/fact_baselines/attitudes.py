"""Reading attitudes, whichever of their spellings a record uses, and writing predicted ones."""

from collections.abc import Iterable

from fact_eval.labels import five_label, label_of_score, score_of_label
from fact_eval.records import AUTHOR, Attitude, Mention, Record

#: Projections that list only the targets of sources other than the author.
SOURCE_PROJECTIONS = ("source-target", "opinion")
# What an earlier prediction said of itself, which does not pass through to a new one.
_NOTES = ("decoding", "gold_heads", "polarity_only", "truncated")


def chain_of(attitude: Attitude) -> tuple[Mention, ...]:
    """The sources below the author, whom `author-triplets` writes out."""
    return tuple(m for m in attitude.source if m.text != AUTHOR or m.start is not None)


def label_of(attitude: Attitude) -> str | None:
    """One of the five labels, from the label or else the score. An opinion has none."""
    if attitude.label is not None:
        return five_label(attitude.label)
    return None if attitude.score is None else label_of_score(attitude.score)


def score_of(attitude: Attitude) -> float | None:
    """The score, or else that of the raw label or the label."""
    if attitude.score is not None:
        return attitude.score
    scores = (score_of_label(label) for label in (attitude.raw_label, attitude.label) if label)
    return next((score for score in scores if score is not None), None)


def labelled(
    chain: tuple[Mention, ...], target: Mention, label: str | None, confidence: float
) -> Attitude:
    """An attitude with a label, and the score that the label stands for."""
    score = score_of_label(label) if label else None
    return Attitude(chain, target, label, score, confidence=round(confidence, 4))


def scored(target: Mention, score: float, chain: tuple[Mention, ...] = ()) -> Attitude:
    """An attitude with a score, kept within the scale, and the label that it falls in."""
    score = round(min(max(score, -3.0), 3.0), 4)
    return Attitude(chain, target, label_of_score(score), score)


def as_prediction(
    record: Record,
    attitudes: Iterable[Attitude],
    projection: str,
    *,
    gold_heads: bool,
    polarity_only: bool = False,
) -> Record:
    """`record` with predicted attitudes, and what they cover. Its other fields pass through."""
    extra = {key: value for key, value in record.extra.items() if key not in _NOTES}
    notes = {"gold_heads": gold_heads, "polarity_only": polarity_only}
    extra |= {key: True for key, holds in notes.items() if holds}
    return Record(
        record.id,
        record.text,
        tuple(attitudes),
        record.document,
        projection,
        not gold_heads,
        extra=extra,
    )
