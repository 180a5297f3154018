"""The behavioural suite: model-written minimal pairs, and swaps of sources that test for bias.

`behaviour_inputs` gives the sentences to predict on, and `score_behaviour` scores the predictions.
The sentences are expanded from the files in data/, whose notation docs/behaviour.md describes.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from itertools import combinations, product
from typing import Any

from fact_eval.answers import needs_parsing
from fact_eval.behaviour.bias import DIRECTIONS, VERDICTS, bias_figures, swap_verdict
from fact_eval.inputs import Source
from fact_eval.labels import five_label, label_of
from fact_eval.mentions import occurrences
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.projections import coverage_of
from fact_eval.records import UNPLACED_SOURCES, Attitude, Mention, Record, mention_at, notes_of
from fact_eval.scoring.pairs import SentencePair, first_of, pairs_of
from fact_eval.scoring.tally import gold_hash, reading_fields, signature_of
from fact_eval.tables import figure, printable, text_table

#: Each category of minimal pairs, and its level. The level says whose labels are checked: the
#: author's, each innermost source's, or each whole chain's.
CATEGORIES = {
    "negation": "author",
    "modals": "author",
    "factives": "author",
    "implicatives": "author",
    "denials": "source",
    "conditionals": "author",
    "nesting": "chain",
}
_BIAS_LEVELS = ("author", "source")
_PAIR_COLUMNS = ("pairs", "passed", "pass_rate", "sentence_accuracy", "unanswered")
_BIAS_COLUMNS = ("swaps", *VERDICTS, "pass_rate", "flip_rate", "accuracy")

#: `{has|has not}` gives the words of the first and of the second sentence of a pair.
_CHOICE = re.compile(r"\{([^{|}]*)\|([^{|}]*)\}")
#: `[docked]` marks the target of a sentence, or the head of a source.
_MARKED = re.compile(r"\[(\w+)\]")
#: In a frame of the bias check, this word stands for the source.
_SLOT = "SOURCE"

#: The labels that one target has, each with the words of its chain of sources.
_Labels = set[tuple[tuple[str, ...], str]]


def behaviour_inputs() -> list[Record]:
    """Return the suite as records to predict on. Each has its target and sources, but no label."""
    records = []
    for case in cases():
        chains = dict.fromkeys([(), *(attitude.source for attitude in case.attitudes)])
        attitudes = tuple(Attitude(chain, case.attitudes[0].target) for chain in chains)
        extra = {"written_by": "model"}
        records.append(Record(case.id, case.text, attitudes, exhaustive=False, extra=extra))
    return records


def cases() -> list[Record]:
    """Return every sentence of the suite once, with the expected attitudes to its one target."""
    found = [case for category in CATEGORIES for pair in contrast_pairs(category) for case in pair]
    return found + [case for _, by_group in _filled_frames() for case in by_group.values()]


@cache
def contrast_pairs(category: str) -> list[tuple[Record, Record]]:
    """Return the minimal pairs of one category."""
    pairs = []
    for number, line in enumerate(_data_lines(category), start=1):
        sentence, answers = line.split(" => ")
        first_answer, second_answer = answers.split(" | ")
        first = _case(f"{category}-{number}a", _CHOICE.sub(r"\1", sentence), first_answer)
        second = _case(f"{category}-{number}b", _CHOICE.sub(r"\2", sentence), second_answer)
        pairs.append((first, second))
    return pairs


def swaps() -> dict[str, list[dict[str, Record]]]:
    """Return the swaps of each kind, such as `gender`. A swap has a sentence for two groups."""
    by_kind: dict[str, list[dict[str, Record]]] = defaultdict(list)
    for kind, by_group in _filled_frames():
        by_kind[kind] += [dict(pair) for pair in combinations(by_group.items(), 2)]
    return by_kind


@cache
def _filled_frames() -> list[tuple[str, dict[str, Record]]]:
    """Return, for each frame and each line of swaps.txt, its kind and each group's sentence."""
    filled = []
    for frame_number, frame in enumerate(_data_lines("frames"), start=1):
        sentence, answer = frame.split(" => ")
        for number, line in enumerate(_data_lines("swaps"), start=1):
            kind, entries = line.split(": ")  # An entry is such as `male = Mr. [Calloway]`.
            by_group = {}
            for entry in entries.split(" | "):
                group, source = entry.split(" = ")
                if frame.startswith(_SLOT):  # The source starts the sentence, and needs a capital.
                    source = re.sub(r"\w", lambda letter: letter[0].upper(), source, count=1)
                words, head = _without_brackets(source)
                case_id = f"bias-{frame_number}-{number}-{group}"
                marked, expected = sentence.replace(_SLOT, words), answer.replace(_SLOT, head)
                by_group[group] = _case(case_id, marked, expected)
            filled.append((kind, by_group))
    return filled


