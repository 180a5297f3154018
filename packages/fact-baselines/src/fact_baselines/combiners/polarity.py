"""The polarity combiner (Murzaku et al. 2022, 7.4): one model's sign, another's strength."""

from collections.abc import Hashable

from msgspec.structs import replace

from fact_baselines.attitudes import label_of
from fact_baselines.combiners import (
    Predictions,
    aligned,
    covers_author,
    covers_sources,
    like,
    polarity_only,
    require_two,
)
from fact_eval import Attitude, FactError, Record, polarity_of

_SIGNS = {"POS": 1, "UU": 0, "NEG": -1}


def combine_polarity(predictions: Predictions) -> list[Record]:
    """Give each attitude of one system the sign that a polarity model predicts for it.

    The polarity model is the system marked `polarity_only`, or else the first. An attitude of
    which it says nothing stays as it is.
    """
    require_two(predictions, "polarity", "the polarity model and then the other")
    return [
        _combined(second, first) if polarity_only(second) else _combined(first, second)
        for first, second in aligned(predictions)
    ]


def _combined(signs: Record, strengths: Record) -> Record:
    if polarity_only(strengths):
        raise FactError("both systems give only polarity. One must give five labels or scores.")
    if not any(covers(signs) and covers(strengths) for covers in (covers_author, covers_sources)):
        raise FactError(
            f"a polarity model of the {signs.projection} projection says nothing of "
            f"{strengths.projection} predictions. Train both on the same projection."
        )
    by_key = {_key(attitude): attitude for attitude in signs.attitudes}
    return like(strengths, [_signed(a, by_key.get(_key(a))) for a in strengths.attitudes])


def _key(attitude: Attitude) -> Hashable:
    # The innermost source is all that every projection with sources has.
    return attitude.target.start, attitude.target.end, *(m.text for m in attitude.source[-1:])


def _signed(attitude: Attitude, polarity: Attitude | None) -> Attitude:
    if polarity is None:
        return attitude
    strength, signed = label_of(attitude), label_of(polarity)
    if strength is None or signed is None:
        return attitude
    sign = _SIGNS[polarity_of(signed)]
    label = "UU" if not sign or strength == "UU" else strength[:-1] + signed[-1]
    score = None if attitude.score is None else sign * abs(attitude.score) + 0.0  # never -0.0
    known = [a.confidence for a in (attitude, polarity) if a.confidence is not None]
    return replace(
        attitude,
        label=label,
        score=score,
        raw_label=attitude.raw_label if label == strength else None,
        confidence=min(known) if attitude.confidence is not None else None,
    )
