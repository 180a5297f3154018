"""Find the quotations that run over several sentences, which one sentence cannot show."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval import MAX_SENTENCE_CHARACTERS, Record, Span
from fact_train.documents.boundaries import has_words

#: The field of a record that lists its quoted stretches, without their marks.
QUOTED = "quoted"
#: A quotation mark that finds no partner within this reach is a stray one.
MAX_SENTENCES, MAX_PARAGRAPHS = 200, 6

SINGLE_MARKS = "`'‘’‚"
_MARK = re.compile(r"``|''|[\"“”„«»]|(?<!\w)[`'‘’‚]|[`'‘’‚](?!\w)")
_OPENS, _CLOSES = ("``", "`", "“", "‘", "„", "‚", "«"), ("''", "”", "’", "»")
_ELISION = re.compile(r"(?:\d\ds?|s|d|m|n|t|re|ve|ll|em|til|till|tis|twas|cause|bout|round)\b")
_MEASURE = re.compile(r"(?<!\d)\d{1,3} ?$|[¼½¾]$")
_INTRODUCTION = re.compile(r"(?:said|says|saying|added|adding|wrote|asked) ?, ?$")
_PUNCTUATION = tuple(".,;:!?…。！？")


class Gap(IntEnum):
    """What lies between a sentence and the one before it."""

    SPACE = 0
    LINE = 1
    PARAGRAPH = 2


class _Reach(IntEnum):
    """How far back a closing mark may look. One that may be an inch or a possessive looks least."""

    SENTENCE = 0
    PARAGRAPH = 1
    DOCUMENT = 2


class _Mark(NamedTuple):
    start: int
    end: int
    is_single: bool
    opens: bool
    reach: _Reach


@dataclass
class _Held:
    record: Record
    gap: Gap
    paragraph: int
    quoted: list[Span] = field(default_factory=list)


@dataclass
class _Opening:
    sentence: int
    mark: _Mark
    #: Whether a doubtful mark has closed it. That counts unless a plain one follows.
    seems_closed: bool = False


def mark_quotations(sentences: Iterable[tuple[Record, Gap]]) -> Iterator[Record]:
    """One document's records, with `quoted` on those that a quotation fills or runs beyond."""
    finder = _Finder()
    for record, gap in sentences:
        finder.add(record, gap)
        if len(finder.held) > MAX_SENTENCES:
            yield finder.release()
    while finder.held:
        yield finder.release()


