"""Work out how to read what a system wrote.

A prediction has one answer: its `attitudes`, or a generated string in `output`. `parsing` reads
a string, `detection` finds its format and projection, and `copies` refuses a copy of gold.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from fact_eval.answers.copies import GoldCopyCheck
from fact_eval.answers.detection import has_known_projection, with_formats, with_projections
from fact_eval.answers.parsing import needs_parsing, parse_output
from fact_eval.files.values import UnreadFields
from fact_eval.formats import projection_read
from fact_eval.mentions import spelled_out
from fact_eval.options import Options
from fact_eval.records import Record

__all__ = [
    "Predictions",
    "needs_parsing",
    "parse_output",
    "with_answers",
    "with_format_and_projection",
]

#: A gold sentence's place in its file, its record, and its prediction if it has one.
Joined = tuple[int, Record, Record | None]


@dataclass
class Predictions:
    """A system's records. A generated string is still unread in `output`."""

    records: Iterable[Record]
    #: What pairs them with gold: `id`, `text` or `order`.
    join: str = "id"
    #: Whether they may have sentences without a target that gold lacks, as CoNLL files do.
    keeps_empty: bool = False
    #: What a message calls them.
    name: str = "The list"
    #: Whether the records were read with their sentences.
    has_text: bool = True
    unread: UnreadFields = field(default_factory=dict)


def with_answers(
    joined: Iterable[Joined], predictions: Predictions, options: Options
) -> Iterator[Joined]:
    """Yield the same pairs, with each prediction's final projection and each string's format.

    Each prediction must already have gold's text. Strings that need detection come last, once
    all of them have been seen. Raise FactError if it is unclear what the system's answer is.
    """
    copy_check = GoldCopyCheck(predictions.name, predictions.unread, options.label_map)
    waiting: list[tuple[int, Record, Record]] = []
    for number, gold, record in joined:
        if record is None:
            yield number, gold, None
            continue
        if not predictions.has_text and record.attitudes:
            record = _with_sources_spelled_out(record)
        record = _as_stated(record, options, gold.projection)
        if _needs_detection(record):
            waiting.append((number, gold, record))
        else:
            copy_check.add(gold, record)
            yield number, gold, record
    whole_gold = [gold for _, gold, _ in waiting if gold.projection == "chains"]
    detected = _detected([record for _, _, record in waiting], options, whole_gold)
    for (number, gold, _), record in zip(waiting, detected, strict=True):
        copy_check.add(gold, record)
        yield number, gold, record
    if not options.field:
        copy_check.finish()


def with_format_and_projection(records: Iterable[Record], options: Options) -> list[Record]:
    """Return the records as `with_answers` would, in their order, when there is no gold."""
    stated = [_as_stated(record, options, "chains") for record in records]
    detected = iter(_detected(list(filter(_needs_detection, stated)), options))
    return [next(detected) if _needs_detection(record) else record for record in stated]


def _with_sources_spelled_out(record: Record) -> Record:
    attitudes = tuple(
        replace(attitude, source=spelled_out(attitude.source, record.text))
        for attitude in record.attitudes
    )
    return replace(record, attitudes=attitudes)


def _as_stated(record: Record, options: Options, gold_projection: str) -> Record:
    """Return `record` with the format and the projection that the user, it or gold states."""
    if not needs_parsing(record):
        return replace(record, projection=options.projection) if options.projection else record
    if options.projection:
        projection = options.projection
    elif record.projection != "chains" or record.states_chains:
        projection = record.projection
    else:
        projection = gold_projection
    format = options.format or record.format
    return replace(
        record,
        format=format,
        projection=projection_read(format, projection),
        states_chains=record.states_chains or options.projection == "chains",
    )


def _needs_detection(record: Record) -> bool:
    return needs_parsing(record) and (record.format is None or not has_known_projection(record))


def _detected(
    records: Sequence[Record], options: Options, gold: Sequence[Record] = ()
) -> list[Record]:
    formatted = with_formats(records, options.label_map)
    return with_projections(formatted, options.label_map, gold)
