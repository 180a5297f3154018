"""The polarity combiner (Murzaku et al. 2022, section 7.4).

It takes the sign of each attitude from one system, and the strength from another. So CT- from the
polarity model and PR+ from the other system give PR-.
"""

from collections.abc import Hashable

from msgspec.structs import replace

from fact_baselines.combiners import (
    SystemPredictions,
    by_sentence,
    combined_record,
    read_systems,
)
from fact_eval import (
    Attitude,
    FactError,
    Record,
    coverage_of,
    displayed_records,
    label_of,
    notes_of,
    polarity_of,
)

_SIGNS = {"POS": 1, "UU": 0, "NEG": -1}


def combine_polarity(predictions: SystemPredictions) -> list[Record]:
    """Return one system's attitudes, each with the sign that a polarity model predicts for it.

    The polarity model is the system with the note `polarity_only`, or else the first system. An
    attitude that the polarity model does not have stays as it is.
    """
    systems = read_systems(predictions)
    if len(systems) != 2:
        raise FactError(
            f"The polarity combiner takes two systems, not {len(systems)}. "
            "Give the polarity model and then the other system."
        )
    combined = []
    for first, second in by_sentence(systems):
        if notes_of(second).polarity_only:
            combined.append(_combine_sentence(signs=second, strengths=first))
        else:
            combined.append(_combine_sentence(signs=first, strengths=second))
    return displayed_records(combined)


def _combine_sentence(signs: Record, strengths: Record) -> Record:
    if notes_of(strengths).polarity_only:
        raise FactError(
            "Both systems give only polarity. Replace one with a system that gives five labels "
            "or scores."
        )
    shared = coverage_of(signs.projection, strengths.projection)
    if not shared.author and not shared.sources:
        raise FactError(
            f"A polarity model of the {signs.projection} projection has no attitude in common "
            f"with {strengths.projection} predictions. Train both on the same projection."
        )
    sign_attitudes = {_join_key(attitude): attitude for attitude in signs.attitudes}
    attitudes = []
    for attitude in strengths.attitudes:
        sign_attitude = sign_attitudes.get(_join_key(attitude))
        attitudes.append(attitude if sign_attitude is None else _with_sign(attitude, sign_attitude))
    return combined_record(strengths, attitudes, [signs, strengths])


def _join_key(attitude: Attitude) -> Hashable:
    """Return the target and the innermost source, since not all projections have whole chains."""
    innermost = attitude.source[-1].text if attitude.source else None
    target = attitude.target
    return target.text, target.start, innermost


def _with_sign(attitude: Attitude, sign_attitude: Attitude) -> Attitude:
    """Return `attitude` with the sign of `sign_attitude`. UU in either one gives UU."""
    old_label = label_of(attitude)
    sign_label = label_of(sign_attitude)
    if old_label is None or sign_label is None:
        return attitude
    label = "UU"
    if old_label != "UU" and sign_label != "UU":
        label = old_label[:-1] + sign_label[-1]  # PR+ and CT- give PR-.
    score = attitude.score
    if score is not None:
        sign = _SIGNS[polarity_of(sign_label)]
        score = sign * abs(score) + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    confidence = attitude.confidence
    if confidence is not None and sign_attitude.confidence is not None:
        confidence = min(confidence, sign_attitude.confidence)
    raw_label = attitude.raw_label if label == old_label else None
    return replace(attitude, label=label, score=score, raw_label=raw_label, confidence=confidence)
