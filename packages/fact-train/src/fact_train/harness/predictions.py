"""The record that a model returns for a sentence."""

from collections.abc import Iterable

from fact_eval import Attitude, Record

# What an earlier prediction says of itself is untrue of a new one.
_NOTES = ("decoding", "gold_heads", "malformed", "polarity_only", "truncated")


def as_prediction(
    record: Record, attitudes: Iterable[Attitude], projection: str, **notes: object
) -> Record:
    """`record` with predicted attitudes, and the notes that hold. Its other fields pass through."""
    extra = {key: value for key, value in record.extra.items() if key not in _NOTES}
    extra |= {key: value for key, value in notes.items() if value}
    exhaustive = not notes.get("gold_heads")
    return Record(
        record.id,
        record.text,
        tuple(attitudes),
        record.document,
        projection,
        exhaustive,
        extra=extra,
    )
