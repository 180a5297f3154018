"""Records and their files: JSON Lines, jiant, CoNLL and the authors' CSV."""

from fact_eval.files.authors_csv import write_csv
from fact_eval.files.conll import read_conll, write_conll
from fact_eval.files.jiant import read_jiant, write_jiant
from fact_eval.files.jsonl import (
    iter_records,
    read_records,
    record_from_dict,
    record_to_dict,
    record_to_json,
    write_records,
)
from fact_eval.files.text import MAX_LINE_CHARACTERS, atomic_writer, iter_lines

__all__ = [
    "MAX_LINE_CHARACTERS",
    "atomic_writer",
    "iter_lines",
    "iter_records",
    "read_conll",
    "read_jiant",
    "read_records",
    "record_from_dict",
    "record_to_dict",
    "record_to_json",
    "write_conll",
    "write_csv",
    "write_jiant",
    "write_records",
]
