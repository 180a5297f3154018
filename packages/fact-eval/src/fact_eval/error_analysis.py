"""Error analysis: what a system got wrong, and where two systems differ."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.inputs import Source, gold_records
from fact_eval.labels import LABELS, label_of, polarity_label, polarity_of
from fact_eval.mentions import in_sentence_order, position
from fact_eval.notebooks import DisplayedDict, html_of_dicts
from fact_eval.options import SEED, Options
from fact_eval.records import Attitude, Record, bare_mention, chain_name, incomplete_lines, notes_of
from fact_eval.scoring.counting import mention_key
from fact_eval.scoring.pairs import SentencePair, pairs_of
from fact_eval.scoring.tally import SystemTally, signature, tally_pairs
from fact_eval.tables import printable, text_table, write_sheet

CORRECT = "correct"
KINDS = (
    "missed_target",
    "spurious_target",
    "wrong_source",
    "wrong_strength",
    "wrong_polarity",
    "malformed",
)
#: Stands for the label of an attitude that one side does not have.
NONE = "none"

#: What two attitudes on one target must share to be paired, in each round of pairing. `place`
#: prefers the same occurrence of a repeated word.
_ROUNDS = (
    ("chain", "label", "place"),
    ("chain", "label"),
    ("chain", "place"),
    ("chain",),
    ("label",),
    (),
)


class Finding(Struct, frozen=True, gc=False):
    """A gold attitude, a predicted one, the two together, or a fragment that did not parse."""

    kind: str
    gold: Attitude | None = None
    predicted: Attitude | None = None
    fragment: str = ""


@dataclass(frozen=True)
class Review:
    """One run's findings in each gold sentence, in the order of the gold file."""

    sentences: list[Record]
    findings: list[list[Finding]]
    tally: SystemTally
    #: Why the system refused a sentence, by the sentence's place in `sentences`.
    refusals: dict[int, str]


class FindingRow(Struct, frozen=True, gc=False):
    """One source's view of one target, with each system's finding on it, if it has one."""

    #: This is None in the row of a fragment that did not parse.
    attitude: Attitude | None
    in_gold: bool
    findings: list[Finding | None]

    @property
    def differs(self) -> bool:
        """Whether the systems gave different answers."""
        return len({answer_text(finding) for finding in self.findings}) > 1


def reviews(gold: Source, systems: Sequence[Source | None], options: Options) -> list[Review]:
    """Return a review of each system, limited to what gold and all the systems report."""
    all_pairs = [
        sorted(pairs_of(gold, system, options), key=lambda pair: pair.number) for system in systems
    ]
    tallies = [tally_pairs(pairs, options) for pairs in all_pairs]
    reviewer = _Reviewer(tallies, options.match)
    sentences = [pair.gold for pair in all_pairs[0]]
    judged_gold = [reviewer.judged(sentence.attitudes) for sentence in sentences]
    reviewed = []
    for pairs, tally in zip(all_pairs, tallies, strict=True):
        findings = list(map(reviewer.findings, judged_gold, pairs))
        reviewed.append(Review(sentences, findings, tally, _refusals(pairs)))
    return reviewed


def _refusals(pairs: Sequence[SentencePair]) -> dict[int, str]:
    reasons = [notes_of(pair.predicted).refusal if pair.predicted else None for pair in pairs]
    return {number: reason for number, reason in enumerate(reasons) if reason}


def aligned(systems: Sequence[Review]) -> Iterator[tuple[Record, list[FindingRow]]]:
    """Yield each sentence with its rows in sentence order.

    There is a row for each gold attitude, and for anything else that some system predicted.
    """
    for number, sentence in enumerate(systems[0].sentences):
        rows: dict[Hashable, FindingRow] = {}
        for column, review in enumerate(systems):
            repeats: dict[Hashable, int] = {}
            for finding in review.findings[number]:
                subject = _subject(finding)
                repeats[subject] = repeat = repeats.get(subject, 0) + 1
                row = rows.get((subject, repeat))
                if row is None:
                    attitude = finding.gold or finding.predicted
                    row = FindingRow(attitude, bool(finding.gold), [None] * len(systems))
                    rows[subject, repeat] = row
                row.findings[column] = finding
        yield sentence, sorted(rows.values(), key=_row_order)


