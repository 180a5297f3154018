"""The 2023 paper's lists: `(Wu, double, true)` and `(source = Wu, target = double, true)`.

Each attitude is one item in round brackets. Nothing is escaped, so where a mention holds a comma
or a bracket, the parser takes the reading whose mentions are in the sentence.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from fact_eval.formats.base import Format, Piece
from fact_eval.formats.grammar import (
    END,
    Candidates,
    Choice,
    GrammarInput,
    GrammarState,
    PieceKey,
    split_words,
    write_pieces,
)
from fact_eval.formats.spelling import LabelReader
from fact_eval.mentions import (
    BEFORE_ALL,
    Span,
    in_sentence_order,
    names_author,
    occurrences,
    place,
    source_order,
    span_of,
)
from fact_eval.projections import AUTHOR_PROJECTIONS, coverage_of
from fact_eval.records import (
    AUTHOR,
    DUMMY,
    GEN,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
    mention_at,
)

OPEN, COMMA, CLOSE, SEPARATOR = " (", ",", ")", ";"
#: Under these projections an item is a pair of a target and a label, with no source.
_PAIR_PROJECTIONS = ("author", "legacy-2017")
#: What stands between two items: a semicolon beside a bracket, or a comma or space between two.
_BOUNDARY = re.compile(r"((?<=\))(?:\s*;\s*|\s*+,?\s*+(?=\())|;\s*(?=\())")
_ROLES = re.compile(r"(?:source\s*=(?P<source>.*?),\s*)?target\s*=(?P<target>.*)", re.I | re.S)
# These two limits keep the time to parse a garbled output in proportion to its length.
_MOST_BOUNDARIES_IN_ITEM = 24
_MOST_COMMAS_IN_SOURCE = 64


@dataclass(frozen=True)
class TupleFormat(Format):
    """One item for each attitude. With `names_roles` it writes `source =` and `target =`."""

    names_roles: bool = False
    repeats_targets = True

    @property
    def projections(self) -> tuple[str, ...]:
        return (*AUTHOR_PROJECTIONS, "source-target", "opinion")

    def label_piece(self, label: str) -> str:
        return " " + f"{COMMA} ".join(self.spelling[label])

    def before_mention(self, role: str, is_first: bool) -> tuple[str, str]:
        """Return the piece that comes before a mention, and the space that follows that piece."""
        delimiter = OPEN if is_first else COMMA
        if not self.names_roles:
            return delimiter, "" if is_first else " "
        return (f"{delimiter}{role} =" if is_first else f"{delimiter} {role} ="), " "

    def _pieces(self, record: Record, key: PieceKey | None) -> list[Piece]:
        pieces: list[Piece] = []
        has_source = record.projection not in _PAIR_PROJECTIONS
        has_label = coverage_of(record.projection).labels
        for attitude in in_sentence_order(record.attitudes):
            if pieces:
                pieces.append(Piece(SEPARATOR))
            if has_source:
                source = attitude.source[-1].text if attitude.source else AUTHOR
                lead, space = self.before_mention("source", is_first=True)
                pieces += map(Piece, [lead, *split_words(space + source)])
            lead, space = self.before_mention("target", is_first=not has_source)
            pieces += map(Piece, [lead, *split_words(space + attitude.target.text)])
            if has_label:
                pieces += [Piece(COMMA), self._label_of(attitude, record)]
            pieces.append(Piece(CLOSE))
        return pieces

    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        parser = _Parser(self, text, projection)
        attitudes, malformed = [], []
        for item in parser.split_items(output, replace(reader, repair=False)):
            attitude = parser.read_item(item, reader)
            if attitude is None:
                malformed.append(item)
            else:
                attitudes.append(attitude)
        return place(attitudes, text), malformed

    def _first_choices(self, sentence: GrammarInput) -> list[Choice]:
        grammar = _Grammar(self, sentence)
        return [grammar.item_choice(())] if grammar.has_room(()) else []


class _Parser:
    """Reads the items of an output that was written for the sentence `text`."""

    def __init__(self, format: TupleFormat, text: str, projection: str) -> None:
        self.format = format
        self.text = text
        self.projection = projection
        self.coverage = coverage_of(projection)

    def split_items(self, output: str, reader: LabelReader) -> Iterator[str]:
        """Yield the items of `output`. What looks like a boundary inside a mention is none."""
        parts = _BOUNDARY.split(output)
        # The items are at the even indices, and the boundaries between them at the odd ones.
        if "(" not in self.text and ")" not in self.text:
            yield from filter(None, parts[::2])
            return
        # The source and the target may each hold the sentence's boundaries, with one between them.
        most = min(2 * len(_BOUNDARY.findall(self.text)) + 1, _MOST_BOUNDARIES_IN_ITEM)
        first = 0
        while first < len(parts):
            last = min(first + 2 * most, len(parts) - 1)
            while last > first and not self._is_item("".join(parts[first : last + 1]), reader):
                last -= 2
            item = "".join(parts[first : last + 1])
            if item:
                yield item
            first = last + 2

    def read_item(self, item: str, reader: LabelReader) -> Attitude | None:
        """Return the attitude that `item` spells, or None if it is malformed."""
        if not (item.startswith("(") and item.endswith(CLOSE)):
            return None
        label_fields = len(self.format.spelling["UU"]) if self.coverage.labels else 0
        body, *fields = item[1:-1].rsplit(COMMA, label_fields)
        readings = self._readings(body.strip())
        if len(fields) < label_fields or not readings:
            return None
        label = reader.read(fields) if fields else None
        if fields and label is None:
            return None
        source, target = readings[0] if len(readings) == 1 else max(readings, key=self._fit)
        chain = () if names_author(source, self.text) else (Mention(source),)
        return Attitude(chain, Mention(target), label)

    def _is_item(self, item: str, reader: LabelReader) -> bool:
        """Return whether `item` is well formed and has only mentions that are in the sentence."""
        attitude = self.read_item(item, reader)
        if attitude is None:
            return False
        source = attitude.source[0].text if attitude.source else AUTHOR
        return self._fit((source, attitude.target.text)) > 0

    def _fit(self, reading: tuple[str, str]) -> int:
        """Return 2 if both mentions are whole words of the sentence, 1 if they are in it, or 0."""
        source, target = reading
        mentions = [source, target]
        if source in UNPLACED_SOURCES or names_author(source, self.text):
            mentions = [target]
        if not all(mention in self.text for mention in mentions):
            return 0
        return 2 if all(occurrences(mention, self.text) for mention in mentions) else 1

    def _readings(self, body: str) -> list[tuple[str, str]]:
        """Return each way to read `body` as a source and a target, the likeliest first."""
        if self.format.names_roles:
            return self._reading_by_roles(body)
        pairs = []
        if self.coverage.author and body and (f"{COMMA} " not in body or body in self.text):
            pairs = [(AUTHOR, body)]
        if self.projection in _PAIR_PROJECTIONS:
            return pairs
        triplets = _split_at_commas(body)
        # Where only the author has attitudes, `(it will sail, either, true)` has one target.
        if not self.coverage.sources and body in self.text:
            return pairs + triplets
        return triplets + pairs

    def _reading_by_roles(self, body: str) -> list[tuple[str, str]]:
        match = _ROLES.fullmatch(body)
        if match is None or (match["source"] is None and not self.coverage.author):
            return []
        source = AUTHOR if match["source"] is None else match["source"].strip()
        target = match["target"].strip()
        return [(source, target)] if source and target else []


def _split_at_commas(body: str) -> list[tuple[str, str]]:
    """Return the ways to cut `body` in two at a comma, first those where a space follows it."""
    spaced, unspaced = [], []
    for comma in islice(re.finditer(COMMA, body), _MOST_COMMAS_IN_SOURCE + 1):
        source, target = body[: comma.start()].strip(), body[comma.end() :].strip()
        if not (source and target):
            continue
        # The writer puts a space after its comma, and a number such as 1,200 has none.
        if body.startswith(" ", comma.end()):
            spaced.append((source, target))
        else:
            unspaced.append((source, target))
    return spaced + unspaced


#: A source as an item names it: AUTHOR, GEN or DUMMY, or every place of the words written.
_Source = str | tuple[Span, ...]


class _Item(NamedTuple):
    """An item that has been written."""

    source: _Source
    target: Mention


_Items = tuple[_Item, ...]


class _Grammar:
    """The grammar for one sentence. It offers each target once for each source, in any order.

    A word that occurs twice stands for two sources, as in `he said that he thinks so`.
    """

    def __init__(self, format: TupleFormat, sentence: GrammarInput) -> None:
        self.format = format
        self.text = sentence.text
        self.limits = sentence.limits
        self.given_targets = sentence.given_targets
        self.coverage = coverage_of(sentence.projection)
        self.has_source = sentence.projection not in _PAIR_PROJECTIONS
        self.source_lead, self.source_space = format.before_mention("source", is_first=True)
        self.target_lead, self.target_space = format.before_mention("target", not self.has_source)
        self.targets = Candidates(sentence, self.target_space)
        self.sources = self.targets
        if self.coverage.sources and self.source_space != self.target_space:
            self.sources = Candidates(sentence, self.source_space)
        self.source_names: tuple[str, ...] = (AUTHOR,)
        if self.coverage.sources:
            # An opinion, which has no label, may also be the author's.
            self.source_names = (GEN, DUMMY) if self.coverage.labels else (AUTHOR, GEN, DUMMY)

    def has_room(self, items: _Items) -> bool:
        """Return whether another item can follow: a target is left that no item has named."""
        if self.given_targets:
            return len(items) < len(self.given_targets)
        return self.targets.has_room_for_target(set(_target_spans(items)))

    def item_choice(self, items: _Items) -> Choice:
        """Return the way to begin the item that follows `items`."""
        if self.has_source:
            return write_pieces((self.source_lead,), partial(self._before_source, items))
        return write_pieces((self.target_lead,), partial(self._before_target, items, AUTHOR))

    def _before_source(self, items: _Items) -> GrammarState:
        def after_source(source: _Source) -> GrammarState:
            before_target = partial(self._before_target, items, source)
            return GrammarState([write_pieces((self.target_lead,), before_target)])

        used = self._used_up_sources(items)
        names = [name for name in self.source_names if name not in used]
        taken = {span for source in used if not isinstance(source, str) for span in source}
        choices = []
        if self.coverage.sources and self.sources.has_free(taken):
            choices = [self.sources.choice(taken, lambda places: after_source(tuple(places)))]
        if not names and not choices:  # The target was given more often than there are sources.
            names = list(self.source_names)
        options = tuple((self.source_space + name,) for name in names)
        return GrammarState([Choice(options, lambda number: after_source(names[number])), *choices])

    def _used_up_sources(self, items: _Items) -> list[_Source]:
        """Return the sources that cannot have the next target again, if that target is given."""
        if not self.given_targets:
            return []
        target = self.given_targets[len(items)]
        counts = Counter(item.source for item in items if item.target == target)
        return [source for source, count in counts.items() if count >= _sources_named_by(source)]

    def _before_target(self, items: _Items, source: _Source) -> GrammarState:
        source_words = (
            Mention(source) if isinstance(source, str) else mention_at(self.text, *source[0])
        )
        if self.given_targets:
            target = self.given_targets[len(items)]
            pieces = tuple(split_words(self.target_space + target.text))
            choice = write_pieces(pieces, partial(self._after_target, items, _Item(source, target)))
            return GrammarState([choice], source_words)

        views = Counter(_target_spans(items))
        own_views = Counter(_target_spans([item for item in items if item.source == source]))
        taken = {span for span, count in views.items() if count >= self.limits.most_sources}
        taken |= {span for span, count in own_views.items() if count >= _sources_named_by(source)}
        previous = (span_of(items[-1].target) if items else None) or BEFORE_ALL

        def after_words(places: Sequence[Span]) -> GrammarState:
            free = [span for span in places if span not in taken]
            # Prefer a place that is new to this source, and then the first from `previous` on.
            span = min(free, key=lambda span: (own_views[span], span < previous))
            return self._after_target(items, _Item(source, mention_at(self.text, *span)))

        return GrammarState([self.targets.choice(taken, after_words)], source_words)

    def _after_target(self, items: _Items, item: _Item) -> GrammarState:
        chain = self._chain_of(item, items)
        items = (*items, item)

        def after_item(attitude: Attitude | None = None) -> GrammarState:
            choices = []
            if not (self.given_targets and self.has_room(items)):
                choices.append(END)
            if self.has_room(items):
                next_item = write_pieces(
                    (SEPARATOR,), lambda: GrammarState([self.item_choice(items)])
                )
                choices.append(next_item)
            if attitude:
                return GrammarState(choices, attitude.target, attitude)
            return GrammarState(choices)

        def after_label(number: int) -> GrammarState:
            attitude = Attitude(chain, item.target, self.format.labels[number])
            return GrammarState([write_pieces((CLOSE,), after_item)], attitude=attitude)

        if not self.coverage.labels:
            opinion = Attitude(chain, item.target)
            return GrammarState([write_pieces((CLOSE,), partial(after_item, opinion))])
        labels = Choice(self.format.label_options, after_label, labels=self.format.labels)
        return GrammarState([write_pieces((COMMA,), partial(GrammarState, [labels], item.target))])

    def _chain_of(self, item: _Item, earlier: _Items) -> tuple[Mention, ...]:
        """Return an item's chain. Its source is the nearest that has no view of the target yet."""
        if item.source == AUTHOR:
            return ()
        if isinstance(item.source, str):
            return (Mention(item.source),)
        by_distance = source_order(item.source, item.target)
        return (mention_at(self.text, *by_distance[earlier.count(item)]),)


def _sources_named_by(source: _Source) -> int:
    """Return how many different sources an item may mean when it names `source`."""
    return 1 if isinstance(source, str) else len(source)


def _target_spans(items: Sequence[_Item]) -> list[Span]:
    """Return the span of each item's target, leaving out targets that have no offsets."""
    spans = [span_of(item.target) for item in items]
    return [span for span in spans if span]
