"""English UMR's modal graphs, from github.com/umr4nlp/umr-data (CC BY-SA 4.0).

A graph spans its document, and a record one sentence. So a source that the event's sentence does
not name is DUMMY, and an edge that gives no attitude is noted.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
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
    iter_lines,
    mention_at,
    score_of_label,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import document_name, files_at

_OPENING = re.compile(r"#\s*::\s*snt(\d{1,9})", re.IGNORECASE)
_SECTION = re.compile(r"#\s*(sentence level|alignment|document level)", re.IGNORECASE)
_NODE_OR_BRACKET = re.compile(r'"[^"\n]*"|\(\s*+([^\s()/]++)\s*+/\s*+([^\s()]+)|[()]')
_RANGE = re.compile(r"(-?\d{1,9})-(-?\d{1,9})")
_GROUP_OR_EDGE = re.compile(
    r"\(\s*+([^\s()]++)\s++:([^\s()]++)\s++([^\s()]++)\s*+\)|:(modal|temporal|coref)\b|\n",
    re.IGNORECASE,
)

Lines = list[tuple[int, str]]


class Edge(NamedTuple):
    """A modal edge, and the line that it is on."""

    parent: str
    strength: str
    child: str
    line: int


@dataclass
class Block:
    """A sentence. Its dictionaries are keyed by variable; `names` leads to a thing's name."""

    number: int
    text: str
    concepts: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    mentions: dict[str, Mention] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)


def read_blocks(file: Path) -> list[Block]:
    """The sentences of `file`, in order."""
    sections: dict[int, defaultdict[str, Lines]] = {}
    current: defaultdict[str, Lines] = defaultdict(list)
    section = "head"
    for number, line in iter_lines(file):
        if opening := _OPENING.match(line):
            current, section = defaultdict(list), "head"
            if sections.setdefault(int(opening[1]), current) is not current:
                raise FactError(f"{file}, line {number}: snt{opening[1]} is there twice")
        elif heading := _SECTION.match(line):
            section = heading[1].lower()
        current[section].append((number, line.strip()))
    if not sections:
        raise FactError(f"{file} has no line such as '# :: snt1'; is it a UMR file?")
    return [_block(file, number, parts) for number, parts in sections.items()]


def _block(file: Path, number: int, sections: defaultdict[str, Lines]) -> Block:
    head = sections["head"]
    words = next((line[6:].split() for _, line in head if line[:6].lower() == "words:"), None)
    if words is None:
        raise FactError(f"{file}, line {head[0][0]}: this sentence has no 'Words:' line; add it")
    block = Block(number, " ".join(words))
    _read_graph("\n".join(line for _, line in sections["sentence level"]), block)
    starts = [0, *accumulate(len(word) + 1 for word in words)]
    for _, line in sections["alignment"]:
        variable, _, written = line.partition(":")
        ranges = [(int(first), int(last)) for first, last in _RANGE.findall(written)]
        if ranges := [(first, last) for first, last in ranges if 0 < first <= last <= len(words)]:
            start, end = starts[min(ranges)[0] - 1], starts[max(last for _, last in ranges)] - 1
            block.mentions[variable.strip()] = mention_at(block.text, start, end)
    block.edges = _modal_edges(sections["document level"])
    return block


def _read_graph(graph: str, block: Block) -> None:
    open_nodes: list[str] = []
    for match in _NODE_OR_BRACKET.finditer(graph):
        variable, concept = match.groups()
        if variable:
            block.concepts[variable] = concept
            if concept == "name" and open_nodes:
                block.names.setdefault(open_nodes[-1], variable)
        if match[0].startswith("("):
            open_nodes.append(variable or "")
        elif match[0] == ")" and open_nodes:
            open_nodes.pop()


def _modal_edges(lines: Lines) -> list[Edge]:
    edges, group, line = [], "", lines[0][0] if lines else 0
    for match in _GROUP_OR_EDGE.finditer("\n".join(text for _, text in lines)):
        parent, strength, child, heading = match.groups()
        if heading:
            group = heading.lower()
        elif parent and group == "modal":
            edges.append(Edge(parent, strength, child, line))
        line += match[0].count("\n")
    return edges


