"""Build predicted attitudes, and arrange the sources of a target in a tree.

The span models and the ensemble combiner both use these functions.
"""

from collections.abc import Sequence

from fact_eval import Attitude, Mention, label_of_score, score_of_label

#: The sources of an attitude, outermost first. The author's own chain is empty.
SourceChain = tuple[Mention, ...]

_DECIMALS = 4


def attitude_with_label(
    chain: SourceChain, target: Mention, label: str | None, confidence: float
) -> Attitude:
    """Return an attitude with `label`, and with the score that the label stands for."""
    score = score_of_label(label) if label else None
    return Attitude(chain, target, label, score, confidence=round(confidence, _DECIMALS))


def attitude_with_score(chain: SourceChain, target: Mention, score: float) -> Attitude:
    """Return an attitude with `score`, limited to [-3, 3], and with the label of that score."""
    score = round(min(max(score, -3.0), 3.0), _DECIMALS)
    return Attitude(chain, target, label_of_score(score), score)


def best_tree(support: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """Return the edges (child, parent) of a tree of sources whose root is source 0, the author.

    `support[child][parent]` says how likely that edge is. Each step adds the likeliest edge from
    a source outside the tree to one inside it. So no cycle can form, and in the result a parent's
    own edge comes before those of its children.
    """
    # For each source that is still outside the tree, its likeliest parent inside the tree.
    best_parents = dict.fromkeys(range(1, len(support)), 0)
    edges = []
    while best_parents:
        added = max(best_parents, key=lambda child: support[child][best_parents[child]])
        edges.append((added, best_parents.pop(added)))
        for child, parent in best_parents.items():
            if support[child][added] > support[child][parent]:
                best_parents[child] = added
    return edges
