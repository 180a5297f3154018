"""Reading and writing one target line of labelled text.

The line `close UU; clerk UU; clerk > judge PR-` gives the target `close` with the author's label,
and then each chain of sources with its label. docs/labelling.md describes the notation.
"""

import re
from collections.abc import Sequence

import msgspec

from fact_eval import (
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    FactError,
    Mention,
    Span,
    json_line,
    mention_at,
    occurrences,
    score_of_label,
    shown,
)

#: This stands in place of the author's label where only other sources label the target.
_NO_LABEL = "-"
#: The pattern of a string in double quotes, with backslashes as in JSON.
QUOTED = r'"(?:[^"\\]|\\.)*+"'

_UNQUOTED = r'[^;>=#@"]+'
_MENTION = re.compile(
    rf"(?:(?P<quoted>{QUOTED})\s*|(?P<unquoted>{_UNQUOTED}))"
    r"(?:(?P<mark>[#@])\s*(?P<number>\d{1,9}))?"
)
# The `?` makes the closing quotation mark optional, so an unclosed string runs to the line's end.
_STRING_OR_DELIMITER = re.compile(rf"{QUOTED}?|[;>=]")
_IN_CONTRACTION = re.compile(r"(?<=\w)\w")
_LABEL_CHOICES = "CT+, PR+, PS+, UU, PS-, PR- and CT-"
_PLAIN_MINUS = str.maketrans("−–", "--")
#: FactBank writes these labels in mixed case. Every other label is put in upper case.
_MIXED_CASE_LABELS = ("Uu", "CTu", "PRu", "PSu", "other")


def parse_target_line(line: str, text: str) -> list[Attitude]:
    """Return the attitudes that `line` gives towards one target of the sentence `text`."""
    author_part, *source_parts = _split_outside_quotes(line, ";")
    written_target, label = _split_off_label(author_part)
    target = _parse_mention(written_target, text, is_source=False)
    attitudes = []
    if label != _NO_LABEL:
        attitudes.append(Attitude((), target, _parse_label(label)))
    for part in source_parts:
        if part:
            written_chain, label = _split_off_label(part)
            attitudes.append(
                Attitude(_parse_chain(written_chain, text), target, _parse_label(label))
            )
    if not attitudes:
        raise FactError(f"{shown(target.text)} has no label. Give it one of {_LABEL_CHOICES}.")
    return attitudes


def write_target_line(attitudes: Sequence[Attitude], text: str) -> str:
    """Return the line for attitudes towards one target. Only the first may be the author's."""
    target = _write_mention(attitudes[0].target, text)
    parts = []
    if attitudes[0].source:
        parts.append(f"{target} {_NO_LABEL}")
    for attitude in attitudes:
        chain = " > ".join(_write_mention(mention, text) for mention in attitude.source)
        label = attitude.label
        if attitude.raw_label and score_of_label(attitude.raw_label) is not None:
            label = attitude.raw_label
        parts.append(f"{chain or target} {label}")
    return "; ".join(parts)


def quote(text: str) -> str:
    """Return `text` in double quotes, escaped as in JSON."""
    return json_line(text)


def unquote(quoted: str) -> str:
    """Return the text that `quoted` holds between its double quotes."""
    try:
        return msgspec.json.decode(quoted, type=str)
    except msgspec.DecodeError:
        raise FactError(
            f'The string {quoted} has a backslash that escapes nothing. Write \\" for " and '
            "\\\\ for \\."
        ) from None


def _split_outside_quotes(written: str, delimiter: str) -> list[str]:
    if '"' not in written:
        return [part.strip() for part in written.split(delimiter)]
    parts = []
    start = 0
    for match in _STRING_OR_DELIMITER.finditer(written):
        if match[0] == delimiter:
            parts.append(written[start : match.start()].strip())
            start = match.end()
    return [*parts, written[start:].strip()]


def _split_off_label(part: str) -> tuple[str, str]:
    pieces = part.rsplit(maxsplit=1)
    if len(pieces) < 2:
        raise FactError(f"{shown(part)} is not a word and its label. Write both, as in 'sold CT+'.")
    words, label = pieces
    return words, label.translate(_PLAIN_MINUS)


