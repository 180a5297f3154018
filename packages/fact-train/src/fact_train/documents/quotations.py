"""Find the quotations that run over several sentences, which no single sentence can show.

In `"We won. The mill will shut. It is over," Wu said.` the middle sentence has no mark. This
module pairs opening and closing marks across sentences, and gives each record that a quotation
fills or runs beyond the note `quoted`. Single and double marks are paired separately.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from fact_eval import MAX_SENTENCE_CHARACTERS, PredictionNotes, Record, Span, with_notes
from factbank_db import unescape_quotation_marks

#: A quotation mark that finds no partner within this distance quotes nothing.
MAX_SENTENCES, MAX_PARAGRAPHS = 200, 6
SINGLE_MARKS = "`'‘’‚"
# Quotations around this many open ones are forgotten, which bounds the time for each sentence.
_DEEPEST_NESTING = 8


class Gap(IntEnum):
    """What lies between a sentence and the one before it. The value counts the line breaks."""

    SPACE = 0
    LINE = 1
    PARAGRAPH = 2


def mark_quotations(sentences: Iterable[tuple[Record, Gap]]) -> Iterator[Record]:
    """Yield one document's records, with `quoted` on those that need it."""
    pairer = _MarkPairer()
    # A sentence waits here, because a later mark may still close a quotation around it.
    waiting: deque[_Sentence] = deque()
    for record, gap in sentences:
        waiting.append(pairer.add(record, gap))
        if len(waiting) > MAX_SENTENCES:
            oldest = waiting.popleft()
            pairer.forget_quotations_from(oldest)
            yield oldest.marked_record()
    for sentence in waiting:
        yield sentence.marked_record()


