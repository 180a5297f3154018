"""The whole network for one kind of head: its layers, its loss and its learning rates."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fact_baselines.config import SpanConfig
from fact_baselines.examples import UNKNOWN, WordTag, classes_of
from fact_baselines.model.encoder import SpanEncoder
from fact_baselines.model.heads import PerCorpus, SpanHead, WordTagger
from fact_baselines.model.losses import FOCAL_GAMMA, binary_loss, label_loss, score_loss
from fact_baselines.model.pairs import IMPOSSIBLE, PairScorer, ParentScorer, at_columns
from fact_baselines.model.pooling import SpanPooling
from fact_train import Batch


class PairOutputs(NamedTuple):
    """What the `pair` head says of a batch whose targets and sources are known."""

    words: Tensor  # [words, size]
    tag_logits: Tensor  # [words, tags]
    #: The log of the probability that a column is the innermost source [targets, columns].
    pointer: Tensor
    link_logits: Tensor  # [targets, columns]
    label_logits: Tensor  # [targets, sources, labels]
    parent_logits: Tensor  # [targets, sources, sources]


class SpanNetwork(nn.Module):
    """An encoder and its heads. `head_names` names each corpus that has a head of its own.

    `regression`, `classifier` and `polarity` have a labeller. `tagger` has a word tagger and a
    labeller. `pair` has a word tagger, a pair scorer and a parent scorer.
    """

    #: Only a network that is learning from a teacher has this layer. See teacher.py.
    to_teacher: nn.Linear

    def __init__(self, encoder: SpanEncoder, config: SpanConfig, head_names: Sequence[str]) -> None:
        super().__init__()
        self.span_config = config
        self.focal_gamma = FOCAL_GAMMA if config.loss == "focal" else 0.0
        self.encoder = encoder
        self.pooling = SpanPooling(encoder.size)
        if config.finds_targets:
            self.tagger = WordTagger(encoder.size, head_names)
        if config.head == "pair":
            self.pairs = PairScorer(encoder.size, head_names)
            self.parents = ParentScorer()
        else:
            outputs = 1 if config.head == "regression" else len(classes_of(config.head))
            self.labeller = PerCorpus(head_names, lambda: SpanHead(encoder.size, outputs))

    @property
    def device(self) -> torch.device:
        """The device that the weights are on."""
        return self.pooling.score.weight.device

    def head_weights(self) -> dict[str, Tensor]:
        """Return the weights of the heads, by name."""
        weights = self.state_dict()
        other_parts = ("encoder.", "to_teacher.")
        return {name: weights[name] for name in weights if not name.startswith(other_parts)}

    def set_learning_rates(self) -> None:
        """Make the new heads learn fast, and each layer of the encoder slower than the one above.

        fact-train reads the attributes `rate_scale` and `always_trained` from each parameter.
        """
        config = self.span_config
        for name, module in self.named_children():
            if name != "encoder":
                _set_on_parameters(module, rate_scale=config.head_rate, always_trained=True)
        layers = self.encoder.layers()
        _set_on_parameters(self.encoder, rate_scale=config.layer_decay ** len(layers))
        for layers_above, layer in enumerate(reversed(layers)):
            _set_on_parameters(layer, rate_scale=config.layer_decay**layers_above)
        # This table is a third of RoBERTa-base, and a small corpus would change few of its rows.
        self.encoder.model.get_input_embeddings().requires_grad_(config.train_embeddings)

    def pool_targets(self, batch: Batch, states: Tensor | None) -> Tensor:
        """Return the state of each target [targets, size].

        If `states` is None, the encoder runs now, and finishes only the targets' subwords.
        """
        if states is None:
            subwords = self.encoder(batch, batch["target_tokens"])
        else:
            subwords = states.index_select(0, batch["target_tokens"])
        pooled: Tensor = self.pooling(subwords, batch["target_owners"], len(batch["target_heads"]))
        return pooled

    def tag_words(self, batch: Batch, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state [words, size] and the tag logits [words, tags] of every column."""
        subwords = states.index_select(0, batch["word_tokens"])
        pooled = self.pooling(subwords, batch["word_owners"], len(batch["word_kinds"]))
        words, tag_logits = self.tagger(pooled, batch["word_kinds"], batch["word_heads"])
        return words, tag_logits

    def pair_outputs(self, batch: Batch) -> PairOutputs:
        """Return all that the `pair` head says of a batch of training examples."""
        states = self.encoder(batch)
        targets = self.pool_targets(batch, states)
        words, tag_logits = self.tag_words(batch, states)
        candidates = self.pairs.prepare(words, tag_logits[:, WordTag.SOURCE])
        width = batch["links"].shape[1]
        scores = self.pairs(
            targets, batch["target_heads"], batch["target_places"], candidates, width
        )
        columns = batch["source_columns"]
        return PairOutputs(
            words=words,
            tag_logits=tag_logits,
            pointer=scores.pointer,
            link_logits=scores.link_logits,
            label_logits=at_columns(scores.label_logits, columns),
            parent_logits=self.parents(scores.hidden, columns),
        )

    def forward(self, batch: Batch) -> Tensor:
        """Return the loss, as a mean over the batch's targets."""
        return self._summed_loss(batch) / target_count(batch)

    def _summed_loss(self, batch: Batch) -> Tensor:
        if self.span_config.head == "pair":
            return pair_loss(self.pair_outputs(batch), batch, self.focal_gamma)
        if not self.span_config.finds_targets:
            return self._labeller_loss(batch, self.pool_targets(batch, None))
        states = self.encoder(batch)
        targets = self.pool_targets(batch, states)
        _, tag_logits = self.tag_words(batch, states)
        return binary_loss(tag_logits, batch["tags"]) + self._labeller_loss(batch, targets)

    def _labeller_loss(self, batch: Batch, targets: Tensor) -> Tensor:
        outputs = self.labeller(targets, batch["target_heads"])
        if self.span_config.head == "regression":
            beta = self.span_config.smooth_l1_beta
            return score_loss(outputs[:, 0], batch["scores"], batch["weights"], beta)
        author_labels = batch["labels"][:, 0]
        return label_loss(outputs, author_labels, self.focal_gamma)


def target_count(batch: Batch) -> Tensor:
    """Return how many targets a batch has, without its padding. The count is at least 1."""
    return (batch["source_columns"][:, 0] != UNKNOWN).sum().clamp(min=1)


def pair_loss(outputs: PairOutputs, batch: Batch, focal_gamma: float) -> Tensor:
    """Return the sum of the `pair` head's losses on the answers in `batch`."""
    return binary_loss(outputs.tag_logits, batch["tags"]) + (
        _pointer_loss(outputs.pointer, batch["source_columns"], batch["is_innermost"])
        + binary_loss(outputs.link_logits, batch["links"])
        + label_loss(outputs.label_logits, batch["labels"], focal_gamma)
        + label_loss(outputs.parent_logits, batch["parents"])
    )


def _pointer_loss(pointer: Tensor, columns: Tensor, is_innermost: Tensor) -> Tensor:
    """Return minus the log of the probability that the pointer gives to an innermost source.

    A target has several innermost sources if they are siblings, or if the data has no chains.
    The pointer may then choose any of them.
    """
    at_sources = pointer.gather(1, columns.clamp(min=0))
    at_innermost = at_sources.masked_fill(~is_innermost, IMPOSSIBLE).logsumexp(-1)
    is_known = is_innermost.any(-1)
    return -(at_innermost * is_known).sum()


def _set_on_parameters(module: nn.Module, **attributes: float) -> None:
    for parameter in module.parameters():
        for name, value in attributes.items():
            setattr(parameter, name, value)
