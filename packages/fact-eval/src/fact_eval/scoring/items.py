"""Many sentences' attitudes as columns of numbers, so that matching is array arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from fact_eval.labels import LABELS, five_label, label_of_score, score_of_label
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

UNLABELLED = len(LABELS)
_CODES: dict[str | None, int] = {label: code for code, label in enumerate(LABELS)}
_LABEL_SCORES = np.array([*map(score_of_label, LABELS), np.nan], dtype=float)


def mention_key(match: str) -> Callable[[Mention], Hashable]:
    """What two mentions must share to be equal. GEN and DUMMY have only their names."""
    if match == "span":
        return lambda mention: mention.text if mention.end is None else (mention.start, mention.end)
    return attrgetter("text")


def label_of(attitude: Attitude) -> str | None:
    """An attitude's label among the five, or its score's. An opinion has none."""
    if attitude.label is None:
        return None if attitude.score is None else label_of_score(attitude.score)
    if (label := five_label(attitude.label)) is None:
        raise FactError(f"unknown label {attitude.label!r}; use one of {', '.join(LABELS)}")
    return label


class Vocabulary:
    """Numbers for mentions and chains, shared by gold and predictions. 0 is the author."""

    def __init__(self, match: str) -> None:
        self.key = mention_key(match)
        self.numbers: dict[Hashable, int] = defaultdict(count(1).__next__)

    def encode(self, keys: Sequence[Hashable]) -> Integers:
        return np.fromiter(map(self.numbers.__getitem__, keys), np.int64, len(keys))


@dataclass(frozen=True)
class Items:
    """One row an attitude. A missing offset is -1, and a missing number is NaN."""

    sentence: Integers
    chain: Integers
    source: Integers
    target: Integers
    label: Integers
    start: Integers
    end: Integers
    score: Floats
    confidence: Floats
    has_score: Flags
    has_label: Flags
    #: Not a column: each sentence's number of fragments that are no attitude.
    malformed: Floats


def items_of(
    groups: Sequence[Sequence[Attitude]], vocabulary: Vocabulary, malformed: Sequence[int]
) -> Items:
    """The attitudes of several sentences, one group each."""
    attitudes = list(chain.from_iterable(groups))
    targets = [attitude.target for attitude in attitudes]
    label = np.array([_CODES.get(attitude.label, -1) for attitude in attitudes], dtype=np.int64)
    has_label = label >= 0
    for row in np.flatnonzero(~has_label).tolist():
        label[row] = _CODES.get(label_of(attitudes[row]), UNLABELLED)
    score = _floats([attitude.score for attitude in attitudes])
    return Items(
        np.repeat(np.arange(len(groups)), [len(group) for group in groups]),
        *_chains(attitudes, vocabulary),
        target=vocabulary.encode(list(map(vocabulary.key, targets))),
        label=label,
        start=_offsets([target.start for target in targets]),
        end=_offsets([target.end for target in targets]),
        score=np.where(np.isnan(score), _LABEL_SCORES[label], score),
        confidence=_floats([attitude.confidence for attitude in attitudes]),
        has_score=~np.isnan(score),
        has_label=has_label,
        malformed=np.array(malformed, dtype=float),
    )


def concatenated(parts: Sequence[Items]) -> Items:
    """Items of one vocabulary as one, with their sentences numbered on."""
    columns = {
        name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])
    }
    firsts = np.cumsum([0, *(len(part.malformed) for part in parts[:-1])])
    columns["sentence"] += np.repeat(firsts, [len(part.sentence) for part in parts])
    return Items(**columns)


def _chains(attitudes: Sequence[Attitude], vocabulary: Vocabulary) -> tuple[Integers, Integers]:
    """Each attitude's whole chain, and its innermost source. A chain of one is that source."""
    chains = [attitude.source for attitude in attitudes]
    depth = np.fromiter(map(len, chains), np.int64, len(chains))
    key = vocabulary.key
    innermost = np.zeros(len(chains), np.int64)
    innermost[depth > 0] = vocabulary.encode([key(sources[-1]) for sources in chains if sources])
    whole, deep = innermost.copy(), np.flatnonzero(depth > 1)
    whole[deep] = vocabulary.encode([tuple(map(key, chains[row])) for row in deep.tolist()])
    return whole, innermost


def _floats(values: list[float | None]) -> Floats:
    absent = not values or (values[0] is None and values.count(None) == len(values))
    return np.full(len(values), np.nan) if absent else np.array(values, dtype=float)


def _offsets(values: list[int | None]) -> Integers:
    try:
        return np.array(values, dtype=np.int64)
    except (TypeError, OverflowError):
        return np.array([-1 if v is None or v >= 2**31 else v for v in values], dtype=np.int64)


def row_keys(gold: Sequence[Integers], predicted: Sequence[Integers]) -> tuple[Integers, Integers]:
    """One number for each row of these columns, equal where the rows are."""
    size = len(gold[0])
    keys = np.zeros(size + len(predicted[0]), np.int64)
    for pair in zip(gold, predicted, strict=True):
        column = np.concatenate(pair) + 1
        base = int(column.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * base >= 2**63:
            keys, column = (np.unique(x, return_inverse=True)[1] for x in (keys, column))
            base = len(column)
        keys = keys * base + column
    return keys[:size], keys[size:]


def matched(gold: Sequence[Integers], predicted: Sequence[Integers]) -> Flags:
    """Which predicted rows have an equal gold row, when each of those is used once."""
    gold_keys, keys = row_keys(gold, predicted)
    gold_keys, order = np.sort(gold_keys), np.argsort(keys, kind="stable")
    keys = keys[order]
    earlier_equals = np.arange(len(keys)) - np.searchsorted(keys, keys)
    partner = np.searchsorted(gold_keys, keys) + earlier_equals
    hits = np.empty(len(keys), dtype=bool)
    hits[order] = np.append(gold_keys, -1)[np.minimum(partner, len(gold_keys))] == keys
    return hits
