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
    COMPRESSED_SUFFIXES,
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
    holds_no_sentences,
    is_skipped,
    joined_entries,
    read_files,
    visible_children,
)
from factbank_db.stated_splits import (
    SPLIT_FIELD,
    FileNames,
    ReadOptions,
    in_order_of_splits,
    split_called,
    splits_in_name,
    with_stated_splits,
)

#: What messages call a corpus that is given in memory.
HELD_CORPUS = "The table"
_RECORD_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv")
#: The files that are read from a folder which is used as a corpus without an import.
FOLDER_SUFFIXES = (*_RECORD_SUFFIXES, ".conll", ".txt")
_DATA_SUFFIXES = (*FOLDER_SUFFIXES, *COMPRESSED_SUFFIXES, ".xlsx", ".parquet")
#: A file with one of these suffixes holds sentences, whatever its name is.
_SENTENCE_SUFFIXES = {".jsonl", ".ndjson", ".conll"}
_CONLL_SUFFIXES = (".conll", ".tsv", ".txt")
_SPLIT_COMMENT = re.compile(rf"#\s*{SPLIT_FIELD}\s*[=:]\s*(\S+)\s*", re.IGNORECASE)
#: The fields that other tools use for what a record calls `document`, without `_` or `-`.
_DOCUMENT_FIELDS = ("docid", "documentid", "articleid")


def read_jiant_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one jiant file, or a folder of them."""
    return read_files(
        "jiant", path, options, JSON_SUFFIXES, lambda file, _: _entries(read_jiant(file))
    )


def read_conll_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one CoNLL file, or a folder of them."""
    return read_files("conll", path, options, _CONLL_SUFFIXES, lambda file, _: _conll_entries(file))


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

    corpus = read_files("records", path, options, _RECORD_SUFFIXES, read_file)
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
    root = Path(HELD_CORPUS)
    parts = {root: held}
    if isinstance(held, Mapping) and not {"text", "id"} & {str(name).lower() for name in held}:
        parts = {root / str(name): part for name, part in held.items()}
    entries = {path: _entries(gold_records(part)) for path, part in parts.items()}
    return Corpus("records", joined_entries(root, entries, options, FileNames.SPLITS))


def read_text_corpus(path: Path, options: ReadOptions) -> Corpus:
    """Read one file of labelled text, or a folder of them."""
    annotations = sorted(path.rglob("*.ann")) if path.is_dir() else [path.with_suffix(".ann")]
    for file in annotations:
        if file.is_file() and not (path.is_dir() and is_skipped(file, path, options.skip)):
            raise FactError(
                f"{file}: This file holds brat annotations, which are not labelled text. "
                f"Run `factbank-db import brat {path}`."
            )
    return read_files(
        "text", path, options, (".txt",), lambda file, _: read_labelled_text(file), FileNames.TOPICS
    )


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


def _conll_entries(file: Path) -> list[Entry]:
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


# A folder that is used as a corpus without an import


def split_files(corpus: str) -> list[Path]:
    """Return the train, dev and test files of the folder `corpus`, if it is such a folder."""
    folder = Path(corpus).expanduser()
    if not corpus or not folder.is_dir():
        return []
    files = [file for file in visible_children(folder) if file.suffix.lower() in FOLDER_SUFFIXES]
    return [file for file in files if splits_in_name(file.stem) and not file.is_dir()]


def read_folder(files: list[Path]) -> Corpus:
    """Read a folder's `split_files`, which may each have another format. Their ids are kept."""
    folder = files[0].parent
    for other in visible_children(folder):
        if other not in files and _may_hold_sentences(other, files):
            raise FactError(
                f"{other}: This may be part of the corpus, but only a folder's train, dev and test "
                "files are read. Move it out of the folder, or use `factbank-db import`, which "
                "takes --skip and --split-name."
            )
    entries_of = {file: _read_any_file(file) for file in in_order_of_splits(files)}
    entries_of = with_stated_splits(folder, entries_of, ReadOptions(), FileNames.SPLITS)
    return Corpus("folder", [entry for entries in entries_of.values() for entry in entries])


def _may_hold_sentences(path: Path, files: list[Path]) -> bool:
    """Return whether something beside a folder's split files looks like more of the corpus."""
    if path.is_dir():
        return split_called(path.name) is not None
    suffix = path.suffix.lower()
    if suffix not in _DATA_SUFFIXES or holds_no_sentences(path):
        return False
    if splits_in_name(path.stem) or _SENTENCE_SUFFIXES.intersection(path.suffixes):
        return True
    return any(suffix == file.suffix.lower() for file in files)


def _read_any_file(file: Path) -> list[Entry]:
    if file.suffix.lower() == ".txt":
        return read_labelled_text(file)
    if file.suffix.lower() == ".conll":
        return _conll_entries(file)
    opened = open_input(file)
    return [] if opened.kind == "empty" else [Entry(record) for record in gold_records(opened)]
