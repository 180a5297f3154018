"""`Predictor`, a trained run of any family that is loaded and ready for sentences."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, tee
from pathlib import Path
from typing import Any

import torch

from fact_eval import (
    MAX_SENTENCE_CHARACTERS,
    FactError,
    PredictionNotes,
    Record,
    Source,
    as_prediction,
    displayed_records,
    items_of,
    notes_of,
    open_input,
    records_to_label,
    unknown_name,
    with_notes,
)
from fact_train.harness.calibration import calibrated
from fact_train.harness.family import Family, PredictOptions, Refused, Task, accepted, family_type
from fact_train.harness.run import Run, is_finished
from fact_train.modeling.device import explaining_memory, pick_device, pick_dtype, tune_cpu_memory
from fact_train.modeling.int8 import has_fast_int8, quantize_layers
from fact_train.prediction.attribution import ShownSentence, with_attitudes
from fact_train.prediction.settings import Decoding, PredictionSettings
from fact_train.speakers import SentenceInDocument, in_documents
from factbank_db import sentence_spans

logger = logging.getLogger(__name__)

# A family sorts this many sentences by length to batch them. It also bounds the memory in use.
WINDOW = 2048


@dataclass(frozen=True)
class Predictor:
    """Says who presents which event as how factual. Make one with `Predictor.load`.

    A pickle of it holds the run's path and the settings, so the run must be there to unpickle it.
    On another machine, a bundled run or one from the hub is found again by its name.
    """

    run: Run
    family: Family
    device: str = "auto"
    precision: str = "auto"

    @classmethod
    def load(cls, run: str | Path, *, device: str = "auto", precision: str = "auto") -> "Predictor":
        """Load a run folder, `en` or `hf://USER/REPO`. `precision` is auto, bf16, fp32 or int8."""
        PredictionSettings(device=device, precision=precision)  # This checks both.
        opened = Run.open(run)
        place = pick_device("cpu" if precision == "int8" else device)
        tune_cpu_memory()
        family = family_type(opened.family).load(opened.model, opened.config, opened.tasks)
        dtype = pick_dtype(precision, place)
        # A compact run's weights are 8-bit already, so it uses int8 on a CPU without bf16.
        lacks_bf16 = place.type == "cpu" and dtype == torch.float32
        suits_int8 = opened.is_compact and lacks_bf16 and has_fast_int8()
        if precision == "int8" or (precision == "auto" and suits_int8):
            quantize_layers(family.network)
        with explaining_memory("Use --device cpu."):
            family.network.to(place, dtype).eval()
        return cls(opened, family, device, precision)

    def predict(
        self,
        sentences: Iterable[str | Record] | Source,
        *,
        gold_heads: bool = False,
        decoding: Decoding | None = None,
        task: str | None = None,
        min_confidence: float = 0.0,
        batch_size: int | None = None,
    ) -> list[Record]:
        """Return a record for each sentence, in order. Raise `Refused` for one past the limits.

        `sentences` are strings, records, a `Path`, or dicts or a table with a column `text`.
        With `gold_heads` the model labels the targets that the records list. `task` names one
        of the run's tasks in place of its first, and `all` joins those of the first corpus.
        """
        settings = PredictionSettings(
            gold_heads=gold_heads,
            decoding=decoding,
            task=task,
            min_confidence=min_confidence,
            batch_size=batch_size,
        )
        records = _as_records(sentences)
        if records:
            self.check_targets(settings, any(record.attitudes for record in records))
        predictions = list(self.stream(records, settings))
        for prediction in predictions:
            refusal = notes_of(prediction).refusal
            if refusal:
                raise Refused(refusal)
        return displayed_records(predictions)

    def check_targets(self, settings: PredictionSettings, has_targets: bool) -> None:
        """Raise FactError if the input lists no target, and the model would so report nothing."""
        settings.check_gold_heads(has_targets)
        if self.family.needs_gold_heads and not has_targets:
            raise FactError(
                f"{self.run.path}: This run only labels given targets, and the input lists none. "
                "Give records, jiant or CoNLL, or use a generative run, a tagger or a pair head "
                "that was trained on a corpus with every target labelled."
            )

    def stream(self, records: Iterable[Record], settings: PredictionSettings) -> Iterator[Record]:
        """Yield each record's prediction, in order and in bounded memory.

        For a sentence that the model refuses, yield its input record with the note `refusal`.
        Consecutive records with the same `document` share their speakers.
        """
        return self.stream_in_documents(in_documents(records), settings)

    def stream_in_documents(
        self, sentences: Iterable[SentenceInDocument], settings: PredictionSettings
    ) -> Iterator[Record]:
        """Do as `stream` does, for sentences that may be only a part of their documents."""
        for_model, for_speakers = tee(sentences)
        predictions = self._label((sentence.record for sentence in for_model), settings)
        for prediction, sentence in zip(predictions, for_speakers, strict=True):
            yield prediction if notes_of(prediction).refusal else sentence.describe(prediction)

    def _label(self, records: Iterable[Record], settings: PredictionSettings) -> Iterator[Record]:
        tasks = self._tasks(settings.task)
        gold_heads = settings.gold_heads or self.family.needs_gold_heads
        options = PredictOptions(gold_heads, settings.decoding, settings.batch_size)
        remaining = iter(records)
        while window := [ShownSentence(record) for record in islice(remaining, WINDOW)]:
            shown = [sentence.record for sentence in window]
            by_task = [self._ask_model(shown, task, options) for task in tasks]
            for sentence, *results in zip(window, *by_task, strict=True):
                try:
                    prediction = _join_tasks(sentence.record, accepted(results))
                except Refused as refusal:
                    yield with_notes(sentence.original, PredictionNotes(refusal=str(refusal)))
                    continue
                prediction = _drop_unsure(sentence.restore(prediction), settings.min_confidence)
                if self.run.trained_on(prediction.text):
                    prediction = with_notes(prediction, PredictionNotes(trained_on=True))
                yield prediction

    def _ask_model(
        self, records: Sequence[Record], task: Task, options: PredictOptions
    ) -> Iterator[Record | Refused]:
        """Yield the family's calibrated result for each record. It sees no text over the limit."""
        fitting = [record for record in records if len(record.text) <= MAX_SENTENCE_CHARACTERS]
        with torch.inference_mode(), explaining_memory("Lower --batch-size."):
            results = iter(self.family.predict(fitting, task, options))
        for record in records:
            if len(record.text) > MAX_SENTENCE_CHARACTERS:
                limit = f"{MAX_SENTENCE_CHARACTERS:,} characters"
                yield Refused(f"Sentence {record.id} is over the limit of {limit}. Split it.")
            elif isinstance(result := next(results), Refused):
                yield result
            else:
                yield calibrated(result, task.name, self.run.calibrations)

    def _tasks(self, name: str | None) -> list[Task]:
        """Return the tasks that the setting `task` names."""
        tasks = self.run.tasks
        if name is None:
            return tasks[:1]
        if name == "all":
            if not self.run.joinable_tasks:
                raise FactError(
                    "`--task all` needs a run that learnt both source-target and an author "
                    "projection. Leave the option out."
                )
            return self.run.joinable_tasks
        for task in tasks:
            if name in (task.name, task.corpus, task.projection):
                return [task]
        names = [task.name for task in tasks]
        raise unknown_name("task", name, [*names, "all"] if self.run.joinable_tasks else names)

    def __reduce__(self) -> tuple[Callable[..., "Predictor"], tuple[Any, ...]]:
        # A user may have changed a number of the family, such as a span model's `threshold`.
        attributes = vars(self.family).items()
        numbers = {name: value for name, value in attributes if isinstance(value, int | float)}
        path, name = self.run.path.resolve(), self.run.published_name
        return _unpickle, (path, self.device, self.precision, numbers, name)


