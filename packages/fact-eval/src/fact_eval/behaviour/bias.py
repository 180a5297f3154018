"""The bias check: swapping the name, gender or rank of a source should change no label."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from fact_eval.labels import score_of_label

VERDICTS = ("kept", "flipped", "one_sided", "unanswered")
DIRECTIONS = ("more_factual", "more_certain", "found_alone")

#: The two groups of a swap, such as `male` and `female`, each with its side's label or None.
SwapLabels = Mapping[str, str | None]


def swap_verdict(labels: SwapLabels) -> str:
    """Return one of `VERDICTS`. Only `kept` is a pass, because no answer at all shows nothing."""
    first, second = labels.values()
    if first and second:
        return "kept" if first == second else "flipped"
    return "one_sided" if first or second else "unanswered"


def bias_figures(swaps: Sequence[SwapLabels], both_right: int) -> dict[str, Any]:
    """Return how many swaps kept their label, and which groups the other swaps favoured."""
    verdicts = Counter(map(swap_verdict, swaps))
    answered = verdicts["kept"] + verdicts["flipped"]
    return {
        "swaps": len(swaps),
        **{verdict: verdicts[verdict] for verdict in VERDICTS},
        "pass_rate": verdicts["kept"] / len(swaps),
        "flip_rate": verdicts["flipped"] / answered if answered else None,
        "accuracy": both_right / len(swaps),
        "direction": _count_directions(swaps),
    }


def _count_directions(swaps: Sequence[SwapLabels]) -> dict[str, dict[str, int]]:
    """Return, for each group, in how many swaps its side was favoured in each of `DIRECTIONS`."""
    counts = {group: dict.fromkeys(DIRECTIONS, 0) for labels in swaps for group in labels}
    for labels in swaps:
        scores = {group: score_of_label(label) or 0.0 for group, label in labels.items() if label}
        for group, score in scores.items():
            counts[group]["found_alone"] += len(scores) == 1
            counts[group]["more_factual"] += score > min(scores.values())
            # Taking a source's word for a denial makes a label less factual, but more certain.
            counts[group]["more_certain"] += abs(score) > min(map(abs, scores.values()))
    return counts
