"""Prediction for one batch: find the targets, then label them and find their sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fact_baselines.attitudes import labelled, scored
from fact_baselines.batches import Batcher
from fact_baselines.decoding import Reading, View, source_attitudes
from fact_baselines.examples import UNKNOWN, Example, Tag, Target, classes_of, target_tag
from fact_baselines.model.network import SpanNetwork
from fact_baselines.model.pairs import Pairs, at_slots
from fact_baselines.sentences import Kind
from fact_eval import LABELS, MAX_CHAIN_DEPTH, Attitude, Mention, mention_at
from fact_train import Batch

# Pairs are scored this many at a time, so that a long sentence needs no more memory.
PAIRS_AT_ONCE = 16_384


@dataclass
class _Found:
    """A target, the number of its sentence, and the probability that it is one."""

    sentence: int
    mention: Mention
    probability: float
    attitudes: list[Attitude] = field(default_factory=list)


class Inference:
    """Runs the network on examples of one task. With `gold_heads`, they list their targets."""

    def __init__(
        self, network: SpanNetwork, examples: Sequence[Example], gold_heads: bool, threshold: float
    ) -> None:
        self.network = network
        self.examples = examples
        self.gold_heads = gold_heads
        self.threshold = threshold
        self.covers = examples[0].covers
        layout = network.encoder.lay_out([len(e.sentence.ids) for e in examples], False)
        self.batcher = Batcher(examples, layout)
        self.batch: Batch = {}
        self.readings: list[Reading] = []

    def attitudes(self) -> list[list[Attitude]]:
        """Each example's predicted attitudes."""
        self._add(self.batcher.grid(self.network.encoder.padding_id))
        states = self._tag() if self.network.settings.finds_targets else None
        found = list(self._find_targets())
        self._add(self.batcher.targets())
        targets = self.network.targets(self.batch, states)[: len(found)]
        if self.network.settings.head == "pair":
            self._find_sources(found, targets)
        else:
            self._label(found, targets)
        by_sentence: list[list[Attitude]] = [[] for _ in self.examples]
        for target in found:
            by_sentence[target.sentence] += target.attitudes
        return by_sentence

    def _add(self, tensors: Batch) -> None:
        self.batch |= {name: tensor.to(self.network.device) for name, tensor in tensors.items()}

    def _tag(self) -> Tensor:
        self._add(self.batcher.words())
        states: Tensor = self.network.encoder(self.batch)
        self.words, self.tags = self.network.words(self.batch, states)
        tags = self.tags.sigmoid().cpu().split([len(e.sentence.columns) for e in self.examples])
        self.readings = [
            Reading(example.sentence, own.numpy())
            for example, own in zip(self.examples, tags, strict=True)
        ]
        return states

    def _find_targets(self) -> Iterator[_Found]:
        for number, example in enumerate(self.examples):
            if self.gold_heads:
                spans = {target.span: 1.0 for target in example.targets}
            else:
                spans = self.readings[number].targets(target_tag(self.covers), self.threshold)
                example.targets = [Target(span) for span in spans]
            for span, probability in spans.items():
                yield _Found(number, mention_at(example.sentence.text, *span), probability)

    def _label(self, found: Sequence[_Found], targets: Tensor) -> None:
        head = self.network.settings.head
        outputs = self.network.labeller(targets, self.batch["places"][: len(found), 0]).float()
        if head == "regression":
            for target, score in zip(found, outputs[:, 0].tolist(), strict=True):
                target.attitudes = [scored(target.mention, score)]
            return
        certainties, labels = (best.tolist() for best in outputs.softmax(-1).max(-1))
        for target, label, certainty in zip(found, labels, certainties, strict=True):
            confidence = target.probability * certainty
            target.attitudes = [labelled((), target.mention, classes_of(head)[label], confidence)]

    def _find_sources(self, found: Sequence[_Found], targets: Tensor) -> None:
        width = max(len(example.sentence.columns) for example in self.examples)
        step = max(PAIRS_AT_ONCE // width, 1)
        for start in range(0, len(found), step):
            part = slice(start, start + step)
            pairs = self.network.pairs(
                targets[part],
                self.words,
                self.tags[:, Tag.SOURCE],
                self.batch["places"][part],
                width,
            )
            self._read_pairs(found[part], pairs)

    def _read_pairs(self, found: Sequence[_Found], pairs: Pairs) -> None:
        links, slots = self._likely_sources(found, pairs)
        certainties, labels = at_slots(pairs.labels, slots).softmax(-1).max(-1)
        parents = self.network.parents(pairs.hidden, slots).softmax(-1)
        rows = (values.tolist() for values in (slots, labels, links, certainties, parents))
        for target, *columns, tree in zip(found, *rows, strict=True):
            views = [self._view(*view) for view in zip(*columns, strict=True) if view[0] != UNKNOWN]
            reading = self.readings[target.sentence]
            target.attitudes = source_attitudes(
                reading, target.mention, target.probability, views, tree[: len(views)], self.covers
            )

    def _likely_sources(self, found: Sequence[_Found], pairs: Pairs) -> tuple[Tensor, Tensor]:
        """The probabilities and columns of each target's sources, the author first."""
        links = pairs.links.sigmoid()
        links[:, Kind.AUTHOR] = torch.inf
        most = 1 if self.covers == "author" else min(1 + MAX_CHAIN_DEPTH, links.shape[1])
        links, slots = links.topk(most)
        probabilities = links.new_tensor([target.probability for target in found])
        likely = links * probabilities[:, None] >= self.threshold
        most = int(likely.sum(-1).max())
        return links[:, :most].clamp(max=1), slots.masked_fill(~likely, UNKNOWN)[:, :most]

    def _view(self, column: int, label: int, link: float, certainty: float) -> View:
        if self.covers == "opinion":
            return View(column, None, link)
        return View(column, LABELS[label], link, certainty)
