"""A prediction from files to records. Its steps are, in order:

1. `check_input` reads the whole input once, so that a fault shows before the model loads.
   `fact_train.documents` does the reading: it splits documents and pairs quotation marks.
2. `label_sentences` loads the run as a `Predictor`, and streams the sentences through it.
3. `Predictor.stream` shows each sentence to the run's model family. With `attribution`, it gives
   what a quotation says to its speaker. Then it drops the attitudes below `min_confidence`.
4. `fact_train.speakers` names the speakers from the whole document, and finds the phrases.
5. `iter_predictions` hands the records to Python, or `predict_files` writes them.
"""

import hashlib
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from itertools import chain, groupby, islice
from math import ceil
from pathlib import Path
from typing import Any, BinaryIO, Never

import click
import msgspec
from tqdm import tqdm

from fact_eval import (
    STANDARD_STREAM,
    FactError,
    Record,
    atomic_writer,
    check_outputs,
    is_stream,
    notes_of,
    record_to_json,
    reporting_full_disk,
)
from fact_train.documents import InputOptions, InputSentence, find_inputs, read_inputs
from fact_train.harness.family import Refused
from fact_train.harness.run import MANIFEST, MODEL, SCORES, Run
from fact_train.harness.workspace import claim_folder, discard, publish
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


@dataclass(frozen=True)
class _JobFiles:
    """The files of a job, either while it runs or when it has finished."""

    records: Path
    rejected: Path
    #: The settings and checksums that a resumed job must have too.
    settings: Path


