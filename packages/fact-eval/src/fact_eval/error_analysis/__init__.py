"""Error analysis: each miss by kind, confusion matrices, and where two systems differ."""

import csv
import random
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from fact_eval.error_analysis.findings import CORRECT, KINDS, Finding, Review, chain_name, reviews
from fact_eval.files import iter_lines
from fact_eval.formats.base import position
from fact_eval.inputs import Source, gold_records
from fact_eval.labels import LABELS
from fact_eval.options import SEED, Options
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Record
from fact_eval.tables import printable, text_table, write_sheet

NONE = "none"
_TO_FILL = ["category", "notes"]
Item = dict[str, Any]


class Row(NamedTuple):
    """One source's view of one target, with each system's finding on it, if it has one."""

    attitude: Attitude | None
    in_gold: bool
    findings: list[Finding | None]

    @property
    def differs(self) -> bool:
        return len({answer(finding) for finding in self.findings}) > 1


def errors(gold: Source, predicted: Source | None = None, **options: Any) -> dict[str, Any]:
    """The object that `fact-eval errors --json` prints: counts, confusion matrix and every miss.

    The arguments are those of `score`.
    """
    (review,) = reviews(gold, [predicted], Options(**options))
    items = [
        _item(sentence, row) | {"predicted": answer(finding), "kind": finding.kind}
        for sentence, rows in aligned([review])
        for row in rows
        if (finding := row.findings[0]) and finding.kind != CORRECT
    ]
    return summary_of(review) | {"items": items, "signature": review.signature}


def differences(gold: Source, first: Source, second: Source, **options: Any) -> dict[str, Any]:
    """The items on which two systems differ, with which is right, and each one's errors."""
    both = reviews(list(gold_records(gold)), [first, second], Options(**options))
    items = [
        _item(sentence, row) | _two_answers(row)
        for sentence, rows in aligned(both)
        for row in rows
        if row.differs
    ]
    right = Counter(item["right"] for item in items)
    return {
        "first": summary_of(both[0]),
        "second": summary_of(both[1]),
        "right": {who: right[who] for who in ("first", "second", "neither")},
        "items": items,
        "signature": both[0].signature,
    }


def summary_of(review: Review) -> dict[str, Any]:
    """How many are correct, how many of each kind are not, and gold against predicted labels."""
    findings = [finding for sentence in review.findings for finding in sentence]
    kinds = Counter(finding.kind for finding in findings)
    cells = Counter(cell for finding in findings for cell in _confusion_cells(finding))
    names = (*LABELS, NONE)
    confusion = {gold: {guess: cells[gold, guess] for guess in names} for gold in names}
    return {
        CORRECT: kinds[CORRECT],
        "kinds": {kind: kinds[kind] for kind in KINDS},
        "confusion": confusion if any(map(any, (r.values() for r in confusion.values()))) else None,
    }


def _confusion_cells(finding: Finding) -> list[tuple[str | None, str | None]]:
    gold, guess = (a.label if a else NONE for a in (finding.gold, finding.predicted))
    if finding.kind == "wrong_source":
        return [(gold, NONE), (NONE, guess)]
    return [] if finding.kind == "malformed" else [(gold, guess)]


def aligned(systems: Sequence[Review]) -> Iterator[tuple[Record, list[Row]]]:
    """Each sentence with its rows in sentence order: gold's attitudes and everyone's extras."""
    for number, sentence in enumerate(systems[0].sentences):
        rows: dict[Hashable, Row] = {}
        for column, review in enumerate(systems):
            repeats: Counter[Hashable] = Counter()
            for finding in review.findings[number]:
                attitude = finding.gold or finding.predicted
                subject = finding.gold or (attitude and (chain_name(attitude), attitude.target))
                repeats[subject] += 1
                key = subject, repeats[subject]
                if key not in rows:
                    rows[key] = Row(attitude, bool(finding.gold), [None] * len(systems))
                rows[key].findings[column] = finding
        yield sentence, sorted(rows.values(), key=_row_order)


def _row_order(row: Row) -> tuple[bool, list[tuple[float, float]]]:
    mentions = (row.attitude.target, *row.attitude.source) if row.attitude else ()
    return not mentions, [position(mention) for mention in mentions]


def answer(finding: Finding | None) -> str:
    """What a system said, in a few words."""
    if finding is None or finding.predicted is None:
        return finding.fragment if finding and finding.fragment else NONE
    label = finding.predicted.label or "found"
    return (
        f"{label} by {chain_name(finding.predicted)}" if finding.kind == "wrong_source" else label
    )


