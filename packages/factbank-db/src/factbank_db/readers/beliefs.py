"""What the LU and LDCCB readers share.

Both corpora are XML that marks the author's committed beliefs by their offsets in a document.
This module parses such XML safely, and turns a marked document into one record for each sentence.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fact_eval import Attitude, FactError, Record, Span, mention_at
from factbank_db.corpus import Entry, Note
from factbank_db.readers.documents import check_size, trimmed


class MarkedBelief(NamedTuple):
    """A label on a stretch of a document."""

    start: int
    end: int
    label: str
    #: The file and the annotation that give the label, for use in notes.
    place: str
    future: bool = False


def read_xml(path: Path) -> Element:
    """Return the root of an XML file. No entity is expanded, and no other file is read."""
    check_size(path)
    try:
        root: Element = fromstring(path.read_bytes())
    except DefusedXmlException:
        raise FactError(
            f"{path}: This file declares XML entities, which are not read. Remove its DOCTYPE."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise FactError(
            f"{path}: This file is not well-formed XML ({error}). Correct it at that place."
        ) from None
    return root


def belief_entries(
    document: str,
    text: str,
    sentences: Sequence[Span],
    beliefs: Iterable[MarkedBelief],
    notes: list[Note],
) -> list[Entry]:
    """Return an entry for each of the spans in `sentences`, with the beliefs that lie in it."""
    starts = [start for start, _ in sentences]
    ends = [end for _, end in sentences]
    beliefs_of_sentence: list[dict[Span, MarkedBelief]] = [{} for _ in sentences]
    for belief in sorted(beliefs, key=lambda belief: (belief.start, belief.end)):
        start, end = trimmed(text, belief.start, belief.end)
        index = bisect_right(starts, start) - 1
        if index < 0 or not start < end <= ends[index]:
            kind = "annotation that is not within one sentence: skipped"
            notes.append(Note(kind, belief.place, repr(text[start:end][:80])))
            continue
        span_in_sentence = (start - starts[index], end - starts[index])
        first = beliefs_of_sentence[index].setdefault(span_in_sentence, belief)
        if first.label != belief.label:
            kind = "one target with two labels: first kept"
            notes.append(Note(kind, belief.place, f"{first.label} and {belief.label}"))
    entries = []
    for index, (start, end) in enumerate(sentences):
        one_line = re.sub(r"[\r\n]", " ", text[start:end])
        entries.append(Entry(_record(document, index + 1, one_line, beliefs_of_sentence[index])))
    return entries


def _record(document: str, number: int, text: str, beliefs: dict[Span, MarkedBelief]) -> Record:
    attitudes = tuple(
        Attitude((), mention_at(text, *span), belief.label) for span, belief in beliefs.items()
    )
    future = [list(span) for span, belief in beliefs.items() if belief.future]
    extra = {"future_targets": future} if future else {}
    return Record(f"{document}:{number}", text, attitudes, document, "author", extra=extra)