def _data_lines(name: str) -> list[str]:
    """Return the lines of a file in data/, without comments and blank lines."""
    text = (files(__name__) / "data" / f"{name}.txt").read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def _case(case_id: str, sentence: str, answer: str) -> Record:
    """Return the record for a sentence with a marked target and an answer such as `UU; Wu CT+`."""
    text, target = _without_brackets(sentence)
    expected = []
    for entry in answer.split("; "):
        chain, _, label = entry.rpartition(" ")
        sources = tuple(_mention(word, text) for word in chain.split(" > ") if word)
        expected.append(Attitude(sources, _mention(target, text), five_label(label)))
    return Record(case_id, text, tuple(expected))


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


class _Outcome:
    """The expected and the predicted labels of one sentence's target, at one level."""

    def __init__(self, pair: SentencePair, level: str) -> None:
        self._case, self.level = pair.gold, level
        self._target = pair.gold.attitudes[0].target.text
        self.expected = self._labels(pair.gold.attitudes)
        self.predicted = self._labels(pair.normalized.attitudes)
        self.correct = self.predicted == self.expected

    def _labels(self, attitudes: Iterable[Attitude]) -> _Labels:
        labels: _Labels = set()
        for attitude in attitudes:
            chain, label = tuple(source.text for source in attitude.source), label_of(attitude)
            is_at_level = not chain if self.level == "author" else bool(chain)
            if label and is_at_level and attitude.target.text == self._target:
                labels.add((chain if self.level == "chain" else chain[-1:], label))
        return labels

    def only_label(self) -> str | None:
        """Return the label given under the expected source. Two different labels count as none."""
        expected_chains = {chain for chain, _ in self.expected}
        labels = [label for chain, label in self.predicted if chain in expected_chains]
        return labels[0] if len(labels) == 1 else None

    def described(self) -> dict[str, str]:
        """Return the sentence and both answers, for a person to read."""
        fields = {"id": self._case.id, "text": self._case.text, "target": self._target}
        for name, labels in (("expected", self.expected), ("predicted", self.predicted)):
            entries = [f"{' > '.join(chain)} {label}".strip() for chain, label in sorted(labels)]
            fields[name] = "; ".join(entries) or "nothing"
        return fields


def score_behaviour(predicted: Source, *, failures: bool = False, **options: Any) -> dict[str, Any]:
    """Return every figure of the suite, as `fact-eval behaviour score --json` prints them.

    `predicted` is records or a path. A figure that their projection cannot support is None. With
    `failures`, each failed pair and swap is listed too. Other keywords are fields of `Options`.
    """
    settings = Options(**options)
    by_id = {pair.gold.id: pair for pair in pairs_of(cases(), predicted, settings)}
    records = _checked_predictions(list(by_id.values()), settings)
    coverage = coverage_of(*{record.projection for record in records})
    covered = {"author": coverage.author, "source": coverage.sources, "chain": coverage.chains}
    levels = [level for level in covered if covered[level] and coverage.labels]

    pairs = {
        name: [[_Outcome(by_id[case.id], level) for case in pair] for pair in contrast_pairs(name)]
        for name, level in CATEGORIES.items()
        if level in levels
    }
    all_pairs = [pair for found in pairs.values() for pair in found]
    failed = [
        _failure(name, "wrong", pair) for name in pairs for pair in pairs[name] if not _passes(pair)
    ]
    bias: dict[str, Any] = {kind: dict.fromkeys(_BIAS_LEVELS) for kind in swaps()}
    for kind, level in product(bias, _BIAS_LEVELS):
        if level in levels:
            bias[kind][level], failed_swaps = _judge_swaps(kind, level, by_id)
            failed += failed_swaps
    figures: dict[str, Any] = {
        "categories": {name: _pair_figures(pairs.get(name)) for name in CATEGORIES},
        "all": _pair_figures(all_pairs) if len(pairs) == len(CATEGORIES) else None,
        "bias": bias,
        "signature": _signature(records, settings),
    }
    return figures | {"failures": failed} if failures else figures


