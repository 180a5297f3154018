"""Reading the split that a corpus states: in its lines, its files' names or its folders' names.

A wrong guess here would put test sentences into train. So whatever is unclear or contradictory
stops the import, with a message that names the option that settles it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain, product
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fact_eval import FactError, listing, shown, unknown_name
from factbank_db.corpus import SPLITS, Entry

#: The field of a JSON line that states its split.
SPLIT_FIELD = "split"

_SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
}
#: These words say that a file is a split, but not which of the three it is.
_UNCLEAR_WORDS = {"eval", "evalset", "heldout", "holdout", "devtest", "traindev", "trainval"}
_SET_ENDING = re.compile(r"[ _-]?(set|data|split)$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MAX_FIELD_DEPTH = 8
_OR_SPLIT_ANEW = "or with --split-by article to make a new split"


@dataclass(frozen=True)
class ReadOptions:
    """What a user can say to settle the things that a corpus's files leave unclear."""

    #: Patterns of the files and folders to leave out, such as `notes.txt` or `docs/*`.
    skip: Sequence[str] = ()
    #: The split that each further name means, such as `{"heldout": "test"}`.
    split_names: Mapping[str, str] = field(default_factory=dict)
    #: The field that states a line's split, if it is not `split`. Dots lead into nested objects.
    split_field: str | None = None
    #: The split of the sentences for which the files state none.
    default_split: str | None = None
    #: Whether a new split will be made, so that an unclear one in the files does no harm.
    splitting_anew: bool = False
    #: What the annotator's own names in a brat folder mean, such as `{"SaidBy": "Source"}`.
    brat_names: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for split in (*self.split_names.values(), self.default_split):
            if split is not None and split not in SPLITS:
                raise unknown_name("split", split, SPLITS)


class FileNames(Enum):
    """What the name of a file usually stands for in a corpus format."""

    #: A split, as in `uw.test.conll`. A folder holds one file for each split.
    SPLITS = auto()
    #: A split or a topic, as in `train-crash.txt`. A split that the lines state goes first.
    TOPICS = auto()
    #: One document. Only a name that is nothing but a split's name counts as a split.
    DOCUMENTS = auto()


def split_called(name: str) -> str | None:
    """Return the split that the whole of `name` means, as `Validation` and `test_set` do."""
    return _SPLIT_OF_WORD.get(_SET_ENDING.sub("", name.strip().lower()))


def splits_in_name(name: str) -> set[str]:
    """Return the splits that the words of a name mean, such as test for `uw.test`."""
    return {split for split in map(split_called, _WORD.findall(name)) if split}


def in_order_of_splits(files: Sequence[Path]) -> list[Path]:
    """Return the files in the order train, dev, test, as far as their names tell."""

    def position(file: Path) -> int:
        return min(map(SPLITS.index, splits_in_name(file.stem)), default=len(SPLITS))

    return sorted(files, key=position)


def with_stated_splits(
    root: Path, files: Mapping[Path, list[Entry]], options: ReadOptions, file_names: FileNames
) -> dict[Path, list[Entry]]:
    """Return each file's entries with the split that is stated for them, if one is.

    `root` is the file or folder that the user named. Raise FactError if the split is unclear.
    """
    finder = _SplitFinder(root, options, file_names)
    found = {file: finder.entries_of(file, entries) for file, entries in files.items()}
    states_splits = any(entry.split for entries in found.values() for entry in entries)
    split_of_the_rest = options.default_split
    if split_of_the_rest is None and not states_splits and root.is_dir():
        split_of_the_rest = finder.split_called(root.name)
    if split_of_the_rest is not None:
        return {file: _filled_in(entries, split_of_the_rest) for file, entries in found.items()}
    if options.splitting_anew:
        return found
    if states_splits:
        _check_every_file_has_a_split(found)
    elif options.split_field:
        raise FactError(
            f"{root}: No line has the field {shown(options.split_field)}. "
            "Check the spelling of --split-field."
        )
    else:
        _check_no_split_is_overlooked(root, found)
        _check_articles_are_not_splits(root, found)
    return found


