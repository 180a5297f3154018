"""English UMR: documents with meaning graphs, which say how strongly each source holds an event.

The corpus is at github.com/umr4nlp/umr-data, under CC BY-SA 4.0. A modal graph spans its whole
document, whereas a record is one sentence. So a source that the event's sentence does not name
becomes DUMMY. Every strength that gives no attitude is noted.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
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
    mention_at,
    score_of_label,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import SOURCE_ELSEWHERE, document_name, read_files, word_starts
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


class ModalEdge(NamedTuple):
    """How strongly `parent` holds `child`, with the line of the file that says so."""

    parent: str
    strength: str
    child: str
    line: int


@dataclass
class GraphNode:
    """A node of a sentence's graph, such as `(s1s / sink-01 :modal-strength full-negative)`."""

    variable: str
    concept: str
    #: The node in whose brackets this one stands, and the relation that leads here from it.
    parent: "GraphNode | None" = None
    relation: str = ""
    #: The lower-cased names of the node's own relations, such as `arg0` and `quote`.
    relations: set[str] = field(default_factory=set)
    #: The variable of the node that holds this thing's name.
    name: str | None = None
    #: The modal strength that the sentence's graph gives the node, and the line that gives it.
    strength: str | None = None
    strength_line: int = 0


@dataclass
class SentenceBlock:
    """One sentence of a document. Its nodes and their words are listed by variable."""

    number: int
    text: str
    nodes: dict[str, GraphNode]
    mentions: dict[str, Mention]
    edges: list[ModalEdge]


@dataclass
class _Section:
    """The lines under one heading."""

    first_line: int = 0
    lines: list[str] = field(default_factory=list)


@dataclass
class _UnparsedBlock:
    """The lines of one sentence, by section. Those above the first heading are the `head`."""

    withheld: bool = False
    sections: defaultdict[str, _Section] = field(default_factory=lambda: defaultdict(_Section))


def read_blocks(file: Path, notes: list[Note]) -> list[SentenceBlock]:
    """Return the sentences of `file` in order. One without words is left out with a note."""
    blocks = []
    for number, unparsed in _cut_into_blocks(file, notes).items():
        sections = unparsed.sections
        head = sections["head"]
        words = _words(head)
        if words is None and not unparsed.withheld:
            raise at_line(file, head.first_line, "This sentence has no 'Words:' line. Add one.")
        if not words:
            kind = "sentence whose words are not in the release: skipped"
            notes.append(Note(kind, f"{file}, line {head.first_line}", f"snt{number}"))
            continue
        nodes = _graph_nodes(sections["sentence level"])
        mentions = _aligned_mentions(sections["alignment"], words)
        edges = _modal_edges(sections["document level"])
        blocks.append(SentenceBlock(number, " ".join(words), nodes, mentions, edges))
    return blocks


def _cut_into_blocks(file: Path, notes: list[Note]) -> dict[int, _UnparsedBlock]:
    """Return the lines of each sentence, by the sentence's number."""
    blocks: dict[int, _UnparsedBlock] = {}
    block = _UnparsedBlock()
    section = "preamble"
    is_blank = True
    next_is_withheld = False
    for number, line in iter_lines(file):
        line = line.strip()
        is_blank = is_blank and not line
        if opening := _SENTENCE_OPENING.match(line):
            if int(opening[1]) in blocks:
                problem = f"There is already a sentence snt{opening[1]}."
                raise at_line(file, number, f"{problem} Give each sentence its own number.")
            block = blocks[int(opening[1])] = _UnparsedBlock(next_is_withheld)
            section = "head"
            next_is_withheld = False
        elif heading := _SECTION_HEADING.match(line):
            section = heading[1].lower()
        if _WITHHELD.match(line):
            # The release writes this mark above the sentence's opening line.
            next_is_withheld = True
            block.withheld = block.withheld or section == "head"
        block.sections[section].first_line = block.sections[section].first_line or number
        block.sections[section].lines.append(line)
    if not blocks:
        if not is_blank and not next_is_withheld:
            raise FactError(
                f"{file}: This file has no line such as '# :: snt1'. Check that it is a UMR file."
            )
        notes.append(Note("file with no sentence: skipped", str(file)))
    return blocks


def _words(head: _Section) -> list[str] | None:
    for line in head.lines:
        name, _, words = line.partition(":")
        if name.lower() == "words":
            return words.split()
    return None


