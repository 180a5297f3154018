"""The attitudes of many sentences as columns of numbers, so that numpy can match them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from fact_eval.labels import LABELS, label_of, score_of, score_of_label
from fact_eval.records import Attitude, Mention

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

#: The number of the empty chain, and of its innermost source.
AUTHOR_NUMBER = 0
#: A label's number is its place in `LABELS`. This is the number of an attitude without one.
UNLABELLED = len(LABELS)
_LABEL_NUMBERS: dict[str | None, int] = {label: number for number, label in enumerate(LABELS)}
_LABEL_SCORES = np.array([*map(score_of_label, LABELS), np.nan], dtype=float)


@dataclass(frozen=True)
class AttitudeColumns:
    """One row for each attitude. A missing offset is -1, and a missing number is NaN."""

    #: The number of the attitude's sentence.
    sentence: Integers
    #: The numbers that `MentionNumbers` gave to the whole chain, its last source and the target.
    chain: Integers
    source: Integers
    target: Integers
    label: Integers
    #: The target's offsets.
    start: Integers
    end: Integers
    score: Floats
    confidence: Floats
    #: Whether the attitude came with a score, or with a label, as opposed to implying one.
    has_score: Flags
    has_label: Flags
    #: This has one row for each sentence: how many of its fragments are not attitudes.
    malformed: Floats


def mention_key(match: str) -> Callable[[Mention], Hashable]:
    """Return the function that gives what two mentions must share to be equal."""
    return _span_or_text if match == "span" else attrgetter("text")


def _span_or_text(mention: Mention) -> Hashable:
    """Return a mention's offsets. GEN and DUMMY have none, and are known by their names."""
    return mention.text if mention.end is None else (mention.start, mention.end)


class MentionNumbers:
    """Gives equal mentions, and equal chains, the same number in gold and in the predictions."""

    def __init__(self, match: str) -> None:
        self.key = mention_key(match)
        self._numbers: dict[Hashable, int] = defaultdict(count(AUTHOR_NUMBER + 1).__next__)

    def numbers_of(self, keys: Sequence[Hashable]) -> Integers:
        """Return the number of each key. A key that is new gets the next free number."""
        return np.fromiter(map(self._numbers.__getitem__, keys), np.int64, len(keys))


def columns_of(
    sentences: Sequence[Sequence[Attitude]], malformed: Sequence[int], numbers: MentionNumbers
) -> AttitudeColumns:
    """Return the columns for these sentences' attitudes and counts of malformed fragments."""
    attitudes = list(chain.from_iterable(sentences))
    targets = [attitude.target for attitude in attitudes]
    chains, innermost_sources = _chain_columns(attitudes, numbers)
    labels = _integers([_LABEL_NUMBERS.get(attitude.label, UNLABELLED) for attitude in attitudes])
    scores = _floats([attitude.score for attitude in attitudes])
    has_label = labels != UNLABELLED
    has_score = ~np.isnan(scores)
    scores = np.where(has_score, scores, _LABEL_SCORES[labels])

    # Most attitudes have one of the five labels and no raw label. The others take more work.
    unusual_rows = np.flatnonzero(~has_label).tolist()
    raw_labels = [attitude.raw_label for attitude in attitudes]
    if any(raw_labels):
        unusual_rows += [row for row, raw_label in enumerate(raw_labels) if raw_label]
    for row in unusual_rows:
        attitude = attitudes[row]
        labels[row] = _LABEL_NUMBERS.get(label_of(attitude), UNLABELLED)
        has_label[row] = attitude.label is not None
        score = score_of(attitude)
        if score is not None:
            scores[row] = score
            has_score[row] |= score != _LABEL_SCORES[labels[row]]

    return AttitudeColumns(
        sentence=np.repeat(np.arange(len(sentences)), [len(each) for each in sentences]),
        chain=chains,
        source=innermost_sources,
        target=numbers.numbers_of(list(map(numbers.key, targets))),
        label=labels,
        start=_offsets([target.start for target in targets]),
        end=_offsets([target.end for target in targets]),
        score=scores,
        confidence=_floats([attitude.confidence for attitude in attitudes]),
        has_score=has_score,
        has_label=has_label,
        malformed=np.array(malformed, dtype=float),
    )


