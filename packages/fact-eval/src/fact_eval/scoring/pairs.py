"""Pair each gold sentence with its prediction, both as written and normalized."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count, zip_longest
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.answers import is_settled, parse_output, settle
from fact_eval.files.values import shown
from fact_eval.formats import Parsed
from fact_eval.formats.placing import place
from fact_eval.inputs import Predictions, Source, predicted_records
from fact_eval.normalize import (
    all_in_place,
    has_empty_mention,
    has_wrong_offsets,
    mentions_of,
    repair_mentions,
)
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.records import AUTHOR_PROJECTIONS, Attitude, Mention, Record
from fact_eval.scoring.heads import on_gold_targets, reduced_to_heads


class Reading(Struct, frozen=True, gc=False):
    """A prediction's attitudes, and its fragments that are none."""

    attitudes: tuple[Attitude, ...] = ()
    malformed: tuple[str, ...] = ()
    #: Known to need no normalization.
    in_place: bool = False


class Repairs(NamedTuple):
    """What reading a prediction met with."""

    mentions: int = 0
    labels: int = 0
    #: Mentions that are words of the sentence, but not those at their offsets.
    misplaced: int = 0
    #: Attitudes set aside, because gold does not label their targets.
    unjudged: int = 0


NO_REPAIRS = Repairs()


class Pair(Struct, frozen=True, gc=False):
    """One sentence to score. `number` is its place in the gold file."""

    number: int
    gold: Record
    predicted: Record | None = None
    raw: Reading = Reading()
    normalized: Reading = Reading()
    repairs: Repairs = NO_REPAIRS


def read_pairs(gold: Iterable[Record], predicted: Predictions, options: Options) -> Iterator[Pair]:
    """Join, parse and normalize. Strings of an unstated format wait until all have been seen."""
    waiting: list[tuple[int, Record, Record]] = []
    join, keeps_empty = options.join or predicted.join, predicted.keeps_empty or options.gold_heads
    for number, sentence, record in join_records(gold, predicted.records, join, keeps_empty):
        if not all_in_place(sentence.attitudes, sentence.text):
            sentence = replace(sentence, attitudes=tuple(place(sentence.attitudes, sentence.text)))
        if record is None:
            yield Pair(number, sentence)
            continue
        record = _as_declared(record, sentence, options)
        if needs_parsing(record) and not is_settled(record):
            waiting.append((number, sentence, record))
        else:
            yield _pair(number, sentence, record, options)
    settled = settle([record for *_, record in waiting], options.label_map, options.projection)
    for (number, sentence, _), record in zip(waiting, settled, strict=True):
        yield _pair(number, sentence, record, options)


def read_predictions(source: Source, **options: Any) -> list[Record]:
    """Return a system's records with the attitudes that the scorer would count."""
    settings = Options(**options)
    records = list(predicted_records(source, settings).records)
    strings = [replace(r, format=settings.format or r.format) for r in records if needs_parsing(r)]
    settled = iter(settle(strings, settings.label_map, settings.projection))
    records = [next(settled) if needs_parsing(record) else record for record in records]
    return [replace(r, attitudes=readings(r, settings)[1].attitudes) for r in records]


def needs_parsing(record: Record) -> bool:
    """Whether the generated string, and not `attitudes`, says what the system wrote."""
    if record.output is None:
        return False
    decoding = record.extra.get("decoding")
    return decoding == "free" or not (record.attitudes or decoding == "grounded")


def _as_declared(record: Record, gold: Record, options: Options) -> Record:
    if record.text != gold.text:
        record = _on_gold_text(record, gold)
    if options.projection:
        record = replace(record, projection=options.projection)
    if needs_parsing(record):
        projection = gold.projection if record.projection == "chains" else record.projection
        record = replace(record, format=options.format or record.format, projection=projection)
    return record


def _on_gold_text(record: Record, gold: Record) -> Record:
    """A prediction on the same text in other spacing or Unicode form, with its offsets moved."""
    if not record.text:
        return replace(record, text=gold.text)
    if squeezed(record.text) != squeezed(gold.text):
        raise FactError(
            f"sentence {shown(gold.id)} is {shown(gold.text)} in gold but {shown(record.text)} in "
            "the predictions; predict on the gold text, or pair them with --join text"
        )
    places = [place for place, character in enumerate(gold.text) for _ in squeezed(character)]

    def moved(mention: Mention) -> Mention:
        size = len(squeezed(mention.text))
        if mention.start is None or not size or has_wrong_offsets(mention, record.text):
            return mention
        first = len(squeezed(record.text[: mention.start]))
        start, end = places[first], places[first + size - 1] + 1
        return Mention(gold.text[start:end], start, end)

    attitudes = (
        replace(a, source=tuple(map(moved, a.source)), target=moved(a.target))
        for a in record.attitudes
    )
    return replace(record, text=gold.text, attitudes=tuple(attitudes))


def _pair(number: int, gold: Record, record: Record, options: Options) -> Pair:
    if (record.format or "").startswith("inline") and needs_parsing(record):
        record = replace(record, projection="author")  # whatever gold is: it can name no source
    raw, normalized, repairs = readings(record, options, gold)
    if options.gold_heads or not gold.exhaustive:
        judged = on_gold_targets(normalized.attitudes, gold.attitudes, options.match)
        repairs = repairs._replace(unjudged=len(normalized.attitudes) - len(judged))
        raw = Reading(on_gold_targets(raw.attitudes, gold.attitudes, options.match), raw.malformed)
        normalized = Reading(judged, normalized.malformed)
    return Pair(number, gold, record, raw, normalized, repairs)


