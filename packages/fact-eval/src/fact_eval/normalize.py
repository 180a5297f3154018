"""Normalization: a predicted mention that is not in the sentence becomes its nearest word."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial

import editdistance
from msgspec.structs import replace

from fact_eval.formats.placing import place
from fact_eval.records import UNPLACED_SOURCES, Attitude, Mention
from fact_eval.words import WORD, occurrences

#: Edit distance costs the product of two lengths, and no word is anywhere near this long.
_COMPARED_CHARACTERS = 200


def normalize_attitudes(attitudes: Iterable[Attitude], text: str) -> tuple[Attitude, ...]:
    """`attitudes` with every mention a span of `text`, with offsets, or GEN or DUMMY.

    A mention stays if it is a run of the sentence's words or its offsets match the text. An
    attitude with an empty mention is malformed, and is left out.
    """
    repaired = (
        replace(
            attitude,
            source=tuple(_normalized(mention, text) for mention in attitude.source),
            target=_normalized(attitude.target, text),
        )
        for attitude in attitudes
        if not has_empty_mention(attitude)
    )
    return tuple(place(repaired, text))


def all_in_place(attitudes: Sequence[Attitude], text: str) -> bool:
    """Whether normalizing and placing would change nothing. Quick, as it is the usual case."""
    for attitude in attitudes:
        target = attitude.target
        if not target.end or text[target.start : target.end] != target.text or not target.text:
            return False
        for source in attitude.source:
            if source.end is None:
                if source.text not in UNPLACED_SOURCES:
                    return False
            elif text[source.start : source.end] != source.text or not source.text:
                return False
    return True


def mentions_of(attitudes: Iterable[Attitude]) -> Iterator[Mention]:
    """Every source and target."""
    return (mention for attitude in attitudes for mention in (*attitude.source, attitude.target))


def has_empty_mention(attitude: Attitude) -> bool:
    """Whether a source or the target has no words."""
    return not all(mention.text.strip() for mention in (*attitude.source, attitude.target))


def has_wrong_offsets(mention: Mention, text: str) -> bool:
    """Whether a mention has offsets, and other words stand there."""
    return mention.start is not None and text[mention.start : mention.end] != mention.text


def needs_repair(mention: Mention, text: str) -> bool:
    """Whether normalization changes this mention's words."""
    if mention.start is not None and not has_wrong_offsets(mention, text):
        return False
    return mention.text not in UNPLACED_SOURCES and not occurrences(mention.text, text)


def _normalized(mention: Mention, text: str) -> Mention:
    if not needs_repair(mention, text):
        return mention
    words = nearest_words(mention.text.strip(), text)
    if mention.start is None:
        return Mention(words)
    kept = [span for span in occurrences(words, text) if span[0] == mention.start]
    return Mention(words, *kept[0]) if kept else Mention(words)


@lru_cache(maxsize=256)
def nearest_words(written: str, text: str) -> str:
    """The words of `text` that match but for case, or else the earliest of its nearest words."""
    for form in (written, *(unicodedata.normalize(name, written) for name in ("NFC", "NFD"))):
        if occurrences(form, text):
            return form
    if written.lower() in text.lower():
        for match in re.finditer(re.escape(written), text, re.IGNORECASE):
            if match.span() in occurrences(match[0], text):
                return match[0]
    distance = partial(editdistance.eval, written[:_COMPARED_CHARACTERS])
    return min(_distinct_words(text), key=distance, default=written)


@lru_cache(maxsize=1)
def _distinct_words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(WORD.findall(text)))
