"""The suite's figures and failures as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from fact_eval.behaviour.bias import VERDICTS
from fact_eval.tables import figure, text_table

_CONTRAST_COLUMNS = ("pairs", "passed", "pass_rate", "sentence_accuracy", "unanswered")
_BIAS_COLUMNS = ("swaps", *VERDICTS, "pass_rate", "flip_rate", "accuracy")
_DIRECTION_COLUMNS = ("more_factual", "more_certain", "found_alone")
Rows = Mapping[str, Mapping[str, Any] | None]


def figures_text(figures: Mapping[str, Any]) -> str:
    """The result of `score_behaviour` as tables. What the system cannot support is a dash."""
    bias = {
        f"{kind}, {level}": row
        for kind, levels in figures["bias"].items()
        for level, row in levels.items()
    }
    direction = {
        f"{name}: {group}": counts
        for name, row in bias.items()
        if row and (row["flipped"] or row["one_sided"])
        for group, counts in row["direction"].items()
    }
    tables = [
        _table("minimal pairs", _CONTRAST_COLUMNS, figures["categories"] | {"all": figures["all"]}),
        _table("swap, label of", _BIAS_COLUMNS, bias),
        *([_table("direction", _DIRECTION_COLUMNS, direction)] if direction else []),
    ]
    failures = map(_failure_text, figures.get("failures", ()))
    return "\n\n".join([*failures, *tables, figures["signature"]])


def _failure_text(failure: Mapping[str, Any]) -> str:
    lines = [f"{failure['check']} ({failure['level']}): {failure['verdict']}"]
    for side in failure["sentences"]:
        lines.append(f"  {side['id']}  {side['text']}")
        lines.append(f"    {side['target']}: expected {side['expected']}, got {side['predicted']}")
    return "\n".join(lines)


def _table(title: str, columns: Sequence[str], rows: Rows) -> str:
    cells = [[title, *(column.replace("_", " ") for column in columns)]]
    cells += [
        [name, *(_cell(row[c] if row else None) for c in columns)] for name, row in rows.items()
    ]
    return text_table(cells)


def _cell(value: float | None) -> str:
    return str(value) if isinstance(value, int) else figure(value)
