"""The corpus readers, and how they find their files.

A reader takes a path and `ReadOptions`, and returns a `Corpus`. To add a format, write a function
that reads one file, pass it to `read_files`, and list the reader in `importing.IMPORT_FORMATS`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from itertools import accumulate
from pathlib import Path

from fact_eval import FactError, listing
from factbank_db.corpus import Corpus, Entry, Note, with_id_prefix, with_unique_ids
from factbank_db.stated_splits import FileNames, ReadOptions, in_order_of_splits, with_stated_splits

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")

#: A function that returns the entries of one file, and adds what is odd in it to the notes.
FileReader = Callable[[Path, list[Note]], list[Entry]]

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
_DOCUMENTATION_STEMS = ("readme", "license", "licence", "copying", "citation")
_SUFFIXES_WITHOUT_SENTENCES = (".md", ".pdf", ".dtd", ".db", ".db-journal")


def read_files(
    corpus_format: str,
    path: Path,
    options: ReadOptions,
    suffixes: Sequence[str],
    read_file: FileReader,
    file_names: FileNames,
) -> Corpus:
    """Return the corpus in one file or in all the files below a folder, with its stated split."""
    notes: list[Note] = []
    paths = files_at(path, suffixes, options, notes)
    if file_names is FileNames.SPLITS:
        paths = in_order_of_splits(paths)
    files = {file: read_file(file, notes) for file in paths}
    files = with_stated_splits(path, files, options, file_names)
    return Corpus(corpus_format, joined_entries(path, files), notes)


def files_at(
    path: Path, suffixes: Sequence[str], options: ReadOptions, notes: list[Note]
) -> list[Path]:
    """Return `path` if it is a file, or else the corpus files at any depth below it.

    Documentation and the files that the user skips are left out with a note. Raise FactError for
    any other file without one of `suffixes`, so that no part of a corpus is lost silently.
    """
    if not path.is_dir():
        return [path]
    files, unreadable = [], []
    for file in _files_below(path, set()):
        if is_skipped(file, path, options.skip):
            notes.append(Note("file that --skip names: not read", str(file)))
        elif holds_no_sentences(file):
            notes.append(Note("file of documentation, or a store: not read", str(file)))
        elif file.suffix.lower() in suffixes:
            files.append(file)
        else:
            unreadable.append(file)
    if unreadable:
        raise _unreadable_files(unreadable, suffixes)
    if not files:
        raise FactError(
            f"{path}: This folder holds no {listing(suffixes, 'or')} file. "
            "Check the path and the format."
        )
    return files


def visible_children(folder: Path) -> list[Path]:
    """Return what a folder holds, by name, without hidden files and the operating system's own."""
    return [
        child
        for child in sorted(folder.iterdir())
        if not child.name.startswith(".") and child.name.lower() not in _SYSTEM_NAMES
    ]


def holds_no_sentences(file: Path) -> bool:
    """Return whether `file` is plainly no part of a corpus, as a README or a store is."""
    if file.stem.lower() in _DOCUMENTATION_STEMS:
        return True
    return file.suffix.lower() in _SUFFIXES_WITHOUT_SENTENCES


def joined_entries(root: Path, files: dict[Path, list[Entry]]) -> list[Entry]:
    """Return the entries of all files in one list.

    An id that is only a number gets its split before it, or its file's name if other files have
    the same split. Ids that repeat from one split to the next get their split too.
    """
    files_with_split = Counter(
        split for entries in files.values() for split in {entry.split for entry in entries}
    )
    joined = []
    for file, entries in files.items():
        name = document_name(file, root)
        for entry in entries:
            if entry.record.id.isdecimal() and files_with_split[entry.split] > 1:
                joined.append(with_id_prefix(entry, name))
            else:
                joined.append(entry)
    return with_unique_ids(joined)


def document_name(file: Path, root: Path) -> str:
    """Return the name of the document in `file`: its path below `root`, without the suffix."""
    if file == root:
        return file.stem
    return file.relative_to(root).with_suffix("").as_posix()


def word_starts(words: Sequence[str]) -> list[int]:
    """Return where each word starts in `" ".join(words)`, and where one more word would start."""
    return [0, *accumulate(len(word) + 1 for word in words)]


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the visible files at any depth. Links are followed, but no folder is read twice."""
    visited.add(folder.resolve())
    for child in visible_children(folder):
        if not child.is_dir():
            yield child
        elif child.resolve() not in visited:
            yield from _files_below(child, visited)


def is_skipped(file: Path, root: Path, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches the name or path of the file or of one of its folders."""
    relative = file.relative_to(root)
    names = list(relative.parts)
    for path in (relative, *relative.parents[:-1]):
        names += [str(path), str(root / path)]
    return any(fnmatch(name, str(Path(pattern))) for name in names for pattern in patterns)


def _unreadable_files(files: list[Path], suffixes: Sequence[str]) -> FactError:
    first = files[0]
    problem = f"This file cannot be read, because this format is in {listing(suffixes, 'or')} files"
    if len(files) > 1:
        problem += f", and the same holds for {len(files) - 1:,} more, such as {files[1]}"
    advice = "Unpack it" if first.suffix.lower() in COMPRESSED_SUFFIXES else "Check the format"
    return FactError(
        f"{first}: {problem}. {advice}, or leave it out with --skip NAME, where NAME is a file, "
        "a folder or a pattern such as '*.log'."
    )
