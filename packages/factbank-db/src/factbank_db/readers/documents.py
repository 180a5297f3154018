"""What the readers of whole documents share: a document's text, its sentences and their records.

The last part serves LU and LDCCB, which are XML that marks the author's beliefs by their offsets.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fact_eval import Attitude, FactError, Mention, Record, Span, mention_at, position
from factbank_db.corpus import Entry, Note
from factbank_db.readers import word_starts
from factbank_db.sentences import sentence_spans

MAX_DOCUMENT_BYTES = 64 * 2**20
SOURCE_ELSEWHERE = "source with no words in the event's sentence: read as DUMMY"


def check_size(path: Path) -> None:
    """Raise FactError if a document is too large to be read whole."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FactError(
            f"{path}: This file is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB. "
            "Put each document in a file of its own."
        )


def text_as_saved(path: Path) -> str:
    """Return a file's text with its own line endings and its byte order mark, if it has one."""
    check_size(path)
    try:
        return path.read_bytes().decode("utf-8")
    except UnicodeDecodeError:
        raise FactError(f"{path}: This file is not UTF-8 text. Save it as UTF-8.") from None


def trimmed(text: str, start: int, end: int) -> Span:
    """Return the span without the white space at its ends."""
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def sentences_around(text: str, marked: Iterable[Span]) -> list[Span]:
    """Return the sentences of `text`. Two are joined if one of the `marked` spans lies in both."""
    ordered = sorted(marked)
    marked_starts = [start for start, _ in ordered]
    # Item N is the furthest end among the first N spans.
    furthest_ends = [0, *accumulate((end for _, end in ordered), max)]
    sentences: list[Span] = []
    for start, end in sentence_spans(text):
        is_crossed = furthest_ends[bisect_left(marked_starts, start)] > start
        if sentences and is_crossed:
            previous_start, _ = sentences.pop()
            sentences.append((previous_start, end))
        else:
            sentences.append((start, end))
    return sentences


def mention_of_words(words: Sequence[str], start: int, end: int) -> Mention | None:
    """Return the mention of `words[start:end]` in `" ".join(words)`, or None if there is none."""
    if not 0 <= start < end <= len(words) or not "".join(words[start:end]).strip():
        return None
    starts = word_starts(words)
    return mention_at(" ".join(words), starts[start], starts[end] - 1)


class DocumentSentences:
    """Collects the attitudes of one document's sentences, which are counted from 0."""

    def __init__(self, name: str, texts: Sequence[str], notes: list[Note]) -> None:
        self.name = name
        self.texts = texts
        self.notes = notes
        self.attitudes: list[dict[tuple[Mention, ...], Attitude]] = [{} for _ in texts]
        #: The sentences in which some event is left without a label.
        self.incomplete: set[int] = set()

    def add(self, sentence: int, attitude: Attitude, place: str) -> None:
        """Add an attitude, unless the sentence has one with the same sources and target."""
        mentions = (*attitude.source, attitude.target)
        if mentions in self.attitudes[sentence]:
            kind = "second label from one source for one event: first kept"
            self.notes.append(Note(kind, place, attitude.target.text))
        else:
            self.attitudes[sentence][mentions] = attitude

    def skip(self, sentence: int, reason: str, place: str, detail: str) -> None:
        """Note why an event of the sentence has no attitude."""
        self.notes.append(Note(f"{reason}: skipped", place, detail))
        self.incomplete.add(sentence)

    def entries(self, projection: str) -> list[Entry]:
        """Return an entry for each sentence. It is exhaustive if the author labels every event."""
        entries = []
        for index, text in enumerate(self.texts):
            attitudes = sorted(self.attitudes[index].values(), key=_reading_order)
            targets = {attitude.target for attitude in attitudes}
            of_author = {attitude.target for attitude in attitudes if not attitude.source}
            exhaustive = index not in self.incomplete and targets == of_author
            record_id = f"{self.name}:{index + 1}"
            record = Record(record_id, text, tuple(attitudes), self.name, projection, exhaustive)
            entries.append(Entry(record))
        return entries


def _reading_order(attitude: Attitude) -> list[tuple[float, float]]:
    return [position(mention) for mention in (attitude.target, *attitude.source)]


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
