"""Span models as a family that fact-train's harness can train and run."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor

from fact_baselines.attitudes import chain_of, score_of
from fact_baselines.batches import Batcher
from fact_baselines.config import SpanConfig, check_settings
from fact_baselines.decoding import best_attitudes
from fact_baselines.examples import (
    Example,
    Target,
    coverage,
    given_targets,
    gold_targets,
    word_tags,
)
from fact_baselines.inference import Inference
from fact_baselines.model.encoder import Encoder
from fact_baselines.model.network import SpanNetwork, set_rates
from fact_baselines.model.storage import load_heads, save_network
from fact_baselines.sentences import Sentence, tokenize
from fact_baselines.smoothing import lds_weights, score_bin
from fact_eval import Attitude, FactError, Record
from fact_train import (
    Batch,
    PredictOptions,
    Refused,
    Run,
    Task,
    as_prediction,
    batches_by_length,
    load_tokenizer,
)

# A GPU needs large batches to be busy; a CPU is quickest while a batch fits its cache.
_TOKENS_IN_A_BATCH = {"cpu": 2048, "cuda": 32_768}
_MONITORS = {"regression": "pearson-mae", "classifier": "macro-f1", "polarity": "polarity"}


class SpanFamily:
    """An encoder with span pooling and one kind of head, for one corpus or several."""

    # The projections of attention, as BERT, DeBERTa, DistilBERT and ModernBERT name them.
    lora_targets = r"encoder\..*\.(query|value|query_proj|value_proj|q_lin|v_lin|q|v|Wqkv)"

    def __init__(
        self, source: str, config: SpanConfig, tasks: Sequence[Task], **options: Any
    ) -> None:
        self.config = config
        #: It plays no part in training, so it may be changed on a loaded model.
        self.threshold = config.threshold
        encoder = Encoder.load(source, **options)
        self.tokenizer = load_tokenizer(source)
        self.subwords = _plain_tokenizer(self.tokenizer)
        self.max_tokens = encoder.token_limit(config.max_tokens)
        self.heads = ["shared"]
        if config.sharing == "mtl":
            self.heads = list(dict.fromkeys(task.name for task in tasks))
        self.network = SpanNetwork(encoder, config, self.heads)
        self.needs_gold_heads = not (config.finds_targets and tasks[0].exhaustive)
        self.bin_weights: dict[str, list[float]] = {}

    @classmethod
    def build(
        cls, config: SpanConfig, tasks: Sequence[Task], train: Sequence[Sequence[Record]]
    ) -> Self:
        """A model from pretrained weights, or from the run `config.init` where its weights fit."""
        check_settings(config, tasks)
        start = Run.open(config.init).model if config.init else None
        family = cls(str(start or config.model), config, tasks)
        if config.head == "regression":
            family._study_scores(tasks, train)
        if start:
            load_heads(family.network, start, strict=False)
        family.network.encoder.prepare_training(config.checkpointing, config.cuda_graph)
        set_rates(family.network, config)
        return family

    @classmethod
    def load(cls, folder: Path, config: SpanConfig, tasks: Sequence[Task]) -> Self:
        """The model that `save` wrote."""
        family = cls(str(folder), config, tasks, use_safetensors=True)
        load_heads(family.network, folder, strict=True)
        return family

    def save(self, folder: Path) -> None:
        """Write the encoder, its tokenizer and the heads."""
        self.tokenizer.save_pretrained(folder)
        save_network(self.network, folder)

    def monitor(self, task: Task) -> str | None:
        """The dev figure to stop on."""
        return "author" if self.config.head == "tagger" else _MONITORS.get(self.config.head)

    def encode(self, record: Record, task: Task) -> Example | None:
        """The sentence with all its targets, or None if it teaches nothing."""
        example = self._gold_example(record, task)
        tags_words = self.config.finds_targets and record.exhaustive
        if self.config.finds_targets:
            example.tags = word_tags(example, record.exhaustive)
        if weights := self.bin_weights.get(task.name):
            for target in example.targets:
                target.weight = weights[score_bin(target.score or 0.0)]
        return example if example.targets or tags_words else None

    def ceiling(self, record: Record, task: Task) -> Record:
        """What a perfect model with this head would predict for a gold record."""
        gold_heads = not (self.config.finds_targets and task.exhaustive)
        attitudes = best_attitudes(self._gold_example(record, task), self.config.head, gold_heads)
        return self._prediction(record, attitudes, task, gold_heads)

    def collate(self, examples: Sequence[Example], fixed_shapes: bool) -> Batch:
        """The examples as tensors."""
        encoder = self.network.encoder
        layout = encoder.lay_out([len(e.sentence.ids) for e in examples], fixed_shapes)
        batcher = Batcher(examples, layout, fixed_shapes)
        batch = batcher.grid(encoder.padding_id) | batcher.targets() | batcher.answers()
        if self.config.finds_targets:
            batch |= batcher.words() | batcher.tags()
        return batch | batcher.links() if self.config.head == "pair" else batch

    def loss(self, batch: Batch) -> Tensor:
        """The mean loss over the batch's targets."""
        loss: Tensor = self.network(batch)
        return loss

    def predict(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> list[Record | Refused]:
        """One result for each record, in order."""
        gold_heads = options.gold_heads or not self.config.finds_targets
        if not (gold_heads or task.exhaustive):
            raise FactError(
                f"{task.name} labels only some targets, so its head finds none. Add --gold-heads."
            )
        results: dict[int, Record | Refused] = {}
        examples: dict[int, Example] = {}
        for number, sentence in enumerate(self._tokenize(records)):
            try:
                examples[number] = self._input(records[number], sentence, task, gold_heads)
            except Refused as refusal:
                results[number] = refusal
        for number, attitudes in self._attitudes(examples, gold_heads, options.batch_size).items():
            results[number] = self._prediction(records[number], attitudes, task, gold_heads)
        return [results[number] for number in range(len(records))]

    def _attitudes(
        self, examples: dict[int, Example], gold_heads: bool, batch_size: int | None
    ) -> dict[int, list[Attitude]]:
        attitudes: dict[int, list[Attitude]] = {number: [] for number in examples}
        numbers = [n for n, example in examples.items() if example.targets or not gold_heads]
        lengths = [len(examples[number].sentence.ids) for number in numbers]
        tokens = _TOKENS_IN_A_BATCH[self.network.device.type]
        for indices in batches_by_length(lengths, batch_size or tokens, tokens):
            batch = {numbers[index]: examples[numbers[index]] for index in indices}
            run = Inference(self.network, list(batch.values()), gold_heads, self.threshold)
            attitudes.update(zip(batch, run.attitudes(), strict=True))
        return attitudes

    def _tokenize(self, records: Sequence[Record]) -> list[Sentence]:
        texts = [record.text for record in records]
        return tokenize(self.subwords, texts, with_columns=self.config.finds_targets)

    def _input(self, record: Record, sentence: Sentence, task: Task, gold_heads: bool) -> Example:
        if len(sentence.ids) > self.max_tokens:
            raise Refused(
                f"sentence {record.id} has {len(sentence.ids):,} subword tokens, and this model "
                f"takes {self.max_tokens:,}. Split it."
            )
        head = self.heads.index(task.name) if self.config.sharing == "mtl" else 0
        targets = [Target(span) for span in given_targets(record)] if gold_heads else []
        return Example(sentence, head, coverage(self.config.head, task.projection), targets)

    def _gold_example(self, record: Record, task: Task) -> Example:
        example = self._input(record, self._tokenize([record])[0], task, gold_heads=False)
        example.targets = gold_targets(record, example.sentence, self.config.head, example.covers)
        return example

    def _prediction(
        self, record: Record, attitudes: Sequence[Attitude], task: Task, gold_heads: bool
    ) -> Record:
        covers, signs = coverage(self.config.head, task.projection), self.config.head == "polarity"
        return as_prediction(record, attitudes, covers, gold_heads=gold_heads, polarity_only=signs)

    def _study_scores(self, tasks: Sequence[Task], train: Sequence[Sequence[Record]]) -> None:
        """Count each corpus's scores for LDS, and start each head at its corpus's mean."""
        scores = {task.name: _scores(records) for task, records in zip(tasks, train, strict=True)}
        if self.config.lds != "none":
            roots = self.config.lds == "sqrt"
            self.bin_weights = {name: lds_weights(own, roots) for name, own in scores.items()}
        scores["shared"] = [score for own in scores.values() for score in own]
        heads: Any = self.network.labeller.heads.values()
        for name, head in zip(self.heads, heads, strict=True):
            torch.nn.init.constant_(head[-1].bias, fmean(scores[name] or [0.0]))


def _scores(records: Sequence[Record]) -> list[float]:
    scores = (score_of(a) for record in records for a in record.attitudes if not chain_of(a))
    return [score for score in scores if score is not None]


def _plain_tokenizer(tokenizer: Any) -> Any:
    """A copy that neither cuts nor pads, and reads `<s>` or `[SEP]` in a sentence as text."""
    plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    plain.no_truncation()
    plain.no_padding()
    plain.encode_special_tokens = True
    return plain
