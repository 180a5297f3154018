"""The majority baseline, which gives every target the commonest label of the training data."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fact_eval import (
    LABELS,
    Attitude,
    FactError,
    PredictionNotes,
    Record,
    as_prediction,
    chain_of,
    displayed_records,
    label_of,
    score_of_label,
)

if TYPE_CHECKING:
    from fact_eval import Source


def majority_baseline(train: "Source", inputs: "Source") -> list[Record]:
    """Return `inputs` with the commonest label of `train` on every attitude.

    Labels are counted separately for the author and for all other sources. The targets and
    sources come from `inputs`, so the predictions have the note `gold_heads`.
    """
    from fact_eval import read_records  # The readers would make `--help` slow.

    author_label, source_label = _commonest_labels(read_records(train))
    notes = PredictionNotes(gold_heads=True)
    predictions = []
    for record in read_records(inputs):
        attitudes = []
        for gold in record.attitudes:
            label = source_label if chain_of(gold) else author_label
            attitudes.append(Attitude(gold.source, gold.target, label, score_of_label(label)))
        predictions.append(as_prediction(record, attitudes, record.projection, notes))
    return displayed_records(predictions)


def _commonest_labels(train: Sequence[Record]) -> tuple[str, str]:
    """Return the commonest label of the author, and that of the other sources.

    If the data labels only one of the two, the other gets the same label.
    """
    author_counts: Counter[str] = Counter()
    source_counts: Counter[str] = Counter()
    for record in train:
        for attitude in record.attitudes:
            label = label_of(attitude)
            if label is not None:
                counts = source_counts if chain_of(attitude) else author_counts
                counts[label] += 1
    if not author_counts and not source_counts:
        raise FactError(
            "The training data has no label or score to count. Choose a corpus and a projection "
            "that have labels."
        )
    return _commonest(author_counts or source_counts), _commonest(source_counts or author_counts)


def _commonest(counts: Counter[str]) -> str:
    """Return the label with the highest count. A tie goes to the earlier one in `LABELS`."""
    return max(LABELS, key=lambda label: counts[label])
