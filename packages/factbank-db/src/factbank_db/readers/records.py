"""The toolkit's own records, as JSON Lines."""

from pathlib import Path

from fact_eval import FactError, Opened, Record, gold_records, open_input
from factbank_db.corpus import Corpus
from factbank_db.readers.folders import JSON_SUFFIXES, read_split_files


def read(path: Path) -> Corpus:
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
