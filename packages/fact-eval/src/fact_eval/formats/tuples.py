"""`(Wu, double, true)` and `(source = Wu, target = double, true)`: the 2023 paper's lists."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from fact_eval.formats.base import (
    END,
    Format,
    Key,
    Piece,
    Shape,
    Step,
    forced,
    in_sentence_order,
    label_to_write,
    longer_or_done,
    split_words,
)
from fact_eval.formats.placing import place, place_next
from fact_eval.formats.spelling import LabelReader
from fact_eval.records import (
    AUTHOR,
    AUTHOR_PROJECTIONS,
    DUMMY,
    GEN,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
    mention_at,
    names_author,
)
from fact_eval.words import Span, word_spans

OPEN, COMMA, CLOSE, SEPARATOR = " (", ",", ")", ";"
_PAIR_PROJECTIONS = ("author", "legacy-2017")
_BOUNDARY = re.compile(r"((?<=\))(?:\s*;\s*|\s*+,?\s*+(?=\())|;\s*(?=\())")
_NAMED = re.compile(r"(?:source\s*=(?P<source>.*?),\s*)?target\s*=(?P<target>.*)", re.I | re.S)
_MOST_BOUNDARIES_IN_ITEM = 8
_MOST_COMMAS_IN_SOURCE = 64


@dataclass(frozen=True)
class TupleFormat(Format):
    """One bracketed item for each attitude. `named` writes `source =` and `target =`."""

    named: bool = False

    @property
    def projections(self) -> tuple[str, ...]:
        return (*AUTHOR_PROJECTIONS, "source-target", "opinion")

    def roles(self, projection: str) -> tuple[str, ...]:
        """The mentions that an item holds."""
        return ("target",) if projection in _PAIR_PROJECTIONS else ("source", "target")

    def lead(self, role: str, first: bool) -> tuple[str, str]:
        """The piece that comes before a mention, and the space that the mention starts with."""
        if self.named:
            return (f"{OPEN}{role} =" if first else f"{COMMA} {role} ="), " "
        return (OPEN, "") if first else (COMMA, " ")

    def label_piece(self, label: str) -> str:
        return " " + f"{COMMA} ".join(self.spelling[label])

    def _pieces(self, record: Record, key: Key) -> list[Piece]:
        pieces: list[Piece] = []
        for attitude in in_sentence_order(record.attitudes):
            source = attitude.source[-1].text if attitude.source else AUTHOR
            mentions = {"source": source, "target": attitude.target.text}
            if pieces:
                pieces.append(Piece(SEPARATOR))
            for index, role in enumerate(self.roles(record.projection)):
                lead, space = self.lead(role, first=index == 0)
                pieces += map(Piece, [lead, *split_words(space + mentions[role])])
            if record.projection != "opinion":
                label = self.label_piece(label_to_write(attitude, record))
                pieces += [Piece(COMMA), Piece(label, is_label=True)]
            pieces.append(Piece(CLOSE))
        return pieces

    def _parse(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> tuple[Sequence[Attitude], Sequence[str]]:
        attitudes, malformed = [], []
        for fragment in self._fragments(output, text, projection, replace(reader, repair=False)):
            attitude = self._item(fragment, text, projection, reader)
            if attitude is None:
                malformed.append(fragment)
            else:
                attitudes.append(attitude)
        return place(attitudes, text), malformed

    def _fragments(
        self, output: str, text: str, projection: str, reader: LabelReader
    ) -> Iterator[str]:
        """Cut between items. A boundary inside a mention of the sentence is no boundary."""
        parts = _BOUNDARY.split(output)
        if not ("(" in text or ")" in text):
            yield from filter(None, parts[::2])
            return
        start = 0
        while start < len(parts):
            ends = range(start + 1, min(len(parts), start + 2 * _MOST_BOUNDARIES_IN_ITEM) + 1, 2)
            items = (self._item("".join(parts[start:e]), text, projection, reader) for e in ends)
            whole = (e for e, item in zip(ends, items, strict=True) if item and _within(item, text))
            end = next(whole, start + 1)
            if fragment := "".join(parts[start:end]):
                yield fragment
            start = end + 1

    def _item(
        self, fragment: str, text: str, projection: str, reader: LabelReader
    ) -> Attitude | None:
        if not (fragment.startswith("(") and fragment.endswith(CLOSE)):
            return None
        label_fields = 0 if projection == "opinion" else len(self.spelling["UU"])
        body, *fields = fragment[1:-1].rsplit(COMMA, label_fields)
        readings = list(self._readings(body.strip(), text, projection))
        if len(fields) < label_fields or not readings:
            return None
        label = reader.read(fields) if fields else None
        if fields and label is None:
            return None
        attitudes = [
            Attitude(
                () if names_author(source, text) else (Mention(source),), Mention(target), label
            )
            for source, target in readings
        ]
        if len(attitudes) == 1:
            return attitudes[0]
        return next((a for a in attitudes if _within(a, text)), attitudes[0])

    def _readings(self, body: str, text: str, projection: str) -> Iterator[tuple[str, str]]:
        """Each way to read an item's mentions as a source and a target, neither of them empty."""
        may_be_pair = projection not in ("source-target", "opinion")
        if self.named:
            match = _NAMED.fullmatch(body)
            if match and (match["source"] is not None or may_be_pair):
                source = AUTHOR if match["source"] is None else match["source"].strip()
                if source and match["target"].strip():
                    yield source, match["target"].strip()
            return
        if projection not in _PAIR_PROJECTIONS:
            found = islice(re.finditer(COMMA, body), _MOST_COMMAS_IN_SOURCE + 1)
            commas = [comma.start() for comma in found]
            # The writer puts a space after its comma, and a number such as 1,200 has none.
            for comma in sorted(commas, key=lambda comma: body[comma + 1 : comma + 2] != " "):
                source, target = body[:comma].strip(), body[comma + 1 :].strip()
                if source and target:
                    yield source, target
        if may_be_pair and body and (f"{COMMA} " not in body or body in text):
            yield AUTHOR, body

    def _grammar(
        self, text: str, projection: str, shape: Shape, targets: Sequence[Mention] | None, key: Key
    ) -> Sequence[Step]:
        grammar = _Grammar(self, text, word_spans(text), projection, shape, targets)
        return grammar.item(()) if grammar.words else []


