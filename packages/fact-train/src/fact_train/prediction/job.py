"""A prediction from files to records. Its steps are, in order:

1. `_CheckedJob` reads the whole input once, so that a fault shows before the model loads.
   `fact_train.documents` does the reading: it splits documents and pairs quotation marks.
2. `_CheckedJob.predictions` loads the run as a `Predictor`, and streams the sentences through it.
3. The `Predictor` asks the run's model family, and calibrates its confidences. With `attribution`,
   it gives what a quotation says to its speaker. Then it drops what is below `min_confidence`.
4. `fact_train.speakers` names the speakers from the whole document, and finds the phrases.
5. `iter_predictions` hands the records to Python, or `predict_files` writes them.

An output file grows in the folder `FILE.unfinished`, beside the refused sentences and the job's
settings, where `--resume` finds it. It is moved into place when it is whole.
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
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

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
from fact_train.documents import find_inputs, read_inputs
from fact_train.documents.rows import TABLE_SUFFIXES
from fact_train.harness.family import Refused
from fact_train.harness.run import MANIFEST, MODEL, SCORES, Run
from fact_train.harness.workspace import claim_folder, discard, publish
from fact_train.prediction.attribution import with_attitudes
from fact_train.prediction.settings import Job
from fact_train.speakers import SentenceInDocument, in_documents

logger = logging.getLogger(__name__)

# A pipe can be read only once, so only this many of its sentences are checked in advance.
_SENTENCES_CHECKED_IN_PIPE = 2_000
_SECONDS_BETWEEN_LOG_LINES = 60
# The run and the inputs are compared by their contents. The others may differ on another machine.
_SETTINGS_FREE_TO_CHANGE = ("run", "inputs", "batch_size", "device")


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


def iter_predictions(job: Job, counts: SentenceCounts | None = None) -> Iterator[Record]:
    """Return the job's predictions, in order. The input is checked now, and the model loads later.

    Without `counts`, a sentence that the model refuses raises `Refused`. With `counts`, it is
    logged and counted there, and its record comes in its place, with the note `refusal`.
    """

    def for_caller(record: Record) -> Record:
        refusal = notes_of(record).refusal
        if refusal and counts is None:
            raise Refused(refusal)
        # The gold of a refused sentence must not pass for a prediction.
        return with_attitudes(record, ()) if refusal else record

    return (for_caller(record) for record in _CheckedJob(job, counts).predictions())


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
    checked = _CheckedJob(job)
    with (
        click.open_file(str(out), "a", "utf-8") as predictions,
        atomic_writer(rejected or os.devnull) as refusals,
    ):
        for record in checked.predictions():
            stream = refusals if notes_of(record).refusal else predictions
            print(record_to_json(record), file=stream, flush=True)
    return checked.counts


def check_job_outputs(job: Job, outputs: Iterable[str | Path | None], overwrite: bool) -> None:
    """Raise FactError if an output would replace an input, or any file without `overwrite`."""
    files = [path for path in outputs if path is not None and not is_stream(path)]
    inputs = [file.path for file in find_inputs(job.inputs)]
    run = Run.open(job.run)
    check_outputs(files, [*inputs, run.path / MANIFEST, run.path / MODEL])
    for path in files:
        if os.path.exists(path) and not overwrite:
            raise FactError(f"{path}: This file exists. Choose another name, or add --overwrite.")


class _CheckedJob:
    """A job whose input has been read through. Making one raises FactError for any fault in it."""

    def __init__(self, job: Job, counts: SentenceCounts | None = None) -> None:
        Run.open(job.run)
        self.job = job
        self.counts = counts or SentenceCounts()
        self.has_targets = False
        sentences = self._read(warn=True)
        shard, shards = job.shard
        # `self.sentences` holds the shard's sentences that are still to be predicted.
        if any(file.is_pipe for file in find_inputs(job.inputs)):
            head = list(islice(sentences, _SENTENCES_CHECKED_IN_PIPE))
            self._check_and_count(head)
            self.sentences = islice(chain(head, sentences), shard - 1, None, shards)
            self.total = None
        else:
            count = self._check_and_count(sentences)
            first, end = ceil(count * (shard - 1) / shards), ceil(count * shard / shards)
            self.sentences = islice(self._read(warn=False), first, end)
            self.total = end - first

    def _check_and_count(self, sentences: Iterable[SentenceInDocument]) -> int:
        count = 0
        for sentence in sentences:
            count += 1
            if sentence.record.attitudes:
                self.has_targets = True
        if count:
            self.job.check_gold_heads(self.has_targets)
        return count

    def _read(self, warn: bool) -> Iterator[SentenceInDocument]:
        names = ("kind", "text_column", "quotations", "spacy_model")
        options = {name: getattr(self.job, name) for name in names}
        sentences = read_inputs(self.job.inputs, warn, **options)
        for stands_alone, group in groupby(sentences, itemgetter(1)):
            yield from in_documents((record for record, _ in group), stands_alone)

    def predictions(self) -> Iterator[Record]:
        """Yield and count a record for each sentence. A refused one has the note `refusal`."""
        first = next(self.sentences, None)
        if first is None:
            return
        from fact_train.prediction.predictor import Predictor  # This imports torch, which is slow.

        job = self.job
        predictor = Predictor.load(job.run, device=job.device, precision=job.precision)
        predictor.check_targets(job, self.has_targets)
        # In a log file the progress bar writes once a minute, and never for a short job.
        seconds = 0 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
        for record in tqdm(
            predictor.stream_in_documents(chain([first], self.sentences), job),
            total=self.total,
            initial=self.counts.predicted + self.counts.refused,
            unit=" sentences",
            smoothing=0,  # Results come in bursts, so only the overall rate means anything.
            leave=False,
            delay=seconds,
            mininterval=max(seconds, 0.1),
            disable=not logger.isEnabledFor(logging.INFO),
        ):
            _warn_if_incomplete(record)
            self.counts.add(record)
            yield record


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


# Files that `--resume` can finish


class _JobFiles(NamedTuple):
    """The files of a job, either while it runs or when it has finished."""

    records: Path
    rejected: Path
    #: The settings and checksums that a resumed job must have too.
    settings: Path


def _write_files(
    job: Job, out: Path, rejected: str | Path | None, resume: bool, overwrite: bool
) -> SentenceCounts:
    if rejected is not None and is_stream(rejected):
        raise FactError("With --out FILE, --rejected cannot be a stream. Name a file.")
    check_job_outputs(job, [out], overwrite=True)  # A folder such as `.` has no name to build on.
    if out.suffix.lower() in TABLE_SUFFIXES:
        logger.warning(
            "%s: Despite its name, this file will hold JSON Lines. "
            "`fact-eval view FILE --csv SHEET` makes a spreadsheet of it.",
            out,
        )
    rejected_path = Path(rejected or out.with_name(f"{out.stem}.rejected.jsonl"))
    final = _JobFiles(out, rejected_path, out.with_name(f".{out.name}.job.json"))
    folder = out.with_name(f"{out.name}.unfinished")
    work = _JobFiles(folder / "records.jsonl", folder / "rejected.jsonl", folder / "job.json")
    with reporting_full_disk(folder, "add --resume"), claim_folder(folder, out):
        if work.records.exists() and not (resume or overwrite):
            raise FactError(
                f"{out}: This output is unfinished. Add --resume to continue it, or --overwrite "
                "to start again."
            )
        latest = work if work.records.exists() else final
        earlier = latest if resume and latest.records.exists() else None
        check_job_outputs(job, [final.records, final.rejected], overwrite or earlier is not None)
        try:
            checked = _CheckedJob(job)
            _fill(work, checked, earlier)
            _publish_files(work, final, keep_empty_rejected=rejected is not None)
        finally:
            if not work.records.exists() or work.records.stat().st_size == 0:
                for path in work:
                    discard(path)
    return checked.counts


def _fill(work: _JobFiles, checked: _CheckedJob, earlier: _JobFiles | None) -> None:
    """Write the job's records into `work`, keeping those that `earlier` already has."""
    settings = _deciding_settings(checked.job)
    kept_record_bytes = kept_rejected_bytes = 0
    if earlier is None:
        discard(work.records)  # Old records must never lie beside the new settings.
    else:
        _check_same_settings(earlier, settings)
        kept_record_bytes, kept_rejected_bytes = _skip_finished(earlier, checked)
    with atomic_writer(work.settings) as stream:
        json.dump(settings, stream, indent=2)
    if earlier is not None and earlier != work:
        if earlier.rejected.exists():
            shutil.copyfile(earlier.rejected, work.rejected)
        shutil.copyfile(earlier.records, work.records)

    with work.records.open("ab") as predictions, work.rejected.open("ab") as refusals:
        predictions.truncate(kept_record_bytes)
        refusals.truncate(kept_rejected_bytes)
        for record in checked.predictions():
            file = refusals if notes_of(record).refusal else predictions
            file.write(record_to_json(record).encode() + b"\n")
            file.flush()
            if file is refusals:
                # If a power cut lost this line but kept later predictions, --resume would fail.
                os.fsync(refusals.fileno())
        os.fsync(predictions.fileno())


