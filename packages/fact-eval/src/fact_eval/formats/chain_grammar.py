"""How the `chain` format spells a mention, and the grammar that a model decodes it under.

The grammar offers each target once, and each source once at each level of a target's chains, so
no view can be written twice. It does not enforce sentence order. A model that skips ahead by
mistake can go back for the targets that it missed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.formats.base import NOTHING, Format
from fact_eval.formats.grammar import (
    END,
    Candidates,
    Choice,
    GrammarLimits,
    GrammarState,
    Option,
    PieceKey,
    is_symbol,
    split_words,
    write_pieces,
)
from fact_eval.formats.spelling import LabelReader
from fact_eval.mentions import (
    BEFORE_ALL,
    WORD,
    Span,
    occurrences,
    source_order,
    span_of,
    target_order,
    word_spans,
)
from fact_eval.projections import coverage_of
from fact_eval.records import (
    DUMMY,
    GEN,
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    mention_at,
)

COMMA, UP, QUOTE, AT = ",", "|", '"', "@"
NUMBER = re.compile(r"[0-9]+")
_RESERVED = {COMMA, UP, QUOTE, AT, *UNPLACED_SOURCES}
_UNNAMED_SOURCES = (Mention(GEN), Mention(DUMMY))
_UNNAMED_OPTIONS = tuple((f" {source.text}",) for source in _UNNAMED_SOURCES)

Chain = tuple[Mention, ...]


def _needs_quotes(words: str) -> bool:
    """Return whether `words` are several, or could be taken for a label, number or delimiter."""
    return (
        not WORD.fullmatch(words)
        or words in _RESERVED
        or words.lower() == NOTHING
        or NUMBER.fullmatch(words) is not None
        or LabelReader().exact(words) is not None
    )


def _escape(text: str) -> str:
    return text.replace(QUOTE, QUOTE * 2)


@lru_cache(maxsize=1 << 16)
def _spell(words: str) -> Option:
    """Return the pieces of a mention's words, in quotation marks if they need them."""
    if _needs_quotes(words):
        return (f" {QUOTE}", *map(_escape, split_words(words)), QUOTE)
    return (f" {words}",)


def spell_mention(mention: Mention, order: Sequence[Span]) -> Option:
    """Return a mention's pieces, with its rank in `order` unless it is the first there.

    A mention that is not in `order` starts or ends inside a word, and gets its offset.
    """
    span = span_of(mention)
    if span is None and mention.text in UNPLACED_SOURCES:
        return (f" {mention.text}",)
    pieces = _spell(mention.text)
    if span is None:
        return pieces
    if span not in order:
        return (*pieces, f" {AT}{mention.start}")
    rank = order.index(span) + 1
    return pieces if rank == 1 else (*pieces, f" {rank}")


class Lookalikes:
    """Finds the places in a sentence whose words a model with this `key` cannot tell apart."""

    def __init__(self, text: str, key: PieceKey | None) -> None:
        self.text = text
        self.key = key
        self._places_by_length: dict[int, dict[object, list[Span]]] = {}

    def places(self, words: str) -> Sequence[Span]:
        """Return every run of the sentence's words that is written as `words` is."""
        if self.key is None:
            return occurrences(words, self.text)
        length = max(1, len(split_words(words)))
        if length not in self._places_by_length:
            self._places_by_length[length] = self._runs_of(length, self.key)
        return self._places_by_length[length].get(_signature(words, self.key), [])

    def _runs_of(self, length: int, key: PieceKey) -> dict[object, list[Span]]:
        spans = word_spans(self.text)
        runs: dict[object, list[Span]] = {}
        for (start, _), (_, end) in zip(spans, spans[length - 1 :], strict=False):
            runs.setdefault(_signature(self.text[start:end], key), []).append((start, end))
        return runs


def _signature(words: str, key: PieceKey) -> object:
    # The grammar leaves symbols out, so they must not count in the rank of a real word.
    return is_symbol(words), tuple(map(key, _spell(words)))


class _ChainCandidates(Candidates):
    """A sentence's mentions, as the `chain` format spells them.

    A model often copies a quotation mark of the sentence. So wherever one is allowed, any single
    word may follow it. Otherwise the model would be forced on to a number or a longer phrase.
    """

    phrase_opening = (f" {QUOTE}",)
    phrase_closing = (QUOTE,)
    shortest_phrase = 1

    def __init__(self, text: str, limits: GrammarLimits, key: PieceKey) -> None:
        super().__init__(text, limits, key)
        self.opens_phrases |= QUOTE in [option[-1] for option in self.options]

    spell_word = staticmethod(_spell)

    def spell_part(self, part: Mention) -> Option:
        return spell_mention(part, order=())

    def spell_in_phrase(self, word: str) -> str:
        return _escape(word)


class _Progress(Struct, frozen=True):
    """What an output has written so far."""

    #: The targets in the order written. The last one is the current target.
    targets: tuple[Mention, ...]
    #: The chain of sources that is open now. It is empty for the author.
    chain: Chain = ()
    #: Every chain that has been opened for the current target, apart from the author's.
    opened: tuple[Chain, ...] = ()


