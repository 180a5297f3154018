"""The one rule that says which occurrence of a repeated word an output means.

A target is the first occurrence after the target before it, and a source is the occurrence
nearest to its target. `chain` can name a later one in the same order; the other formats cannot.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fact_eval.records import UNPLACED_SOURCES, Attitude, Mention
from fact_eval.words import Span, occurrences

BEFORE_ALL: Span = (-1, -1)


def target_order(spans: Iterable[Span], previous: Span) -> list[Span]:
    """Occurrences from the previous target onwards, then those before it."""
    return sorted(spans, key=lambda span: (span <= previous, span))


def source_order(spans: Iterable[Span], target: Mention) -> list[Span]:
    """Occurrences by their distance from the target; the earlier of two equally near."""
    return sorted(spans, key=lambda span: (abs(span[0] - (target.start or 0)), span))


def span_of(mention: Mention) -> Span | None:
    """A mention's offsets, if it has them."""
    return None if mention.start is None or mention.end is None else (mention.start, mention.end)


def place(attitudes: Iterable[Attitude], text: str) -> list[Attitude]:
    """Give offsets, by the rule, to each mention that has none and is a run of `text`'s words."""
    placed: list[Attitude] = []
    # Only these and the last placed target bear on the next, however long a runaway output is.
    alike: dict[tuple[str, ...], dict[Span, Attitude]] = {}
    last: list[Attitude] = []
    for attitude in attitudes:
        taken = alike.setdefault((attitude.target.text, *[m.text for m in attitude.source]), {})
        placed.append(place_next(attitude, [*taken.values(), *last], text))
        if span := span_of(placed[-1].target):
            taken[span], last = placed[-1], placed[-1:]
    return placed


def place_next(attitude: Attitude, earlier: Sequence[Attitude], text: str) -> Attitude:
    """`attitude` with offsets, given the placed attitudes that come before it."""
    target = attitude.target
    if target.start is None and (spans := occurrences(target.text, text)):
        target = _at(target, _next_target(attitude, spans, earlier))
    source = tuple(_place_source(mention, target, text) for mention in attitude.source)
    return replace(attitude, source=source, target=target)


def _next_target(attitude: Attitude, spans: list[Span], earlier: Sequence[Attitude]) -> Span:
    if len(spans) == 1:
        return spans[0]
    chain = [mention.text for mention in attitude.source]
    taken = {span_of(a.target) for a in earlier if [m.text for m in a.source] == chain}
    previous = next(filter(None, (span_of(a.target) for a in reversed(earlier))), BEFORE_ALL)
    if previous in spans and previous not in taken:
        return previous  # another source's view of the same target
    ordered = target_order(spans, previous)
    return next((span for span in ordered if span not in taken), ordered[0])


def _place_source(mention: Mention, target: Mention, text: str) -> Mention:
    if mention.start is not None or mention.text in UNPLACED_SOURCES:
        return mention
    spans = source_order(occurrences(mention.text, text), target)
    return _at(mention, spans[0]) if spans else mention


def _at(mention: Mention, span: Span) -> Mention:
    return replace(mention, start=span[0], end=span[1])
