"""The toolkit's own records, as JSON Lines."""

from pathlib import Path

from fact_eval.files import read_records
from fact_eval.problems import FactError
from fact_eval.records import Record
from factbank_db.corpus import Corpus
from factbank_db.readers.folders import JSON_SUFFIXES, read_split_files
from factbank_db.readers.jiant import is_jiant


def read(path: Path) -> Corpus:
    """One file, or a folder with train, dev and test files."""
    return Corpus("records", read_split_files(path, JSON_SUFFIXES, _records))


def _records(file: Path) -> list[Record]:
    if file.is_file() and is_jiant(file):  # a pipe can be read only once
        raise FactError(f'{file} has "targets" and no "attitudes"; import it as jiant')
    return read_records(file)
