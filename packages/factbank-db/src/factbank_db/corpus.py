"""A corpus in memory: what every reader returns, and what the store keeps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval import AUTHOR_PROJECTIONS, Record

SAMPLE = "sample"  # the name of the bundled corpus
LARGE_SAMPLE = "sample-large"  # the same, with further training articles
SPLITS = ("train", "dev", "test")
SPLIT_NAMES = {split: split for split in SPLITS} | {
    "training": "train",
    "development": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
}


class ReleaseFacts(NamedTuple):
    """What the 2017 projection and the 2022 split need to know of a FactBank sentence."""

    token_order: int  # the sentence's place in tokens_tml; -1 if it has no tokens
    token_count: int
    matched_labels: int  # the author's labels that the 2022 code finds by matching text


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
    """Sentences in their files' order. `file_counts` holds counts taken from the files as read."""

    format: str
    entries: list[Entry]
    notes: list[Note] = field(default_factory=list)
    split_method: str = "own"
    file_counts: dict[str, int] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        """Every sentence, whatever its split."""
        return [entry.record for entry in self.entries]

    @property
    def projection(self) -> str:
        """The corpus's natural projection: the one that holds all that it has."""
        covered = {entry.record.projection for entry in self.entries}
        if len(covered) == 1 and covered != {"author-triplets"}:
            return covered.pop()
        return "author" if covered and covered <= set(AUTHOR_PROJECTIONS) else "chains"


def by_split(entries: Iterable[Entry]) -> dict[str, list[Record]]:
    """The records of train, dev and test. A split with no sentence is an empty list."""
    splits: dict[str, list[Record]] = {split: [] for split in SPLITS}
    for entry in entries:
        splits[entry.split or "train"].append(entry.record)
    return splits


def with_unique_ids(entries: list[Entry]) -> list[Entry]:
    """Ids that are line numbers, or that restart in each split, get the split put before them."""
    ids = [entry.record.id for entry in entries]
    if len(set(ids)) == len(ids) and not all(name.isdecimal() for name in ids):
        return entries
    return [
        Entry(replace(record, id=f"{split}:{record.id}") if split else record, split)
        for record, split, _ in entries
    ]