def answer_text(finding: Finding | None) -> str:
    """Return what a system said, in a few words."""
    if finding is None:
        return NONE
    if finding.predicted is None:
        return finding.fragment or NONE
    label = finding.predicted.label or "found"
    if finding.kind == "wrong_source":
        return f"{label} by {chain_name(finding.predicted)}"
    return label


def _subject(finding: Finding) -> Hashable:
    """Return what two systems' findings share if they belong in one row."""
    if finding.gold:
        return finding.gold
    if finding.predicted:
        return chain_name(finding.predicted), bare_mention(finding.predicted.target)
    return None


def _row_order(row: FindingRow) -> tuple[bool, list[tuple[float, float]]]:
    """Return a key that sorts rows by their target and then their sources, with fragments last."""
    if row.attitude is None:
        return True, []
    return False, [position(mention) for mention in (row.attitude.target, *row.attitude.source)]


class _Reviewer:
    """Finds the errors in one sentence at a time, judging only what all the tallies cover."""

    def __init__(self, tallies: Sequence[SystemTally], match: str) -> None:
        coverages = [tally.coverage for tally in tallies]
        self._judges_author = all(coverage.author for coverage in coverages)
        self._judges_sources = all(coverage.sources for coverage in coverages)
        self._judges_chains = all(coverage.chains for coverage in coverages)
        self._judges_labels = all(coverage.labels for coverage in coverages)
        self._polarity_only = any(tally.polarity_only for tally in tallies)
        self._has_opinions = any("opinion" in tally.gold_projections for tally in tallies)
        self._mention_key = mention_key(match)

    def findings(self, gold: list[Attitude], pair: SentencePair) -> list[Finding]:
        """Pair the attitudes that agree in everything, then those that agree in less and less."""
        predicted = self.judged(pair.normalized.attitudes)
        findings: list[Finding] = []
        for shared in _ROUNDS:
            if gold and predicted:
                paired, gold, predicted = self._pair_once(gold, predicted, shared)
                findings += paired
        findings += [Finding("missed_target", gold=attitude) for attitude in gold]
        findings += [Finding("spurious_target", predicted=attitude) for attitude in predicted]
        findings += [Finding("malformed", fragment=text) for text in pair.normalized.malformed]
        return findings

    def _pair_once(
        self, gold: Sequence[Attitude], predicted: Sequence[Attitude], shared: Sequence[str]
    ) -> tuple[list[Finding], list[Attitude], list[Attitude]]:
        """Return the findings of one round, and the gold and predicted attitudes left over."""
        waiting = defaultdict(list)
        for attitude in reversed(predicted):  # Reversed, so that `pop` takes the earliest.
            waiting[self._pairing_key(attitude, shared)].append(attitude)
        findings, gold_left = [], []
        for truth in gold:
            candidates = waiting.get(self._pairing_key(truth, shared))
            if candidates:
                partner = candidates.pop()
                kind = _kind_of_label(truth, partner) if "chain" in shared else "wrong_source"
                findings.append(Finding(kind, truth, partner))
            else:
                gold_left.append(truth)
        predicted_left = [attitude for rest in waiting.values() for attitude in reversed(rest)]
        return findings, gold_left, predicted_left

    def _pairing_key(self, attitude: Attitude, shared: Sequence[str]) -> Hashable:
        target, chain = attitude.target, attitude.source
        return (
            self._mention_key(target),
            tuple(map(self._mention_key, chain)) if chain and "chain" in shared else None,
            attitude.label if "label" in shared else None,
            target.start if "place" in shared else None,
        )

    def judged(self, attitudes: Sequence[Attitude]) -> list[Attitude]:
        """Return the judged attitudes in sentence order, each cut down to its judged parts."""
        judged = []
        for attitude in in_sentence_order(attitudes):
            has_source = bool(attitude.source) or self._has_opinions
            is_judged = self._judges_sources if has_source else self._judges_author
            if not is_judged:
                continue
            label = label_of(attitude) if self._judges_labels else None
            if label and self._polarity_only:
                label = polarity_label(label)
            source = attitude.source if self._judges_chains else attitude.source[-1:]
            judged.append(replace(attitude, source=source, label=label))
        return judged


