"""From probabilities to attitudes: mentions out of tags, and whole chains out of parents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fact_baselines.attitudes import SOURCE_PROJECTIONS, labelled
from fact_baselines.examples import Tag
from fact_baselines.sentences import FIRST_WORD, Sentence
from fact_baselines.trees import best_tree
from fact_eval import UNPLACED_SOURCES, Attitude, Mention, Span, mention_at

Probabilities = NDArray[np.float32]


@dataclass(frozen=True)
class Reading:
    """One sentence with the probabilities of its tags, [columns, tags]."""

    sentence: Sentence
    tags: Probabilities

    def targets(self, starts: Tag, threshold: float) -> dict[Span, float]:
        """The span and probability of each target."""
        found = np.flatnonzero(self.tags[FIRST_WORD:, starts] >= threshold) + FIRST_WORD
        columns: list[int] = found.tolist()
        return {self._span(c, Tag.TARGET_GOES_ON): float(self.tags[c, starts]) for c in columns}

    def source(self, column: int) -> Mention:
        """The source that starts at `column`."""
        if column < FIRST_WORD:
            return Mention(UNPLACED_SOURCES[column])
        return mention_at(self.sentence.text, *self._span(column, Tag.SOURCE_GOES_ON))

    def _span(self, first: int, goes_on: Tag) -> Span:
        columns, last = self.sentence.columns, first
        while last + 1 < len(columns) and self.tags[last, goes_on] > 0.5:
            last += 1
        return columns[first][0], columns[last][1]


@dataclass(frozen=True)
class View:
    """One source's label for a target. The first of a target's views is the author's."""

    column: int
    label: str | None
    #: The probability that this is a source of the target, and that of the label given so.
    link: float = 1.0
    certainty: float = 1.0


def source_attitudes(
    reading: Reading,
    target: Mention,
    probability: float,
    views: Sequence[View],
    parents: Sequence[Sequence[float]],
    covers: str,
) -> list[Attitude]:
    """The attitudes to one target. Each confidence is that of the whole attitude being right."""
    chains: dict[int, tuple[tuple[Mention, ...], float]] = {0: ((), probability)}
    innermost_only = covers in SOURCE_PROJECTIONS
    edges = [(slot, 0) for slot in range(1, len(views))] if innermost_only else best_tree(parents)
    for child, parent in edges:
        chain, chance = chains[parent]
        chance *= views[child].link * (1.0 if innermost_only else parents[child][parent])
        chains[child] = (*chain, reading.source(views[child].column)), chance
    return [
        labelled(chain, target, views[slot].label, chance * views[slot].certainty)
        for slot, (chain, chance) in chains.items()
        if chain or not innermost_only
    ]
