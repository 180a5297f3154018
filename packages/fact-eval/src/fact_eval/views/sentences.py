"""Show one sentence in a terminal. Every other view orders and names its attitudes as this does."""

from collections.abc import Iterator, Sequence

import click

from fact_eval.labels import MEANINGS, label_of
from fact_eval.mentions import in_sentence_order, occurrences, place
from fact_eval.notes import notes_of
from fact_eval.records import AUTHOR, DUMMY, GEN, Attitude, Mention, Record, chain_of, phrase_text
from fact_eval.tables import printable, terminal_width

#: What a reader is shown for each source that is not a word of the sentence.
UNNAMED_SOURCES = {
    AUTHOR: "Author",
    GEN: f"people in general ({GEN})",
    DUMMY: f"unnamed speaker ({DUMMY})",
}

LABEL_COLOURS = {"CT+": "green", "PR+": "cyan", "UU": "yellow", "PR-": "magenta", "CT-": "red"}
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
        colour = LABEL_COLOURS[label] if label else None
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
    judgement = click.style(f"{label:<3} {MEANINGS[label]}", LABEL_COLOURS[label]) if label else ""
    details = []
    if attitude.score is not None:
        details.append(f"score {attitude.score:+z.1f}")
    if attitude.confidence is not None:
        details.append(f"{attitude.confidence:.0%} confident")
    if details:
        judgement += click.style(f" ({', '.join(details)})", dim=True)
    return judgement