def _graph_nodes(graph: _Section) -> dict[str, GraphNode]:
    nodes = {}
    # A bracket that opens no node stands here as a node without a variable.
    open_nodes: list[GraphNode] = []
    relation = ""
    line = graph.first_line
    for piece in _GRAPH_PIECE.finditer("\n".join(graph.lines)):
        current = open_nodes[-1] if open_nodes else None
        if piece["variable"]:
            node = GraphNode(piece["variable"], piece["concept"], current, relation)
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
            open_nodes.append(GraphNode("", ""))
        elif piece[0] == ")" and open_nodes:
            open_nodes.pop()
        line += piece[0].count("\n")
    return nodes


def _aligned_mentions(alignment: _Section, words: list[str]) -> dict[str, Mention]:
    """Return the words of each variable. Ranges count from 1, and `0-0` means no words."""
    text = " ".join(words)
    starts = word_starts(words)
    mentions = {}
    for line in alignment.lines:
        variable, _, written = line.partition(":")
        positions = []
        for first, last in _WORD_RANGE.findall(written):
            if 0 < int(first) <= int(last) <= len(words):
                positions += [int(first), int(last)]
        if positions:
            start, end = starts[min(positions) - 1], starts[max(positions)] - 1
            mentions[variable.strip()] = mention_at(text, start, end)
    return mentions


def _modal_edges(annotation: _Section) -> list[ModalEdge]:
    """Return the triples of the `:modal` group, leaving out those of time and coreference."""
    edges = []
    group = ""
    line = annotation.first_line
    for piece in _DOCUMENT_PIECE.finditer("\n".join(annotation.lines)):
        if piece["group"]:
            group = piece["group"].lower()
        elif piece["parent"] and group == "modal":
            parent, child = _node_name(piece["parent"]), _node_name(piece["child"])
            edges.append(ModalEdge(parent, piece["strength"], child, line))
        line += piece[0].count("\n")
    return edges


def _node_name(written: str) -> str:
    """Return a node's name, with one spelling for each of the nodes that all documents have."""
    name = written.lower().replace("_", "-")
    if name == "auth":
        return "author"
    return name if name in ("root", "author", "null-conceiver") else written


