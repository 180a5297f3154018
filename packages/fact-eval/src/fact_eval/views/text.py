"""Show who believes what as text: sentence by sentence, or speaker by speaker."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import click

from fact_eval.inputs import Source
from fact_eval.labels import MEANINGS, label_of
from fact_eval.mentions import in_sentence_order, occurrences, place
from fact_eval.notebooks import DisplayedList, html_of_dicts
from fact_eval.records import (
    AUTHOR,
    DUMMY,
    GEN,
    Attitude,
    Mention,
    Record,
    chain_of,
    notes_of,
    phrase_text,
)
from fact_eval.tables import printable, terminal_width

#: What a reader is shown for each source that is not a word of the sentence.
UNNAMED_SOURCES = {
    AUTHOR: "Author",
    GEN: f"people in general ({GEN})",
    DUMMY: f"unnamed speaker ({DUMMY})",
}

_LABEL_COLOURS = {"CT+": "green", "PR+": "cyan", "UU": "yellow", "PR-": "magenta", "CT-": "red"}
# A longer target, such as a whole clause, does not push the other targets' labels to the right.
_WIDEST_TARGET_COLUMN = 24


def ordered_attitudes(record: Record) -> list[Attitude]:
    """Return a record's attitudes in sentence order, with offsets for the words of its text."""
    return in_sentence_order(place(record.attitudes, record.text))


def source_title(attitude: Attitude, with_speakers: bool = True) -> str:
    """Return whose attitude this is, for a reader: `Author`, `Wu` or `Li Wu › Ana Ruiz (she)`."""
    chain = chain_of(attitude) if attitude.source else ()
    if not chain:
        return UNNAMED_SOURCES[AUTHOR]
    return " › ".join([_mention_title(source, with_speakers) for source in chain])


def _mention_title(source: Mention, with_speaker: bool) -> str:
    """Return a source's speaker, and beside it the source's word unless the name has that word."""
    if with_speaker and source.speaker:
        if occurrences(source.text, source.speaker):
            return source.speaker
        return f"{source.speaker} ({source.text})"
    if source.start is None:
        return UNNAMED_SOURCES.get(source.text, source.text)
    return source.text


def terminal_view(record: Record, color: bool = True) -> str:
    """Return the sentence with its targets marked, and under it each source's view of them.

    Every label is also written out in words, so the view can be read without colour.
    """
    attitudes = ordered_attitudes(record)
    refusal = notes_of(record).refusal
    lines = [_marked_sentence(record.text, attitudes), *_attitude_lines(record.text, attitudes)]
    if refusal:
        lines.append(click.style(f"  Not labelled: {printable(refusal)}", "red"))
    elif not attitudes:
        lines.append(click.style("  no events", dim=True))
    view = "\n".join(lines)
    return view if color else click.unstyle(view)


def _marked_sentence(text: str, attitudes: Sequence[Attitude]) -> str:
    """Return `text` with each target underlined, in the colour of the author's label if any.

    A target is not marked if it overlaps an earlier one, or if it is not at its offsets.
    """
    pieces = []
    end = 0
    for attitude in attitudes:
        words, start = attitude.target.text, attitude.target.start
        if start is None or start < end or not text.startswith(words, start):
            continue
        label = None if attitude.source else label_of(attitude)
        colour = _LABEL_COLOURS[label] if label else None
        pieces.append(printable(text[end:start]))
        pieces.append(click.style(printable(words), colour, bold=True, underline=True))
        end = start + len(words)
    return "".join([*pieces, printable(text[end:])])


def _attitude_lines(text: str, attitudes: Sequence[Attitude]) -> Iterator[str]:
    """Yield a line for each attitude, the author's first, and under it a line with its phrase.

    A source is named only on the first of its lines.
    """
    groups: dict[str, list[Attitude]] = {}
    for attitude in sorted(attitudes, key=lambda attitude: bool(attitude.source)):
        groups.setdefault(source_title(attitude), []).append(attitude)
    source_width = max(map(terminal_width, groups), default=0)
    target_width = max((terminal_width(each.target.text) for each in attitudes), default=0)
    target_width = min(target_width, _WIDEST_TARGET_COLUMN)
    for source, group in groups.items():
        for number, attitude in enumerate(group):
            name = click.style(_padded(source if number == 0 else "", source_width), bold=True)
            target = _padded(attitude.target.text, target_width)
            yield f"  {name}  {target}  {_judgement(attitude)}".rstrip()
            phrase = phrase_text(attitude.target, text)
            if phrase != attitude.target.text:
                yield f"  {' ' * source_width}    “{printable(phrase)}”"


def _padded(text: str, width: int) -> str:
    return printable(text) + " " * (width - terminal_width(text))


def _judgement(attitude: Attitude) -> str:
    """Return an attitude's label and its meaning, and its score and confidence if it has them."""
    label = label_of(attitude)
    judgement = click.style(f"{label:<3} {MEANINGS[label]}", _LABEL_COLOURS[label]) if label else ""
    details = []
    if attitude.score is not None:
        details.append(f"score {attitude.score:+z.1f}")
    if attitude.confidence is not None:
        details.append(f"{attitude.confidence:.0%} confident")
    if details:
        judgement += click.style(f" ({', '.join(details)})", dim=True)
    return judgement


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
            row = _claim(record, attitude)
            groups[_group_of(row)].append(row)
    ordered = sorted(groups.values(), key=lambda rows: (not rows[0].is_named, -len(rows)))
    claims = [row for rows in ordered for row in rows]
    return DisplayedList(claims, lambda rows: html_of_dicts([row._asdict() for row in rows]))


def _speakers_views(record: Record) -> Iterable[Attitude]:
    """Return the attitudes of sources, without those of speakers who only quote themselves.

    In `"I think so," Wu said`, Wu's view is that of `I`, and the view of `Wu` is left out.
    """
    attitudes = [attitude for attitude in ordered_attitudes(record) if chain_of(attitude)]
    passed_on = {
        (attitude.source[:depth], attitude.target)
        for attitude in attitudes
        for depth, outer in enumerate(attitude.source[:-1], 1)
        if outer.speaker and outer.speaker == attitude.source[-1].speaker
    }
    return [each for each in attitudes if (each.source, each.target) not in passed_on]


def _group_of(row: SpeakerClaim) -> tuple[str, str | None]:
    """Return a speaker's key. Unnamed speakers, such as `officials`, are grouped by document."""
    return row.speaker.casefold(), None if row.is_named else row.document or row.id


def _claim(record: Record, attitude: Attitude) -> SpeakerClaim:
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
    parts += ["\n".join(_speaker_lines(list(group))) for _, group in groupby(rows, _group_of)]
    report = "\n\n".join(parts)
    return report if color else click.unstyle(report)


def _speaker_lines(rows: Sequence[SpeakerClaim]) -> Iterator[str]:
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
        judgement = click.style(judgement, _LABEL_COLOURS.get(row.label or ""))
        place = f"{row.id}, reported by {row.reported_by}" if row.reported_by else row.id
        place = click.style(f"({printable(place)})", dim=True)
        yield f"  {judgement}  {printable(row.claim)}  {place}"