def _within(attitude: Attitude, text: str) -> bool:
    sources = (m.text in text or m.text in UNPLACED_SOURCES for m in attitude.source)
    return attitude.target.text in text and all(sources)


Done = tuple[Attitude, ...]


@dataclass(frozen=True)
class _Grammar:
    format: TupleFormat
    text: str
    words: Sequence[Span]
    projection: str
    shape: Shape
    targets: Sequence[Mention] | None

    def item(self, done: Done) -> Sequence[Step]:
        if self.projection in _PAIR_PROJECTIONS:
            return self.target(done, None)
        lead, space = self.format.lead("source", first=True)
        return forced([lead], partial(self.sources, done, space))

    def sources(self, done: Done, space: str) -> Sequence[Step]:
        then = partial(self.target, done)
        if self.projection == "author-triplets":
            return [Step(space + AUTHOR, partial(then, Mention(AUTHOR)))]
        names = UNPLACED_SOURCES if self.projection == "opinion" else (GEN, DUMMY)
        unplaced = [Step(space + name, partial(then, Mention(name))) for name in names]
        return [*unplaced, *self.mentions(space, 0, then)]

    def target(self, done: Done, source: Mention | None) -> Sequence[Step]:
        lead, space = self.format.lead("target", first=source is None)
        chain = () if source is None or source.text == AUTHOR else (Mention(source.text),)
        then = partial(self.after_target, done, chain)
        if self.targets:
            target = self.targets[len(done)]
            pieces = [lead, *split_words(space + target.text)]
            return forced(pieces, partial(then, target), source)
        return forced([lead], partial(self.mentions, space, self.earliest(done), then), source)

    def earliest(self, done: Done) -> int:
        """Where the next target may start. The author has one view of each, so they advance."""
        if not done or self.projection not in AUTHOR_PROJECTIONS:
            return 0
        return (done[-1].target.start or 0) + (0 if self.shape.phrases else 1)

    def mentions(
        self, space: str, earliest: int, then: Callable[[Mention], Sequence[Step]]
    ) -> Sequence[Step]:
        return [
            Step(
                space + self.text[start:end],
                partial(longer_or_done, self.text, self.words, index, index, then)
                if self.shape.phrases
                else partial(then, mention_at(self.text, start, end)),
            )
            for index, (start, end) in enumerate(self.words)
            if start >= earliest
        ]

    def after_target(
        self, done: Done, chain: tuple[Mention, ...], target: Mention
    ) -> Sequence[Step]:
        written = target if self.targets else Mention(target.text)
        attitude = place_next(Attitude(chain, written), done, self.text)
        then = partial(self.after_item, (*done, attitude))
        if self.projection == "opinion":
            return [Step(CLOSE, then, attitude.target, attitude)]
        close = partial(forced, [CLOSE], then)
        labels = [
            Step(
                self.format.label_piece(label),
                close,
                attitude=Attitude(attitude.source, attitude.target, label),
            )
            for label in self.format.spelling
        ]
        return forced([COMMA], lambda: labels, attitude.target)

    def after_item(self, done: Done) -> Sequence[Step]:
        more = Step(SEPARATOR, partial(self.item, done))
        if self.targets:
            return [more] if len(done) < len(self.targets) else [END]
        return [END, more] if self.earliest(done) <= self.words[-1][0] else [END]
