"""The corpus readers, and what they share: finding files, and building a document's sentences.

A reader takes a path and `ReadOptions`, and returns a `Corpus`. To add a format, write a function
that reads one file, pass it to `read_files`, and list the reader in `importing.IMPORT_FORMATS`.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from fact_eval import (
    COMPRESSED_SUFFIXES,
    Attitude,
    FactError,
    Mention,
    Record,
    Span,
    listing,
    mention_at,
    position,
)
from factbank_db.corpus import Corpus, Entry, Note, with_id_prefix, with_unique_ids
from factbank_db.sentences import sentence_spans, trimmed
from factbank_db.stated_splits import FileNames, ReadOptions, in_order_of_splits, with_stated_splits

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
MAX_DOCUMENT_BYTES = 64 * 2**20
SOURCE_ELSEWHERE = "source with no words in the event's sentence: read as DUMMY"

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
_DOCUMENTATION_STEMS = ("readme", "license", "licence", "copying", "citation")
_OTHER_SUFFIXES = (".md", ".pdf", ".dtd", ".db", ".db-journal")


def read_files(
    corpus_format: str,
    path: Path,
    options: ReadOptions,
    suffixes: Sequence[str],
    read_file: Callable[[Path, list[Note]], list[Entry]],
    file_names: FileNames = FileNames.SPLITS,
) -> Corpus:
    """Return the corpus in one file or in all the files below a folder, with its stated split.

    `read_file` returns the entries of one file, and adds what is odd in it to the notes.
    """
    notes: list[Note] = []
    paths = files_at(path, suffixes, options, notes)
    if file_names is FileNames.SPLITS:
        paths = in_order_of_splits(paths)
    files = {file: read_file(file, notes) for file in paths}
    return Corpus(corpus_format, joined_entries(path, files, options, file_names), notes)


def files_at(
    path: Path, suffixes: Sequence[str], options: ReadOptions, notes: list[Note]
) -> list[Path]:
    """Return `path` if it is a file, or else the corpus files at any depth below it.

    Documentation and the files that the user skips are left out with a note. Raise FactError for
    any other file without one of `suffixes`, so that no part of a corpus is lost silently.
    """
    if not path.is_dir():
        return [path]
    files = []
    for file in _files_below(path, set()):
        if is_skipped(file, path, options.skip):
            notes.append(Note("file that --skip names: not read", str(file)))
        elif holds_no_sentences(file):
            notes.append(Note("file of documentation, or a store: not read", str(file)))
        else:
            files.append(file)
    kinds = listing(suffixes, "or")
    if unreadable := [file for file in files if file.suffix.lower() not in suffixes]:
        first, *others = unreadable
        problem = f"This file cannot be read, because this format is in {kinds} files"
        if others:
            problem += f", and the same holds for {len(others):,} more, such as {others[0]}"
        advice = "Unpack it" if first.suffix.lower() in COMPRESSED_SUFFIXES else "Check the format"
        raise FactError(
            f"{first}: {problem}. {advice}, or leave it out with --skip NAME, where NAME is a "
            "file, a folder or a pattern such as '*.log'."
        )
    if not files:
        raise FactError(
            f"{path}: This folder holds no {kinds} file. Check the path and the format."
        )
    return files


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the visible files at any depth. Links are followed, but no folder is read twice."""
    visited.add(folder.resolve())
    for child in visible_children(folder):
        if not child.is_dir():
            yield child
        elif child.resolve() not in visited:
            yield from _files_below(child, visited)


def visible_children(folder: Path) -> list[Path]:
    """Return what a folder holds, by name, without hidden files and the operating system's own."""
    children = [child for child in sorted(folder.iterdir()) if not child.name.startswith(".")]
    return [child for child in children if child.name.lower() not in _SYSTEM_NAMES]


def holds_no_sentences(file: Path) -> bool:
    """Return whether `file` is plainly no part of a corpus, as a README or a store is."""
    return file.stem.lower() in _DOCUMENTATION_STEMS or file.suffix.lower() in _OTHER_SUFFIXES


