"""brat: a folder of your own texts, labelled in the annotation tool from brat.nlplab.org.

Each document is a text, NAME.txt, beside its annotations, NAME.ann. `standoff.py` parses the pair,
and `convention.py` finds its labels and sources. This module finds the pairs, and cuts each text
into sentences. docs/brat.md describes the convention. The reader has met only invented folders.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from fact_eval import (
    DUMMY,
    GEN,
    Attitude,
    FactError,
    Mention,
    five_label,
    listing,
    mention_at,
    score_of_label,
    shown,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import document_name, files_at, joined_entries
from factbank_db.readers.brat.convention import BratMeaning
from factbank_db.readers.brat.standoff import read_standoff
from factbank_db.readers.documents import SOURCE_ELSEWHERE, DocumentSentences, sentences_around
from factbank_db.stated_splits import FileNames, ReadOptions, with_stated_splits

_UNPLACED_SOURCE_OF_TYPE = {"gen": GEN, "dummy": DUMMY}
_SOURCE_TYPES = {"source", "author", *_UNPLACED_SOURCE_OF_TYPE}
_TYPES_SHOWN = 8


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one .ann file beside its .txt file, or a folder that holds such pairs at any depth."""
    notes: list[Note] = []
    meanings = {
        ann_file: BratMeaning(read_standoff(ann_file, text_file, notes), options.brat_names, notes)
        for ann_file, text_file in _pairs(path, options, notes).items()
    }
    usage = _Usage(path, list(meanings.values()))
    documents = {}
    for file, meaning in meanings.items():
        name = document_name(file, path) if path.is_dir() else file.stem
        documents[file] = _Document(name, meaning, notes).entries(file, usage)
    root = path if path.is_dir() else next(iter(documents))
    documents = with_stated_splits(root, documents, options, FileNames.DOCUMENTS)
    return Corpus("brat", joined_entries(root, documents), notes)


def _pairs(path: Path, options: ReadOptions, notes: list[Note]) -> dict[Path, Path]:
    """Return the text file of each .ann file. Raise FactError for a file without its partner."""
    if path.is_dir():
        files = files_at(path, (".ann", ".txt", ".conf"), options, notes)
    else:
        files = [path.with_suffix(".ann"), path.with_suffix(".txt")]
    by_suffix: dict[str, dict[Path, Path]] = {".ann": {}, ".txt": {}, ".conf": {}}
    for file in filter(Path.exists, files):
        by_suffix[file.suffix.lower()][file.with_suffix("")] = file
    for file in by_suffix[".conf"].values():
        notes.append(Note("brat's configuration: not read", str(file)))
    annotations, texts = by_suffix[".ann"], by_suffix[".txt"]
    alone = sorted(annotations.keys() ^ texts.keys())
    if alone:
        base = alone[0]
        present, missing = (".txt", ".ann") if base in texts else (".ann", ".txt")
        raise FactError(
            f"{by_suffix[present][base]}: This file has no {base.name}{missing} beside it. Add "
            f"that file, or leave the document out with --skip '{base.name}.*'."
        )
    if not annotations:
        raise FactError(f"{path}: There is no .ann file here. Check the path and the format.")
    return {file: texts[base] for base, file in annotations.items()}


class _Usage:
    """How the annotator uses types and sources in the whole folder."""

    def __init__(self, path: Path, meanings: Sequence[BratMeaning]) -> None:
        self.target_types: set[str] = set()
        self.source_types = set(_SOURCE_TYPES)
        self.has_labels_as_types = False
        self.projection = "author"
        for meaning in meanings:
            self.target_types.update(map(meaning.type_of, meaning.labels))
            self.source_types.update(map(meaning.type_of, meaning.source_of.values()))
            if any(map(meaning.has_label_as_type, meaning.labels)):
                self.has_labels_as_types = True
            if any(map(meaning.chain, meaning.labels)):
                self.projection = "chains"
        if not self.target_types:
            raise _no_labels(path, meanings)


def _no_labels(path: Path, meanings: Sequence[BratMeaning]) -> FactError:
    names: set[str] = set()
    for meaning in meanings:
        names.update(mark.type for mark in meaning.document.marks.values())
        names.update(attribute.name for attribute in meaning.document.attributes)
    if not names:
        return FactError(f"{path}: Nothing is annotated here yet. Label some events in brat.")
    return FactError(
        f"{path}: No annotation has a label. The types and attributes include "
        f"{listing(map(shown, sorted(names)[:_TYPES_SHOWN]))}. Name the attribute with the labels "
        "with --brat-name NAME=Factuality, or give a type's label, as in --brat-name TYPE=CT+."
    )


