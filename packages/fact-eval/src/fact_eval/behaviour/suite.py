"""The suite's sentences, and whether a system labelled one of them as expected.

The sentences are expanded from the files in data/, whose notation docs/behaviour.md describes.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import combinations
from typing import Literal

from fact_eval.labels import five_label, label_of
from fact_eval.mentions import occurrences
from fact_eval.records import UNPLACED_SOURCES, Attitude, Mention, Record, mention_at

#: Whose labels are checked: the author's, each innermost source's, or each whole chain's.
Level = Literal["author", "source", "chain"]
#: The labels that one target has, each with the words of its chain of sources.
LabelsByChain = set[tuple[tuple[str, ...], str]]
#: A system's normalized attitudes, by the id of the case.
AttitudesByCase = Mapping[str, tuple[Attitude, ...]]

#: Each category of minimal pairs, and the level at which it is checked.
CATEGORIES: dict[str, Level] = {
    "negation": "author",
    "modals": "author",
    "factives": "author",
    "implicatives": "author",
    "denials": "source",
    "conditionals": "author",
    "nesting": "chain",
}

#: `{has|has not}` gives the words of the first and of the second sentence of a pair.
_CHOICE = re.compile(r"\{([^{|}]*)\|([^{|}]*)\}")
#: `[docked]` marks the target of a sentence, or the head of a source.
_MARKED = re.compile(r"\[(\w+)\]")
#: In a frame of the bias check, this word stands for the source.
_SLOT = "SOURCE"


@dataclass(frozen=True)
class Case:
    """A sentence, and the attitudes that are expected towards its one target."""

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


@dataclass(frozen=True)
class CaseOutcome:
    """The expected and the predicted labels of one case."""

    case: Case
    expected: LabelsByChain
    predicted: LabelsByChain

    @property
    def correct(self) -> bool:
        """Whether the system gave the expected labels and no others."""
        return self.predicted == self.expected

    def described(self) -> dict[str, str]:
        """Return the case and both answers, for a person to read."""
        return {
            "id": self.case.id,
            "text": self.case.text,
            "target": self.case.target.text,
            "expected": _labels_text(self.expected),
            "predicted": _labels_text(self.predicted),
        }


def behaviour_inputs() -> list[Record]:
    """Return the suite as records to predict on. Each has its target and sources, but no label."""
    records = []
    for case in cases():
        chains = dict.fromkeys([(), *(attitude.source for attitude in case.expected)])
        attitudes = tuple(Attitude(chain, case.target) for chain in chains)
        extra = {"written_by": "model"}
        records.append(Record(case.id, case.text, attitudes, exhaustive=False, extra=extra))
    return records


def cases() -> list[Case]:
    """Return every sentence of the suite once, although it may be in several swaps."""
    pairs = [pair for category in CATEGORIES for pair in contrast_pairs(category)]
    pairs += [swap.cases for swap in swaps()]
    by_id = {case.id: case for pair in pairs for case in pair}
    return list(by_id.values())


@cache
def contrast_pairs(category: str) -> tuple[tuple[Case, Case], ...]:
    """Return the minimal pairs of one category."""
    pairs = []
    for number, line in enumerate(_data_lines(category), start=1):
        sentence, answers = line.split(" => ")
        first_answer, second_answer = answers.split(" | ")
        first = _case(f"{category}-{number}a", _CHOICE.sub(r"\1", sentence), first_answer)
        second = _case(f"{category}-{number}b", _CHOICE.sub(r"\2", sentence), second_answer)
        pairs.append((first, second))
    return tuple(pairs)


@cache
def swaps() -> tuple[Swap, ...]:
    """Return a swap for each frame and each two sources that share a line of swaps.txt."""
    all_swaps: list[Swap] = []
    for frame_number, frame in enumerate(_data_lines("frames"), start=1):
        for line_number, line in enumerate(_data_lines("swaps"), start=1):
            all_swaps += _swaps_of(f"bias-{frame_number}-{line_number}", frame, line)
    return tuple(all_swaps)


def outcome_of(case: Case, predictions: AttitudesByCase, level: Level) -> CaseOutcome:
    """Return what was expected of the case's target at `level`, and what was predicted."""
    on_target = [a for a in predictions[case.id] if a.target.text == case.target.text]
    return CaseOutcome(case, _labels_at(case.expected, level), _labels_at(on_target, level))


def _labels_at(attitudes: Iterable[Attitude], level: Level) -> LabelsByChain:
    labels: LabelsByChain = set()
    for attitude in attitudes:
        chain = tuple(source.text for source in attitude.source)
        label = label_of(attitude)
        is_at_level = not chain if level == "author" else bool(chain)
        if label and is_at_level:
            labels.add((chain if level == "chain" else chain[-1:], label))
    return labels


def _labels_text(labels: LabelsByChain) -> str:
    entries = [f"{' > '.join(chain)} {label}".strip() for chain, label in sorted(labels)]
    return "; ".join(entries) or "nothing"


def _data_lines(name: str) -> list[str]:
    """Return the lines of a file in data/, without comments and blank lines."""
    text = (files("fact_eval.behaviour") / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def _swaps_of(id_prefix: str, frame: str, line: str) -> Iterator[Swap]:
    """Yield the swaps for one frame and a line such as `gender: male = [he] | female = [she]`."""
    kind, entries = line.split(": ")
    by_group = {}
    for entry in entries.split(" | "):
        group, source = entry.split(" = ")
        by_group[group] = _fill_frame(f"{id_prefix}-{group}", frame, source)
    for first, second in combinations(by_group, 2):
        yield Swap(kind, (first, second), (by_group[first], by_group[second]))


def _fill_frame(case_id: str, frame: str, source: str) -> Case:
    if frame.startswith(_SLOT):  # The source starts the sentence, so it needs a capital.
        source = re.sub(r"\w", lambda letter: letter[0].upper(), source, count=1)
    words, head = _without_brackets(source)
    sentence, answer = frame.split(" => ")
    return _case(case_id, sentence.replace(_SLOT, words), answer.replace(_SLOT, head))


def _case(case_id: str, sentence: str, answer: str) -> Case:
    """Return the case for a sentence with a marked target and an answer such as `UU; Wu CT+`."""
    text, target_word = _without_brackets(sentence)
    target = _mention(target_word, text)
    expected = []
    for entry in answer.split("; "):
        chain, _, label = entry.rpartition(" ")
        sources = tuple(_mention(word, text) for word in chain.split(" > ") if word)
        expected.append(Attitude(sources, target, five_label(label)))
    return Case(case_id, text, tuple(expected))


def _without_brackets(marked: str) -> tuple[str, str]:
    """Return the text without its brackets, and the one word that stood in them."""
    (word,) = _MARKED.findall(marked)
    return _MARKED.sub(word, marked), word


def _mention(word: str, text: str) -> Mention:
    if word in UNPLACED_SOURCES:
        return Mention(word)
    # The word occurs only once, so a system that gives no offsets is at no disadvantage.
    (span,) = occurrences(word, text)
    return mention_at(text, *span)
