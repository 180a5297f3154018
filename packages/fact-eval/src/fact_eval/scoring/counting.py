"""Count gold, predicted and correct attitudes in each sentence.

Every figure, and every resample of a figure, comes from sums of these counts. The counting works
on arrays, which is several times faster than a loop over the sentences.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fact_eval.figure_names import POLARITIES
from fact_eval.labels import LABELS, NOT_A_HEAD, label_of, polarity_of, score_of, score_of_label
from fact_eval.projections import Coverage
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


#: Each count's name, such as `triplet.correct`, and its value in each sentence.
Counts = dict[str, Floats]

CALIBRATION_BINS = 10
#: The number of the polarity of each label's number. The last entry is for `UNLABELLED`.
_POLARITY = np.array([*(POLARITIES.index(polarity_of(label)) for label in LABELS), len(POLARITIES)])
_SPACE, _LETTER, _PUNCTUATION = range(3)


class Confidences(NamedTuple):
    """For each predicted attitude, its confidence and whether it is right."""

    confidence: Floats
    right_as_chain: Flags
    right_as_triplet: Flags
    is_nested: Flags


class AttitudeCounter:
    """Counts a system's predictions against the gold of some sentences."""

    def __init__(
        self, texts: Sequence[str], is_opinion: Sequence[bool], gold: AttitudeColumns
    ) -> None:
        self._gold = gold
        self._sentence_count = len(texts)
        self._is_opinion = np.array(is_opinion)
        self._words = _WordPositions(texts)

    def count(self, predicted: AttitudeColumns) -> tuple[Counts, Confidences | None]:
        """Return the counts, and the confidences if every prediction has one."""

        def hits(*columns: Callable[[AttitudeColumns], Integers]) -> Flags:
            """Return which predictions agree with gold in their sentence and in these columns."""
            return matched(
                [self._gold.sentence, *(column(self._gold) for column in columns)],
                [predicted.sentence, *(column(predicted) for column in columns)],
            )

        chain_hits = hits(_chain, _target, _label)
        triplet_hits = hits(_source, _target, _label)
        target_hits = hits(lambda rows: self._has_source(rows).astype(np.int64), _target)
        # For each figure: which rows it counts, and which predicted rows are right.
        exact_match = {
            "full": (_every_row, chain_hits),
            "author": (_is_authors, chain_hits),
            "nested": (_is_nested, chain_hits),
            "triplet": (_is_nested, triplet_hits),
            "source": (self._has_source, hits(_source)),
            "target": (self._has_source, target_hits),
            "source_target": (self._has_source, hits(_source, _target)),
            "author_target": (_is_authors, target_hits),
        }
        counts: Counts = {}
        for name, (select, right) in exact_match.items():
            counts |= self._count_rows(
                name, select(self._gold), predicted, select(predicted), right
            )
            counts[f"{name}.predicted"] += predicted.malformed
        polarities = [f"polarity.{polarity}" for polarity in POLARITIES]
        counts |= self._count_classes(LABELS, _label, predicted, chain_hits)
        counts |= self._count_classes(
            polarities, _polarity, predicted, hits(_chain, _target, _polarity)
        )
        counts |= self._count_non_heads(predicted)
        counts |= self._sum_scores(predicted)
        counts |= self._count_kinds_of_value(predicted)
        return counts, _confidences(predicted, chain_hits, triplet_hits)

    def _has_source(self, rows: AttitudeColumns) -> Flags:
        """Return which rows have a source. In an opinion, the author is a source like any other."""
        is_opinion: Flags = self._is_opinion[rows.sentence]
        return _is_nested(rows) | is_opinion

    def _by_sentence(self, sentences: Integers, values: Floats | None = None) -> Floats:
        """Return how often each sentence is in `sentences`, or the sum of its `values`."""
        return np.bincount(sentences, values, self._sentence_count).astype(float, copy=False)

    def _count_rows(
        self, name: str, gold_rows: Flags, predicted: AttitudeColumns, rows: Flags, hits: Flags
    ) -> Counts:
        return {
            f"{name}.gold": self._by_sentence(self._gold.sentence[gold_rows]),
            f"{name}.predicted": self._by_sentence(predicted.sentence[rows]),
            f"{name}.correct": self._by_sentence(predicted.sentence[rows & hits]),
        }

    def _count_classes(
        self,
        names: Sequence[str],
        class_of: Callable[[AttitudeColumns], Integers],
        predicted: AttitudeColumns,
        hits: Flags,
    ) -> Counts:
        """Count the author's attitudes in each class. A class's number is its place in `names`."""
        gold_classes = np.where(_is_authors(self._gold), class_of(self._gold), -1)
        classes = np.where(_is_authors(predicted), class_of(predicted), -1)
        counts: Counts = {}
        for number, name in enumerate(names):
            gold_rows, rows = gold_classes == number, classes == number
            counts |= self._count_rows(name, gold_rows, predicted, rows, hits)
        return counts

    def _count_non_heads(self, predicted: AttitudeColumns) -> Counts:
        """Count the class O, which is the words that are in none of the author's targets."""
        in_gold = self._words.outside_authors_targets(self._gold)
        in_predicted = self._words.outside_authors_targets(predicted)
        sentences = self._words.sentence
        return {
            f"{NOT_A_HEAD}.gold": self._by_sentence(sentences[in_gold]),
            f"{NOT_A_HEAD}.predicted": self._by_sentence(sentences[in_predicted]),
            f"{NOT_A_HEAD}.correct": self._by_sentence(sentences[in_gold & in_predicted]),
        }

    def _sum_scores(self, predicted: AttitudeColumns) -> Counts:
        """Return the sums for Pearson and MAE, with gold's scores as x and the system's as y."""
        gold_rows, rows = _rows_at_same_offsets(self._gold, predicted)
        x, y = self._gold.score[gold_rows], predicted.score[rows]
        sentences = self._gold.sentence[gold_rows]
        terms = {"x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y, "error": np.abs(x - y)}
        sums = {f"score.{name}": self._by_sentence(sentences, term) for name, term in terms.items()}
        return sums | {"score.n": self._by_sentence(sentences)}

    def _count_kinds_of_value(self, predicted: AttitudeColumns) -> Counts:
        gold, sentences = self._gold, predicted.sentence
        return {
            "malformed": predicted.malformed,
            "unlabelled.gold": self._by_sentence(gold.sentence[gold.label == UNLABELLED]),
            "unlabelled.predicted": self._by_sentence(sentences[predicted.label == UNLABELLED]),
            "with_label": self._by_sentence(sentences[predicted.has_label]),
            "with_score": self._by_sentence(sentences[predicted.has_score]),
        }


def _chain(rows: AttitudeColumns) -> Integers:
    return rows.chain


def _source(rows: AttitudeColumns) -> Integers:
    return rows.source


def _target(rows: AttitudeColumns) -> Integers:
    return rows.target


def _label(rows: AttitudeColumns) -> Integers:
    return rows.label


def _polarity(rows: AttitudeColumns) -> Integers:
    return _POLARITY[rows.label]


def _every_row(rows: AttitudeColumns) -> Flags:
    return np.ones(len(rows.chain), dtype=bool)


def _is_authors(rows: AttitudeColumns) -> Flags:
    return np.equal(rows.chain, AUTHOR_NUMBER)


def _is_nested(rows: AttitudeColumns) -> Flags:
    return np.not_equal(rows.chain, AUTHOR_NUMBER)


def _rows_at_same_offsets(
    gold: AttitudeColumns, predicted: AttitudeColumns
) -> tuple[Integers, Integers]:
    """Return the author's gold rows that have a prediction at their offsets, and those predictions.

    A target must have as many predictions as gold attitudes. If that is several, they are paired
    in the order of their scores.
    """
    gold_rows, rows = np.flatnonzero(_is_authors(gold)), np.flatnonzero(_is_authors(predicted))
    gold_keys, keys = row_keys(_target_places(gold, gold_rows), _target_places(predicted, rows))
    gold_order = np.lexsort((gold.score[gold_rows], gold_keys))
    gold_rows, gold_keys = gold_rows[gold_order], gold_keys[gold_order]
    order = np.lexsort((predicted.score[rows], keys))
    rows, keys = rows[order], keys[order]

    first_gold = np.searchsorted(gold_keys, gold_keys)
    gold_count = np.searchsorted(gold_keys, gold_keys, "right") - first_gold
    first_predicted = np.searchsorted(keys, gold_keys)
    predicted_count = np.searchsorted(keys, gold_keys, "right") - first_predicted
    partners = first_predicted + earlier_equals(gold_keys)
    paired = gold_count == predicted_count
    return gold_rows[paired], rows[partners[paired]]


def _target_places(columns: AttitudeColumns, rows: Integers) -> list[Integers]:
    """Return the columns that say where a target is. One without offsets is known by its words."""
    ends = np.where(columns.end[rows] < 0, columns.target[rows], columns.end[rows])
    return [columns.sentence[rows], columns.start[rows], ends]


class _WordPositions:
    """Where the words of many sentences start, for counting the class O.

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
        #: The number of each word's sentence.
        self.sentence = np.repeat(np.arange(len(texts)), np.diff(first_words))

    def outside_authors_targets(self, columns: AttitudeColumns) -> Flags:
        """Return which words start in none of the author's targets."""
        rows = _is_authors(columns) & (columns.start >= 0) & (columns.end > columns.start)
        sentences = columns.sentence[rows]
        targets_opened = self._edges_before_each_word(sentences, columns.start[rows])
        targets_closed = self._edges_before_each_word(sentences, columns.end[rows])
        return np.equal(targets_opened, targets_closed)

    def _edges_before_each_word(self, sentences: Integers, offsets: Integers) -> Integers:
        """Return, for each word, how many of these offsets lie at or before its start."""
        positions = self._text_starts[sentences] + np.minimum(offsets, self._lengths[sentences])
        next_words = np.searchsorted(self._word_starts, positions)
        return np.cumsum(np.bincount(next_words, minlength=len(self._word_starts) + 1))[:-1]


def _character_kinds(text: str) -> np.ndarray:
    """Return, for each character, whether it is a space, a letter or digit, or punctuation."""
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    present = [*range(128), *np.unique(codes[codes >= 128]).tolist()]
    kinds = np.full(present[-1] + 1, _PUNCTUATION, np.int8)
    for code in present:
        character = chr(code)
        if character.isspace():
            kinds[code] = _SPACE
        elif character.isalnum() or character == "_":
            kinds[code] = _LETTER
    return kinds.take(codes)


def _confidences(
    predicted: AttitudeColumns, chain_hits: Flags, triplet_hits: Flags
) -> Confidences | None:
    if np.isnan(predicted.confidence).any():
        return None
    return Confidences(
        predicted.confidence,
        _credit_most_confident(predicted, predicted.chain, chain_hits),
        _credit_most_confident(predicted, predicted.source, triplet_hits),
        _is_nested(predicted),
    )


def _credit_most_confident(predicted: AttitudeColumns, sources: Integers, hits: Flags) -> Flags:
    """Return `hits` rearranged so that among equal predictions the most confident are right."""
    columns = (predicted.label, predicted.target, sources, predicted.sentence)
    as_written = np.lexsort(columns)
    most_confident_first = np.lexsort((-predicted.confidence, *columns))
    rearranged = np.empty_like(hits)
    rearranged[most_confident_first] = hits[as_written]
    return rearranged


def judged_confidences(
    parts: Sequence[Confidences | None], coverage: Coverage
) -> tuple[Floats, Flags] | None:
    """Return the confidence of each attitude that gold can judge, and whether it is right.

    Return None if there is no such attitude, or if some prediction has no confidence.
    """
    complete = [part for part in parts if part is not None]
    if len(complete) < len(parts):
        return None
    joined = Confidences(*(np.concatenate(column) for column in zip(*complete, strict=True)))
    judged = np.where(joined.is_nested, coverage.sources, coverage.author)
    if not judged.any():
        return None
    right = joined.right_as_chain if coverage.chains else joined.right_as_triplet
    return joined.confidence[judged], right[judged]


def calibration_error(parts: Sequence[Confidences | None], coverage: Coverage) -> float | None:
    """Return the expected calibration error, or None unless every prediction has a confidence.

    It is the gap between mean confidence and the share that is right, in bins of equal width,
    weighted by the bins' sizes.
    """
    judged = judged_confidences(parts, coverage)
    if judged is None or not coverage.labels:
        return None
    confidence, right = judged
    gaps = confidence - right
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    total_gap = sum(abs(math.fsum(gaps[bins == number])) for number in range(CALIBRATION_BINS))
    return total_gap / len(gaps)