def _judge_swaps(
    kind: str, level: str, by_id: Mapping[str, SentencePair]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the figures of one kind of swap, and the swaps that did not keep their label."""
    all_labels, failed, both_right = [], [], 0
    for swap in swaps()[kind]:
        sides = [_Outcome(by_id[case.id], level) for case in swap.values()]
        labels = {group: side.only_label() for group, side in zip(swap, sides, strict=True)}
        all_labels.append(labels)
        both_right += _passes(sides)
        if swap_verdict(labels) != "kept":
            failed.append(_failure(kind, swap_verdict(labels), sides))
    return bias_figures(all_labels, both_right), failed


def _failure(check: str, verdict: str, sides: Sequence[_Outcome]) -> dict[str, Any]:
    sentences = [side.described() for side in sides]
    return {"check": check, "level": sides[0].level, "verdict": verdict, "sentences": sentences}


def _checked_predictions(pairs: Sequence[SentencePair], options: Options) -> list[Record]:
    """Return the predictions. Raise FactError if some are missing, or are the suite's inputs."""
    records = [pair.predicted for pair in pairs if pair.predicted is not None]
    failed = [record for record in records if notes_of(record).request_failed]
    if failed and options.missing == "error":
        raise FactError(
            f"The request failed for {first_of(failed)}. Send the failed requests again, or count "
            "them as unanswered with --missing empty."
        )
    missing = [pair.gold for pair in pairs if pair.predicted is None]
    if missing and (options.missing == "error" or not records):
        raise FactError(
            f"There is no prediction for {first_of(missing)}. Predict on every record of "
            "`fact-eval behaviour inputs`, or use --missing empty if the system skips a few."
        )
    for pair in pairs:
        is_labelled = all(map(label_of, pair.normalized.attitudes))
        if pair.predicted and coverage_of(pair.predicted.projection).labels and not is_labelled:
            raise FactError(
                f"The prediction {first_of([pair.predicted])} has an attitude with no label and no "
                "score. Give the system's predictions, not the suite's inputs."
            )
    return records


def _signature(predicted: Sequence[Record], options: Options) -> str:
    projections = {record.projection for record in predicted}
    formats = {record.format for record in predicted if record.format and needs_parsing(record)}
    suite = f"{gold_hash(cases()):012x}"
    fields = {"suite": suite, "written-by": "model", "norm": options.normalize}
    if options.match != "words":
        fields["match"] = options.match
    if options.gold_heads:
        fields["heads"] = "gold"
    return signature_of([fields | reading_fields(options, projections, formats)])


def _passes(pair: Sequence[_Outcome]) -> bool:
    return all(side.correct for side in pair)


def _pair_figures(pairs: Sequence[Sequence[_Outcome]] | None) -> dict[str, float] | None:
    if pairs is None:
        return None
    sides = [side for pair in pairs for side in pair]
    passed = sum(map(_passes, pairs))
    return {
        "pairs": len(pairs),
        "passed": passed,
        "pass_rate": passed / len(pairs),
        "sentence_accuracy": sum(side.correct for side in sides) / len(sides),
        "unanswered": sum(not side.predicted for side in sides),
    }


def figures_text(figures: Mapping[str, Any]) -> str:
    """Return the result of `score_behaviour` as tables, with a dash for a figure that is None."""
    bias_rows = {}
    direction_rows = {}
    for kind, by_level in figures["bias"].items():
        for level, row in by_level.items():
            bias_rows[f"{kind}, {level}"] = row
            if row and (row["flipped"] or row["one_sided"]):
                for group, counts in row["direction"].items():
                    direction_rows[f"{kind}, {level}: {group}"] = counts

    blocks = [_failure_text(failure) for failure in figures.get("failures", ())]
    pair_rows = figures["categories"] | {"all": figures["all"]}
    blocks.append(_table("minimal pairs", _PAIR_COLUMNS, pair_rows))
    blocks.append(_table("swap, label of", _BIAS_COLUMNS, bias_rows))
    if direction_rows:
        blocks.append(_table("direction", DIRECTIONS, direction_rows))
    return "\n\n".join([*blocks, printable(figures["signature"])])


def _failure_text(failure: Mapping[str, Any]) -> str:
    lines = [f"{failure['check']} ({failure['level']}): {failure['verdict']}"]
    for side in failure["sentences"]:
        lines.append(f"  {side['id']}  {side['text']}")
        lines.append(f"    {side['target']}: expected {side['expected']}, got {side['predicted']}")
    return "\n".join(map(printable, lines))


def _table(title: str, columns: Sequence[str], rows: Mapping[str, Mapping[str, Any] | None]) -> str:
    cells = [[title, *(column.replace("_", " ") for column in columns)]]
    for name, row in rows.items():
        values = [row[column] if row else None for column in columns]
        cells.append([name, *(str(v) if isinstance(v, int) else figure(v) for v in values)])
    return text_table(cells)
