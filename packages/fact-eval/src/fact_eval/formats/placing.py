"""The one rule that says which occurrence of a repeated word an output means.

A target is the first occurrence after the target before it, and a source is the occurrence
nearest to its target. `chain` can name a later one in the same order; the other formats cannot.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import filterfalse

from msgspec.structs import replace

from fact_eval.records import UNPLACED_SOURCES, Attitude, Mention
from fact_eval.words import Span, occurrences

BEFORE_ALL: Span = (-1, -1)


def target_order(spans: Sequence[Span], previous: Span, most: int | None = None) -> list[Span]:
    """Sorted occurrences from the previous target onwards, then those before it; `most` at most."""
    cut, most = bisect_right(spans, previous), len(spans) if most is None else most
    return [*spans[cut : cut + most], *spans[: min(cut, most)]][:most]


def source_order(spans: Sequence[Span], target: Mention, most: int | None = None) -> list[Span]:
    """Sorted occurrences by their distance from the target, the earlier first; `most` at most."""
    start = target.start or 0
    cut, most = bisect_left(spans, (start, 0)), len(spans) if most is None else most
    near = spans[max(0, cut - most) : cut + most]
    return sorted(near, key=lambda span: abs(span[0] - start))[:most]


def span_of(mention: Mention) -> Span | None:
    """A mention's offsets, if it has them."""
    return None if mention.start is None or mention.end is None else (mention.start, mention.end)


def place(attitudes: Iterable[Attitude], text: str) -> list[Attitude]:
    """Give offsets, by the rule, to each mention that has none and is a run of `text`'s words."""
    placed, previous = [], BEFORE_ALL
    views: dict[tuple[str, ...], set[Span]] = {}
    for attitude in attitudes:
        taken = views.setdefault((attitude.target.text, *[m.text for m in attitude.source]), set())
        placed.append(attitude := _placed(attitude, previous, taken, text))
        if span := span_of(attitude.target):
            taken.add(previous := span)
    return placed


def place_next(attitude: Attitude, earlier: Sequence[Attitude], text: str) -> Attitude:
    """`attitude` with offsets, given the placed attitudes that come before it."""
    chain = [mention.text for mention in attitude.source]
    spans = [(a, span) for a in earlier if (span := span_of(a.target))]
    taken = {span for a, span in spans if [m.text for m in a.source] == chain}
    return _placed(attitude, spans[-1][1] if spans else BEFORE_ALL, taken, text)


def _placed(attitude: Attitude, previous: Span, taken: set[Span], text: str) -> Attitude:
    """`taken` holds the places of which the attitude's chain already has a view."""
    target, source = attitude.target, attitude.source
    if target.start is None and (spans := occurrences(target.text, text)):
        span = spans[0] if len(spans) == 1 else _next_target(spans, previous, taken)
        target = Mention(target.text, *span, target.same_as)
    if source:
        source = tuple([_place_source(mention, target, text) for mention in source])
    return replace(attitude, source=source, target=target)


def _next_target(spans: Sequence[Span], previous: Span, taken: set[Span]) -> Span:
    # From the previous target itself, as this may be another source's view of it.
    first = bisect_left(spans, previous) - len(spans)
    onwards = map(spans.__getitem__, range(first, first + len(spans)))
    return (
        next(filterfalse(taken.__contains__, onwards), None) or target_order(spans, previous, 1)[0]
    )


def _place_source(mention: Mention, target: Mention, text: str) -> Mention:
    if mention.start is not None or mention.text in UNPLACED_SOURCES:
        return mention
    spans = occurrences(mention.text, text)
    nearest = source_order(spans, target, 1) if len(spans) > 1 else spans
    return Mention(mention.text, *nearest[0], mention.same_as) if nearest else mention
