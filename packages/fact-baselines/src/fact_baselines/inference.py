"""Predict for one batch of sentences: find the targets, then label them or find their sources."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fact_baselines.attitudes import attitude_with_label, attitude_with_score
from fact_baselines.batches import BatchBuilder
from fact_baselines.decoding import FoundSource, PunctuationMentions, TaggedSentence, attitudes_to
from fact_baselines.examples import UNKNOWN, SpanExample, TargetTree, WordTag, classes_of
from fact_baselines.model.network import SpanNetwork
from fact_baselines.model.pairs import CandidateWords, PairScores, at_columns
from fact_baselines.sentences import ColumnKind
from fact_eval import LABELS, MAX_CHAIN_DEPTH, Attitude, Mention, mention_at
from fact_train import Batch

#: How many (target, source) pairs are scored together. This bounds the memory of a long sentence.
PAIRS_AT_ONCE = 16_384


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