def _kind_of_label(gold: Attitude, predicted: Attitude) -> str:
    """Return the kind of finding for a prediction that has the right target and sources."""
    if gold.label == predicted.label:
        return CORRECT
    polarities = {polarity_of(gold.label or "UU"), polarity_of(predicted.label or "UU")}
    return "wrong_polarity" if polarities == {"POS", "NEG"} else "wrong_strength"


#: One error, or one difference between two systems, as the result lists it.
ErrorItem = dict[str, Any]

_COLUMNS_TO_FILL = ["category", "notes"]


def errors(gold: Source, predicted: Source | None = None, **options: Any) -> dict[str, Any]:
    """Return the counts of each kind of error, a confusion matrix, and every error.

    This is the object that `fact-eval errors --json` prints. The arguments are those of `score`.
    """
    (review,) = reviews(gold, [predicted], Options(**options))
    items = []
    for sentence, rows in aligned([review]):
        for row in rows:
            (finding,) = row.findings
            if finding and finding.kind != CORRECT:
                answer = {"predicted": answer_text(finding), "kind": finding.kind}
                items.append(_item(sentence, row) | answer)
    result = summary_of(review) | {"items": items, "signature": signature(review.tally)}
    return DisplayedDict(result, _items_html)


def differences(gold: Source, first: Source, second: Source, **options: Any) -> dict[str, Any]:
    """Return the items on which two systems differ, which one is right, and each one's errors."""
    one, other = reviews(list(gold_records(gold)), [first, second], Options(**options))
    items = []
    for sentence, rows in aligned([one, other]):
        items += [_item(sentence, row) | _two_answers(row) for row in rows if row.differs]
    right = Counter(item["right"] for item in items)
    result = {
        "first": summary_of(one),
        "second": summary_of(other),
        "right": {who: right[who] for who in ("first", "second", "neither")},
        "items": items,
        "signature": signature(one.tally, other.tally),
    }
    return DisplayedDict(result, _items_html)


def _items_html(result: dict[str, Any]) -> str:
    counts = result.get("kinds") or {f"{who} right": n for who, n in result["right"].items()}
    note = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    return html_of_dicts(result["items"], note)


def summary_of(review: Review) -> dict[str, Any]:
    """Return how many findings are correct, how many are of each kind, and the confusion matrix."""
    findings = [finding for sentence in review.findings for finding in sentence]
    kinds = Counter(finding.kind for finding in findings)
    cells: Counter[tuple[str | None, str | None]] = Counter()
    for finding in findings:
        gold = finding.gold.label if finding.gold else NONE
        predicted = finding.predicted.label if finding.predicted else NONE
        if finding.kind == "wrong_source":  # This is both a miss and a false alarm.
            cells[gold, NONE] += 1
            cells[NONE, predicted] += 1
        elif finding.kind != "malformed":
            cells[gold, predicted] += 1
    names = (*LABELS, NONE)
    confusion = {row: {column: cells[row, column] for column in names} for row in names}
    has_labels = any(cells[row, column] for row in names for column in names)
    return {
        CORRECT: kinds[CORRECT],
        "kinds": {kind: kinds[kind] for kind in KINDS},
        "confusion": confusion if has_labels else None,
        "incomplete": review.tally.incomplete,
    }


def _item(sentence: Record, row: FindingRow) -> ErrorItem:
    """Return the part of an item that says what it is about, and what gold says."""
    item: ErrorItem = {"id": sentence.id, "text": sentence.text}
    attitude = row.attitude
    if attitude is None:
        return item | {"source": None, "target": None, "start": None, "gold": NONE}
    gold = NONE
    if row.in_gold:
        gold = attitude.label or "found"
    target, source = attitude.target, chain_name(attitude)
    return item | {"source": source, "target": target.text, "start": target.start, "gold": gold}


