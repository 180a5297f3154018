"""Predictions beside gold heads: phrases that hold one, and targets that gold does not label."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from fact_eval.formats.placing import span_of
from fact_eval.records import Attitude, Mention
from fact_eval.words import occurrences

Agreement = Callable[[Attitude, Attitude], bool]


def on_gold_targets(
    attitudes: Sequence[Attitude], gold: Sequence[Attitude], match: str
) -> tuple[Attitude, ...]:
    """The attitudes whose targets gold labels.

    Matching by words, another occurrence stands for a target that has no prediction of its own:
    a generated string may not say which one it means.
    """
    spans = {span_of(attitude.target) for attitude in gold} - {None}
    answered = spans & {span_of(attitude.target) for attitude in attitudes}
    unanswered = {a.target.text for a in gold if span_of(a.target) not in answered}
    return tuple(
        attitude
        for attitude in attitudes
        if span_of(attitude.target) in spans
        or (match != "span" and attitude.target.text in unanswered)
    )


def reduced_to_heads(
    attitudes: Sequence[Attitude], gold: Sequence[Attitude]
) -> tuple[Attitude, ...]:
    """`attitudes` with each phrase that holds a gold head replaced by that head.

    A phrase may hold several. Each gold attitude is used once, and as many as possible agree in
    full; then the rest are paired on less and less.
    """
    order = sorted(range(len(attitudes)), key=lambda index: repr(attitudes[index]))
    free = heads = sorted(gold, key=repr)
    partners: dict[int, Attitude] = {}
    for agree in _FROM_MOST_TO_LEAST:
        choices = {
            index: [place for place, head in enumerate(free) if agree(attitudes[index], head)]
            for index in order
            if index not in partners
        }
        taken = _largest_matching(choices)
        partners |= {index: free[place] for place, index in taken.items()}
        free = [head for place, head in enumerate(free) if place not in taken]
    return tuple(
        _reduced(attitude, [partners[index], *heads] if index in partners else heads)
        for index, attitude in enumerate(attitudes)
    )


def _largest_matching(choices: dict[int, list[int]]) -> dict[int, int]:
    """Each choice's taker in a maximum bipartite matching, by augmenting paths."""
    taker: dict[int, int] = {}
    for start in choices:
        came_from: dict[int, int | None] = dict.fromkeys(choices[start])
        queue = list(came_from)
        for choice in queue:
            if choice in taker:
                further = [other for other in choices[taker[choice]] if other not in came_from]
                came_from |= dict.fromkeys(further, choice)
                queue += further
                continue
            while (earlier := came_from[choice]) is not None:
                taker[choice], choice = taker[earlier], earlier
            taker[choice] = start
            break
    return taker


def _reduced(attitude: Attitude, heads: Sequence[Attitude]) -> Attitude:
    """Each mention as the first gold mention that it holds. Chains align at their inner end."""
    sources = []
    for depth, source in enumerate(reversed(attitude.source), 1):
        level = (head.source[-depth] for head in heads if len(head.source) >= depth)
        sources.append(next((mention for mention in level if _holds(source, mention)), source))
    targets = (head.target for head in heads if _holds(attitude.target, head.target))
    return replace(attitude, source=tuple(sources[::-1]), target=next(targets, attitude.target))


def _holds(phrase: Mention, head: Mention) -> bool:
    words = phrase.text
    return head.text in words and (head.text == words or bool(occurrences(head.text, words)))


def _target(one: Attitude, gold: Attitude) -> bool:
    return bool(one.source) == bool(gold.source) and _holds(one.target, gold.target)


def _source(one: Attitude, gold: Attitude) -> bool:
    return bool(one.source and gold.source) and _holds(one.source[-1], gold.source[-1])


def _source_and_target(one: Attitude, gold: Attitude) -> bool:
    return _target(one, gold) and (not gold.source or _source(one, gold))


def _triplet(one: Attitude, gold: Attitude) -> bool:
    return one.label == gold.label and _source_and_target(one, gold)


def _whole(one: Attitude, gold: Attitude) -> bool:
    same_depth = len(one.source) == len(gold.source)
    return same_depth and _triplet(one, gold) and all(map(_holds, one.source, gold.source))


_FROM_MOST_TO_LEAST: tuple[Agreement, ...] = (
    _whole,
    _triplet,
    _source_and_target,
    _target,
    _source,
)
