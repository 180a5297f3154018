"""Labelled text: sentences and their attitudes in a form that a person can read and correct.

    == harbour-01 train

    Ngata said she would not raise fares.
      said CT+
      raise UU; Ngata CT-

An indented line gives a target with the author's label, and then each chain of sources with its
label. docs/labelling.md describes the form. This module reads it, and `writing.py` writes it.
"""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from fact_eval import (
    AUTHOR,
    MAX_ATTITUDES,
    MAX_CHAIN_DEPTH,
    PROJECTIONS,
    UNPLACED_SOURCES,
    Attitude,
    FactError,
    Mention,
    Record,
    Span,
    at_line,
    iter_lines,
    mention_at,
    occurrences,
    read_sentence,
    score_of_label,
    shown,
    unknown_name,
)
from factbank_db.corpus import SPLITS, Entry
from factbank_db.readers.modal_dependency import EDGE_LIST
from factbank_db.stated_splits import split_called

HEADER = "=="
COMMENT = "#"
#: A line that starts with this is a sentence, whatever it looks like.
ESCAPE = "\\"
_JSON_START = '{"'
#: This stands for no article in a header, and for no label from the author in a target line.
ABSENT = "-"
#: The pattern of a string in double quotes, with backslashes as in JSON.
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
UNQUOTED = r'[^;>=#@"]+'
_MENTION = re.compile(
    rf"(?:(?P<quoted>{_QUOTED})\s*|(?P<unquoted>{UNQUOTED}))"
    r"(?:(?P<mark>[#@])\s*(?P<number>\d{1,9}))?"
)
# The `?` makes the closing quotation mark optional, so an unclosed string runs to the line's end.
_STRING_OR_DELIMITER = re.compile(rf"{_QUOTED}?|[;>=]")
_IN_CONTRACTION = re.compile(r"(?<=\w)\w")
_LABEL_CHOICES = "CT+, PR+, PS+, UU, PS-, PR- and CT-"
_PLAIN_MINUS = str.maketrans("−–", "--")
#: FactBank writes these labels in mixed case. Every other label is put in upper case.
_MIXED_CASE_LABELS = ("Uu", "CTu", "PRu", "PSu", "other")
_LAST_LABEL = r"\s(?:(?:CT|PR|PS)[-+−–]|UU);?"
#: How a target line ends. An unindented line that ends so has most likely lost its indent.
_ENDS_IN_LABEL = re.compile(rf"{_LAST_LABEL}$", re.IGNORECASE)
_COMMENT_AFTER_LABEL = re.compile(rf'[^"]*{_LAST_LABEL}\s+#(?!\s*\d)', re.IGNORECASE)
_HEADER_WITH_ONE_SIGN = re.compile(r"=\s*[^\s=]+\s+(?:train|dev|test)", re.IGNORECASE)
#: Only `id` needs a space after its colon, because an article may well be called `id:7`.
SETTING = re.compile(
    r"(?P<key>id(?=\s*:\s)|projection|exhaustive)\s*:\s*(?P<value>.+)", re.IGNORECASE
)
_ARTICLE = re.compile(rf'(?P<name>{_QUOTED}|[^\s"]+)(?:\s+(?P<split>\S+))?')


def read_labelled_text(path: str | Path) -> list[Entry]:
    """Return the sentences of one file, each with the split that its article's header states."""
    reader = _Reader(Path(path).stem)
    for number, line in iter_lines(path):
        try:
            reader.read_line(line.rstrip())
        except FactError as error:
            raise at_line(path, number, error) from None
    entries = [
        Entry(replace(record, attitudes=tuple(attitudes.values())), split)
        for record, split, attitudes in reader.sentences.values()
    ]
    # Any text at all would otherwise pass for sentences in which nothing happens.
    if entries and not reader.has_header and not any(each.record.attitudes for each in entries):
        raise FactError(
            f"{path}: This file has no target with a label, so it does not look like labelled "
            "text. Check the format, or indent each target and its label below its sentence. "
            f"If the sentences really have no events, start the file with '{HEADER} NAME'."
        )
    return entries


class _SentenceSoFar(NamedTuple):
    record: Record
    split: str | None
    attitudes: dict[tuple[tuple[Mention, ...], Mention], Attitude]


