"""What every view shows of a sentence: its text cut at the targets, and each source's attitudes."""

from collections.abc import Sequence
from typing import NamedTuple

from fact_eval.labels import label_of
from fact_eval.mentions import in_sentence_order, place
from fact_eval.records import Attitude, Record

MEANINGS = {
    "CT+": "certainly true",
    "PR+": "probably true",
    "UU": "unknown",
    "PR-": "probably false",
    "CT-": "certainly false",
}


class TextSegment(NamedTuple):
    """A piece of a sentence, which is either one target or the text between two targets."""

    text: str
    is_target: bool = False
    #: The author's label of the target. It is None if only other sources have a view of it.
    label: str | None = None


def ordered_attitudes(record: Record) -> list[Attitude]:
    """Return a record's attitudes in sentence order, with offsets for the words of its text."""
    return in_sentence_order(place(record.attitudes, record.text))


def cut_at_targets(text: str, attitudes: Sequence[Attitude]) -> list[TextSegment]:
    """Return `text` in pieces, given its attitudes in sentence order.

    A target is not cut out if it overlaps an earlier one, or if it is not at its offsets.
    """
    segments = []
    end = 0
    for attitude in attitudes:
        words, start = attitude.target.text, attitude.target.start
        if start is None or start < end or not text.startswith(words, start):
            continue
        authors_label = None if attitude.source else label_of(attitude)
        segments.append(TextSegment(text[end:start]))
        segments.append(TextSegment(words, is_target=True, label=authors_label))
        end = start + len(words)
    segments.append(TextSegment(text[end:]))
    return segments


def group_by_source(attitudes: Sequence[Attitude]) -> dict[str, list[Attitude]]:
    """Return each source's title with its attitudes. The author comes first."""
    groups: dict[str, list[Attitude]] = {}
    for attitude in sorted(attitudes, key=lambda attitude: bool(attitude.source)):
        groups.setdefault(source_title(attitude), []).append(attitude)
    return groups


def source_title(attitude: Attitude) -> str:
    """Return whose attitude this is, for a reader: `Author`, `Wu` or `Wu › she`."""
    return " › ".join(mention.text for mention in attitude.source) or "Author"
