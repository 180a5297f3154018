"""The parts from which each format builds its decoding grammar.

A grammar is a chain of states. A state offers a few choices, such as "a label" or "a word of the
sentence", and each option of a choice leads to the next state. A sentence's options are listed
once and offered again in many states, so a search needs to tokenize them only once.

Every state can be continued to the end of an output.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from msgspec import Struct

from fact_eval.mentions import WORD, Span, span_of, word_spans
from fact_eval.records import Attitude, Mention, Record, mention_at

#: One thing that may be written next, as the pieces that a tokenizer encodes one by one.
Option = tuple[str, ...]
#: Tells pieces apart. A model passes its tokenizer, which may give two words the same ids.
PieceKey = Callable[[str], Hashable]

_SPACED_WORD = re.compile(rf"\s*(?:{WORD.pattern})")
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
#: A longer stretch of a word before or after a mention is too particular to recur.
_LONGEST_AFFIX = 6


class ReusedOptions(tuple[Option, ...]):
    """Options that many states offer. A search finds their tokens without reading them all."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Choice(Struct, frozen=True, gc=False):
    """Options of one kind. `then` takes the number of the one written and gives the next state."""

    options: tuple[Option, ...]
    #: This is None in `END` alone.
    then: Callable[[int], "GrammarState"] | None
    #: The numbers of the options that are not allowed here.
    closed: Collection[int] = ()
    #: If the options are labels, the label that each one spells.
    labels: tuple[str, ...] = ()


class GrammarState(Struct, frozen=True, gc=False):
    """What may be written next, and the mention or attitude that has just been completed."""

    choices: Sequence[Choice]
    mention: Mention | None = None
    attitude: Attitude | None = None


#: The choice to end the output.
END = Choice(((),), None)


def write_pieces(pieces: Option, then: Callable[[], GrammarState]) -> Choice:
    """Return the choice whose only option is to write `pieces`, which may be empty."""
    return Choice((pieces,), lambda _: then())


def split_words(text: str) -> list[str]:
    """Return `text` as pieces of one word each, with the space that comes before the word."""
    return _SPACED_WORD.findall(text)


def is_symbol(words: str) -> bool:
    """Return whether `words` has no letter and no digit, as punctuation has none."""
    return _LETTER_OR_DIGIT.search(words) is None


@dataclass(frozen=True)
class GrammarLimits:
    """What a grammar allows. A run stores the limits that its training data needs.

    A stored run that lacks one of these fields gets the field's default.
    """

    #: Whether a mention may have several words.
    phrases: bool = True
    #: Whether a level of a chain may go without a label.
    gaps: bool = True
    #: Whether a source may be its own target, or stand twice in one chain.
    loops: bool = False
    #: The mentions without a letter or digit that are allowed, such as `%`.
    symbols: tuple[str, ...] = ()
    #: What may stand before and after a mention inside a word: `("", "not")` for `cannot`.
    affixes: tuple[tuple[str, str], ...] = ()
    #: How many sources one target may have, over all of its chains.
    most_sources: int = 6

    @classmethod
    def needed_for(cls, records: Iterable[Record]) -> Self:
        """Return the limits that allow the kinds of attitudes that `records` have."""
        phrases = gaps = loops = False
        symbols: set[str] = set()
        affixes: set[tuple[str, str]] = set()
        most_sources = cls.most_sources
        for record in records:
            mentions = {m for each in record.attitudes for m in (*each.source, each.target)}
            phrases |= any(not WORD.fullmatch(mention.text) for mention in mentions)
            symbols |= {mention.text for mention in mentions if is_symbol(mention.text)}
            affixes |= _affixes_around(mentions, record.text)
            loops |= any(_has_loop(attitude) for attitude in record.attitudes)
            for chains in _chains_by_target(record.attitudes):
                gaps |= any(chain[:-1] not in chains for chain in chains if chain)
                levels = {chain[: depth + 1] for chain in chains for depth in range(len(chain))}
                most_sources = max(most_sources, len(levels))
        return cls(
            phrases, gaps, loops, tuple(sorted(symbols)), tuple(sorted(affixes)), most_sources
        )

    def allows(self, words: str) -> bool:
        """Return whether `words` may be a mention."""
        return words.isalnum() or not is_symbol(words) or words in self.symbols

    def parts_of(self, word: Span, text: str) -> list[Span]:
        """Return the parts of a word that may be mentions, such as the `can` of `cannot`."""
        parts = []
        for before, after in self.affixes:
            start, end = word[0] + len(before), word[1] - len(after)
            around = (text[word[0] : start].lower(), text[end : word[1]].lower())
            if start < end and around == (before, after) and self.allows(text[start:end]):
                parts.append((start, end))
        return parts


