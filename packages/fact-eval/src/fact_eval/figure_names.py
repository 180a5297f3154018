"""The names of the figures that `score` computes, and how to read one from a result.

A figure's full name is its path in the result, such as `triplet.f1` or `per_label.CT+.recall`.
`raw.` before a name asks for the figure before normalization.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from fact_eval.labels import LABELS
from fact_eval.problems import unknown_name

RAW_PREFIX = "raw."
EXACT_MATCH_GROUPS = (
    "full",
    "author",
    "nested",
    "triplet",
    "source",
    "target",
    "source_target",
    "author_target",
)
POLARITIES = ("POS", "UU", "NEG")
#: The figures that each group holds.
PARTS = ("precision", "recall", "f1")

_GROUPS = (
    *EXACT_MATCH_GROUPS,
    *(f"per_label.{label}" for label in LABELS),
    "not_a_head",
    *(f"polarity.per_label.{polarity}" for polarity in POLARITIES),
)
_SINGLE_FIGURES = ("macro_f1", "macro_f1_with_o", "pearson", "mae")

#: Each short name, and the full name that it stands for.
_SHORT_NAMES = {
    **{group.removeprefix("per_label."): f"{group}.f1" for group in _GROUPS},
    **{name: name for name in _SINGLE_FIGURES},
    "polarity": "polarity.macro_f1",
}
#: Every accepted spelling, and the full name that it stands for.
_SPELLINGS = {
    **_SHORT_NAMES,
    **{f"{group}.{part}": f"{group}.{part}" for group in _GROUPS for part in PARTS},
    **{f"{group}_f1": f"{group}.f1" for group in EXACT_MATCH_GROUPS},
    "macro-f1": "macro_f1",
    "polarity_f1": "polarity.macro_f1",
    "polarity.macro_f1": "polarity.macro_f1",
}
_TITLES = {
    "macro_f1": "macro-F1",
    "macro_f1_with_o": "macro-F1 with O",
    "f1": "F1",
    "pearson": "Pearson",
    "mae": "MAE",
    "source_target": "source+target",
    "author_target": "author's target",
    "not_a_head": "O",
}

_USUAL_END_TO_END = ("full.f1", "author.f1", "nested.f1", "triplet.f1", "macro_f1")
_USUAL_ON_GOLD_HEADS = ("macro_f1", "author.f1", "full.f1", "triplet.f1", "pearson", "mae")
#: What remains for opinions, for polarity-only systems and for partly labelled gold.
_FALLBACKS = ("source_target.f1", "polarity.macro_f1", "author.recall", "triplet.recall")


def figure_name(name: str) -> str:
    """Return a figure's full name, and raise FactError if there is no such figure.

    `triplet`, `triplet_f1` and `triplet.f1` all give `triplet.f1`.
    """
    if name in _SPELLINGS:
        return _SPELLINGS[name]
    without_prefix = name.removeprefix(RAW_PREFIX)
    if without_prefix in _SPELLINGS:
        return RAW_PREFIX + _SPELLINGS[without_prefix]
    raise unknown_name("figure", name, _SHORT_NAMES)


def figure_title(name: str) -> str:
    """Return a figure's name as a table shows it, such as `triplet F1`."""
    keys = figure_name(name).split(".")
    return " ".join(_TITLES.get(key, key) for key in keys if key != "per_label")


def lower_is_better(name: str) -> bool:
    """Return whether a figure is an error, as MAE is."""
    return name.endswith("mae")


def read_figure(result: Mapping[str, Any], name: str) -> float | None:
    """Return a figure from a result of `score`, or None if the result does not have it."""
    value: Any = result
    for key in figure_name(name).split("."):
        value = value.get(key)
        if value is None:
            return None
    return float(value)


def has_figure(result: Mapping[str, Any], name: str) -> bool:
    """Return whether the gold and the predictions behind a result support a figure.

    They support Pearson wherever they support MAE, although constant scores have no correlation.
    """
    return read_figure(result, name.replace("pearson", "mae")) is not None


def comparable_figures(
    results: Sequence[Mapping[str, Any]], wanted: Sequence[str] = ()
) -> list[str]:
    """Return the full names of the figures on which these results of `score` can be compared.

    Every result has the first figure, so a paired test can use it. The others are those of
    `wanted` that any result has, or with no `wanted`, the usual figures that every result has.
    The list is empty if the results share no figure.
    """

    def all_have(name: str) -> bool:
        return all(has_figure(result, name) for result in results)

    names = [figure_name(name) for name in wanted]
    usual = _usual_figures(results)
    shared = [name for name in (*names, *usual, *_FALLBACKS) if all_have(name)]
    if not shared:
        return []
    if names:
        others = [name for name in names if any(has_figure(result, name) for result in results)]
    else:
        others = [name for name in usual if all_have(name)]
    return list(dict.fromkeys([shared[0], *others]))


def _usual_figures(results: Sequence[Mapping[str, Any]]) -> Sequence[str]:
    """Return the figures that a table shows by default, with the most telling one first."""
    usual: Sequence[str] = _USUAL_END_TO_END
    if all(result["gold_heads"] for result in results):
        usual = _USUAL_ON_GOLD_HEADS
    if all(result.get("regression") for result in results):
        return ("pearson", "mae", *usual)
    return usual