def _two_answers(row: FindingRow) -> ErrorItem:
    first, second = row.findings
    # A system has no finding where it said nothing and gold has nothing, and that is right.
    first_kind = first.kind if first else CORRECT
    second_kind = second.kind if second else CORRECT
    if first_kind == CORRECT:
        right = "first"
    elif second_kind == CORRECT:
        right = "second"
    else:
        right = "neither"
    return {
        "first": answer_text(first),
        "second": answer_text(second),
        "right": right,
        "first_kind": first_kind,
        "second_kind": second_kind,
    }


def write_error_sheet(
    items: Sequence[ErrorItem], stream: TextIO, sample: int | None = 100, seed: int = SEED
) -> None:
    """Write a random `sample` of items as CSV, with empty columns for a category and notes."""
    size = len(items) if sample is None else min(sample, len(items))
    chosen = sorted(random.Random(seed).sample(range(len(items)), size))
    columns = list(items[0]) if items else ["id", "text"]
    rows = [[*items[index].values(), "", ""] for index in chosen]
    write_sheet([[*columns, *_COLUMNS_TO_FILL], *rows], stream)


def errors_report(result: dict[str, Any], examples: int) -> str:
    """Return the result of `errors` as text, with the first few `examples` of each kind."""
    blocks = [text_table(kind_rows({"count": result}))]
    if result["confusion"]:
        blocks.append(_confusion_text(result["confusion"], "predicted"))
    for kind in KINDS:
        items = [item for item in result["items"] if item["kind"] == kind][:examples]
        if items:
            blocks.append(_examples_text(kind_title(kind), items, {"predicted": "predicted"}))
    blocks += incomplete_lines(result["incomplete"])
    return "\n\n".join([*blocks, printable(f"signature: {result['signature']}")])


def differences_report(result: dict[str, Any], names: Sequence[str], examples: int) -> str:
    """Return the result of `differences` as text, with the two systems' `names`."""
    name_of = dict(zip(("first", "second"), names, strict=True))
    blocks = [text_table(kind_rows({name: result[key] for key, name in name_of.items()}))]
    for key, name in name_of.items():
        if result[key]["confusion"]:
            blocks.append(_confusion_text(result[key]["confusion"], name))
    titles = {key: f"only {name} is right" for key, name in name_of.items()}
    titles["neither"] = "neither is right"
    rows = [[title, result["right"][key]] for key, title in titles.items()]
    blocks.append(text_table([["they differ", len(result["items"])], *rows]))
    for key, title in titles.items():
        items = [item for item in result["items"] if item["right"] == key][:examples]
        if items:
            blocks.append(_examples_text(title, items, name_of))
    for key, name in name_of.items():
        gaps = incomplete_lines(result[key]["incomplete"])
        blocks += [printable(f"{name}: {line}") for line in gaps]
    return "\n\n".join([*blocks, printable(f"signature: {result['signature']}")])


def kind_title(kind: str) -> str:
    """Return a kind of error as a reader sees it, such as `wrong source`."""
    return kind.replace("_", " ")


def kind_rows(summaries: dict[str, dict[str, Any]]) -> list[list[str]]:
    """Return a header, and a row for each kind of finding with each named system's count."""
    rows = [["kind", *summaries]]
    rows.append([CORRECT, *(f"{summary[CORRECT]:,}" for summary in summaries.values())])
    for kind in KINDS:
        counts = [f"{summary['kinds'][kind]:,}" for summary in summaries.values()]
        rows.append([kind_title(kind), *counts])
    return rows


def _confusion_text(matrix: dict[str, dict[str, int]], system: str) -> str:
    rows = [[gold, *map(str, counts.values())] for gold, counts in matrix.items()]
    return text_table([[f"gold \\ {system}", *matrix], *rows])


def _examples_text(title: str, items: Sequence[ErrorItem], name_of: dict[str, str]) -> str:
    """Return two lines for each item. `name_of` names the system behind each key of an answer."""
    lines = [title]
    for item in items:
        subject = f"{item['source']} on {item['target']!r}: " if item["target"] else ""
        answers = [f"gold {item['gold']}", *(f"{name} {item[k]}" for k, name in name_of.items())]
        lines.append(f"  {item['id']}: {item['text']}")
        lines.append(f"    {subject}{', '.join(answers)}")
    return "\n".join(map(printable, lines))
