"""What an input holds, told from its first lines."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

import msgspec

from fact_eval import FIELDS, FactError, Opened, decode_object, fold_keys
from fact_train.documents.boundaries import runs_on, seems_wrapped, sure_breaks

Kind = Literal["auto", "records", "sentences", "documents"]
NumberedLine = tuple[int, str]

_HEAD_LINES, _HEAD_CHARACTERS = 2_000, 2_000_000
# Corpora of sentences have a few lines that hold two. More than this share means running text.
_SLIPS = 0.1
# More of their lines just lack the period, and so look wrapped.
_LOST_PERIODS = 0.3
_PARAGRAPH_BREAKS = 3
_JSON = re.compile(r"\s*(?:\[\s*)?\{\s*(?:[\"']|$)")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FOREIGN_SUFFIXES = (".csv", ".tsv", ".html", ".htm", ".xml", ".rtf", ".pdf", ".conll", ".conllu")


class Layout(Enum):
    RECORDS = auto()  # JSON Lines with attitudes
    CORPUS = auto()  # jiant, CoNLL or the authors' CSV
    SENTENCES = auto()  # JSON Lines with a sentence in each `text`
    DOCUMENTS = auto()  # JSON Lines with a document in each `text`
    LINES = auto()  # a sentence on each line
    TEXT = auto()  # one document


def take_head(lines: Iterator[NumberedLine]) -> tuple[list[NumberedLine], Iterator[NumberedLine]]:
    """The lines that decide an input's layout, and the rest."""
    head, size = [], 0
    for numbered in islice(lines, _HEAD_LINES):
        head.append(numbered)
        if (size := size + len(numbered[1])) > _HEAD_CHARACTERS:
            break
    return head, lines


def layout_of(file: Opened, head: Sequence[NumberedLine], kind: Kind) -> Layout:
    """How to read a file that starts with `head`. Any `kind` but `auto` is the user's word."""
    lines, suffix = [line for _, line in head], Path(file.name).suffix.lower()
    first = [line for line in lines if line.strip() and not line.startswith("#")][:10]
    if kind in ("auto", "records") and _is_corpus(file):
        return Layout.CORPUS
    if suffix in _JSON_SUFFIXES or file.fields or (first and _JSON.match(first[0])):
        return _json_layout(lines, kind)
    if kind == "records":
        return Layout.RECORDS
    if kind == "auto" and suffix in _FOREIGN_SUFFIXES:
        raise FactError(
            f"{file.name}: this {suffix} file cannot be read. Save the text as .txt or JSON Lines, "
            "or add `--as sentences` or `--as documents` if it is plain text."
        )
    is_text = kind == "documents" or (kind == "auto" and (_has_prose(lines) or _is_wrapped(lines)))
    return Layout.TEXT if is_text else Layout.LINES


def _is_corpus(file: Opened) -> bool:
    return file.kind in ("jiant", "conll") or (file.header is not None and file.header.has_output)


def doubts(above: str, line: str) -> str | None:
    """Why `line` may not be one whole sentence."""
    if any(sure_breaks(line)):
        return "seems to hold several sentences"
    goes_on = above.strip() and line.strip() and runs_on(above, line)
    return "seems to go on from the line above" if goes_on else None


def _json_layout(lines: Sequence[str], kind: Kind) -> Layout:
    objects = list(filter(None, map(_fields, lines)))
    if kind == "documents":
        return Layout.DOCUMENTS
    if kind == "records" or any("attitudes" in fields for fields in objects):
        return Layout.RECORDS
    if kind == "sentences" or any("document" in fields for fields in objects):
        return Layout.SENTENCES
    texts = [str(fields.get("text")).strip() for fields in objects]
    is_documents = _has_prose(texts) or any("\n\n" in text.replace("\r", "") for text in texts)
    return Layout.DOCUMENTS if is_documents else Layout.SENTENCES


def _fields(line: str) -> dict[str, Any]:
    try:
        return fold_keys(decode_object(line), FIELDS)
    except (msgspec.DecodeError, RecursionError):
        return {}  # the reader names the line


def _has_prose(texts: Sequence[str]) -> bool:
    breaks = [len(list(islice(sure_breaks(t), _PARAGRAPH_BREAKS))) for t in texts if t.strip()]
    return _PARAGRAPH_BREAKS in breaks or sum(map(bool, breaks)) > _SLIPS * len(breaks)


def _is_wrapped(lines: Sequence[str]) -> bool:
    pairs = [(above, line) for above, line in pairwise(lines) if above.strip() and line.strip()]
    count = sum(bool(line.strip()) for line in lines)
    plain = sum(runs_on(*pair) for pair in pairs)
    likely = sum(runs_on(*pair) or seems_wrapped(*pair) for pair in pairs)
    return plain > _SLIPS * count or likely > _LOST_PERIODS * count
