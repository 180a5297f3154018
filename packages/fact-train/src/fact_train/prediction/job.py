"""A prediction from files to records. Its steps are, in order:

1. `check_input` reads the whole input once, so that a fault shows before the model loads.
   `fact_train.documents` does the reading: it splits documents and pairs quotation marks.
2. `label_sentences` loads the run as a `Predictor`, and streams the sentences through it.
3. `Predictor.stream` shows each sentence to the run's model family. With `attribution`, it gives
   what a quotation says to its speaker. Then it drops the attitudes below `min_confidence`.
4. `fact_train.speakers` names the speakers from the whole document, and finds the phrases.
5. `iter_predictions` hands the records to Python, or `output.predict_files` writes them.
"""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, groupby, islice
from math import ceil
from typing import Never

from tqdm import tqdm

from fact_eval import Record, notes_of
from fact_train.documents import InputOptions, InputSentence, read_inputs
from fact_train.documents.files import find_inputs
from fact_train.harness.family import Refused
from fact_train.harness.run import Run
from fact_train.prediction.attribution import with_attitudes
from fact_train.prediction.settings import Job, check_gold_heads_are_listed
from fact_train.speakers import SentenceInDocument, in_documents

logger = logging.getLogger(__name__)

# A pipe can be read only once, so only this many of its sentences are checked in advance.
_SENTENCES_CHECKED_IN_PIPE = 2_000
_SECONDS_BETWEEN_LOG_LINES = 60


@dataclass
class SentenceCounts:
    """How many sentences a job has predicted and refused, and how many predictions have a note."""

    predicted: int = 0
    refused: int = 0
    truncated: int = 0
    quoted: int = 0
    trained_on: int = 0

    def add(self, record: Record) -> None:
        """Count a prediction or a refused sentence."""
        notes = notes_of(record)
        if notes.refusal:
            self.refused += 1
            return
        self.predicted += 1
        self.truncated += notes.truncated
        self.quoted += bool(notes.quoted)
        self.trained_on += notes.trained_on

    def __str__(self) -> str:
        counts = {
            "in quotations": self.quoted,
            "that the run was trained on": self.trained_on,
            "truncated": self.truncated,
            "refused": self.refused,
        }
        details = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        return f"Sentences: {self.predicted:,} predicted{details}."


@dataclass(frozen=True)
class CheckedInput:
    """The sentences of a job's shard, which are still to be read."""

    sentences: Iterator[SentenceInDocument]
    #: How many there are, or None if they come from a pipe.
    total: int | None
    has_targets: bool


def iter_predictions(job: Job, counts: SentenceCounts | None = None) -> Iterator[Record]:
    """Return the job's predictions, in order. The input is checked now, and the model loads later.

    Without `counts`, a sentence that the model refuses raises `Refused`. With `counts`, it is
    logged and counted there, and its record comes in its place, with the note `refusal`.
    """
    records = label_sentences(job, check_input(job), counts or SentenceCounts())
    return (_for_caller(record, raise_refusal=counts is None) for record in records)


def check_input(job: Job) -> CheckedInput:
    """Read the job's input through, and raise FactError for a fault in it or in the run."""
    Run.open(job.run)
    sentences = _read(job, warn=True)
    shard, shards = job.shard
    if any(file.is_pipe for file in find_inputs(job.inputs)):
        head = list(islice(sentences, _SENTENCES_CHECKED_IN_PIPE))
        count, has_targets = _count_and_find_targets(head)
        every_nth = islice(_in_documents(chain(head, sentences)), shard - 1, None, shards)
        checked = CheckedInput(every_nth, None, has_targets)
    else:
        count, has_targets = _count_and_find_targets(sentences)
        first, end = ceil(count * (shard - 1) / shards), ceil(count * shard / shards)
        share = islice(_in_documents(_read(job, warn=False)), first, end)
        checked = CheckedInput(share, end - first, has_targets)
    if count:
        check_gold_heads_are_listed(job, has_targets)
    return checked


def label_sentences(job: Job, checked: CheckedInput, counts: SentenceCounts) -> Iterator[Record]:
    """Yield a record for each remaining sentence, in order, and add it to `counts`.

    The record of a refused sentence has the note `refusal`.
    """
    first = next(checked.sentences, None)
    if first is None:
        return
    from fact_train.prediction.predictor import Predictor  # This imports torch, which is slow.

    predictor = Predictor.load(job.run, device=job.device, precision=job.precision)
    predictor.check_targets(job, checked.has_targets)
    with _progress_bar(checked.total, counts.predicted + counts.refused) as bar:
        for record in predictor.stream_in_documents(chain([first], checked.sentences), job):
            _warn_if_incomplete(record)
            counts.add(record)
            bar.update()
            yield record


def _read(job: Job, warn: bool) -> Iterator[InputSentence]:
    options = InputOptions(job.kind, job.text_column, job.quotations, job.spacy_model, warn)
    return read_inputs(job.inputs, options)


def _in_documents(sentences: Iterable[InputSentence]) -> Iterator[SentenceInDocument]:
    for stands_alone, group in groupby(sentences, lambda sentence: sentence.stands_alone):
        yield from in_documents((sentence.record for sentence in group), stands_alone)


def _count_and_find_targets(sentences: Iterable[InputSentence]) -> tuple[int, bool]:
    """Return how many sentences there are, and whether any of them lists a target."""
    count, has_targets = 0, False
    for sentence in sentences:
        count += 1
        if sentence.record.attitudes:
            has_targets = True
    return count, has_targets


def _warn_if_incomplete(record: Record) -> None:
    notes = notes_of(record)
    if notes.refusal:
        message = f"Refused: {notes.refusal}"
    elif notes.truncated:
        message = (
            f"Truncated: The output for sentence {record.id} hit the token limit, so its last "
            "attitudes may be missing."
        )
    else:
        return
    # In a terminal, the progress bar is taken away while the message is printed.
    with tqdm.external_write_mode(sys.stderr) if sys.stderr.isatty() else nullcontext():
        logger.warning("%s", message)


def _progress_bar(total: int | None, done: int) -> "tqdm[Never]":
    """Return a progress bar. In a log file it writes once a minute, and never for a short job."""
    seconds = 0 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        total=total,
        initial=done,
        unit=" sentences",
        smoothing=0,  # Results come in bursts, so only the overall rate means anything.
        leave=False,
        delay=seconds,
        mininterval=max(seconds, 0.1),
        disable=not logger.isEnabledFor(logging.INFO),
    )


def _for_caller(record: Record, raise_refusal: bool) -> Record:
    refusal = notes_of(record).refusal
    if not refusal:
        return record
    if raise_refusal:
        raise Refused(refusal)
    return with_attitudes(record, ())  # The input's gold must not pass for a prediction.
