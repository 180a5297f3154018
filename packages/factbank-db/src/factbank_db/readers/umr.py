"""English UMR: documents with meaning graphs, which say how strongly each source holds an event.

The corpus is at github.com/umr4nlp/umr-data, under CC BY-SA 4.0. A modal graph spans its whole
document, whereas a record is one sentence. So a source that the event's sentence does not name
becomes DUMMY. Every strength that gives no attitude is noted.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fact_eval import (
    DUMMY,
    GEN,
    MAX_CHAIN_DEPTH,
    Attitude,
    FactError,
    Mention,
    Record,
    at_line,
    iter_lines,
    score_of_label,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import (
    SOURCE_ELSEWHERE,
    NoAttitude,
    document_name,
    mention_of_words,
    read_files,
)
from factbank_db.stated_splits import FileNames, ReadOptions

_SENTENCE_OPENING = re.compile(r"#\s*::\s*snt(\d{1,9})", re.IGNORECASE)
_SECTION_HEADING = re.compile(r"#\s*(sentence level|alignment|document level)", re.IGNORECASE)
_WITHHELD = re.compile(r"#.*not_in_release", re.IGNORECASE)
_WORD_RANGE = re.compile(r"(-?\d{1,9})-(-?\d{1,9})")
_STRENGTH_RELATIONS = ("modal-strength", "modstr")
_GRAPH_PIECE = re.compile(
    r"""
      "[^"\n]*"                                   # A string, which may hold brackets.
    | \( \s*+ (?P<variable>[^\s()/]++) \s*+ / \s*+ (?P<concept>[^\s()]+)
    | :(?P<relation>[^\s()":]++) (?: [ \t]++ (?P<value>[^\s()":]++) )?
    | [()\n]
    """,
    re.VERBOSE,
)
_DOCUMENT_PIECE = re.compile(
    r"""
      \( \s*+ (?P<parent>[^\s()]++) \s++ :(?P<strength>[^\s()]++) \s++ (?P<child>[^\s()]++) \s*+ \)
    | :(?P<group>modal|temporal|coref)\b
    | \n
    """,
    re.VERBOSE | re.IGNORECASE,
)

_ROOT = "root"
_AUTHOR = "author"
_NULL_CONCEIVER = "null-conceiver"
_LABELS = {
    "full-affirmative": "CT+",
    "fullfull-affirmative": "CT+",  # This is a typo in the corpus.
    "aff": "CT+",
    "full-negative": "CT-",
    "neg": "CT-",
    "partial-affirmative": "PR+",
    "partial-negative": "PR-",
    "neutral-affirmative": "UU",
    "neutral-negative": "UU",
    "unspecified": "UU",
    "unsp": "UU",
}
_VARIABLE = re.compile(r"s\d+[a-z]+\d*", re.IGNORECASE)
_EVENT_CONCEPT = re.compile(r"-\d+$")
_CONDITION_OR_PURPOSE = re.compile(r"(have-)?(condition|purpose)(-\d+)?", re.IGNORECASE)
#: The strength of a node with one of these relations is not simply the author's view of it.
_EMBEDDING_RELATIONS = {"quote", "quot", "modal-predicate", "modpred", "condition"}


class _Edge(NamedTuple):
    """How strongly `parent` holds `child`, with the line of the file that says so."""

    parent: str
    strength: str
    child: str
    line: int


@dataclass
class _Node:
    """A node of a sentence's graph, such as `(s1s / sink-01 :modal-strength full-negative)`."""

    variable: str
    concept: str
    #: The node in whose brackets this one stands, and the relation that leads here from it.
    parent: "_Node | None" = None
    relation: str = ""
    #: The lower-cased names of the node's own relations, such as `arg0` and `quote`.
    relations: set[str] = field(default_factory=set)
    #: The variable of the node that holds this thing's name.
    name: str | None = None
    #: The modal strength that the sentence's graph gives the node, and the line that gives it.
    strength: str | None = None
    strength_line: int = 0


