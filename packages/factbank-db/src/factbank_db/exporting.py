"""Writing a projection of a corpus to one file, or to a folder of train, dev and test files."""

import io
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import msgspec
from msgspec.structs import replace

from fact_eval import (
    AUTHOR_PROJECTIONS,
    FactError,
    Record,
    atomic_writer,
    check_outputs,
    check_unchanged,
    json_line,
    printable,
    reporting_full_disk,
    token_by_token,
    unknown_name,
    write_conll,
    write_csv,
    write_jiant,
    write_record_lines,
    write_table,
)
from factbank_db.catalogue import corpus_inputs, load_entries
from factbank_db.corpus import SPLITS, Entry, with_unique_ids
from factbank_db.labelled_text.writing import labelled_text_lines
from factbank_db.stated_splits import SPLIT_FIELD, split_called, without_split_field
from factbank_db.store import DEFAULT_DB

#: Each file format, with the suffix that its files get in a folder.
EXPORT_FORMATS = {
    "records": ".jsonl",
    "table": ".csv",
    "jiant": ".jsonl",
    "conll": ".conll",
    "csv": ".csv",
    "text": ".txt",
}
_AUTHOR_ONLY_FORMATS = ("jiant", "conll")
#: People correct such files by hand, so one is replaced only on request.
_HAND_EDITED_SUFFIXES = (".txt", ".csv", ".tsv")


@dataclass(frozen=True)
class Export:
    """What to export, and in which file format."""

    projection: str | None = None
    protocol: str = "default"
    format: str = "records"
    #: How the CSV writes the attitudes of a sentence.
    output_format: str | None = None
    #: Whether the CSV writes CT+ in place of `true`.
    raw_labels: bool = False
    #: Whether labelled text or a spreadsheet may be replaced by one that differs from it.
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.format not in EXPORT_FORMATS:
            raise unknown_name("export format", self.format, EXPORT_FORMATS)
        if self.format != "csv" and (self.output_format or self.raw_labels):
            raise FactError("Only the CSV has an output format and raw labels. Add --format csv.")


def export_corpus(
    corpus: str,
    path: str | Path,
    export: Export | None = None,
    db: str | Path = DEFAULT_DB,
    split: str | None = None,
) -> int:
    """Write one split or all three to one file, and return the number of sentences.

    The file's lines state their split, unless its name does. `-` is standard output.
    """
    export = export or Export()
    if split is not None and split not in SPLITS:
        raise unknown_name("split", split, SPLITS)
    check_outputs([path], corpus_inputs(corpus, db))
    entries = _projected_entries(corpus, export, db)
    if split is not None:
        entries = [entry for entry in entries if entry.split == split]
    if len({entry.record.id for entry in entries}) < len(entries):
        entries = with_unique_ids(entries)
    name_states_split = split is not None and split_called(Path(path).stem) == split
    content = _file_content(entries, export, state_splits=not name_states_split)
    overwrite = _may_replace(Path(path), export)
    with reporting_full_disk(path), atomic_writer(path, overwrite=overwrite) as stream:
        stream.write(_safe_for_terminal(content) if stream.isatty() else content)
        stream.flush()
    return len(entries)


def export_folder(
    corpus: str, folder: str | Path, export: Export | None = None, db: str | Path = DEFAULT_DB
) -> int:
    """Write train, dev and test files, all three or none, and return the number of sentences."""
    export = export or Export()
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise FactError(f"{folder}: This is a file. Name a folder, or write one file with --out.")
    paths = {split: folder / (split + EXPORT_FORMATS[export.format]) for split in SPLITS}
    check_outputs(paths.values(), corpus_inputs(corpus, db))
    entries = _projected_entries(corpus, export, db)
    parent = folder if folder.exists() else folder.parent
    parent.mkdir(parents=True, exist_ok=True)
    # The files are written into a hidden folder, and are moved only once all of them are whole.
    with reporting_full_disk(folder), TemporaryDirectory(prefix=".export.", dir=parent) as hidden:
        unfinished = Path(hidden, "files")
        for split, path in paths.items():
            of_split = [entry for entry in entries if entry.split == split]
            with atomic_writer(unfinished / path.name) as stream:
                stream.write(_file_content(of_split, export, state_splits=False))
            if not _may_replace(path, export):
                check_unchanged(path, unfinished / path.name)
            if path.exists():
                shutil.copymode(path, unfinished / path.name)
        if folder.exists():
            for path in paths.values():
                shutil.move(unfinished / path.name, path.resolve())
        else:
            unfinished.rename(folder)
    return len(entries)


