"""Turn gold records into training examples.

An example has a tree of sources for each target, and the right answer to each tag for each
column. The tag `EVENT` gives the 2022 paper's class O: a word is O if that tag is 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fact_baselines.config import HeadKind
from fact_baselines.sentences import ColumnKind, TokenizedSentence
from fact_eval import (
    DUMMY,
    GEN,
    LABELS,
    Attitude,
    Coverage,
    Mention,
    Record,
    Span,
    chain_of,
    coverage_of,
    label_of,
    place,
    polarity_label,
    score_of,
    span_of,
)
from fact_train import Refused

#: Stands for an answer that the data does not give. It adds nothing to the loss.
UNKNOWN = -1

_POLARITY_CLASSES = ("CT+", "UU", "CT-")


class WordTag(IntEnum):
    """The yes-or-no questions that the tagger answers for each column."""

    #: A target starts here.
    EVENT = 0
    #: A target that has a source other than the author starts here.
    SOURCED_EVENT = 1
    #: A source starts here.
    SOURCE = 2
    #: The target that holds this column also holds the next one.
    TARGET_CONTINUES = 3
    #: The source that holds this column also holds the next one.
    SOURCE_CONTINUES = 4


@dataclass
class SourceNode:
    """One source in the tree of a target."""

    columns: range
    #: The parent's place in the target's list of sources. The author has no parent.
    parent: int = UNKNOWN
    #: The place of this source's label in `classes_of(head)`.
    label: int = UNKNOWN


def _author_only() -> list[SourceNode]:
    return [SourceNode(range(ColumnKind.AUTHOR, ColumnKind.AUTHOR + 1))]


@dataclass
class TargetTree:
    """A target and its sources. The first source is always the author."""

    span: Span
    sources: list[SourceNode] = field(default_factory=_author_only)
    #: The author's score, and its weight in the regression loss.
    score: float | None = None
    weight: float = 1.0


@dataclass
class SpanExample:
    """A sentence with all of its targets."""

    sentence: TokenizedSentence
    #: Which corpus's head the sentence goes through.
    head_number: int
    #: Which attitudes the example teaches, or the prediction reports.
    coverage: Coverage
    targets: list[TargetTree] = field(default_factory=list)
    #: The result of `word_tags`. Only the training examples of `tagger` and `pair` have it.
    tags: NDArray[np.int8] | None = None


def classes_of(head: HeadKind) -> Sequence[str]:
    """Return the labels that a kind of head chooses from."""
    return _POLARITY_CLASSES if head == "polarity" else LABELS


def predicted_projection(head: HeadKind, projection: str) -> str:
    """Return the projection that a kind of head learns and predicts from data in `projection`."""
    if head == "pair" and coverage_of(projection).sources:
        return projection
    return "author"


def target_tag(coverage: Coverage) -> WordTag:
    """Return the tag that marks the targets which a projection with this coverage lists."""
    return WordTag.EVENT if coverage.author else WordTag.SOURCED_EVENT


def given_targets(record: Record) -> list[Span]:
    """Return the span of each different target that `record` lists, in sentence order."""
    attitudes = place(record.attitudes, record.text)
    return sorted({_target_span(attitude, record) for attitude in attitudes})


def gold_targets(
    record: Record, sentence: TokenizedSentence, head: HeadKind, coverage: Coverage
) -> list[TargetTree]:
    """Return the targets of a gold record in sentence order, each with its tree of sources.

    An attitude that does not fit in the tree is left out: see `_add_chain`.
    """
    targets: dict[Span, TargetTree] = {}
    attitudes = place(record.attitudes, record.text)
    for attitude in sorted(attitudes, key=lambda attitude: len(attitude.source)):
        span = _target_span(attitude, record)
        chain = chain_of(attitude)
        if chain and not coverage.sources:
            continue
        target = targets.setdefault(span, TargetTree(span))
        node = _add_chain(target, [_source_columns(source, sentence) for source in chain])
        if node is not None and node.label == UNKNOWN:
            node.label = _class_number(attitude, head)
            if not chain:
                target.score = score_of(attitude)
    return [targets[span] for span in sorted(targets)]


def _target_span(attitude: Attitude, record: Record) -> Span:
    span = span_of(attitude.target)
    if span is None:
        raise Refused(
            f"Sentence {record.id}: The target {attitude.target.text!r} is not among its words. "
            "Correct the target, or give its offsets."
        )
    return span


def _source_columns(source: Mention, sentence: TokenizedSentence) -> range:
    """Return the columns of a source. There are none if the sentence does not hold it."""
    span = span_of(source)
    if span is not None:
        return sentence.columns_of(span)
    if source.text in (GEN, DUMMY):
        column = ColumnKind[source.text]
        return range(column, column + 1)
    return range(0)


def _add_chain(target: TargetTree, chain: Sequence[range]) -> SourceNode | None:
    """Add the sources of `chain` to the target's tree, and return the innermost one.

    Return None if one of them has no columns, or is already in the tree under another parent.
    """
    parent = 0
    for columns in chain:
        if not columns:
            return None
        first_columns = [node.columns.start for node in target.sources]
        if columns.start not in first_columns:
            target.sources.append(SourceNode(columns, parent))
            first_columns.append(columns.start)
        child = first_columns.index(columns.start)
        if target.sources[child].parent != parent:
            return None
        parent = child
    return target.sources[parent]


def _class_number(attitude: Attitude, head: HeadKind) -> int:
    label = label_of(attitude)
    if label is None:
        return UNKNOWN
    if head == "polarity":
        label = polarity_label(label)
    return classes_of(head).index(label)


def word_tags(example: SpanExample, exhaustive: bool) -> NDArray[np.int8]:
    """Return the answers [columns, tags]. Each is 1, 0, or UNKNOWN where the data cannot say.

    `exhaustive` says whether all of the sentence's targets are labelled. If they are not, any
    other word may be a target too, so the sentence teaches the tagger nothing.
    """
    sentence = example.sentence
    tags = np.full((len(sentence.columns), len(WordTag)), UNKNOWN, dtype=np.int8)
    if not exhaustive:
        return tags
    starts_target = target_tag(example.coverage)
    tags[:, starts_target] = 0
    if example.coverage.sources:
        tags[:, [WordTag.SOURCED_EVENT, WordTag.SOURCE]] = 0
        tags[ColumnKind.AUTHOR, WordTag.SOURCE] = 1
    for target in example.targets:
        columns = sentence.columns_of(target.span)
        if not columns:
            continue
        _tag_mention(tags, columns, starts_target, WordTag.TARGET_CONTINUES)
        for source in target.sources[1:]:
            tags[columns.start, WordTag.SOURCED_EVENT] = 1
            _tag_mention(tags, source.columns, WordTag.SOURCE, WordTag.SOURCE_CONTINUES)
    return tags


def _tag_mention(
    tags: NDArray[np.int8], columns: range, starts: WordTag, continues: WordTag
) -> None:
    first, last = columns[0], columns[-1]
    tags[first, starts] = 1
    tags[first:last, continues] = 1
    tags[last, continues] = 0
