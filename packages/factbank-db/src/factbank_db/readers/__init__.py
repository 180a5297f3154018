"""The corpus readers, and how they find their files.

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

from fact_eval import Attitude, FactError, Mention, Record, Span, listing, mention_at, position
from factbank_db.corpus import Corpus, Entry, Note, with_id_prefix, with_unique_ids
from factbank_db.sentences import sentence_spans
from factbank_db.stated_splits import FileNames, ReadOptions, in_order_of_splits, with_stated_splits

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz")

#: A function that returns the entries of one file, and adds what is odd in it to the notes.
FileReader = Callable[[Path, list[Note]], list[Entry]]

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")
_DOCUMENTATION_STEMS = ("readme", "license", "licence", "copying", "citation")
_SUFFIXES_WITHOUT_SENTENCES = (".md", ".pdf", ".dtd", ".db", ".db-journal")


def read_files(
    corpus_format: str,
    path: Path,
    options: ReadOptions,
    suffixes: Sequence[str],
    read_file: FileReader,
    file_names: FileNames,
) -> Corpus:
    """Return the corpus in one file or in all the files below a folder, with its stated split."""
    notes: list[Note] = []
    paths = files_at(path, suffixes, options, notes)
    if file_names is FileNames.SPLITS:
        paths = in_order_of_splits(paths)
    files = {file: read_file(file, notes) for file in paths}
    files = with_stated_splits(path, files, options, file_names)
    return Corpus(corpus_format, joined_entries(path, files), notes)


def files_at(
    path: Path, suffixes: Sequence[str], options: ReadOptions, notes: list[Note]
) -> list[Path]:
    """Return `path` if it is a file, or else the corpus files at any depth below it.

    Documentation and the files that the user skips are left out with a note. Raise FactError for
    any other file without one of `suffixes`, so that no part of a corpus is lost silently.
    """
    if not path.is_dir():
        return [path]
    files, unreadable = [], []
    for file in _files_below(path, set()):
        if is_skipped(file, path, options.skip):
            notes.append(Note("file that --skip names: not read", str(file)))
        elif holds_no_sentences(file):
            notes.append(Note("file of documentation, or a store: not read", str(file)))
        elif file.suffix.lower() in suffixes:
            files.append(file)
        else:
            unreadable.append(file)
    if unreadable:
        raise _unreadable_files(unreadable, suffixes)
    if not files:
        raise FactError(
            f"{path}: This folder holds no {listing(suffixes, 'or')} file. "
            "Check the path and the format."
        )
    return files


def visible_children(folder: Path) -> list[Path]:
    """Return what a folder holds, by name, without hidden files and the operating system's own."""
    return [
        child
        for child in sorted(folder.iterdir())
        if not child.name.startswith(".") and child.name.lower() not in _SYSTEM_NAMES
    ]


def holds_no_sentences(file: Path) -> bool:
    """Return whether `file` is plainly no part of a corpus, as a README or a store is."""
    if file.stem.lower() in _DOCUMENTATION_STEMS:
        return True
    return file.suffix.lower() in _SUFFIXES_WITHOUT_SENTENCES


def joined_entries(root: Path, files: dict[Path, list[Entry]]) -> list[Entry]:
    """Return the entries of all files in one list.

    An id that is only a number gets its split before it, or its file's name if other files have
    the same split. Ids that repeat from one split to the next get their split too.
    """
    files_with_split = Counter(
        split for entries in files.values() for split in {entry.split for entry in entries}
    )
    joined = []
    for file, entries in files.items():
        name = document_name(file, root)
        for entry in entries:
            if entry.record.id.isdecimal() and files_with_split[entry.split] > 1:
                joined.append(with_id_prefix(entry, name))
            else:
                joined.append(entry)
    return with_unique_ids(joined)


def document_name(file: Path, root: Path) -> str:
    """Return the name of the document in `file`: its path below `root`, without the suffix."""
    if file == root:
        return file.stem
    return file.relative_to(root).with_suffix("").as_posix()


def word_starts(words: Sequence[str]) -> list[int]:
    """Return where each word starts in `" ".join(words)`, and where one more word would start."""
    return [0, *accumulate(len(word) + 1 for word in words)]


