"""An error analysis as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from fact_eval.error_analysis.findings import CORRECT, KINDS
from fact_eval.error_analysis.summary import Item
from fact_eval.tables import printable, text_table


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