def marks_pair_up(sentences: Iterable[str]) -> bool:
    """Return whether most closing marks follow an opening one, which is not so in shuffled text."""
    pairer = _MarkPairer()
    for text in sentences:
        pairer.add(Record("", text), Gap.LINE)
    return pairer.unopened_quotations <= max(1, pairer.long_quotations // 3)


def quoted_stretches(text: str) -> list[Span]:
    """Return the stretches of one sentence that its own marks show to be quoted."""
    stretches = []
    opened: dict[bool, int] = {}
    for mark in _marks(text):
        if mark.opens:
            opened.setdefault(mark.is_single, mark.end)
        elif mark.is_single in opened:
            stretches.append((opened.pop(mark.is_single), mark.start))
        elif mark.reach == _Reach.DOCUMENT and not stretches:
            stretches.append((0, mark.start))
    if False in opened:  # A double mark is still open. A single one may be an apostrophe.
        stretches.append((opened[False], len(text)))
    return stretches


# The marks of one sentence


class _Reach(Enum):
    """How far back a closing mark may find its opening mark."""

    #: The mark may be an inch sign or a possessive, as in `12"` and `workers'`.
    SENTENCE = auto()
    #: The mark follows a word.
    PARAGRAPH = auto()
    #: The mark follows punctuation, so it certainly closes a quotation.
    DOCUMENT = auto()


class _Mark(NamedTuple):
    start: int
    end: int
    is_single: bool
    opens: bool
    reach: _Reach


# An apostrophe between two letters is no mark.
_MARK = re.compile(r"``|''|[\"“”„«»]|(?<!\w)[`'‘’‚]|[`'‘’‚](?!\w)")
_OPENING_SHAPES = ("``", "`", "“", "‘", "„", "‚", "«")
_CLOSING_SHAPES = ("''", "”", "’", "»")
# An apostrophe before one of these stands for missing letters, as in `'90s` and `'em`.
_SHORTENED_WORD = re.compile(
    r"(?:\d\ds?|s|d|m|n|t|re|ve|ll|em|til|till|tis|twas|cause|bout|round)\b"
)
_NUMBER_OF_INCHES = re.compile(r"(?<!\d)\d{1,3} ?$|[¼½¾]$")
_VERB_THAT_INTRODUCES = re.compile(r"(?:said|says|saying|added|adding|wrote|asked) ?, ?$")
_PUNCTUATION = tuple(".,;:!?…。！？")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def _marks(text: str) -> Iterator[_Mark]:
    """Yield the quotation marks of one sentence, in order."""
    is_double_open = False
    straight_marks_left = text.count('"')
    for match in _MARK.finditer(text):
        symbol = match[0]
        start, end = match.span()
        before, after = text[max(start - 12, 0) : start], text[end : end + 8]
        opens = _opens(symbol, before, after)
        if opens is None:
            may_open = symbol == '"' and not is_double_open
            has_partner = straight_marks_left % 2 == 0
            opens = may_open and (has_partner or not _ends_quoted_clause(before))
        if symbol == '"':
            straight_marks_left -= 1
        is_single = symbol in SINGLE_MARKS
        if is_single and opens and (symbol == "’" or _SHORTENED_WORD.match(after)):
            continue  # This is an apostrophe.
        if not is_single:
            is_double_open = opens
        yield _Mark(start, end, is_single, opens, _reach(is_single, before, after))


def _opens(symbol: str, before: str, after: str) -> bool | None:
    """Return whether a mark opens a quotation, or None if its surroundings do not show that.

    The spacing counts for more than the shape, because people often type the wrong shape.
    """
    left = before.rstrip("\"'`“‘")
    is_free_on_left = not left or left[-1] in " \t\r\n\xa0([{—–"
    is_free_on_right = (
        not after or after[0].isspace() or after[0] in ",;:!?)]}—" or after[:2] in (".", ". ")
    )
    if is_free_on_left != is_free_on_right:
        return is_free_on_left
    if symbol in _OPENING_SHAPES or symbol in _CLOSING_SHAPES:
        return symbol in _OPENING_SHAPES
    if not is_free_on_left:
        is_between_words = after[0].isalnum() and not before[-1].isdigit()
        return None if is_between_words else False
    if not after.strip():
        return False
    return True if not before.strip() else None


def _ends_quoted_clause(before: str) -> bool:
    """Return whether `before` ends as `It is over ,` does, and not as `Wu said ,` does."""
    ends_clause = before.rstrip().endswith((",", ".", "!", "?"))
    return ends_clause and not _VERB_THAT_INTRODUCES.search(before)


def _reach(is_single: bool, before: str, after: str) -> _Reach:
    if before.rstrip("\"'”’) ").endswith(_PUNCTUATION):
        return _Reach.DOCUMENT
    if is_single and before.endswith("s"):
        return _Reach.SENTENCE
    if after.lstrip().startswith(_PUNCTUATION):
        return _Reach.PARAGRAPH
    if is_single or _NUMBER_OF_INCHES.search(before):
        return _Reach.SENTENCE
    return _Reach.PARAGRAPH


# Pairing the marks of a document


@dataclass
class _Sentence:
    record: Record
    #: The text with entities such as `&quot;` written as marks, and its offsets in the record.
    text: str
    offsets: Sequence[int]
    gap: Gap
    paragraph: int
    quoted: list[Span] = field(default_factory=list)

    def has_words(self, start: int, end: int) -> bool:
        """Return whether a stretch of the text has a letter or a digit."""
        return _LETTER_OR_DIGIT.search(self.text, start, end) is not None

    def marked_record(self) -> Record:
        """Return the record, with the note `quoted` if a quotation holds any of its words."""
        spans = [span for span in _merged(self.quoted) if self.has_words(*span)]
        quoted = tuple((self.offsets[start], self.offsets[end]) for start, end in spans)
        return with_notes(self.record, PredictionNotes(quoted=quoted)) if quoted else self.record


@dataclass
class _OpenQuotation:
    #: The sentences from the one with the opening mark to the newest.
    sentences: list[_Sentence]
    #: The offset after the opening mark.
    start: int
    #: Whether a mark followed that may be an inch sign or a possessive. Such a mark ends the
    #: quotation, unless a clearer closing mark comes in the same paragraph.
    may_be_closed: bool = False

    @property
    def paragraph_breaks(self) -> int:
        return self.sentences[-1].paragraph - self.sentences[0].paragraph


class _MarkPairer:
    """Pairs the marks of a document's sentences, and notes in each sentence what they quote."""

    def __init__(self) -> None:
        #: How many certain closing marks had no opening mark.
        self.unopened_quotations = 0
        #: How many quotations ran over more than one sentence.
        self.long_quotations = 0
        self._paragraph = 0
        # The open quotations of each kind of mark, with the outermost first.
        self._open_single: deque[_OpenQuotation] = deque(maxlen=_DEEPEST_NESTING)
        self._open_double: deque[_OpenQuotation] = deque(maxlen=_DEEPEST_NESTING)

    def add(self, record: Record, gap: Gap) -> _Sentence:
        """Take the document's next sentence."""
        if gap == Gap.PARAGRAPH:
            self._paragraph += 1
        text, offsets = unescape_quotation_marks(record.text)
        sentence = _Sentence(record, text, offsets, gap, self._paragraph)
        for quotation in (*self._open_single, *self._open_double):
            quotation.sentences.append(sentence)
        # A text over the limit will be refused, so the rest of its marks are not needed.
        for mark in _marks(text[:MAX_SENTENCE_CHARACTERS]):
            stack = self._open_single if mark.is_single else self._open_double
            if mark.opens:
                self._open(mark, stack, sentence)
            else:
                self._close(mark, stack)
        return sentence

    def forget_quotations_from(self, oldest: _Sentence) -> None:
        """Forget the quotations that began in the oldest sentence and are still open."""
        for stack in (self._open_single, self._open_double):
            while stack and stack[0].sentences[0] is oldest:
                stack.popleft()

    def _open(self, mark: _Mark, stack: deque[_OpenQuotation], sentence: _Sentence) -> None:
        while stack and stack[-1].may_be_closed:
            stack.pop()
        starts_line = mark.start == 0 and sentence.gap != Gap.SPACE
        if stack and starts_line:
            # Each paragraph of a long quotation opens with a mark, and only the last one closes.
            # So an open quotation from the paragraph just above runs to that paragraph's end.
            above = stack[0].sentences[:-1]
            if all(each.gap < sentence.gap for each in above[1:]):
                self._quote(above, stack[0].start, len(above[-1].text))
        if stack and (starts_line or stack[-1].paragraph_breaks > 0):
            stack.clear()
        stack.append(_OpenQuotation([sentence], mark.end))

    def _close(self, mark: _Mark, stack: deque[_OpenQuotation]) -> None:
        if not stack:
            if mark.reach == _Reach.DOCUMENT and not mark.is_single:
                self.unopened_quotations += 1
            return
        if mark.reach == _Reach.SENTENCE:
            if len(stack[-1].sentences) == 1:
                stack[-1].may_be_closed = True
            return
        # If an inner quotation may be closed already, this mark closes the one around it.
        while len(stack) > 1 and stack[-1].may_be_closed:
            stack.pop()
        quotation = stack.pop()
        may_cross_paragraphs = mark.reach == _Reach.DOCUMENT and not quotation.may_be_closed
        if quotation.paragraph_breaks <= (MAX_PARAGRAPHS if may_cross_paragraphs else 0):
            self._quote(quotation.sentences, quotation.start, mark.start)

    def _quote(self, sentences: Sequence[_Sentence], start: int, end: int) -> None:
        """Note a quotation that runs from `start` in the first sentence to `end` in the last."""
        first, last = sentences[0], sentences[-1]
        if first is last:
            # The model sees both marks and the speaker of most such quotations, and needs no help.
            is_unclosed = end == len(first.text)
            has_other_words = first.has_words(0, start) or first.has_words(end, len(first.text))
            if is_unclosed or not has_other_words:
                first.quoted.append((start, end))
            return
        self.long_quotations += 1
        first.quoted.append((start, len(first.text)))
        for sentence in sentences[1:-1]:
            sentence.quoted.append((0, len(sentence.text)))
        last.quoted.append((0, end))


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, with those that touch or overlap joined into one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged:
            previous_start, previous_end = merged[-1]
            if start <= previous_end:
                merged[-1] = (previous_start, max(end, previous_end))
                continue
        merged.append((start, end))
    return merged
