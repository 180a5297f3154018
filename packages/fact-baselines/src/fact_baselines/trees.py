"""From a score for each possible parent to a tree of sources."""

from collections.abc import Sequence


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
