"""The report by speaker: what each person or body claims, doubts or denies, in any documents."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TextIO

import click

from fact_eval.labels import MEANINGS, label_of
from fact_eval.notebooks import DisplayedList, html_of_dicts
from fact_eval.opening import Source
from fact_eval.records import Attitude, Mention, Record, chain_of, phrase_text
from fact_eval.tables import printable, write_sheet
from fact_eval.views.sentences import LABEL_COLOURS, UNNAMED_SOURCES, ordered_attitudes


class SpeakerClaim(NamedTuple):
    """A row of the report, which is one speaker's view of one event."""

    #: The speaker's name. If `is_named` is false, it is only the source's own words.
    speaker: str
    is_named: bool
    #: The label is about the `target`, whatever else the `claim` says.
    label: str | None
    meaning: str | None
    target: str
    #: The target's own clause, with the target in square brackets.
    claim: str
    #: The sources through whom the document gives this view, or None if it gives it directly.
    reported_by: str | None
    confidence: float | None
    document: str | None
    id: str
    #: The claim's offsets in `text`, and the offset of `text` in its document.
    start: int | None
    end: int | None
    document_start: int | None
    text: str


def claims_by_speaker(source: Source) -> list[SpeakerClaim]:
    """Return a row for each view of a source other than the author.

    `source` is records or their file. Named speakers come first, and those with more rows before
    those with fewer. Each speaker's rows are in the order of the records.
    """
    from fact_eval.conversion import read_records  # It imports numpy, which other views avoid.

    groups: defaultdict[tuple[str, str | None], list[SpeakerClaim]] = defaultdict(list)
    for record in read_records(source):
        for attitude in _speakers_views(record):
            row = _row(record, attitude)
            groups[_group_of(row)].append(row)
    ordered = sorted(groups.values(), key=lambda rows: (not rows[0].is_named, -len(rows)))
    return DisplayedList((row for rows in ordered for row in rows), _rows_html)


def _speakers_views(record: Record) -> Iterable[Attitude]:
    """Return the attitudes of sources. In `"I think so," Wu said`, only that of `I` is Wu's."""
    attitudes = [attitude for attitude in ordered_attitudes(record) if chain_of(attitude)]
    passed_on = {
        (attitude.source[:depth], attitude.target)
        for attitude in attitudes
        for depth, outer in enumerate(attitude.source[:-1], 1)
        if outer.speaker and outer.speaker == attitude.source[-1].speaker
    }
    return [each for each in attitudes if (each.source, each.target) not in passed_on]


def _rows_html(rows: Sequence[SpeakerClaim]) -> str:
    return html_of_dicts([row._asdict() for row in rows])


def _group_of(row: SpeakerClaim) -> tuple[str, str | None]:
    """Return what one speaker's rows share. The `officials` of two documents are not the same."""
    return row.speaker.casefold(), None if row.is_named else row.document or row.id


def _row(record: Record, attitude: Attitude) -> SpeakerClaim:
    *outer, source = chain_of(attitude)
    target, label = attitude.target, label_of(attitude)
    speaker = _name_of(source, record.text)
    outer_names = [_name_of(mention, record.text) for mention in outer]
    reporters = [name for name in outer_names if name != speaker]
    start, end = target.phrase or (target.start, target.end)
    document_start = record.extra.get("document_start")
    return SpeakerClaim(
        speaker=speaker,
        is_named=bool(source.speaker),
        label=label,
        meaning=MEANINGS[label] if label else None,
        target=target.text,
        claim=_one_line(_marked_claim(target, record.text)),
        reported_by=" > ".join(reporters) or None,
        confidence=attitude.confidence,
        document=record.document,
        id=record.id,
        start=start,
        end=end,
        document_start=document_start if isinstance(document_start, int) else None,
        text=record.text,
    )


def _name_of(source: Mention, text: str) -> str:
    words = _one_line(phrase_text(source, text))
    return source.speaker or UNNAMED_SOURCES.get(words, words)


def _marked_claim(target: Mention, text: str) -> str:
    if target.phrase is None or target.start is None or target.end is None:
        return f"[{target.text}]"
    start, end = target.phrase
    return f"{text[start : target.start]}[{target.text}]{text[target.end : end]}"


def _one_line(text: str) -> str:
    return " ".join(text.split())


def speaker_report(rows: Sequence[SpeakerClaim], color: bool = False) -> str:
    """Return the rows of `claims_by_speaker` as text, with a heading for each speaker."""
    if not rows:
        return "No source other than the author has a view here."
    parts = ["Each label is the speaker's view of the event in [brackets]."]
    parts += ["\n".join(_lines(list(group))) for _, group in groupby(rows, _group_of)]
    report = "\n\n".join(parts)
    return report if color else click.unstyle(report)


def _lines(rows: Sequence[SpeakerClaim]) -> Iterator[str]:
    """Yield the heading and the lines of one speaker."""
    name = click.style(printable(rows[0].speaker), bold=True)
    if not rows[0].is_named and rows[0].speaker not in UNNAMED_SOURCES.values():
        name += " (not named)"
    counts = Counter(row.meaning for row in rows)
    summary = [f"{counts[meaning]:,} {meaning}" for meaning in MEANINGS.values() if counts[meaning]]
    yield f"{name}: {', '.join(summary)}" if summary else name
    width = max(map(len, MEANINGS.values()))
    for row in rows:
        judgement = f"{row.label or '':<3} {row.meaning or '':<{width}}"
        judgement = click.style(judgement, LABEL_COLOURS.get(row.label or ""))
        place = f"{row.id}, reported by {row.reported_by}" if row.reported_by else row.id
        place = click.style(f"({printable(place)})", dim=True)
        yield f"  {judgement}  {printable(row.claim)}  {place}"


def write_speaker_sheet(rows: Iterable[SpeakerClaim], stream: TextIO) -> None:
    """Write the rows of `claims_by_speaker` as a spreadsheet."""
    write_sheet([SpeakerClaim._fields, *rows], stream)