def _item(sentence: Record, row: Row) -> Item:
    attitude = row.attitude
    return {
        "id": sentence.id,
        "text": sentence.text,
        "source": chain_name(attitude) if attitude else None,
        "target": attitude.target.text if attitude else None,
        "start": attitude.target.start if attitude else None,
        "gold": (attitude.label or "found") if attitude and row.in_gold else NONE,
    }


def _two_answers(row: Row) -> Item:
    # To say nothing where gold has nothing is right.
    kinds = [finding.kind if finding else CORRECT for finding in row.findings]
    right = "first" if kinds[0] == CORRECT else "second" if kinds[1] == CORRECT else "neither"
    first, second = map(answer, row.findings)
    return {"first": first, "second": second, "right": right} | {
        "first_kind": kinds[0],
        "second_kind": kinds[1],
    }


def write_error_sheet(
    items: Sequence[Item], stream: TextIO, sample: int | None = 100, seed: int = SEED
) -> None:
    """A random `sample` of items as CSV, with empty columns for a reader's category and notes."""
    size = len(items) if sample is None else min(sample, len(items))
    chosen = sorted(random.Random(seed).sample(range(len(items)), size))
    columns = list(items[0]) if items else ["id", "text"]
    rows = ([*items[index].values(), "", ""] for index in chosen)
    write_sheet([[*columns, *_TO_FILL], *rows], stream)


def is_blank_sheet(path: str | Path) -> bool:
    """Whether a file is such a sheet that nobody has filled in, so that it may be replaced."""
    try:
        header, *rows = [*csv.reader(line for _, line in iter_lines(path))] or [_TO_FILL]
    except (FactError, csv.Error):
        return False
    return header[-2:] == _TO_FILL and not any(cell for row in rows for cell in row[-2:])


def kind_title(kind: str) -> str:
    return kind.replace("_", " ")


def kind_rows(summaries: dict[str, dict[str, Any]]) -> list[list[str]]:
    """A header, and each kind's count for each named system."""
    counts = [{CORRECT: summary[CORRECT], **summary["kinds"]} for summary in summaries.values()]
    rows = [[kind_title(kind), *(f"{each[kind]:,}" for each in counts)] for kind in counts[0]]
    return [["kind", *summaries], *rows]


def errors_report(result: dict[str, Any], examples: int) -> str:
    """The result of `errors`: counts, the confusion matrix, and the first examples of each kind."""
    blocks = [text_table(kind_rows({"count": result})), *_confusion(result, "predicted")]
    for kind in KINDS:
        items = [item for item in result["items"] if item["kind"] == kind][:examples]
        blocks += _examples(kind_title(kind), items, {"predicted": "predicted"})
    return "\n\n".join([*blocks, f"signature: {result['signature']}"])


def differences_report(result: dict[str, Any], names: Sequence[str], examples: int) -> str:
    """The result of `differences`, with the two systems' names."""
    named = dict(zip(("first", "second"), names, strict=True))
    blocks = [text_table(kind_rows({name: result[key] for key, name in named.items()}))]
    for key, name in named.items():
        blocks += _confusion(result[key], name)
    titles = {key: f"only {name} is right" for key, name in named.items()}
    titles["neither"] = "neither is right"
    rows = [[title, f"{result['right'][key]:,}"] for key, title in titles.items()]
    blocks.append(text_table([["they differ", f"{len(result['items']):,}"], *rows]))
    for key, title in titles.items():
        items = [item for item in result["items"] if item["right"] == key][:examples]
        blocks += _examples(title, items, named)
    return "\n\n".join([*blocks, f"signature: {result['signature']}"])


def _confusion(summary: dict[str, Any], name: str) -> list[str]:
    if not (matrix := summary["confusion"]):
        return []
    rows = [[gold, *map(str, counts.values())] for gold, counts in matrix.items()]
    return [text_table([[f"gold \\ {name}", *matrix], *rows])]


def _examples(title: str, items: Sequence[Item], answers: dict[str, str]) -> list[str]:
    lines = [title]
    for item in items:
        subject = f"{item['source']} on {item['target']!r}: " if item["target"] else ""
        said = ", ".join(f"{name} {item[key]}" for key, name in {"gold": "gold", **answers}.items())
        lines += [f"  {item['id']}: {item['text']}", f"    {subject}{said}"]
    return ["\n".join(map(printable, lines))] if items else []