def _publish_files(work: _JobFiles, final: _JobFiles, keep_empty_rejected: bool) -> None:
    """Put the files in place. The records go last, so a job killed here can still be resumed."""
    if keep_empty_rejected or work.rejected.stat().st_size:
        with atomic_writer(final.rejected) as stream, work.rejected.open(encoding="utf-8") as lines:
            shutil.copyfileobj(lines, stream)
    else:
        discard(final.rejected)
    shutil.copyfile(work.settings, final.settings)
    publish(work.records, final.records)


def _deciding_settings(job: Job) -> dict[str, Any]:
    """Return all that decides a job's output, as JSON values."""
    settings = {k: v for k, v in asdict(job).items() if k not in _SETTINGS_FREE_TO_CHANGE}
    settings["shard"] = list(job.shard)
    run_files = [Run.open(job.run).path / name for name in (MANIFEST, SCORES)]
    settings["run"] = _checksum(path for path in run_files if path.exists())
    settings["input"] = _checksum(file.path for file in find_inputs(job.inputs) if not file.is_pipe)
    return settings


def _checksum(paths: Iterable[str | Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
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


def _skip_finished(earlier: _JobFiles, checked: _CheckedJob) -> tuple[int, int]:
    """Take the sentences that `earlier` has from the job, and count them.

    Return how many bytes they fill in the file of records and in the file of refused sentences.
    """
    record_bytes = rejected_bytes = 0
    refusals = _whole_lines(earlier.rejected)
    sentences = ((each.record.id, each.record.text) for each in checked.sentences)
    for prediction, size in _whole_lines(earlier.records):
        while (sentence := next(sentences, None)) != (prediction.id, prediction.text):
            # A sentence that has no prediction must be the next refused one.
            refused, refused_size = next(refusals, (None, 0))
            if refused is None or sentence != (refused.id, refused.text):
                raise _cannot_resume(earlier, f"the input differs at sentence {prediction.id}")
            checked.counts.refused += 1
            rejected_bytes += refused_size
        checked.counts.add(prediction)
        record_bytes += size
    logger.info("Resuming after %d sentences.", checked.counts.predicted + checked.counts.refused)
    return record_bytes, rejected_bytes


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
