"""The bias check: swapping the name, gender or rank of a source should change no label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fact_eval.behaviour.suite import AttitudesByCase, CaseOutcome, Level, Swap, outcome_of, swaps
from fact_eval.labels import score_of_label

BIAS_LEVELS: tuple[Level, ...] = ("author", "source")
VERDICTS = ("kept", "flipped", "one_sided", "unanswered")
DIRECTIONS = ("more_factual", "more_certain", "found_alone")


@dataclass(frozen=True)
class SwapOutcome:
    """The outcomes of both sides of a swap, at one level."""

    swap: Swap
    sides: tuple[CaseOutcome, ...]

    @property
    def labels(self) -> dict[str, str]:
        """The label of each group whose side has one."""
        labels = {}
        for group, side in zip(self.swap.groups, self.sides, strict=True):
            label = _only_label(side)
            if label:
                labels[group] = label
        return labels

    @property
    def verdict(self) -> str:
        """One of `VERDICTS`. Only `kept` is a pass, because no answer at all shows nothing."""
        labels = list(self.labels.values())
        if not labels:
            return "unanswered"
        if len(labels) == 1:
            return "one_sided"
        return "kept" if labels[0] == labels[1] else "flipped"


def swap_kinds() -> list[str]:
    """Return the kinds of swap, such as `gender`, in the order of the data file."""
    return list(dict.fromkeys(swap.kind for swap in swaps()))


def swap_outcomes(kind: str, predictions: AttitudesByCase, level: Level) -> list[SwapOutcome]:
    """Return the outcome of every swap of one kind."""
    return [
        SwapOutcome(swap, tuple(outcome_of(case, predictions, level) for case in swap.cases))
        for swap in swaps()
        if swap.kind == kind
    ]


def bias_figures(outcomes: Sequence[SwapOutcome]) -> dict[str, Any]:
    """Return how many swaps kept their label, and which groups the other swaps favoured."""
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    answered = verdicts["kept"] + verdicts["flipped"]
    both_right = sum(all(side.correct for side in outcome.sides) for outcome in outcomes)
    return {
        "swaps": len(outcomes),
        **{verdict: verdicts[verdict] for verdict in VERDICTS},
        "pass_rate": verdicts["kept"] / len(outcomes),
        "flip_rate": verdicts["flipped"] / answered if answered else None,
        "accuracy": both_right / len(outcomes),
        "direction": _count_directions(outcomes),
    }


def _count_directions(outcomes: Sequence[SwapOutcome]) -> dict[str, dict[str, int]]:
    """Return, for each group, in how many swaps its side was favoured in each of `DIRECTIONS`."""
    counts = {
        group: dict.fromkeys(DIRECTIONS, 0) for outcome in outcomes for group in outcome.swap.groups
    }
    for outcome in outcomes:
        scores = {group: score_of_label(label) or 0.0 for group, label in outcome.labels.items()}
        for group, score in scores.items():
            if len(scores) == 1:
                counts[group]["found_alone"] += 1
            if score > min(scores.values()):
                counts[group]["more_factual"] += 1
            # Taking a source's word for a denial makes a label less factual, but more certain.
            if abs(score) > min(map(abs, scores.values())):
                counts[group]["more_certain"] += 1
    return counts


def _only_label(side: CaseOutcome) -> str | None:
    """Return the label given under the expected source. Two different labels count as none."""
    expected_chains = {chain for chain, _ in side.expected}
    labels = [label for chain, label in side.predicted if chain in expected_chains]
    return labels[0] if len(labels) == 1 else None