@dataclass
class _Sentence:
    """One sentence of a document. Its nodes and their words are listed by variable."""

    number: int
    text: str
    nodes: dict[str, _Node]
    mentions: dict[str, Mention]
    edges: list[_Edge]
    #: The attitudes that were found so far, by their sources and target.
    attitudes: dict[tuple[Mention, ...], Attitude] = field(default_factory=dict)
    lacks_an_attitude: bool = False


#: The lines under one heading, by their numbers in the file.
_Section = dict[int, str]


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one document, or every .umr file below a folder."""

    def read_file(file: Path, notes: list[Note]) -> list[Entry]:
        return _ModalGraph(file, notes).entries(document_name(file, path))

    return read_files("umr", path, options, (".umr",), read_file, FileNames.DOCUMENTS)


def _read_sentences(file: Path, notes: list[Note]) -> list[_Sentence]:
    """Return the sentences of `file` in order. One without words is left out with a note."""
    sections_of, withheld = _cut_into_sections(file)
    if not sections_of:
        notes.append(Note("file with no sentence: skipped", str(file)))
    sentences = []
    for number, sections in sections_of.items():
        words, first_line = _words(sections["head"]), min(sections["head"])
        if words is None and number not in withheld:
            raise at_line(file, first_line, "This sentence has no 'Words:' line. Add one.")
        if not words:
            kind = "sentence whose words are not in the release: skipped"
            notes.append(Note(kind, f"{file}, line {first_line}", f"snt{number}"))
            continue
        nodes = _graph_nodes(sections["sentence level"])
        mentions = _aligned_mentions(sections["alignment"], words)
        edges = _modal_edges(sections["document level"])
        sentences.append(_Sentence(number, " ".join(words), nodes, mentions, edges))
    return sentences


def _cut_into_sections(file: Path) -> tuple[dict[int, dict[str, _Section]], set[int]]:
    """Return the sections of each sentence by its number, and the numbers of the withheld ones.

    The lines above a sentence's first heading are its section `head`.
    """
    sections_of: dict[int, dict[str, _Section]] = {}
    withheld = set()
    sections: dict[str, _Section] = defaultdict(dict)
    sentence, heading, next_is_withheld = 0, "preamble", False
    for number, line in iter_lines(file):
        line = line.strip()
        if opening := _SENTENCE_OPENING.match(line):
            sentence, heading = int(opening[1]), "head"
            if sentence in sections_of:
                problem = f"There is already a sentence snt{opening[1]}."
                raise at_line(file, number, f"{problem} Give each sentence its own number.")
            sections = sections_of[sentence] = defaultdict(dict)
            if next_is_withheld:
                withheld.add(sentence)
            next_is_withheld = False
        elif match := _SECTION_HEADING.match(line):
            heading = match[1].lower()
        if _WITHHELD.match(line):
            next_is_withheld = True  # The release writes this mark above the opening line.
            if heading == "head":
                withheld.add(sentence)
        sections[heading][number] = line
    has_text = any(any(section.values()) for section in sections.values())
    if has_text and not sections_of and not next_is_withheld:
        raise FactError(
            f"{file}: This file has no line such as '# :: snt1'. Check that it is a UMR file."
        )
    return sections_of, withheld


def _words(head: _Section) -> list[str] | None:
    for line in head.values():
        name, _, words = line.partition(":")
        if name.lower() == "words":
            return words.split()
    return None


def _pieces(pattern: re.Pattern[str], section: _Section) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each match in a section with the number of its line. `pattern` matches line ends."""
    line = min(section, default=0)
    for piece in pattern.finditer("\n".join(section.values())):
        yield line, piece
        line += piece[0].count("\n")


