"""Parsing a UMR file into one block for each sentence: its words, nodes and modal edges."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fact_eval import FactError, Mention, at_line, iter_lines, mention_at
from factbank_db.corpus import Note
from factbank_db.readers import word_starts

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