def _check_every_file_has_a_split(files: Mapping[Path, list[Entry]]) -> None:
    for file, entries in files.items():
        if entries and not any(entry.split for entry in entries):
            raise FactError(
                f"{file}: This file states no split, although other files do. Import it with "
                f"--split-name {file.stem}=SPLIT or --default-split SPLIT, with --skip "
                f"{file.name} to leave it out, {_OR_SPLIT_ANEW}."
            )


def _check_no_split_is_overlooked(root: Path, files: Mapping[Path, list[Entry]]) -> None:
    """Raise FactError for a split in another field, or in names such as `mytrain` and `mytest`."""
    splits_by_field = defaultdict(set)
    for entry in chain.from_iterable(files.values()):
        for name, value in _plain_fields(entry.record.extra):
            splits_by_field[name].add(split_called(value[:30]))
    for name, splits in splits_by_field.items():
        if len(splits - {None}) > 1:
            raise FactError(
                f"{root}: The field {shown(name)} seems to state the split. "
                f"Import it with --split-field {name}, {_OR_SPLIT_ANEW}."
            )
    by_name = {str(file.relative_to(root)).lower(): file for file in files}
    for name, word in product(by_name, ("dev", "val", "valid", "test")):
        if "train" in name and (other := by_name.get(name.replace("train", word))):
            raise FactError(
                f"{by_name[name]}: This file and {other} seem to be two splits. Import them with "
                f"--split-name NAME=SPLIT for each, {_OR_SPLIT_ANEW}."
            )


def _check_articles_are_not_splits(root: Path, files: Mapping[Path, list[Entry]]) -> None:
    """Raise FactError for articles called `train` and `test`, which a new split would mix up."""
    names = {entry.record.document or "" for entry in chain.from_iterable(files.values())}
    name_of_split = {split_called(name): name for name in sorted(names)}
    named = [shown(name_of_split[split]) for split in SPLITS if split in name_of_split]
    if len(named) > 1:
        raise FactError(
            f"{root}: The articles {listing(named)} are named after splits, but no split is "
            "stated. In labelled text, write each header as in '== NAME train'. Import other "
            f"files with a {SPLIT_FIELD} field on each line, {_OR_SPLIT_ANEW}."
        )


