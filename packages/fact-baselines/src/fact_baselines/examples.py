"""Gold records as training examples: each target with its tree of sources, and tags on words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fact_baselines.attitudes import SOURCE_PROJECTIONS, chain_of, label_of, score_of
from fact_baselines.config import Head
from fact_baselines.sentences import Kind, Sentence
from fact_eval import (
    AUTHOR_PROJECTIONS,
    LABELS,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
    Span,
    place,
    polarity_of,
    span_of,
)
from fact_train import Refused

#: An answer that the data does not give, so that no loss is taken on it.
UNKNOWN = -1

_POLARITIES = {"POS": "CT+", "UU": "UU", "NEG": "CT-"}


class Tag(IntEnum):
    """The yes-or-no questions that the tagger answers of each word."""

    #: A target starts here. Its opposite is the paper's class O.
    EVENT = 0
    #: A target with a source other than the author starts here.
    SOURCED = 1
    SOURCE = 2
    TARGET_GOES_ON = 3
    SOURCE_GOES_ON = 4


@dataclass
class Node:
    """One source of a target. `parent` is a place in the target's list of nodes."""

    columns: range
    parent: int = UNKNOWN
    label: int = UNKNOWN


@dataclass
class Target:
    """A target and its sources, of which the first is the author."""

    span: Span
    nodes: list[Node] = field(default_factory=lambda: [Node(range(1))])
    score: float | None = None
    weight: float = 1.0


@dataclass
class Example:
    """A sentence with all its targets. `covers` is the projection that it teaches."""

    sentence: Sentence
    head: int
    covers: str
    targets: list[Target] = field(default_factory=list)
    tags: NDArray[np.int8] | None = None


def classes_of(head: Head) -> Sequence[str]:
    """The labels that a head chooses from."""
    return tuple(_POLARITIES.values()) if head == "polarity" else LABELS


def coverage(head: Head, projection: str) -> str:
    """The projection that a head learns from, and predicts for, data under `projection`."""
    return projection if head == "pair" and projection not in AUTHOR_PROJECTIONS else "author"


def target_tag(covers: str) -> Tag:
    """The tag that marks the targets of a projection."""
    return Tag.SOURCED if covers in SOURCE_PROJECTIONS else Tag.EVENT


def gold_targets(record: Record, sentence: Sentence, head: Head, covers: str) -> list[Target]:
    """The record's targets in sentence order. A source that is not in the text is left out."""
    targets: dict[Span, Target] = {}
    for attitude in sorted(place(record.attitudes, record.text), key=lambda a: len(a.source)):
        span, chain = _target_span(attitude, record), chain_of(attitude)
        if chain and covers == "author":
            continue
        target = targets.setdefault(span, Target(span))
        node = _node_for(target, [_columns(mention, sentence) for mention in chain])
        if node is not None and node.label == UNKNOWN:
            node.label = _class_of(attitude, head)
            target.score = target.score if chain else score_of(attitude)
    return [targets[span] for span in sorted(targets)]


def given_targets(record: Record) -> list[Span]:
    """The distinct targets that a record names, whoever their sources are."""
    return sorted({_target_span(a, record) for a in place(record.attitudes, record.text)})


def _target_span(attitude: Attitude, record: Record) -> Span:
    if span := span_of(attitude.target):
        return span
    raise Refused(
        f"sentence {record.id}: the target {attitude.target.text!r} is not among its words. "
        "Correct it, or give its offsets."
    )


def _columns(source: Mention, sentence: Sentence) -> range:
    if span := span_of(source):
        return sentence.columns_of(span)
    if source.text not in UNPLACED_SOURCES[1:]:
        return range(0)
    return range(Kind[source.text], Kind[source.text] + 1)


def _node_for(target: Target, chain: Sequence[range]) -> Node | None:
    """The node at the end of `chain`. A source has one parent a target: the first one seen."""
    slot = 0
    for columns in chain:
        if not columns:
            return None
        known = [node.columns[0] for node in target.nodes]
        if columns[0] not in known:
            target.nodes.append(Node(columns, parent=slot))
            known.append(columns[0])
        parent, slot = slot, known.index(columns[0])
        if target.nodes[slot].parent != parent:
            return None
    return target.nodes[slot]


def _class_of(attitude: Attitude, head: Head) -> int:
    label = label_of(attitude)
    if label is None:
        return UNKNOWN
    return classes_of(head).index(_POLARITIES[polarity_of(label)] if head == "polarity" else label)


def word_tags(example: Example, exhaustive: bool) -> NDArray[np.int8]:
    """The answer to each tag for each column: 1, 0, or UNKNOWN where the data cannot say."""
    sentence, covers = example.sentence, example.covers
    tags = np.full((len(sentence.columns), len(Tag)), UNKNOWN, dtype=np.int8)
    if not exhaustive:
        return tags  # only some targets were labelled, so the other words are not known to be O
    tags[:, target_tag(covers)] = 0
    if covers != "author":
        tags[:, [Tag.SOURCED, Tag.SOURCE]] = 0
        tags[Kind.AUTHOR, Tag.SOURCE] = 1
    for target in example.targets:
        if columns := sentence.columns_of(target.span):
            _mark(tags, columns, target_tag(covers), Tag.TARGET_GOES_ON)
            for node in target.nodes[1:]:
                tags[columns[0], Tag.SOURCED] = 1
                _mark(tags, node.columns, Tag.SOURCE, Tag.SOURCE_GOES_ON)
    return tags


def _mark(tags: NDArray[np.int8], columns: range, starts: Tag, goes_on: Tag) -> None:
    tags[columns[0], starts] = 1
    tags[columns[0] : columns[-1], goes_on] = 1
    tags[columns[-1], goes_on] = 0