class _Document:
    """Turns the labelled annotations of one text into the attitudes of its sentences."""

    def __init__(self, name: str, meaning: BratMeaning, notes: list[Note]) -> None:
        self.meaning = meaning
        self.standoff = meaning.document
        self.notes = notes
        self.in_use = {*meaning.labels, *meaning.source_of.values()}
        text = self.standoff.text
        spans = sentences_around(text, map(self.standoff.span, self.in_use))
        self.starts = [start for start, _ in spans]
        texts = [re.sub(r"[\r\n]", " ", text[start:end]) for start, end in spans]
        self.sentences = DocumentSentences(name, texts, notes)

    def entries(self, file: Path, usage: _Usage) -> list[Entry]:
        """Return an entry for each sentence, or none if the text has no label at all."""
        for mark_id in self.standoff.marks:
            if mark_id in self.meaning.labels:
                self._add_attitude(mark_id)
        labelled_anchors = {self.standoff.marks[mark_id].anchor for mark_id in self.meaning.labels}
        for mark_id, mark in self.standoff.marks.items():
            if mark_id in self.in_use or mark_id in self.meaning.triggers:
                continue
            if mark.anchor not in labelled_anchors or mark_id in self.meaning.source_of:
                self._pass_over(mark_id, usage)
        if not self.meaning.labels:
            # brat makes an empty file for each text, so this does not show that nothing happens.
            self.notes.append(Note("text with no label: left out as not yet labelled", str(file)))
            return []
        return self.sentences.entries(usage.projection)

    def _add_attitude(self, mark_id: str) -> None:
        place = self.standoff.marks[mark_id].place
        sentence, target = self._sentence_of(mark_id), self._mention(mark_id)
        chain = tuple(
            self._source(source, sentence, place) for source in self.meaning.chain(mark_id)
        )
        label = self.meaning.labels[mark_id]
        if isinstance(label, str):
            attitude = Attitude(chain, target, five_label(label), score_of_label(label), label)
        else:
            attitude = Attitude(chain, target, score=label)
        earlier = self.sentences.attitudes[sentence].get((*chain, target))
        # Two sources from other sentences are both DUMMY here, and they may well disagree.
        if earlier and earlier.score != attitude.score and Mention(DUMMY) not in chain:
            holder = shown(chain[-1].text) if chain else "the author"
            raise FactError(
                f"{place}: {shown(target.text)} has two labels from {holder}. "
                "Keep one, or give each its own source."
            )
        self.sentences.add(sentence, attitude, place)

    def _source(self, mark_id: str, sentence: int, place: str) -> Mention:
        if unplaced := _UNPLACED_SOURCE_OF_TYPE.get(self.meaning.type_of(mark_id)):
            return Mention(unplaced)
        if self._sentence_of(mark_id) == sentence:
            return self._mention(mark_id)
        self.notes.append(Note(SOURCE_ELSEWHERE, place, self.standoff.words(mark_id)))
        return Mention(DUMMY)

    def _pass_over(self, mark_id: str, usage: _Usage) -> None:
        """Note an annotation that has no label and is no source. Its type may be a wrong label."""
        mark, mark_type = self.standoff.marks[mark_id], self.meaning.type_of(mark_id)
        detail = f"{mark.type} {self.standoff.words(mark_id)}"
        is_known = mark_type in usage.source_types or self.meaning.is_ignored(mark_id)
        if self.meaning.is_target(mark_id) or mark_type in usage.target_types:
            self.sentences.skip(
                self._sentence_of(mark_id), "event with no label", mark.place, detail
            )
        elif usage.has_labels_as_types and not is_known:
            raise FactError(
                f"{mark.place}: The type {shown(mark.type)} is no label, although other types are. "
                f"Import with --brat-name {mark.type}=LABEL or --brat-name {mark.type}=ignore."
            )
        else:
            kind = "entity that is no target and holds no label: not read"
            self.notes.append(Note(kind, mark.place, detail))

    def _sentence_of(self, mark_id: str) -> int:
        start, _ = self.standoff.span(mark_id)
        return bisect_right(self.starts, start) - 1

    def _mention(self, mark_id: str) -> Mention:
        sentence = self._sentence_of(mark_id)
        start, end = self.standoff.span(mark_id)
        offset = self.starts[sentence]
        return mention_at(self.sentences.texts[sentence], start - offset, end - offset)
