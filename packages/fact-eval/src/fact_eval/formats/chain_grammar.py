"""How the `chain` format spells a mention, and the grammar that a model decodes it under.

The grammar offers each target once, and each source once at each level of a target's chains, so
no view can be written twice. It does not enforce sentence order. A model that skips ahead by
mistake can go back for the targets that it missed.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.formats.base import NOTHING, Format
from fact_eval.formats.grammar import (
    END,
    Candidates,
    Choice,
    GrammarInput,
    GrammarState,
    Option,
    PieceKey,
    is_symbol,
    split_words,
    write_pieces,
)
from fact_eval.formats.spelling import label_spelled_by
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
_RESERVED = {COMMA, UP, QUOTE, AT, *UNPLACED_SOURCES}
_NEXT_TARGET, _LEVEL_UP = (COMMA,), (f" {UP}",)
_UNNAMED_SOURCES: dict[Option, Mention] = {(f" {name}",): Mention(name) for name in (GEN, DUMMY)}
_UNNAMED_OPTIONS = tuple(_UNNAMED_SOURCES)

Chain = tuple[Mention, ...]
_Targets = tuple[Mention, ...]


def _needs_quotes(words: str) -> bool:
    """Return whether `words` are several, or could be taken for a label, number or delimiter."""
    if not words.isalpha() and not WORD.fullmatch(words):
        return True
    lower = words.lower()
    is_label = label_spelled_by(lower) is not None
    is_number = words.isdigit() and words.isascii()
    return is_label or is_number or lower == NOTHING or words in _RESERVED


def _escape(text: str) -> str:
    return text.replace(QUOTE, QUOTE * 2)


@lru_cache(maxsize=1 << 16)
def _spell(words: str) -> Option:
    """Return the pieces of a mention's words, in quotation marks if they need them."""
    if _needs_quotes(words):
        return (f" {QUOTE}", *map(_escape, split_words(words)), QUOTE)
    return (f" {words}",)


def _spell_mention(mention: Mention, order: Sequence[Span]) -> Option:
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

    def spell_target(self, target: Mention, previous: Span) -> Option:
        """Return the pieces of a target that follows the target at `previous`."""
        places = self._places(target.text)
        return _spell_mention(target, target_order(places, previous) if len(places) > 1 else places)

    def spell_source(self, source: Mention, target: Mention) -> Option:
        """Return the pieces of a source of `target`."""
        places = self._places(source.text)
        return _spell_mention(source, source_order(places, target) if len(places) > 1 else places)

    def _places(self, words: str) -> Sequence[Span]:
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

    def opens_phrases(self, options: Sequence[Option]) -> bool:
        return self.limits.phrases or QUOTE in [option[-1] for option in options]

    spell_word = staticmethod(_spell)

    def spell_part(self, part: Mention) -> Option:
        return _spell_mention(part, order=())

    def spell_in_phrase(self, word: str) -> str:
        return _escape(word)


class _Progress(Struct, frozen=True, gc=False):
    """What an output has written so far."""

    #: The targets in the order written. The last one is the current target.
    targets: _Targets
    #: The spans of those targets.
    taken: set[Span]
    #: The chain of sources that is open now. It is empty for the author.
    chain: Chain = ()
    #: Every chain that has been opened for the current target, apart from the author's.
    opened: tuple[Chain, ...] = ()


