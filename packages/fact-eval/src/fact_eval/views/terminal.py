"""Who believes what, for a terminal and for a spreadsheet."""

from collections.abc import Iterable, Iterator
from typing import TextIO

import click

from fact_eval.error_analysis.findings import chain_name
from fact_eval.records import Attitude, Record
from fact_eval.scoring.items import label_of
from fact_eval.tables import printable, write_sheet
from fact_eval.views.segments import MEANINGS, by_source, ordered_attitudes, segments

_COLOURS = {"CT+": "green", "PR+": "cyan", "UU": "yellow", "PR-": "magenta", "CT-": "red"}
_COLUMNS = ("id", "document", "text", "source", "target", "start", "end")


def terminal_view(record: Record, color: bool = True) -> str:
    """The sentence with its targets marked, then each source's view of them.

    Every label is also written out. `click.echo` drops the colours where they cannot show.
    """
    attitudes = ordered_attitudes(record)
    sentence = "".join(
        click.style(printable(words), _COLOURS.get(label or ""), bold=True, underline=True)
        if is_target
        else printable(words)
        for words, is_target, label in segments(record.text, attitudes)
    )
    views = {printable(name): held for name, held in by_source(attitudes).items()}
    name_width = max(map(len, views), default=0)
    target_width = min(24, max((len(a.target.text) for a in attitudes), default=0))
    lines = [
        f"  {click.style(('' if row else name).ljust(name_width), bold=True)}  "
        f"{printable(attitude.target.text).ljust(target_width)}  {_verdict(attitude)}".rstrip()
        for name, held in views.items()
        for row, attitude in enumerate(held)
    ]
    view = "\n".join([sentence, *(lines or [click.style("  no events", dim=True)])])
    return view if color else click.unstyle(view)


def _verdict(attitude: Attitude) -> str:
    label = label_of(attitude)
    details = [
        *([f"score {attitude.score:+z.1f}"] if attitude.score is not None else []),
        *([f"{attitude.confidence:.0%} confident"] if attitude.confidence is not None else []),
    ]
    verdict = click.style(f"{label:<3} {MEANINGS[label]}", _COLOURS[label]) if label else ""
    return verdict + (click.style(f" ({', '.join(details)})", dim=True) if details else "")


def write_annotation_csv(records: Iterable[Record], stream: TextIO) -> None:
    """A row for each attitude, and for each sentence with none. No text becomes a formula."""
    write_sheet(_rows(records), stream)


def _rows(records: Iterable[Record]) -> Iterator[list[object]]:
    yield [*_COLUMNS, "label", "meaning", "score", "confidence"]
    for record in records:
        sentence: list[object] = [record.id, record.document, record.text]
        if not record.attitudes:
            yield sentence + [None] * 8
        for attitude in ordered_attitudes(record):
            target, label = attitude.target, label_of(attitude)
            subject = [chain_name(attitude), target.text, target.start, target.end]
            verdict = [label, MEANINGS.get(label or ""), attitude.score, attitude.confidence]
            yield [*sentence, *subject, *verdict]
