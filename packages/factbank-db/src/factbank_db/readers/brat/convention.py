"""What the annotations of a brat document mean: which are labels, and whose labels they are.

brat leaves all names to the annotator, so docs/brat.md sets a convention. Whatever departs from
it, and could change a label or its source, is an error. `--brat-name` maps other names onto it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

from fact_eval import LABELS, MAX_CHAIN_DEPTH, FactError, five_label, listing, shown
from factbank_db.corpus import Note
from factbank_db.readers.brat.standoff import BratAttribute, BratDocument, BratLink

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


def _label_in(word: str) -> str | None:
    """Return the raw label that `word` spells, such as CT+ for `CT_plus`, or None."""
    if spelled := _SPELLED_SIGN.fullmatch(word):
        return spelled[1].upper() + ("+" if spelled["plus"] else "-")
    return word if five_label(word) else None


class BratMeaning:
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
        """Return an annotation's type, as the convention spells it."""
        return self._key(self.document.marks[mark_id].type)

    def is_target(self, mark_id: str) -> bool:
        """Return whether an annotation has a label, or is of a kind that should have one."""
        if mark_id in self.labels or self.type_of(mark_id) in _TARGET_TYPES:
            return True
        return self._is_event(mark_id) and not self.is_ignored(mark_id)

    def is_ignored(self, mark_id: str) -> bool:
        """Return whether an annotation's type is known to say nothing about factuality."""
        return self.type_of(mark_id) in _HARMLESS_NAMES

    def has_label_as_type(self, mark_id: str) -> bool:
        """Return whether an annotation's type is a label."""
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

    def _is_event(self, mark_id: str) -> bool:
        return self.document.marks[mark_id].anchor != mark_id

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
        if link.is_role or (self.is_target(first) and not self.is_target(second)):
            self._set_source(first, second, link.place)
        elif self.is_target(second) and not self.is_target(first):
            self._set_source(second, first, link.place)
        elif starts_at_target == {True}:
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
        self.notes.append(
            Note("relation or role that is no source: not read", link.place, link.name)
        )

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
