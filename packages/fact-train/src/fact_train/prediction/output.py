"""Write a job's records to a stream, or to a file that `--resume` can finish.

A file grows in the folder `FILE.unfinished`, beside the refused sentences and the job's settings.
It is moved into place when it is whole.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, BinaryIO

import click
import msgspec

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
from fact_train.documents.files import find_inputs
from fact_train.harness.run import MANIFEST, MODEL, SCORES, Run
from fact_train.harness.workspace import claim_folder, discard, publish
from fact_train.prediction.job import CheckedInput, SentenceCounts, check_input, label_sentences
from fact_train.prediction.settings import Job
from fact_train.speakers import SentenceInDocument

logger = logging.getLogger(__name__)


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
