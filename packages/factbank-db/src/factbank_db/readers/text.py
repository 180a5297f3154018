"""Labelled text: the form of the bundled corpus, and of sentences that users label themselves."""

from pathlib import Path

from factbank_db.corpus import Corpus
from factbank_db.labelled_text.reading import read_labelled_text
from factbank_db.readers.folders import files_at, split_in_name

SUFFIXES = (".txt",)


def read(path: Path) -> Corpus:
    """One file or a folder of them. A header's split outranks the one in its file's name."""
    entries = []
    for file in files_at(path, SUFFIXES):
        labelled = read_labelled_text(file)
        # In a file whose headers give splits, a name such as train-crash.txt is only a topic.
        named = None if any(entry.split for entry in labelled) else split_in_name(file)
        entries += [entry._replace(split=entry.split or named) for entry in labelled]
    return Corpus("text", entries)
