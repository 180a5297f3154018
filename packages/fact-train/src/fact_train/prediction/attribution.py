"""Keep a quotation's claims from the author, in a sentence whose marks are in other sentences.

`ShownSentence` gives the model the missing quotation marks, and moves its answer back to the
real text. `attribute_quotation` then corrects whatever the model still gave to the author.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from fact_eval import (
    DUMMY,
    MAX_CHAIN_DEPTH,
    Attitude,
    Mention,
    Record,
    Span,
    chain_of,
    coverage_of,
    label_of_score,
    mention_at,
    notes_of,
)
from fact_train.documents.quotations import SINGLE_MARKS
from factbank_db import unescape_quotation_marks

_LINE_BREAK = re.compile(r"(?<!\s)\s*\n\s*")
_UNNAMED_SPEAKER = Mention(DUMMY)


def with_attitudes(record: Record, attitudes: Iterable[Attitude]) -> Record:
    """Return `record` with other attitudes, and without a raw output that would contradict them."""
    attitudes = tuple(attitudes)
    if attitudes == record.attitudes:
        return record
    return replace(record, attitudes=attitudes, output=None, format=None)


class ShownSentence:
    """A sentence as the model sees it.

    The shown text is on one line, has plain marks in place of entities such as `&quot;`, and has
    the quotation marks that the sentence lacks.
    """

    def __init__(self, original: Record) -> None:
        self.original = original
        #: The record to give to the model.
        self.record = original
        text = original.text
        quoted = notes_of(original).quoted
        self._quoted = [(start, end) for start, end in quoted if 0 <= start < end <= len(text)]
        plain, offsets = unescape_quotation_marks(text)
        if not self._quoted and "\n" not in text and plain == text:
            return

        # A line break and the spaces around it become one space.
        dropped: set[int] = set()
        for line_break in _LINE_BREAK.finditer(plain):
            dropped.update(range(line_break.start() + 1, line_break.end()))
        kept = [index for index in range(len(plain)) if index not in dropped]
        # These say where each shown character, apart from the added marks, is in the original.
        self._starts = [offsets[index] for index in kept]
        self._ends = [offsets[index + 1] for index in kept]

        plain_quoted = [(bisect_left(offsets, a), bisect_left(offsets, b)) for a, b in self._quoted]
        self._opening, closing = _missing_marks(plain, plain_quoted)
        self._text = self._opening + _LINE_BREAK.sub(" ", plain) + closing
        attitudes = _moved(original.attitudes, self._to_shown)
        self.record = replace(original, text=self._text, attitudes=attitudes)

    def restore(self, predicted: Record) -> Record:
        """Return the prediction for the shown text as a prediction for the original sentence."""
        if self.record is self.original:
            return predicted
        attitudes = _moved(predicted.attitudes, self._to_original)
        restored = replace(predicted, text=self.original.text, attitudes=attitudes)
        if len(attitudes) < len(predicted.attitudes):
            restored = replace(restored, output=None, format=None)
        for span in self._quoted:
            restored = attribute_quotation(restored, span)
        return restored

    def _to_shown(self, start: int, end: int) -> Mention | None:
        first, after_last = bisect_left(self._starts, start), bisect_left(self._starts, end)
        if first >= after_last:
            return None
        return mention_at(self._text, len(self._opening) + first, len(self._opening) + after_last)

    def _to_original(self, start: int, end: int) -> Mention | None:
        first = max(start - len(self._opening), 0)
        last = min(end - len(self._opening), len(self._starts)) - 1
        if first > last:
            return None  # The mention is an added mark.
        return mention_at(self.original.text, self._starts[first], self._ends[last])


def _missing_marks(text: str, quoted: Sequence[Span]) -> tuple[str, str]:
    """Return what to put before and after `text`, so that each quoted stretch has both marks."""
    if not quoted:
        return "", ""
    is_tokenized = text.endswith((" .", " ''", ' "'))
    space = " " if is_tokenized else ""
    opening = closing = ""
    start, end = quoted[0]
    if start == 0:
        following = text[end : end + 2]
        opening = _partner_of(following[:1], following) + space
    start, end = quoted[-1]
    if end == len(text):
        preceding = text[max(start - 2, 0) : start]
        closing = space + _partner_of(preceding[-1:], preceding)
    return opening, closing


def _partner_of(mark: str, with_neighbour: str) -> str:
    """Return the straight mark that pairs with `mark`. Two single marks make a double one."""
    is_single = mark != "" and mark in SINGLE_MARKS and with_neighbour not in ("``", "''")
    return "'" if is_single else '"'


def _moved(
    attitudes: Iterable[Attitude], move_span: Callable[[int, int], Mention | None]
) -> tuple[Attitude, ...]:
    """Return the attitudes with their mentions in another text.

    An attitude whose target is not in that text is dropped, and such a source becomes DUMMY.
    """

    def move(mention: Mention) -> Mention | None:
        if mention.start is None or mention.end is None:
            return mention
        return move_span(mention.start, mention.end)

    moved = []
    for attitude in attitudes:
        target = move(attitude.target)
        if target is not None:
            source = tuple(move(mention) or _UNNAMED_SPEAKER for mention in attitude.source)
            moved.append(replace(attitude, source=source, target=target))
    return tuple(moved)


def attribute_quotation(record: Record, span: Span) -> Record:
    """Return `record` with the targets in `span` taken from the author and given to their speaker.

    The speaker is the source that the model found outside the quotation, or else DUMMY.
    """
    by_target: dict[Mention, list[Attitude]] = {}
    for attitude in record.attitudes:
        by_target.setdefault(attitude.target, []).append(attitude)
    quoted = [attitude for attitude in record.attitudes if _lies_in(attitude.target, span)]
    usual_speaker = _find_speaker(quoted, span) or _UNNAMED_SPEAKER
    attitudes = []
    for target, group in by_target.items():
        if _lies_in(target, span):
            speaker = _find_speaker(group, span) or usual_speaker
            attitudes += _given_to_speaker(group, speaker, span, record.projection)
        else:
            attitudes += group
    if set(attitudes) == set(record.attitudes):
        return record
    return with_attitudes(record, attitudes)


def _given_to_speaker(
    attitudes: Sequence[Attitude], speaker: Mention, span: Span, projection: str
) -> list[Attitude]:
    """Return the attitudes to one quoted target, with the speaker where the author was."""
    coverage = coverage_of(projection)
    if not coverage.sources:
        return [_uncommitted(attitude) for attitude in attitudes]
    if not coverage.chains:  # Only the innermost source is named.
        return [each if chain_of(each) else replace(each, source=(speaker,)) for each in attitudes]

    # A chain that already starts outside the quotation stays. Any other goes below the speaker.
    by_chain = {each.source: each for each in attitudes if _find_speaker([each], span)}
    for attitude in attitudes:
        if not _find_speaker([attitude], span):
            chain = (speaker, *chain_of(attitude))[:MAX_CHAIN_DEPTH]
            by_chain.setdefault(chain, replace(attitude, source=chain))
    authors = [_uncommitted(attitude) for attitude in attitudes if not chain_of(attitude)]
    return authors + sorted(by_chain.values(), key=lambda attitude: len(attitude.source))


def _find_speaker(attitudes: Iterable[Attitude], span: Span) -> Mention | None:
    """Return the first outermost source that is DUMMY or lies outside the quotation."""
    for attitude in attitudes:
        if attitude.source:
            outermost = attitude.source[0]
            is_outside = outermost.start is not None and not _lies_in(outermost, span)
            if is_outside or outermost == _UNNAMED_SPEAKER:
                return outermost
    return None


def _lies_in(mention: Mention, span: Span) -> bool:
    start, end = span
    return mention.start is not None and start <= mention.start < end


def _uncommitted(attitude: Attitude) -> Attitude:
    """Return `attitude` with UU for its label and 0 for its score, if it has them."""
    label_commits = attitude.label not in (None, "UU")
    score_commits = attitude.score is not None and label_of_score(attitude.score) != "UU"
    if not label_commits and not score_commits:
        return attitude
    label = None if attitude.label is None else "UU"
    score = None if attitude.score is None else 0.0
    return replace(attitude, label=label, score=score, raw_label=None)
