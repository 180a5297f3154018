"""What every output format offers: a writer, a parser and a decoding grammar."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from msgspec import Struct

from fact_eval.formats.grammar import (
    END,
    Choice,
    GrammarInput,
    GrammarLimits,
    GrammarState,
    Option,
    PieceKey,
    ReusedOptions,
    write_pieces,
)
from fact_eval.formats.spelling import LabelReader, Spelling
from fact_eval.labels import label_of
from fact_eval.problems import FactError, listing, shown
from fact_eval.records import Attitude, Mention, Record

#: The whole output for a sentence that has no attitudes.
NOTHING = "none"
_WRITE_NOTHING = write_pieces((f" {NOTHING}",), lambda: GrammarState([END]))


class Piece(Struct, frozen=True, gc=False):
    """A stretch of output that a tokenizer encodes by itself. An output is its pieces joined."""

    text: str
    is_label: bool = False


@dataclass(frozen=True)
class Parsed:
    """An output's attitudes, the fragments that did not parse, and how many labels were mended."""

    attitudes: tuple[Attitude, ...]
    malformed: tuple[str, ...] = ()
    repairs: int = 0


@dataclass(frozen=True)
class Format(ABC):
    """An output format. Its writer, parser and grammar share one set of delimiters."""

    name: str
    spelling: Spelling
    #: Whether an output names a target again for each of its sources.
    repeats_targets: ClassVar[bool] = False

    @property
    @abstractmethod
    def projections(self) -> tuple[str, ...]:
        """The projections that this format can hold."""

    def projection_read(self, projection: str) -> str:
        """Return the projection that an output covers, when `projection` was asked for."""
        return projection

    def check(self, projection: str) -> None:
        """Raise FactError if this format cannot hold `projection`."""
        if projection not in self.projections:
            raise FactError(
                f"The {self.name} format cannot hold the {projection} projection. Choose another "
                f"format, or the projection {listing(self.projections, 'or')}."
            )

    def write(self, record: Record) -> str:
        """Return the output for `record`."""
        return "".join([piece.text for piece in self.pieces(record)]).strip()

    def pieces(self, record: Record, key: PieceKey | None = None) -> list[Piece]:
        """Return the output for `record`, cut into the pieces that the grammar offers.

        Words with the same `key` count as repeats of one word.
        """
        self.check(record.projection)
        return self._pieces(record, key) or [Piece(f" {NOTHING}")]

    def parse(
        self,
        output: str,
        text: str,
        projection: str = "chains",
        *,
        repair: bool = False,
        aliases: Mapping[str, str] | None = None,
    ) -> Parsed:
        """Read `output`, which was written for the sentence `text`.

        Mentions that occur in `text` get offsets. With `repair`, a label that is one edit away
        from exactly one label word is read as that word. `aliases` adds label words.
        """
        output = output.strip()
        if output.lower() in ("", NOTHING):
            return Parsed(())
        reader = LabelReader(aliases or {}, repair)
        attitudes, malformed = self._parse(output, text, projection, reader)
        return Parsed(tuple(attitudes), tuple(malformed), reader.repairs)

    def grammar(
        self,
        text: str,
        projection: str,
        limits: GrammarLimits | None = None,
        targets: Sequence[Mention] | None = None,
        key: PieceKey = str,
    ) -> GrammarState:
        """Return the first state of the grammar of well-formed outputs for the sentence `text`.

        If `targets` are given, in sentence order, every output labels exactly those.
        """
        self.check(projection)
        if targets is not None and not targets:
            return GrammarState([_WRITE_NOTHING])
        sentence = GrammarInput(text, projection, limits or GrammarLimits(), targets, key)
        choices = self._first_choices(sentence)
        return GrammarState(choices if targets else [_WRITE_NOTHING, *choices])

    @abstractmethod
    def label_piece(self, label: str) -> str:
        """Return the piece of output that spells one of the five labels."""

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The five labels, in the order of `label_options`."""
        return tuple(self.spelling)

    @cached_property
    def label_options(self) -> tuple[Option, ...]:
        """The options of the grammar's choice of a label."""
        return ReusedOptions((self.label_piece(label),) for label in self.labels)

    @cached_property
    def _label_pieces(self) -> Mapping[str, Piece]:
        return {label: Piece(self.label_piece(label), is_label=True) for label in self.labels}

    def _label_of(self, attitude: Attitude, record: Record) -> Piece:
        """Return the piece that spells an attitude's label, or else the label of its score."""
        label = label_of(attitude)
        if label is None:
            raise FactError(
                f"Record {record.id}: The target {shown(attitude.target.text)} has no label and "
                "no score. Give it one, or use the opinion projection."
            )
        return self._label_pieces[label]

    @abstractmethod
    def _pieces(self, record: Record, key: PieceKey | None) -> list[Piece]:
        """Return the pieces of the output, or no pieces if there is nothing to report."""

    @abstractmethod
    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        """Return the attitudes of an output, and its fragments that do not parse."""

    @abstractmethod
    def _first_choices(self, sentence: GrammarInput) -> list[Choice]:
        """Return the ways to begin an output that has at least one attitude."""
