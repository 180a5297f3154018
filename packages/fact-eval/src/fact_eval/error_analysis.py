"""Error analysis: what a system got wrong, and where two systems differ.

A `Review` sets each gold attitude beside what each system made of it, and names the kind of error.
`errors` and `differences` return that as plain objects, which the last functions write as text.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TextIO

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.inputs import Source, gold_records
from fact_eval.labels import LABELS, label_of, polarity_label, polarity_of
from fact_eval.mentions import in_sentence_order, position
from fact_eval.notebooks import DisplayedDict, html_of_dicts
from fact_eval.options import SEED, Options
from fact_eval.projections import Coverage
from fact_eval.records import Attitude, Record, bare_mention, chain_name, incomplete_lines
from fact_eval.scoring.counting import mention_key
from fact_eval.scoring.pairs import SentencePair, pairs_of
from fact_eval.scoring.tally import signature, tally_pairs
from fact_eval.tables import printable, text_table, write_sheet

CORRECT = "correct"
#: Each kind of error, with its name for a reader.
KINDS = {
    "missed_target": "missed target",
    "spurious_target": "spurious target",
    "wrong_source": "wrong source",
    "wrong_strength": "wrong strength",
    "wrong_polarity": "wrong polarity",
    "malformed": "malformed",
}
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


def errors(gold: Source, predicted: Source | None = None, **options: Any) -> dict[str, Any]:
    """Return the counts of each kind of error, a confusion matrix, and every error.

    This is the object that `fact-eval errors --json` prints. The arguments are those of `score`.
    """
    review = Review(gold, [predicted], Options(**options))
    items = []
    for sentence, row in review.all_rows():
        (finding,) = row.findings
        if finding and finding.kind != CORRECT:
            answer = {"predicted": _answer_text(finding), "kind": finding.kind}
            items.append(_item(sentence, row) | answer)
    result = review.summary(0) | {"items": items, "signature": signature(*review.tallies)}
    return DisplayedDict(result, _items_html)


def differences(gold: Source, first: Source, second: Source, **options: Any) -> dict[str, Any]:
    """Return the items on which two systems differ, which one is right, and each one's errors."""
    review = Review(list(gold_records(gold)), [first, second], Options(**options))
    differing = [(sentence, row) for sentence, row in review.all_rows() if row.differs]
    items = [_item(sentence, row) | _two_answers(row) for sentence, row in differing]
    right = Counter(item["right"] for item in items)
    result = {
        "first": review.summary(0),
        "second": review.summary(1),
        "right": {who: right[who] for who in ("first", "second", "neither")},
        "items": items,
        "signature": signature(*review.tallies),
    }
    return DisplayedDict(result, _items_html)


class Finding(Struct, frozen=True, gc=False):
    """A gold attitude, a predicted one, the two together, or a fragment that did not parse."""

    kind: str
    gold: Attitude | None = None
    predicted: Attitude | None = None
    fragment: str = ""


class FindingRow(Struct, frozen=True, gc=False):
    """One source's view of one target, with each system's finding on it, if it has one."""

    #: This is None in the row of a fragment that did not parse.
    attitude: Attitude | None
    in_gold: bool
    findings: list[Finding | None]

    @property
    def differs(self) -> bool:
        """Whether the systems gave different answers."""
        return len({_answer_text(finding) for finding in self.findings}) > 1


