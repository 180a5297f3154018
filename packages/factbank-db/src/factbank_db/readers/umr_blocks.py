"""The sentence blocks of a UMR file: words, concepts, alignments and modal edges."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from fact_eval import FactError, Mention, iter_lines, mention_at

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
