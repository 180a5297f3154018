"""jiant JSON Lines: CB, RP, MV, MEANTIME, UW and UDS-IH2, from Jiang and de Marneffe (2021)."""

import re
from pathlib import Path

from fact_eval.files import iter_lines, read_jiant
from factbank_db.corpus import Corpus
from factbank_db.readers.folders import JSON_SUFFIXES, read_split_files


def read(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("jiant", read_split_files(path, JSON_SUFFIXES, read_jiant))


def is_jiant(file: Path) -> bool:
    """Whether the first line has jiant's `targets`, where a record has `attitudes`."""
    first = next((line for _, line in iter_lines(file) if line.strip()), "")
    keys = re.findall(r'(?<!\\)"(targets|attitudes)"\s*:', first.lower())
    return set(keys) == {"targets"}