class ChainGrammar:
    """The grammar for one sentence. Each `_after_` method returns the state after that part."""

    def __init__(
        self,
        format: Format,
        text: str,
        projection: str,
        limits: GrammarLimits,
        given_targets: Sequence[Mention] | None,
        key: PieceKey,
    ) -> None:
        self.format = format
        self.text = text
        self.limits = limits
        self.given_targets = given_targets
        self.candidates = _ChainCandidates(text, limits, key)
        self.lookalikes = Lookalikes(text, key)
        self.coverage = coverage_of(projection)
        self.deepest = 0
        if self.coverage.chains:
            self.deepest = MAX_CHAIN_DEPTH
        elif self.coverage.sources:
            self.deepest = 1

    def target_choices(self, earlier: tuple[Mention, ...]) -> list[Choice]:
        """Return the ways to name the target that follows the `earlier` ones."""
        previous = (span_of(earlier[-1]) if earlier else None) or BEFORE_ALL

        def after_target(target: Mention) -> GrammarState:
            return self._after_mention(_Progress((*earlier, target)), target)

        if self.given_targets:
            target = self.given_targets[len(earlier)]
            order = target_order(self.lookalikes.places(target.text), previous)
            # A given target is certain, so it does not count in an attitude's confidence.
            labelling = partial(self._after_mention, _Progress((*earlier, target)), None)
            return [write_pieces(spell_mention(target, order), labelling)]

        taken = _spans(earlier)

        def after_words(places: Sequence[Span]) -> GrammarState:
            if len(places) == 1:
                return after_target(mention_at(self.text, *places[0]))
            free = [span for span in places if span not in taken]
            ahead = [span for span in free if span > previous]
            return self._which_place(ahead or free, set(), after_target)

        return self.candidates.choices(taken, after_words)

    def _source_choices(self, progress: _Progress) -> Iterator[Choice]:
        """Yield the ways to name a new source below the open chain. There may be none."""
        if len(progress.chain) >= self.deepest or len(progress.opened) >= self.limits.most_sources:
            return
        siblings, closed = [], []
        for chain in progress.opened:
            if chain[:-1] == progress.chain:
                siblings.append(chain[-1])
                if chain[-1].start is None:
                    closed.append(_UNNAMED_SOURCES.index(chain[-1]))
        if len(closed) < len(_UNNAMED_SOURCES):
            yield Choice(_UNNAMED_OPTIONS, partial(self._after_unnamed_source, progress), closed)
        target = progress.targets[-1]
        taken = _spans(siblings if self.limits.loops else [*siblings, *progress.chain, target])
        if self.candidates.has_free(taken):
            after_words = partial(self._after_source_words, progress, taken)
            yield from self.candidates.choices(taken, after_words)

    def _after_unnamed_source(self, progress: _Progress, number: int) -> GrammarState:
        return self._after_source(progress, _UNNAMED_SOURCES[number])

    def _after_source_words(
        self, progress: _Progress, taken: set[Span], places: Sequence[Span]
    ) -> GrammarState:
        order = source_order(places, progress.targets[-1]) if len(places) > 1 else places
        return self._which_place(order, taken, partial(self._after_source, progress))

    def _after_source(self, progress: _Progress, source: Mention) -> GrammarState:
        chain = (*progress.chain, source)
        deeper = _Progress(progress.targets, chain, (*progress.opened, chain))
        return self._after_mention(deeper, source)

    def _which_place(
        self, order: Sequence[Span], taken: set[Span], then: Callable[[Mention], GrammarState]
    ) -> GrammarState:
        """Return the state that takes the first place in `order`, or writes another's rank."""
        if len(order) == 1:
            return then(mention_at(self.text, *order[0]))
        choices = []
        for rank, span in enumerate(order, start=1):
            if span not in taken:
                pieces = () if rank == 1 else (f" {rank}",)
                choices.append(write_pieces(pieces, partial(then, mention_at(self.text, *span))))
        return GrammarState(choices)

    def _after_mention(self, progress: _Progress, mention: Mention | None) -> GrammarState:
        """A label comes next, or a deeper source if this level may go without a label."""
        is_author = not progress.chain
        if is_author and not self.coverage.author:
            return GrammarState(list(self._source_choices(progress)), mention)
        after_label = partial(self._after_label, progress)
        choices = [Choice(self.format.label_options, after_label, labels=self.format.labels)]
        # The author's label of a given target is what the caller asked for.
        if self.limits.gaps and not (is_author and self.given_targets):
            choices += self._source_choices(progress)
        return GrammarState(choices, mention)

    def _after_label(self, progress: _Progress, number: int) -> GrammarState:
        """The output ends, or the next target comes, or another source of this target."""
        attitude = Attitude(progress.chain, progress.targets[-1], self.format.labels[number])
        choices = [*self._closing_choices(progress.targets), *self._further_sources(progress)]
        return GrammarState(choices, attitude=attitude)

    def _further_sources(self, progress: _Progress) -> Iterator[Choice]:
        """Yield the ways to name a source below the open chain, or to go up a level first."""
        yield from self._source_choices(progress)
        if progress.chain:
            above = replace(progress, chain=progress.chain[:-1])
            # Few outputs go up, so only the first of the choices there is made for now.
            if any(self._further_sources(above)):
                yield write_pieces(
                    (f" {UP}",), lambda: GrammarState(list(self._further_sources(above)))
                )

    def _closing_choices(self, targets: tuple[Mention, ...]) -> list[Choice]:
        """Return the ways to finish with the current target: the end, or a comma."""
        comma = write_pieces((COMMA,), lambda: GrammarState(self.target_choices(targets)))
        if self.given_targets:
            return [comma] if len(targets) < len(self.given_targets) else [END]
        return [END, comma] if self.candidates.has_room_for_target(_spans(targets)) else [END]


def _spans(mentions: Sequence[Mention]) -> set[Span]:
    """Return the spans of those mentions that have offsets."""
    spans = set()
    for mention in mentions:
        if mention.start is not None and mention.end is not None:
            spans.add((mention.start, mention.end))
    return spans
