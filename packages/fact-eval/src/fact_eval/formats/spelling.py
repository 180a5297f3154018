"""How the formats spell labels, and how a written label is read back or repaired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import editdistance

from fact_eval.labels import LABELS, five_label

#: Each label's fields: one word or phrase, or a strength and a polarity.
Spelling = Mapping[str, tuple[str, ...]]

RAW_LABELS: Spelling = {label: (label,) for label in LABELS}
PAPER_WORDS: Spelling = {
    "CT+": ("true",),
    "PR+": ("possibly true",),
    "UU": ("unknown",),
    "PR-": ("possibly false",),
    "CT-": ("false",),
}
# Each of these is a single T5 token.
CHAIN_WORDS: Spelling = {**PAPER_WORDS, "PR+": ("likely",), "PR-": ("unlikely",)}
POLARITY_WORDS: Spelling = {
    "CT+": ("true", "positive"),
    "PR+": ("possibly true", "positive"),
    "UU": ("unknown", "unknown"),
    "PR-": ("possibly true", "negative"),
    "CT-": ("true", "negative"),
}

LABEL_WORDS = {
    fields[0]: label for words in (PAPER_WORDS, CHAIN_WORDS) for label, fields in words.items()
} | {"ptrue": "PR+", "pfalse": "PR-"}
_SIGNS = {"positive": "+", "negative": "-", "unknown": ""}


@lru_cache(maxsize=4096)
def _folded(written: str) -> tuple[str, str | None]:
    word = " ".join(written.lower().split())
    return word, LABEL_WORDS.get(word) or five_label(word)


@dataclass
class LabelReader:
    """Reads label words for one output, and counts the repairs that it makes.

    `aliases` maps a user's own words, in lower case, to the five labels.
    """

    aliases: Mapping[str, str] = field(default_factory=dict)
    repair: bool = False
    repairs: int = 0

    def exact(self, written: str) -> str | None:
        """The label that `written` spells in any vocabulary or letter case."""
        word, label = _folded(written)
        return self.aliases.get(word, label)

    def read(self, fields: Sequence[str]) -> str | None:
        """The label of one field, or of a strength and a polarity; None if it is malformed."""
        label = self.exact(fields[0]) or self._repaired(fields[0], {**LABEL_WORDS, **self.aliases})
        if label is None or len(fields) == 1:
            return label
        sign = _SIGNS.get(fields[1].strip().lower())
        if sign is None:
            sign = self._repaired(fields[1], _SIGNS)
        if sign is None or label.endswith("-"):
            return None
        return label[:2] + sign if sign and label != "UU" else "UU"

    def _repaired(self, written: str, vocabulary: Mapping[str, str]) -> str | None:
        if not self.repair:
            return None
        word = written.strip().lower()
        near = {value for key, value in vocabulary.items() if editdistance.eval(word, key) == 1}
        if len(near) != 1:
            return None
        self.repairs += 1
        return near.pop()