class Review:
    """Some systems' findings in each gold sentence, limited to what gold and all of them report."""

    def __init__(self, gold: Source, systems: Sequence[Source | None], options: Options) -> None:
        runs = [sorted(pairs_of(gold, run, options), key=attrgetter("number")) for run in systems]
        self.tallies = [tally_pairs(pairs, options) for pairs in runs]
        coverages = [tally.coverage for tally in self.tallies]
        self._coverage = Coverage(*(all(part) for part in zip(*coverages, strict=True)))
        self._polarity_only = any(tally.polarity_only for tally in self.tallies)
        self._has_opinions = "opinion" in self.tallies[0].gold_projections
        self._mention_key = mention_key(options.match)
        #: For each sentence in the order of the gold file, each system's pair, and the rows.
        self.sentences = [(pairs, self._rows(pairs)) for pairs in zip(*runs, strict=True)]

    def all_rows(self) -> Iterator[tuple[Record, FindingRow]]:
        """Yield each row with its sentence."""
        for pairs, rows in self.sentences:
            for row in rows:
                yield pairs[0].gold, row

    def summary(self, system: int) -> dict[str, Any]:
        """Return how many of a system's findings are of each kind, and its confusion matrix."""
        kinds: Counter[str] = Counter()
        cells: Counter[tuple[str | None, str | None]] = Counter()
        findings = [row.findings[system] for _, rows in self.sentences for row in rows]
        for finding in filter(None, findings):
            kinds[finding.kind] += 1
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
            "incomplete": self.tallies[system].incomplete,
        }

    def _rows(self, pairs: Sequence[SentencePair]) -> list[FindingRow]:
        """Return a row for each gold attitude of a sentence, and for any other prediction."""
        gold = self._judged(pairs[0].gold.attitudes)
        rows: dict[Hashable, FindingRow] = {}
        for column, pair in enumerate(pairs):
            repeats: dict[Hashable, int] = {}
            for finding in self._findings(gold, pair):
                subject = _subject(finding)
                repeats[subject] = repeats.get(subject, 0) + 1
                attitude = finding.gold or finding.predicted
                new_row = FindingRow(attitude, bool(finding.gold), [None] * len(pairs))
                row = rows.setdefault((subject, repeats[subject]), new_row)
                row.findings[column] = finding
        return sorted(rows.values(), key=_row_order)

    def _judged(self, attitudes: Sequence[Attitude]) -> list[Attitude]:
        """Return the judged attitudes in sentence order, each cut down to its judged parts."""
        coverage, judged = self._coverage, []
        for attitude in in_sentence_order(attitudes):
            has_source = attitude.source or self._has_opinions
            is_judged = coverage.sources if has_source else coverage.author
            if is_judged:
                label = label_of(attitude) if coverage.labels else None
                if label and self._polarity_only:
                    label = polarity_label(label)
                source = attitude.source if coverage.chains else attitude.source[-1:]
                judged.append(replace(attitude, source=source, label=label))
        return judged

    def _findings(self, gold: list[Attitude], pair: SentencePair) -> list[Finding]:
        """Pair the attitudes that agree in everything, then those that agree in less and less."""
        predicted = self._judged(pair.normalized.attitudes)
        findings = []
        for shared in _ROUNDS:
            if not gold or not predicted:
                break
            waiting = defaultdict(list)
            for attitude in reversed(predicted):  # Reversed, so that `pop` takes the earliest.
                waiting[self._pairing_key(attitude, shared)].append(attitude)
            unpaired = []
            for truth in gold:
                candidates = waiting.get(self._pairing_key(truth, shared))
                if candidates:
                    findings.append(_paired(truth, candidates.pop(), "chain" in shared))
                else:
                    unpaired.append(truth)
            gold = unpaired
            predicted = [attitude for rest in waiting.values() for attitude in reversed(rest)]
        findings += [Finding("missed_target", gold=attitude) for attitude in gold]
        findings += [Finding("spurious_target", predicted=attitude) for attitude in predicted]
        findings += [Finding("malformed", fragment=text) for text in pair.normalized.malformed]
        return findings

    def _pairing_key(self, attitude: Attitude, shared: Sequence[str]) -> Hashable:
        target, chain = attitude.target, attitude.source
        return (
            self._mention_key(target),
            tuple(map(self._mention_key, chain)) if chain and "chain" in shared else None,
            attitude.label if "label" in shared else None,
            target.start if "place" in shared else None,
        )


def _paired(gold: Attitude, predicted: Attitude, same_sources: bool) -> Finding:
    """Return the finding for a prediction that has the right target."""
    if not same_sources:
        return Finding("wrong_source", gold, predicted)
    if gold.label == predicted.label:
        return Finding(CORRECT, gold, predicted)
    is_opposite = {polarity_of(each.label or "UU") for each in (gold, predicted)} == {"POS", "NEG"}
    return Finding("wrong_polarity" if is_opposite else "wrong_strength", gold, predicted)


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


