"""From probabilities to attitudes: mentions out of tags, and whole chains out of parents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fact_baselines.attitudes import SOURCE_PROJECTIONS, best_tree, labelled, scored
from fact_baselines.config import Head
from fact_baselines.examples import UNKNOWN, Example, Tag, Target, classes_of, target_tag, word_tags
from fact_baselines.sentences import FIRST_WORD, Sentence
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


def best_attitudes(example: Example, head: Head, gold_heads: bool) -> list[Attitude]:
    """The gold attitudes, less what the head cannot express, such as a part of a word."""
    sentence = example.sentence
    if head == "regression":
        scores = ((target.span, target.score) for target in example.targets)
        return [scored(mention_at(sentence.text, *span), score or 0.0) for span, score in scores]
    tags = word_tags(example, exhaustive=bool(sentence.columns))
    reading = Reading(sentence, tags.astype(np.float32))
    attitudes = []
    for span, target in _targets(example, reading, gold_heads).items():
        views = [View(n.columns[0], _label(n.label, head, example.covers)) for n in target.nodes]
        parents = [[float(n.parent == slot) for slot in range(len(views))] for n in target.nodes]
        mention = mention_at(sentence.text, *span)
        attitudes += source_attitudes(reading, mention, 1.0, views, parents, example.covers)
    return attitudes


def _targets(example: Example, reading: Reading, gold_heads: bool) -> dict[Span, Target]:
    if gold_heads:
        return {target.span: target for target in example.targets}
    columns_of = example.sentence.columns_of
    at_column = {columns_of(t.span).start: t for t in example.targets if columns_of(t.span)}
    spans = reading.targets(target_tag(example.covers), 1.0)
    return {span: at_column[columns_of(span).start] for span in spans}


def _label(label: int, head: Head, covers: str) -> str | None:
    if covers == "opinion":
        return None
    return "UU" if label == UNKNOWN else classes_of(head)[label]
