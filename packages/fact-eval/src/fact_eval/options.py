"""How to read and match predictions. Each field is a keyword of `score` and a command option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fact_eval.formats import ANSWER_FORMATS
from fact_eval.labels import NOT_A_HEAD
from fact_eval.problems import unknown_name
from fact_eval.records import PROJECTIONS

NEAR_MISS = "near-miss"
NEAREST_WORD = "nearest-word"
NORMALIZATIONS = (NEAR_MISS, NEAREST_WORD)
CHOICES = {
    "normalize": NORMALIZATIONS,
    "match": ("words", "span", "contains-head"),
    "missing": ("error", "empty"),
    "join": ("id", "text", "order"),
    "format": ANSWER_FORMATS,
    "projection": PROJECTIONS,
}
RESAMPLES, MAX_RESAMPLES, SEED = 10_000, 1_000_000, 7
TABLE_STYLES = ("text", "markdown", "latex", "json")
FILE_KINDS = ("records", "jiant", "conll", "csv", "outputs", "strings")


@dataclass(frozen=True)
class Options:
    """The settings of one scoring. What is None is read from the predictions themselves."""

    #: What makes two mentions equal: their words, their offsets, or holding the gold head.
    match: str = "words"
    #: What a gold sentence with no prediction is: an error, or no output.
    missing: str = "error"
    #: What pairs a prediction with its sentence.
    join: str | None = None
    #: The format of generated strings.
    format: str | None = None
    #: What the system was asked for.
    projection: str | None = None
    #: A user's own label words, to labels.
    label_map: Mapping[str, str] = field(default_factory=dict)
    #: The score of DEFAULT in CoNLL predictions.
    default_score: float | None = None
    #: The class of each logit in jiant predictions.
    logit_labels: Sequence[str] = ()
    #: The system was given the gold targets; predictions on other words are set aside.
    gold_heads: bool = False
    #: How a predicted mention that is not in the sentence is repaired. See `fact_eval.normalize`.
    normalize: str = NEAR_MISS

    def __post_init__(self) -> None:
        from fact_eval.files.values import read_label, read_score  # `--help` reads CHOICES

        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise unknown_name(name, value, choices)
        if self.default_score is not None:
            read_score(self.default_score)
        aliases = {" ".join(w.lower().split()): read_label(x) for w, x in self.label_map.items()}
        classes = [name if name == NOT_A_HEAD else read_label(name) for name in self.logit_labels]
        object.__setattr__(self, "label_map", aliases)
        object.__setattr__(self, "logit_labels", tuple(classes))
