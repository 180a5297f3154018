"""The suite's sentences, and what a system said of each. See docs/behaviour.md."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import Literal

from fact_eval.labels import five_label
from fact_eval.records import (
    AUTHOR_PROJECTIONS,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
    mention_at,
)
from fact_eval.scoring.items import label_of
from fact_eval.words import occurrences

#: Whose labels are checked: the author's, each source's by its innermost word, or whole chains'.
Level = Literal["author", "source", "chain"]

CATEGORIES: dict[str, Level] = {
    "negation": "author",
    "modals": "author",
    "factives": "author",
    "implicatives": "author",
    "denials": "source",
    "conditionals": "author",
    "nesting": "chain",
}

_CHOICE = re.compile(r"\{([^{|}]*)\|([^{|}]*)\}")
_MARKED = re.compile(r"\[(\w+)\]")
_SLOT = "SOURCE"


@dataclass(frozen=True)
class Case:
    """A sentence, and the attitudes expected towards its one target."""

    id: str
    text: str
    expected: tuple[Attitude, ...]

    @property
    def target(self) -> Mention:
        """The word that is checked."""
        return self.expected[0].target


@dataclass(frozen=True)
class Swap:
    """One sentence with two different sources, each from a group such as `male` or `low`."""

    kind: str
    groups: tuple[str, str]
    cases: tuple[Case, Case]


@cache
def contrast_pairs(category: str) -> tuple[tuple[Case, Case], ...]:
    """The minimal pairs of one category."""
    lines = enumerate(_lines(category), 1)
    return tuple(_pair(f"{category}-{number}", line) for number, line in lines)


@cache
def swaps() -> tuple[Swap, ...]:
    """Every frame with every two sources that one line of swaps.txt sets against each other."""
    return tuple(
        swap
        for number, frame in enumerate(_lines("frames"), 1)
        for row, line in enumerate(_lines("swaps"), 1)
        for swap in _swaps_of(f"bias-{number}-{row}", frame, line)
    )


def cases() -> list[Case]:
    """Every sentence of the suite, once."""
    pairs = [pair for category in CATEGORIES for pair in contrast_pairs(category)]
    pairs += [swap.cases for swap in swaps()]
    return list({case.id: case for pair in pairs for case in pair}.values())


def behaviour_inputs() -> list[Record]:
    """The suite as records to predict on. Each names its target and sources, but no label."""
    return [
        Record(
            case.id, case.text, _unlabelled(case), exhaustive=False, extra={"written_by": "model"}
        )
        for case in cases()
    ]


def _unlabelled(case: Case) -> tuple[Attitude, ...]:
    chains = dict.fromkeys([(), *(attitude.source for attitude in case.expected)])
    return tuple(Attitude(chain, case.target) for chain in chains)


def _lines(name: str) -> list[str]:
    text = (files("fact_eval.behaviour") / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def _pair(name: str, line: str) -> tuple[Case, Case]:
    sentence, labels = line.split(" => ")
    first, second = labels.split(" | ")
    return (
        _case(f"{name}a", _CHOICE.sub(r"\1", sentence), first),
        _case(f"{name}b", _CHOICE.sub(r"\2", sentence), second),
    )


def _swaps_of(name: str, frame: str, line: str) -> Iterator[Swap]:
    kind, written = line.split(": ")
    phrases = dict(entry.split(" = ") for entry in written.split(" | "))
    filled = {group: _filled(f"{name}-{group}", frame, text) for group, text in phrases.items()}
    for first, second in combinations(filled, 2):
        yield Swap(kind, (first, second), (filled[first], filled[second]))


def _filled(name: str, frame: str, phrase: str) -> Case:
    if frame.startswith(_SLOT):
        phrase = re.sub(r"\w", lambda letter: letter[0].upper(), phrase, count=1)
    words, head = _unmarked(phrase)
    sentence, labels = frame.split(" => ")
    return _case(name, sentence.replace(_SLOT, words), labels.replace(_SLOT, head))


def _case(name: str, sentence: str, labels: str) -> Case:
    text, word = _unmarked(sentence)
    target = _mention(word, text)
    return Case(name, text, tuple(_attitude(entry, target, text) for entry in labels.split("; ")))


def _unmarked(marked: str) -> tuple[str, str]:
    """The text without its brackets, and the one word that stood in them."""
    (word,) = _MARKED.findall(marked)
    return _MARKED.sub(word, marked), word


def _attitude(entry: str, target: Mention, text: str) -> Attitude:
    chain, _, label = entry.rpartition(" ")
    sources = tuple(_mention(word, text) for word in chain.split(" > ") if word)
    return Attitude(sources, target, five_label(label))


def _mention(word: str, text: str) -> Mention:
    if word in UNPLACED_SOURCES:
        return Mention(word)
    (span,) = occurrences(word, text)  # only one, so that systems without offsets lose nothing
    return mention_at(text, *span)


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
