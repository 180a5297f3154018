"""`(said true) (Wu nest (double true))`: the trees that BeLeaf writes."""

import re
from collections.abc import Iterator

from fact_eval.formats.spelling import LabelReader
from fact_eval.records import AUTHOR, MAX_CHAIN_DEPTH, Attitude, Mention

_NEST = re.compile(r"\(\s*([^()\s][^()]*?)\snest\s*(?=\()")
_BRACKET = re.compile(r"[()]")
_SEPARATORS = " \t\n,;"


def parse_trees(output: str, reader: LabelReader) -> tuple[list[Attitude], list[str]]:
    """The attitudes of an output, and the fragments that are no tree."""
    attitudes: list[Attitude] = []
    malformed: list[str] = []

    def visit(trees: str, chain: tuple[Mention, ...]) -> None:
        for tree, whole in _siblings(trees):
            nest = _NEST.match(tree) if whole and len(chain) < MAX_CHAIN_DEPTH else None
            if nest:
                source = nest[1].strip()
                below = chain if source == AUTHOR and trees is output else (*chain, Mention(source))
                visit(tree[nest.end() : -1], below)
            elif whole and (attitude := _leaf(tree[1:-1], chain, reader)):
                attitudes.append(attitude)
            else:
                malformed.append(tree)

    visit(output, ())
    return attitudes, malformed


def _siblings(trees: str) -> Iterator[tuple[str, bool]]:
    """Each balanced tree, and whatever stands between them, with whether it is a tree."""
    depth = start = 0
    for bracket in _BRACKET.finditer(trees):
        if bracket[0] == "(":
            if depth == 0:
                if between := trees[start : bracket.start()].strip(_SEPARATORS):
                    yield between, False
                start = bracket.start()
            depth += 1
        elif depth:
            depth -= 1
            if depth == 0:
                yield trees[start : bracket.end()], True
                start = bracket.end()
    if rest := trees[start:].strip(_SEPARATORS):
        yield rest, False


def _leaf(body: str, chain: tuple[Mention, ...], reader: LabelReader) -> Attitude | None:
    words = body.split()
    if len(words) < 2 or _BRACKET.search(body):
        return None
    # `possibly true` is one label, and `not true` is none: neither may be read as `true`.
    length = 2 if len(words) > 2 and reader.exact(" ".join(words[-2:])) else 1
    if length == 1 and len(words) > 2 and words[-2].lower() == "not":
        return None
    label = reader.read([" ".join(words[-length:])])
    return Attitude(chain, Mention(" ".join(words[:-length])), label) if label else None
