"""A prediction job: its settings, its checked inputs, and its results."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Literal, Never, get_args

from msgspec.structs import replace
from tqdm import tqdm

from fact_eval import FactError, Record, unknown_name
from fact_train.documents.inputs import Input, find_inputs, read_input
from fact_train.documents.kinds import Kind
from fact_train.documents.quotations import QUOTED
from fact_train.harness.family import PredictOptions, Refused
from fact_train.harness.run import Run
from fact_train.prediction.attribution import predict_in_context, with_attitudes

logger = logging.getLogger(__name__)

#: The field of a rejected record that says why.
REFUSAL = "refusal"
# Of a pipe, which can be read only once, this many sentences are checked before the model loads.
_CHECKED_OF_PIPE = 2_000
_LOG_SECONDS = 60


@dataclass(frozen=True)
class Job:
    """What to predict, and how. The settings are those of the `predict` command."""

    run: str | Path
    inputs: Sequence[str | Path]
    kind: Kind = "auto"
    quotations: bool = True
    spacy_model: str | None = None
    shard: tuple[int, int] = (1, 1)
    gold_heads: bool = False
    decoding: Literal["grounded", "free"] | None = None
    task: str | None = None
    min_confidence: float = 0.0
    batch_size: int | None = None
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        if isinstance(self.inputs, str | Path):
            object.__setattr__(self, "inputs", [self.inputs])
        if self.kind not in get_args(Kind):
            raise unknown_name("kind of input", self.kind, get_args(Kind))
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise FactError("--shard I/N counts from 1: give 1/4, 2/4, 3/4 or 4/4 for four shards")
        if self.gold_heads and self.decoding == "free":
            raise FactError("--gold-heads needs grounded decoding, to hold the model to them")


@dataclass
class Tally:
    """How many sentences a job has dealt with. `truncated` and `quoted` count predicted ones."""

    predicted: int = 0
    refused: int = 0
    truncated: int = 0
    quoted: int = 0

    def __str__(self) -> str:
        counts = {
            "in quotations": self.quoted,
            "truncated": self.truncated,
            "refused": self.refused,
        }
        notes = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        return f"Sentences: {self.predicted:,} predicted{notes}."

    def count(self, record: Record, refused: bool) -> None:
        """Add a prediction or a rejected record."""
        if refused:
            self.refused += 1
        else:
            self.predicted += 1
            self.truncated += bool(record.extra.get("truncated"))
            self.quoted += QUOTED in record.extra


@dataclass(frozen=True)
class Checked:
    """A job's sentences, still to be read. `total` is None if they come from a pipe."""

    records: Iterator[Record]
    total: int | None
    has_targets: bool


def check(job: Job) -> Checked:
    """Read the inputs through once, so that a fault shows before the model loads."""
    Run.open(job.run)
    inputs = find_inputs(job.inputs, job.kind)
    records = _read(job, inputs, warn=True)
    shard, shards = job.shard
    if any(source.is_pipe for source in inputs):
        head = list(islice(records, _CHECKED_OF_PIPE))
        count, has_targets = _survey(head)
        share, total = islice(chain(head, records), shard - 1, None, shards), None
    else:
        count, has_targets = _survey(records)
        first, end = -(-count * (shard - 1) // shards), -(-count * shard // shards)
        share, total = islice(_read(job, inputs, warn=False), first, end), end - first
    if count and job.gold_heads and not has_targets:
        raise FactError("--gold-heads: the input lists no target. Give records, jiant or CoNLL.")
    return Checked(share, total, has_targets)


def _read(job: Job, inputs: Sequence[Input], warn: bool) -> Iterator[Record]:
    for source in inputs:
        for record in read_input(
            source, quotations=job.quotations, spacy_model=job.spacy_model, warn=warn
        ):
            # A rejected record may be tried again. A user's own field does not name the sentence.
            if str(record.extra.get(REFUSAL)).startswith(f"sentence {record.id}"):
                del record.extra[REFUSAL]
            yield record


def _survey(records: Iterable[Record]) -> tuple[int, bool]:
    count, has_targets = 0, False
    for record in records:
        count, has_targets = count + 1, has_targets or bool(record.attitudes)
    return count, has_targets


def results(job: Job, checked: Checked, tally: Tally) -> Iterator[tuple[Record, bool]]:
    """Each remaining sentence's record, in order, and whether it is a rejected one."""
    first = next(checked.records, None)
    if first is None:
        return
    from fact_train.prediction.predictor import Predictor

    predictor = Predictor.load(job.run, device=job.device, precision=job.precision)
    if not checked.has_targets:
        predictor.check_finds_targets()
    options = PredictOptions(job.gold_heads, job.decoding, job.batch_size)
    pairs = predict_in_context(predictor, chain([first], checked.records), options, job.task)
    with _progress(checked.total, tally.predicted + tally.refused) as bar:
        for record, result in pairs:
            outcome = _outcome(record, result, job.min_confidence)
            refused = isinstance(result, Refused)
            tally.count(outcome, refused)
            bar.update()
            yield outcome, refused


def iter_predictions(job: Job, tally: Tally | None = None) -> Iterator[Record]:
    """The job's predictions, in order. The input is checked at once, and the model loads later.

    A refused sentence is logged and counted in `tally`. Without a tally it raises `Refused`.
    """

    def accepted(outcome: tuple[Record, bool]) -> bool:
        record, refused = outcome
        if refused and tally is None:
            raise Refused(record.extra[REFUSAL])
        return not refused

    return map(itemgetter(0), filter(accepted, results(job, check(job), tally or Tally())))


def _outcome(record: Record, result: Record | Refused, min_confidence: float) -> Record:
    if isinstance(result, Refused):
        _warn(f"Refused: {result}")
        return replace(record, extra=record.extra | {REFUSAL: str(result)})
    if result.extra.get("truncated"):
        _warn(
            f"Truncated: the output for sentence {result.id} hit the token limit, "
            "so its last attitudes may be missing."
        )
    return confident(result, min_confidence)


def confident(record: Record, least: float) -> Record:
    """`record` without the attitudes whose confidence is below `least`."""
    if not least:
        return record
    if any(attitude.confidence is None for attitude in record.attitudes):
        raise FactError(
            "--min-confidence: these predictions have no confidence, as free decoding and "
            "regression give none. Leave the option out."
        )
    return with_attitudes(record, (a for a in record.attitudes if (a.confidence or 0) >= least))


def _warn(message: str) -> None:
    with tqdm.external_write_mode(sys.stderr) if sys.stderr.isatty() else nullcontext():
        logger.warning("%s", message)


def _progress(total: int | None, done: int) -> "tqdm[Never]":
    """A bar in a terminal. A log file gets one update a minute, and none from a short job."""
    seconds = 0 if sys.stderr.isatty() else _LOG_SECONDS
    return tqdm(
        total=total,
        initial=done,
        unit=" sentences",
        smoothing=0,  # results come in bursts
        leave=False,
        delay=seconds,
        mininterval=max(seconds, 0.1),
        disable=not logger.isEnabledFor(logging.INFO),
    )
