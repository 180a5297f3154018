"""Count gold, predicted and correct attitudes in each sentence.

Every figure, and every resample of a figure, comes from sums of these counts. The attitudes of many
sentences become columns of numbers, because numpy is several times faster than a loop over them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain, count
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fact_eval.figure_names import POLARITIES
from fact_eval.labels import LABELS, label_of, polarity_of, score_of, score_of_label
from fact_eval.records import Attitude, Mention, Record
from fact_eval.scoring.reading import AnswerReading

Array = NDArray[Any]
#: Each count's name, such as `triplet.correct`, and its value in each sentence.
Counts = dict[str, Array]
#: Each column's name, such as `label`, and its value for each attitude.
Columns = dict[str, Array]

#: For each exact-match group, the column that says which attitudes it counts, and the columns in
#: which a prediction must equal gold.
_EXACT_MATCH: dict[str, tuple[str, tuple[str, ...]]] = {
    "full": ("is_any", ("chain", "target", "label")),
    "author": ("is_authors", ("chain", "target", "label")),
    "nested": ("is_nested", ("chain", "target", "label")),
    "triplet": ("is_nested", ("source", "target", "label")),
    "source": ("has_source", ("source",)),
    "target": ("has_source", ("has_source", "target")),
    "source_target": ("has_source", ("source", "target")),
    "author_target": ("is_authors", ("has_source", "target")),
}

# A label's number is its place in `LABELS`. The number after the last stands for no label.
_LABEL_NUMBERS: dict[str | None, int] = {label: number for number, label in enumerate(LABELS)}
_UNLABELLED = len(LABELS)
_LABEL_SCORES = np.array([*map(score_of_label, LABELS), np.nan])
_POLARITY = np.array([*(POLARITIES.index(polarity_of(label)) for label in LABELS), len(POLARITIES)])

_AUTHOR = 0
#: No sentence is this long. The limit lets a target's offsets fit into one number.
_LARGEST_OFFSET = 2**24
_SPACE, _LETTER, _PUNCTUATION = range(3)


def mention_key(match: str) -> Callable[[Mention], Hashable]:
    """Return the function that gives what two mentions must share to be equal."""
    return _span_or_text if match == "span" else attrgetter("text")


def _span_or_text(mention: Mention) -> Hashable:
    """Return a mention's offsets. GEN and DUMMY have none, and are known by their names."""
    return mention.text if mention.end is None else (mention.start, mention.end)


