"""Read the input of a prediction as one record for each sentence. Nothing here needs torch.

The first lines of a file show whether it is a corpus, rows with a text each, or plain text. Rows
and plain text are either sentences, which stay whole, or documents, which are split. One rule
chooses between those two, and whatever does not fit the choice is named in a warning.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fact_eval import STANDARD_STREAM, FactError, Lines, Record, gold_records, name_of, open_input
from fact_train.documents.quotations import Gap, mark_quotations, marks_pair_up
from fact_train.documents.rows import TABLE_SUFFIXES, RowReader, has_attitudes
from fact_train.documents.sentences import (
    document_records,
    misfit_lines,
    sentence_per_line,
    split_document,
)
from factbank_db import sentence_spans

logger = logging.getLogger(__name__)

_Item = TypeVar("_Item")

# The head of a file, which decides how the file is read, ends at the first of these limits.
_HEAD_LINES, _HEAD_CHARACTERS = 2_000, 2_000_000
# A list of sentences has a few lines that are not exactly one. A larger share means documents,
# and so does a single line with a whole paragraph.
_MOST_MISFITS = 0.1
_SENTENCES_IN_PARAGRAPH = 4
_MOST_WARNINGS_FOR_A_FILE = 20

_JSON_START = re.compile(r"\s*(?:\[\s*)?\{\s*(?:[\"']|$)")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_MARKUP_SUFFIXES = (".html", ".htm", ".xml", ".rtf", ".conll", ".conllu")
_OFFICE_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".ppt", ".pptx", ".xls", ".xlsx", ".ods")
_TEXT_SUFFIXES = (".txt", ".text", ".md")
_ADVICE_FOR_OTHER_FILES = (
    "Save a PDF, a Word file or a web page as .txt, and give a CSV or JSON Lines file by its name."
)


def read_sentences(paths: Sequence[str | Path], **options: Any) -> Iterator[Record]:
    """Return each sentence of the files and folders in `paths`, with any gold that it has.

    The options are `kind`, `text_column`, `quotations` and `spacy_model`, as in a `Job`.
    """
    return (record for record, _ in read_inputs(paths, **options))


def read_inputs(
    paths: Sequence[str | Path], warn: bool = True, **options: Any
) -> Iterator[tuple[Record, bool]]:
    """Yield each sentence, and whether it stands alone because its neighbours may be unrelated.

    Raise FactError if two inputs share an id. Turn `warn` off for a second reading.
    """
    files = find_inputs(paths, warn=warn)
    is_one_of_several = len(files) > 1
    first_use: dict[str, InputFile] = {}
    for file in files:
        reader = _FileReader(file, is_one_of_several, warn, **options)
        for record in reader.records():
            if is_one_of_several and first_use.setdefault(record.id, file) is not file:
                raise FactError(
                    f"{name_of(file.path)}: The id {record.id!r} is also in "
                    f"{name_of(first_use[record.id].path)}. Give the inputs different ids, or "
                    "predict each one by itself."
                )
            yield record, reader.is_list or not reader.quotations


class InputFile(NamedTuple):
    """One file to read, or `-` for standard input."""

    path: str
    #: The path below the folder that all inputs share. The ids of a text's sentences start with it.
    name: str
    is_from_folder: bool

    @property
    def is_pipe(self) -> bool:
        """Whether the input can be read only once."""
        return self.path == STANDARD_STREAM or not os.path.isfile(self.path)


def find_inputs(paths: Sequence[str | Path], *, warn: bool = False) -> list[InputFile]:
    """Return the files that `paths` name, in order. A folder stands for its text files."""
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in paths]
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders]) if paths else ""
    found: dict[str, InputFile] = {}
    for path in map(str, paths):
        is_stdin = path == STANDARD_STREAM
        if not is_stdin and not os.path.exists(path):
            raise FactError(
                f"{path}: There is no such file or folder. Give a path, or - for standard input."
            )
        is_folder = not is_stdin and os.path.isdir(path)
        for file in _text_files(Path(path), warn) if is_folder else [path]:
            name = "stdin" if is_stdin else Path(os.path.relpath(file, root)).as_posix()
            if name in found:
                raise FactError(f"{name_of(file)}: This input is given twice. Give it once.")
            found[name] = InputFile(file, name, is_folder)
    return list(found.values())


def _text_files(folder: Path, warn: bool) -> list[str]:
    """Return the text files at any depth below `folder`, leaving out hidden ones."""
    texts, others = [], []
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if is_hidden or not path.is_file():
            continue
        if _suffix(path.name) in _TEXT_SUFFIXES:
            texts.append(str(path))
        else:
            others.append(str(path))
    if not texts:
        advice = _ADVICE_FOR_OTHER_FILES if others else "Put your texts in it."
        raise FactError(f"{folder}: This folder has no .txt, .text or .md file. {advice}")
    if others and warn:
        logger.warning(
            f"{folder}: Files that are not .txt, .text or .md are skipped ({len(others)}, such as "
            f"{others[0]}). {_ADVICE_FOR_OTHER_FILES}"
        )
    return texts


def _suffix(path: str) -> str:
    """Return a file's suffix in lower case, such as `.csv` for `Posts.CSV.gz`."""
    return Path(path.lower().removesuffix(".gz")).suffix


