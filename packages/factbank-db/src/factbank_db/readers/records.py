"""The corpora whose files list sentences one after another: jiant, CoNLL, records and text.

- jiant JSON Lines hold CommitmentBank, RP, MegaVeridicality, MEANTIME, UW and UDS-IH2, with the
  author's score for each target. Jiang and de Marneffe (2021) publish them at
  github.com/njjiang/factuality_bert, and `factbank-db fetch` downloads them.
- The unified CoNLL files of Stanovsky et al. (2017) hold UW, MEANTIME and UDS-IH2 with one token
  on each line. They are in the same repository.
- Records and labelled text are this toolkit's own formats. `factbank-db export` writes both, and
  the bundled corpus is labelled text.
"""

import re
from pathlib import Path

from msgspec.structs import replace

from fact_eval import (
    FactError,
    Record,
    gold_records,
    iter_lines,
    open_input,
    read_conll,
    read_jiant,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.labelled_text import read_labelled_text
from factbank_db.readers import JSON_SUFFIXES, is_skipped, read_files
from factbank_db.stated_splits import SPLIT_FIELD, FileNames, ReadOptions

_CONLL_SUFFIXES = (".conll", ".tsv", ".txt")
_SPLIT_COMMENT = re.compile(rf"#\s*{SPLIT_FIELD}\s*[=:]\s*(\S+)\s*", re.IGNORECASE)
#: The fields that other tools use for what a record calls `document`, without `_` or `-`.
_DOCUMENT_FIELDS = ("docid", "documentid", "articleid")


def read_jiant_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one jiant file, or a folder of them."""
    return read_files("jiant", path, options, JSON_SUFFIXES, _jiant_entries, FileNames.SPLITS)


def read_conll_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one CoNLL file, or a folder of them."""
    return read_files("conll", path, options, _CONLL_SUFFIXES, _conll_entries, FileNames.SPLITS)


def read_records_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one file of records, or a folder of them."""
    return read_files("records", path, options, JSON_SUFFIXES, _record_entries, FileNames.SPLITS)


def read_text_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one file of labelled text, or a folder of them."""
    annotations = sorted(path.rglob("*.ann")) if path.is_dir() else [path.with_suffix(".ann")]
    for file in annotations:
        if file.is_file() and not (path.is_dir() and is_skipped(file, path, options.skip)):
            raise FactError(
                f"{file}: This file holds brat annotations, which are not labelled text. "
                f"Run `factbank-db import brat {path}`."
            )
    return read_files("text", path, options, (".txt",), _text_entries, FileNames.TOPICS)


def read_any_file(file: Path) -> list[Entry]:
    """Read a file in whichever of the four formats its suffix and its lines show."""
    if file.suffix.lower() == ".txt":
        return _text_entries(file, [])
    if file.suffix.lower() == ".conll":
        return _conll_entries(file, [])
    opened = open_input(file)
    if opened.kind == "empty":
        return []
    return [Entry(record) for record in gold_records(opened)]


def _jiant_entries(file: Path, _notes: list[Note]) -> list[Entry]:
    return [Entry(_with_document(record)) for record in read_jiant(file)]


def _record_entries(file: Path, _notes: list[Note]) -> list[Entry]:
    opened = open_input(file)
    if opened.kind == "empty":
        return []
    if opened.kind in ("jiant", "conll"):
        raise FactError(f"{file}: This file does not hold records. Import it as {opened.kind}.")
    if opened.kind == "csv":
        raise FactError(
            f"{file}: This file is a CSV table, and records are JSON Lines. "
            "Convert it with `fact-eval convert`, and import the result."
        )
    return [Entry(_with_document(record)) for record in gold_records(opened)]


def _with_document(record: Record) -> Record:
    """Take the record's document from a field such as `doc_id`, if it has none of its own."""
    if record.document is None:
        for key, value in record.extra.items():
            is_name = isinstance(value, str | int) and value != ""
            if is_name and re.sub(r"[ _-]", "", key.lower()) in _DOCUMENT_FIELDS:
                return replace(record, document=str(value))
    return record


def _conll_entries(file: Path, _notes: list[Note]) -> list[Entry]:
    records = read_conll(file)
    # A pipe cannot be read a second time, and most files have no comment at all.
    if not file.is_file() or not any(line.startswith("#") for _, line in iter_lines(file)):
        return [Entry(record) for record in records]
    return [
        Entry(replace(record, extra={SPLIT_FIELD: split}))
        for record, split in zip(records, _conll_splits(file), strict=True)
    ]


def _conll_splits(file: Path) -> list[str | None]:
    """Return, for each sentence, the split in the last comment `# split = NAME` above it."""
    splits: list[str | None] = []
    split = None
    first_index = None
    for _, line in iter_lines(file):
        if comment := _SPLIT_COMMENT.fullmatch(line):
            split = comment[1]
        elif index := re.match(r"\s*([0-9]+)\s", line):
            if first_index is None:
                first_index = int(index[1])
            if int(index[1]) == first_index:
                splits.append(split)
    return splits


def _text_entries(file: Path, _notes: list[Note]) -> list[Entry]:
    return read_labelled_text(file)
