"""The generative family: a T5 model that writes a sentence's attitudes as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace
from torch import Tensor
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from fact_eval import FactError, Mention, Record, normalize_attitudes, place, position
from fact_train.generative.config import GenerativeConfig
from fact_train.generative.decoder import decode
from fact_train.generative.prompts import Prompt, Vocabulary, make_prompts
from fact_train.generative.search import Grounded, Search, free_search, grounded_search
from fact_train.generative.t5 import IGNORED, T5, set_relative_rates
from fact_train.harness.family import PredictOptions, Refused, Task, as_prediction
from fact_train.harness.run import Run
from fact_train.modeling.packing import pack
from fact_train.modeling.pretrained import load_pretrained, load_tokenizer, load_weights

PROMPTS = "prompts.json"


@dataclass(frozen=True)
class Example:
    inputs: list[int]
    outputs: list[int]
    labels: list[int]


class GenerativeFamily:
    """See `fact_train.harness.family.Family`."""

    lora_targets = r".*\.(q|k|v|o|wi|wi_0|wi_1|wo)"

    def __init__(
        self,
        weights: str | Path,
        config: GenerativeConfig,
        tasks: Sequence[Task],
        prompts: dict[str, Prompt],
        **options: Any,
    ) -> None:
        kind = load_pretrained(AutoConfig.from_pretrained, weights).model_type
        if kind not in ("t5", "mt5"):
            raise FactError(
                f"{weights} is a {kind} model, and fact-train needs T5, Flan-T5 or mT5. "
                "Encoders train with fact-baselines."
            )
        self.config = config
        self.prompts = prompts
        self.needs_gold_heads = not any(self._teaches_targets(t, t.exhaustive) for t in tasks)
        self.vocabulary = Vocabulary(load_tokenizer(weights))
        self.network = load_weights(AutoModelForSeq2SeqLM.from_pretrained, weights, **options)
        self.t5 = T5(self.network, config.checkpointing)
        self.start: int = self.network.config.decoder_start_token_id

    @classmethod
    def build(
        cls, config: GenerativeConfig, tasks: Sequence[Task], train: Sequence[Sequence[Record]]
    ) -> Self:
        weights = Run.open(config.init).model if config.init else config.model
        family = cls(weights, config, tasks, make_prompts(config, tasks, train))
        if config.rates == "relative":
            set_relative_rates(family.network)
        return family

    @classmethod
    def load(cls, folder: Path, config: GenerativeConfig, tasks: Sequence[Task]) -> Self:
        try:
            prompts = msgspec.json.decode((folder / PROMPTS).read_bytes(), type=dict[str, Prompt])
        except msgspec.DecodeError as error:
            raise FactError(
                f"{folder / PROMPTS}: damaged ({error}). Copy the run again."
            ) from error
        return cls(folder, config, tasks, prompts, use_safetensors=True)

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.vocabulary.tokenizer.save_pretrained(folder)
        (folder / PROMPTS).write_bytes(msgspec.json.format(msgspec.json.encode(self.prompts)))

    def monitor(self, task: Task) -> str | None:
        return None

    def _within_limit(self, ids: list[int], side: str, record: Record) -> list[int]:
        if len(ids) > self.config.max_tokens:
            raise Refused(
                f"sentence {record.id} needs {len(ids):,} tokens of {side}, and the limit is "
                f"{self.config.max_tokens:,}. Split it, or train with a higher --max-tokens."
            )
        return ids

    def _inputs(self, record: Record, prompt: Prompt) -> list[int]:
        return self._within_limit(
            self.vocabulary.prompt(prompt.prefix, record.text), "input", record
        )

    def _teaches_targets(self, task: Task, exhaustive: bool) -> bool:
        """Where only some targets are labelled, the loss covers the labels and not their choice."""
        return exhaustive or self.config.protocol == "paper" or task.projection == "opinion"

    def encode(self, record: Record, task: Task) -> Example | None:
        prompt = self.prompts[task.name]
        whole = self._teaches_targets(task, record.exhaustive)
        if not (whole or record.attitudes):
            return None
        outputs: list[int] = []
        labels: list[int] = []
        for piece in prompt.writer.pieces(record, self.vocabulary.piece):
            ids = self.vocabulary.piece(piece.text)
            outputs += ids
            labels += ids if whole or piece.is_label else [IGNORED] * len(ids)
        labels.append(self.vocabulary.end if whole else IGNORED)
        outputs = self._within_limit([self.start, *outputs], "output", record)
        return Example(self._inputs(record, prompt), outputs, labels)

    def ceiling(self, record: Record, task: Task) -> Record:
        writer = self.prompts[task.name].writer
        parsed = writer.parse(writer.write(record), record.text, task.projection)
        return as_prediction(record, parsed.attitudes, task.projection)

    def collate(self, examples: Sequence[Example], fixed_shapes: bool) -> dict[str, Tensor]:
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
                inputs[index] = self._inputs(record, self.prompts[task.name])
            except Refused as refusal:
                results[index] = refusal
        search = self._free if self._is_free(options) else self._grounded
        searches = [search(records[index], task, options.gold_heads) for index in inputs]
        rows = options.batch_size or (1024 if self.network.device.type == "cuda" else 384)
        predicted = decode(self.t5, list(inputs.values()), searches, rows)
        results.update(zip(inputs, predicted, strict=True))
        return [results[index] for index in range(len(records))]

    def _is_free(self, options: PredictOptions) -> bool:
        if options.gold_heads:
            if options.decoding == "free":
                raise FactError("--gold-heads needs grounded decoding, to hold the model to them")
            return False
        decoding = options.decoding or self.config.decoding
        return decoding == "free" or (decoding == "auto" and self.config.protocol == "paper")

    def _free(self, record: Record, task: Task, gold_heads: bool) -> Search[Record]:
        writer = self.prompts[task.name].writer
        ids = yield from free_search(self.start, self.vocabulary.end, self.config.max_tokens)
        output = self.vocabulary.text(ids)
        parsed = writer.parse(output, record.text, task.projection, repair=True)
        attitudes = normalize_attitudes(parsed.attitudes, record.text)
        cut = ids[-1] != self.vocabulary.end
        predicted = as_prediction(
            record,
            attitudes,
            task.projection,
            decoding="free",
            truncated=cut,
            malformed=list(parsed.malformed),
        )
        return replace(predicted, output=output, format=writer.name)

    def _grounded(self, record: Record, task: Task, gold_heads: bool) -> Search[Record]:
        prompt = self.prompts[task.name]
        targets = _given_targets(record, task, prompt) if gold_heads else None
        first = prompt.writer.grammar(
            record.text, task.projection, prompt.shape, targets, self.vocabulary.piece
        )
        found: Grounded = yield from grounded_search(
            first, self.vocabulary, self.start, self.config.max_tokens
        )
        predicted = as_prediction(
            record,
            found.attitudes,
            task.projection,
            gold_heads=gold_heads,
            truncated=not found.complete,
        )
        return replace(predicted, output=prompt.writer.write(predicted), format=prompt.format)


def _given_targets(record: Record, task: Task, prompt: Prompt) -> list[Mention]:
    """The targets to label: each once, or once for each source where items name their source."""
    attitudes = place(record.attitudes, record.text)
    by_source = task.projection in ("source-target", "opinion")
    targets = [
        Mention(a.target.text, a.target.start, a.target.end)
        for a in attitudes
        if a.source or task.projection != "source-target"
    ]
    once = not by_source or prompt.format == "chain"
    return sorted(dict.fromkeys(targets) if once else targets, key=position)
