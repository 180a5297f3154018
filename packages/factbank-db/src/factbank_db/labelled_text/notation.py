"""The notation of a target line, both ways: `close UU; clerk UU; clerk > judge PR-`."""

import re
from collections.abc import Sequence

import msgspec

from fact_eval import (
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    FactError,
    Mention,
    json_line,
    mention_at,
    occurrences,
    score_of_label,
)

NO_LABEL = "-"
QUOTED = r'"(?:[^"\\]|\\.)*+"'
_BARE = r'[^;>=#@"]+'
_IN_CONTRACTION = re.compile(r"(?<=\w)\w")
_MENTION = re.compile(
    rf"(?:(?P<quoted>{QUOTED})\s*|(?P<bare>{_BARE}))(?:(?P<mark>[#@])\s*(?P<number>\d{{1,9}}))?"
)
_QUOTED_OR_DELIMITER = re.compile(rf"{QUOTED}?|[;>=]")
_SEVEN = "CT+ PR+ PS+ UU PS- PR- CT-"
_MINUSES = str.maketrans("−–", "--")
_OWN_SPELLINGS = ("Uu", "CTu", "PRu", "PSu", "other")


def parse_target_line(line: str, text: str) -> list[Attitude]:
    """The attitudes that `line` gives towards one target of the sentence `text`."""
    first, *nested = _split(line, ";")
    written_target, label = _split_label(first)
    target = _parse_mention(written_target, text, is_source=False)
    attitudes = [] if label == NO_LABEL else [Attitude((), target, _parse_label(label))]
    for part in filter(None, nested):
        written_chain, label = _split_label(part)
        levels = _split(written_chain, ">")
        if len(levels) > MAX_CHAIN_DEPTH:
            raise FactError(f"a chain has {len(levels)} sources; the limit is {MAX_CHAIN_DEPTH}")
        chain = tuple(_parse_mention(level, text, is_source=True) for level in levels)
        attitudes.append(Attitude(chain, target, _parse_label(label)))
    if not attitudes:
        raise FactError(f"{target.text!r} has no label; give it one of {_SEVEN}")
    return attitudes


def write_target_line(attitudes: Sequence[Attitude], text: str) -> str:
    """The line for attitudes that share a target. At most the first is the author's."""
    target = _write_mention(attitudes[0].target, text)
    parts = [f"{target} {NO_LABEL}"] if attitudes[0].source else []
    for attitude in attitudes:
        chain = " > ".join(_write_mention(mention, text) for mention in attitude.source)
        raw = attitude.raw_label
        label = raw if raw and score_of_label(raw) is not None else attitude.label
        parts.append(f"{chain or target} {label}")
    return "; ".join(parts)


def quote(text: str) -> str:
    """`text` in double quotes, escaped as in JSON."""
    return json_line(text)


def unquote(quoted: str) -> str:
    """The text inside double quotes."""
    try:
        return msgspec.json.decode(quoted, type=str)
    except msgspec.DecodeError:
        raise FactError(f'bad escape in {quoted}; write \\" for " and \\\\ for \\') from None


def _split(written: str, delimiter: str) -> list[str]:
    """Cut at each `delimiter` that is not inside quotes."""
    if '"' not in written:
        return [part.strip() for part in written.split(delimiter)]
    cuts = [m.start() for m in _QUOTED_OR_DELIMITER.finditer(written) if m[0] == delimiter]
    spans = zip([-1, *cuts], [*cuts, len(written)], strict=True)
    return [written[start + 1 : end].strip() for start, end in spans]


def _split_label(part: str) -> tuple[str, str]:
    words = part.rsplit(None, 1)
    if len(words) < 2:
        raise FactError(f"expected a word and its label, such as 'sold CT+', but found {part!r}")
    return words[0], words[1].translate(_MINUSES)


def _parse_label(label: str) -> str:
    if score_of_label(label) is None:
        raise FactError(f"{label!r} is not a label; end each entry with one of {_SEVEN}")
    return label if label in _OWN_SPELLINGS else label.upper()


def _parse_mention(written: str, text: str, is_source: bool) -> Mention:
    first, *others = (_place(part, text, is_source) for part in _split(written, "="))
    return Mention(first.text, first.start, first.end, tuple(others)) if others else first


def _place(written: str, text: str, is_source: bool) -> Mention:
    if is_source and written in UNPLACED_SOURCES:
        return Mention(written)
    match = _MENTION.fullmatch(written)
    words = match and (unquote(match["quoted"]) if match["quoted"] else match["bare"].strip())
    if not match or not words:
        raise FactError(
            f'cannot read the mention {written!r}; put it in "quotes" if it holds ; > = # @ or "'
        )
    if match["mark"] == "@":
        start = int(match["number"])
        if not text.startswith(words, start):
            raise FactError(f"the sentence does not have {words!r} at character {start}")
        return mention_at(text, start, start + len(words))
    return _occurrence(words, match["number"], text)


def _counted_places(words: str, text: str) -> list[tuple[int, int]]:
    """Return the places that `#1`, `#2` and so on count.

    Half of a contraction, such as the `is` of `isn't`, counts only in a sentence where the word
    never stands alone. Elsewhere it is named by its offset.
    """
    places = occurrences(words, text)
    alone = [
        (start, end)
        for start, end in places
        if not _IN_CONTRACTION.match(text, start) and not _IN_CONTRACTION.match(text, end)
    ]
    return alone or list(places)


def _occurrence(words: str, number: str | None, text: str) -> Mention:
    spans = _counted_places(words, text)
    if not spans:
        raise FactError(
            f"{words!r} is not in the sentence; copy whole words in their letter case, "
            "and put ; between entries"
        )
    if number is None and len(spans) > 1:
        raise FactError(f"{words!r} occurs {len(spans)} times; say which, as in {words}#1")
    if not 1 <= int(number or 1) <= len(spans):
        raise FactError(f"there is no {words}#{number}; count from 1 to {len(spans)}")
    return mention_at(text, *spans[int(number or 1) - 1])


def _write_mention(mention: Mention, text: str) -> str:
    return " = ".join(_write_place(member, text) for member in (mention, *mention.same_as))


def _write_place(mention: Mention, text: str) -> str:
    if mention.start is None and mention.text in UNPLACED_SOURCES:
        return mention.text
    words = mention.text if mention.start is None else text[mention.start : mention.end]
    plain = re.fullmatch(_BARE, words) and words.isprintable() and words == words.strip()
    written = words if plain and words not in UNPLACED_SOURCES else quote(words)
    if mention.start is None:
        return written
    starts = [start for start, _ in _counted_places(words, text)]
    if mention.start not in starts:
        return f"{written}@{mention.start}"
    return written if len(starts) == 1 else f"{written}#{starts.index(mention.start) + 1}"