def _unpickle(
    path: Path, device: str, precision: str, numbers: dict[str, float], name: str | None
) -> Predictor:
    run = name if name and not is_finished(path) else path
    predictor = Predictor.load(run, device=device, precision=precision)
    vars(predictor.family).update(numbers)
    return replace(predictor, run=replace(predictor.run, published_name=name))


def _as_records(sentences: Iterable[str | Record] | Source) -> list[Record]:
    """Return what a caller gave to `predict` as records. A string's id is its number from 1."""
    if isinstance(sentences, Path):
        return _records_in_file(sentences)
    items = list(items_of(sentences))
    if items and isinstance(items[0], Mapping):
        records = list(records_to_label(items))
    else:
        records = [_as_record(item, number) for number, item in enumerate(items, 1)]
    if not all(isinstance(item, Record) for item in items):
        _warn_of_several_sentences(records)
    return records


def _records_in_file(path: Path) -> list[Record]:
    opened = None if path.is_dir() else open_input(path)
    if opened is None or opened.kind == "strings":
        raise FactError(
            f'{path}: This holds neither records nor a table with a column "text". To label a '
            "text file or a folder, use fact_train.prediction.Job."
        )
    return list(records_to_label(opened))


def _as_record(sentence: object, number: int) -> Record:
    if isinstance(sentence, Record):
        return sentence
    if isinstance(sentence, str):
        return Record(str(number), str(sentence))
    raise FactError(
        f"Sentence {number} is a {type(sentence).__name__}. "
        'Pass strings, records, or a table with a column "text".'
    )


def _warn_of_several_sentences(records: Sequence[Record]) -> None:
    """Name the first text that should have been split. One with gold is taken as it stands."""
    crowded = [
        number
        for number, record in enumerate(records, 1)
        if not record.attitudes and len(sentence_spans(record.text)) > 1
    ]
    if crowded:
        logger.warning(
            "Text %d seems to hold several sentences (%d of the texts do), but is labelled as "
            "one. To split documents, use fact_train.prediction.Job or the spaCy component.",
            crowded[0],
            len(crowded),
        )


def _join_tasks(shown: Record, records: Sequence[Record]) -> Record:
    """Return one prediction from those of the author's and the sources' tasks for one sentence."""
    if len(records) == 1:
        return records[0]
    notes = [notes_of(record) for record in records]
    joined_notes = PredictionNotes(
        gold_heads=notes[0].gold_heads,
        truncated=any(each.truncated for each in notes),
        malformed=tuple(fragment for each in notes for fragment in each.malformed),
    )
    attitudes = [attitude for record in records for attitude in record.attitudes]
    return as_prediction(shown, attitudes, "chains", joined_notes)


def _drop_unsure(record: Record, min_confidence: float) -> Record:
    """Return `record` without the attitudes whose confidence is below `min_confidence`."""
    if min_confidence == 0:
        return record
    if any(attitude.confidence is None for attitude in record.attitudes):
        raise FactError(
            "These predictions have no confidence, as free decoding and regression give none. "
            "Leave out --min-confidence."
        )
    kept = [each for each in record.attitudes if (each.confidence or 0) >= min_confidence]
    return with_attitudes(record, kept)
