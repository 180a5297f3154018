"""LDCCB: forum posts in which the author's committed beliefs are marked.

The Linguistic Data Consortium licenses it as LDC2019T16. Each document is a source text and an XML
file of annotations, and the folders `annotation/train` and `annotation/test` state the split. This
reader follows what public readers of the corpus do, and has not been run on the real files.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fact_eval import FactError, occurrences
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import (
    MarkedBelief,
    belief_entries,
    document_name,
    files_at,
    joined_entries,
    read_xml,
    sentences_around,
    text_as_saved,
    visible_children,
)
from factbank_db.stated_splits import FileNames, ReadOptions

_LABELS = ("CB", "NCB", "ROB", "NA")
_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>")
#: How many characters from its stated offset an annotation's words are still looked for.
_SEARCH_DISTANCE = 100


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one .xml file beside its .txt file, or a folder that holds such pairs at any depth."""
    notes: list[Note] = []
    if path.is_dir():
        files = files_at(path, (".xml", ".txt"), options, notes)
        xml_files = [file for file in files if file.suffix.lower() == ".xml"]
    else:
        files = visible_children(path.parent)
        xml_files = [path]
    text_files = [file for file in files if file.suffix.lower() == ".txt"]
    source_of = _pair_with_sources(xml_files, text_files)
    unused = sorted(set(text_files) - set(source_of.values()))
    if unused and path.is_dir():
        raise FactError(
            f"{unused[0]}: No .xml file annotates this text. Add its annotations, or leave it out "
            "with --skip NAME, where NAME is a file, a folder or a pattern."
        )
    documents = {
        file: _read_document(document_name(file, path), file, source, notes)
        for file, source in source_of.items()
    }
    return Corpus("ldccb", joined_entries(path, documents, options, FileNames.DOCUMENTS), notes)


def _pair_with_sources(xml_files: list[Path], text_files: list[Path]) -> dict[Path, Path]:
    """Return the source text of each XML file, such as `post.cmp.txt` for `post.cb.xml`."""
    by_base_name = defaultdict(list)
    for file in text_files:
        by_base_name[file.name.partition(".")[0]].append(file)
    source_of = {}
    for file in xml_files:
        base_name = file.name.partition(".")[0]
        sources = by_base_name[base_name]
        # Among several, prefer the same whole name, then the same folder, then its name.
        stem = file.stem.removesuffix(".txt")
        sources = [source for source in sources if source.stem == stem] or sources
        sources = [source for source in sources if source.parent == file.parent] or sources
        sources = [each for each in sources if each.parent.name == file.parent.name] or sources
        if len(sources) != 1:
            raise FactError(
                f"{file}: This file has {len(sources) or 'no'} source texts. Put one "
                f"{base_name}.txt beside it, or name a folder that holds both."
            )
        source_of[file] = sources[0]
    return source_of


def _read_document(name: str, xml_file: Path, source: Path, notes: list[Note]) -> list[Entry]:
    words_of = _annotations(xml_file, notes)

    def right_offsets(text: str) -> int:
        return sum(text.startswith(words, belief.start) for belief, words in words_of.items())

    # The line endings may have been converted since the offsets were counted.
    as_saved = text_as_saved(source).removeprefix("\ufeff")
    text = max(as_saved, as_saved.replace("\r\n", "\n"), key=right_offsets)
    beliefs = list(_placed_beliefs(words_of, text, notes))
    without_markup = _MARKUP.sub(lambda tag: "\n" * len(tag[0]), text)
    sentences = sentences_around(without_markup, [(each.start, each.end) for each in beliefs])
    return belief_entries(name, text, sentences, beliefs, notes)


def _annotations(file: Path, notes: list[Note]) -> dict[MarkedBelief, str]:
    """Return each belief as the XML states it, with the words that should stand at its offsets."""
    words_of = {}
    for number, element in enumerate(read_xml(file).iter("annotation"), 1):
        place = f"{file}, annotation {number}"
        offset = element.get("offset", "").strip()
        words = element.findtext("annotation_text", "").strip()
        label = element.findtext("belief_type", "").strip().upper()
        if label in _LABELS and words and re.fullmatch("[0-9]{1,9}", offset):
            words_of[MarkedBelief(int(offset), int(offset) + len(words), label, place)] = words
        else:
            kind = "annotation without an offset, a text or a known type: skipped"
            notes.append(Note(kind, place, f"{offset} {words!r} {label}"))
    return words_of


def _placed_beliefs(
    words_of: dict[MarkedBelief, str], text: str, notes: list[Note]
) -> Iterator[MarkedBelief]:
    """Yield each belief at its offset, or else at the nearest place that has its words."""
    problem = "annotation's text is not at its offset"
    for belief, words in words_of.items():
        if text.startswith(words, belief.start):
            yield belief
            continue
        left = max(0, belief.start - _SEARCH_DISTANCE)
        surroundings = text[left : belief.end + _SEARCH_DISTANCE]
        starts = [left + start for start, _ in occurrences(words, surroundings)]
        if not starts:
            notes.append(Note(f"{problem}: skipped", belief.place, words))
            continue
        notes.append(Note(f"{problem}: moved to the nearest equal words", belief.place, words))
        nearest = min(starts, key=lambda start: abs(start - belief.start))
        yield belief._replace(start=nearest, end=nearest + len(words))
