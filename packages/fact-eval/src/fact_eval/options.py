"""The settings of a scoring. Each is a keyword of `score`, and an option of the commands.

`--help` imports this module, so the modules that are slow to import are imported in functions.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from fact_eval.problems import unknown_name

#: The version of fact-eval, which every signature names.
__version__ = "0.2.0"


NEAR_MISS = "near-miss"
NEAREST_WORD = "nearest-word"
NORMALIZATIONS = (NEAR_MISS, NEAREST_WORD)

RESAMPLES = 10_000
MAX_RESAMPLES = 1_000_000
SEED = 7
#: The defaults of `prompt` and `ask`.
SHOTS = 5
KEY_VARIABLE = "OPENAI_API_KEY"
CONCURRENCY = 4
RETRIES = 4
TIMEOUT_SECONDS = 600.0
TABLE_STYLES = ("text", "markdown", "latex", "json")
TABLE_LABEL = "tab:comparison"
FILE_KINDS = ("records", "table", "jiant", "conll", "csv", "outputs", "strings")


def option_choices() -> dict[str, Sequence[str]]:
    """Return the valid values of each field of `Options` that is a choice."""
    from fact_eval.formats import ANSWER_FORMATS
    from fact_eval.projections import PROJECTIONS

    return {
        "match": ("words", "span", "contains-head"),
        "normalize": NORMALIZATIONS,
        "missing": ("error", "empty"),
        "join": ("id", "text", "order"),
        "format": ANSWER_FORMATS,
        "projection": PROJECTIONS,
    }


@dataclasses.dataclass(frozen=True)
class Options:
    """How to read and match predictions. A setting that is None is taken from the predictions."""

    #: What makes two mentions equal: their words, their offsets, or holding the gold head.
    match: str = "words"
    #: What a gold sentence with no prediction is: an error, or a prediction of nothing.
    missing: str = "error"
    #: What pairs a prediction with its gold sentence.
    join: str | None = None
    #: The format of generated strings.
    format: str | None = None
    #: Which attitudes the system was asked for.
    projection: str | None = None
    #: The label that each of a user's own label words stands for.
    label_map: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: The score of DEFAULT in CoNLL predictions.
    default_score: float | None = None
    #: The class of each logit in jiant predictions.
    logit_labels: Sequence[str] = ()
    #: The system was given the gold targets, so predictions on other words are set aside.
    gold_heads: bool = False
    #: How a predicted mention that is not in the sentence is repaired. See `fact_eval.normalize`.
    normalize: str = NEAR_MISS
    #: The field or column that holds the system's answer. Dots lead into nested objects.
    field: str | None = None

    def __post_init__(self) -> None:
        """Raise FactError for a value that is not valid, and spell every label in one way."""
        from fact_eval.files.values import read_label, read_score
        from fact_eval.labels import NOT_A_HEAD

        for name, choices in option_choices().items():
            value = getattr(self, name)
            if value not in choices and value != getattr(Options, name):
                raise unknown_name(name, str(value), choices)
        if self.default_score is not None:
            read_score(self.default_score)
        label_map = {
            " ".join(word.lower().split()): read_label(label)
            for word, label in self.label_map.items()
        }
        classes = [name if name == NOT_A_HEAD else read_label(name) for name in self.logit_labels]
        # This is how a frozen dataclass sets its own fields.
        object.__setattr__(self, "label_map", label_map)
        object.__setattr__(self, "logit_labels", tuple(classes))