def readings(
    record: Record, options: Options, gold: Record | None = None
) -> tuple[Reading, Reading, Repairs]:
    """A prediction as written, the same normalized, and what that changed."""
    text = record.text
    heads = gold.attitudes if gold and options.match == "contains-head" else ()
    if not needs_parsing(record):
        raw = _prepared(record.attitudes, _listed_fragments(record), text, heads)
        return raw, *_normalized(raw, text, heads, options.normalize)
    strict, mended = _parsed(record, options)
    raw = _prepared(strict.attitudes, strict.malformed, text, heads)
    read = raw
    if mended is not strict:
        read = _prepared(mended.attitudes, mended.malformed, text, heads)
    normalized, repairs = _normalized(read, text, heads, options.normalize)
    if record.attitudes:  # normalized by the system itself, and with its confidences
        own = _prepared(record.attitudes, normalized.malformed, text, heads)
        normalized = _normalized(own, text, heads, options.normalize)[0]
    return raw, normalized, repairs._replace(labels=mended.repairs)


def _listed_fragments(record: Record) -> Sequence[str]:
    """What a system that parsed its own output could not read."""
    listed = record.extra.get("malformed")
    return list(map(str, listed)) if isinstance(listed, list) else ()


def _parsed(record: Record, options: Options) -> tuple[Parsed, Parsed]:
    """A generated string read strictly, and with its labels repaired."""
    # A list of the author's pairs may name the author, or stray to other sources.
    projection = "author-triplets" if record.projection in AUTHOR_PROJECTIONS else record.projection
    written = record.output or "", record.text, record.format or "", projection
    strict = parse_output(*written, aliases=options.label_map)
    if not strict.malformed:
        return strict, strict
    return strict, parse_output(*written, aliases=options.label_map, repair=True)


def _normalized(
    reading: Reading, text: str, heads: Sequence[Attitude], rule: str
) -> tuple[Reading, Repairs]:
    if reading.in_place:
        return reading, NO_REPAIRS
    mended, repaired = repair_mentions(reading.attitudes, text, rule)
    attitudes = reading.attitudes
    if repaired:
        attitudes = tuple(place(mended, text))
        attitudes = reduced_to_heads(attitudes, heads) if heads else attitudes
    misplaced = sum(has_wrong_offsets(mention, text) for mention in mentions_of(attitudes))
    return Reading(attitudes, reading.malformed), Repairs(repaired, misplaced=misplaced)


def _prepared(
    attitudes: Sequence[Attitude], malformed: Sequence[str], text: str, heads: Sequence[Attitude]
) -> Reading:
    """A reading with offsets, with no empty mention, and with phrases cut down to `heads`."""
    if heads:
        attitudes = reduced_to_heads(attitudes, heads)
    if all_in_place(attitudes, text):
        return Reading(tuple(attitudes), tuple(malformed), in_place=True)
    kept = [attitude for attitude in attitudes if not has_empty_mention(attitude)]
    empty = ["an empty mention"] * (len(attitudes) - len(kept))
    placed = tuple(place(kept, text))
    return Reading(placed, (*malformed, *empty), all_in_place(placed, text))


_HINTS = {
    "id": "; if the two files number their sentences differently, use --join text",
    "text": "; its text is in no gold sentence",
    "order": "; the files pair line by line, so give exactly one line for each sentence",
}


def join_records(
    gold: Iterable[Record], predicted: Iterable[Record], join: str, keeps_empty: bool
) -> Iterator[tuple[int, Record, Record | None]]:
    """Each gold record's place in its file, the record, and its prediction if it has one."""
    gold_key, predicted_key = _keys(join, "gold has"), _keys(join, "the predictions have")
    waiting_gold: dict[Hashable, tuple[int, Record]] = {}
    waiting: dict[Hashable, Record] = {}
    for number, (sentence, prediction) in enumerate(zip_longest(gold, predicted)):
        if sentence is not None:
            key = gold_key(sentence)
            if key in waiting:
                yield number, sentence, waiting.pop(key)
            else:
                waiting_gold[key] = number, sentence
        if prediction is not None:
            key = predicted_key(prediction)
            if key in waiting_gold:
                yield *waiting_gold.pop(key), prediction
            else:
                waiting[key] = prediction
    may_be_blank = keeps_empty or join == "order"
    if strays := [record for record in waiting.values() if not _is_spare(record, may_be_blank)]:
        raise FactError(f"no gold sentence for the prediction {listed(strays)}{_HINTS[join]}")
    for number, sentence in waiting_gold.values():
        yield number, sentence, None


def _is_spare(record: Record, may_be_blank: bool) -> bool:
    """A blank last line, or a sentence in which a system on gold heads had none to label."""
    if record.attitudes or (record.output or "").strip():
        return False
    return may_be_blank or not record.exhaustive or bool(record.extra.get("gold_heads"))


def listed(records: list[Record]) -> str:
    """The first record's id and text, and how many others there are."""
    first, others = records[0], len(records) - 1
    text = f" ({shown(first.text)})" if first.text else ""
    return shown(first.id) + text + (f" and {others:,} more" if others else "")


def _keys(join: str, who_has: str) -> Callable[[Record], Hashable]:
    seen: set[str] = set()
    repeats: Counter[str] = Counter()
    numbers = count()

    def by_id(record: Record) -> Hashable:
        if record.id in seen:
            raise FactError(f"{who_has} the id {shown(record.id)} twice; give each its own")
        seen.add(record.id)
        return record.id

    def by_text(record: Record) -> Hashable:
        text = squeezed(record.text)
        repeats[text] += 1
        return text, repeats[text]

    return {"id": by_id, "text": by_text, "order": lambda _: next(numbers)}[join]


def squeezed(text: str) -> str:
    """`text` without its spaces, which tokenizers move about, and with accents stored one way."""
    return unicodedata.normalize("NFD", "".join(text.split()))