class _Reader:
    """Reads a file line by line, and remembers what the headers above a sentence said."""

    def __init__(self, file_stem: str) -> None:
        self.file_stem = file_stem
        self.sentences: dict[str, _SentenceSoFar] = {}
        self.sentences_with_prefix: Counter[str] = Counter()
        self.has_header = self.has_article = False
        #: The sentence that an indented line belongs to.
        self.current: _SentenceSoFar | None = None
        #: What the headers say about the next sentence.
        self.stated = Record(id="", text="")
        self.split: str | None = None

    def read_line(self, line: str) -> None:
        if not line or line.lstrip().startswith(COMMENT):
            return
        if line.startswith(HEADER):
            self._read_header(line.removeprefix(HEADER).strip())
        elif line[0].isspace():
            self._read_target(line.strip())
        elif line.startswith(ESCAPE):
            self._read_sentence(line.removeprefix(ESCAPE))
        elif doubt := doubt_about_sentence(line):
            raise FactError(doubt)
        else:
            self._read_sentence(line)

    def _read_header(self, written: str) -> None:
        self.has_header = True
        self.current = None
        if setting := SETTING.fullmatch(written):
            self._read_setting(setting["key"].lower(), setting["value"])
        elif article := _ARTICLE.fullmatch(written):
            self._open_article(article["name"], article["split"])
        else:
            raise FactError("This header cannot be read. Write '== NAME' or '== NAME train'.")

    def _read_setting(self, key: str, value: str) -> None:
        if key == "id":
            self.stated = replace(self.stated, id=_unquoted(value))
        elif key == "projection":
            if value.lower() not in PROJECTIONS:
                raise unknown_name("projection", value, PROJECTIONS)
            self.stated = replace(self.stated, projection=value.lower())
        else:
            if value.lower() not in ("true", "false"):
                raise unknown_name("value of exhaustive", value, ("true", "false"))
            self.stated = replace(self.stated, exhaustive=value.lower() == "true")

    def _open_article(self, name: str, written_split: str | None) -> None:
        if self.sentences and not self.has_article:
            raise FactError(
                "There is text above this first article header. Give that text a header too, "
                f"or make it a comment with {COMMENT}."
            )
        self.split = split_called(written_split or "")
        if written_split and self.split is None:
            raise unknown_name("split", written_split, SPLITS)
        self.has_article = True
        self.stated = replace(self.stated, document=None if name == ABSENT else _unquoted(name))

    def _read_sentence(self, written: str) -> None:
        prefix = self.stated.document or self.file_stem
        self.sentences_with_prefix[prefix] += 1
        record_id = self.stated.id or f"{prefix}:{self.sentences_with_prefix[prefix]}"
        if record_id in self.sentences:
            raise FactError(f"The id {shown(record_id)} is used twice. Give each sentence its own.")
        record = replace(self.stated, id=record_id, text=read_sentence(written), extra={})
        self.current = self.sentences[record_id] = _SentenceSoFar(record, self.split, {})
        self.stated = replace(self.stated, id="")

    def _read_target(self, line: str) -> None:
        if line.startswith(HEADER):
            raise FactError("This header is indented. Put it at the start of its line.")
        if _COMMENT_AFTER_LABEL.match(line):
            raise FactError("A comment follows the label. Put the comment on a line of its own.")
        if self.current is None:
            raise FactError("An indented line needs a sentence above it. Do not indent sentences.")
        record, _, attitudes = self.current
        for attitude in _parse_target_line(line, record.text):
            if attitudes.setdefault((attitude.source, attitude.target), attitude) is not attitude:
                chain = " > ".join(mention.text for mention in attitude.source)
                holder = f"The source {chain}" if chain else "The author"
                target = shown(attitude.target.text)
                raise FactError(f"{holder} labels {target} twice. Keep one label.")
        if len(attitudes) > MAX_ATTITUDES:
            raise FactError(
                f"This sentence is over the limit of {MAX_ATTITUDES:,} attitudes. "
                "Put one sentence on each line."
            )


def doubt_about_sentence(line: str) -> str | None:
    """Return the message for an unindented line that is most likely no sentence."""
    if line.startswith(_JSON_START):
        return (
            "This looks like JSON. Import the file as records or jiant, or start the line "
            "with \\ if it is a sentence."
        )
    if line == EDGE_LIST:
        return (
            "This looks like a modal dependency tree, with a list of edges. "
            "Import the file with `factbank-db import modal-dependency`."
        )
    if _HEADER_WITH_ONE_SIGN.fullmatch(line):
        return f"This looks like a header. Start it with {HEADER}, or with \\ if it is a sentence."
    if _ENDS_IN_LABEL.search(line):
        return "This looks like a target line. Indent it, or start it with \\ if it is a sentence."
    return None


def _unquoted(written: str) -> str:
    """Return the text between the double quotes of `written`, or all of it if it has none."""
    if not re.fullmatch(_QUOTED, written):
        return written
    try:
        return msgspec.json.decode(written, type=str)
    except msgspec.DecodeError:
        raise FactError(
            f'The string {written} has a backslash that escapes nothing. Write \\" for " and '
            "\\\\ for \\."
        ) from None


# Reading a target line, such as `close UU; clerk UU; clerk > judge PR-`


def _parse_target_line(line: str, text: str) -> list[Attitude]:
    """Return the attitudes that `line` gives towards one target of the sentence `text`."""
    author_part, *source_parts = _split_outside_quotes(line, ";")
    written_target, label = _split_off_label(author_part)
    target = _parse_mention(written_target, text, is_source=False)
    attitudes = [] if label == ABSENT else [Attitude((), target, _parse_label(label))]
    for part in filter(None, source_parts):
        written_chain, label = _split_off_label(part)
        attitudes.append(Attitude(_parse_chain(written_chain, text), target, _parse_label(label)))
    if not attitudes:
        raise FactError(f"{shown(target.text)} has no label. Give it one of {_LABEL_CHOICES}.")
    return attitudes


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
    if sources[0] == AUTHOR:
        del sources[0]  # Every chain starts at the author, who is no nested source.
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
    words = _unquoted(match["quoted"]) if match["quoted"] else match["unquoted"].strip()
    if match["mark"] != "@":
        return _numbered_occurrence(words, match["number"], text)
    start = int(match["number"])
    if not text.startswith(words, start):
        raise FactError(
            f"The sentence does not have {shown(words)} at character {start}. Count from 0."
        )
    return mention_at(text, start, start + len(words))


def _numbered_occurrence(words: str, written_number: str | None, text: str) -> Mention:
    places = counted_places(words, text)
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


def counted_places(words: str, text: str) -> list[Span]:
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
