"""MAVEN-FACT: Wikipedia articles in which 112,276 events have the author's factuality label.

Li et al. (2024) link to its files, `train.jsonl` and `valid.jsonl`, from
github.com/THU-KEG/MAVEN-FACT. Each line is one document. This reader follows the schema that is
published there, and has not been run on the real files.
"""

from codecs import BOM_UTF8
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fact_eval import Attitude, at_line, five_label, score_of_label
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import (
    JSON_SUFFIXES,
    MAX_DOCUMENT_BYTES,
    DocumentSentences,
    mention_of_words,
    read_files,
)
from factbank_db.stated_splits import SPLIT_FIELD, ReadOptions


class _Trigger(msgspec.Struct):
    """One mention of an event. Sentences and words are counted from 0, and the end is exclusive."""

    trigger_word: str
    sent_id: int
    offset: tuple[int, int]
    factuality: str | None = None


class _Event(msgspec.Struct):
    mention: list[_Trigger]


class _Line(msgspec.Struct):
    id: str | int
    tokens: list[list[str]]
    events: list[_Event]
    split: str | int | None = None


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one file, or a folder of them."""
    return read_files("maven-fact", path, options, JSON_SUFFIXES, _read_file)


def _read_file(file: Path, notes: list[Note]) -> list[Entry]:
    entries = []
    with file.open("rb") as stream:
        # A line lists the relations between all its events, so it has the limit of a document.
        lines = iter(partial(stream.readline, MAX_DOCUMENT_BYTES), b"")
        for number, written in enumerate(lines, 1):
            content = written.removeprefix(BOM_UTF8).strip()
            if content:
                entries += _entries(_parse(content, file, number), f"{file}, line {number}", notes)
    return entries


def _parse(content: bytes, file: Path, number: int) -> _Line:
    try:
        return msgspec.json.decode(content, type=_Line, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = (
            f"This line cannot be read ({error}). Write one document on each line, as JSON in "
            "UTF-8 with the fields `id`, `tokens` and `events`."
        )
        raise at_line(file, number, problem) from None


def _entries(line: _Line, place: str, notes: list[Note]) -> list[Entry]:
    document = DocumentSentences(str(line.id), map(" ".join, line.tokens), notes)
    for trigger in [trigger for event in line.events for trigger in event.mention]:
        sentence, raw_label = trigger.sent_id, trigger.factuality or ""
        detail = f"{trigger.trigger_word} {raw_label}"
        words = line.tokens[sentence] if 0 <= sentence < len(line.tokens) else []
        target = mention_of_words(words, *trigger.offset)
        label, letters = five_label(raw_label), _letters(trigger.trigger_word)
        if target is None or not letters or _letters(target.text) != letters:
            document.skip(sentence, "event whose words are not at its offsets", place, detail)
        elif label is None:
            document.skip(sentence, "event without a known label", place, detail)
        else:
            attitude = Attitude((), target, label, score_of_label(raw_label), raw_label)
            document.add(sentence, attitude, place)
    entries = document.entries("author")
    if line.split is None:
        return entries
    return [Entry(replace(entry.record, extra={SPLIT_FIELD: line.split})) for entry in entries]


def _letters(words: str) -> str:
    """Return `words` without spaces and capitals, in which a trigger may differ from its tokens."""
    return "".join(words.lower().split())
