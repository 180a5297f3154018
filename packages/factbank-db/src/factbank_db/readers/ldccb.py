"""LDC's committed belief annotation: source text beside XML. Not checked on real files."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from xml.etree.ElementTree import Element

from fact_eval import FactError, Span, occurrences
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import document_name, files_at, visible_files
from factbank_db.readers.beliefs import Belief, belief_entries, check_size, read_xml

_LABELS = ("CB", "NCB", "ROB", "NA")
_MOST_DRIFT = 100
_ABBREVIATION = "".join(
    rf"(?<!\b{word}\.)" for word in ("[A-Za-z]", "Mr", "Mrs", "Ms", "Dr", "St", "Sen", "Gov", "vs")
)
# The corpus marks no sentences. They end at markup, at a blank line, at a line break unless a
# small letter follows, and at a stop unless a small letter follows or it ends an abbreviation.
_BREAK = re.compile(
    r"</?[A-Za-z][^<>]*>|\n(?![ \t]*+[a-z])"
    rf"""|(?:(?<=[.!?]){_ABBREVIATION}|(?<=[.!?]["'”’)]))[ \t]++(?![a-z])"""
)


def read(path: Path) -> Corpus:
    """One .xml file beside its .txt file, or a folder that holds such pairs at any depth."""
    sources = defaultdict(list)
    for file in visible_files(path if path.is_dir() else path.parent, (".txt",), path.is_dir()):
        sources[file.stem].append(file)
        sources[file.name.split(".")[0] + ".*"].append(file)
    entries: list[Entry] = []
    notes: list[Note] = []
    for file in files_at(path, (".xml",), recursive=True):
        marked = list(_beliefs(read_xml(file), file, notes))
        text = _source_text(_source_of(file, sources), marked)
        beliefs = list(_checked(marked, text, notes))
        document = document_name(file, path)
        entries += belief_entries(document, text, _breaks(text, beliefs), beliefs, notes)
    return Corpus("ldccb", entries, notes)


def _source_of(file: Path, sources: dict[str, list[Path]]) -> Path:
    name = file.name.split(".")[0]
    found = sources.get(file.stem.removesuffix(".txt")) or sources.get(name + ".*", [])
    found = [source for source in found if source.parent == file.parent] or found
    if len(found) != 1:
        raise FactError(
            f"{file} has {len(found) or 'no'} source texts; put one {name}.txt beside it, "
            "or name a folder that holds both"
        )
    return found[0]


def _beliefs(root: Element, file: Path, notes: list[Note]) -> Iterator[tuple[Belief, str]]:
    for number, annotation in enumerate(root.iter("annotation"), 1):
        place, offset = f"{file}, annotation {number}", annotation.get("offset", "").strip()
        words = annotation.findtext("annotation_text", "").strip()
        label = annotation.findtext("belief_type", "").strip().upper()
        if label in _LABELS and words and re.fullmatch("[0-9]{1,9}", offset):
            yield Belief(int(offset), int(offset) + len(words), label, place), words
        else:
            kind = "annotation without an offset, a text or a known type: skipped"
            notes.append(Note(kind, place, f"{offset} {words!r} {label}"))


def _source_text(file: Path, marked: Sequence[tuple[Belief, str]]) -> str:
    """Offsets count raw characters, so undo CRLF only if they show that it was added later."""
    check_size(file)
    try:
        raw = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FactError(f"{file} is not UTF-8; save it as UTF-8") from None
    return max(
        (raw, raw.replace("\r\n", "\n")),
        key=lambda text: sum(text.startswith(words, belief.start) for belief, words in marked),
    )


def _checked(
    marked: Sequence[tuple[Belief, str]], text: str, notes: list[Note]
) -> Iterator[Belief]:
    for belief, words in marked:
        if text.startswith(words, belief.start):
            yield belief
            continue
        left = max(0, belief.start - _MOST_DRIFT)
        near = [left + s for s, _ in occurrences(words, text[left : belief.end + _MOST_DRIFT])]
        outcome = "moved to the nearest equal words" if near else "skipped"
        notes.append(
            Note(f"annotation's text is not at its offset: {outcome}", belief.place, words)
        )
        if near:
            start = min(near, key=lambda start: abs(start - belief.start))
            yield belief._replace(start=start, end=start + len(words))


def _breaks(text: str, beliefs: Sequence[Belief]) -> Iterator[Span]:
    """Sentence breaks, but none that would cut through an annotation."""
    ordered = sorted(belief[:2] for belief in beliefs)
    starts, reach = [start for start, _ in ordered], [0, *accumulate((e for _, e in ordered), max)]
    for match in _BREAK.finditer(text):
        if reach[bisect_left(starts, match.end())] <= match.start():
            yield match.span()