def _parse_label(label: str) -> str:
    if score_of_label(label) is None:
        raise FactError(
            f"{shown(label)} is not a label. End each entry with one of {_LABEL_CHOICES}."
        )
    return label if label in _MIXED_CASE_LABELS else label.upper()


def _parse_chain(written: str, text: str) -> tuple[Mention, ...]:
    sources = _split_outside_quotes(written, ">")
    if len(sources) > MAX_CHAIN_DEPTH:
        raise FactError(
            f"A chain has {len(sources)} sources, and the limit is {MAX_CHAIN_DEPTH}. Shorten it."
        )
    return tuple(_parse_mention(source, text, is_source=True) for source in sources)


def _parse_mention(written: str, text: str, is_source: bool) -> Mention:
    """Return a mention with its coreferent mentions, which follow it after `=`."""
    parts = _split_outside_quotes(written, "=")
    first, *others = [_parse_single_mention(part, text, is_source) for part in parts]
    return Mention(first.text, first.start, first.end, tuple(others)) if others else first


def _parse_single_mention(written: str, text: str, is_source: bool) -> Mention:
    if is_source and written in UNPLACED_SOURCES:
        return Mention(written)
    match = _MENTION.fullmatch(written)
    if match is None or match["quoted"] == '""':
        raise FactError(
            f"The mention {shown(written)} cannot be read. "
            'Put it in double quotes if it holds one of the marks ; > = # @ and ".'
        )
    words = unquote(match["quoted"]) if match["quoted"] else match["unquoted"].strip()
    if match["mark"] == "@":
        return _mention_at_offset(words, int(match["number"]), text)
    return _numbered_occurrence(words, match["number"], text)


def _mention_at_offset(words: str, start: int, text: str) -> Mention:
    if not text.startswith(words, start):
        raise FactError(
            f"The sentence does not have {shown(words)} at character {start}. Count from 0."
        )
    return mention_at(text, start, start + len(words))


def _numbered_occurrence(words: str, written_number: str | None, text: str) -> Mention:
    places = _counted_places(words, text)
    if not places:
        raise FactError(
            f"{shown(words)} is not in the sentence. Copy whole words in their letter case, "
            "and put a semicolon between entries."
        )
    if written_number is None and len(places) > 1:
        raise FactError(
            f"{shown(words)} occurs {len(places)} times. Say which one you mean, as in {words}#1."
        )
    number = int(written_number or 1)
    if not 1 <= number <= len(places):
        raise FactError(f"There is no {words}#{number}. Count from 1 to {len(places)}.")
    return mention_at(text, *places[number - 1])


def _counted_places(words: str, text: str) -> list[Span]:
    """Return the places that `#1`, `#2` and so on count.

    Half of a contraction, such as the `is` of `isn't`, counts only in a sentence where the word
    never stands alone. Elsewhere it is named by its offset.
    """
    places = list(occurrences(words, text))
    if len(places) < 2:
        return places
    alone = [
        (start, end)
        for start, end in places
        if not _IN_CONTRACTION.match(text, start) and not _IN_CONTRACTION.match(text, end)
    ]
    return alone or places


def _write_mention(mention: Mention, text: str) -> str:
    return " = ".join(_write_single_mention(each, text) for each in (mention, *mention.same_as))


def _write_single_mention(mention: Mention, text: str) -> str:
    if mention.start is None:
        return mention.text if mention.text in UNPLACED_SOURCES else _quoted_if_needed(mention.text)
    words = text[mention.start : mention.end]
    written = _quoted_if_needed(words)
    starts = [start for start, _ in _counted_places(words, text)]
    if mention.start not in starts:
        return f"{written}@{mention.start}"
    if len(starts) > 1:
        return f"{written}#{starts.index(mention.start) + 1}"
    return written


def _quoted_if_needed(words: str) -> str:
    is_plain = re.fullmatch(_UNQUOTED, words) and words.isprintable() and words == words.strip()
    return words if is_plain and words not in UNPLACED_SOURCES else quote(words)