def predict_files(
    job: Job,
    out: str | Path = STANDARD_STREAM,
    *,
    rejected: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> SentenceCounts:
    """Write a record for each sentence of the job to `out`, in order. `-` is standard output.

    Sentences that the model refuses are logged, and written to `rejected`, which by default
    lies beside `out`. With `resume` the job goes on from where it was stopped.
    """
    if resume and overwrite:
        raise FactError("--resume and --overwrite contradict each other. Give one of them.")
    if not is_stream(out):
        return _write_files(job, Path(out), rejected, resume, overwrite)
    if resume:
        raise FactError("--resume needs --out FILE, as a stream keeps nothing. Name a file.")
    check_job_outputs(job, [rejected], overwrite)
    return _write_stream(job, out, rejected)


def check_job_outputs(job: Job, outputs: Iterable[str | Path | None], overwrite: bool) -> None:
    """Raise FactError if an output would replace an input, or any file without `overwrite`."""
    files = [path for path in outputs if path is not None and not is_stream(path)]
    inputs = [file.path for file in find_inputs(job.inputs)]
    run = Run.open(job.run)
    check_outputs(files, [*inputs, run.path / MANIFEST, run.path / MODEL])
    for path in files:
        if os.path.exists(path) and not overwrite:
            raise FactError(f"{path}: This file exists. Choose another name, or add --overwrite.")


def _write_stream(job: Job, out: str | Path, rejected: str | Path | None) -> SentenceCounts:
    checked, counts = check_input(job), SentenceCounts()
    mode = "w" if str(out) == STANDARD_STREAM else "a"
    with (
        click.open_file(str(out), mode, "utf-8") as predictions,
        atomic_writer(rejected or os.devnull) as refusals,
    ):
        for record in label_sentences(job, checked, counts):
            stream = refusals if notes_of(record).refusal else predictions
            print(record_to_json(record), file=stream, flush=True)
    return counts


def _write_files(
    job: Job, out: Path, rejected: str | Path | None, resume: bool, overwrite: bool
) -> SentenceCounts:
    if rejected is not None and is_stream(rejected):
        raise FactError("With --out FILE, --rejected cannot be a stream. Name a file.")
    check_job_outputs(job, [out], overwrite=True)  # A folder such as `.` has no name to build on.
    final = _JobFiles(
        records=out,
        rejected=Path(rejected or out.with_name(f"{out.stem}.rejected.jsonl")),
        settings=out.with_name(f".{out.name}.job.json"),
    )
    folder = out.with_name(f"{out.name}.unfinished")
    work = _JobFiles(folder / "records.jsonl", folder / "rejected.jsonl", folder / "job.json")
    with reporting_full_disk(folder, "add --resume"), claim_folder(folder, out):
        earlier = _job_to_resume(work, final, resume, overwrite)
        check_job_outputs(job, [final.records, final.rejected], overwrite or earlier is not None)
        try:
            counts = _fill(job, work, earlier)
            _publish_files(work, final, keep_empty_rejected=rejected is not None)
        finally:
            if not work.records.exists() or work.records.stat().st_size == 0:
                for path in (work.records, work.rejected, work.settings):
                    discard(path)
    return counts


def _job_to_resume(
    work: _JobFiles, final: _JobFiles, resume: bool, overwrite: bool
) -> _JobFiles | None:
    """Return the files to continue from, or None if the job starts at its first sentence."""
    if not work.records.exists():
        return final if resume and final.records.exists() else None
    if not (resume or overwrite):
        raise FactError(
            f"{final.records}: This output is unfinished. Add --resume to continue it, or "
            "--overwrite to start again."
        )
    return work if resume else None


def _fill(job: Job, work: _JobFiles, earlier: _JobFiles | None) -> SentenceCounts:
    """Write the job's records into `work`, keeping those that `earlier` already has."""
    checked, counts, settings = check_input(job), SentenceCounts(), _deciding_settings(job)
    kept_record_bytes = kept_rejected_bytes = 0
    if earlier is None:
        discard(work.records)  # Old records must never lie beside the new settings.
    else:
        _check_same_settings(earlier, settings)
        kept_record_bytes, kept_rejected_bytes = _skip_finished(earlier, checked, counts)
        logger.info("Resuming after %d sentences.", counts.predicted + counts.refused)
    with atomic_writer(work.settings) as stream:
        json.dump(settings, stream, indent=2)
    if earlier is not None and earlier != work:
        if earlier.rejected.exists():
            shutil.copyfile(earlier.rejected, work.rejected)
        shutil.copyfile(earlier.records, work.records)

    with work.records.open("ab") as predictions, work.rejected.open("ab") as refusals:
        predictions.truncate(kept_record_bytes)
        refusals.truncate(kept_rejected_bytes)
        for record in label_sentences(job, checked, counts):
            if notes_of(record).refusal:
                _append(record, refusals)
                # If a power cut lost this line but kept later predictions, --resume would fail.
                os.fsync(refusals.fileno())
            else:
                _append(record, predictions)
        os.fsync(predictions.fileno())
    return counts


def _append(record: Record, file: BinaryIO) -> None:
    file.write(record_to_json(record).encode() + b"\n")
    file.flush()


def _publish_files(work: _JobFiles, final: _JobFiles, keep_empty_rejected: bool) -> None:
    """Put the files in place. The records go last, so a job killed here can still be resumed."""
    if keep_empty_rejected or work.rejected.stat().st_size:
        with atomic_writer(final.rejected) as stream, work.rejected.open(encoding="utf-8") as lines:
            shutil.copyfileobj(lines, stream)
    else:
        discard(final.rejected)
    shutil.copyfile(work.settings, final.settings)
    publish(work.records, final.records)


# Resuming

# The run and the inputs count by their contents. The others may differ on another machine.
_SETTINGS_FREE_TO_CHANGE = ("run", "inputs", "batch_size", "device")


def _deciding_settings(job: Job) -> dict[str, Any]:
    """Return all that decides a job's output, as JSON values."""
    settings = {k: v for k, v in asdict(job).items() if k not in _SETTINGS_FREE_TO_CHANGE}
    run = Run.open(job.run)
    run_files = [run.path / MANIFEST, run.path / SCORES]
    input_files = [Path(file.path) for file in find_inputs(job.inputs) if not file.is_pipe]
    settings["run"] = _checksum(path for path in run_files if path.exists())
    settings["input"] = _checksum(input_files)
    return dict(json.loads(json.dumps(settings)))


def _checksum(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _check_same_settings(earlier: _JobFiles, settings: dict[str, Any]) -> None:
    try:
        before = msgspec.json.decode(earlier.settings.read_bytes(), type=dict[str, Any])
    except (OSError, msgspec.DecodeError):
        raise _cannot_resume(earlier, f"its settings are not in {earlier.settings}") from None
    changed = [key.replace("_", " ") for key, value in settings.items() if before.get(key) != value]
    if changed:
        raise _cannot_resume(earlier, f"it was begun with another {' and '.join(changed)}")


def _skip_finished(
    earlier: _JobFiles, checked: CheckedInput, counts: SentenceCounts
) -> tuple[int, int]:
    """Take the sentences that `earlier` has from `checked`, and add them to `counts`.

    Return how many bytes they fill in the file of records and in the file of refused sentences.
    """
    record_bytes = rejected_bytes = 0
    refusals = _whole_lines(earlier.rejected)
    for prediction, size in _whole_lines(earlier.records):
        sentence = next(checked.sentences, None)
        while not _is_same_sentence(sentence, prediction):
            # A sentence that has no prediction must be the next refused one.
            refused, refused_size = next(refusals, (None, 0))
            if refused is None or not _is_same_sentence(sentence, refused):
                raise _cannot_resume(earlier, f"the input differs at sentence {prediction.id}")
            counts.refused += 1
            rejected_bytes += refused_size
            sentence = next(checked.sentences, None)
        counts.add(prediction)
        record_bytes += size
    return record_bytes, rejected_bytes


def _is_same_sentence(sentence: SentenceInDocument | None, written: Record) -> bool:
    if sentence is None:
        return False
    return (sentence.record.id, sentence.record.text) == (written.id, written.text)


def _whole_lines(path: Path) -> Iterator[tuple[Record, int]]:
    """Yield each line's id, text and notes as a record, with its size, up to a line that is cut."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in file:
            try:
                fields = msgspec.json.decode(line, type=dict[str, Any])
            except (msgspec.DecodeError, UnicodeDecodeError):
                return
            if line.endswith(b"\n"):
                yield Record(fields.get("id", ""), fields.get("text", ""), extra=fields), len(line)


def _cannot_resume(earlier: _JobFiles, reason: str) -> FactError:
    return FactError(
        f"{earlier.records}: The job cannot resume, because {reason}. "
        "Add --overwrite in place of --resume to start again."
    )
