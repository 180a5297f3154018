"""Words, and where a mention stands in its sentence. A mention is a run of words.

A generated string names a mention by its words alone, so a repeated word needs a rule. A target
is the first occurrence after the previous target, and a source is the occurrence nearest to its
target. The `chain` format can name a later occurrence in the same order, and the others cannot.
"""

import itertools
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf

from msgspec.structs import replace

from fact_eval.records import AUTHOR, UNPLACED_SOURCES, Attitude, Mention

# editdistance publishes no wheels for Python 3.13 or later, so rapidfuzz takes over from there.
if sys.version_info >= (3, 13):
    from rapidfuzz.distance.Levenshtein import distance as _levenshtein
else:
    from editdistance import eval as _levenshtein

#: A start and an exclusive end, in characters.
Span = tuple[int, int]
#: Stands for the previous target when there is none yet.
BEFORE_ALL: Span = (-1, -1)

#: A word is a run of letters and digits, or any other single character that is not a space.
#: As in the Penn Treebank, `n't` is a word of its own, so `isn't` is `is` and `n't`.
WORD = re.compile(r"[nN]['’][tT]\b|\w+(?!(?<=[nN])['’][tT]\b)|[^\w\s]")
#: Matches at a place between two letters or digits, unless `n't` starts there.
_INSIDE_WORD = re.compile(r"(?<=\w)(?![nN]['’][tT]\b)\w")
_TOKEN = re.compile(r"\S+")
_AUTHOR_NAMES = ("author", "the author")
_CHAIN_ARROW = re.compile(r"->|>|→")


def word_spans(text: str) -> list[Span]:
    """Return the span of each word. A punctuation mark is a word of its own."""
    return [match.span() for match in WORD.finditer(text)]


def token_spans(text: str) -> list[Span]:
    """Return the span of each token between spaces, as jiant and CoNLL files count them."""
    return [match.span() for match in _TOKEN.finditer(text)]


@lru_cache(maxsize=1024)  # A sentence's attitudes name the same words again and again.
def occurrences(mention: str, text: str) -> tuple[Span, ...]:
    """Return every place where `mention` is a run of whole words of `text`, left to right."""
    if not mention or mention != mention.strip():
        return ()
    found = []
    start = text.find(mention)
    while start >= 0:
        end = start + len(mention)
        if not _INSIDE_WORD.match(text, start) and not _INSIDE_WORD.match(text, end):
            found.append((start, end))
        start = text.find(mention, start + 1)
    return tuple(found)


def names_author(source: str, text: str) -> bool:
    """Return whether a written source is AUTHOR, or is `the author` in a text without the words."""
    if source == AUTHOR:
        return True
    words = source.strip().lower()
    return words in _AUTHOR_NAMES and not occurrences(words, text.lower())


def spelled_out(chain: Sequence[Mention], text: str) -> tuple[Mention, ...]:
    """Return the sources that a written chain spells, without the author.

    One written source may spell several: `Wu > Ana`, or BeLeaf's `AUTHOR_Wu_Ana`. A source that
    stands in `text` as it is written stays whole.
    """
    sources: list[Mention] = []
    for source in chain:
        is_in_text = source.start is not None or occurrences(source.text, text)
        names = [] if is_in_text else _names_in(source.text, text)
        if len(names) > 1:
            sources.extend(map(Mention, names))
        else:
            sources.append(source)
    if sources and sources[0].start is None and names_author(sources[0].text, text):
        del sources[0]
    return tuple(sources)


def with_sources_spelled_out(attitudes: Iterable[Attitude], text: str) -> tuple[Attitude, ...]:
    """Return the attitudes with each chain as `spelled_out` reads it."""
    return tuple(replace(each, source=spelled_out(each.source, text)) for each in attitudes)