def _graph_nodes(graph: _Section) -> dict[str, _Node]:
    nodes = {}
    # A bracket that opens no node stands here as a node without a variable.
    open_nodes: list[_Node] = []
    relation = ""
    for line, piece in _pieces(_GRAPH_PIECE, graph):
        current = open_nodes[-1] if open_nodes else None
        if piece["variable"]:
            node = _Node(piece["variable"], piece["concept"], current, relation)
            nodes[node.variable] = node
            open_nodes.append(node)
            if current and node.concept == "name":
                current.name = current.name or node.variable
        elif piece["relation"] and current:
            relation = piece["relation"].lower()
            current.relations.add(relation)
            if relation in _STRENGTH_RELATIONS:
                current.strength, current.strength_line = piece["value"], line
        elif piece[0] == "(":
            open_nodes.append(_Node("", ""))
        elif piece[0] == ")" and open_nodes:
            open_nodes.pop()
    return nodes


def _aligned_mentions(alignment: _Section, words: list[str]) -> dict[str, Mention]:
    """Return the words of each variable. Ranges count from 1, and `0-0` means no words."""
    mentions = {}
    for line in alignment.values():
        variable, _, written = line.partition(":")
        positions = []
        for first, last in _WORD_RANGE.findall(written):
            if 0 < int(first) <= int(last) <= len(words):
                positions += [int(first), int(last)]
        if positions and (mention := mention_of_words(words, min(positions) - 1, max(positions))):
            mentions[variable.strip()] = mention
    return mentions


def _modal_edges(annotation: _Section) -> list[_Edge]:
    """Return the triples of the `:modal` group, leaving out those of time and coreference."""
    edges = []
    group = ""
    for line, piece in _pieces(_DOCUMENT_PIECE, annotation):
        if piece["group"]:
            group = piece["group"].lower()
        elif piece["parent"] and group == "modal":
            parent, child = _node_name(piece["parent"]), _node_name(piece["child"])
            edges.append(_Edge(parent, piece["strength"], child, line))
    return edges


def _node_name(written: str) -> str:
    """Return a node's name, with one spelling for each of the nodes that all documents have."""
    name = written.lower().replace("_", "-")
    if name == "auth":
        return _AUTHOR
    return name if name in (_ROOT, _AUTHOR, _NULL_CONCEIVER) else written


def _is_asserted_by_author(node: _Node) -> bool:
    """Return whether `node` is a main clause that no quotation, condition or modal embeds."""
    while not node.relations & _EMBEDDING_RELATIONS:
        if node.parent is None:
            return True
        if node.parent.concept != "and" or not re.fullmatch(r"op\d+", node.relation):
            return False
        node = node.parent
    return False


