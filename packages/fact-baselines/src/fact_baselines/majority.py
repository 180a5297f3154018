"""The majority-label baseline, to put under every table."""

from collections import Counter
from collections.abc import Sequence

from fact_baselines.attitudes import chain_of, label_of
from fact_eval import LABELS, Attitude, FactError, Record, score_of_label
from fact_train import as_prediction


def majority_baseline(train: Sequence[Record], inputs: Sequence[Record]) -> list[Record]:
    """Give every attitude in `inputs` the commonest label in `train`.

    The author has one such label and all other sources another. Targets and sources are taken
    from `inputs`, so the result is marked as made on gold heads.
    """
    counts: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for attitude in (attitude for record in train for attitude in record.attitudes):
        if label := label_of(attitude):
            counts[bool(chain_of(attitude))][label] += 1
    overall = counts[False] + counts[True]
    if not overall:
        raise FactError("the training data has no label or score, so no label is the commonest.")
    labels = {
        nested: max(LABELS, key=(own or overall).__getitem__) for nested, own in counts.items()
    }

    def guess(gold: Attitude) -> Attitude:
        label = labels[bool(chain_of(gold))]
        return Attitude(gold.source, gold.target, label, score_of_label(label))

    return [
        as_prediction(r, map(guess, r.attitudes), r.projection, gold_heads=True) for r in inputs
    ]
