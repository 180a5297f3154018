"""brat: a folder of your own texts, labelled in the annotation tool from brat.nlplab.org.

Each document is a text, NAME.txt, beside its annotations, NAME.ann, and `standoff.py` parses the
pair. brat leaves all names to the annotator, so docs/brat.md sets a convention. Whatever departs
from it, and could change a label or its source, is an error. `--brat-name` maps other names onto
it. The reader has met only invented folders.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from fact_eval import (
    DUMMY,
    GEN,
    LABELS,
    MAX_CHAIN_DEPTH,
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
from factbank_db.readers import (
    SOURCE_ELSEWHERE,
    DocumentSentences,
    document_name,
    files_at,
    joined_entries,
    sentences_around,
)
from factbank_db.readers.brat.standoff import BratAttribute, BratDocument, BratLink, read_standoff
from factbank_db.stated_splits import FileNames, ReadOptions

# These names are compared in lower case, and without `_` or `-`.
_IGNORE = "ignore"
_LABEL_ATTRIBUTES = ("factuality", "factvalue", "label", "belief", "score")
_TARGET_TYPES = ("event", "target")
_SOURCE_LINKS = ("source", "hassource", "sourceof", "holder", "conceiver")
_NESTING_LINKS = ("within", "nestedin")
_HARMLESS_NAMES = (_IGNORE, "cue", "coref", "coreference", "sameas")
#: An attribute with such a name may qualify a label, or say whose it is.
_BEARS_ON_LABEL = re.compile("fact|neg|polar|specul|hedg|modal|certain|source|holder|author")
# brat allows no `+` in the name of a type, so a sign may be spelled out.
_SPELLED_SIGN = re.compile(r"(CT|PR|PS)[_-]?(?:(?P<plus>plus|pos)|minus|neg)", re.IGNORECASE)
_SCORE = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+")
_MAX_SCORE = 3
_UNPLACED_SOURCE_OF_TYPE = {"gen": GEN, "dummy": DUMMY}
_TYPES_SHOWN = 8


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one .ann file beside its .txt file, or a folder that holds such pairs at any depth."""
    notes: list[Note] = []
    meanings = {
        ann_file: _Meaning(read_standoff(ann_file, text_file, notes), options.brat_names, notes)
        for ann_file, text_file in _pairs(path, options, notes).items()
    }
    usage = _Usage(path, list(meanings.values()))
    root = path if path.is_dir() else next(iter(meanings))
    documents = {}
    for file, meaning in meanings.items():
        name = document_name(file, root)
        documents[file] = _Document(name, meaning, notes).entries(file, usage)
    return Corpus("brat", joined_entries(root, documents, options, FileNames.DOCUMENTS), notes)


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


def _label_in(word: str) -> str | None:
    """Return the raw label that `word` spells, such as CT+ for `CT_plus`, or None."""
    if spelled := _SPELLED_SIGN.fullmatch(word):
        return spelled[1].upper() + ("+" if spelled["plus"] else "-")
    return word if five_label(word) else None


