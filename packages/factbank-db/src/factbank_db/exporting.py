"""Writing a projection of a corpus to files."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from fact_eval import (
    AUTHOR_PROJECTIONS,
    FactError,
    Record,
    atomic_writer,
    unknown_name,
    write_conll,
    write_csv,
    write_jiant,
    write_record_lines,
)
from factbank_db.corpus import SPLITS, Entry, with_unique_ids
from factbank_db.labelled_text import labelled_text_lines
from factbank_db.loading import load_entries, refuse_to_overwrite
from factbank_db.projections import token_by_token
from factbank_db.store import DEFAULT_DB

#: Each file format, with the suffix that its files get in a folder.
EXPORT_FORMATS = {
    "records": ".jsonl",
    "jiant": ".jsonl",
    "conll": ".conll",
    "csv": ".csv",
    "text": ".txt",
}
_AUTHOR_ONLY_FORMATS = ("jiant", "conll")


@dataclass(frozen=True)
class Export:
    """What to write. `output_format` and `raw_labels` say how the CSV spells `target_text`."""

    projection: str | None = None
    protocol: str = "default"
    format: str = "records"
    output_format: str | None = None
    raw_labels: bool = False

    def __post_init__(self) -> None:
        if self.format not in EXPORT_FORMATS:
            raise unknown_name("export format", self.format, EXPORT_FORMATS)
        if self.format != "csv" and (self.output_format or self.raw_labels):
            raise FactError("an output format and raw labels are for the CSV; add --format csv")

    def entries(self, corpus: str, db: str | Path) -> list[Entry]:
        """The sentences of `corpus` in the projection asked for, or the format's natural one."""
        author_only = self.format in _AUTHOR_ONLY_FORMATS
        projection = self.projection or ("author" if author_only else None)
        entries = load_entries(corpus, projection, db, self.protocol)
        if author_only and any(e.record.projection not in AUTHOR_PROJECTIONS for e in entries):
            raise FactError(
                f"{self.format} files hold only the author's scores, not {self.projection}; "
                "use --projection author, or another format"
            )
        return entries

    def render(self, entries: Sequence[Entry]) -> str:
        """The whole file, so that a sentence that the format cannot hold leaves no part of one."""
        stream, records = io.StringIO(), [entry.record for entry in entries]
        if self.format == "text":
            stream.writelines(line + "\n" for line in labelled_text_lines(entries))
        elif self.format == "csv":
            write_csv(records, stream, self.output_format, self.raw_labels)
        elif self.format == "conll":
            write_conll(map(_one_token_a_target, records), stream)
        elif self.format == "jiant":
            write_jiant(records, stream)
        else:
            write_record_lines(records, stream)
        return stream.getvalue()


def export_corpus(
    corpus: str,
    path: str | Path,
    export: Export | None = None,
    db: str | Path = DEFAULT_DB,
    split: str | None = None,
) -> int:
    """Write one split, or all, to one file (`-` is standard output). Returns the sentence count."""
    export = export or Export()
    if split not in (None, *SPLITS):
        raise unknown_name("split", str(split), SPLITS)
    refuse_to_overwrite(corpus, db, path)
    entries = [entry for entry in export.entries(corpus, db) if split in (None, entry.split)]
    if len({entry.record.id for entry in entries}) < len(entries):
        entries = with_unique_ids(entries)
    _write(export.render(entries), path)
    return len(entries)


def export_folder(
    corpus: str, folder: str | Path, export: Export | None = None, db: str | Path = DEFAULT_DB
) -> int:
    """Write train, dev and test files into `folder`. Returns the sentence count."""
    export = export or Export()
    paths = {split: Path(folder, split + EXPORT_FORMATS[export.format]) for split in SPLITS}
    for path in paths.values():
        refuse_to_overwrite(corpus, db, path)
    entries = export.entries(corpus, db)
    contents = {s: export.render([e for e in entries if e.split == s]) for s in SPLITS}
    for split, content in contents.items():
        _write(content, paths[split])
    return len(entries)


def _write(content: str, path: str | Path) -> None:
    with atomic_writer(path) as stream:
        stream.write(content)
        stream.flush()


def _one_token_a_target(record: Record) -> Record:
    """Each token of `took off` gets the score. CB's and RP's clauses are no such events."""
    if not record.exhaustive:
        return record
    return replace(record, attitudes=tuple(t for a in record.attitudes for t in token_by_token(a)))
