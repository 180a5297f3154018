"""English UMR's modal graphs, from github.com/umr4nlp/umr-data (CC BY-SA 4.0).

A graph spans its document, and a record one sentence. So a source that the event's sentence does
not name is DUMMY, and an edge that gives no attitude is noted.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from fact_eval import DUMMY, GEN, MAX_CHAIN_DEPTH, Attitude, Mention, Record, score_of_label
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers.folders import document_name, files_at
from factbank_db.readers.umr_blocks import Block, Edge, read_blocks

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
