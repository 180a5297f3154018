"""Predict for one batch of sentences: find the targets, then label them or find their sources.

`BatchPredictor` runs the network and reads its probabilities. Mentions are read from the tags, and
chains from each source's likeliest parent. `best_attitudes` reads a gold example in the same way,
to show what a perfect network would score.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fact_baselines.attitudes import (
    SourceChain,
    attitude_with_label,
    attitude_with_score,
    best_tree,
)
from fact_baselines.batches import BatchBuilder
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
from fact_baselines.model.network import SpanNetwork
from fact_baselines.model.pairs import CandidateWords, PairScores, at_columns
from fact_baselines.sentences import FIRST_WORD, ColumnKind, TokenizedSentence
from fact_eval import (
    LABELS,
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    Coverage,
    Mention,
    Record,
    Span,
    mention_at,
)
from fact_train import Batch

#: How many (target, source) pairs are scored together. This bounds the memory of a long sentence.
PAIRS_AT_ONCE = 16_384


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


class _FoundTarget(NamedTuple):
    """A target, the place of its sentence in the batch, and the probability that it is one."""

    sentence_number: int
    mention: Mention
    probability: float


class _LikelySource(NamedTuple):
    """A source of a target before it has a label."""

    column: int
    mention: Mention
    probability: float


class BatchPredictor:
    """Runs the network on a batch of examples that all belong to one task."""

    def __init__(
        self,
        network: SpanNetwork,
        examples: Sequence[SpanExample],
        threshold: float,
        punctuation: PunctuationMentions,
    ) -> None:
        self.network = network
        self.examples = examples
        self.threshold = threshold
        self.punctuation = punctuation
        self.coverage = examples[0].coverage
        lengths = [len(example.sentence.ids) for example in examples]
        self.builder = BatchBuilder(examples, network.encoder.lay_out(lengths, fixed_shapes=False))
        self.batch: Batch = {}
        self.tagged: list[TaggedSentence] = []

    def predict(self, gold_heads: bool) -> list[list[Attitude]]:
        """Return each example's attitudes. With `gold_heads`, the examples list their targets."""
        network = self.network
        self._add_to_batch(self.builder.encoder_input(network.encoder.padding_id))
        states = None
        if network.span_config.finds_targets:
            states = network.encoder(self.batch)
            self._add_to_batch(self.builder.words())
            words, tag_logits = network.tag_words(self.batch, states)
            self.tagged = self._tagged_sentences(tag_logits)

        targets = self._targets(gold_heads)
        self._add_to_batch(self.builder.targets())
        target_states = network.pool_targets(self.batch, states)[: len(targets)]
        if network.span_config.head == "pair":
            candidates = network.pairs.prepare(words, tag_logits[:, WordTag.SOURCE])
            by_target = self._find_sources(targets, target_states, candidates)
        else:
            by_target = self._label(targets, target_states)

        by_sentence: list[list[Attitude]] = [[] for _ in self.examples]
        for target, attitudes in zip(targets, by_target, strict=True):
            by_sentence[target.sentence_number] += attitudes
        return by_sentence

    def _add_to_batch(self, tensors: Batch) -> None:
        device = self.network.device
        self.batch |= {name: tensor.to(device) for name, tensor in tensors.items()}

    def _tagged_sentences(self, tag_logits: Tensor) -> list[TaggedSentence]:
        column_counts = [len(example.sentence.columns) for example in self.examples]
        probabilities = tag_logits.sigmoid().cpu().split(column_counts)
        return [
            TaggedSentence(example.sentence, tags.numpy(), self.punctuation)
            for example, tags in zip(self.examples, probabilities, strict=True)
        ]

    def _targets(self, gold_heads: bool) -> list[_FoundTarget]:
        """Return the given targets, or else find the targets and add them to the examples."""
        targets = []
        for number, example in enumerate(self.examples):
            if gold_heads:
                probabilities = {target.span: 1.0 for target in example.targets}
            else:
                probabilities = self.tagged[number].targets(self.coverage, self.threshold)
                example.targets = [TargetTree(span) for span in probabilities]
            for span, probability in probabilities.items():
                mention = mention_at(example.sentence.text, *span)
                targets.append(_FoundTarget(number, mention, probability))
        return targets

    def _label(self, targets: Sequence[_FoundTarget], states: Tensor) -> list[list[Attitude]]:
        """Return the author's attitude to each target, as a list of one attitude."""
        head = self.network.span_config.head
        head_numbers = self.batch["target_heads"][: len(targets)]
        outputs = self.network.labeller(states, head_numbers).float()
        if head == "regression":
            return [
                [attitude_with_score((), target.mention, score)]
                for target, score in zip(targets, outputs[:, 0].tolist(), strict=True)
            ]
        best = outputs.softmax(-1).max(-1)
        labels = [classes_of(head)[number] for number in best.indices.tolist()]
        return [
            [attitude_with_label((), target.mention, label, target.probability * probability)]
            for target, label, probability in zip(
                targets, labels, best.values.tolist(), strict=True
            )
        ]

    def _find_sources(
        self, targets: Sequence[_FoundTarget], states: Tensor, candidates: CandidateWords
    ) -> list[list[Attitude]]:
        """Return the attitudes of all sources to each target."""
        width = max(len(example.sentence.columns) for example in self.examples)
        targets_at_once = max(PAIRS_AT_ONCE // width, 1)
        by_target = []
        for start in range(0, len(targets), targets_at_once):
            part = slice(start, start + targets_at_once)
            head_numbers = self.batch["target_heads"][part]
            places = self.batch["target_places"][part]
            scores = self.network.pairs(states[part], head_numbers, places, candidates, width)
            by_target += self._read_pair_scores(targets[part], scores)
        return by_target

    def _read_pair_scores(
        self, targets: Sequence[_FoundTarget], scores: PairScores
    ) -> list[list[Attitude]]:
        """Choose each target's sources, and then the label and the parent of each of them."""
        likely = self._likely_sources(targets, scores)
        columns = _column_table(likely).to(self.network.device)
        best = at_columns(scores.label_logits, columns).softmax(-1).max(-1)
        labels = best.indices.tolist()
        label_probabilities = best.values.tolist()
        parents = self.network.parents(scores.hidden, columns).softmax(-1).tolist()

        by_target = []
        for row, target in enumerate(targets):
            sources = []
            for place, source in enumerate(likely[row]):
                found = FoundSource(source.mention, None, source.probability)
                if self.coverage.labels:
                    found = found._replace(
                        label=LABELS[labels[row][place]],
                        label_probability=label_probabilities[row][place],
                    )
                sources.append(found)
            own_parents = parents[row][: len(sources)]
            by_target.append(
                attitudes_to(
                    target.mention, target.probability, sources, own_parents, self.coverage
                )
            )
        return by_target

    def _likely_sources(
        self, targets: Sequence[_FoundTarget], scores: PairScores
    ) -> list[list[_LikelySource]]:
        """Return each target's sources that reach the threshold: the author, then the likeliest."""
        probabilities = scores.link_logits.sigmoid()
        probabilities[:, ColumnKind.AUTHOR] = torch.inf  # This puts the author first.
        most = 1 + MAX_CHAIN_DEPTH if self.coverage.sources else 1
        best = probabilities.topk(min(most, probabilities.shape[1]))
        rows = zip(targets, best.indices.tolist(), best.values.clamp(max=1).tolist(), strict=True)
        by_target = []
        for target, columns, column_probabilities in rows:
            sources = []
            for column, probability in zip(columns, column_probabilities, strict=True):
                is_author = column == ColumnKind.AUTHOR
                if not is_author and probability * target.probability < self.threshold:
                    break
                mention = self.tagged[target.sentence_number].source_at(column)
                if mention is not None:
                    sources.append(_LikelySource(column, mention, probability))
            by_target.append(sources)
        return by_target


def _column_table(by_target: Sequence[Sequence[_LikelySource]]) -> Tensor:
    """Return the sources' columns as a table [targets, sources] that is padded with UNKNOWN."""
    width = max(len(sources) for sources in by_target)
    rows = []
    for sources in by_target:
        padding = [UNKNOWN] * (width - len(sources))
        rows.append([source.column for source in sources] + padding)
    return torch.tensor(rows)