def is_skipped(file: Path, root: Path, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches the name or path of the file or of one of its folders."""
    relative = file.relative_to(root)
    names = list(relative.parts)
    for path in (relative, *relative.parents[:-1]):
        names += [str(path), str(root / path)]
    return any(fnmatch(name, str(Path(pattern))) for name in names for pattern in patterns)


def joined_entries(
    root: Path, files: dict[Path, list[Entry]], options: ReadOptions, file_names: FileNames
) -> list[Entry]:
    """Return the entries of all files in one list, each with its stated split.

    An id that is only a number gets its split before it, or its file's name if other files have
    the same split. Ids that repeat from one split to the next get their split too.
    """
    files = with_stated_splits(root, files, options, file_names)
    files_with_split = Counter(
        split for entries in files.values() for split in {entry.split for entry in entries}
    )
    joined = []
    for file, entries in files.items():
        name = document_name(file, root)
        for entry in entries:
            needs_name = entry.record.id.isdecimal() and files_with_split[entry.split] > 1
            joined.append(with_id_prefix(entry, name) if needs_name else entry)
    return with_unique_ids(joined)


def document_name(file: Path, root: Path) -> str:
    """Return the name of the document in `file`: its path below `root`, without the suffix."""
    return file.stem if file == root else file.relative_to(root).with_suffix("").as_posix()


# Reading a whole document


def _read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FactError(
            f"{path}: This file is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB. "
            "Put each document in a file of its own."
        )
    return path.read_bytes()


def text_as_saved(path: Path) -> str:
    """Return a file's text with its own line endings and its byte order mark, if it has one."""
    try:
        return _read_bytes(path).decode("utf-8")
    except UnicodeDecodeError:
        raise FactError(f"{path}: This file is not UTF-8 text. Save it as UTF-8.") from None


def read_xml(path: Path) -> Element:
    """Return the root of an XML file. No entity is expanded, and no other file is read."""
    try:
        root: Element = fromstring(_read_bytes(path))
    except DefusedXmlException:
        raise FactError(
            f"{path}: This file declares XML entities, which are not read. Remove its DOCTYPE."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise FactError(
            f"{path}: This file is not well-formed XML ({error}). Correct it at that place."
        ) from None
    return root


def sentences_around(text: str, marked: Iterable[Span]) -> list[Span]:
    """Return the sentences of `text`. Two are joined if one of the `marked` spans lies in both."""
    ordered = sorted(marked)
    # Item N is the furthest end among the first N spans.
    furthest_ends = [0, *accumulate((end for _, end in ordered), max)]
    sentences: list[Span] = []
    for start, end in sentence_spans(text):
        spans_before = bisect_left(ordered, (start, 0))
        if sentences and furthest_ends[spans_before] > start:
            start, _ = sentences.pop()
        sentences.append((start, end))
    return sentences


def mention_of_words(words: Sequence[str], start: int, end: int) -> Mention | None:
    """Return the mention of `words[start:end]` in `" ".join(words)`, or None if there is none."""
    if not 0 <= start < end <= len(words):
        return None
    text = " ".join(words[start:end])
    offset = sum(map(len, words[:start])) + start
    return Mention(text, offset, offset + len(text))


class NoAttitude(Exception):
    """The reason why an annotated event gives no attitude."""


class DocumentSentences:
    """Collects the attitudes of one document's sentences, which are counted from 0."""

    def __init__(self, name: str, texts: Iterable[str], notes: list[Note]) -> None:
        self.name = name
        self.texts = list(texts)
        self.notes = notes
        self.attitudes: list[dict[tuple[Mention, ...], Attitude]] = [{} for _ in self.texts]
        #: The sentences in which some event is left without a label.
        self.incomplete: set[int] = set()

    def add(self, sentence: int, attitude: Attitude, place: str) -> None:
        """Add an attitude, unless the sentence has one with the same sources and target."""
        mentions = (*attitude.source, attitude.target)
        if self.attitudes[sentence].setdefault(mentions, attitude) is not attitude:
            kind = "second label from one source for one event: first kept"
            self.notes.append(Note(kind, place, attitude.target.text))

    def skip(self, sentence: int, reason: str, place: str, detail: str) -> None:
        """Note why an event of the sentence has no attitude."""
        self.notes.append(Note(f"{reason}: skipped", place, detail))
        self.incomplete.add(sentence)

    def entries(self, projection: str) -> list[Entry]:
        """Return an entry for each sentence. It is exhaustive if the author labels every event."""
        entries = []
        for index, text in enumerate(self.texts):
            attitudes = sorted(self.attitudes[index].values(), key=_reading_order)
            targets = {attitude.target for attitude in attitudes}
            of_author = {attitude.target for attitude in attitudes if not attitude.source}
            exhaustive = index not in self.incomplete and targets == of_author
            record_id = f"{self.name}:{index + 1}"
            record = Record(record_id, text, tuple(attitudes), self.name, projection, exhaustive)
            entries.append(Entry(record))
        return entries


def _reading_order(attitude: Attitude) -> list[tuple[float, float]]:
    return [position(mention) for mention in (attitude.target, *attitude.source)]


class MarkedBelief(NamedTuple):
    """The author's label for a stretch of a document, as LU and LDCCB mark it."""

    start: int
    end: int
    label: str
    #: The file and the annotation that give the label, for use in notes.
    place: str
    future: bool = False


def belief_entries(
    document: str,
    text: str,
    sentences: Sequence[Span],
    beliefs: Iterable[MarkedBelief],
    notes: list[Note],
) -> list[Entry]:
    """Return an entry for each of the spans in `sentences`, with the beliefs that lie in it."""
    starts = [start for start, _ in sentences]
    ends = [end for _, end in sentences]
    beliefs_of_sentence: list[dict[Span, MarkedBelief]] = [{} for _ in sentences]
    for belief in sorted(beliefs, key=lambda belief: (belief.start, belief.end)):
        start, end = trimmed(text, belief.start, belief.end)
        index = bisect_right(starts, start) - 1
        if index < 0 or not start < end <= ends[index]:
            kind = "annotation that is not within one sentence: skipped"
            notes.append(Note(kind, belief.place, repr(text[start:end][:80])))
            continue
        span_in_sentence = (start - starts[index], end - starts[index])
        first = beliefs_of_sentence[index].setdefault(span_in_sentence, belief)
        if first.label != belief.label:
            kind = "one target with two labels: first kept"
            notes.append(Note(kind, belief.place, f"{first.label} and {belief.label}"))
    entries = []
    for index, placed in enumerate(beliefs_of_sentence):
        line = re.sub(r"[\r\n]", " ", text[starts[index] : ends[index]])
        labels = tuple(Attitude((), mention_at(line, *span), placed[span].label) for span in placed)
        future = [list(span) for span, belief in placed.items() if belief.future]
        extra = {"future_targets": future} if future else {}
        record = Record(f"{document}:{index + 1}", line, labels, document, "author", extra=extra)
        entries.append(Entry(record))
    return entries