def _names_in(source: str, text: str) -> list[str]:
    if not source.upper().startswith(f"{AUTHOR}_"):
        return [name.strip() for name in _CHAIN_ARROW.split(source)]
    names = [AUTHOR]
    for part in source.split("_")[1:]:
        joined = f"{names[-1]}_{part}"
        if joined in text:  # The underscore belongs to a name, as in `@wu_li`.
            names[-1] = joined
        else:
            names.append(part)
    return names


def span_of(mention: Mention) -> Span | None:
    """Return a mention's offsets, or None if it has none."""
    if mention.start is None or mention.end is None:
        return None
    return mention.start, mention.end


def position(mention: Mention) -> tuple[float, float]:
    """Return a key that sorts mentions in sentence order, with those that lack offsets last."""
    return span_of(mention) or (inf, inf)


def in_sentence_order(attitudes: Iterable[Attitude]) -> list[Attitude]:
    """Return the attitudes sorted by the position of the target, and then of each source."""

    def positions(attitude: Attitude) -> list[tuple[float, float]]:
        return [position(mention) for mention in (attitude.target, *attitude.source)]

    return sorted(attitudes, key=positions)


def target_order(spans: Sequence[Span], previous: Span, most: int | None = None) -> list[Span]:
    """Return up to `most` of the sorted `spans`: those after `previous`, and then the others."""
    if most is None:
        most = len(spans)
    cut = bisect_right(spans, previous)
    after = spans[cut : cut + most]
    before = spans[: min(cut, most)]
    return [*after, *before][:most]


def source_order(spans: Sequence[Span], target: Mention, most: int | None = None) -> list[Span]:
    """Return up to `most` of the sorted `spans`, nearest to `target` first, the earlier on ties."""
    if most is None:
        most = len(spans)
    target_start = target.start or 0
    cut = bisect_left(spans, (target_start, 0))
    nearby = spans[max(0, cut - most) : cut + most]
    return sorted(nearby, key=lambda span: abs(span[0] - target_start))[:most]


def place(attitudes: Iterable[Attitude], text: str) -> list[Attitude]:
    """Return the attitudes with offsets for each mention that lacks them and occurs in `text`."""
    placed = []
    previous = BEFORE_ALL
    taken_by_words: dict[tuple[str, ...], set[Span]] = {}
    for attitude in attitudes:
        words = (attitude.target.text, *[source.text for source in attitude.source])
        taken = taken_by_words.setdefault(words, set())
        attitude = _place_attitude(attitude, previous, taken, text)
        placed.append(attitude)
        span = span_of(attitude.target)
        if span:
            taken.add(span)
            previous = span
    return placed


def _place_attitude(attitude: Attitude, previous: Span, taken: set[Span], text: str) -> Attitude:
    """Place one attitude. `taken` holds the targets that its chain has already labelled."""
    target, chain = attitude.target, attitude.source
    spans = occurrences(target.text, text) if target.start is None else ()
    if spans:
        start, end = spans[0] if len(spans) == 1 else _next_target(spans, previous, taken)
        target = replace(target, start=start, end=end)
    if chain:
        chain = tuple([_place_source(source, target, text) for source in chain])
    return replace(attitude, source=chain, target=target)


def _next_target(spans: Sequence[Span], previous: Span, taken: set[Span]) -> Span:
    """Return the first free occurrence from `previous` on, going round to the sentence's start.

    The previous target itself counts, because this may be another source's view of it.
    """
    first = bisect_left(spans, previous)
    for span in itertools.chain(spans[first:], spans[:first]):
        if span not in taken:
            return span
    return target_order(spans, previous, 1)[0]


def _place_source(source: Mention, target: Mention, text: str) -> Mention:
    if source.start is not None or source.text in UNPLACED_SOURCES:
        return source
    spans = occurrences(source.text, text)
    if not spans:
        return source
    start, end = spans[0] if len(spans) == 1 else source_order(spans, target, 1)[0]
    return replace(source, start=start, end=end)


def edit_distance(first: str, second: str) -> int:
    """Return how many characters must be added, removed or replaced to turn one into the other."""
    return int(_levenshtein(first, second))
