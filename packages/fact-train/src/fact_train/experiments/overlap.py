"""Test sentences that a system has seen in another corpus's training data."""

from collections.abc import Iterator, Sequence

from fact_eval import Record
from fact_train.experiments.corpora import Data
from fact_train.experiments.plan import Plan, Row
from factbank_db import leak_key


def without_overlap(
    rows: Sequence[Row], test: Data, plan: Plan
) -> tuple[Sequence[Record], list[str]]:
    """The sentences of `test` to score every row on, and a note on any that were trained on.

    They are left out, unless each system that saw them has `keep_overlap`, as the papers' have.
    """
    gold = plan.corpora.records(test, plan.options.split)
    keys = [leak_key(record.text) for record in gold]
    seen: dict[bool, set[str]] = {True: set(), False: set()}
    for keep, data in set(_unchecked_data(rows, test)):
        seen[keep].update(leak_key(record.text) for record in plan.corpora.records(data, "train"))
    unseen = [r for r, key in zip(gold, keys, strict=True) if not key or key not in seen[False]]
    kept = sum(bool(key) and key in seen[True] and key not in seen[False] for key in keys)
    counts = {"are left out for every system": len(gold) - len(unseen), "are kept": kept}
    note = "Sentences that another corpus's training data holds {}: {:,} of {:,}."
    return unseen, [note.format(fate, n, len(gold)) for fate, n in counts.items() if n]


def _unchecked_data(rows: Sequence[Row], test: Data) -> Iterator[tuple[bool, Data]]:
    """Other corpora that the rows trained on, unless training removed the sentences of `test`."""
    for model in (model for row in rows for model in row.models):
        for training in model.trainings[0].lineage:
            main = training.data[0]
            if main.corpus != test.corpus or main.protocol == "paper":
                others = (data for data in training.data if data.corpus != test.corpus)
                yield from ((model.system.keep_overlap, data) for data in others)
