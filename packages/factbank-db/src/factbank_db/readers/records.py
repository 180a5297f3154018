"""The corpora whose files list sentences one after another: jiant, CoNLL, records and text.

- jiant JSON Lines hold CommitmentBank, RP, MegaVeridicality, MEANTIME, UW and UDS-IH2, with the
  author's score for each target. Jiang and de Marneffe (2021) publish them at
  github.com/njjiang/factuality_bert, and `factbank-db fetch` downloads them.
- The unified CoNLL files of Stanovsky et al. (2017) hold UW, MEANTIME and UDS-IH2 with one token
  on each line. They are in the same repository.
- Records, the table of attitudes and labelled text are this toolkit's own formats.
  `factbank-db export` writes them, and the bundled corpus is labelled text.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec.structs import replace

from fact_eval import (
    FactError,
    Record,
    Source,
    gold_records,
    iter_lines,
    open_input,
    read_conll,
    read_jiant,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.labelled_text import read_labelled_text
from factbank_db.readers import (
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    is_skipped,
    joined_entries,
    read_files,
)
from factbank_db.stated_splits import SPLIT_FIELD, FileNames, ReadOptions, with_stated_splits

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
    """Read one file of records, one table of attitudes or papers' CSV, or a folder of them."""
    papers_files = []

    def read_file(file: Path, _notes: list[Note]) -> list[Entry]:
        opened = open_input(file)
        if opened.kind in ("jiant", "conll"):
            raise FactError(f"{file}: This file does not hold records. Import it as {opened.kind}.")
        if opened.kind == "csv":
            papers_files.append(file)
        return [] if opened.kind == "empty" else _entries(gold_records(opened))

    suffixes = (*JSON_SUFFIXES, *TABLE_SUFFIXES)
    corpus = read_files("records", path, options, suffixes, read_file, FileNames.SPLITS)
    has_split = any(entry.split for entry in corpus.entries)
    if papers_files and not has_split and not options.splitting_anew:
        raise FactError(
            f"{papers_files[0]}: The papers' CSV has lost the split that its sentences had. Import "
            "it with --default-split SPLIT, or with --split-by sentence to make a new split. To "
            "keep a corpus's split, export it with --format table or with --out-dir."
        )
    return corpus


def read_held_corpus(held: Source, options: ReadOptions) -> Corpus:
    """Read records, a data frame or a dataset, or a dict that has one of them for each split."""
    root = Path("The table")
    parts = {root: held}
    if isinstance(held, Mapping) and not {"text", "id"} & {str(name).lower() for name in held}:
        parts = {root / str(name): part for name, part in held.items()}
    entries = {path: _entries(gold_records(part)) for path, part in parts.items()}
    entries = with_stated_splits(root, entries, options, FileNames.SPLITS)
    return Corpus("records", joined_entries(root, entries))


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
    """Read a file in whichever of these formats its suffix and its lines show."""
    if file.suffix.lower() == ".txt":
        return _text_entries(file, [])
    if file.suffix.lower() == ".conll":
        return _conll_entries(file, [])
    opened = open_input(file)
    if opened.kind == "empty":
        return []
    return [Entry(record) for record in gold_records(opened)]


def _jiant_entries(file: Path, _notes: list[Note]) -> list[Entry]:
    return _entries(read_jiant(file))


def _entries(records: Iterable[Record]) -> list[Entry]:
    return [Entry(_with_document(record)) for record in records]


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
