"""The papers' five labels, and the ways between them, corpora's own labels and scores."""

LABELS = ("CT+", "PR+", "UU", "PR-", "CT-")
#: The 2022 paper's sixth class, for a word that is no target.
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


def score_of_label(label: str) -> float | None:
    """The score of a label or raw label, in any letter case; None if it is neither."""
    return _SCORES.get(label.strip().upper().replace("−", "-").replace("–", "-"))


def label_of_score(score: float) -> str:
    """Table 4 of the 2022 paper, with the ends of its ranges as printed."""
    if score >= 2.5:
        return "CT+"
    if score >= 0.5:
        return "PR+"
    if score > -0.5:
        return "UU"
    return "PR-" if score > -2.5 else "CT-"


def five_label(label: str) -> str | None:
    """The one of the five that a raw label counts as (PS+ is PR+); None if it is unknown."""
    score = score_of_label(label)
    return None if score is None else label_of_score(score)


def polarity_of(label: str) -> str:
    """POS, UU or NEG, for one of the five labels."""
    return {"+": "POS", "-": "NEG"}.get(label[-1], "UU")
