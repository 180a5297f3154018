"""The papers' five labels, and how they relate to scores and to the labels of each corpus."""

from fact_eval.problems import FactError, listing, shown
from fact_eval.records import Attitude

LABELS = ("CT+", "PR+", "UU", "PR-", "CT-")
MEANINGS = {
    "CT+": "certainly true",
    "PR+": "probably true",
    "UU": "unknown",
    "PR-": "probably false",
    "CT-": "certainly false",
}
#: The 2022 paper's sixth class, for a word that is not a target.
NOT_A_HEAD = "O"

_SCORES = {
    "CT+": 3.0,
    "PR+": 2.0,
    "PS+": 1.0,
    "UU": 0.0,
    "PS-": -1.0,
    "PR-": -2.0,
    "CT-": -3.0,
    # FactBank's underspecified values
    "CTU": 0.0,
    "PRU": 0.0,
    "PSU": 0.0,
    "NA": 0.0,
    "OTHER": 0.0,
    # The committed-belief corpora, LU and LDCCB
    "CB": 3.0,
    "NCB": 2.0,
    "ROB": 0.0,
}
_POLARITY_LABELS = {"POS": "CT+", "UU": "UU", "NEG": "CT-"}


def score_of_label(label: str) -> float | None:
    """Return the score of a label or a corpus's raw label, in any letter case, or None."""
    return _SCORES.get(label.strip().upper().replace("−", "-").replace("–", "-"))


def label_of_score(score: float) -> str:
    """Return the label of a score, by Table 4 of the 2022 paper with its ranges as printed."""
    if score >= 2.5:
        return "CT+"
    if score >= 0.5:
        return "PR+"
    if score > -0.5:
        return "UU"
    if score > -2.5:
        return "PR-"
    return "CT-"


def five_label(label: str) -> str | None:
    """Return which of the five labels a raw label counts as (PS+ is PR+), or None if unknown."""
    score = score_of_label(label)
    return None if score is None else label_of_score(score)


def polarity_of(label: str) -> str:
    """Return POS, UU or NEG for one of the five labels."""
    return {"+": "POS", "-": "NEG"}.get(label[-1], "UU")


def polarity_label(label: str) -> str:
    """Return the label that stands for the polarity of `label` alone: CT+, UU or CT-."""
    return _POLARITY_LABELS[polarity_of(label)]


def label_of(attitude: Attitude) -> str | None:
    """Return an attitude's label among the five, or else its score's. An opinion has None.

    Raise FactError if the attitude has a label that is unknown.
    """
    if attitude.label in LABELS:
        return attitude.label
    if attitude.label is None:
        score = score_of(attitude)
        return None if score is None else label_of_score(score)
    label = five_label(attitude.label)
    if label is None:
        raise FactError(
            f"The label {shown(attitude.label)} is unknown. Use one of {listing(LABELS)}."
        )
    return label


def score_of(attitude: Attitude) -> float | None:
    """Return an attitude's score, or else its label's. An opinion has None.

    A raw label refines the label that it agrees with: PR+ with the raw label PS+ scores 1.
    """
    if attitude.score is not None:
        return attitude.score
    label, raw_label = attitude.label, attitude.raw_label
    if raw_label and (label is None or five_label(raw_label) == five_label(label)):
        return score_of_label(raw_label)
    return None if label is None else score_of_label(label)
