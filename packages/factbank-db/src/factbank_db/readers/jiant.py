"""jiant JSON Lines: CB, RP, MV, MEANTIME, UW and UDS-IH2, from Jiang and de Marneffe (2021)."""

from pathlib import Path

from fact_eval import read_jiant
from factbank_db.corpus import Corpus
from factbank_db.readers.folders import JSON_SUFFIXES, read_split_files


def read(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("jiant", read_split_files(path, JSON_SUFFIXES, read_jiant))
