"""`Predictor`: a trained run of any family, ready for sentences."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import torch

from fact_eval import MAX_SENTENCE_CHARACTERS, FactError, Record, unknown_name
from fact_train.harness.family import (
    Family,
    PredictOptions,
    Refused,
    Task,
    accepted,
    as_prediction,
    family_type,
)
from fact_train.harness.run import Run
from fact_train.modeling.device import explaining_memory, pick_device, pick_dtype, tune_cpu_memory
from fact_train.modeling.layers import quantize_layers

# Sentences are sorted by length within a window, which also bounds the memory in use.
WINDOW = 2048
PRECISIONS = ("auto", "bf16", "fp32", "int8")

Decoding = Literal["grounded", "free"]


@dataclass(frozen=True)
class Predictor:
    """Says who presents which event as how factual. Make one with `Predictor.load`."""

    run: Run
    family: Family

    @classmethod
    def load(cls, run: str | Path, *, device: str = "auto", precision: str = "auto") -> "Predictor":
        """Load a run folder. `precision` is auto, bf16, fp32, or int8 on the CPU."""
        if precision not in PRECISIONS:
            raise unknown_name("precision", precision, PRECISIONS)
        if precision == "int8" and device == "cuda":
            raise FactError("int8 runs on the CPU only. Leave out --device, or use bf16.")
        opened, place = Run.open(run), pick_device("cpu" if precision == "int8" else device)
        tune_cpu_memory()
        family = family_type(opened.family).load(opened.model, opened.config, opened.tasks)
        if precision == "int8":
            quantize_layers(family.network)
        with explaining_memory("Use --device cpu."):
            family.network.to(place, pick_dtype(precision, place)).eval()
        return cls(opened, family)

    def predict(
        self,
        sentences: Iterable[str | Record] | str,
        *,
        gold_heads: bool = False,
        decoding: Decoding | None = None,
        task: str | None = None,
        batch_size: int | None = None,
    ) -> list[Record]:
        """One record for each sentence, in order. A sentence past the limits raises `Refused`.

        With `gold_heads` the model labels the targets that the records list. `task` names one
        of the run's tasks in place of its first; `all` joins those of the first corpus.
        """
        inputs = [sentences] if isinstance(sentences, str) else list(sentences)
        if inputs and not any(isinstance(s, Record) and s.attitudes for s in inputs):
            self.check_finds_targets()
        records = (Record(str(n), s) if isinstance(s, str) else s for n, s in enumerate(inputs, 1))
        return accepted(
            self.stream(records, PredictOptions(gold_heads, decoding, batch_size), task)
        )

    def check_finds_targets(self) -> None:
        """Refuse plain text for a model that finds no targets, and so would report nothing."""
        if self.family.needs_gold_heads:
            raise FactError(
                f"{self.run.path} only labels given targets, and the input lists none. Give "
                "records, jiant or CoNLL, or use a generative run, a tagger or a pair head that "
                "was trained on a corpus with every target labelled."
            )

    def stream(
        self, records: Iterable[Record], options: PredictOptions, task: str | None = None
    ) -> Iterator[Record | Refused]:
        """Each record's prediction or the reason for its refusal, in order, in bounded memory."""
        tasks = self._tasks(task)
        if self.family.needs_gold_heads:
            options = PredictOptions(True, options.decoding, options.batch_size)
        remaining = iter(records)
        while window := list(islice(remaining, WINDOW)):
            by_task = [self._predict_window(window, each, options) for each in tasks]
            yield from map(_joined, zip(*by_task, strict=True))

    def _predict_window(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> list[Record | Refused]:
        fitting = [record for record in records if len(record.text) <= MAX_SENTENCE_CHARACTERS]
        with torch.inference_mode(), explaining_memory("Lower --batch-size."):
            results = iter(self.family.predict(fitting, task, options))
        return [
            next(results)
            if len(record.text) <= MAX_SENTENCE_CHARACTERS
            else Refused(f"sentence {record.id} is over {MAX_SENTENCE_CHARACTERS:,} characters")
            for record in records
        ]

    def _tasks(self, name: str | None) -> list[Task]:
        tasks = self.run.tasks
        if name is None:
            return tasks[:1]
        if name == "all":
            if not self.run.joinable_tasks:
                raise FactError("--task all needs a run of source-target and an author projection")
            return self.run.joinable_tasks
        for task in tasks:
            if name in (task.name, task.corpus, task.projection):
                return [task]
        raise unknown_name("task", name, [*(task.name for task in tasks), "all"])


def _joined(results: Sequence[Record | Refused]) -> Record | Refused:
    """The author's and the sources' predictions for one sentence, as chains of one level."""
    records = [result for result in results if isinstance(result, Record)]
    if len(results) == 1 or len(records) < len(results):
        return next((result for result in results if isinstance(result, Refused)), results[0])
    return as_prediction(
        records[0],
        [attitude for record in records for attitude in record.attitudes],
        "chains",
        gold_heads=records[0].extra.get("gold_heads"),
        truncated=any(record.extra.get("truncated") for record in records),
        malformed=[part for record in records for part in record.extra.get("malformed", ())],
    )