def _files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the visible files at any depth. Links are followed, but no folder is read twice."""
    visited.add(folder.resolve())
    for child in visible_children(folder):
        if not child.is_dir():
            yield child
        elif child.resolve() not in visited:
            yield from _files_below(child, visited)


def is_skipped(file: Path, root: Path, patterns: Sequence[str]) -> bool:
    """Return whether a pattern matches the name or path of the file or of one of its folders."""
    relative = file.relative_to(root)
    names = list(relative.parts)
    for path in (relative, *relative.parents[:-1]):
        names += [str(path), str(root / path)]
    return any(fnmatch(name, str(Path(pattern))) for name in names for pattern in patterns)


def _unreadable_files(files: list[Path], suffixes: Sequence[str]) -> FactError:
    first = files[0]
    problem = f"This file cannot be read, because this format is in {listing(suffixes, 'or')} files"
    if len(files) > 1:
        problem += f", and the same holds for {len(files) - 1:,} more, such as {files[1]}"
    advice = "Unpack it" if first.suffix.lower() in COMPRESSED_SUFFIXES else "Check the format"
    return FactError(
        f"{first}: {problem}. {advice}, or leave it out with --skip NAME, where NAME is a file, "
        "a folder or a pattern such as '*.log'."
    )


MAX_DOCUMENT_BYTES = 64 * 2**20
SOURCE_ELSEWHERE = "source with no words in the event's sentence: read as DUMMY"


def check_size(path: Path) -> None:
    """Raise FactError if a document is too large to be read whole."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise FactError(
            f"{path}: This file is over the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB. "
            "Put each document in a file of its own."
        )


def text_as_saved(path: Path) -> str:
    """Return a file's text with its own line endings and its byte order mark, if it has one."""
    check_size(path)
    try:
        return path.read_bytes().decode("utf-8")
    except UnicodeDecodeError:
        raise FactError(f"{path}: This file is not UTF-8 text. Save it as UTF-8.") from None


def trimmed(text: str, start: int, end: int) -> Span:
    """Return the span without the white space at its ends."""
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def sentences_around(text: str, marked: Iterable[Span]) -> list[Span]:
    """Return the sentences of `text`. Two are joined if one of the `marked` spans lies in both."""
    ordered = sorted(marked)
    marked_starts = [start for start, _ in ordered]
    # Item N is the furthest end among the first N spans.
    furthest_ends = [0, *accumulate((end for _, end in ordered), max)]
    sentences: list[Span] = []
    for start, end in sentence_spans(text):
        is_crossed = furthest_ends[bisect_left(marked_starts, start)] > start
        if sentences and is_crossed:
            previous_start, _ = sentences.pop()
            sentences.append((previous_start, end))
        else:
            sentences.append((start, end))
    return sentences


def mention_of_words(words: Sequence[str], start: int, end: int) -> Mention | None:
    """Return the mention of `words[start:end]` in `" ".join(words)`, or None if there is none."""
    if not 0 <= start < end <= len(words) or not "".join(words[start:end]).strip():
        return None
    starts = word_starts(words)
    return mention_at(" ".join(words), starts[start], starts[end] - 1)


class DocumentSentences:
    """Collects the attitudes of one document's sentences, which are counted from 0."""

    def __init__(self, name: str, texts: Sequence[str], notes: list[Note]) -> None:
        self.name = name
        self.texts = texts
        self.notes = notes
        self.attitudes: list[dict[tuple[Mention, ...], Attitude]] = [{} for _ in texts]
        #: The sentences in which some event is left without a label.
        self.incomplete: set[int] = set()

    def add(self, sentence: int, attitude: Attitude, place: str) -> None:
        """Add an attitude, unless the sentence has one with the same sources and target."""
        mentions = (*attitude.source, attitude.target)
        if mentions in self.attitudes[sentence]:
            kind = "second label from one source for one event: first kept"
            self.notes.append(Note(kind, place, attitude.target.text))
        else:
            self.attitudes[sentence][mentions] = attitude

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
    """A label on a stretch of a document."""

    start: int
    end: int
    label: str
    #: The file and the annotation that give the label, for use in notes.
    place: str
    future: bool = False


def read_xml(path: Path) -> Element:
    """Return the root of an XML file. No entity is expanded, and no other file is read."""
    check_size(path)
    try:
        root: Element = fromstring(path.read_bytes())
    except DefusedXmlException:
        raise FactError(
            f"{path}: This file declares XML entities, which are not read. Remove its DOCTYPE."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise FactError(
            f"{path}: This file is not well-formed XML ({error}). Correct it at that place."
        ) from None
    return root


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
    for index, (start, end) in enumerate(sentences):
        one_line = re.sub(r"[\r\n]", " ", text[start:end])
        entries.append(Entry(_record(document, index + 1, one_line, beliefs_of_sentence[index])))
    return entries


def _record(document: str, number: int, text: str, beliefs: dict[Span, MarkedBelief]) -> Record:
    attitudes = tuple(
        Attitude((), mention_at(text, *span), belief.label) for span, belief in beliefs.items()
    )
    future = [list(span) for span, belief in beliefs.items() if belief.future]
    extra = {"future_targets": future} if future else {}
    return Record(f"{document}:{number}", text, attitudes, document, "author", extra=extra)
