"""The whole network for one kind of head, and its loss."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fact_baselines.config import SpanConfig
from fact_baselines.examples import UNKNOWN, Tag, classes_of
from fact_baselines.model.encoder import Encoder
from fact_baselines.model.heads import PerCorpus, SpanHead, WordTagger
from fact_baselines.model.losses import FOCAL_GAMMA, binary_loss, label_loss, score_loss
from fact_baselines.model.pairs import IMPOSSIBLE, PairScorer, ParentScorer, at_slots
from fact_baselines.model.pooling import SpanPooling
from fact_train import Batch


class SpanNetwork(nn.Module):
    """An encoder and its heads. `names` holds one name for each corpus with a head of its own."""

    def __init__(self, encoder: Encoder, config: SpanConfig, names: Sequence[str]) -> None:
        super().__init__()
        self.settings = config
        self.encoder = encoder
        self.pooling = SpanPooling(encoder.size)
        if config.finds_targets:
            self.tagger = WordTagger(encoder.size, names)
        if config.head == "pair":
            self.pairs = PairScorer(encoder.size, names)
            self.parents = ParentScorer()
        else:
            outputs = 1 if config.head == "regression" else len(classes_of(config.head))
            self.labeller = PerCorpus(names, lambda: SpanHead(encoder.size, outputs))

    @property
    def device(self) -> torch.device:
        return self.pooling.score.weight.device

    def targets(self, batch: Batch, states: Tensor | None) -> Tensor:
        """The pooled targets [targets, size]. Without `states`, only theirs are computed."""
        tokens = batch["target_tokens"]
        subwords = self.encoder(batch, tokens) if states is None else states.index_select(0, tokens)
        pooled: Tensor = self.pooling(subwords, batch["target_owners"], len(batch["places"]))
        return pooled

    def words(self, batch: Batch, states: Tensor) -> tuple[Tensor, Tensor]:
        """The state and the tags' logits of every column of every sentence."""
        subwords = states.index_select(0, batch["word_tokens"])
        pooled = self.pooling(subwords, batch["word_owners"], len(batch["kinds"]))
        tagged: tuple[Tensor, Tensor] = self.tagger(pooled, batch["kinds"], batch["word_heads"])
        return tagged

    def forward(self, batch: Batch) -> Tensor:
        """The loss, as a mean over the batch's targets."""
        if self.settings.finds_targets:
            total = self._end_to_end_loss(batch)
        else:
            total = self._labeller_loss(batch, self.targets(batch, None))
        return total / (batch["slots"][:, 0] != UNKNOWN).sum().clamp(min=1)

    @property
    def _gamma(self) -> float:
        return FOCAL_GAMMA if self.settings.loss == "focal" else 0.0

    def _labeller_loss(self, batch: Batch, targets: Tensor) -> Tensor:
        outputs = self.labeller(targets, batch["places"][:, 0])
        if self.settings.head != "regression":
            return label_loss(outputs, batch["labels"][:, 0], self._gamma)
        beta = self.settings.smooth_l1_beta
        return score_loss(outputs[:, 0], batch["scores"], batch["weights"], beta)

    def _end_to_end_loss(self, batch: Batch) -> Tensor:
        states = self.encoder(batch)
        targets = self.targets(batch, states)
        words, tags = self.words(batch, states)
        tagging = binary_loss(tags, batch["tags"])
        if self.settings.head == "tagger":
            return tagging + self._labeller_loss(batch, targets)
        slots, links, leaves = batch["slots"], batch["links"], batch["leaves"]
        pairs = self.pairs(targets, words, tags[:, Tag.SOURCE], batch["places"], links.shape[1])
        # Any source without a child may be the innermost: siblings, or all if chains are unknown.
        pointer = pairs.innermost.gather(1, slots.clamp(min=0)).masked_fill(~leaves, IMPOSSIBLE)
        loss: Tensor = (
            tagging
            - (pointer.logsumexp(-1) * leaves.any(-1)).sum()
            + binary_loss(pairs.links, links)
            + label_loss(at_slots(pairs.labels, slots), batch["labels"], self._gamma)
            + label_loss(self.parents(pairs.hidden, slots), batch["parents"])
        )
        return loss


def set_rates(network: SpanNetwork, config: SpanConfig) -> None:
    """Fresh heads learn fast, and the encoder more slowly the lower its layer."""
    for name, module in network.named_children():
        if name != "encoder":
            _mark(module.parameters(), rate_scale=config.head_rate, always_trained=True)
    model = network.encoder.model
    layers = _layers(model)
    _mark(model.parameters(), rate_scale=config.layer_decay ** len(layers))
    for depth, layer in enumerate(reversed(layers)):
        _mark(layer.parameters(), rate_scale=config.layer_decay**depth)
    # The table is a third of RoBERTa-base, and a small corpus touches few of its rows.
    model.get_input_embeddings().requires_grad_(config.train_embeddings)


def _layers(model: Any) -> list[nn.Module]:
    """The stack of transformer layers, whatever the architecture calls it."""
    count = getattr(model.config, "num_hidden_layers", None)
    stacks = (m for m in model.modules() if isinstance(m, nn.ModuleList) and len(m) == count)
    return list(next(stacks, []))


def _mark(parameters: Iterable[nn.Parameter], **attributes: float) -> None:
    for parameter in parameters:
        vars(parameter).update(attributes)
