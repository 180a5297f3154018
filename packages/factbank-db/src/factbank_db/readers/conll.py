"""The unified CoNLL files of Stanovsky et al. (2017), and UDS-IH2's wider ones."""

from pathlib import Path

from fact_eval import read_conll
from factbank_db.corpus import Corpus
from factbank_db.readers.folders import read_split_files


def read(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("conll", read_split_files(path, (".conll", ".tsv", ".txt"), read_conll))
