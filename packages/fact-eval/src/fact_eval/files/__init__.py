"""Read and write each kind of file: records, jiant, CoNLL and the papers' CSV.

`fact_eval.inputs` tells which kind a file is, and calls the reader for it.
"""

from fact_eval.files.authors_csv import write_csv
from fact_eval.files.conll import read_conll, write_conll
from fact_eval.files.jiant import read_jiant, write_jiant
from fact_eval.files.jsonl import iter_records, read_records, record_from_dict, write_records

__all__ = [
    "iter_records",
    "read_conll",
    "read_jiant",
    "read_records",
    "record_from_dict",
    "write_conll",
    "write_csv",
    "write_jiant",
    "write_records",
]