class AttitudeCounter:
    """Counts a system's predictions against the gold of a batch of sentences."""

    def __init__(self, sentences: Sequence[Record], match: str) -> None:
        self._size = len(sentences)
        self._key = mention_key(match)
        # Equal mentions, and equal chains, get the same number in gold and in the predictions.
        self._numbers: dict[Hashable, int] = defaultdict(count(_AUTHOR + 1).__next__)
        self._is_opinion = np.array([sentence.projection == "opinion" for sentence in sentences])
        self._words = _Words([sentence.text for sentence in sentences])
        self._gold = self._columns([sentence.attitudes for sentence in sentences])

    def count(self, readings: Sequence[AnswerReading]) -> tuple[Counts, Columns]:
        """Return the counts, and each predicted attitude's confidence and whether it is right."""
        gold, predicted = self._gold, self._columns([reading.attitudes for reading in readings])
        comparisons = {compared for _, compared in _EXACT_MATCH.values()}
        comparisons.add(("chain", "target", "polarity"))
        hits = {compared: _matched(gold, predicted, compared) for compared in comparisons}
        counts = {"malformed": np.array([len(reading.malformed) for reading in readings], float)}

        def add_group(name: str, in_gold: Array, in_predicted: Array, is_right: Array) -> None:
            counts[f"{name}.gold"] = self._sum(gold, in_gold)
            counts[f"{name}.predicted"] = self._sum(predicted, in_predicted)
            counts[f"{name}.correct"] = self._sum(predicted, in_predicted & is_right)

        def add_class(name: str, column: str, number: int) -> None:
            in_gold = gold["is_authors"] & (gold[column] == number)
            in_predicted = predicted["is_authors"] & (predicted[column] == number)
            add_group(name, in_gold, in_predicted, hits["chain", "target", column])

        for name, (counted, compared) in _EXACT_MATCH.items():
            add_group(name, gold[counted], predicted[counted], hits[compared])
            counts[f"{name}.predicted"] += counts["malformed"]
        for number, label in enumerate(LABELS):
            add_class(f"per_label.{label}", "label", number)
        for number, polarity in enumerate(POLARITIES):
            add_class(f"polarity.per_label.{polarity}", "polarity", number)
        counts["unlabelled.gold"] = self._sum(gold, gold["label"] == _UNLABELLED)
        counts["unlabelled.predicted"] = self._sum(predicted, predicted["label"] == _UNLABELLED)
        counts["with_label"] = self._sum(predicted, predicted["has_label"])
        counts["with_score"] = self._sum(predicted, predicted["has_score"])
        counts |= self._words.count_non_heads(gold, predicted) | self._sum_scores(predicted)
        return counts, {
            "confidence": predicted["confidence"],
            "is_nested": predicted["is_nested"],
            "right_as_chain": hits["chain", "target", "label"],
            "right_as_triplet": hits["source", "target", "label"],
        }

    def _sum(self, columns: Columns, values: Array) -> Array:
        """Return the sum of `values`, which has one for each attitude, within each sentence."""
        return np.bincount(columns["sentence"], values, self._size).astype(float, copy=False)

    def _sum_scores(self, predicted: Columns) -> Counts:
        """Return the sums for Pearson and MAE, with gold's scores as x and the system's as y."""
        gold_rows, rows = _rows_at_same_offsets(self._gold, predicted)
        x, y = self._gold["score"][gold_rows], predicted["score"][rows]
        sentences = predicted["sentence"][rows]
        terms = {"n": None, "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y}
        terms["error"] = np.abs(x - y)
        return {f"score.{name}": np.bincount(sentences, terms[name], self._size) for name in terms}

    def _columns(self, sentences: Sequence[Sequence[Attitude]]) -> Columns:
        """Return columns by name, with one row for each attitude of these sentences."""
        numbers, key = self._numbers, self._key
        attitudes = list(chain.from_iterable(sentences))
        sentence = np.repeat(np.arange(self._size), list(map(len, sentences)))
        targets = [attitude.target for attitude in attitudes]
        chains = [attitude.source for attitude in attitudes]
        source = _integers([numbers[key(each[-1])] if each else _AUTHOR for each in chains])
        is_nested = source != _AUTHOR
        whole_chain = source.copy()  # A chain of one source has that source's number.
        for row in [row for row, each in enumerate(chains) if len(each) > 1]:
            whole_chain[row] = numbers[tuple(map(key, chains[row]))]
        confidence = _floats([attitude.confidence for attitude in attitudes])
        return {
            "sentence": sentence,
            "chain": whole_chain,
            "source": source,
            "target": _integers([numbers[target] for target in map(key, targets)]),
            "start": _offsets([target.start for target in targets]),
            "end": _offsets([target.end for target in targets]),
            "confidence": confidence,
            # These are the numbers of the rows, with each sentence's most confident first.
            "by_confidence": np.lexsort((-confidence, sentence)),
            "is_any": np.ones(len(attitudes), bool),
            "is_authors": ~is_nested,
            "is_nested": is_nested,
            # In an opinion, the author is a source like any other.
            "has_source": is_nested | self._is_opinion[sentence],
            **_value_columns(attitudes),
        }


def _value_columns(attitudes: Sequence[Attitude]) -> Columns:
    """Return the labels and scores, and whether each was given or is only implied by the other."""
    labels = _integers([_LABEL_NUMBERS.get(attitude.label, _UNLABELLED) for attitude in attitudes])
    scores = _floats([attitude.score for attitude in attitudes])
    has_label, has_score = labels != _UNLABELLED, ~np.isnan(scores)
    scores = np.where(has_score, scores, _LABEL_SCORES[labels])
    # Most attitudes have one of the five labels and no raw label. The others take more work.
    with_raw_label = [row for row, attitude in enumerate(attitudes) if attitude.raw_label]
    for row in [*np.flatnonzero(~has_label).tolist(), *with_raw_label]:
        labels[row] = _LABEL_NUMBERS.get(label_of(attitudes[row]), _UNLABELLED)
        has_label[row] = attitudes[row].label is not None
        scores[row] = score_of(attitudes[row])
    has_score |= ~np.isnan(scores) & (scores != _LABEL_SCORES[labels])
    columns = {"label": labels, "polarity": _POLARITY[labels], "score": scores}
    return columns | {"has_label": has_label, "has_score": has_score}


def _integers(values: Sequence[int | None]) -> Array:
    """Return the values as an array, faster than `np.array` does. Raise TypeError for None."""
    return np.fromiter(values, np.int64, len(values))


def _floats(values: list[float | None]) -> Array:
    """Return the values with NaN for None. numpy is slow at None, which often fills the list."""
    if values == [None] * len(values):
        return np.full(len(values), np.nan)
    return np.array(values, float)


def _offsets(values: Sequence[int | None]) -> Array:
    """Return the offsets, with -1 for one that is missing and a limit on the others."""
    try:
        offsets = _integers(values)
    except (TypeError, OverflowError):
        offsets = _integers([-1 if each is None or each >= 2**31 else each for each in values])
    return np.clip(offsets, -1, _LARGEST_OFFSET)


def _row_keys(gold: Sequence[Array], predicted: Sequence[Array]) -> list[Array]:
    """Return one number for each gold row and each predicted row, equal where the rows are."""
    columns = [np.concatenate(both) for both in zip(gold, predicted, strict=True)]
    sizes = [int(column.max(initial=0)) + 1 for column in columns]
    return np.split(np.ravel_multi_index(columns, sizes), [len(gold[0])])


def _times_in(sorted_keys: Array, keys: Array) -> Array:
    """Return how often each of `keys` occurs in `sorted_keys`."""
    return np.searchsorted(sorted_keys, keys, "right") - np.searchsorted(sorted_keys, keys)


def _matched(gold: Columns, predicted: Columns, compared: Sequence[str]) -> Array:
    """Return which predictions equal a gold attitude of their sentence in the `compared` columns.

    Each gold attitude is used once, and goes to the most confident of several equal predictions.
    """
    names = ("sentence", *compared)
    gold_keys, keys = _row_keys([gold[name] for name in names], [predicted[name] for name in names])
    order = predicted["by_confidence"]
    order = order[np.argsort(keys[order], kind="stable")]
    keys = keys[order]
    earlier_equals = np.arange(len(keys)) - np.searchsorted(keys, keys)
    hits = np.empty(len(keys), bool)
    hits[order] = earlier_equals < _times_in(np.sort(gold_keys), keys)
    return hits


def _rows_at_same_offsets(gold: Columns, predicted: Columns) -> tuple[Array, Array]:
    """Return the author's gold rows that have a prediction at their offsets, and those predictions.

    A target must have as many predictions as gold attitudes. If that is several, they are paired
    in the order of their scores.
    """
    gold_places, places = _row_keys(_target_places(gold), _target_places(predicted))
    gold_rows, rows = _authors_rows(gold, gold_places), _authors_rows(predicted, places)
    gold_places, places = gold_places[gold_rows], places[rows]
    gold_is_paired = _times_in(gold_places, gold_places) == _times_in(places, gold_places)
    is_paired = _times_in(gold_places, places) == _times_in(places, places)
    return gold_rows[gold_is_paired], rows[is_paired]


def _target_places(columns: Columns) -> list[Array]:
    """Return the columns that say where a target is. One without offsets is known by its words."""
    end = np.where(columns["end"] < 0, columns["target"], columns["end"])
    return [columns["sentence"], columns["start"] + 1, end]


def _authors_rows(columns: Columns, places: Array) -> Array:
    """Return the numbers of the author's rows, sorted by their places and then by their scores."""
    rows = np.flatnonzero(columns["is_authors"])
    return rows[np.lexsort((columns["score"][rows], places[rows]))]


class _Words:
    """The words of many sentences, for counting the class O.

    Here a word is a run of letters and digits, or one other character that is not a space. All
    sentences are searched at once, because a regular expression for each is too slow.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        joined = " " + " ".join(texts) + " "
        self._lengths = np.array([len(text) for text in texts])
        self._text_starts = np.cumsum(self._lengths + 1) - self._lengths
        kinds = _character_kinds(joined)
        previous, current = kinds[:-1], kinds[1:]
        starts_word = (current == _PUNCTUATION) | ((current == _LETTER) & (previous != _LETTER))
        self._word_starts = np.flatnonzero(starts_word) + 1
        first_words = np.searchsorted(self._word_starts, np.append(self._text_starts, len(joined)))
        self._sentence_of_word = np.repeat(np.arange(len(texts)), np.diff(first_words))

    def count_non_heads(self, gold: Columns, predicted: Columns) -> Counts:
        """Count the class O, which is the words that start in none of the author's targets."""
        in_gold, in_predicted = self._outside_targets(gold), self._outside_targets(predicted)
        words = {"gold": in_gold, "predicted": in_predicted, "correct": in_gold & in_predicted}
        return {
            f"not_a_head.{name}": np.bincount(self._sentence_of_word, is_o, len(self._lengths))
            for name, is_o in words.items()
        }

    def _outside_targets(self, columns: Columns) -> Array:
        rows = columns["is_authors"] & (columns["start"] >= 0) & (columns["end"] > columns["start"])
        sentences = columns["sentence"][rows]
        targets_opened = self._edges_before_each_word(sentences, columns["start"][rows])
        targets_closed = self._edges_before_each_word(sentences, columns["end"][rows])
        return np.equal(targets_opened, targets_closed)

    def _edges_before_each_word(self, sentences: Array, offsets: Array) -> Array:
        """Return, for each word, how many of these offsets lie at or before its start."""
        positions = self._text_starts[sentences] + np.minimum(offsets, self._lengths[sentences])
        next_words = np.searchsorted(self._word_starts, positions)
        return np.cumsum(np.bincount(next_words, minlength=len(self._word_starts) + 1))[:-1]


def _character_kinds(text: str) -> Array:
    """Return, for each character, whether it is a space, a letter or digit, or punctuation."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    present = [*range(128), *np.unique(codes[codes >= 128]).tolist()]
    kinds = np.full(present[-1] + 1, _PUNCTUATION, np.int8)
    for code in present:
        if chr(code).isspace():
            kinds[code] = _SPACE
        elif chr(code).isalnum() or chr(code) == "_":
            kinds[code] = _LETTER
    return kinds.take(codes)
