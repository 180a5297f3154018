"""The modal dependency corpus: news in which each event hangs below the source that holds it.

Yao et al. (2021) publish the trees at github.com/Jryao/modal_dependency, without their text. They
send the version with text on request. This reader has met the real dev trees, but not their text.

A tree spans its whole document, whereas a record is one sentence. So a source that the event's
sentence does not name becomes DUMMY. Every event that gives no attitude is noted.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fact_eval import (
    DUMMY,
    GEN,
    MAX_CHAIN_DEPTH,
    Attitude,
    Mention,
    at_line,
    iter_lines,
    score_of_label,
)
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import (
    SOURCE_ELSEWHERE,
    DocumentSentences,
    NoAttitude,
    mention_of_words,
    read_files,
)
from factbank_db.stated_splits import ReadOptions

#: The line between a document's sentences and its edges.
EDGE_LIST = "EDGE_LIST"

_HEADER = re.compile(r"filename:(?:<doc id=)?(?P<name>.+?)>?(?::SNT_LIST)?")
_NODE = r"-?[0-9]{1,9}_-?[0-9]{1,9}_-?[0-9]{1,9}"
_EDGE = re.compile(rf"({_NODE})\s+(event|conceiver)\s+({_NODE})\s+(\S+)")
_LABELS = {"pos": "CT+", "pp": "PR+", "pn": "UU", "neg": "CT-"}


class _Node(NamedTuple):
    """Some words of a sentence. All three numbers count from 0, and the last word is included."""

    sentence: int
    first: int
    last: int


_ROOT = _Node(-1, -1, -1)
_AUTHOR = _Node(-3, -3, -3)
_UNNAMED_SOURCE = _Node(-5, -5, -5)


class _Edge(NamedTuple):
    child: _Node
    parent: _Node
    label: str
    place: str
    written: str


@dataclass
class _Tree:
    """One document, with the words of its sentences and the edge above each source and event."""

    name: str
    header_line: int
    sentences: list[list[str]] = field(default_factory=list)
    has_edge_list: bool = False
    parents_of_source: dict[_Node, set[_Node]] = field(default_factory=dict)
    events: list[_Edge] = field(default_factory=list)
    event_nodes: set[_Node] = field(default_factory=set)


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one file of trees with their text, or a folder of such files."""
    return read_files("modal-dependency", path, options, (".txt",), _read_file)


def _read_file(file: Path, notes: list[Note]) -> list[Entry]:
    entries = []
    for tree in _read_trees(file):
        if not tree.has_edge_list:
            problem = f"This document has no line {EDGE_LIST}. Get a whole copy of the file."
            raise at_line(file, tree.header_line, problem)
        if not tree.sentences:
            problem = (
                "This tree has no text, as is true of all the published trees. Ask the first "
                "author of Yao et al. (2021) for the version with text, as "
                "github.com/Jryao/modal_dependency explains, and import that."
            )
            raise at_line(file, tree.header_line, problem)
        entries += _entries(tree, notes)
    return entries


def _read_trees(file: Path) -> list[_Tree]:
    trees: list[_Tree] = []
    for number, written in iter_lines(file):
        line = written.strip()
        if not line:
            continue
        if header := _HEADER.fullmatch(line):
            trees.append(_Tree(header["name"], number))
        elif not trees:
            problem = "This is not a document's header. Start each with 'filename:<doc id=NAME'."
            raise at_line(file, number, problem)
        elif trees[-1].has_edge_list:
            _add_edge(trees[-1], line, file, number)
        elif line == EDGE_LIST:
            trees[-1].has_edge_list = True
        else:
            trees[-1].sentences.append(line.split())
    return trees


def _add_edge(tree: _Tree, line: str, file: Path, number: int) -> None:
    """Add one row. An unreadable row is an error, since it may be the header of another text."""
    match = _EDGE.fullmatch(line.lower())
    if match is None:
        problem = (
            "This edge cannot be read. Write a node such as 0_2_2, then Event or Conceiver, then "
            "the parent node and the label, with tabs between them."
        )
        raise at_line(file, number, problem)
    written_child, kind, written_parent, label = match.groups()
    child = _Node(*map(int, written_child.split("_")))
    parent = _Node(*map(int, written_parent.split("_")))
    if kind == "conceiver":
        tree.parents_of_source.setdefault(child, set()).add(parent)
    else:
        place = f"{file}, line {number}"
        tree.events.append(_Edge(child, parent, label, place, " ".join(line.split())))
        tree.event_nodes.add(child)


def _entries(tree: _Tree, notes: list[Note]) -> list[Entry]:
    document = DocumentSentences(tree.name, map(" ".join, tree.sentences), notes)
    for edge in tree.events:
        try:
            attitude = _attitude(tree, edge)
        except NoAttitude as reason:
            document.skip(edge.child.sentence, str(reason), edge.place, edge.written)
            continue
        if Mention(DUMMY) in attitude.source:
            notes.append(Note(SOURCE_ELSEWHERE, edge.place, edge.written))
        document.add(edge.child.sentence, attitude, edge.place)
    return document.entries("chains")


def _attitude(tree: _Tree, edge: _Edge) -> Attitude:
    label = _LABELS.get(edge.label)
    if label is None:
        raise NoAttitude("event without a known label")
    chain = []
    for source in _sources(tree, edge.parent):
        if source == _UNNAMED_SOURCE:
            chain.append(Mention(GEN))
        elif source.sentence == edge.child.sentence:
            chain.append(_mention(tree, source))
        else:
            chain.append(Mention(DUMMY))
    target = _mention(tree, edge.child)
    return Attitude(tuple(chain), target, label, score_of_label(label), edge.label)


def _sources(tree: _Tree, node: _Node) -> list[_Node]:
    """Return the sources from below the author down to `node`."""
    upwards: list[_Node] = []
    while node not in (_ROOT, _AUTHOR):
        if len(upwards) == MAX_CHAIN_DEPTH:
            raise NoAttitude("event below a cycle of sources, or too deep")
        upwards.append(node)
        parents = tree.parents_of_source.get(node, set())
        if node == _UNNAMED_SOURCE and not parents:
            break
        if node in tree.event_nodes and not parents:
            # The label then says how the event follows from the other, and not who holds it.
            raise NoAttitude("event below another event")
        if len(parents) != 1:
            raise NoAttitude("event below a source with no parent, or with several")
        (node,) = parents
    return upwards[::-1]


def _mention(tree: _Tree, node: _Node) -> Mention:
    words = tree.sentences[node.sentence] if 0 <= node.sentence < len(tree.sentences) else []
    mention = mention_of_words(words, node.first, node.last + 1)
    if mention is None:
        raise NoAttitude("event or source that lies outside the text")
    return mention