def is_running_text(sentences: Iterable[str]) -> bool:
    """Whether quotations close after they open, as they do not in a shuffled list."""
    finder = _Finder()
    for text in sentences:
        finder.add(Record("", text), Gap.LINE)
    return finder.strays <= max(1, finder.crossings // 3)


class _Finder:
    """Pairs marks among the latest sentences. Sentences are numbered from the document's start."""

    def __init__(self) -> None:
        self.held: deque[_Held] = deque()
        self.first = 0
        self.paragraph = 0
        self.open: dict[bool, list[_Opening]] = {False: [], True: []}
        self.strays = self.crossings = 0

    @property
    def last(self) -> int:
        return self.first + len(self.held) - 1

    def add(self, record: Record, gap: Gap) -> None:
        self.paragraph += gap == Gap.PARAGRAPH
        self.held.append(_Held(record, gap, self.paragraph))
        # A text over the limit will be refused, and its marks could take long to pair.
        for mark in _marks(record.text[:MAX_SENTENCE_CHARACTERS]):
            (self._open if mark.opens else self._close)(mark, self.open[mark.is_single])

    def release(self) -> Record:
        for stack in self.open.values():
            while stack and stack[0].sentence == self.first:
                stack.pop(0)
        held = self.held.popleft()
        self.first += 1
        spans = [s for s in _merged(held.quoted) if has_words(held.record.text[s[0] : s[1]])]
        extra = held.record.extra | {QUOTED: [list(span) for span in spans]}
        return replace(held.record, extra=extra) if spans else held.record

    def _open(self, mark: _Mark, stack: list[_Opening]) -> None:
        while stack and stack[-1].seems_closed:
            stack.pop()
        gap = self.held[-1].gap if mark.start == 0 else Gap.SPACE
        if stack and gap:
            # Each paragraph of a long quotation opens with a mark, and only the last one closes.
            between = range(stack[0].sentence + 1, self.last)
            if all(self.held[number - self.first].gap < gap for number in between):
                self._quote(stack[0], self.last - 1, len(self.held[-2].record.text))
        if stack and (gap or self._paragraphs_since(stack[-1])):
            stack.clear()
        stack.append(_Opening(self.last, mark))

    def _close(self, mark: _Mark, stack: list[_Opening]) -> None:
        if not stack:
            self.strays += mark.reach == _Reach.DOCUMENT and not mark.is_single
        elif mark.reach == _Reach.SENTENCE:
            if stack[-1].sentence == self.last:
                stack[-1].seems_closed = True
        else:
            # Of a doubtfully closed quotation and an open one around it, the open one needs it.
            while len(stack) > 1 and stack[-1].seems_closed:
                stack.pop()
            reach = MAX_PARAGRAPHS if mark.reach == _Reach.DOCUMENT else 0
            opening = stack.pop()
            if self._paragraphs_since(opening) <= (0 if opening.seems_closed else reach):
                self._quote(opening, self.last, mark.start)

    def _paragraphs_since(self, opening: _Opening) -> int:
        return self.paragraph - self.held[opening.sentence - self.first].paragraph

    def _quote(self, opening: _Opening, last: int, end: int) -> None:
        self.crossings += last > opening.sentence
        for number in range(opening.sentence, last + 1):
            held = self.held[number - self.first]
            text = held.record.text
            span = (
                opening.mark.end if number == opening.sentence else 0,
                end if number == last else len(text),
            )
            # The model sees the whole of a quotation that stays within its sentence.
            if last > opening.sentence or end == len(text) or fills(span, text):
                held.quoted.append(span)


def fills(span: Span, text: str) -> bool:
    """Whether `text` has no word outside `span`, and so names no speaker."""
    return not has_words(text[: span[0]]) and not has_words(text[span[1] :])


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _marks(text: str) -> Iterator[_Mark]:
    is_open = {False: False, True: False}
    straight_left = text.count('"')
    for match in _MARK.finditer(text):
        start, end = match.span()
        before, after = text[max(start - 12, 0) : start], text[end : end + 8]
        is_single = match[0] in SINGLE_MARKS
        opens = _opens(match[0], before, after)
        if opens is None:
            ends_clause = before.rstrip().endswith(tuple(",.!?")) and not _INTRODUCTION.search(
                before
            )
            is_paired = straight_left % 2 == 0
            opens = match[0] == '"' and not is_open[False] and (is_paired or not ends_clause)
        straight_left -= match[0] == '"'
        if not (opens and is_single and (match[0] == "’" or _ELISION.match(after))):
            is_open[is_single] = opens
            yield _Mark(start, end, is_single, opens, _reach(is_single, before, after))


def _opens(mark: str, before: str, after: str) -> bool | None:
    """Spacing decides, as people type the wrong mark, and then shape. None if neither can."""
    free_left = not before.strip("\"'`“‘") or before.rstrip("\"'`“‘")[-1] in " \t\r\n\xa0([{—–"
    free_right = not after or after[0].isspace() or after[0] in ",;:!?)]}—" or after[:2] in ". "
    if free_left != free_right:
        return free_left
    if mark in _OPENS or mark in _CLOSES:
        return mark in _OPENS
    if not free_left:
        return None if after[0].isalnum() and not before[-1].isdigit() else False
    if not before.strip() or not after.strip():
        return bool(after.strip())
    return None


def _reach(is_single: bool, before: str, after: str) -> _Reach:
    if before.rstrip("\"'”’) ").endswith(_PUNCTUATION):
        return _Reach.DOCUMENT
    is_doubtful = is_single or _MEASURE.search(before)
    ends_clause = after.lstrip().startswith(_PUNCTUATION) and not (is_single and before[-1:] == "s")
    return _Reach.SENTENCE if is_doubtful and not ends_clause else _Reach.PARAGRAPH
