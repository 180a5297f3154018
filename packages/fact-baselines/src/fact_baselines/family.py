"""The span models, as a family that fact-train can train and run.

Read this file first. To train, fact-train calls `build`, then `encode` for each record
(sentences.py, examples.py), then `collate` (batches.py) and `loss` (model/) for each batch, and
`save` at the end. To predict, it calls `load` and then `predict` (inference.py).

With several corpora, `--sharing mtl` gives each a head of its own, and `shared` gives all one.
"""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import torch
from torch import Tensor

from fact_baselines import storage
from fact_baselines.batches import BatchBuilder
from fact_baselines.config import SpanConfig, check_settings
from fact_baselines.examples import (
    SpanExample,
    TargetTree,
    given_targets,
    gold_targets,
    predicted_projection,
    word_tags,
)
from fact_baselines.inference import BatchPredictor, PunctuationMentions, best_attitudes
from fact_baselines.model.encoder import SpanEncoder
from fact_baselines.model.network import SpanNetwork
from fact_baselines.sentences import TokenizedSentence, tokenize
from fact_baselines.smoothing import lds_weights, score_bin
from fact_baselines.teacher import Teacher
from fact_eval import (
    Attitude,
    FactError,
    PredictionNotes,
    Record,
    as_prediction,
    chain_of,
    coverage_of,
    score_of,
)
from fact_train import (
    Batch,
    PredictOptions,
    Refused,
    Run,
    Task,
    batches_by_length,
    load_tokenizer,
    plain_tokenizer,
    predict_batches,
)

# A GPU needs large batches to be busy. A CPU is quickest while a batch fits in its cache.
_TOKENS_IN_A_BATCH = {"cpu": 512, "mps": 8192, "cuda": 32_768}
# `pair` is not listed, because the figure that suits it depends on the projection.
_MONITORED_FIGURES = {
    "regression": "pearson-mae",
    "classifier": "macro-f1",
    "polarity": "polarity",
    "tagger": "author",
}
_SHARED_HEAD = "shared"


