"""How the formats spell labels, and how a written label is read back or repaired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from fact_eval.labels import LABELS, five_label
from fact_eval.mentions import edit_distance

#: The fields that spell each label: one word or phrase, or a strength and a polarity.
Spelling = Mapping[str, tuple[str, ...]]

RAW_LABELS: Spelling = {label: (label,) for label in LABELS}
PAPER_WORDS: Spelling = {
    "CT+": ("true",),
    "PR+": ("possibly true",),
    "UU": ("unknown",),
    "PR-": ("possibly false",),
    "CT-": ("false",),
}
#: Each of these words is a single T5 token.
CHAIN_WORDS: Spelling = {**PAPER_WORDS, "PR+": ("likely",), "PR-": ("unlikely",)}
POLARITY_WORDS: Spelling = {
    "CT+": ("true", "positive"),
    "PR+": ("possibly true", "positive"),
    "UU": ("unknown", "unknown"),
    "PR-": ("possibly true", "negative"),
    "CT-": ("true", "negative"),
}

#: The label of each word that any format uses. `ptrue` and `pfalse` are BeLeaf's.
LABEL_WORDS = {
    **{word: label for label, (word,) in PAPER_WORDS.items()},
    **{word: label for label, (word,) in CHAIN_WORDS.items()},
    "ptrue": "PR+",
    "pfalse": "PR-",
    # The pages and spreadsheets write these, and people copy them into prompts.
    "certainly true": "CT+",
    "probably true": "PR+",
    "probably false": "PR-",
    "certainly false": "CT-",
}
_POLARITY_SIGNS = {"positive": "+", "negative": "-", "unknown": ""}


def label_spelled_by(word: str) -> str | None:
    """Return the label that a word in lower case spells in any format, or None."""
    return LABEL_WORDS.get(word) or five_label(word)


@lru_cache(maxsize=4096)
def _look_up(written: str) -> tuple[str, str | None]:
    """Return `written` in lower case with single spaces, and the label that it spells, if any."""
    word = " ".join(written.lower().split())
    return word, label_spelled_by(word)


@dataclass
class LabelReader:
    """Reads the label words of one output, and counts the repairs that it makes.

    `aliases` maps a user's own words, in lower case, to the five labels.
    """

    aliases: Mapping[str, str] = field(default_factory=dict)
    repair: bool = False
    repairs: int = 0

    def exact(self, written: str) -> str | None:
        """Return the label that `written` spells in any format's words and any letter case."""
        word, label = _look_up(written)
        return self.aliases.get(word, label)

    def read(self, fields: Sequence[str]) -> str | None:
        """Return the label of one field, or of a strength and a polarity. None means malformed."""
        label = self.exact(fields[0]) or self._repaired(fields[0], {**LABEL_WORDS, **self.aliases})
        if label is None or len(fields) == 1:
            return label
        sign = _POLARITY_SIGNS.get(fields[1].strip().lower())
        if sign is None:
            sign = self._repaired(fields[1], _POLARITY_SIGNS)
        if sign is None or label.endswith("-"):
            return None  # `false` is not a strength.
        if label == "UU" or not sign:
            return "UU"
        return label.removesuffix("+") + sign

    def _repaired(self, written: str, meanings: Mapping[str, str]) -> str | None:
        """Return the meaning of the words that are one edit from `written`, if they agree on it."""
        if not self.repair:
            return None
        written = written.strip().lower()
        near = {meaning for word, meaning in meanings.items() if edit_distance(written, word) == 1}
        if len(near) != 1:
            return None
        self.repairs += 1
        return near.pop()