def without_split_field(extra: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record's other fields without `split`, in whatever letter case it is written."""
    return {key: value for key, value in extra.items() if key.strip().lower() != SPLIT_FIELD}


def _filled_in(entries: list[Entry], split: str) -> list[Entry]:
    return [Entry(entry.record, entry.split or split) for entry in entries]


def _plain_fields(extra: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the lower-cased, dotted name and the value of each field that is not blank."""
    for key, value in extra.items():
        name = prefix + key.strip().lower()
        if isinstance(value, dict) and name.count(".") < _MAX_FIELD_DEPTH:
            yield from _plain_fields(value, f"{name}.")
        elif value is not None and value != "":
            yield name, str(value)


class _SplitFinder:
    """Finds the stated split of each file below one root."""

    def __init__(self, root: Path, options: ReadOptions, file_names: FileNames) -> None:
        self.root = root
        self.options = options
        self.file_names = file_names
        self.field = (options.split_field or SPLIT_FIELD).strip().lower()
        names = options.split_names
        self.given_names = {name.strip().lower(): split for name, split in names.items()}
        self.file_of_split: dict[str, Path] = {}

    def entries_of(self, file: Path, entries: list[Entry]) -> list[Entry]:
        """Return the file's entries with the split that their lines or the file's path state."""
        entries = [self._with_split_of_line(file, entry) for entry in entries]
        splits_of_lines = {entry.split for entry in entries}
        split = self._split_of_path(file, splits_of_lines)
        if split is None:
            return entries
        others = sorted(other for other in splits_of_lines if other and other != split)
        if others:
            self._stop(
                f"{file}: The path of this file says that it is the {split} split, but its lines "
                f"say {listing(others)}. Rename the file, or correct the split in its lines."
            )
        return _filled_in(entries, split)

    def split_called(self, name: str) -> str | None:
        return self.given_names.get(name.strip().lower()) or split_called(name)

    def _with_split_of_line(self, file: Path, entry: Entry) -> Entry:
        """Move a line's split from its fields to the entry, so that no copy can go stale."""
        record = entry.record
        if not record.extra:
            return entry
        written = dict(_plain_fields(record.extra)).get(self.field)
        split = entry.split
        if written is not None:
            split = self.split_called(written)
            if split is None:
                self._stop(
                    f"{file}, sentence {record.id}: The split {shown(written)} is not one of "
                    f"{listing(SPLITS)}. Import it with --split-name {written[:60]}=SPLIT, "
                    f"{_OR_SPLIT_ANEW}."
                )
        return Entry(replace(record, extra=without_split_field(record.extra)), split)

    def _split_of_path(self, file: Path, splits_of_lines: set[str | None]) -> str | None:
        """Return the split that the names of the file and of its folders state."""
        needed = None in splits_of_lines
        folders = file.relative_to(self.root).parent.parts
        splits = {self._split_in_name(file, folder, needed) for folder in folders} - {None}
        if self._counts_as_split(file.stem, bool(splits), splits_of_lines - {None}):
            split_of_name = self._split_in_name(file, file.stem, needed)
            if split_of_name is not None:
                if needed and not splits:
                    self._check_only_file_of_split(file, split_of_name)
                splits.add(split_of_name)
        if len(splits) > 1:
            self._stop(
                f"{file}: The path of this file names several splits. "
                "Move the file or rename it, so that its path names only one."
            )
        return splits.pop() if len(splits) == 1 else None

    def _counts_as_split(
        self, stem: str, in_split_folder: bool, splits_of_lines: set[str | None]
    ) -> bool:
        """Return whether a word such as `train` in this file name would state a split."""
        if self.split_called(stem):
            return True
        if in_split_folder or self.file_names is FileNames.DOCUMENTS:
            return False
        if self.file_names is FileNames.TOPICS:
            return not splits_of_lines
        return len(splits_of_lines) < 2

    def _split_in_name(self, file: Path, name: str, needed: bool) -> str | None:
        """Return the one split in `name`. `needed` is false if the lines leave nothing open."""
        if split := self.split_called(name):
            return split
        words = [word.lower() for word in _WORD.findall(name)]
        words.append("".join(words))
        splits = {self.split_called(word) for word in words} - {None}
        unclear_words = _UNCLEAR_WORDS.intersection(words) - self.given_names.keys()
        if len(splits) == 1:
            return splits.pop()
        if needed and (splits or unclear_words):
            self._stop(
                f"{file}: The name {shown(name)} does not say which one of {listing(SPLITS)} "
                f"this is. Import it with --split-name {name}=SPLIT, {_OR_SPLIT_ANEW}."
            )
        return None

    def _check_only_file_of_split(self, file: Path, split: str) -> None:
        """Raise FactError for a second file: it may be another fold, a copy or predictions."""
        if self.file_names is not FileNames.SPLITS or file.stem.lower() in self.given_names:
            return
        first = self.file_of_split.setdefault(split, file)
        if first != file:
            # A new split does not settle this, since the two files may hold the same sentences.
            raise FactError(
                f"{self.root}: Both {first.relative_to(self.root)} and "
                f"{file.relative_to(self.root)} could be the {split} file. Move one away, or "
                f"import the folder with --skip NAME to leave one out, or with --split-name "
                f"{file.stem}={split} to read both."
            )

    def _stop(self, message: str) -> None:
        """Raise FactError, unless the stated split is about to be replaced anyway."""
        if not self.options.splitting_anew:
            raise FactError(message)