def _chains_by_target(attitudes: Iterable[Attitude]) -> Iterable[set[tuple[Mention, ...]]]:
    chains: defaultdict[Mention, set[tuple[Mention, ...]]] = defaultdict(set)
    for attitude in attitudes:
        chains[attitude.target].add(attitude.source)
    return chains.values()


def _has_loop(attitude: Attitude) -> bool:
    """Return whether two of an attitude's mentions stand at the same place."""
    mentions = (*attitude.source, attitude.target)
    spans = [span_of(mention) for mention in mentions if mention.start is not None]
    return len(set(spans)) < len(spans)


def _affixes_around(mentions: Iterable[Mention], text: str) -> set[tuple[str, str]]:
    """Return the rest of the word, before and after, for each mention that is part of a word."""
    affixes = set()
    words = word_spans(text)
    for start, end in set(filter(None, map(span_of, mentions))).difference(words):
        for word_start, word_end in words:
            if word_start <= start and end <= word_end:
                before, after = text[word_start:start], text[end:word_end]
                if max(len(before), len(after)) <= _LONGEST_AFFIX:
                    affixes.add((before.lower(), after.lower()))
    return affixes


class GrammarInput(Struct, frozen=True):
    """The sentence that a grammar is for, and the other arguments of `Format.grammar`."""

    text: str
    projection: str
    limits: GrammarLimits
    given_targets: Sequence[Mention] | None
    key: PieceKey


#: Takes every place of the words that were just written, and gives the next state.
AfterWords = Callable[[Sequence[Span]], GrammarState]


