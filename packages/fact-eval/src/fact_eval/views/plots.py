"""The pictures of a comparison: intervals as SVG, and confusion matrices as shaded tables."""

from collections.abc import Iterator
from html import escape
from typing import Any

from fact_eval.comparison import Comparison
from fact_eval.comparison.table import metric_title

_WIDTH, _NAMES, _MARGIN, _ROW, _AXIS = 470, 140, 24, 28, 28
_LONGEST_NAME = 20


def interval_plot(comparison: Comparison, metric: str) -> str:
    """Each system's mean as a dot, its interval as a bar, and each run as a tick."""
    figures = {system["name"]: system["figures"][metric] for system in comparison["systems"]}
    shown = {name: each for name, each in figures.items() if each and each["low"] is not None}
    if not shown:
        return ""
    ends = [x for each in shown.values() for x in (each["low"], each["high"], *each["values"])]
    ticks = _ticks(min(ends), max(ends))
    height = _ROW * len(shown) + _AXIS

    def x(value: float) -> str:
        share = (value - ticks[0]) / (ticks[-1] - ticks[0])
        return f"{_NAMES + share * (_WIDTH - _NAMES - _MARGIN):.1f}"

    marks = [
        f'<path class="grid" d="M{x(tick)} 0V{height - _AXIS + 4}"/>'
        f'<text x="{x(tick)}" y="{height - 8}" text-anchor="middle">{round(tick, 4):g}</text>'
        for tick in ticks
    ]
    for row, (name, each) in enumerate(shown.items()):
        y = _ROW * row + _ROW // 2
        short = name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
        runs = "".join(f"M{x(value)} {y - 8}v16" for value in each["values"])
        marks.append(
            f"<g><title>{escape(name)}: {each['mean']:.3f}</title>"
            f'<text x="{_NAMES - 12}" y="{y + 4}" text-anchor="end">{escape(short)}</text>'
            f'<path class="bar" d="M{x(each["low"])} {y}H{x(each["high"])}"/>'
            f'<path class="runs" d="{runs}"/><circle cx="{x(each["mean"])}" cy="{y}" r="4.5"/></g>'
        )
    title = escape(metric_title(metric))
    return (
        f'<figure><figcaption>{title}</figcaption><svg role="img" aria-label="{title}" '
        f'width="{_WIDTH}" viewBox="0 0 {_WIDTH} {height}">{"".join(marks)}</svg></figure>'
    )


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers from at most `low` to at least `high`."""
    steps = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
    step = next((step for step in steps if high - low <= 5 * step), 2)
    first, last = int(low / step // 1), -int(-high / step // 1)
    return [index * step for index in range(first - (first == last), last + 1)]


def confusion_table(name: str, matrix: dict[str, dict[str, int]]) -> str:
    """Gold labels down and predicted ones across. A cell's shade is its share of the row."""
    head = "".join(f"<th>{label}" for label in matrix)
    rows = "".join(f"<tr><th>{gold}{''.join(_cells(gold, row))}" for gold, row in matrix.items())
    return (
        f"<figure><figcaption>{escape(name)}</figcaption><table class=confusion>"
        f"<thead><tr><th>gold ↓{head}<tbody>{rows}</table></figure>"
    )


def _cells(gold: str, counts: dict[str, Any]) -> Iterator[str]:
    total = sum(counts.values()) or 1
    for guess, count in counts.items():
        text = f"<strong>{count:,}</strong>" if guess == gold and count else f"{count:,}"
        yield f'<td style="--share:{count / total:.2f}">{text if count else "·"}'
