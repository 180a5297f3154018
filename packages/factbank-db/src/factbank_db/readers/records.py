"""The toolkit's own records, as JSON Lines."""

from pathlib import Path

from fact_eval import FactError, Opened, Record, gold_records, open_input, read_conll, read_jiant
from factbank_db.corpus import Corpus
from factbank_db.labelled_text import read_labelled_text
from factbank_db.readers import JSON_SUFFIXES, files_at, read_split_files, split_in_name


def read_records_corpus(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("records", read_split_files(path, JSON_SUFFIXES, _records))


def labelled_records(file: Opened) -> list[Record]:
    """Records or jiant lines, which must have their labels. A split's file may be empty."""
    return [] if file.kind == "empty" else list(gold_records(file))


def _records(file: Path) -> list[Record]:
    opened = open_input(file)
    if opened.kind in ("jiant", "conll"):
        raise FactError(f"{file} does not hold records; import it as {opened.kind}")
    return labelled_records(opened)


def read_jiant_corpus(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("jiant", read_split_files(path, JSON_SUFFIXES, read_jiant))


def read_conll_corpus(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("conll", read_split_files(path, (".conll", ".tsv", ".txt"), read_conll))


SUFFIXES = (".txt",)


def read_text_corpus(path: Path) -> Corpus:
    """One file or a folder of them. A header's split outranks the one in its file's name."""
    entries = []
    for file in files_at(path, SUFFIXES):
        labelled = read_labelled_text(file)
        # In a file whose headers give splits, a name such as train-crash.txt is only a topic.
        named = None if any(entry.split for entry in labelled) else split_in_name(file)
        entries += [entry._replace(split=entry.split or named) for entry in labelled]
    return Corpus("text", entries)
