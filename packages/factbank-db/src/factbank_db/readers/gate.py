"""The LU corpus of Diab et al. (2009), as GATE XML. Not checked on real files."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from fact_eval import FactError
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import document_name, files_at
from factbank_db.readers.beliefs import Belief, belief_entries, read_xml

_LABELS = {"committedbelief": "CB", "noncommittedbelief": "NCB", "notapplicable": "NA"}
_LAYOUT_TYPE = "paragraph"


def read(path: Path) -> Corpus:
    """One document, or every .xml file under a folder. Each line of text is a sentence."""
    entries: list[Entry] = []
    notes: list[Note] = []
    for file in files_at(path, (".xml",), recursive=True):
        root = read_xml(file)
        text, nodes = _text_with_nodes(root, file)
        breaks = (match.span() for match in re.finditer(r"[\r\n]", text))
        beliefs = _beliefs(root, nodes, file, notes)
        entries += belief_entries(document_name(file, path), text, breaks, beliefs, notes)
    return Corpus("gate", entries, notes)


def _text_with_nodes(root: Element, file: Path) -> tuple[str, dict[str | None, int]]:
    """The text, and each node's true place in it: ids drift if line ends were converted."""
    body = root.find(".//TextWithNodes")
    if body is None:
        raise FactError(f"{file} has no TextWithNodes element; save it from GATE as GATE XML")
    pieces, nodes = [body.text or ""], {}
    length = len(pieces[0])
    for node in body:
        nodes[node.get("id")] = length
        pieces.append(node.tail or "")
        length += len(pieces[-1])
    return "".join(pieces), nodes


def _beliefs(
    root: Element, nodes: dict[str | None, int], file: Path, notes: list[Note]
) -> Iterator[Belief]:
    for number, annotation in enumerate(root.iter("Annotation"), 1):
        place, written = f"{file}, annotation {number}", annotation.get("Type", "")
        kind = re.sub(r"[\W_]", "", written.lower())
        label = _LABELS.get(kind.removesuffix("future"))
        start, end = annotation.get("StartNode"), annotation.get("EndNode")
        if label is None:
            if kind != _LAYOUT_TYPE:
                notes.append(Note("annotation of another type: skipped", place, written))
        elif start in nodes and end in nodes:
            yield Belief(nodes[start], nodes[end], label, place, kind.endswith("future"))
        else:
            notes.append(Note("annotation on an unknown node: skipped", place, f"{start}-{end}"))
