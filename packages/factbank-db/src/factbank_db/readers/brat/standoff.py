"""Parsing brat's standoff format: a text in NAME.txt, and its annotations in NAME.ann.

brat.nlplab.org/standoff.html describes the format. This module knows nothing of factuality.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fact_eval import FactError, Span, shown
from factbank_db.corpus import Note
from factbank_db.readers import text_as_saved
from factbank_db.sentences import trimmed

_BYTE_ORDER_MARK = "\ufeff"
# brat copies a carriage return of the text into an annotation's words, where it ends no line.
_LINE_END = re.compile(r"\n|\r(?=\S{1,40}\t)")
_OFFSETS = r"[0-9]{1,9} [0-9]{1,9}"
_TEXT_BOUND = re.compile(rf"(T\S*)\s+(\S+) +({_OFFSETS}(?:; ?{_OFFSETS})*)\s+(\S.*)")
_EVENT = re.compile(r"(E\S*)\s+([^\s:]+):(\S+)((?:\s+[^\s:]+:\S+)*)")
_RELATION = re.compile(r"(R\S*)\s+(\S+)\s+([^\s:]+:\S+)\s+([^\s:]+:\S+)")
_ATTRIBUTE = re.compile(r"([AM]\S*)\s+(\S+)\s+(\S+)\s*(.*)")
_REMARK = re.compile(r"(?:#|\*\s|N[0-9]+\s).*")
_NOT_IN_PLAIN_TEXT = re.compile(rf"\A{_BYTE_ORDER_MARK}|\r(?=\n)")


class BratMark(NamedTuple):
    """An entity or an event. `anchor` is the id of the text-bound annotation with its words."""

    type: str
    anchor: str
    place: str


class BratLink(NamedTuple):
    """A relation from one annotation to another, or a role that leads from an event to a filler."""

    name: str
    first: str
    second: str
    is_role: bool
    place: str


class BratAttribute(NamedTuple):
    """An attribute of the annotation whose id is `owner`. A flag has an empty value."""

    name: str
    owner: str
    value: str
    place: str


class _Words(NamedTuple):
    """The words of a text-bound annotation, and the offsets that are written for their pieces."""

    pieces: list[Span]
    written: str


@dataclass
class BratDocument:
    """A text, with LF line endings and no byte order mark, and its annotations by their ids."""

    text: str = ""
    marks: dict[str, BratMark] = field(default_factory=dict)
    #: Where each text-bound annotation lies in `text`, from its first piece to its last.
    spans: dict[str, Span] = field(default_factory=dict)
    links: list[BratLink] = field(default_factory=list)
    attributes: list[BratAttribute] = field(default_factory=list)

    def span(self, mark_id: str) -> Span:
        return self.spans[self.marks[mark_id].anchor]

    def words(self, mark_id: str) -> str:
        start, end = self.span(mark_id)
        return self.text[start:end]


def read_standoff(ann_file: Path, text_file: Path, notes: list[Note]) -> BratDocument:
    """Return one document. Raise FactError for a line that is unreadable or misses the text."""
    document = BratDocument()
    words: dict[str, _Words] = {}
    content = text_as_saved(ann_file).removeprefix(_BYTE_ORDER_MARK)
    for number, written in enumerate(_LINE_END.split(content), 1):
        line, place = written.strip(), f"{ann_file}, line {number}"
        if _REMARK.fullmatch(line):
            kind = "annotator's note, equivalence or normalization: not read"
            notes.append(Note(kind, place, line))
        elif line:
            _add_line(document, words, line, place)
    _check_references(document, words)
    _place_words(document, words, text_as_saved(text_file), notes)
    return document


def _add_line(document: BratDocument, words: dict[str, _Words], line: str, place: str) -> None:
    line_id = line.split()[0]
    if line_id in document.marks:
        raise FactError(f"{place}: The id {shown(line_id)} is used twice. Give each its own.")
    if match := _TEXT_BOUND.fullmatch(line):
        _, mark_type, offsets, written = match.groups()
        pairs = [piece.split() for piece in offsets.split(";")]
        words[line_id] = _Words([(int(start), int(end)) for start, end in pairs], written)
        document.marks[line_id] = BratMark(mark_type, line_id, place)
    elif match := _EVENT.fullmatch(line):
        _, mark_type, trigger, roles = match.groups()
        document.marks[line_id] = BratMark(mark_type, trigger, place)
        for argument in roles.split():
            role, _, filler = argument.partition(":")
            # brat numbers a repeated role, as in Source and Source2.
            document.links.append(BratLink(role.rstrip("0123456789"), line_id, filler, True, place))
    elif match := _RELATION.fullmatch(line):
        _, name, first, second = match.groups()
        if first.lower().startswith("arg2:"):
            first, second = second, first
        ends = first.partition(":")[2], second.partition(":")[2]
        document.links.append(BratLink(name, *ends, False, place))
    elif match := _ATTRIBUTE.fullmatch(line):
        _, name, owner, value = match.groups()
        document.attributes.append(BratAttribute(name, owner, value, place))
    else:
        raise FactError(
            f"{place}: The line {shown(line)} is not a brat annotation. Correct it or remove it."
        )


def _check_references(document: BratDocument, words: dict[str, _Words]) -> None:
    for mark in document.marks.values():
        if mark.anchor not in words:
            raise FactError(f"{mark.place}: The trigger {shown(mark.anchor)} is missing. Add it.")
    references = [(attribute.owner, attribute.place) for attribute in document.attributes]
    for link in document.links:
        references += [(link.first, link.place), (link.second, link.place)]
    for mark_id, place in references:
        if mark_id not in document.marks:
            raise FactError(
                f"{place}: No entity or event has the id {shown(mark_id)}. "
                "Refer to an entity or an event, or remove the line."
            )


def _place_words(
    document: BratDocument, words: dict[str, _Words], as_saved: str, notes: list[Note]
) -> None:
    """Set the document's text and spans. No annotation is moved to other words."""
    counted = min(_ways_to_count(as_saved), key=lambda text: len(_misplaced(words, text)))
    misplaced = _misplaced(words, counted)
    if misplaced:
        pieces, written = words[misplaced[0]]
        place, found = document.marks[misplaced[0]].place, _words_at(pieces, counted)
        raise FactError(
            f"{place}: The text has {shown(found)} at these offsets, and not {shown(written)}. "
            "Restore the text that was annotated, or correct the offsets."
        )
    removed = [match.start() for match in _NOT_IN_PLAIN_TEXT.finditer(counted)]
    document.text = _NOT_IN_PLAIN_TEXT.sub("", counted)
    for mark_id, (pieces, written) in words.items():
        offsets = [offset - bisect_left(removed, offset) for piece in pieces for offset in piece]
        document.spans[mark_id] = trimmed(document.text, min(offsets), max(offsets))
        if document.words(mark_id).split() != written.split():
            kind = "discontinuous span: read from its first word to its last"
            notes.append(Note(kind, document.marks[mark_id].place, document.words(mark_id)))


def _ways_to_count(as_saved: str) -> list[str]:
    """Return the texts that the offsets may count in, starting with the file as it is.

    Versions of brat differ on whether CRLF is one character, and git and editors convert files.
    """
    with_lf = as_saved.replace("\r\n", "\n")
    texts = [as_saved, with_lf, with_lf.replace("\n", "\r\n")]
    return list(dict.fromkeys([*texts, *(text.removeprefix(_BYTE_ORDER_MARK) for text in texts)]))


def _misplaced(words: dict[str, _Words], text: str) -> list[str]:
    """Return the ids of the annotations whose words are not at their offsets in `text`."""
    return [
        mark_id
        for mark_id, (pieces, written) in words.items()
        if _words_at(pieces, text).split() != written.split()
    ]


def _words_at(pieces: list[Span], text: str) -> str:
    return " ".join(text[start:end] for start, end in pieces)
