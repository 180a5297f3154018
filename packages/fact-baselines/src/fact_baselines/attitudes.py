"""Reading attitudes, whichever of their spellings a record uses."""

from collections.abc import Sequence

from fact_eval import AUTHOR, Attitude, Mention, five_label, label_of_score, score_of_label

#: Projections that list only the targets of sources other than the author.
SOURCE_PROJECTIONS = ("source-target", "opinion")


def chain_of(attitude: Attitude) -> tuple[Mention, ...]:
    """The sources below the author, whom `author-triplets` writes out."""
    return tuple(m for m in attitude.source if m.text != AUTHOR or m.start is not None)


def label_of(attitude: Attitude) -> str | None:
    """One of the five labels, from the label or else the score. An opinion has none."""
    if attitude.label is not None:
        return five_label(attitude.label)
    return None if attitude.score is None else label_of_score(attitude.score)


def score_of(attitude: Attitude) -> float | None:
    """The score, or else that of the raw label or the label."""
    if attitude.score is not None:
        return attitude.score
    scores = (score_of_label(label) for label in (attitude.raw_label, attitude.label) if label)
    return next((score for score in scores if score is not None), None)


def labelled(
    chain: tuple[Mention, ...], target: Mention, label: str | None, confidence: float
) -> Attitude:
    """An attitude with a label, and the score that the label stands for."""
    score = score_of_label(label) if label else None
    return Attitude(chain, target, label, score, confidence=round(confidence, 4))


def scored(target: Mention, score: float, chain: tuple[Mention, ...] = ()) -> Attitude:
    """An attitude with a score, kept within the scale, and the label that it falls in."""
    score = round(min(max(score, -3.0), 3.0), 4)
    return Attitude(chain, target, label_of_score(score), score)


def best_tree(parents: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """Edges (child, parent) that hang every source under the author, source 0, parents first.

    Each step takes the likeliest edge into the tree so far, so no cycle can form.
    """
    waiting = dict.fromkeys(range(1, len(parents)), 0)  # each one's best parent in the tree
    edges = []
    while waiting:
        joining = max(waiting, key=lambda child: parents[child][waiting[child]])
        edges.append((joining, waiting.pop(joining)))
        for child, parent in waiting.items():
            if parents[child][joining] > parents[child][parent]:
                waiting[child] = joining
    return edges