class Candidates:
    """The mentions that one sentence offers, each written as it stands, after `space`.

    Words that a model cannot tell apart, such as a repeated word, share one option. A format that
    spells mentions in another way overrides the `spell_` methods and the phrase delimiters.
    """

    phrase_opening: Option = ()
    phrase_closing: Option = ()
    #: The fewest words that may stand between those two delimiters.
    shortest_phrase = 2

    def __init__(self, sentence: GrammarInput, space: str = "") -> None:
        self.text = sentence.text
        self.limits = sentence.limits
        self.key = key = sentence.key
        self.space = space
        self.words = word_spans(self.text)
        options: list[Option] = []
        #: For each option of a word, the places of that word in sentence order.
        self._places: list[list[Span]] = []
        self._option_at: dict[Span, int] = {}
        numbers: dict[Hashable, int] = {}
        for span, option in self._words_and_parts():
            identity = key(option[0]) if len(option) == 1 else tuple(map(key, option))
            number = self._option_at[span] = numbers.setdefault(identity, len(options))
            if number == len(options):
                options.append(option)
                self._places.append([span])
            else:
                self._places[number].append(span)
        #: If there is a first phrase, a last option opens phrases, after the options of the words.
        self._first_phrase = next(self._phrases(), None) if self.opens_phrases(options) else None
        if self._first_phrase:
            options.append(self.phrase_opening)
        self._options = ReusedOptions(options)

    def opens_phrases(self, options: Sequence[Option]) -> bool:
        """Return whether `phrase_opening` is offered beside the `options` of the words."""
        return self.limits.phrases

    def spell_word(self, word: str) -> Option:
        """Return the pieces of a mention of one word."""
        return (self.space + word,)

    def spell_part(self, part: Mention) -> Option:
        """Return the pieces of a mention that is a part of a word."""
        return self.spell_word(part.text)

    def spell_in_phrase(self, word: str) -> str:
        """Return the piece for one word of a phrase. `word` includes the space before it."""
        return word

    def choice(self, taken: set[Span], then: AfterWords) -> Choice:
        """Return the choice of a mention that has a place which is not in `taken`."""
        closed = set()
        for span in taken:
            number = self._option_at.get(span)
            if number is not None and taken.issuperset(self._places[number]):
                closed.add(number)
        if self._first_phrase in taken and taken.issuperset(self._phrases()):
            closed.add(len(self._places))
        return Choice(self._options, partial(self._after_option, taken, then), closed)

    def has_free(self, taken: set[Span]) -> bool:
        """Return whether any mention is left that is not in `taken`."""
        if not self._option_at.keys() <= taken:
            return True
        return self._first_phrase is not None and not taken.issuperset(self._phrases())

    def has_room_for_target(self, targets: set[Span]) -> bool:
        """Return whether a new target may follow `targets`.

        A sentence has far more phrases than words, so the number of words limits the targets.
        """
        return len(targets) <= len(self.words) and self.has_free(targets)

    def can_end_phrase(self, first: int, last: int, taken: set[Span]) -> bool:
        """Return whether a free phrase runs from word number `first` to word `last` or later."""
        return not taken.issuperset(self._phrases_from(first, last))

    def _words_and_parts(self) -> Iterable[tuple[Span, Option]]:
        text, limits = self.text, self.limits
        for span in self.words:
            word = text[span[0] : span[1]]
            if word.isalnum() or limits.allows(word):
                yield span, self.spell_word(word)
            if limits.affixes:
                for part in limits.parts_of(span, text):
                    yield part, self.spell_part(mention_at(text, *part))

    def _phrases(self) -> Iterator[Span]:
        for first in range(len(self.words)):
            yield from self._phrases_from(first, first)

    def _phrases_from(self, first: int, last: int) -> Iterator[Span]:
        start = self.words[first][0]
        stop = len(self.words) if self.limits.phrases else first + 1
        for index in range(max(last, first + self.shortest_phrase - 1), stop):
            end = self.words[index][1]
            if self.limits.allows(self.text[start:end]):
                yield start, end

    def _after_option(self, taken: set[Span], then: AfterWords, number: int) -> GrammarState:
        if number < len(self._places):
            return then(self._places[number])
        return self._in_phrase(range(len(self.words)), 0, taken, then)

    def _in_phrase(
        self, firsts: Sequence[int], length: int, taken: set[Span], then: AfterWords
    ) -> GrammarState:
        """Return the state after `length` words of a phrase that starts at any of `firsts`."""
        choices = []
        if length >= self.shortest_phrase:
            spans = [(self.words[first][0], self.words[first + length - 1][1]) for first in firsts]
            spans = [
                (start, end) for start, end in spans if self.limits.allows(self.text[start:end])
            ]
            if any(span not in taken for span in spans):
                choices.append(write_pieces(self.phrase_closing, partial(then, spans)))

        options: list[Option] = []
        firsts_after: list[list[int]] = []
        for piece, group in self._next_words(firsts, length):
            if any(self.can_end_phrase(first, first + length, taken) for first in group):
                options.append((piece,))
                firsts_after.append(group)

        def after_word(number: int) -> GrammarState:
            return self._in_phrase(firsts_after[number], length + 1, taken, then)

        return GrammarState([*choices, Choice(tuple(options), after_word)])

    def _next_words(self, firsts: Sequence[int], length: int) -> Iterable[tuple[str, list[int]]]:
        """Return each piece that can follow `length` words, with the `firsts` that it follows."""
        groups: dict[Hashable, tuple[str, list[int]]] = {}
        for first in firsts:
            index = first + length
            if index == len(self.words):
                continue
            start, end = self.words[index]
            space = self.text[self.words[index - 1][1] : start] if length else self.space
            piece = self.spell_in_phrase(space + self.text[start:end])
            _, group = groups.setdefault(self.key(piece), (piece, []))
            group.append(first)
        return groups.values()