class ChainGrammar:
    """The grammar for one sentence. Each `_after_` method returns the state after that part."""

    def __init__(self, format: Format, sentence: GrammarInput) -> None:
        self.format = format
        self.text = sentence.text
        self.limits = sentence.limits
        self.given_targets = sentence.given_targets
        self.candidates = _ChainCandidates(sentence)
        self.lookalikes = Lookalikes(sentence.text, sentence.key)
        self.coverage = coverage_of(sentence.projection)
        self.deepest = 0
        if self.coverage.chains:
            self.deepest = MAX_CHAIN_DEPTH
        elif self.coverage.sources:
            self.deepest = 1

    def target_choice(self, earlier: _Targets, taken: set[Span]) -> Choice:
        """Return the choice of the target after the `earlier` ones, whose spans are `taken`."""
        if not self.given_targets:
            return self.candidates.choice(taken, partial(self._after_target_words, earlier, taken))
        target = self.given_targets[len(earlier)]
        pieces = self.lookalikes.spell_target(target, _last_span(earlier))
        progress = _Progress((*earlier, target), taken)
        # A given target is certain, so it does not count in an attitude's confidence.
        return write_pieces(pieces, partial(self._after_mention, progress, None))

    def _after_target_words(
        self, earlier: _Targets, taken: set[Span], places: Sequence[Span]
    ) -> GrammarState:
        if len(places) == 1:
            return self._after_target(earlier, taken, places[0])
        free = [span for span in places if span not in taken]
        ahead = [span for span in free if span > _last_span(earlier)]
        return _which_place(ahead or free, set(), partial(self._after_target, earlier, taken))

    def _after_target(self, earlier: _Targets, taken: set[Span], span: Span) -> GrammarState:
        target = mention_at(self.text, *span)
        return self._after_mention(_Progress((*earlier, target), taken | {span}), target)

    def _after_source_words(
        self, progress: _Progress, taken: set[Span], places: Sequence[Span]
    ) -> GrammarState:
        if len(places) == 1:
            return self._after_placed_source(progress, places[0])
        order = source_order(places, progress.targets[-1])
        return _which_place(order, taken, partial(self._after_placed_source, progress))

    def _after_placed_source(self, progress: _Progress, span: Span) -> GrammarState:
        return self._after_source(progress, mention_at(self.text, *span))

    def _after_source(self, progress: _Progress, source: Mention) -> GrammarState:
        chain = (*progress.chain, source)
        deeper = _Progress(progress.targets, progress.taken, chain, (*progress.opened, chain))
        return self._after_mention(deeper, source)

    def _after_mention(self, progress: _Progress, mention: Mention | None) -> GrammarState:
        """A label comes next, or a deeper source if this level may go without a label."""
        is_author = not progress.chain
        if is_author and not self.coverage.author:
            return GrammarState(self._delimiter_or_source(progress, ()), mention)
        after_label = partial(self._after_label, progress)
        choices = [Choice(self.format.label_options, after_label, (), self.format.labels)]
        # The author's label of a given target is what the caller asked for.
        if self.limits.gaps and not (is_author and self.given_targets):
            choices += self._delimiter_or_source(progress, ())
        return GrammarState(choices, mention)

    def _after_label(self, progress: _Progress, number: int) -> GrammarState:
        """The output ends, or the next target comes, or another source of this target."""
        attitude = Attitude(progress.chain, progress.targets[-1], self.format.labels[number])
        if self.given_targets:
            may_go_on = len(progress.targets) < len(self.given_targets)
        else:
            may_go_on = self.candidates.has_room_for_target(progress.taken)
        delimiters: tuple[Option, ...] = (_NEXT_TARGET,) if may_go_on else ()
        if progress.chain and self._may_go_up(progress):
            delimiters += (_LEVEL_UP,)
        choices = [] if self.given_targets and may_go_on else [END]
        choices += self._delimiter_or_source(progress, delimiters)
        return GrammarState(choices, None, attitude)

    def _delimiter_or_source(
        self, progress: _Progress, delimiters: tuple[Option, ...]
    ) -> list[Choice]:
        """Return the ways to write one of `delimiters`, or a new source below the open chain."""
        if len(progress.chain) >= self.deepest or len(progress.opened) >= self.limits.most_sources:
            return [Choice(delimiters, partial(self._after_fixed_option, progress, delimiters))]
        unnamed, taken = self._open_sources(progress, progress.chain)
        fixed = delimiters + unnamed
        return [
            Choice(fixed, partial(self._after_fixed_option, progress, fixed)),
            self.candidates.choice(taken, partial(self._after_source_words, progress, taken)),
        ]

    def _after_fixed_option(
        self, progress: _Progress, options: Sequence[Option], number: int
    ) -> GrammarState:
        option = options[number]
        if option == _NEXT_TARGET:
            return GrammarState([self.target_choice(progress.targets, progress.taken)])
        if option == _LEVEL_UP:
            above = replace(progress, chain=progress.chain[:-1])
            delimiters = (_LEVEL_UP,) if self._may_go_up(above) else ()
            return GrammarState(self._delimiter_or_source(above, delimiters))
        return self._after_source(progress, _UNNAMED_SOURCES[option])

    def _may_go_up(self, progress: _Progress) -> bool:
        """Return whether some level above the open one can take another source."""
        if len(progress.opened) >= self.limits.most_sources:
            return False
        for depth in range(len(progress.chain)):
            unnamed, taken = self._open_sources(progress, progress.chain[:depth])
            if unnamed or self.candidates.has_free(taken):
                return True
        return False

    def _open_sources(
        self, progress: _Progress, chain: Chain
    ) -> tuple[tuple[Option, ...], set[Span]]:
        """Return the unnamed sources that may come below `chain`, and the spans that may not."""
        used = [] if self.limits.loops else [progress.targets[-1], *chain]
        unnamed = _UNNAMED_OPTIONS
        for opened in progress.opened:
            if opened[:-1] == chain:
                sibling = opened[-1]
                used.append(sibling)
                if sibling.start is None:
                    unnamed = tuple(each for each in unnamed if _UNNAMED_SOURCES[each] != sibling)
        taken = set()
        for mention in used:
            if mention.start is not None and mention.end is not None:
                taken.add((mention.start, mention.end))
        return unnamed, taken


def _last_span(targets: Sequence[Mention]) -> Span:
    return (span_of(targets[-1]) if targets else None) or BEFORE_ALL


def _which_place(
    order: Sequence[Span], taken: set[Span], then: Callable[[Span], GrammarState]
) -> GrammarState:
    """Return the state that takes the first place in `order`, or writes another's rank."""
    if len(order) == 1:
        return then(order[0])
    choices = []
    for rank, span in enumerate(order, start=1):
        if span not in taken:
            pieces = () if rank == 1 else (f" {rank}",)
            choices.append(write_pieces(pieces, partial(then, span)))
    return GrammarState(choices)
