"""Show who believes what as plain text: in a terminal, and in a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import click

from fact_eval.labels import label_of
from fact_eval.notes import notes_of
from fact_eval.records import Attitude, Record, chain_name
from fact_eval.tables import printable, terminal_width, write_sheet
from fact_eval.views.sentences import MEANINGS, cut_at_targets, group_by_source, ordered_attitudes

_COLOURS = {"CT+": "green", "PR+": "cyan", "UU": "yellow", "PR-": "magenta", "CT-": "red"}
# A longer target, such as a whole clause, does not push the other targets' labels to the right.
_WIDEST_TARGET_COLUMN = 24
_SENTENCE_COLUMNS = ("id", "document", "text")
_ATTITUDE_COLUMNS = ("source", "target", "start", "end", "label", "meaning", "score", "confidence")


def terminal_view(record: Record, color: bool = True) -> str:
    """Return the sentence with its targets marked, and under it each source's view of them.

    Every label is also written out in words, so the view can be read without colour.
    """
    attitudes = ordered_attitudes(record)
    refusal = notes_of(record).refusal
    lines = [_marked_sentence(record.text, attitudes), *_attitude_lines(attitudes)]
    if refusal:
        lines.append(click.style(f"  Not labelled: {printable(refusal)}", "red"))
    elif not attitudes:
        lines.append(click.style("  no events", dim=True))
    view = "\n".join(lines)
    return view if color else click.unstyle(view)


def _marked_sentence(text: str, attitudes: Sequence[Attitude]) -> str:
    pieces = []
    for segment in cut_at_targets(text, attitudes):
        piece = printable(segment.text)
        if segment.is_target:
            colour = _COLOURS[segment.label] if segment.label else None
            piece = click.style(piece, colour, bold=True, underline=True)
        pieces.append(piece)
    return "".join(pieces)


def _attitude_lines(attitudes: Sequence[Attitude]) -> Iterator[str]:
    """Yield a line for each attitude. A source is named only on the first of its lines."""
    groups = group_by_source(attitudes)
    source_width = max(map(terminal_width, groups), default=0)
    target_width = max((terminal_width(each.target.text) for each in attitudes), default=0)
    target_width = min(target_width, _WIDEST_TARGET_COLUMN)
    for source, group in groups.items():
        for number, attitude in enumerate(group):
            name = _padded(source if number == 0 else "", source_width)
            target = _padded(attitude.target.text, target_width)
            yield f"  {click.style(name, bold=True)}  {target}  {_judgement(attitude)}".rstrip()


def _padded(text: str, width: int) -> str:
    return printable(text) + " " * (width - terminal_width(text))


def _judgement(attitude: Attitude) -> str:
    """Return an attitude's label and its meaning, and its score and confidence if it has them."""
    label = label_of(attitude)
    judgement = click.style(f"{label:<3} {MEANINGS[label]}", _COLOURS[label]) if label else ""
    details = []
    if attitude.score is not None:
        details.append(f"score {attitude.score:+z.1f}")
    if attitude.confidence is not None:
        details.append(f"{attitude.confidence:.0%} confident")
    if details:
        judgement += click.style(f" ({', '.join(details)})", dim=True)
    return judgement


def write_annotation_csv(records: Iterable[Record], stream: TextIO) -> None:
    """Write a spreadsheet with a row for each attitude, and one for each sentence that has none.

    The last column gives the reason if the model refused the sentence.
    """
    write_sheet(_sheet_rows(records), stream)


def _sheet_rows(records: Iterable[Record]) -> Iterator[list[object]]:
    yield [*_SENTENCE_COLUMNS, *_ATTITUDE_COLUMNS, "refusal"]
    no_attitude = [None] * len(_ATTITUDE_COLUMNS)
    for record in records:
        sentence = [record.id, record.document, record.text]
        refusal = notes_of(record).refusal
        if not record.attitudes:
            yield [*sentence, *no_attitude, refusal]
        for attitude in ordered_attitudes(record):
            target, label = attitude.target, label_of(attitude)
            meaning = MEANINGS[label] if label else None
            subject = [chain_name(attitude), target.text, target.start, target.end]
            judgement = [label, meaning, attitude.score, attitude.confidence]
            yield [*sentence, *subject, *judgement, refusal]
