"""Resuming a job: is it the same one, and how far did it get?"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec

from fact_eval import FactError, Record
from fact_train.documents.inputs import find_inputs
from fact_train.harness import run
from fact_train.prediction.job import Checked, Job, Tally

# Paths count by what they hold, and the rest may differ on the machine that resumes a job.
_FREE_TO_CHANGE = ("run", "inputs", "batch_size", "device")
_START_AGAIN = "Add --overwrite in place of --resume to start again."


@dataclass(frozen=True)
class Files:
    """What a job writes, while it runs or when it has finished."""

    records: Path
    rejected: Path
    #: The settings and checksums that `--resume` must meet again.
    settings: Path


def settings_of(job: Job) -> dict[str, Any]:
    """All that decides a job's output, as JSON values."""
    settings = {key: value for key, value in asdict(job).items() if key not in _FREE_TO_CHANGE}
    inputs = find_inputs(job.inputs)
    described = [Path(job.run) / name for name in (run.MANIFEST, run.SCORES)]
    settings["run"] = _checksum(path for path in described if path.exists())
    settings["input"] = _checksum(Path(source.path) for source in inputs if not source.is_pipe)
    return dict(json.loads(json.dumps(settings)))


def _checksum(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def check_same(earlier: Files, settings: dict[str, Any]) -> None:
    """Refuse to continue `earlier` under other settings."""
    try:
        before = msgspec.json.decode(earlier.settings.read_bytes(), type=dict[str, Any])
    except (OSError, msgspec.DecodeError):
        raise FactError(
            f"cannot resume {earlier.records}: its settings are not in {earlier.settings}. "
            f"{_START_AGAIN}"
        ) from None
    changed = [key.replace("_", " ") for key, value in settings.items() if before.get(key) != value]
    if changed:
        raise FactError(
            f"cannot resume {earlier.records}: it was begun with another {' and '.join(changed)}. "
            f"{_START_AGAIN}"
        )


def skip_finished(earlier: Files, checked: Checked, tally: Tally) -> list[int]:
    """Pass over the sentences that are written, and give the bytes that they take in each file."""
    sizes = [0, 0]
    predictions, refusals = _whole_lines(earlier.records), _whole_lines(earlier.rejected)
    refusal = next(refusals, None)
    for prediction in predictions:
        for record in checked.records:
            if _is_same(record, prediction[0]):
                break
            if refusal is None or not _is_same(record, refusal[0]):
                raise _other_input(earlier, prediction[0])
            tally.count(refusal[0], refused=True)
            sizes[1] += refusal[1]
            refusal = next(refusals, None)
        else:
            raise _other_input(earlier, prediction[0])
        tally.count(prediction[0], refused=False)
        sizes[0] += prediction[1]
    return sizes


def _is_same(record: Record, written: Record) -> bool:
    return (record.id, record.text) == (written.id, written.text)


def _other_input(earlier: Files, written: Record) -> FactError:
    return FactError(
        f"cannot resume {earlier.records}: it parts from the input at sentence {written.id}. "
        f"{_START_AGAIN}"
    )


def _whole_lines(path: Path) -> Iterator[tuple[Record, int]]:
    """Each line's id, text and fields with its size, up to a line that a kill has cut."""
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
