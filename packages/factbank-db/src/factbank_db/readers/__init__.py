"""One reader for each corpus format. Each takes a path and returns a `Corpus`."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from fact_eval import FactError, Record
from factbank_db.corpus import SPLIT_NAMES, SPLITS, Entry, with_unique_ids

JSON_SUFFIXES = (".jsonl", ".json")


def split_in_name(path: Path) -> str | None:
    """`test` for test.jsonl, uw.test.conll or Test_2.txt; None if the name has no single split."""
    words = re.findall(r"[a-z]+", path.stem.lower())
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def visible_files(folder: Path, suffixes: Sequence[str], recursive: bool = False) -> list[Path]:
    """The files of `folder` with one of `suffixes`, by name, without hidden ones."""
    return sorted(
        path
        for path in folder.glob("**/*" if recursive else "*")
        if path.suffix.lower() in suffixes and path.is_file() and not path.name.startswith(".")
    )


def files_at(path: Path, suffixes: Sequence[str], recursive: bool = False) -> list[Path]:
    """`path` itself, or the files of that folder."""
    if not path.is_dir():
        return [path]
    if files := visible_files(path, suffixes, recursive):
        return files
    raise FactError(f"{path} holds no {' or '.join(suffixes)} file; check the path and the format")


def split_files(folder: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """The file of each split. A plain name (test.jsonl) wins, and then the earlier suffix."""

    def rank(path: Path) -> tuple[bool, int]:
        return path.stem.lower() not in SPLIT_NAMES, suffixes.index(path.suffix.lower())

    files, chosen = visible_files(folder, suffixes), {}
    for split in SPLITS:
        named = sorted((path for path in files if split_in_name(path) == split), key=rank)
        if len(named) > 1 and rank(named[0]) == rank(named[1]):
            raise FactError(
                f"{folder}: both {named[0].name} and {named[1].name} could be the {split} file; "
                "keep one corpus in a folder, or name one file"
            )
        if named:
            chosen[split] = named[0]
    return chosen


def read_split_files(
    path: Path, suffixes: Sequence[str], read: Callable[[Path], Iterable[Record]]
) -> list[Entry]:
    """One file, a folder's train, dev and test files, or failing those all its files."""
    named = split_files(path, suffixes) if path.is_dir() else {}
    files = list(named.values()) or files_at(path, suffixes)
    entries = []
    for file in files:
        split = split_in_name(file)
        for record in read(file):
            if len(files) > 1 and not named and record.id.isdecimal():
                record = replace(record, id=f"{file.stem}:{record.id}")
            entries.append(Entry(record, split) if split else _in_own_split(record))
    return with_unique_ids(entries)


def _in_own_split(record: Record) -> Entry:
    """A `split` field moves to the entry, so that a later split leaves no stale copy of it."""
    extra = dict(record.extra)
    split = SPLIT_NAMES.get(str(extra.pop("split", "")).strip().lower())
    return Entry(replace(record, extra=extra), split) if split else Entry(record)


def document_name(file: Path, root: Path) -> str:
    """A document's name: its file's path below `root`, without the suffix."""
    return file.stem if file == root else file.relative_to(root).with_suffix("").as_posix()
