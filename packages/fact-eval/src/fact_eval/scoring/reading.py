"""Read one prediction: parse its generated string, place its mentions, and normalize them.

Each prediction is read twice. The raw reading is what the system wrote, and the normalized
reading has its near misses repaired.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.answers import needs_parsing, parse_output, with_format_and_projection
from fact_eval.attitude_table import displayed_records
from fact_eval.formats import Parsed
from fact_eval.inputs import Source, predicted_records
from fact_eval.labels import label_of
from fact_eval.mentions import occurrences, place
from fact_eval.normalize import (
    all_in_place,
    has_empty_mention,
    has_wrong_offsets,
    mentions_of,
    repair_mentions,
)
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.records import AUTHOR, Attitude, Mention, Record, notes_of

#: What reading may change or find. A `misplaced` mention has offsets that point at other words, and
#: an `unjudged` attitude was set aside because gold does not label its target.
READING_COUNTS = ("repaired_mentions", "repaired_labels", "misplaced", "unjudged")


class AnswerReading(Struct, frozen=True, gc=False):
    """A prediction's attitudes, and the fragments of it that could not be read as attitudes."""

    attitudes: tuple[Attitude, ...] = ()
    malformed: tuple[str, ...] = ()


def read_predictions(source: Source, **options: Any) -> list[Record]:
    """Return a system's records with the attitudes that `score` counts: parsed and normalized.

    `source` is records or a path, and each record needs its sentence. The keywords are the fields
    of `Options`. The records that are returned have no `output` left to parse.
    """
    settings = Options(**options)
    records = list(predicted_records(source, settings).records)
    for record in records:
        if not record.text and (record.attitudes or record.output):
            raise FactError(
                f'The prediction {shown(record.id)} has no "text". Add its sentence to it.'
            )
    read = []
    for record in with_format_and_projection(records, settings):
        _, normalized, _ = read_answer(record, settings)
        extra = record.extra
        if normalized.malformed:
            extra = extra | {"malformed": list(normalized.malformed)}
        read.append(
            replace(record, attitudes=normalized.attitudes, output=None, format=None, extra=extra)
        )
    return displayed_records(read)


def read_answer(
    record: Record, options: Options, gold: Sequence[Attitude] = ()
) -> tuple[AnswerReading, AnswerReading, dict[str, int]]:
    """Return a prediction's raw reading, its normalized reading, and some of `READING_COUNTS`.

    `gold` is the gold attitudes of the same sentence, if they are known.
    """
    heads = gold if options.match == "contains-head" else ()
    if not needs_parsing(record):
        malformed = notes_of(record).malformed if record.extra else ()
        raw = AnswerReading(record.attitudes, malformed)
        if not heads and all_in_place(record.attitudes, record.text):  # This is the usual case.
            return raw, raw, {}
        raw = _placed(raw, record.text, heads)
        return raw, *_normalized(raw, record, options, gold)

    answer = (record.output or "", record.text, record.format or "", record.projection)
    parsed = parse_output(*answer, aliases=options.label_map)
    raw = with_labels_repaired = _placed(parsed, record.text, heads)
    if parsed.malformed:
        parsed = parse_output(*answer, repair=True, aliases=options.label_map)
        with_labels_repaired = _placed(parsed, record.text, heads)
    normalized, counts = _normalized(with_labels_repaired, record, options, gold)
    if parsed.repairs:
        counts["repaired_labels"] = parsed.repairs
    return raw, _with_confidences(normalized, record.attitudes), counts


def _with_confidences(reading: AnswerReading, listed: Sequence[Attitude]) -> AnswerReading:
    """Return the reading with the confidences of `listed`, the system's own parse of its string."""
    if not listed or [each.label for each in reading.attitudes] != [each.label for each in listed]:
        return reading
    attitudes = tuple(
        replace(attitude, confidence=own.confidence)
        for attitude, own in zip(reading.attitudes, listed, strict=True)
    )
    return AnswerReading(attitudes, reading.malformed)


def placed_attitudes(attitudes: Sequence[Attitude], text: str) -> tuple[Attitude, ...]:
    """Return the attitudes as a file gives them: with offsets, and with no AUTHOR in a chain."""
    without_author = []
    for attitude in attitudes:
        chain = attitude.source
        if chain and chain[0].text == AUTHOR and chain[0].start is None:
            attitude = replace(attitude, source=chain[1:])
        without_author.append(attitude)
    return tuple(place(without_author, text))


def _placed(answer: AnswerReading | Parsed, text: str, heads: Sequence[Attitude]) -> AnswerReading:
    """Return a reading with offsets, in which an attitude with an empty mention is malformed.

    A phrase that holds one of the gold `heads` is cut down to that head.
    """
    attitudes = _reduced_to_heads(answer.attitudes, heads) if heads else answer.attitudes
    if all_in_place(attitudes, text):
        return AnswerReading(tuple(attitudes), answer.malformed)
    complete = [attitude for attitude in attitudes if not has_empty_mention(attitude)]
    empty = ("an empty mention",) * (len(attitudes) - len(complete))
    return AnswerReading(placed_attitudes(complete, text), answer.malformed + empty)


