"""A corpus in memory. Every reader returns one, and the store keeps it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval import AUTHOR_PROJECTIONS, Record

SPLITS = ("train", "dev", "test")
#: The `split_method` of a corpus that has the split which its files state.
OWN_SPLIT = "own"

_TREEBANK_BRACKET = re.compile(r"-[lr][rsc]b-")
_NOT_LETTER_OR_DIGIT = re.compile(r"[\W_]+")


class ReleaseFacts(NamedTuple):
    """What the 2017 projection and the published splits need to know of a FactBank sentence."""

    #: The sentence's position in the table of tokens, or -1 if it has no token.
    token_order: int
    token_count: int
    #: How many of the author's labels the 2022 paper's code finds by matching text.
    matched_labels: int


class Entry(NamedTuple):
    """A sentence with its split, which is None until one is assigned."""

    record: Record
    split: str | None = None
    release: ReleaseFacts | None = None


class Note(NamedTuple):
    """Something odd in a corpus's files. `kind` says what was wrong and what was done about it."""

    kind: str
    place: str
    detail: str = ""


@dataclass(frozen=True)
class Corpus:
    """The sentences of a corpus in the order of its files, with the notes from reading them."""

    format: str
    entries: list[Entry]
    notes: list[Note] = field(default_factory=list)
    split_method: str = OWN_SPLIT
    #: Counts that can be taken only while the files are read, such as FactBank's skipped rows.
    file_counts: dict[str, int] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        return [entry.record for entry in self.entries]

    @property
    def projection(self) -> str:
        """Return the corpus's natural projection, which keeps every attitude that it has."""
        projections = {entry.record.projection for entry in self.entries}
        if len(projections) == 1 and projections != {"author-triplets"}:
            return projections.pop()
        if projections and projections <= set(AUTHOR_PROJECTIONS):
            return "author"
        return "chains"


def by_split(entries: Iterable[Entry]) -> dict[str, list[Record]]:
    """Return the records of train, dev and test. A corpus that is not yet split is all train."""
    splits: dict[str, list[Record]] = {split: [] for split in SPLITS}
    for entry in entries:
        splits[entry.split or "train"].append(entry.record)
    return splits


def divided_documents(corpus: Corpus) -> list[str]:
    """Return the documents that have sentences in more than one split."""
    placed = {(entry.record.document, entry.split) for entry in corpus.entries}
    splits_of = Counter(document for document, _ in placed if document)
    return sorted(document for document, count in splits_of.items() if count > 1)


def with_unique_ids(entries: list[Entry]) -> list[Entry]:
    """Put the split before each id, as in `test:17`, if the ids repeat or are all numbers."""
    ids = [entry.record.id for entry in entries]
    if len(set(ids)) == len(ids) and not all(record_id.isdecimal() for record_id in ids):
        return entries
    return [with_id_prefix(entry, entry.split) if entry.split else entry for entry in entries]


def with_id_prefix(entry: Entry, prefix: str) -> Entry:
    """Return `entry` with `prefix` and a colon before its id."""
    record = replace(entry.record, id=f"{prefix}:{entry.record.id}")
    return Entry(record, entry.split, entry.release)


def leak_key(text: str) -> str:
    """Return the lower-cased letters and digits of `text`, which no tokenization changes."""
    lowered = unicodedata.normalize("NFKC", text).lower()
    return _NOT_LETTER_OR_DIGIT.sub("", _TREEBANK_BRACKET.sub("", lowered))