def _answer_text(finding: Finding | None) -> str:
    """Return what a system said, in a few words."""
    if finding is None:
        return NONE
    if finding.predicted is None:
        return finding.fragment or NONE
    label = finding.predicted.label or "found"
    if finding.kind == "wrong_source":
        return f"{label} by {chain_name(finding.predicted)}"
    return label


def _item(sentence: Record, row: FindingRow) -> dict[str, Any]:
    """Return the part of an item that says what it is about, and what gold says."""
    item: dict[str, Any] = {"id": sentence.id, "text": sentence.text}
    if row.attitude is None:
        return item | {"source": None, "target": None, "start": None, "gold": NONE}
    gold = (row.attitude.label or "found") if row.in_gold else NONE
    target, source = row.attitude.target, chain_name(row.attitude)
    return item | {"source": source, "target": target.text, "start": target.start, "gold": gold}


def _two_answers(row: FindingRow) -> dict[str, Any]:
    first, second = map(_answer_text, row.findings)
    # A system has no finding where it said nothing and gold has nothing, and that is right.
    first_kind, second_kind = (finding.kind if finding else CORRECT for finding in row.findings)
    right = "neither"
    if CORRECT in (first_kind, second_kind):
        right = "first" if first_kind == CORRECT else "second"
    kinds = {"first_kind": first_kind, "second_kind": second_kind}
    return {"first": first, "second": second, "right": right} | kinds


def _items_html(result: dict[str, Any]) -> str:
    counts = result.get("kinds") or {f"{who} right": n for who, n in result["right"].items()}
    note = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    return html_of_dicts(result["items"], note)


def write_error_sheet(
    items: Sequence[dict[str, Any]], stream: TextIO, sample: int | None = 100, seed: int = SEED
) -> None:
    """Write a random `sample` of items as CSV, with empty columns for a category and notes."""
    size = len(items) if sample is None else min(sample, len(items))
    chosen = sorted(random.Random(seed).sample(range(len(items)), size))
    columns = list(items[0]) if items else ["id", "text"]
    rows = [[*items[index].values(), "", ""] for index in chosen]
    write_sheet([[*columns, "category", "notes"], *rows], stream)


def errors_report(result: dict[str, Any], examples: int) -> str:
    """Return the result of `errors` as text, with the first few `examples` of each kind."""
    blocks = [text_table(_kind_rows({"count": result}))]
    if result["confusion"]:
        blocks.append(_confusion_text(result["confusion"], "predicted"))
    for kind, title in KINDS.items():
        items = [item for item in result["items"] if item["kind"] == kind][:examples]
        if items:
            blocks.append(_examples_text(title, items, {"predicted": "predicted"}))
    blocks += incomplete_lines(result["incomplete"])
    return "\n\n".join([*blocks, printable(f"signature: {result['signature']}")])


def differences_report(result: dict[str, Any], names: Sequence[str], examples: int) -> str:
    """Return the result of `differences` as text, with the two systems' `names`."""
    name_of = dict(zip(("first", "second"), names, strict=True))
    blocks = [text_table(_kind_rows({name: result[key] for key, name in name_of.items()}))]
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


def _kind_rows(summaries: dict[str, dict[str, Any]]) -> list[list[Any]]:
    """Return a header, and a row for each kind of finding with each named system's count."""
    rows = [["kind", *summaries], [CORRECT, *(each[CORRECT] for each in summaries.values())]]
    for kind, title in KINDS.items():
        rows.append([title, *(each["kinds"][kind] for each in summaries.values())])
    return rows


def _confusion_text(matrix: dict[str, dict[str, int]], system: str) -> str:
    rows = [[gold, *map(str, counts.values())] for gold, counts in matrix.items()]
    return text_table([[f"gold \\ {system}", *matrix], *rows])


def _examples_text(title: str, items: Sequence[dict[str, Any]], name_of: dict[str, str]) -> str:
    """Return two lines for each item. `name_of` names the system behind each key of an answer."""
    lines = [title]
    for item in items:
        subject = f"{item['source']} on {item['target']!r}: " if item["target"] else ""
        answers = [f"gold {item['gold']}", *(f"{name} {item[k]}" for k, name in name_of.items())]
        lines.append(f"  {item['id']}: {item['text']}")
        lines.append(f"    {subject}{', '.join(answers)}")
    return "\n".join(map(printable, lines))
