"""The LU corpus of Diab et al. (2009), which marks the author's committed beliefs.

Each event is a committed belief, a non-committed belief or not applicable, with no polarity. We
know of no public download, so ask the paper's authors for the files, which are GATE XML. This
reader follows what public readers of the corpus do, and has not been run on the real files.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from fact_eval import FactError
from factbank_db.corpus import Corpus, Entry, Note
from factbank_db.readers import MarkedBelief, belief_entries, document_name, read_files, read_xml
from factbank_db.sentences import trimmed
from factbank_db.stated_splits import FileNames, ReadOptions

#: The label of each annotation type, which is written here in lower case and without spaces.
_LABELS = {"committedbelief": "CB", "noncommittedbelief": "NCB", "notapplicable": "NA"}


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read one document, or every .xml file below a folder. Each line of text is a sentence."""

    def read_file(file: Path, notes: list[Note]) -> list[Entry]:
        xml = read_xml(file)
        text, node_offsets = _text_and_nodes(xml, file)
        lines = [line.span() for line in re.finditer(r"[^\r\n]+", text) if not line[0].isspace()]
        sentences = [trimmed(text, start, end) for start, end in lines]
        beliefs = _beliefs(xml, node_offsets, file, notes)
        return belief_entries(document_name(file, path), text, sentences, beliefs, notes)

    return read_files("gate", path, options, (".xml",), read_file, FileNames.DOCUMENTS)


def _text_and_nodes(xml: Element, file: Path) -> tuple[str, dict[str | None, int]]:
    """Return the document's text, and the offset in it of each node's id.

    The ids are meant to be offsets themselves, but are wrong once line endings were converted.
    """
    body = xml.find(".//TextWithNodes")
    if body is None:
        raise FactError(
            f"{file}: This file has no TextWithNodes element. Save it from GATE as GATE XML."
        )
    pieces = [body.text or ""]
    length = len(pieces[0])
    node_offsets = {}
    for node in body:
        node_offsets[node.get("id")] = length
        pieces.append(node.tail or "")
        length += len(pieces[-1])
    return "".join(pieces), node_offsets


def _beliefs(
    xml: Element, node_offsets: dict[str | None, int], file: Path, notes: list[Note]
) -> Iterator[MarkedBelief]:
    for number, annotation in enumerate(xml.iter("Annotation"), 1):
        place = f"{file}, annotation {number}"
        written_type = annotation.get("Type", "")
        plain_type = re.sub(r"[\W_]", "", written_type.lower())
        if plain_type == "paragraph":
            continue
        label = _LABELS.get(plain_type.removesuffix("future"))
        start, end = annotation.get("StartNode"), annotation.get("EndNode")
        if label is None:
            notes.append(Note("annotation of another type: skipped", place, written_type))
        elif start not in node_offsets or end not in node_offsets:
            notes.append(Note("annotation on an unknown node: skipped", place, f"{start}-{end}"))
        else:
            future = plain_type.endswith("future")
            yield MarkedBelief(node_offsets[start], node_offsets[end], label, place, future)