class _NoAttitude(Exception):
    """The reason why an edge gives no attitude."""


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one document, or every .umr file below a folder."""
    read_file = partial(_read_document, path)
    return read_files("umr", path, options, (".umr",), read_file, FileNames.DOCUMENTS)


def _read_document(root: Path, file: Path, notes: list[Note]) -> list[Entry]:
    records = _Document(file, notes).records(document_name(file, root))
    return [Entry(record) for record in records]


def _is_asserted_by_author(node: GraphNode) -> bool:
    """Return whether `node` is a main clause that no quotation, condition or modal embeds."""
    while not node.relations & _EMBEDDING_RELATIONS:
        if node.parent is None:
            return True
        if node.parent.concept != "and" or not re.fullmatch(r"op\d+", node.relation):
            return False
        node = node.parent
    return False


class _Document:
    """Turns the modal graph of one document into the attitudes of its sentences."""

    def __init__(self, file: Path, notes: list[Note]) -> None:
        self.file = file
        self.notes = notes
        self.blocks = read_blocks(file, notes)
        self.block_of = {variable: block for block in self.blocks for variable in block.nodes}
        self.edges = [
            (block, edge) for block in self.blocks for edge in block.edges if edge.parent != _ROOT
        ]
        self.parents = {edge.parent for _, edge in self.edges}
        # A source may hang below different parents in different sentences.
        self.parent_in_sentence: dict[tuple[int, str], str] = {}
        self.parent_in_document: dict[str, str] = {}
        for block, edge in self.edges:
            self.parent_in_sentence.setdefault((block.number, edge.child), edge.parent)
            self.parent_in_document.setdefault(edge.child, edge.parent)
        #: The attitudes of each sentence, by their sources and target.
        self.attitudes: dict[int, dict[tuple[Mention, ...], Attitude]] = defaultdict(dict)
        #: The numbers of the sentences in which some event is left without an attitude.
        self.incomplete = {block.number for block in self.blocks if not block.edges}

    def records(self, document: str) -> list[Record]:
        """Return a record for each sentence."""
        for block, edge in self.edges:
            # An edge to a source is no attitude. It shows in the chains of the events below it.
            if not self._is_source(edge.child) and not self._is_condition_or_purpose(edge.child):
                self._add_edge(edge, self.block_of.get(edge.child, block))
        records = []
        for block in self.blocks:
            self._add_strengths_of_sentence_graph(block)
            attitudes = self.attitudes[block.number].values()
            in_order = tuple(sorted(attitudes, key=lambda attitude: attitude.target.start or 0))
            exhaustive = block.number not in self.incomplete
            record_id = f"{document}:{block.number}"
            records.append(Record(record_id, block.text, in_order, document, exhaustive=exhaustive))
        return records

    def _add_strengths_of_sentence_graph(self, block: SentenceBlock) -> None:
        """Add the strengths of events that the modal graph lacks, where they are the author's."""
        for node in block.nodes.values():
            if node.strength is None or node.variable in self.parent_in_document:
                continue
            self.incomplete.add(block.number)
            edge = ModalEdge(_AUTHOR, node.strength, node.variable, node.strength_line)
            if _is_asserted_by_author(node):
                self._add_edge(edge, block)
            else:
                kind = "strength of an embedded event, whose source no modal graph gives: skipped"
                place = f"{self.file}, line {node.strength_line}"
                self.notes.append(Note(kind, place, f"{node.variable} {node.strength}"))

    def _add_edge(self, edge: ModalEdge, block: SentenceBlock) -> None:
        """Add the attitude of `edge` to the sentence of its event, or note why there is none."""
        try:
            attitude = self._attitude(edge, block)
        except _NoAttitude as reason:
            self._note(f"{reason}: skipped", edge)
            self.incomplete.add(block.number)
            return
        mentions = (*attitude.source, attitude.target)
        if mentions in self.attitudes[block.number]:
            self._note("second edge between the same words: first kept", edge)
        else:
            self.attitudes[block.number][mentions] = attitude

    def _attitude(self, edge: ModalEdge, block: SentenceBlock) -> Attitude:
        label = _LABELS.get(edge.strength.lower())
        target = block.mentions.get(edge.child)
        if label is None:
            raise _NoAttitude("edge of an unknown strength")
        if self._is_condition_or_purpose(edge.parent):
            raise _NoAttitude("edge from a condition or a purpose")
        if not self._is_source(edge.parent):
            raise _NoAttitude("edge from one event to another")
        if target is None:
            raise _NoAttitude("edge to an event with no words")
        sources = self._chain(edge.parent, block)
        chain = tuple(self._source_mention(source, block, edge) for source in sources)
        return Attitude(chain, target, label, score_of_label(label), edge.strength)

    def _concept(self, name: str) -> str:
        """Return a variable's concept. A node such as `purpose` is its own concept."""
        if name in self.block_of:
            return self.block_of[name].nodes[name].concept
        return name

    def _is_condition_or_purpose(self, name: str) -> bool:
        concept = self._concept(name)
        return name in self.parents and _CONDITION_OR_PURPOSE.fullmatch(concept) is not None

    def _is_source(self, name: str) -> bool:
        """Return whether a node is a source. UMR does not mark sources, so this infers it.

        A source is a variable that has nodes below it, and whose concept is not an event's.
        """
        if name in (_ROOT, _AUTHOR, _NULL_CONCEIVER):
            return True
        if name not in self.parents or self._is_condition_or_purpose(name):
            return False
        if name not in self.block_of:
            return _VARIABLE.fullmatch(name) is not None  # Its sentence may be withheld.
        return not _EVENT_CONCEPT.search(self._concept(name))

    def _chain(self, name: str, block: SentenceBlock) -> list[str]:
        """Return the sources from below the author down to the node `name`."""
        upwards: list[str] = []
        while name not in (_ROOT, _AUTHOR):
            if name in upwards or len(upwards) == MAX_CHAIN_DEPTH:
                raise _NoAttitude("edge below a cycle of sources, or too deep")
            upwards.append(name)
            parent = self.parent_in_sentence.get((block.number, name))
            name = parent or self.parent_in_document.get(name, _AUTHOR)
        return [name for name in reversed(upwards) if self._is_source(name)]

    def _source_mention(self, name: str, block: SentenceBlock, edge: ModalEdge) -> Mention:
        if name == _NULL_CONCEIVER:
            return Mention(GEN)
        if name in block.mentions:
            return block.mentions[name]
        node = block.nodes.get(name)
        if node and node.name in block.mentions:
            return block.mentions[node.name]
        self._note(SOURCE_ELSEWHERE, edge)
        return Mention(DUMMY)

    def _note(self, kind: str, edge: ModalEdge) -> None:
        detail = f"({edge.parent} :{edge.strength} {edge.child})"
        self.notes.append(Note(kind, f"{self.file}, line {edge.line}", detail))
