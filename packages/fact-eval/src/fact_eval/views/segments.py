"""What every view of a sentence shares: its text cut at the targets, and each source's view."""

from collections.abc import Iterator, Sequence

from fact_eval.formats.base import in_sentence_order
from fact_eval.formats.placing import place
from fact_eval.normalize import has_wrong_offsets
from fact_eval.records import Attitude, Record
from fact_eval.scoring.items import label_of

MEANINGS = {
    "CT+": "certainly true",
    "PR+": "probably true",
    "UU": "unknown",
    "PR-": "probably false",
    "CT-": "certainly false",
}
PRONOUN_NOTE = "Sources are the sentence's own words: pronouns are not resolved."


def ordered_attitudes(record: Record) -> list[Attitude]:
    """A record's attitudes in sentence order, with offsets where its text has their words."""
    return in_sentence_order(place(record.attitudes, record.text))


def segments(text: str, attitudes: Sequence[Attitude]) -> Iterator[tuple[str, bool, str | None]]:
    """Stretches of `text`, each with whether it is a target, and the author's label if so.

    `attitudes` are in sentence order. Of targets that overlap, only the first is cut out.
    """
    cursor = 0
    for attitude in attitudes:
        target = attitude.target
        if target.start is None or target.start < cursor or has_wrong_offsets(target, text):
            continue
        yield text[cursor : target.start], False, None
        yield target.text, True, None if attitude.source else label_of(attitude)
        cursor = target.start + len(target.text)
    yield text[cursor:], False, None


def by_source(attitudes: Sequence[Attitude]) -> dict[str, list[Attitude]]:
    """Each source's name, as `Wu › she`, with its attitudes. The author comes first."""
    views: dict[str, list[Attitude]] = {}
    for attitude in sorted(attitudes, key=lambda attitude: bool(attitude.source)):
        views.setdefault(source_title(attitude), []).append(attitude)
    return views


def source_title(attitude: Attitude) -> str:
    return " › ".join(mention.text for mention in attitude.source) or "Author"