class _Meaning:
    """The labels and the sources of one document's annotations, by their ids."""

    def __init__(self, document: BratDocument, names: Mapping[str, str], notes: list[Note]) -> None:
        self.document = document
        self.names = {name.lower(): meaning for name, meaning in names.items()}
        self.notes = notes
        #: The raw label or the score of each annotation that has one.
        self.labels: dict[str, str | float] = {}
        #: The source of each target, and the source within which each nested source stands.
        self.source_of: dict[str, str] = {}
        #: The text-bound annotations that only give an event its words.
        self.triggers = {
            mark.anchor for mark_id, mark in document.marks.items() if mark.anchor != mark_id
        }
        self._read_labels()
        self._read_sources()

    def type_of(self, mark_id: str) -> str:
        return self._key(self.document.marks[mark_id].type)

    def is_target(self, mark_id: str) -> bool:
        """Return whether an annotation has a label, or is of a kind that should have one."""
        if mark_id in self.labels or self.type_of(mark_id) in _TARGET_TYPES:
            return True
        is_event = self.document.marks[mark_id].anchor != mark_id
        return is_event and not self.is_ignored(mark_id)

    def is_ignored(self, mark_id: str) -> bool:
        """Return whether an annotation's type is known to say nothing about factuality."""
        return self.type_of(mark_id) in _HARMLESS_NAMES

    def has_label_as_type(self, mark_id: str) -> bool:
        return self._plain_label(self.document.marks[mark_id].type) is not None

    def chain(self, mark_id: str) -> list[str]:
        """Return the ids of a target's sources below the author, outermost first."""
        upwards: list[str] = []
        source = self.source_of.get(mark_id)
        while source is not None and self.type_of(source) != "author":
            if len(upwards) == MAX_CHAIN_DEPTH:
                raise FactError(
                    f"{self.document.marks[mark_id].place}: The sources of this target form a "
                    f"cycle, or a chain of over {MAX_CHAIN_DEPTH}. Remove a link between them."
                )
            upwards.append(source)
            source = self.source_of.get(source)
        return upwards[::-1]

    def _renamed(self, name: str) -> str:
        return self.names.get(name.lower(), name)

    def _key(self, name: str) -> str:
        return re.sub("[_-]", "", self._renamed(name).lower())

    def _plain_label(self, name: str) -> str | None:
        """Return the label that a name spells, unless it is FactBank's everyday word `other`."""
        return None if self._key(name) == "other" else _label_in(self._renamed(name))

    def _read_labels(self) -> None:
        for mark_id, mark in self.document.marks.items():
            label = self._plain_label(mark.type)
            if label and mark_id not in self.triggers:
                self._set_label(mark_id, label, mark.place)
        for attribute in self.document.attributes:
            if self._key(attribute.name) != _IGNORE and not self.is_ignored(attribute.owner):
                self._read_attribute(attribute)

    def _read_attribute(self, attribute: BratAttribute) -> None:
        name, owner, value, place = attribute
        flag_label = None if value else self._plain_label(name)
        if self._key(name) in _LABEL_ATTRIBUTES:
            self._set_label(owner, self._label_or_score(value, place), place)
        elif flag_label:
            self._set_label(owner, flag_label, place)
        elif _BEARS_ON_LABEL.search(self._key(name)) or self._plain_label(value):
            raise FactError(
                f"{place}: The attribute {shown(name)} is unknown, and it may bear on a label. "
                f"Import with --brat-name {name}=Factuality if it is the label, or with "
                f"--brat-name {name}=ignore."
            )
        else:
            self.notes.append(Note("attribute that is no label: not read", place, name))

    def _label_or_score(self, written: str, place: str) -> str | float:
        value = self._renamed(written).replace("−", "-")
        if label := _label_in(value):
            return label
        if _SCORE.fullmatch(value) and abs(float(value.replace(",", "."))) <= _MAX_SCORE:
            return float(value.replace(",", "."))
        raise FactError(
            f"{place}: The value {shown(written)} is not one of {listing(LABELS)}, nor a score "
            "from -3 to 3. Correct it, or translate it with --brat-name VALUE=LABEL."
        )

    def _set_label(self, mark_id: str, label: str | float, place: str) -> None:
        first = self.labels.setdefault(mark_id, label)
        if first != label:
            raise FactError(
                f"{place}: {shown(self.document.words(mark_id))} has the two labels {first} and "
                f"{label}. Keep one, and mark the words once more for each further source."
            )

    def _read_sources(self) -> None:
        links = [link for link in self.document.links if self._key(link.name) != _IGNORE]
        # Annotators draw a relation either way, and its links to targets show which way.
        starts_at_target = defaultdict(set)
        for link in links:
            if not link.is_role and self.is_target(link.first) != self.is_target(link.second):
                starts_at_target[link.name].add(self.is_target(link.first))
        others = []
        for link in links:
            if self._key(link.name) in _NESTING_LINKS:
                self._add_nesting(link)
            elif self._key(link.name) in _SOURCE_LINKS:
                self._add_source(link, starts_at_target[link.name])
            else:
                others.append(link)
        sources = set(self.source_of.values())
        for link in others:
            self._pass_over(link, sources)
        self._check_events_and_triggers()

    def _add_nesting(self, link: BratLink) -> None:
        if self.is_target(link.first) or self.is_target(link.second):
            raise FactError(
                f"{link.place}: {shown(link.name)} links a target here, but it is for two sources. "
                "Draw it from the inner source to the outer one."
            )
        self._set_source(link.first, link.second, link.place)

    def _add_source(self, link: BratLink, starts_at_target: set[bool]) -> None:
        first, second = link.first, link.second
        if self.is_target(first) != self.is_target(second):
            starts_at_target = {self.is_target(first)}
        if link.is_role or starts_at_target == {True}:
            self._set_source(first, second, link.place)
        elif starts_at_target == {False}:
            self._set_source(second, first, link.place)
        else:
            raise FactError(
                f"{link.place}: It is unclear which end of this relation is the source. Give its "
                "target a label, or use Within from an inner source to the outer one."
            )

    def _set_source(self, mark_id: str, source: str, place: str) -> None:
        if self.is_target(source):
            raise FactError(
                f"{place}: The source {shown(self.document.words(source))} is itself a target. "
                "Mark the source as an entity of its own, with no label."
            )
        if self.source_of.setdefault(mark_id, source) != source:
            raise FactError(
                f"{place}: {shown(self.document.words(mark_id))} has two sources, so it is unclear "
                "whose its label is. Mark the words once for each source, and link a nested "
                "source to the outer one with Within."
            )

    def _pass_over(self, link: BratLink, sources: set[str]) -> None:
        """Note a link of another name. Raise FactError if it could lead to a source."""
        ends = [link.first, link.second]
        targets = [end for end in ends if self.is_target(end)]
        joins_two_targets = len(targets) == 2 and not link.is_role
        may_lead_to_source = bool(targets or sources.intersection(ends)) and not joins_two_targets
        is_harmless = self._key(link.name) in _HARMLESS_NAMES or any(map(self.is_ignored, ends))
        if may_lead_to_source and not is_harmless:
            name = link.name
            raise FactError(
                f"{link.place}: The link {shown(name)} is unknown, and it may say whose a label "
                f"is. Import with --brat-name {name}=Source, {name}=Within or {name}=ignore."
            )
        kind = "relation or role that is no source: not read"
        self.notes.append(Note(kind, link.place, link.name))

    def _check_events_and_triggers(self) -> None:
        """Raise FactError if an event and its trigger have a label and a source between them."""
        for mark_id, mark in self.document.marks.items():
            for labelled, sourced in ((mark_id, mark.anchor), (mark.anchor, mark_id)):
                lacks_label = sourced in self.source_of and sourced not in self.labels
                if lacks_label and labelled in self.labels:
                    raise FactError(
                        f"{mark.place}: The label is on {labelled} and the source is on {sourced}, "
                        "so it is unclear whose the label is. Put both on the event."
                    )


class _Usage:
    """How the annotator uses types and sources in the whole folder."""

    def __init__(self, path: Path, meanings: Sequence[_Meaning]) -> None:
        self.target_types: set[str] = set()
        self.source_types = {"source", "author", *_UNPLACED_SOURCE_OF_TYPE}
        for meaning in meanings:
            self.target_types.update(map(meaning.type_of, meaning.labels))
            self.source_types.update(map(meaning.type_of, meaning.source_of.values()))
        labelled = [(meaning, mark_id) for meaning in meanings for mark_id in meaning.labels]
        self.has_labels_as_types = any(each.has_label_as_type(mark) for each, mark in labelled)
        has_sources = any(each.chain(mark) for each, mark in labelled)
        self.projection = "chains" if has_sources else "author"
        if not self.target_types:
            raise _no_labels(path, meanings)


def _no_labels(path: Path, meanings: Sequence[_Meaning]) -> FactError:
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

    def __init__(self, name: str, meaning: _Meaning, notes: list[Note]) -> None:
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
        chain = tuple(self._source(each, sentence, place) for each in self.meaning.chain(mark_id))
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
            sentence = self._sentence_of(mark_id)
            self.sentences.skip(sentence, "event with no label", mark.place, detail)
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
