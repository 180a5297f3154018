"""Turn a network's probabilities into attitudes.

Mentions are read from the tags, and chains from each source's likeliest parent. `best_attitudes`
reads a gold example in the same way, to show what a perfect network would score.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fact_baselines.attitudes import (
    SourceChain,
    attitude_with_label,
    attitude_with_score,
    best_tree,
)
from fact_baselines.config import HeadKind
from fact_baselines.examples import (
    UNKNOWN,
    SpanExample,
    TargetTree,
    WordTag,
    classes_of,
    target_tag,
    word_tags,
)
from fact_baselines.sentences import FIRST_WORD, TokenizedSentence
from fact_eval import UNPLACED_SOURCES, Attitude, Coverage, Mention, Record, Span, mention_at


class PunctuationMentions(msgspec.Struct, frozen=True):
    """The targets and sources of the training data that have no letter or digit, such as `%`.

    A model reports no other punctuation as a mention.
    """

    targets: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    def extended_by(self, records: Iterable[Record]) -> "PunctuationMentions":
        """Return these mentions together with those that `records` have."""
        targets = set(self.targets)
        sources = set(self.sources)
        for record in records:
            for attitude in record.attitudes:
                targets.add(attitude.target.text)
                sources.update(source.text for source in attitude.source)
        return PunctuationMentions(
            targets=tuple(sorted(filter(_is_punctuation, targets))),
            sources=tuple(sorted(filter(_is_punctuation, sources))),
        )


def _is_punctuation(text: str) -> bool:
    return not any(character.isalnum() for character in text)


@dataclass(frozen=True)
class TaggedSentence:
    """A sentence with the probability of each tag for each column."""

    sentence: TokenizedSentence
    tags: NDArray[np.float32]  # [columns, tags]
    punctuation: PunctuationMentions

    def targets(self, coverage: Coverage, threshold: float) -> dict[Span, float]:
        """Return the span and probability of each target whose probability reaches `threshold`."""
        probabilities = self.tags[:, target_tag(coverage)].tolist()
        found = {}
        for column in range(FIRST_WORD, len(probabilities)):
            if probabilities[column] >= threshold:
                start, end = self._span_from(column, WordTag.TARGET_CONTINUES)
                text = self.sentence.text[start:end]
                if not _is_punctuation(text) or text in self.punctuation.targets:
                    found[start, end] = probabilities[column]
        return found

    def source_at(self, column: int) -> Mention | None:
        """Return the source that starts at `column`, or None if it is mere punctuation."""
        if column < FIRST_WORD:
            return Mention(UNPLACED_SOURCES[column])
        source = mention_at(self.sentence.text, *self._span_from(column, WordTag.SOURCE_CONTINUES))
        if _is_punctuation(source.text) and source.text not in self.punctuation.sources:
            return None
        return source

    def _span_from(self, first: int, continues: WordTag) -> Span:
        last = first
        while last + 1 < len(self.tags) and self.tags[last, continues] > 0.5:
            last += 1
        return self.sentence.span_of_columns(first, last)


class FoundSource(NamedTuple):
    """One source of a target, with the label that it gives the target."""

    mention: Mention
    label: str | None
    #: The probability that this is a source of the target.
    probability: float = 1.0
    #: The probability of the label, given that it is.
    label_probability: float = 1.0


def attitudes_to(
    target: Mention,
    target_probability: float,
    sources: Sequence[FoundSource],
    parent_probabilities: Sequence[Sequence[float]],
    coverage: Coverage,
) -> list[Attitude]:
    """Return the attitudes to one target.

    The first of `sources` is the author. `parent_probabilities[child][parent]` is the probability
    that one source is directly inside another. An attitude's confidence is the probability that
    its target, its whole chain and its label are all right.
    """
    if coverage.chains:
        edges = best_tree(parent_probabilities)
    else:
        edges = [(child, 0) for child in range(1, len(sources))]
    chains: dict[int, SourceChain] = {0: ()}
    chain_probabilities = {0: target_probability}
    for child, parent in edges:
        probability = sources[child].probability
        if coverage.chains:
            probability *= parent_probabilities[child][parent]
        chains[child] = (*chains[parent], sources[child].mention)
        chain_probabilities[child] = chain_probabilities[parent] * probability
    if not coverage.author:
        del chains[0]
    attitudes = []
    for place, chain in chains.items():
        confidence = chain_probabilities[place] * sources[place].label_probability
        attitudes.append(attitude_with_label(chain, target, sources[place].label, confidence))
    return attitudes


def best_attitudes(
    example: SpanExample, head: HeadKind, gold_heads: bool, punctuation: PunctuationMentions
) -> list[Attitude]:
    """Return what a perfect network would predict for a gold example.

    It differs from gold where the head cannot express gold, as with a target inside a word.
    """
    sentence = example.sentence
    if head == "regression":
        return [
            attitude_with_score((), mention_at(sentence.text, *target.span), target.score or 0.0)
            for target in example.targets
        ]
    # A head that is always given its targets has no columns, and so no tags.
    tags = word_tags(example, exhaustive=bool(sentence.columns))
    tagged = TaggedSentence(sentence, tags.astype(np.float32), punctuation)
    if gold_heads:
        targets = {target.span: target for target in example.targets}
    else:
        targets = _tagged_targets(example, tagged)
    attitudes = []
    for span, target in targets.items():
        sources, parents = _gold_sources(target, tagged, head, example.coverage)
        mention = mention_at(sentence.text, *span)
        attitudes += attitudes_to(mention, 1.0, sources, parents, example.coverage)
    return attitudes


def _tagged_targets(example: SpanExample, tagged: TaggedSentence) -> dict[Span, TargetTree]:
    """Return each gold target under the span that the tags give it."""
    sentence = example.sentence
    by_first_column = {}
    for target in example.targets:
        columns = sentence.columns_of(target.span)
        if columns:
            by_first_column[columns.start] = target
    spans = tagged.targets(example.coverage, threshold=1.0)
    return {span: by_first_column[sentence.columns_of(span).start] for span in spans}


def _gold_sources(
    target: TargetTree, tagged: TaggedSentence, head: HeadKind, coverage: Coverage
) -> tuple[list[FoundSource], list[list[float]]]:
    """Return the sources and parent probabilities that a perfect network would find."""
    sources = []
    kept_places = []
    for place, node in enumerate(target.sources):
        mention = tagged.source_at(node.columns.start)
        if mention is not None:
            label = "UU" if node.label == UNKNOWN else classes_of(head)[node.label]
            sources.append(FoundSource(mention, label if coverage.labels else None))
            kept_places.append(place)
    parents = [
        [float(target.sources[child].parent == parent) for parent in kept_places]
        for child in kept_places
    ]
    return sources, parents
