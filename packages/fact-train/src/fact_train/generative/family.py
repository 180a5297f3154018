"""The generative family: a T5 model that writes a sentence's attitudes as text.

This is what the harness calls, to train and to predict. `prompts.py` turns text into token ids,
`t5.py` is the network's forward pass, and `search.py` chooses the tokens of the outputs, through
the network's passes in `passes.py`.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace
from torch import Tensor
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from fact_eval import (
    FactError,
    Mention,
    PredictionNotes,
    Record,
    as_prediction,
    coverage_of,
    normalize_attitudes,
    place,
    position,
)
from fact_train.generative.config import GenerativeConfig
from fact_train.generative.prompts import T5Vocabulary, TaskPrompt, make_prompts
from fact_train.generative.search import OutputSearch, free_search, grounded_search, run_searches
from fact_train.generative.t5 import IGNORED, T5, set_relative_rates
from fact_train.harness.family import PredictOptions, Refused, Task
from fact_train.harness.run import Run
from fact_train.modeling.layers import pack
from fact_train.modeling.pretrained import load_pretrained, load_tokenizer, load_weights

PROMPTS_FILE = "prompts.json"


@dataclass(frozen=True)
class TextExample:
    """One training sentence, as token ids."""

    inputs: list[int]
    #: What the decoder is fed: its start token, and then the output.
    outputs: list[int]
    #: What the decoder should write at each place, or `IGNORED`.
    labels: list[int]


class GenerativeFamily:
    """Trains and runs a T5 model. `fact_train.harness.family.Family` describes each method."""

    lora_targets = r".*\.(q|k|v|o|wi|wi_0|wi_1|wo)"

    def __init__(
        self,
        weights: str | Path,
        config: GenerativeConfig,
        tasks: Sequence[Task],
        prompts: dict[str, TaskPrompt],
        **options: Any,
    ) -> None:
        kind = load_pretrained(AutoConfig.from_pretrained, weights).model_type
        if kind not in ("t5", "mt5"):
            raise FactError(
                f"{weights}: This is a {kind} model, and fact-train needs T5, Flan-T5 or mT5. "
                "Choose one of those, or train an encoder with fact-baselines."
            )
        self.config = config
        self.prompts = prompts
        self.needs_gold_heads = not any(
            self._teaches_targets(task, task.exhaustive) for task in tasks
        )
        self.vocabulary = T5Vocabulary(load_tokenizer(weights))
        self.network = load_weights(AutoModelForSeq2SeqLM.from_pretrained, weights, **options)
        self.t5 = T5(self.network, config.checkpointing)
        self.start: int = self.network.config.decoder_start_token_id

    @classmethod
    def build(
        cls, config: GenerativeConfig, tasks: Sequence[Task], train: Sequence[Sequence[Record]]
    ) -> Self:
        weights = Run.open(config.init).model if config.init else config.model
        options = {"use_safetensors": True} if config.init else {}  # A run is never unpickled.
        family = cls(weights, config, tasks, make_prompts(config, tasks, train), **options)
        if config.rates == "relative":
            set_relative_rates(family.network)
        return family

    @classmethod
    def load(cls, folder: Path, config: GenerativeConfig, tasks: Sequence[Task]) -> Self:
        path = folder / PROMPTS_FILE
        try:
            prompts = msgspec.json.decode(path.read_bytes(), type=dict[str, TaskPrompt])
        except msgspec.DecodeError as error:
            raise FactError(
                f"{path}: The file is damaged ({error}). Copy the run again."
            ) from error
        return cls(folder, config, tasks, prompts, use_safetensors=True)

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        if self.network.lm_head.weight is not self.network.shared.weight:
            # transformers 5 calls every T5 tied. Version 4 would believe that, and replace the
            # output layer with the embeddings.
            untied = copy.deepcopy(self.network.config)
            untied.tie_word_embeddings = False
            untied.save_pretrained(folder)
        self.vocabulary.tokenizer.save_pretrained(folder)
        (folder / PROMPTS_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self.prompts)))

    def monitor(self, task: Task) -> str | None:
        return None

    def encode(self, record: Record, task: Task) -> TextExample | None:
        prompt = self.prompts[task.name]
        teaches_targets = self._teaches_targets(task, record.exhaustive)
        if not teaches_targets and not record.attitudes:
            return None
        outputs = [self.start]
        labels: list[int] = []
        for piece in prompt.output_format.pieces(record, self.vocabulary.encode_piece):
            ids = self.vocabulary.encode_piece(piece.text)
            outputs += ids
            labels += ids if teaches_targets or piece.is_label else [IGNORED] * len(ids)
        labels.append(self.vocabulary.end if teaches_targets else IGNORED)
        self._check_length(outputs, "output", record)
        return TextExample(self._encode_input(record, prompt), outputs, labels)

    def ceiling(self, record: Record, task: Task) -> Record:
        output_format = self.prompts[task.name].output_format
        parsed = output_format.parse(output_format.write(record), record.text, task.projection)
        return as_prediction(record, parsed.attitudes, task.projection)

    def collate(self, examples: Sequence[TextExample], fixed_shapes: bool) -> dict[str, Tensor]:
        inputs, outputs = pack(
            [len(example.inputs) for example in examples],
            [len(example.outputs) for example in examples],
            fixed_shapes=fixed_shapes,
        )
        return {
            "inputs": inputs.fill([example.inputs for example in examples], 0),
            "input_segments": inputs.segments(),
            "decoder_inputs": outputs.fill([example.outputs for example in examples], 0),
            "output_segments": outputs.segments(),
            "labels": outputs.fill([example.labels for example in examples], IGNORED),
        }

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        return self.t5.loss(batch)

    def predict(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> list[Record | Refused]:
        results: dict[int, Record | Refused] = {}
        inputs: dict[int, list[int]] = {}
        for index, record in enumerate(records):
            try:
                inputs[index] = self._encode_input(record, self.prompts[task.name])
            except Refused as refusal:
                results[index] = refusal
        if self._decodes_freely(options):
            searches = [self._predict_freely(records[index], task) for index in inputs]
        else:
            searches = [
                self._predict_grounded(records[index], task, options.gold_heads) for index in inputs
            ]
        predicted = run_searches(self.t5, list(inputs.values()), searches, options.batch_size)
        results.update(zip(inputs, predicted, strict=True))
        return [results[index] for index in range(len(records))]

    def _teaches_targets(self, task: Task, exhaustive: bool) -> bool:
        """Return whether the loss covers the choice of targets, and not only their labels.

        Where only some targets are labelled, that choice would teach that the others are no events.
        """
        has_labels = coverage_of(task.projection).labels
        return exhaustive or self.config.protocol == "paper" or not has_labels

    def _encode_input(self, record: Record, prompt: TaskPrompt) -> list[int]:
        ids = self.vocabulary.encode_input(prompt.prefix, record.text)
        self._check_length(ids, "input", record)
        return ids

    def _check_length(self, ids: Sequence[int], side: str, record: Record) -> None:
        """Raise Refused if the input or output, as `side` names it, is over the token limit."""
        if len(ids) > self.config.max_tokens:
            raise Refused(
                f"The sentence {record.id} needs {len(ids):,} tokens of {side}, and the limit is "
                f"{self.config.max_tokens:,}. Split it, or train with a higher --max-tokens."
            )

    def _decodes_freely(self, options: PredictOptions) -> bool:
        if options.gold_heads:
            return False  # Only the grammar can hold the model to given targets.
        decoding = options.decoding or self.config.decoding
        if decoding == "auto":
            return self.config.protocol == "paper"
        return decoding == "free"

    def _predict_freely(self, record: Record, task: Task) -> OutputSearch[Record]:
        """Return the prediction made by generating any text, then parsing and normalizing it."""
        output_format = self.prompts[task.name].output_format
        ids = yield from free_search(self.start, self.vocabulary.end, self.config.max_tokens)
        output = self.vocabulary.text(ids)
        parsed = output_format.parse(output, record.text, task.projection, repair=True)
        rule = "nearest-word" if self.config.protocol == "paper" else "near-miss"
        attitudes = normalize_attitudes(parsed.attitudes, record.text, rule)
        notes = PredictionNotes(
            decoding="free", truncated=ids[-1] != self.vocabulary.end, malformed=parsed.malformed
        )
        predicted = as_prediction(record, attitudes, task.projection, notes)
        return replace(predicted, output=output, format=output_format.name)

    def _predict_grounded(
        self, record: Record, task: Task, gold_heads: bool
    ) -> OutputSearch[Record]:
        """Return the prediction made by writing only what the format's grammar allows."""
        prompt = self.prompts[task.name]
        targets = _given_targets(record, task, prompt) if gold_heads else None
        first = prompt.output_format.grammar(
            record.text, task.projection, prompt.shape, targets, self.vocabulary.encode_piece
        )
        found = yield from grounded_search(
            first, self.vocabulary, self.start, self.config.max_tokens
        )
        notes = PredictionNotes(gold_heads=gold_heads, truncated=found.truncated)
        predicted = as_prediction(record, found.attitudes, task.projection, notes)
        return replace(
            predicted, output=prompt.output_format.write(predicted), format=prompt.format
        )


def _given_targets(record: Record, task: Task, prompt: TaskPrompt) -> list[Mention]:
    """Return the targets to label, in sentence order, each as often as the output names it."""
    coverage = coverage_of(task.projection)
    # Without the author's labels, a target that only the author has a view of is left out.
    needs_source = coverage.labels and not coverage.author
    targets = [
        Mention(attitude.target.text, attitude.target.start, attitude.target.end)
        for attitude in place(record.attitudes, record.text)
        if attitude.source or not needs_source
    ]
    if not (coverage.sources and prompt.output_format.repeats_targets):
        targets = list(dict.fromkeys(targets))
    return sorted(targets, key=position)
