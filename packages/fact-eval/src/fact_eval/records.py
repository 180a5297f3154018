"""The record: one sentence with its attitudes. Every corpus and every model speaks in these."""

from typing import Any

from msgspec import Struct, field

AUTHOR = "AUTHOR"
GEN = "GEN"
DUMMY = "DUMMY"
UNPLACED_SOURCES = (AUTHOR, GEN, DUMMY)

PROJECTIONS = ("chains", "author", "source-target", "author-triplets", "opinion", "legacy-2017")
AUTHOR_PROJECTIONS = ("author", "author-triplets", "legacy-2017")

MAX_CHAIN_DEPTH = 16
MAX_SENTENCE_CHARACTERS = 20_000


class Mention(Struct, frozen=True, omit_defaults=True, gc=False):
    """A source or target. Offsets count characters, end exclusive; GEN and DUMMY have none."""

    text: str
    start: int | None = None
    end: int | None = None
    same_as: tuple["Mention", ...] = ()


class Attitude(Struct, frozen=True, omit_defaults=True, gc=False):
    """How `source` presents `target`. The chain runs outermost first; empty is the author."""

    source: tuple[Mention, ...]
    target: Mention
    label: str | None = None
    score: float | None = None
    raw_label: str | None = None
    confidence: float | None = None


class Record(Struct, frozen=True, gc=False):
    """A sentence and its attitudes, with what they cover.

    `exhaustive` is false where only some targets are labelled. Whether a system was given its
    targets is a note: see `fact_eval.notes`.
    A generative prediction keeps its raw string in `output`, written in `format`.
    `extra` holds a file's other fields, which pass through prediction unchanged.
    """

    id: str
    text: str
    attitudes: tuple[Attitude, ...] = ()
    document: str | None = None
    projection: str = "chains"
    exhaustive: bool = True
    output: str | None = None
    format: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)


def mention_at(text: str, start: int, end: int) -> Mention:
    """The mention that covers `text[start:end]`."""
    return Mention(text[start:end], start, end)


def chain_of(attitude: Attitude) -> tuple[Mention, ...]:
    """Return an attitude's sources without the author, whom `author-triplets` writes out."""
    return tuple(
        source for source in attitude.source if source.text != AUTHOR or source.start is not None
    )


def chain_name(attitude: Attitude) -> str:
    """Return whose attitude it is: `AUTHOR`, or the sources from the outermost, as `Wu > she`."""
    return " > ".join(source.text for source in chain_of(attitude)) or AUTHOR


def names_author(source: str, text: str) -> bool:
    """Whether a written source is AUTHOR, or `Author` where the sentence has no such word."""
    return source == AUTHOR or (source.upper() == AUTHOR and source not in text)