@dataclass
class _FileReader:
    """Reads one file."""

    file: InputFile
    is_one_of_several: bool
    warns: bool
    kind: str = "auto"
    text_column: str | None = None
    quotations: bool = True
    spacy_model: str | None = None

    def __post_init__(self) -> None:
        if self.file.is_from_folder and self.kind == "auto":
            self.kind = "documents"
        id_prefix = f"{self.file.name}:" if self.is_one_of_several else ""
        self.rows = RowReader(self.file.path, self.text_column or "text", id_prefix, self._warn)
        self.warnings = 0
        #: Whether the file has one sentence a line and no paragraphs. Reading it sets this.
        self.is_list = False

    def records(self) -> Iterator[Record]:
        """Yield the file's records."""
        is_empty = True
        for record in self._read():
            is_empty = False
            yield record
        if is_empty:
            self._warn("This input holds no text.")
        if self.warnings > _MOST_WARNINGS_FOR_A_FILE:
            unshown = self.warnings - _MOST_WARNINGS_FOR_A_FILE
            logger.warning("%s: %d more warnings are not shown.", name_of(self.file.path), unshown)

    def _read(self) -> Iterable[Record]:
        suffix = _suffix(self.file.path)
        if suffix in _OFFICE_SUFFIXES:
            raise FactError(
                f"{self.file.path}: This {suffix} file cannot be read. Save a document as .txt in "
                'UTF-8, and a workbook as "CSV UTF-8".'
            )
        opened = open_input(self.file.path)
        header = opened.header if opened.kind == "csv" else None
        is_table_without_gold = header is not None and not header.has_gold
        is_corpus = opened.is_corpus and not is_table_without_gold
        if is_corpus and self.kind in ("auto", "records") and not self.text_column:
            return gold_records(opened)

        rest = iter(opened.lines)
        head = _take_head(rest, _line_length)
        lines = chain(head, rest)
        filled = (line for _, line in head if line.strip())
        first_line = next((line for line in filled if not line.startswith("#")), "")
        is_json = suffix in _JSON_SUFFIXES or opened.is_json or bool(_JSON_START.match(first_line))
        if suffix in TABLE_SUFFIXES or (self.text_column and not is_json):
            return self._read_rows(self.rows.read_table(lines, suffix))
        if self.kind == "records" or (is_json and self.kind != "documents" and has_attitudes(head)):
            return self.rows.read_json(lines)
        if is_json:
            return self._read_rows(self.rows.read_json(lines))
        if suffix in _MARKUP_SUFFIXES and self.kind == "auto":
            raise FactError(
                f"{opened.name}: This {suffix} file cannot be read. Save the text as .txt, CSV or "
                "JSON Lines, or add `--as sentences` or `--as documents` if it is plain text."
            )
        if self.kind == "documents" or (self.kind == "auto" and self._is_one_document(head)):
            return self._split(Record(self.file.name, ""), (line for _, line in lines))
        return self._read_sentence_lines(head, lines)

    def _split(self, document: Record, lines: Iterable[str]) -> Iterator[Record]:
        return document_records(document, split_document(lines, self.spacy_model), self.quotations)

    def _warn(self, message: str, place: str = "") -> None:
        if self.warns:
            self.warnings += 1
            if self.warnings <= _MOST_WARNINGS_FOR_A_FILE:
                logger.warning("%s%s: %s", name_of(self.file.path), place, message)

    # Rows of JSON Lines or of a table

    def _read_rows(self, rows: Iterator[Record]) -> Iterator[Record]:
        if self.kind == "documents":
            return self._read_document_rows(rows)
        if self.kind != "sentences":
            head = _take_head(rows, lambda row: len(row.text))
            rows = chain(head, rows)
            counts = [len(sentence_spans(row.text)) for row in head]
            if _are_documents(counts, misfits=sum(count > 1 for count in counts)):
                return self._read_document_rows(rows)
            if self.warns:
                rows = self._warn_of_long_rows(rows)
        return self._read_sentence_rows(rows)

    def _read_document_rows(self, rows: Iterable[Record]) -> Iterator[Record]:
        for row in rows:
            if not row.text.strip():
                self._warn(f"The document {row.id} is blank, and gets no record.")
            yield from self._split(self.rows.as_document(row), row.text.split("\n"))

    def _read_sentence_rows(self, rows: Iterable[Record]) -> Iterator[Record]:
        for document, sentences in groupby(rows, lambda row: row.document):
            if document is None or not self.quotations:
                yield from sentences
            else:
                yield from mark_quotations((sentence, Gap.LINE) for sentence in sentences)

    def _warn_of_long_rows(self, rows: Iterable[Record]) -> Iterator[Record]:
        for row in rows:
            if len(sentence_spans(row.text)) > 1:
                self._warn(
                    f"The text of {row.id} seems to hold several sentences, but is labelled as "
                    "one, like the other rows. Add `--as documents` to split every text."
                )
            yield row

    # Plain text

    def _is_one_document(self, head: Sequence[tuple[int, str]]) -> bool:
        crowded, continuing = misfit_lines(head)
        counts = [crowded.get(number, 1) for number, line in head if line.strip()]
        if not _are_documents(counts, misfits=len(crowded.keys() | continuing)):
            return False
        if continuing:
            self._warn(
                "This line seems to continue the one above, so the file is read as a document "
                "and such lines are joined. Add `--as sentences` if each line is a sentence, or "
                "`--as documents` to confirm.",
                f", line {min(continuing)}",
            )
        return True

    def _read_sentence_lines(self, head: Lines, lines: Lines) -> Iterator[Record]:
        texts = [line.strip() for _, line in head]
        self.is_list = "\n\n" not in "\n".join(texts).strip()
        if self.kind == "auto" and self.warns:
            lines = self._warn_of_misfit_lines(iter(lines))
        is_shuffled = self.quotations and not marks_pair_up(texts)
        if is_shuffled:
            self._warn(
                "Many quotation marks have no partner, as in a shuffled list, so each line is "
                "labelled by itself. Add `--as documents` if the lines are running text."
            )
        document, quotations = Record(self.file.name, ""), self.quotations and not is_shuffled
        return document_records(document, sentence_per_line(lines), quotations, ids_by_line=True)

    def _warn_of_misfit_lines(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        while part := _take_head(lines, _line_length):
            crowded, continuing = misfit_lines(part)
            for number in sorted(crowded.keys() | continuing):
                doubt = "hold several sentences" if number in crowded else "continue the one above"
                self._warn(
                    f"This line seems to {doubt}, but is labelled as one sentence, like the other "
                    "lines. Add `--as documents` to find the sentences regardless of the lines.",
                    f", line {number}",
                )
            yield from part


def _are_documents(sentence_counts: Sequence[int], misfits: int) -> bool:
    """Return whether lines or rows must be split. `misfits` of them are not one whole sentence."""
    has_paragraph = any(count >= _SENTENCES_IN_PARAGRAPH for count in sentence_counts)
    return has_paragraph or misfits > _MOST_MISFITS * len(sentence_counts)


def _take_head(items: Iterator[_Item], length_of: Callable[[_Item], int]) -> list[_Item]:
    """Take as many lines or rows from `items` as make up the head of a file."""
    head, characters = [], 0
    for item in islice(items, _HEAD_LINES):
        head.append(item)
        characters += length_of(item)
        if characters > _HEAD_CHARACTERS:
            break
    return head


def _line_length(numbered_line: tuple[int, str]) -> int:
    _, line = numbered_line
    return len(line)