_TOP = ("root", "author")
_NULL_CONCEIVER = "null-conceiver"
_LABELS = {
    "full-affirmative": "CT+",
    "fullfull-affirmative": "CT+",  # a typo in the corpus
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


class _NoAttitude(Exception):
    """Why an edge gives no attitude."""


def read(path: Path) -> Corpus:
    """One document, or every .umr file under a folder."""
    notes: list[Note] = []
    entries = [
        Entry(record)
        for file in files_at(path, (".umr",), recursive=True)
        for record in _Document(file, notes).records(document_name(file, path))
    ]
    return Corpus("umr", entries, notes)


class _Document:
    def __init__(self, file: Path, notes: list[Note]) -> None:
        self.file, self.notes = file, notes
        self.blocks = read_blocks(file)
        self.homes = {variable: block for block in self.blocks for variable in block.concepts}
        self.edges = [(b, edge) for b in self.blocks for edge in b.edges if edge.parent != "root"]
        self.parents = {edge.parent for _, edge in self.edges}
        self.above: dict[tuple[int | None, str], str] = {}
        for block, edge in self.edges:
            self.above.setdefault((block.number, edge.child), edge.parent)
            self.above.setdefault((None, edge.child), edge.parent)

    def records(self, document: str) -> Iterator[Record]:
        attitudes: defaultdict[int, dict[tuple[Mention, ...], Attitude]] = defaultdict(dict)
        incomplete = set()
        for block, edge in self.edges:
            if self.is_source(edge.child):
                continue  # it links two sources, and shows in the chains below it
            home = self.homes.get(edge.child, block)
            try:
                new = self.attitude(edge, home)
            except _NoAttitude as reason:
                self.note(f"{reason}: skipped", edge)
                incomplete.add(home.number)
                continue
            if attitudes[home.number].setdefault((*new.source, new.target), new) is not new:
                self.note("second edge between the same words: first kept", edge)
        for block in self.blocks:
            found = tuple(
                sorted(attitudes[block.number].values(), key=lambda a: a.target.start or 0)
            )
            exhaustive = bool(block.edges) and block.number not in incomplete
            yield Record(
                f"{document}:{block.number}", block.text, found, document, exhaustive=exhaustive
            )

    def is_source(self, node: str) -> bool:
        if node in (*_TOP, _NULL_CONCEIVER):
            return True
        concept = self.homes[node].concepts[node] if node in self.homes else ""
        return node in self.parents and not re.search(r"-\d+$", concept)

    def attitude(self, edge: Edge, home: Block) -> Attitude:
        if (label := _LABELS.get(edge.strength.lower())) is None:
            raise _NoAttitude("edge of an unknown strength")
        if not self.is_source(edge.parent):
            raise _NoAttitude("edge from one event to another")
        if (target := home.mentions.get(edge.child)) is None:
            raise _NoAttitude("edge to an event with no words")
        chain = tuple(self.mention(node, home, edge) for node in self.chain(edge.parent, home))
        return Attitude(chain, target, label, score_of_label(label), edge.strength)

    def chain(self, node: str, home: Block) -> list[str]:
        """The sources from the author down to `node`, by this sentence's edges where it has any."""
        path: list[str] = []
        while node not in _TOP:
            if node in path or len(path) == MAX_CHAIN_DEPTH:
                raise _NoAttitude("edge below a cycle of sources, or too deep")
            path.append(node)
            node = self.above.get((home.number, node)) or self.above.get((None, node), "author")
        return [node for node in reversed(path) if self.is_source(node)]

    def mention(self, node: str, home: Block, edge: Edge) -> Mention:
        if node == _NULL_CONCEIVER:
            return Mention(GEN)
        if mention := home.mentions.get(node) or home.mentions.get(home.names.get(node, "")):
            return mention
        self.note("source with no words in the event's sentence: read as DUMMY", edge)
        return Mention(DUMMY)

    def note(self, kind: str, edge: Edge) -> None:
        detail = f"({edge.parent} :{edge.strength} {edge.child})"
        self.notes.append(Note(kind, f"{self.file}, line {edge.line}", detail))
