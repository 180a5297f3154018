"""What a prediction says of itself, such as that the system was given the targets.

In a file, and in `Record.extra`, each note is a field with the note's name. An input may have a
field of its own with such a name. A prediction keeps that field as `input_NAME`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from fact_eval.mentions import Span
from fact_eval.problems import listing, shown
from fact_eval.records import Attitude, Record


class PredictionNotes(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The notes of one prediction. A note at its default is not written."""

    #: The system was given the targets, and did not find them itself.
    gold_heads: bool = False
    #: The labels stand for signs alone: CT+ is positive and CT- is negative.
    polarity_only: bool = False
    #: `free` means that `attitudes` were parsed from `output`, and `grounded` the reverse.
    decoding: Literal["free", "grounded"] | None = None
    #: The output hit the token limit, so its last attitudes may be missing.
    truncated: bool = False
    #: The fragments of the output that did not parse.
    malformed: tuple[str, ...] = ()
    #: The model, or a model that it started from, was trained on this sentence.
    trained_on: bool = False
    #: The stretches of the text that are inside a quotation of several sentences.
    quoted: tuple[Span, ...] = ()
    #: Why the system made no prediction for the sentence.
    refusal: str | None = None
    #: The server gave no answer, so the model was never tested. `refusal` has the reason.
    request_failed: bool = False


NO_NOTES = PredictionNotes()
NOTE_NAMES = frozenset(PredictionNotes.__struct_fields__)

#: A sentence that has no whole answer, as its `id`, the `kind` of gap, and the `reason` if known.
Incomplete = dict[str, Any]
#: Each kind of gap, with what a report calls the sentences that have it.
INCOMPLETE_KINDS = {
    "failed": "requests that failed",
    "refused": "sentences that the system refused",
    "cut_off": "answers that were cut off",
}
_MOST_IDS_NAMED = 10


def notes_of(record: Record) -> PredictionNotes:
    """Return a record's notes. A field with a note's name but another type is not a note."""
    if NOTE_NAMES.isdisjoint(record.extra):
        return NO_NOTES
    try:
        return msgspec.convert(record.extra, PredictionNotes, strict=False)
    except msgspec.ValidationError:
        notes = {name: value for name, value in record.extra.items() if _is_note(name, value)}
        return msgspec.convert(notes, PredictionNotes, strict=False)


def _is_note(name: str, value: object) -> bool:
    try:
        msgspec.convert({name: value}, PredictionNotes, strict=False)
    except msgspec.ValidationError:
        return False
    return True


def with_notes(record: Record, notes: PredictionNotes) -> Record:
    """Return `record` with the notes that are set in `notes`. Its other notes stay."""
    extra = dict(record.extra)
    earlier = notes_of(record)
    # The trip through JSON turns tuples into lists, as they are in a record read from a file.
    for name, value in msgspec.json.decode(msgspec.json.encode(notes)).items():
        if name in extra and (name == "refusal" or not getattr(earlier, name)):
            keep_as_input(extra, name, extra.pop(name))
        extra[name] = value
    return replace(record, extra=extra)


def as_prediction(
    record: Record,
    attitudes: Iterable[Attitude],
    projection: str,
    notes: PredictionNotes = NO_NOTES,
) -> Record:
    """Return the prediction that gives `attitudes` for the input `record`.

    The input's other fields pass through. If the input is itself a prediction, its notes are
    dropped, apart from `quoted`, which describes the text and so stays true.
    """
    extra = dict(record.extra)
    earlier = notes_of(record)
    was_predicted = _is_own_prediction(record)
    for name in [name for name in extra if name in NOTE_NAMES]:
        is_note = bool(getattr(earlier, name))
        if is_note and name == "quoted":
            continue
        value = extra.pop(name)
        if not (is_note and was_predicted):
            keep_as_input(extra, name, value)
    if record.output is not None and record.format is None:
        keep_as_input(extra, "output", record.output)
    if record.format is not None and record.output is None:
        keep_as_input(extra, "format", record.format)
    prediction = Record(
        record.id,
        record.text,
        tuple(attitudes),
        record.document,
        projection,
        exhaustive=not notes.gold_heads,  # Targets that were not given have no label.
        extra=extra,
    )
    return prediction if notes == NO_NOTES else with_notes(prediction, notes)


def _is_own_prediction(record: Record) -> bool:
    """Return whether `record` has a mark that this toolkit's predictions have and gold lacks."""
    notes = notes_of(record)
    if notes.gold_heads or notes.polarity_only or notes.decoding or notes.trained_on:
        return True
    if record.output is not None and record.format is not None:
        return True
    return any(attitude.confidence is not None for attitude in record.attitudes)


def keep_as_input(extra: dict[str, Any], name: str, value: object) -> None:
    """Add `value` to `extra` as `input_NAME`, with the prefix repeated until the name is free."""
    name = f"input_{name}"
    while name in extra:
        name = f"input_{name}"
    extra[name] = value


def incomplete_kind(notes: PredictionNotes) -> str | None:
    """Return which of `INCOMPLETE_KINDS` a prediction is, or None if its answer is whole."""
    if notes.request_failed:
        return "failed"
    if notes.refusal is not None:
        return "refused"
    return "cut_off" if notes.truncated else None


def incomplete_lines(items: Sequence[Incomplete]) -> list[str]:
    """Return a line for each kind of gap, with its count, the first ids and the first reason."""
    lines = []
    for kind, title in INCOMPLETE_KINDS.items():
        of_kind = [item for item in items if item["kind"] == kind]
        if not of_kind:
            continue
        names = [shown(item["id"]) for item in of_kind[:_MOST_IDS_NAMED]]
        if len(of_kind) > len(names):
            names.append(f"{len(of_kind) - len(names):,} more")
        line = f"{title}: {len(of_kind):,} ({listing(names)})"
        if of_kind[0]["reason"]:
            line += f", the first with the reason {of_kind[0]['reason']!r}"
        lines.append(line)
    return lines
