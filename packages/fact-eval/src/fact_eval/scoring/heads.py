"""Fit predictions to gold's mentions before they are counted.

`on_gold_targets` drops the predictions that partly labelled gold cannot judge.
`reduced_to_heads` implements `--match contains-head`, under which `Michael Wu` matches `Wu`.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fact_eval.labels import label_of
from fact_eval.mentions import occurrences, span_of
from fact_eval.records import Attitude, Mention


def on_gold_targets(
    attitudes: Sequence[Attitude], gold: Sequence[Attitude], match: str
) -> tuple[Attitude, ...]:
    """Return the attitudes whose targets gold labels.

    A generated string may not say which occurrence of a word it means. So unless mentions are
    matched by span, any occurrence stands for a gold target that has no prediction of its own.
    """
    gold_spans = {span_of(attitude.target) for attitude in gold} - {None}
    answered = gold_spans & {span_of(attitude.target) for attitude in attitudes}
    open_targets = [a.target for a in gold if span_of(a.target) not in answered]
    open_words = {target.text for target in open_targets if match != "span" or target.start is None}
    return tuple(
        attitude
        for attitude in attitudes
        if span_of(attitude.target) in gold_spans or attitude.target.text in open_words
    )


def reduced_to_heads(
    attitudes: Sequence[Attitude], gold: Sequence[Attitude]
) -> tuple[Attitude, ...]:
    """Return the attitudes with each phrase that holds a gold head replaced by that head.

    A phrase may hold several heads, so each attitude first gets a gold partner, whose heads it
    prefers. As many as possible get a partner that agrees in full, and the rest get partners that
    agree in less and less.
    """
    # Sorting makes the result independent of the order in either file.
    order = sorted(range(len(attitudes)), key=lambda index: repr(attitudes[index]))
    all_gold = sorted(gold, key=repr)
    free_gold = all_gold
    partners: dict[int, Attitude] = {}
    for agrees in (
        _same_in_full,
        _same_triplet,
        _same_source_and_target,
        _same_target,
        _same_source,
    ):
        choices = {
            index: [i for i, truth in enumerate(free_gold) if agrees(attitudes[index], truth)]
            for index in order
            if index not in partners
        }
        takers = _largest_matching(choices)
        for choice, index in takers.items():
            partners[index] = free_gold[choice]
        free_gold = [truth for choice, truth in enumerate(free_gold) if choice not in takers]

    reduced = []
    for index, attitude in enumerate(attitudes):
        preferred = [partners[index], *all_gold] if index in partners else all_gold
        reduced.append(_reduced(attitude, preferred))
    return tuple(reduced)


def _largest_matching(choices: dict[int, list[int]]) -> dict[int, int]:
    """Give as many takers as possible one of their choices, and return each choice's taker.

    This is maximum bipartite matching. For each taker, a breadth-first search looks for a path of
    other takers who can each move on to another choice, and that ends at a free choice.
    """
    takers: dict[int, int] = {}
    for newcomer in choices:
        came_from: dict[int, int | None] = dict.fromkeys(choices[newcomer])
        queue = list(came_from)
        for choice in queue:
            if choice in takers:
                further = [other for other in choices[takers[choice]] if other not in came_from]
                came_from |= dict.fromkeys(further, choice)
                queue += further
                continue
            earlier = came_from[choice]
            while earlier is not None:
                takers[choice] = takers[earlier]
                choice, earlier = earlier, came_from[earlier]
            takers[choice] = newcomer
            break
    return takers


def _reduced(attitude: Attitude, gold: Sequence[Attitude]) -> Attitude:
    """Return the attitude with each mention cut down to the first gold mention that it holds.

    Chains of sources are lined up from their inner end.
    """
    sources = list(attitude.source)
    for depth in range(1, len(sources) + 1):
        heads = (truth.source[-depth] for truth in gold if len(truth.source) >= depth)
        sources[-depth] = _first_head_in(sources[-depth], heads)
    target = _first_head_in(attitude.target, (truth.target for truth in gold))
    return replace(attitude, source=tuple(sources), target=target)


def _first_head_in(phrase: Mention, heads: Iterable[Mention]) -> Mention:
    """Return the first of `heads` that the phrase holds, or else the phrase itself."""
    return next((head for head in heads if _holds(phrase, head)), phrase)


def _holds(phrase: Mention, head: Mention) -> bool:
    if head.text not in phrase.text:
        return False
    return head.text == phrase.text or bool(occurrences(head.text, phrase.text))


def _same_target(predicted: Attitude, gold: Attitude) -> bool:
    if bool(predicted.source) != bool(gold.source):  # Only one of them is the author's.
        return False
    return _holds(predicted.target, gold.target)


def _same_source(predicted: Attitude, gold: Attitude) -> bool:
    if not predicted.source or not gold.source:
        return False
    return _holds(predicted.source[-1], gold.source[-1])


def _same_source_and_target(predicted: Attitude, gold: Attitude) -> bool:
    return _same_target(predicted, gold) and (not gold.source or _same_source(predicted, gold))


def _same_triplet(predicted: Attitude, gold: Attitude) -> bool:
    return _same_source_and_target(predicted, gold) and label_of(predicted) == label_of(gold)


def _same_in_full(predicted: Attitude, gold: Attitude) -> bool:
    if len(predicted.source) != len(gold.source) or not _same_triplet(predicted, gold):
        return False
    return all(map(_holds, predicted.source, gold.source))