class _ModalGraph:
    """Turns the modal graph of one document into the attitudes of its sentences."""

    def __init__(self, file: Path, notes: list[Note]) -> None:
        self.file = file
        self.notes = notes
        self.sentences = _read_sentences(file, notes)
        self.sentence_of = {name: each for each in self.sentences for name in each.nodes}
        self.edges = [
            (each, edge) for each in self.sentences for edge in each.edges if edge.parent != _ROOT
        ]
        self.parents = {edge.parent for _, edge in self.edges}
        # A source may hang below different parents in different sentences.
        self.parent_in_sentence: dict[tuple[int, str], str] = {}
        self.parent_in_document: dict[str, str] = {}
        for sentence, edge in self.edges:
            self.parent_in_sentence.setdefault((sentence.number, edge.child), edge.parent)
            self.parent_in_document.setdefault(edge.child, edge.parent)

    def entries(self, document: str) -> list[Entry]:
        for sentence, edge in self.edges:
            # An edge to a source is no attitude. It shows in the chains of the events below it.
            if not self._is_source(edge.child) and not self._is_condition_or_purpose(edge.child):
                self._add_edge(edge, self.sentence_of.get(edge.child, sentence))
        entries = []
        for sentence in self.sentences:
            self._add_strengths_of_sentence_graph(sentence)
            attitudes = sorted(sentence.attitudes.values(), key=lambda each: each.target.start or 0)
            exhaustive = bool(sentence.edges) and not sentence.lacks_an_attitude
            name, text = f"{document}:{sentence.number}", sentence.text
            record = Record(name, text, tuple(attitudes), document, exhaustive=exhaustive)
            entries.append(Entry(record))
        return entries

    def _add_strengths_of_sentence_graph(self, sentence: _Sentence) -> None:
        """Add the strengths of events that the modal graph lacks, where they are the author's."""
        for node in sentence.nodes.values():
            if node.strength is None or node.variable in self.parent_in_document:
                continue
            sentence.lacks_an_attitude = True
            edge = _Edge(_AUTHOR, node.strength, node.variable, node.strength_line)
            if _is_asserted_by_author(node):
                self._add_edge(edge, sentence)
            else:
                kind = "strength of an embedded event, whose source no modal graph gives: skipped"
                place = f"{self.file}, line {node.strength_line}"
                self.notes.append(Note(kind, place, f"{node.variable} {node.strength}"))

    def _add_edge(self, edge: _Edge, sentence: _Sentence) -> None:
        """Add the attitude of `edge` to the sentence of its event, or note why there is none."""
        try:
            attitude = self._attitude(edge, sentence)
        except NoAttitude as reason:
            self._note(f"{reason}: skipped", edge)
            sentence.lacks_an_attitude = True
            return
        mentions = (*attitude.source, attitude.target)
        if sentence.attitudes.setdefault(mentions, attitude) is not attitude:
            self._note("second edge between the same words: first kept", edge)

    def _attitude(self, edge: _Edge, sentence: _Sentence) -> Attitude:
        label = _LABELS.get(edge.strength.lower())
        target = sentence.mentions.get(edge.child)
        if label is None:
            raise NoAttitude("edge of an unknown strength")
        if self._is_condition_or_purpose(edge.parent):
            raise NoAttitude("edge from a condition or a purpose")
        if not self._is_source(edge.parent):
            raise NoAttitude("edge from one event to another")
        if target is None:
            raise NoAttitude("edge to an event with no words")
        sources = self._chain(edge.parent, sentence)
        chain = tuple(self._source_mention(source, sentence, edge) for source in sources)
        return Attitude(chain, target, label, score_of_label(label), edge.strength)

    def _concept(self, name: str) -> str:
        """Return a variable's concept. A node such as `purpose` is its own concept."""
        return self.sentence_of[name].nodes[name].concept if name in self.sentence_of else name

    def _is_condition_or_purpose(self, name: str) -> bool:
        return name in self.parents and bool(_CONDITION_OR_PURPOSE.fullmatch(self._concept(name)))

    def _is_source(self, name: str) -> bool:
        """Return whether a node has nodes below it and is no event. UMR does not mark sources."""
        if name in (_ROOT, _AUTHOR, _NULL_CONCEIVER):
            return True
        if name not in self.parents or self._is_condition_or_purpose(name):
            return False
        if name not in self.sentence_of:
            return _VARIABLE.fullmatch(name) is not None  # Its sentence may be withheld.
        return not _EVENT_CONCEPT.search(self._concept(name))

    def _chain(self, name: str, sentence: _Sentence) -> list[str]:
        """Return the sources from below the author down to the node `name`."""
        upwards: list[str] = []
        while name not in (_ROOT, _AUTHOR):
            if len(upwards) == MAX_CHAIN_DEPTH:
                raise NoAttitude("edge below a cycle of sources, or too deep")
            upwards.append(name)
            parent = self.parent_in_sentence.get((sentence.number, name))
            name = parent or self.parent_in_document.get(name, _AUTHOR)
        return [name for name in reversed(upwards) if self._is_source(name)]

    def _source_mention(self, name: str, sentence: _Sentence, edge: _Edge) -> Mention:
        if name == _NULL_CONCEIVER:
            return Mention(GEN)
        if name in sentence.mentions:
            return sentence.mentions[name]
        node = sentence.nodes.get(name)
        if node and node.name in sentence.mentions:
            return sentence.mentions[node.name]
        self._note(SOURCE_ELSEWHERE, edge)
        return Mention(DUMMY)

    def _note(self, kind: str, edge: _Edge) -> None:
        detail = f"({edge.parent} :{edge.strength} {edge.child})"
        self.notes.append(Note(kind, f"{self.file}, line {edge.line}", detail))
