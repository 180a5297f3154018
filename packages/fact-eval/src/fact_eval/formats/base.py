"""What every output format offers: a writer, a parser and a decoding grammar."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from fact_eval.formats.spelling import LabelReader, Spelling
from fact_eval.labels import label_of_score
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record, mention_at
from fact_eval.words import WORD, Span

NOTHING = "none"
_SPACED_WORD = re.compile(rf"\s*(?:{WORD.pattern})")

#: Tells pieces apart. A model passes its token ids: what it cannot tell apart counts as a repeat.
Key = Callable[[str], Hashable]
Choices = Callable[[], Sequence["Step"]]


class Piece(NamedTuple):
    """A stretch of output that a tokenizer encodes by itself. An output is its pieces joined."""

    text: str
    is_label: bool = False


class Step(Struct, frozen=True, gc=False):
    """One choice in a grammar: write `piece`, then choose from `then()`, or stop if it is None.

    A step may settle which `mention` was meant, or complete an `attitude`. Its piece may be empty.
    """

    piece: str
    then: Choices | None
    mention: Mention | None = None
    attitude: Attitude | None = None


END = Step("", None)


@dataclass(frozen=True)
class Shape:
    """What a grammar allows beyond the usual: mentions of several words, levels with no label."""

    phrases: bool = True
    gaps: bool = True


@dataclass(frozen=True)
class Parsed:
    """An output's attitudes, the fragments that did not parse, and the labels repaired."""

    attitudes: tuple[Attitude, ...]
    malformed: tuple[str, ...] = ()
    repairs: int = 0


@dataclass(frozen=True)
class Format(ABC):
    """An output format. Each keeps its writer, parser and grammar on one set of delimiters."""

    name: str
    spelling: Spelling

    @property
    @abstractmethod
    def projections(self) -> tuple[str, ...]:
        """The projections that this format can hold."""

    def projection_read(self, projection: str) -> str:
        """Return the projection that an output covers, when `projection` was asked for."""
        return projection

    def check(self, projection: str) -> None:
        """Refuse a projection that this format cannot hold."""
        if projection not in self.projections:
            raise FactError(
                f"the {self.name} format cannot hold the {projection} projection; "
                f"it holds {', '.join(self.projections)}"
            )

    def pieces(self, record: Record, key: Key = str) -> list[Piece]:
        """The output for `record`, cut where the grammar cuts it."""
        self.check(record.projection)
        return self._pieces(record, key) or [Piece(f" {NOTHING}")]

    def write(self, record: Record) -> str:
        """The output for `record`."""
        return "".join(piece.text for piece in self.pieces(record)).strip()

    def parse(
        self,
        output: str,
        text: str,
        projection: str = "chains",
        *,
        repair: bool = False,
        aliases: Mapping[str, str] | None = None,
    ) -> Parsed:
        """Read `output`, written for the sentence `text`. Mentions found in it get offsets.

        With `repair`, a label one edit away from a single label word is read as that word.
        """
        if output.strip().lower() in ("", NOTHING):
            return Parsed(())
        reader = LabelReader(aliases or {}, repair)
        attitudes, malformed = self._parse(output.strip(), text, projection, reader)
        return Parsed(tuple(attitudes), tuple(malformed), reader.repairs)

    def grammar(
        self,
        text: str,
        projection: str,
        shape: Shape | None = None,
        targets: Sequence[Mention] | None = None,
        key: Key = str,
    ) -> Sequence[Step]:
        """The first choices of every well-formed output whose mentions are spans of `text`.

        Given `targets`, with offsets and in sentence order, it labels exactly those.
        """
        self.check(projection)
        nothing = Step(f" {NOTHING}", lambda: [END])
        if targets is not None and not targets:
            return [nothing]
        first = self._grammar(text, projection, shape or Shape(), targets, key)
        return first if targets else [nothing, *first]

    @abstractmethod
    def _pieces(self, record: Record, key: Key) -> list[Piece]: ...

    @abstractmethod
    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]: ...

    @abstractmethod
    def _grammar(
        self, text: str, projection: str, shape: Shape, targets: Sequence[Mention] | None, key: Key
    ) -> Sequence[Step]: ...


def split_words(text: str) -> list[str]:
    """`text` as pieces of one word each, with the space before it."""
    return _SPACED_WORD.findall(text)


def label_to_write(attitude: Attitude, record: Record) -> str:
    """An attitude's label, or the label of its score."""
    if attitude.label is not None:
        return attitude.label
    if attitude.score is None:
        raise FactError(f"record {record.id}: {attitude.target.text!r} has no label and no score")
    return label_of_score(attitude.score)


def in_sentence_order(attitudes: Iterable[Attitude]) -> list[Attitude]:
    """By target, then by chain. Mentions without offsets come last, in the order given."""
    return sorted(attitudes, key=lambda a: [position(m) for m in (a.target, *a.source)])


def position(mention: Mention) -> tuple[float, float]:
    """A sort key for sentence order."""
    if mention.start is None or mention.end is None:
        return float("inf"), float("inf")
    return mention.start, mention.end


def forced(pieces: Sequence[str], then: Choices, mention: Mention | None = None) -> Sequence[Step]:
    """The single way that writes `pieces` and goes on to `then`."""
    if not pieces:
        return then()
    return [Step(pieces[0], partial(forced, pieces[1:], then), mention)]


def longer_or_done(
    text: str,
    words: Sequence[Span],
    first: int,
    last: int,
    done: Callable[[Mention], Sequence[Step]],
    escape: Callable[[str], str] = str,
) -> Sequence[Step]:
    """After the words `first` to `last` of a phrase: end the mention there, or take one more."""
    steps = list(done(mention_at(text, words[first][0], words[last][1])))
    if last + 1 < len(words):
        piece = escape(text[words[last][1] : words[last + 1][1]])
        longer = partial(longer_or_done, text, words, first, last + 1, done, escape)
        steps.append(Step(piece, longer))
    return steps
