"""Counts for each sentence. Every figure, and every resample of one, comes from their sums."""

import math
from collections.abc import Sequence

import numpy as np

from fact_eval.labels import LABELS, NOT_A_HEAD, polarity_of
from fact_eval.scoring.items import UNLABELLED, Flags, Floats, Integers, Items, matched, row_keys
from fact_eval.words import WORD

POLARITIES = ("POS", "UU", "NEG")
_POLARITY = np.array([*(POLARITIES.index(polarity_of(label)) for label in LABELS), 3])

#: A count's name, such as `triplet.correct`, and its value in each sentence.
Counts = dict[str, Floats]


class Counter:
    """Counts predictions against the gold of some sentences."""

    def __init__(self, texts: Sequence[str], opinions: Sequence[bool], gold: Items) -> None:
        self.gold, self.size = gold, len(texts)
        self.opinion = np.array(opinions)
        self.words = _Words(texts)

    def count(self, predicted: Items) -> tuple[Counts, tuple[Flags, Flags]]:
        """The counts, and which predicted rows are right as whole chains and as triplets."""
        both = self.gold, predicted
        authors = [items.chain == 0 for items in both]
        others = [~rows for rows in authors]
        # An opinion may be the author's, and then the author is a source like any other.
        held = [(items.chain > 0) | self.opinion[items.sentence] for items in both]
        whole = matched(*([i.sentence, i.chain, i.target, i.label] for i in both))
        triplet = matched(*([i.sentence, i.source, i.target, i.label] for i in both))
        kinds = zip(both, held, strict=True)
        target = matched(*([i.sentence, rows.astype(np.int64), i.target] for i, rows in kinds))
        figures = {
            "author": (authors, whole),
            "nested": (others, whole),
            "triplet": (others, triplet),
            "source": (held, matched(*([i.sentence, i.source] for i in both))),
            "target": (held, target),
            "source_target": (held, matched(*([i.sentence, i.source, i.target] for i in both))),
            "author_target": (authors, target),
            "full": ([np.ones(len(items.chain), dtype=bool) for items in both], whole),
        }
        counts: Counts = {}
        for name, (rows, hits) in figures.items():
            counts |= self._counted(name, predicted, rows, hits)
            counts[f"{name}.predicted"] += predicted.malformed
        counts |= self._by_label(predicted, authors, whole)
        counts |= self._not_heads(predicted, authors) | self._scores(predicted, authors)
        return counts | self._kinds_of_value(predicted), (whole, triplet)

    def _sum(self, sentences: Integers, values: Floats | None = None) -> Floats:
        return np.bincount(sentences, values, self.size).astype(float, copy=False)

    def _counted(self, name: str, predicted: Items, rows: Sequence[Flags], hits: Flags) -> Counts:
        return {
            f"{name}.gold": self._sum(self.gold.sentence[rows[0]]),
            f"{name}.predicted": self._sum(predicted.sentence[rows[1]]),
            f"{name}.correct": self._sum(predicted.sentence[rows[1] & hits]),
        }

    def _by_label(self, predicted: Items, authors: Sequence[Flags], whole: Flags) -> Counts:
        both = list(zip((self.gold, predicted), authors, strict=True))
        signed = matched(*([i.sentence, i.chain, i.target, _POLARITY[i.label]] for i, _ in both))
        counts: Counts = {}
        for code, label in enumerate(LABELS):
            rows = [rows & (items.label == code) for items, rows in both]
            counts |= self._counted(label, predicted, rows, whole)
        for code, sign in enumerate(POLARITIES):
            rows = [rows & (_POLARITY[items.label] == code) for items, rows in both]
            counts |= self._counted(f"polarity.{sign}", predicted, rows, signed)
        return counts

    def _not_heads(self, predicted: Items, authors: Sequence[Flags]) -> Counts:
        """The class O: words that are in none of the author's targets."""
        gold = self.words.outside(self.gold, authors[0])
        guessed = self.words.outside(predicted, authors[1])
        flags = {"gold": gold, "predicted": guessed, "correct": gold & guessed}
        return {
            f"{NOT_A_HEAD}.{name}": self._sum(self.words.sentence[words])
            for name, words in flags.items()
        }

    def _scores(self, predicted: Items, authors: Sequence[Flags]) -> Counts:
        """Sums for Pearson and MAE, over the gold targets with one prediction at their offsets."""
        gold, (gold_rows, rows) = self.gold, map(np.flatnonzero, authors)
        places = [
            [i.sentence[r], i.start[r], np.where(i.end[r] < 0, i.target[r], i.end[r])]
            for i, r in ((gold, gold_rows), (predicted, rows))
        ]
        gold_keys, keys = row_keys(*places)
        gold_order = np.lexsort((gold.score[gold_rows], gold_keys))
        order = np.lexsort((predicted.score[rows], keys))
        gold_keys, keys = gold_keys[gold_order], keys[order]
        first, own_first = np.searchsorted(keys, gold_keys), np.searchsorted(gold_keys, gold_keys)
        found = np.searchsorted(keys, gold_keys, "right") - first
        joined = found == np.searchsorted(gold_keys, gold_keys, "right") - own_first
        partner = (first + np.arange(len(gold_keys)) - own_first)[joined]
        x, y = gold.score[gold_rows[gold_order[joined]]], predicted.score[rows[order[partner]]]
        sentences = gold.sentence[gold_rows[gold_order[joined]]]
        terms = {"x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y, "error": np.abs(x - y)}
        sums = {f"score.{name}": self._sum(sentences, values) for name, values in terms.items()}
        return sums | {"score.n": self._sum(sentences)}

    def _kinds_of_value(self, predicted: Items) -> Counts:
        gold = self.gold
        return {
            "malformed": predicted.malformed,
            "unlabelled.gold": self._sum(gold.sentence[gold.label == UNLABELLED]),
            "unlabelled.predicted": self._sum(predicted.sentence[predicted.label == UNLABELLED]),
            "with_label": self._sum(predicted.sentence[predicted.has_label]),
            "with_score": self._sum(predicted.sentence[predicted.has_score]),
        }


class _Words:
    """The words of many sentences, found at once: a regular expression a sentence is too slow."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.lengths = np.array([len(text) for text in texts])
        self.offsets = np.cumsum(self.lengths + 1) - self.lengths
        joined = " " + " ".join(texts) + " "
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
        # A doubled character is no word if it is a space, one if a letter, and two otherwise.
        table = np.zeros(int(codes.max()) + 1, np.int8)
        present = [*range(min(128, len(table))), *np.unique(codes[codes >= 128]).tolist()]
        table[present] = [len(WORD.findall(chr(code) * 2)) for code in present]
        kind = table.take(codes)
        starts = (kind[1:] == 2) | ((kind[1:] == 1) & (kind[:-1] != 1))
        self.starts = np.flatnonzero(starts) + 1
        firsts = np.searchsorted(self.starts, np.append(self.offsets, len(codes)))
        self.sentence = np.repeat(np.arange(len(texts)), np.diff(firsts))

    def outside(self, items: Items, rows: Flags) -> Flags:
        """Which words start in none of these rows' targets."""
        rows = rows & (items.start >= 0) & (items.end > items.start)
        sentence, size = items.sentence[rows], len(self.starts) + 1
        first, end = (
            np.searchsorted(
                self.starts, self.offsets[sentence] + np.minimum(edge[rows], self.lengths[sentence])
            )
            for edge in (items.start, items.end)
        )
        depth = np.cumsum(np.bincount(first, minlength=size) - np.bincount(end, minlength=size))
        return np.asarray(depth[:-1] == 0)


BINS = 10


def confidence_rows(items: Items, hits: tuple[Flags, Flags]) -> Floats:
    """Confidence, whether the whole attitude is right, whether its triplet is, and if it is nested.

    Of two equal predictions for one gold attitude, the more confident is the right one.
    """
    if np.isnan(items.confidence).any():
        return np.full((4, 1), np.nan)
    rows = [items.confidence]
    for right, source in zip(hits, (items.chain, items.source), strict=True):
        equals = (items.label, items.target, source, items.sentence)
        reordered = np.empty(len(right))
        reordered[np.lexsort((-items.confidence, *equals))] = right[np.lexsort(equals)]
        rows.append(reordered)
    return np.array([*rows, items.chain > 0], dtype=float)


def calibration_error(chunks: Sequence[Floats], covers: set[str]) -> float | None:
    """The mean gap over ten equal bins, weighted by size. None unless all have a confidence."""
    confidence, whole, triplet, nested = np.concatenate(chunks, axis=1)
    judged = np.where(nested == 1, "sources" in covers, "author" in covers)
    if "labels" not in covers or np.isnan(confidence).any() or not judged.any():
        return None
    gaps = (confidence - (whole if "chains" in covers else triplet))[judged]
    bins = np.minimum((confidence[judged] * BINS).astype(int), BINS - 1)
    return sum(abs(math.fsum(gaps[bins == index])) for index in range(BINS)) / len(gaps)
