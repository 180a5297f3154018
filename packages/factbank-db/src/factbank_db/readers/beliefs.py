"""What LU and LDCCB share: the author's committed beliefs, marked by offsets in a document."""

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


class Belief(NamedTuple):
    """A label on a stretch of a document. `place` says where its file gives it."""

    start: int
    end: int
    label: str
    place: str
    future: bool = False


def trimmed(text: str, start: int, end: int) -> Span:
    """The span without the white space at its ends."""
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def belief_entries(
    document: str, text: str, breaks: Iterable[Span], beliefs: Iterable[Belief], notes: list[Note]
) -> list[Entry]:
    """The sentences between `breaks`, each with its beliefs."""
    spans = _between(text, breaks)
    starts = [start for start, _ in spans]
    held: list[dict[Span, Belief]] = [{} for _ in spans]
    for belief in sorted(beliefs, key=lambda belief: belief[:2]):
        start, end = trimmed(text, belief.start, belief.end)
        index = bisect_right(starts, start) - 1
        if index < 0 or not start < end <= spans[index][1]:
            kind = "annotation that is not within one sentence: skipped"
            notes.append(Note(kind, belief.place, repr(text[start:end][:80])))
            continue
        kept = held[index].setdefault((start - starts[index], end - starts[index]), belief)
        if kept.label != belief.label:
            kind = "one target with two labels: first kept"
            notes.append(Note(kind, belief.place, f"{kept.label} and {belief.label}"))
    return [
        Entry(_record(document, number, re.sub(r"[\r\n]", " ", text[start:end]), labelled))
        for number, ((start, end), labelled) in enumerate(zip(spans, held, strict=True), 1)
    ]


def _between(text: str, breaks: Iterable[Span]) -> Sequence[Span]:
    edges = [0, *(edge for span in breaks for edge in span), len(text)]
    spans = (trimmed(text, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [(start, end) for start, end in spans if start < end]


def _record(document: str, number: int, text: str, beliefs: dict[Span, Belief]) -> Record:
    attitudes = tuple(Attitude((), mention_at(text, *span), b.label) for span, b in beliefs.items())
    future = [list(span) for span, belief in beliefs.items() if belief.future]
    extra = {"future_targets": future} if future else {}
    return Record(f"{document}:{number}", text, attitudes, document, "author", extra=extra)


MAX_DOCUMENT_BYTES = 64 * 2**20


def read_xml(path: Path) -> Element:
    """The root of the XML file at `path`."""
    check_size(path)
    try:
        root: Element = fromstring(path.read_bytes())
    except DefusedXmlException:
        raise FactError(f"{path} declares XML entities; remove its DOCTYPE") from None
    except (ParseError, LookupError, ValueError) as error:
        raise FactError(f"{path} is not well-formed XML ({error}); mend it there") from None
    return root


def check_size(path: Path) -> None:
    """Refuse a document that is too large to be read whole."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FactError(
            f"{path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB; use one file a document"
        )
