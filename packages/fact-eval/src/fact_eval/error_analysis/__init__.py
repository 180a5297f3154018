"""Error analysis: what a system got wrong, and where two systems differ.

`errors` and `differences` return plain objects. The other functions write those as text for a
terminal, or as a sheet that a person can fill in.
"""

import random
from collections import Counter
from collections.abc import Sequence
from typing import Any, TextIO

from fact_eval.error_analysis.findings import (
    CORRECT,
    KINDS,
    NONE,
    FindingRow,
    Review,
    aligned,
    answer_text,
    reviews,
)
from fact_eval.inputs import gold_records
from fact_eval.labels import LABELS
from fact_eval.notebooks import DisplayedDict, html_of_dicts
from fact_eval.notes import incomplete_lines
from fact_eval.opening import Source
from fact_eval.options import SEED, Options
from fact_eval.records import Record, chain_name
from fact_eval.scoring.tally import signature
from fact_eval.tables import printable, text_table, write_sheet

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
