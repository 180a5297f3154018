"""The record: one sentence with its attitudes. Every corpus and every model uses this type."""

from typing import Any

from msgspec import Struct, field

from fact_eval.notebooks import html_of_dicts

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
    #: A file's other fields, and a prediction's notes. See `fact_eval.notes`.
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
