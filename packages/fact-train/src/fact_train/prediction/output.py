"""Write a job's records to a stream, or to a file that `--resume` can finish."""

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import click
from filelock import FileLock, Timeout

from fact_eval import STANDARD_STREAM, FactError, Record, atomic_writer, record_to_json
from fact_train.documents.inputs import find_inputs
from fact_train.harness.run import DISK_FULL
from fact_train.prediction.job import Job, Tally, check, results
from fact_train.prediction.resuming import Files, check_same, settings_of, skip_finished

logger = logging.getLogger(__name__)


def predict_files(
    job: Job,
    out: str | Path = STANDARD_STREAM,
    *,
    rejected: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Tally:
    """Write a record for each sentence of the job to `out`, in order. `-` is standard output.

    Sentences that the model refuses are logged, and written to `rejected`, which by default
    lies beside `out`. With `resume` the job goes on from where it was stopped.
    """
    if resume and overwrite:
        raise FactError("give --resume or --overwrite, not both")
    if _is_stream(out):
        if resume:
            raise FactError("--resume needs --out FILE, as a stream keeps nothing to resume from")
        check_free([out, rejected], job, overwrite)
        return _to_stream(job, out, rejected)
    out = Path(out)
    final = Files(
        out,
        Path(rejected or out.with_name(f"{out.stem}.rejected.jsonl")),
        out.with_name(f".{out.name}.job.json"),
    )
    if _is_stream(final.rejected):
        raise FactError("with --out FILE, --rejected must be a file too")
    with _claimed(out.with_name(f"{out.name}.unfinished")) as work:
        is_begun = work.records.exists()
        if is_begun and not (resume or overwrite):
            raise FactError(
                f"{out} is unfinished. Add --resume to continue it, or --overwrite to start again."
            )
        earlier = work if is_begun else final
        resume = resume and earlier.records.exists()
        check_free([final.records, final.rejected], job, overwrite or resume)
        tally = _to_files(job, work, earlier if resume else None)
        _publish(work, final, keep_empty=rejected is not None)
    return tally


def check_free(outputs: Iterable[str | Path | None], job: Job, overwrite: bool) -> None:
    """Refuse to write over an input, or over any other file unless `overwrite` is set."""
    files = [Path(path) for path in outputs if path is not None and not _is_stream(path)]
    if len({path.resolve() for path in files}) < len(files):
        raise FactError(f"{files[0]} is named for two outputs. Give each its own file.")
    sources = [
        i.path if i.path != STANDARD_STREAM else "/dev/stdin" for i in find_inputs(job.inputs)
    ]
    for path in filter(Path.exists, files):
        if path.is_dir():
            raise FactError(f"{path} is a folder. Name a file to write.")
        if any(os.path.exists(source) and path.samefile(source) for source in sources):
            raise FactError(f"{path} is also an input. Write to another file.")
        if not overwrite:
            raise FactError(f"{path} exists. Choose another name, or add --overwrite.")


def _is_stream(path: str | Path) -> bool:
    is_device = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return str(path) in (STANDARD_STREAM, "/dev/stdout", "/dev/stderr") or is_device


def _to_stream(job: Job, out: str | Path, rejected: str | Path | None) -> Tally:
    checked, tally = check(job), Tally()
    with (
        click.open_file(str(out), "a" if out != STANDARD_STREAM else "w", "utf-8") as stream,
        atomic_writer(rejected or os.devnull) as refusals,
    ):
        for record, refused in results(job, checked, tally):
            print(record_to_json(record), file=refusals if refused else stream, flush=True)
    return tally


@contextmanager
def _claimed(folder: Path) -> Iterator[Files]:
    """The files of an unfinished job, for one process. They stay only if they hold work."""
    folder.mkdir(parents=True, exist_ok=True)
    work = Files(folder / "records.jsonl", folder / "rejected.jsonl", folder / "job.json")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / ".lock", blocking=False))
        except Timeout:
            raise FactError(f"another process is writing {folder.with_suffix('')}") from None
        try:
            yield work
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            raise FactError(
                f"cannot write {folder}: {error.strerror}. Make room, and add --resume."
            ) from error
        finally:
            if not (work.records.exists() and work.records.stat().st_size):
                for path in (work.records, work.rejected, work.settings, folder / ".lock"):
                    path.unlink(missing_ok=True)
                if not any(folder.iterdir()):
                    folder.rmdir()


def _to_files(job: Job, work: Files, earlier: Files | None) -> Tally:
    checked, tally, settings = check(job), Tally(), settings_of(job)
    sizes = [0, 0]
    if earlier is None:
        work.records.unlink(missing_ok=True)  # before the settings that would vouch for it
    else:
        check_same(earlier, settings)
        sizes = skip_finished(earlier, checked, tally)
        logger.info("Resuming after %d sentences.", tally.predicted + tally.refused)
    with atomic_writer(work.settings) as stream:
        json.dump(settings, stream, indent=2)
    if earlier not in (None, work):
        _copy(earlier, work)
    with work.records.open("ab") as records, work.rejected.open("ab") as refusals:
        records.truncate(sizes[0])
        refusals.truncate(sizes[1])
        for record, refused in results(job, checked, tally):
            _append(record, refusals if refused else records)
            if refused:
                os.fsync(refusals.fileno())  # or a power cut could leave a hole among the finished
        os.fsync(records.fileno())
    return tally


def _copy(finished: Files, work: Files) -> None:
    if finished.rejected.exists():
        shutil.copyfile(finished.rejected, work.rejected)
    shutil.copyfile(finished.records, work.records)


def _append(record: Record, file: BinaryIO) -> None:
    file.write(record_to_json(record).encode() + b"\n")
    file.flush()


def _publish(work: Files, final: Files, keep_empty: bool) -> None:
    """The records go last, so that a kill at any point leaves a job that can be resumed."""
    if keep_empty or work.rejected.stat().st_size:
        with atomic_writer(final.rejected) as stream, work.rejected.open(encoding="utf-8") as held:
            shutil.copyfileobj(held, stream)
    else:
        final.rejected.unlink(missing_ok=True)
    shutil.copyfile(work.settings, final.settings)
    if final.records.exists():
        shutil.copymode(final.records, work.records)
    shutil.move(work.records, final.records.resolve())
