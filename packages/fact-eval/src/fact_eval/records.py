"""The record: one sentence with its attitudes. Every corpus and every model uses this type.

A prediction also has notes about itself, such as that the system was given the targets. In a file,
and in `Record.extra`, each note is a field with the note's name. An input may have a field of its
own with such a name. A prediction keeps that field as `input_NAME`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from fact_eval.notebooks import html_of_dicts
from fact_eval.problems import listing, shown

#: The writer of the text.
AUTHOR = "AUTHOR"
#: A generic source, as in "is expected to".
GEN = "GEN"
#: A quoted speaker whom the sentence does not name.
DUMMY = "DUMMY"
#: The sources that are not words of the sentence, and so have no offsets.
UNPLACED_SOURCES = (AUTHOR, GEN, DUMMY)

MAX_CHAIN_DEPTH = 16
MAX_SENTENCE_CHARACTERS = 20_000

#: A sentence that has no whole answer, as its `id`, the `kind` of gap, and the `reason` if known.
Incomplete = dict[str, Any]
#: Each kind of gap, with what a report calls the sentences that have it.
INCOMPLETE_KINDS = {
    "failed": "requests that failed",
    "refused": "sentences that the system refused",
    "cut_off": "answers that were cut off",
}
_MOST_IDS_NAMED = 10


# With `forbid_unknown_fields`, a file's reader notices a field that it would otherwise drop.
class Mention(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A source or a target. Offsets count characters from 0, and the end is exclusive."""

    text: str
    start: int | None = None
    end: int | None = None
    #: Other mentions of the same person or thing.
    same_as: tuple["Mention", ...] = ()
    #: For a source, the fullest name that the document gives that person or body.
    speaker: str | None = None
    #: The start and end, in the sentence, of a source's noun phrase or of a target's own clause.
    phrase: tuple[int, int] | None = None


class Attitude(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """How `source` presents `target`: as true, probable, unknown or false."""

    #: The chain of sources below the author, outermost first. It is empty for the author.
    source: tuple[Mention, ...]
    target: Mention
    label: str | None = None
    #: From -3, certainly false, to 3, certainly true.
    score: float | None = None
    #: The corpus's own label, such as FactBank's PS+.
    raw_label: str | None = None
    confidence: float | None = None


class Record(Struct, frozen=True, gc=False):
    """A sentence and its attitudes, from a corpus or from a system."""

    id: str
    text: str
    attitudes: tuple[Attitude, ...] = ()
    document: str | None = None
    #: Whose attitudes the record lists. See `fact_eval.projections`.
    projection: str = "chains"
    #: False where only some of the sentence's targets are labelled.
    exhaustive: bool = True
    #: The string that a generative model wrote, and the name of its format.
    output: str | None = None
    format: str | None = None
    #: A file's other fields, and a prediction's notes. See `PredictionNotes`.
    extra: dict[str, Any] = field(default_factory=dict)
    #: True if `output` is stated to cover `chains`, which is otherwise only the default.
    states_chains: bool = False

    def _repr_html_(self) -> str:
        """Return the table that a notebook shows for this record."""
        rows = [
            {"source": chain_name(each), "target": each.target.text, "label": each.label}
            | {"score": each.score, "confidence": each.confidence}
            for each in self.attitudes
        ]
        note = f"{self.id}: {self.text}"
        if self.extra.get("refusal"):
            note += f"\nNot labelled: {self.extra['refusal']}"
        elif self.output and not rows:
            note += f"\nOutput: {self.output}"
        return html_of_dicts(rows, note)


def mention_at(text: str, start: int, end: int) -> Mention:
    """Return the mention that covers `text[start:end]`."""
    return Mention(text[start:end], start, end)


def bare_mention(mention: Mention) -> Mention:
    """Return a mention's words and offsets alone, which is all that two systems must agree on."""
    return Mention(mention.text, mention.start, mention.end)


def phrase_text(mention: Mention, text: str) -> str:
    """Return a mention's phrase in the sentence `text`, or its own words if it has no phrase."""
    if mention.phrase is None:
        return mention.text
    start, end = mention.phrase
    return text[start:end]


def chain_of(attitude: Attitude) -> tuple[Mention, ...]:
    """Return an attitude's sources without the author, whom `author-triplets` writes out."""
    return tuple(
        source for source in attitude.source if source.text != AUTHOR or source.start is not None
    )


def chain_name(attitude: Attitude) -> str:
    """Return whose attitude it is: `AUTHOR`, or the sources from the outermost, as `Wu > she`."""
    return " > ".join(source.text for source in chain_of(attitude)) or AUTHOR


def speaker_name(attitude: Attitude) -> str:
    """Return who holds an attitude: the innermost source's speaker, else its word, or AUTHOR."""
    chain = chain_of(attitude) if attitude.source else ()
    if not chain:
        return AUTHOR
    return chain[-1].speaker or chain[-1].text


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
    quoted: tuple[tuple[int, int], ...] = ()
    #: Why the system made no prediction for the sentence.
    refusal: str | None = None
    #: The server gave no answer, so the model was never tested. `refusal` has the reason.
    request_failed: bool = False


NO_NOTES = PredictionNotes()
NOTE_NAMES = frozenset(PredictionNotes.__struct_fields__)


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
        # A new note replaces an earlier one, but an earlier refusal or a user's field is kept.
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
    was_predicted = _is_own_prediction(record, earlier)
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


def _is_own_prediction(record: Record, notes: PredictionNotes) -> bool:
    """Return whether `record` has a mark that this toolkit's predictions have and gold lacks."""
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
