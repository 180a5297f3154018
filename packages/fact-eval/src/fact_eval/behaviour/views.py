"""What a system said of a case's target, at one level of sources."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fact_eval.behaviour.suite import Case, Level
from fact_eval.records import AUTHOR_PROJECTIONS, Attitude, Record
from fact_eval.scoring.items import label_of

#: Each label given to one target, with the words of its chain.
View = set[tuple[tuple[str, ...], str]]
Predictions = Mapping[str, Record]

_LEVELS: dict[str, set[Level]] = {
    "chains": {"author", "source", "chain"},
    "source-target": {"source"},
    "opinion": set(),
    **{projection: {"author"} for projection in AUTHOR_PROJECTIONS},
}


@dataclass(frozen=True)
class Outcome:
    """The expected and the predicted labels of one case."""

    case: Case
    expected: View
    predicted: View

    @property
    def correct(self) -> bool:
        """Whether the system gave the expected labels and no others."""
        return self.predicted == self.expected

    def described(self) -> dict[str, str]:
        """The case and both answers, for a person to read."""
        return {
            "id": self.case.id,
            "text": self.case.text,
            "target": self.case.target.text,
            "expected": _written(self.expected),
            "predicted": _written(self.predicted),
        }


def supported_levels(predictions: Predictions) -> set[Level]:
    """The levels that the projection of every prediction holds."""
    return set.intersection(*(_LEVELS[record.projection] for record in predictions.values()))


def outcome(case: Case, predictions: Predictions, level: Level) -> Outcome:
    """What was expected of the case's target at `level`, and what was predicted."""
    predicted = (a for a in predictions[case.id].attitudes if a.target.text == case.target.text)
    return Outcome(case, _view(case.expected, level), _view(predicted, level))


def _view(attitudes: Iterable[Attitude], level: Level) -> View:
    view: View = set()
    for attitude in attitudes:
        chain, label = tuple(mention.text for mention in attitude.source), label_of(attitude)
        if label and bool(chain) == (level != "author"):
            view.add((chain if level == "chain" else chain[-1:], label))
    return view


def _written(view: View) -> str:
    entries = (f"{' > '.join(chain)} {label}".strip() for chain, label in sorted(view))
    return "; ".join(entries) or "nothing"
