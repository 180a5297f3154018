"""Files, folders and standard input as one stream of sentences."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fact_eval import (
    STANDARD_STREAM,
    FactError,
    Lines,
    Record,
    fold_keys,
    gold_records,
    name_of,
    numbered_record,
    open_input,
    parse_objects,
)
from fact_train.documents.kinds import Kind, Layout, doubts, layout_of, take_head
from fact_train.documents.quotations import Gap, is_running_text, mark_quotations
from fact_train.documents.splitting import Sentence, split_document

logger = logging.getLogger(__name__)

TEXT_SUFFIXES = (".txt", ".text", ".md")
START, END = "document_start", "document_end"


@dataclass(frozen=True)
class Input:
    """A file, or `-`. Its `name` is the document's name in the records of a text file."""

    path: str
    name: str
    kind: Kind = "auto"

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once."""
        return self.path == STANDARD_STREAM or not os.path.isfile(self.path)


def find_inputs(paths: Sequence[str | Path], kind: Kind = "auto") -> list[Input]:
    """The files that `paths` name, in order. A folder's text files are documents."""
    found: dict[str, Kind] = {}
    for path in map(str, paths):
        is_folder = path != STANDARD_STREAM and os.path.isdir(path)
        if path != STANDARD_STREAM and not os.path.exists(path):
            raise FactError(
                f"{path}: no such file or folder. Give a path, or - for standard input."
            )
        for file in _text_files(Path(path)) if is_folder else [path]:
            if file in found:
                raise FactError(f"{name_of(file)} is given twice. Give it once.")
            found[file] = "documents" if is_folder and kind == "auto" else kind
    folders = [os.path.abspath(p if os.path.isdir(p) else os.path.dirname(p)) for p in paths]
    root = os.path.commonpath(folders) if folders else ""
    return [Input(path, _name(path, root), its_kind) for path, its_kind in found.items()]


def _name(path: str, root: str) -> str:
    return "stdin" if path == STANDARD_STREAM else Path(os.path.relpath(path, root)).as_posix()


def _text_files(folder: Path) -> list[str]:
    visible = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    others = [path for path in visible if path.suffix.lower() not in TEXT_SUFFIXES]
    if len(others) == len(visible):
        raise FactError(f"{folder} has no {', '.join(TEXT_SUFFIXES)} file. Name the files to read.")
    if others:
        logger.warning(
            "%s: skipped %d files that are not text, such as %s", folder, len(others), others[0]
        )
    return [str(path) for path in visible if path.suffix.lower() in TEXT_SUFFIXES]


def read_input(
    source: Input, *, quotations: bool = True, spacy_model: str | None = None, warn: bool = True
) -> Iterator[Record]:
    """One record for each sentence of `source`, with its gold attitudes if it has any."""
    file = open_input(source.path)
    head, rest = take_head(iter(file.lines))
    layout = layout_of(file, head, source.kind)
    lines: Lines = chain(head, rest)
    if warn and not any(line.strip() for _, line in head):
        logger.warning("%s holds no text.", file.name)
    if warn and source.kind == "auto" and layout is Layout.LINES:
        lines = _with_doubts(lines, source.path)
    if layout is Layout.LINES:
        is_running = quotations and is_running_text(line.strip() for _, line in head)
        return _document(Record(source.name, ""), _line_sentences(lines), is_running, by_line=True)
    if layout is Layout.TEXT:
        sentences = split_document((line for _, line in lines), spacy_model)
        return _document(Record(source.name, ""), sentences, quotations)
    if layout is Layout.CORPUS:
        return iter(gold_records(dataclasses.replace(file, lines=lines)))
    records = parse_objects(lines, source.path, _record)
    if layout is Layout.DOCUMENTS:
        return chain.from_iterable(
            _document(whole, split_document(whole.text.split("\n"), spacy_model), quotations)
            for whole in (_naming_blanks(records, file.name) if warn else records)
        )
    return _by_document(records) if layout is Layout.SENTENCES and quotations else records


def _record(fields: dict[str, Any], number: int) -> Record:
    """A text without gold may be of any length: it is a document, or is refused by itself."""
    fields = fold_keys(fields, frozenset({"text", "attitudes"}))
    if "attitudes" in fields or not isinstance(fields.get("text"), str):
        return numbered_record(fields, number)
    return replace(numbered_record(fields | {"text": ""}, number), text=fields["text"])


def _with_doubts(lines: Lines, path: str) -> Iterator[tuple[int, str]]:
    above = ""
    for number, line in lines:
        if doubt := doubts(above, line):
            logger.warning(
                "%s, line %d: %s, but is read as one sentence, like the other lines. "
                "`--as documents` splits the text afresh.",
                *(name_of(path), number, doubt),
            )
        above = line
        yield number, line


def _naming_blanks(documents: Iterable[Record], name: str) -> Iterator[Record]:
    for document in documents:
        if not document.text.strip():
            logger.warning("%s: document %s is blank, and gets no record.", name, document.id)
        yield document


def _line_sentences(lines: Lines) -> Iterator[Sentence]:
    start = 0
    for number, line in lines:
        if text := line.strip():
            yield Sentence(text, start + len(line) - len(line.lstrip()), number)
        start += len(line) + 1


def _by_document(records: Iterable[Record]) -> Iterator[Record]:
    for document, run in groupby(records, lambda record: record.document):
        sentences = ((record, Gap.LINE) for record in run)
        yield from _marked(sentences, quotations=document is not None)


def _document(
    whole: Record, sentences: Iterable[Sentence], quotations: bool, by_line: bool = False
) -> Iterator[Record]:
    return _marked(sentence_records(whole, sentences, by_line), quotations)


def _marked(sentences: Iterable[tuple[Record, Gap]], quotations: bool) -> Iterator[Record]:
    return mark_quotations(sentences) if quotations else (record for record, _ in sentences)


def sentence_records(
    whole: Record, sentences: Iterable[Sentence], by_line: bool = False
) -> Iterator[tuple[Record, Gap]]:
    """The records of the document `whole`, each with the gap above it."""
    last_line = 0
    for number, (text, start, line) in enumerate(sentences, 1):
        extra = whole.extra | {START: start, END: start + len(text)}
        name = f"{whole.id}:{line if by_line else number}"
        gap = Gap(min(line - last_line, Gap.PARAGRAPH))
        yield Record(name, text, document=whole.id, extra=extra), gap
        last_line = line + text.count("\n")