class SpanFamily:
    """An encoder with one kind of head, for one corpus or several."""

    # The projections of attention, as BERT, DeBERTa, DistilBERT and ModernBERT name them.
    lora_targets = r"encoder\..*\.(query|value|query_proj|value_proj|q_lin|v_lin|q|v|Wqkv)"

    def __init__(
        self, encoder: SpanEncoder, tokenizer: Any, config: SpanConfig, tasks: Sequence[Task]
    ) -> None:
        self.config = config
        #: The threshold plays no part in training, so it may be changed on a loaded model.
        self.threshold = config.threshold
        self.tokenizer = tokenizer
        self.plain_tokenizer = plain_tokenizer(tokenizer)
        self.max_tokens = encoder.token_limit(config.max_tokens)
        if config.sharing == "mtl":
            self.head_names = list(dict.fromkeys(task.name for task in tasks))
        else:
            self.head_names = [_SHARED_HEAD]
        self.network = SpanNetwork(encoder, config, self.head_names)
        self.needs_gold_heads = not self._finds_targets_for(tasks[0])
        self.punctuation = PunctuationMentions()
        #: With `--lds`, the weight of each bin of scores, by the task's name.
        self.bin_weights: dict[str, list[float]] = {}
        self.teacher: Teacher | None = None

    @classmethod
    def build(
        cls, config: SpanConfig, tasks: Sequence[Task], train: Sequence[Sequence[Record]]
    ) -> Self:
        """Return a model to train, from pretrained weights or from the run `config.init`."""
        check_settings(config, tasks)
        parent = Run.open(config.init).model if config.init else None
        if parent is None:
            encoder = SpanEncoder.from_pretrained(config.model)
        else:
            encoder = storage.load_encoder_for_training(parent)
        family = cls(encoder, load_tokenizer(parent or config.model), config, tasks)
        if config.head == "regression":
            family._prepare_regression(tasks, train)
        if parent is not None:
            storage.load_heads(family.network, parent, require_all=False)
            family.punctuation = storage.load_punctuation(parent)
        family.punctuation = family.punctuation.extended_by(chain.from_iterable(train))
        if config.teacher:
            family.teacher = Teacher(config, tasks, list(chain.from_iterable(train)))
            family.teacher.prepare_student(family.network)
        encoder.prepare_training(config.checkpointing, bool(config.cuda_graph))
        family.network.set_learning_rates()
        return family

    @classmethod
    def load(cls, folder: Path, config: SpanConfig, tasks: Sequence[Task]) -> Self:
        """Return the model that `save` wrote into `folder`, ready to predict."""
        encoder, tokenizer = storage.load_for_prediction(folder)
        family = cls(encoder, tokenizer, config, tasks)
        storage.load_heads(family.network, folder, require_all=True)
        family.punctuation = storage.load_punctuation(folder)
        return family

    @property
    def fits_cuda_graph(self) -> bool:
        """Whether a CUDA graph can hold the training step."""
        return self.network.encoder.is_packed

    def save(self, folder: Path) -> None:
        """Write all that `load` needs into `folder`."""
        storage.save_model(self.network, self.tokenizer, self.punctuation, folder)

    def monitor(self, task: Task) -> str | None:
        """Return the dev figure that chooses the best epoch, or None to leave it to fact-train."""
        return _MONITORED_FIGURES.get(self.config.head)

    def encode(self, record: Record, task: Task) -> SpanExample | None:
        """Return the training example for a gold record, or None if it would teach nothing."""
        example = self._gold_example(record, task)
        teaches_tags = self.config.finds_targets and record.exhaustive
        if not example.targets and not teaches_tags:
            return None
        if self.config.finds_targets:
            example.tags = word_tags(example, record.exhaustive)
        if task.name in self.bin_weights:
            for target in example.targets:
                target.weight = self.bin_weights[task.name][score_bin(target.score or 0.0)]
        return example

    def ceiling(self, record: Record, task: Task) -> Record:
        """Return what a perfect model with this kind of head would predict for a gold record."""
        gold_heads = not self._finds_targets_for(task)
        example = self._gold_example(record, task)
        attitudes = best_attitudes(example, self.config.head, gold_heads, self.punctuation)
        return self._prediction(record, attitudes, task, gold_heads)

    def collate(self, examples: Sequence[SpanExample], fixed_shapes: bool) -> Batch:
        """Return the tensors of a batch of training examples."""
        encoder = self.network.encoder
        grid = encoder.lay_out([len(example.sentence.ids) for example in examples], fixed_shapes)
        builder = BatchBuilder(examples, grid, fixed_shapes)
        batch = builder.encoder_input(encoder.padding_id) | builder.targets()
        batch |= builder.gold_scores() | builder.gold_sources()
        if self.config.finds_targets:
            batch |= builder.words() | builder.gold_tags()
        if self.config.head == "pair":
            batch |= builder.gold_links()
        if self.teacher:
            batch |= self.teacher.collate(examples, batch)
        return batch

    def loss(self, batch: Batch) -> Tensor:
        """Return the mean loss over the batch's targets."""
        if self.teacher:
            return self.teacher.loss(self.network, batch)
        loss: Tensor = self.network(batch)
        return loss

    def predict(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> list[Record | Refused]:
        """Return each record's prediction, or the reason why it was refused, in order."""
        gold_heads = options.gold_heads or not self.config.finds_targets
        if not gold_heads and not self._finds_targets_for(task):
            raise FactError(
                f"{task.name}: This data labels only some targets, so its head did not learn to "
                "find them. Give records that list their targets, and add --gold-heads."
            )
        results: dict[int, Record | Refused] = {}
        examples: dict[int, SpanExample] = {}
        for number, sentence in enumerate(self._tokenize(records)):
            record = records[number]
            try:
                example = self._example_without_targets(record, sentence, task)
                if gold_heads:
                    example.targets = [TargetTree(span) for span in given_targets(record)]
                examples[number] = example
            except Refused as refusal:
                results[number] = refusal
        attitudes = self._predict_in_batches(examples, gold_heads, options.batch_size)
        for number in examples:
            results[number] = self._prediction(records[number], attitudes[number], task, gold_heads)
        return [results[number] for number in range(len(records))]

    def _predict_in_batches(
        self, examples: dict[int, SpanExample], gold_heads: bool, batch_size: int | None
    ) -> dict[int, list[Attitude]]:
        """Return the attitudes of each example, under the number that it has in `examples`."""
        attitudes: dict[int, list[Attitude]] = {number: [] for number in examples}
        # On gold heads, a sentence that lists no target does not need the network.
        numbers = [number for number in examples if examples[number].targets or not gold_heads]
        lengths = [len(examples[number].sentence.ids) for number in numbers]
        max_tokens = _TOKENS_IN_A_BATCH[self.network.device.type]

        def predict_batch(places: Sequence[int]) -> dict[int, list[Attitude]]:
            batch = {numbers[place]: examples[numbers[place]] for place in places}
            chosen = list(batch.values())
            predictor = BatchPredictor(self.network, chosen, self.threshold, self.punctuation)
            return dict(zip(batch, predictor.predict(gold_heads), strict=True))

        batches = batches_by_length(lengths, batch_size or max_tokens, max_tokens)
        for found in predict_batches(self.network, predict_batch, batches):
            attitudes |= found
        return attitudes

    def _finds_targets_for(self, task: Task) -> bool:
        """Return whether the model learns from `task` which words are targets."""
        return self.config.finds_targets and task.exhaustive

    def _tokenize(self, records: Sequence[Record]) -> list[TokenizedSentence]:
        texts = [record.text for record in records]
        return tokenize(self.plain_tokenizer, texts, with_columns=self.config.finds_targets)

    def _example_without_targets(
        self, record: Record, sentence: TokenizedSentence, task: Task
    ) -> SpanExample:
        """Return an example that has no targets yet. Raise Refused if the sentence is too long."""
        if len(sentence.ids) > self.max_tokens:
            raise Refused(
                f"Sentence {record.id} has {len(sentence.ids):,} subword tokens, and this model "
                f"takes at most {self.max_tokens:,}. Split the sentence."
            )
        head_number = self.head_names.index(task.name) if self.config.sharing == "mtl" else 0
        projection = predicted_projection(self.config.head, task.projection)
        return SpanExample(sentence, head_number, coverage_of(projection))

    def _gold_example(self, record: Record, task: Task) -> SpanExample:
        [sentence] = self._tokenize([record])
        example = self._example_without_targets(record, sentence, task)
        example.targets = gold_targets(record, sentence, self.config.head, example.coverage)
        return example

    def _prediction(
        self, record: Record, attitudes: Sequence[Attitude], task: Task, gold_heads: bool
    ) -> Record:
        projection = predicted_projection(self.config.head, task.projection)
        notes = PredictionNotes(gold_heads=gold_heads, polarity_only=self.config.head == "polarity")
        return as_prediction(record, attitudes, projection, notes)

    def _prepare_regression(self, tasks: Sequence[Task], train: Sequence[Sequence[Record]]) -> None:
        """Count each corpus's scores for `--lds`, and start each head at its mean score."""
        scores = {
            task.name: _author_scores(records) for task, records in zip(tasks, train, strict=True)
        }
        if self.config.lds != "none":
            square_root = self.config.lds == "sqrt"
            self.bin_weights = {name: lds_weights(scores[name], square_root) for name in scores}
        scores[_SHARED_HEAD] = list(chain.from_iterable(scores.values()))
        heads: Any = self.network.labeller.heads.values()
        for name, head in zip(self.head_names, heads, strict=True):
            output_layer = head[-1]
            torch.nn.init.constant_(output_layer.bias, fmean(scores[name] or [0.0]))


def _author_scores(records: Sequence[Record]) -> list[float]:
    scores = []
    for record in records:
        for attitude in record.attitudes:
            score = score_of(attitude)
            if score is not None and not chain_of(attitude):
                scores.append(score)
    return scores