def _normalized(
    reading: AnswerReading, record: Record, options: Options, gold: Sequence[Attitude]
) -> tuple[AnswerReading, dict[str, int]]:
    """Return the reading with its mentions repaired, and the counts of repairs and bad offsets."""
    text = record.text
    if all_in_place(reading.attitudes, text):
        return reading, {}
    # Gold may spell a mention otherwise than the sentence does. To write it as gold does is right.
    gold_spellings = {
        mention.text
        for mention in mentions_of(gold)
        if mention.start is None or has_wrong_offsets(mention, text)
    }
    try:
        attitudes, repaired = repair_mentions(
            reading.attitudes, text, options.normalize, gold_spellings
        )
    except FactError as error:
        raise FactError(f"Sentence {shown(record.id)}: {error}") from None
    if repaired:
        attitudes = place(attitudes, text)
        if options.match == "contains-head":
            attitudes = _reduced_to_heads(attitudes, gold)
    misplaced = sum(has_wrong_offsets(mention, text) for mention in mentions_of(attitudes))
    counts = {"repaired_mentions": repaired, "misplaced": misplaced}
    return AnswerReading(tuple(attitudes), reading.malformed), counts


def _reduced_to_heads(
    attitudes: Sequence[Attitude], gold: Sequence[Attitude]
) -> tuple[Attitude, ...]:
    """Return the attitudes with each phrase that holds a gold head replaced by that head.

    This is `--match contains-head`, under which `Michael Wu` matches `Wu`. A phrase may hold
    several heads, so each attitude first gets a gold partner, whose heads it prefers. As many as
    possible get a partner that agrees in full, and the rest get partners that agree in less.
    """
    # Sorting makes the result independent of the order in either file.
    order = sorted(range(len(attitudes)), key=lambda index: repr(attitudes[index]))
    free_gold = all_gold = sorted(gold, key=repr)
    partners: dict[int, list[Attitude]] = {}
    rounds = (_same_in_full, _same_triplet, _same_source_and_target, _same_target, _same_source)
    for agrees in rounds:
        choices = {
            index: [i for i, truth in enumerate(free_gold) if agrees(attitudes[index], truth)]
            for index in order
            if index not in partners
        }
        takers = _largest_matching(choices)
        partners |= {index: [free_gold[choice]] for choice, index in takers.items()}
        free_gold = [truth for choice, truth in enumerate(free_gold) if choice not in takers]
    return tuple(
        _reduced(attitude, partners.get(index, []) + all_gold)
        for index, attitude in enumerate(attitudes)
    )


def _largest_matching(choices: dict[int, list[int]]) -> dict[int, int]:
    """Give as many takers as possible one of their choices, and return each choice's taker.

    This is maximum bipartite matching. For each taker, a breadth-first search looks for a path of
    other takers who can each move on to another choice, and that ends at a free choice.
    """
    takers: dict[int, int] = {}
    for newcomer in choices:
        came_from: dict[int, int | None] = dict.fromkeys(choices[newcomer])
        queue = list(came_from)
        for choice in queue:
            if choice in takers:
                further = [other for other in choices[takers[choice]] if other not in came_from]
                came_from |= dict.fromkeys(further, choice)
                queue += further
                continue
            earlier = came_from[choice]
            while earlier is not None:
                takers[choice] = takers[earlier]
                choice, earlier = earlier, came_from[earlier]
            takers[choice] = newcomer
            break
    return takers


def _reduced(attitude: Attitude, gold: Sequence[Attitude]) -> Attitude:
    """Return the attitude with each mention cut down to the first gold mention that it holds.

    Chains of sources are lined up from their inner end.
    """
    sources = list(attitude.source)
    for depth in range(1, len(sources) + 1):
        heads = (truth.source[-depth] for truth in gold if len(truth.source) >= depth)
        sources[-depth] = _first_head_in(sources[-depth], heads)
    target = _first_head_in(attitude.target, (truth.target for truth in gold))
    return replace(attitude, source=tuple(sources), target=target)


def _first_head_in(phrase: Mention, heads: Iterable[Mention]) -> Mention:
    """Return the first of `heads` that the phrase holds, or else the phrase itself."""
    return next((head for head in heads if _holds(phrase, head)), phrase)


def _holds(phrase: Mention, head: Mention) -> bool:
    if head.text not in phrase.text:  # This is far quicker than looking for whole words.
        return False
    return head.text == phrase.text or bool(occurrences(head.text, phrase.text))


def _same_target(predicted: Attitude, gold: Attitude) -> bool:
    if bool(predicted.source) != bool(gold.source):  # Only one of them is the author's.
        return False
    return _holds(predicted.target, gold.target)


def _same_source(predicted: Attitude, gold: Attitude) -> bool:
    if not predicted.source or not gold.source:
        return False
    return _holds(predicted.source[-1], gold.source[-1])


def _same_source_and_target(predicted: Attitude, gold: Attitude) -> bool:
    return _same_target(predicted, gold) and (not gold.source or _same_source(predicted, gold))


def _same_triplet(predicted: Attitude, gold: Attitude) -> bool:
    return _same_source_and_target(predicted, gold) and label_of(predicted) == label_of(gold)


def _same_in_full(predicted: Attitude, gold: Attitude) -> bool:
    if len(predicted.source) != len(gold.source) or not _same_triplet(predicted, gold):
        return False
    return all(map(_holds, predicted.source, gold.source))
