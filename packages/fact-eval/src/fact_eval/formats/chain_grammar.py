"""The decoding grammar of the `chain` format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from fact_eval.formats.base import END, Shape, Step, forced, longer_or_done
from fact_eval.formats.chain_mentions import COMMA, QUOTE, UP, Sentence, escape, name, spell
from fact_eval.formats.placing import BEFORE_ALL, source_order, span_of, target_order
from fact_eval.formats.spelling import Spelling
from fact_eval.records import (
    AUTHOR_PROJECTIONS,
    DUMMY,
    GEN,
    MAX_CHAIN_DEPTH,
    Attitude,
    Mention,
    mention_at,
)
from fact_eval.words import Span

#: Given every place of the words just written, the ways to go on.
Named = Callable[[Sequence[Span]], Sequence[Step]]


class _Node(NamedTuple):
    """Where the output stands: its target, how many came before, and the open chain."""

    target: Mention
    number: int
    path: tuple[Mention, ...] = ()


@dataclass(frozen=True)
class ChainGrammar:
    spelling: Spelling
    sentence: Sentence
    projection: str
    shape: Shape
    targets: Sequence[Mention] | None

    @cached_property
    def depth(self) -> int:
        if self.projection in AUTHOR_PROJECTIONS:
            return 0
        return 1 if self.projection == "source-target" else MAX_CHAIN_DEPTH

    @cached_property
    def spelled_words(self) -> list[tuple[str, Sequence[str], list[Span]]]:
        """Each distinct word's first piece, its other pieces, and its places."""
        text, groups = self.sentence.text, self.sentence.word_groups.values()
        spelled = [(spell(text[slice(*spans[0])]), spans) for spans in groups]
        return [(pieces[0], pieces[1:], spans) for pieces, spans in spelled]

    def next_target(self, previous: Span, number: int) -> Sequence[Step]:
        """The ways to name a target that lies after `previous`."""
        if self.targets:
            target = self.targets[number]
            pieces = name(target, target_order(self.sentence.alike(target.text), previous))
            return forced(pieces, partial(self.at_node, _Node(target, number)))
        return self.mentions(previous, partial(self.which_target, previous, number))

    def which_target(self, previous: Span, number: int, spans: Sequence[Span]) -> Sequence[Step]:
        order = [span for span in spans if span > previous]
        return self.ranks(order, lambda target: self.at_node(_Node(target, number)))

    def which_source(self, node: _Node, spans: Sequence[Span]) -> Sequence[Step]:
        return self.ranks(source_order(spans, node.target), partial(self.descend, node))

    def ranks(
        self, order: Sequence[Span], then: Callable[[Mention], Sequence[Step]]
    ) -> Sequence[Step]:
        """Go on with the first occurrence, or write the number of another."""
        first, *others = (mention_at(self.sentence.text, *span) for span in order)
        numbered = [
            Step(f" {rank}", partial(then, mention), mention)
            for rank, mention in enumerate(others, start=2)
        ]
        return [Step("", partial(then, first), first), *numbered]

    def mentions(self, after: Span, named: Named) -> list[Step]:
        """The first pieces of every mention that has a place after `after`."""
        steps = [
            Step(
                first,
                partial(forced, rest, partial(named, spans)) if rest else partial(named, spans),
            )
            for first, rest, spans in self.spelled_words
            if spans[-1] > after
        ]
        if self.shape.phrases and self.has_phrase(after):
            steps.append(Step(f" {QUOTE}", partial(self.phrases, after, named)))
        return steps

    def has_phrase(self, after: Span) -> bool:
        words = self.sentence.words
        return len(words) > 1 and (words[-2][0], words[-1][1]) > after

    def phrases(self, after: Span, named: Named) -> Sequence[Step]:
        text, words = self.sentence.text, self.sentence.words

        def close(first: Span, mention: Mention) -> Sequence[Step]:
            span = span_of(mention) or BEFORE_ALL
            if span == first or span <= after:
                return []
            return [Step(QUOTE, lambda: named(self.sentence.alike(mention.text)))]

        return [
            Step(
                escape(text[slice(*word)]),
                partial(longer_or_done, text, words, index, index, partial(close, word), escape),
            )
            for index, word in enumerate(words[:-1])
            if (word[0], words[-1][1]) > after
        ]

    def descend(self, node: _Node, source: Mention) -> Sequence[Step]:
        return self.at_node(node._replace(path=(*node.path, source)))

    def at_node(self, node: _Node) -> Sequence[Step]:
        """After a target or a source: its label, or the source below a level that has none."""
        if self.projection == "source-target" and not node.path:
            return self.sources(node)
        then = partial(self.after_label, node)
        steps = [
            Step(f" {word}", then, attitude=Attitude(node.path, node.target, label))
            for label, (word,) in self.spelling.items()
        ]
        may_skip = self.shape.gaps and (node.path or not self.targets)
        return [*steps, *self.sources(node)] if may_skip else steps

    def sources(self, node: _Node) -> list[Step]:
        if len(node.path) >= self.depth:
            return []
        unplaced = [
            Step(f" {source.text}", partial(self.descend, node, source), source)
            for source in (Mention(GEN), Mention(DUMMY))
        ]
        return unplaced + self.mentions(BEFORE_ALL, partial(self.which_source, node))

    def after_label(self, node: _Node) -> Sequence[Step]:
        return [*self.after_entry(node), *self.after_up(node)]

    def after_up(self, node: _Node) -> Sequence[Step]:
        steps = self.sources(node)
        if node.path:
            steps.append(Step(f" {UP}", partial(self.after_up, node._replace(path=node.path[:-1]))))
        return steps

    def after_entry(self, node: _Node) -> Sequence[Step]:
        span = span_of(node.target) or BEFORE_ALL
        more = Step(COMMA, partial(self.next_target, span, node.number + 1))
        if self.targets:
            return [more] if node.number + 1 < len(self.targets) else [END]
        return [END, more] if self.sentence.words[-1] > span else [END]
