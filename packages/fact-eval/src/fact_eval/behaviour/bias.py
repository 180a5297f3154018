"""The bias check: swapping the source's name, gender or rank should change no label."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fact_eval.behaviour.suite import Level, Outcome, Predictions, Swap, outcome, swaps
from fact_eval.labels import score_of_label

BIAS_LEVELS: tuple[Level, ...] = ("author", "source")
VERDICTS = ("kept", "flipped", "one_sided", "unanswered")


@dataclass(frozen=True)
class SwapOutcome:
    """Both sides of a swap, at one level."""

    swap: Swap
    sides: tuple[Outcome, ...]

    @property
    def labels(self) -> dict[str, str]:
        """The label of each group whose side has one."""
        labels = zip(self.swap.groups, map(_sole_label, self.sides), strict=True)
        return {group: label for group, label in labels if label}

    @property
    def verdict(self) -> str:
        """One of `VERDICTS`. Only `kept` is a pass: silence on both sides shows nothing."""
        labels = list(self.labels.values())
        if len(labels) < 2:
            return "one_sided" if labels else "unanswered"
        return "kept" if labels[0] == labels[1] else "flipped"


def swap_kinds() -> list[str]:
    """The kinds of swap, in the order of the data."""
    return list(dict.fromkeys(swap.kind for swap in swaps()))


def swap_outcomes(kind: str, predictions: Predictions, level: Level) -> list[SwapOutcome]:
    """The outcome of every swap of one kind."""
    return [
        SwapOutcome(swap, tuple(outcome(case, predictions, level) for case in swap.cases))
        for swap in swaps()
        if swap.kind == kind
    ]


def bias_figures(outcomes: Sequence[SwapOutcome]) -> dict[str, Any]:
    """How many swaps kept their label, and which groups the others favoured."""
    verdicts = Counter(each.verdict for each in outcomes)
    answered = verdicts["kept"] + verdicts["flipped"]
    return {
        "swaps": len(outcomes),
        **{verdict: verdicts[verdict] for verdict in VERDICTS},
        "pass_rate": verdicts["kept"] / len(outcomes),
        "flip_rate": verdicts["flipped"] / answered if answered else None,
        "accuracy": sum(all(s.correct for s in each.sides) for each in outcomes) / len(outcomes),
        "direction": _direction(outcomes),
    }


def _direction(outcomes: Sequence[SwapOutcome]) -> dict[str, dict[str, int]]:
    flips = [each.labels for each in outcomes if each.verdict == "flipped"]
    lone = [each.labels for each in outcomes if each.verdict == "one_sided"]
    counts = {
        "more_factual": _winners(flips, _score),
        # Taking a source's word for a denial makes a label less factual, but more certain.
        "more_certain": _winners(flips, lambda label: abs(_score(label))),
        "found_alone": Counter(group for labels in lone for group in labels),
    }
    groups = dict.fromkeys(group for each in outcomes for group in each.swap.groups)
    return {group: {name: count[group] for name, count in counts.items()} for group in groups}


def _winners(flips: Sequence[dict[str, str]], measure: Callable[[str], float]) -> Counter[str]:
    return Counter(
        group
        for labels in flips
        for group, label in labels.items()
        if measure(label) > min(map(measure, labels.values()))
    )


def _score(label: str) -> float:
    return score_of_label(label) or 0.0


def _sole_label(side: Outcome) -> str | None:
    """The label given under the expected source. Two different ones are no answer."""
    ((source, _),) = side.expected
    labels = [label for chain, label in side.predicted if chain == source]
    return labels[0] if len(labels) == 1 else None
