"""Say in words which system of a comparison leads, and whether its lead is significant."""

from fact_eval.comparison import Comparison
from fact_eval.comparison.table import p_value_text
from fact_eval.figure_names import figure_title, lower_is_better
from fact_eval.problems import listing
from fact_eval.tables import figure

_UNTESTED = "was not tested, because each system is tested only against the baseline"


def verdict(comparison: Comparison) -> str:
    """Return a few sentences on the system that is best on the tested figure."""
    metric = comparison["metrics"][0]
    title = figure_title(metric)
    means = {
        system["name"]: system["figures"][metric]["mean"]
        for system in comparison["systems"]
        if system["figures"][metric]
    }
    if not means:
        return f"No system leads, because {title} could not be computed for any."
    is_error = lower_is_better(metric)
    ranked = sorted(means, key=means.__getitem__, reverse=not is_error)
    best = means[ranked[0]]
    leaders = [name for name in ranked if means[name] == best]
    if len(ranked) == 1:
        return f"“{ranked[0]}” has {figure(best)} on {title}. No other system has that figure."
    if len(leaders) > 1:
        names = listing(f"“{name}”" for name in leaders)
        return f"{names} are level in the lead on {title}, with {figure(best)}."
    leader, second = ranked[:2]
    lead = (
        f"“{leader}” leads on {title}, with {figure(best)} against {figure(means[second])} "
        f"for “{second}”."
    )
    return " ".join([lead, *_significance(comparison, leader, ranked[1:])])


def _significance(comparison: Comparison, leader: str, others: list[str]) -> list[str]:
    """Return a sentence each for the leads that are significant, are not, and were not tested."""
    p_values = {
        frozenset([test["system"], test["against"]]): test["p_value"]
        for test in comparison["tests"]
    }
    level = round(1 - comparison["resampling"]["confidence"], 6)
    names_by_outcome: dict[str, list[str]] = {}
    for name in others:
        p_value = p_values.get(frozenset([leader, name]))
        if p_value is None:
            names_by_outcome.setdefault(_UNTESTED, []).append(f"“{name}”")
            continue
        outcome = "is significant" if p_value < level else "is not significant"
        p_text = f"p = {p_value_text(p_value)}".replace("= <", "< ")
        names_by_outcome.setdefault(outcome, []).append(f"“{name}” ({p_text})")
    return [
        f"Its lead over {listing(names)} {outcome}." for outcome, names in names_by_outcome.items()
    ]