def _projected_entries(corpus: str, export: Export, db: str | Path) -> list[Entry]:
    if export.format not in _AUTHOR_ONLY_FORMATS:
        return load_entries(corpus, export.projection, db, export.protocol)
    entries = load_entries(corpus, export.projection or "author", db, export.protocol)
    if any(entry.record.projection not in AUTHOR_PROJECTIONS for entry in entries):
        raise FactError(
            f"A {export.format} file holds only the author's scores, so it cannot hold the "
            f"projection {export.projection}. Use --projection author, or another format."
        )
    return entries


def _may_replace(path: Path, export: Export) -> bool:
    suffixes = {path.suffix.lower(), EXPORT_FORMATS[export.format]}
    return export.overwrite or suffixes.isdisjoint(_HAND_EDITED_SUFFIXES)


def _file_content(entries: Sequence[Entry], export: Export, state_splits: bool) -> str:
    """Return a whole file, so that a sentence that its format cannot hold leaves no part of one."""
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="")
    records = [entry.record for entry in entries]
    if export.format == "table":
        write_table((_exported_record(entry, state_split=True) for entry in entries), stream)
    elif export.format == "text":
        stream.writelines(line + "\n" for line in labelled_text_lines(entries))
    elif export.format == "csv":
        write_csv(records, stream, export.output_format, export.raw_labels)
    elif export.format == "conll":
        _write_conll(entries, stream, state_splits)
    elif export.format == "jiant" and state_splits:
        stream.writelines(_jiant_lines_with_splits(entries))
    elif export.format == "jiant":
        write_jiant(records, stream)
    else:
        write_record_lines((_exported_record(entry, state_splits) for entry in entries), stream)
    stream.seek(0)
    return stream.read()


def _exported_record(entry: Entry, state_split: bool) -> Record:
    # A stored record can have a `split` field that is not the split it now belongs to.
    extra = without_split_field(entry.record.extra)
    if state_split:
        extra[SPLIT_FIELD] = entry.split
    return replace(entry.record, extra=extra)


def _jiant_lines_with_splits(entries: Sequence[Entry]) -> Iterator[str]:
    lines = io.StringIO()
    write_jiant([entry.record for entry in entries], lines)
    lines.seek(0)
    for entry, line in zip(entries, lines, strict=True):
        yield json_line(msgspec.json.decode(line) | {SPLIT_FIELD: entry.split}) + "\n"


def _write_conll(entries: Sequence[Entry], stream: TextIO, state_splits: bool) -> None:
    for split, of_split in groupby(entries, key=lambda entry: entry.split):
        if state_splits:
            stream.write(f"# {SPLIT_FIELD} = {split}\n")
        write_conll([_with_one_token_targets(entry.record) for entry in of_split], stream)


def _with_one_token_targets(record: Record) -> Record:
    """Give each token of an event such as `took off` the event's score.

    The targets of a partly labelled corpus, such as CommitmentBank, are whole clauses. They are
    left as they are, and the CoNLL writer refuses them.
    """
    if not record.exhaustive:
        return record
    tokens = [token for attitude in record.attitudes for token in token_by_token(attitude)]
    return replace(record, attitudes=tuple(tokens))


def _safe_for_terminal(content: str) -> str:
    """Return `content` with a space for each control character other than a tab or a line end."""
    lines = ["\t".join(map(printable, line.split("\t"))) for line in content.split("\n")]
    return "\n".join(lines)