def concatenated(parts: Sequence[AttitudeColumns]) -> AttitudeColumns:
    """Return parts that share their `MentionNumbers` as one, with the sentences renumbered."""
    columns = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])
    }
    sentence_counts = [len(part.malformed) for part in parts]
    first_sentences = np.cumsum([0, *sentence_counts[:-1]])
    columns["sentence"] += np.repeat(first_sentences, [len(part.sentence) for part in parts])
    return AttitudeColumns(**columns)


def row_keys(gold: Sequence[Integers], predicted: Sequence[Integers]) -> tuple[Integers, Integers]:
    """Return one number for each gold row and each predicted row, equal where the rows are.

    A row's values become the digits of its number, each in a base that fits its column.
    """
    gold_rows = len(gold[0])
    keys = np.zeros(gold_rows + len(predicted[0]), np.int64)
    for gold_column, predicted_column in zip(gold, predicted, strict=True):
        column = np.concatenate([gold_column, predicted_column]) + 1  # A missing offset is -1.
        base = int(column.max(initial=0)) + 1
        if (int(keys.max(initial=0)) + 1) * base >= 2**63:
            # The keys would overflow, so the values are replaced by their ranks.
            _, keys = np.unique(keys, return_inverse=True)
            _, column = np.unique(column, return_inverse=True)
            base = len(column)
        keys = keys * base + column
    return keys[:gold_rows], keys[gold_rows:]


def matched(gold: Sequence[Integers], predicted: Sequence[Integers]) -> Flags:
    """Return which predicted rows have an equal gold row, when each gold row is used once."""
    gold_keys, keys = row_keys(gold, predicted)
    order = np.argsort(keys, kind="stable")
    gold_keys, keys = np.sort(gold_keys), keys[order]
    # The second of two equal predictions needs the second of two equal gold rows, and so on.
    partners = np.searchsorted(gold_keys, keys) + earlier_equals(keys)
    # A partner past the end of gold gets the key -1, which no row has.
    partner_keys = np.append(gold_keys, -1)[np.minimum(partners, len(gold_keys))]
    hits = np.empty(len(keys), dtype=bool)
    hits[order] = partner_keys == keys
    return hits


def earlier_equals(sorted_keys: Integers) -> Integers:
    """Return, for each key, how many of the keys before it are equal to it."""
    places = np.arange(len(sorted_keys))
    is_first = np.diff(sorted_keys, prepend=-1) != 0
    place_of_first = np.maximum.accumulate(np.where(is_first, places, 0))
    counts: Integers = places - place_of_first
    return counts


def _chain_columns(
    attitudes: Sequence[Attitude], numbers: MentionNumbers
) -> tuple[Integers, Integers]:
    """Return the numbers of each attitude's whole chain, and of its innermost source."""
    key = numbers.key
    chains = [attitude.source for attitude in attitudes]
    depths = np.fromiter(map(len, chains), np.int64, len(chains))
    innermost = np.full(len(chains), AUTHOR_NUMBER, np.int64)
    innermost[depths > 0] = numbers.numbers_of([key(sources[-1]) for sources in chains if sources])
    whole = innermost.copy()  # A chain of one source has that source's number.
    deep_rows = np.flatnonzero(depths > 1).tolist()
    whole[deep_rows] = numbers.numbers_of([tuple(map(key, chains[row])) for row in deep_rows])
    return whole, innermost


def _integers(values: Sequence[int | None]) -> Integers:
    """Return the values as an array, faster than `np.array` does. Raise TypeError for None."""
    return np.fromiter(values, np.int64, len(values))


def _floats(values: list[float | None]) -> Floats:
    """Return the values with NaN for None. numpy is slow at None, which often fills the list."""
    if not values or (values[0] is None and values.count(None) == len(values)):
        return np.full(len(values), np.nan)
    return np.array(values, dtype=float)


def _offsets(values: list[int | None]) -> Integers:
    """Return the offsets, with -1 for one that is missing or too large for any sentence."""
    try:
        return _integers(values)
    except (TypeError, OverflowError):
        usable = [-1 if value is None or value >= 2**31 else value for value in values]
        return _integers(usable)
