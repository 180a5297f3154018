"""Pair each gold sentence with its prediction.

Both are read as streams, so files that are in the same order need almost no memory.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import count, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.answers import Joined, Predictions, needs_parsing, with_answers
from fact_eval.inputs import Source, gold_and_predictions
from fact_eval.normalize import all_in_place, has_empty_mention, has_wrong_offsets
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.records import Mention, Record, notes_of
from fact_eval.scoring.reading import (
    NOTHING_TO_REPORT,
    AnswerReading,
    ReadingCounts,
    on_gold_targets,
    placed_attitudes,
    read_answer,
)

#: What to do about a prediction that has no gold sentence, for each way of joining.
_ADVICE_FOR_STRAYS = {
    "id": "If the two files number their sentences differently, use --join text.",
    "text": "Its text is in no gold sentence, so predict on the gold text.",
    "order": "The files pair line by line, so give exactly one line for each sentence.",
}


class SentencePair(Struct, frozen=True, gc=False):
    """A gold sentence and its prediction, if it has one. `number` is its place in the gold file."""

    number: int
    gold: Record
    predicted: Record | None = None
    raw: AnswerReading = AnswerReading()
    normalized: AnswerReading = AnswerReading()
    counts: ReadingCounts = NOTHING_TO_REPORT


def pairs_of(gold: Source, predicted: Source | None, options: Options) -> Iterator[SentencePair]:
    """Return each gold sentence with its prediction, from records or from files of any kind.

    If `predicted` is None, `gold` is a file that holds both.
    """
    return _read_pairs(*gold_and_predictions(gold, predicted, options), options)


def first_of(records: Sequence[Record]) -> str:
    """Return the first record's id and text, and how many others there are, for a message."""
    description = shown(records[0].id)
    if records[0].text:
        description += f" ({shown(records[0].text)})"
    if len(records) > 1:
        description += f" and {len(records) - 1:,} more"
    return description


def _read_pairs(
    gold: Iterable[Record], predicted: Predictions, options: Options
) -> Iterator[SentencePair]:
    join = options.join or predicted.join
    allow_empty_strays = predicted.keeps_empty or options.gold_heads or join == "order"
    joined = _on_gold_texts(_joined(gold, predicted.records, join, allow_empty_strays))
    for number, sentence, record in with_answers(joined, predicted, options):
        if not all_in_place(sentence.attitudes, sentence.text):
            sentence = _placed_gold(sentence)
        if record is None:
            yield SentencePair(number, sentence)
        else:
            yield _pair(number, sentence, record, options)


def _on_gold_texts(joined: Iterable[Joined]) -> Iterator[Joined]:
    for number, sentence, record in joined:
        if record is not None and record.text != sentence.text:
            record = _on_gold_text(record, sentence)
        yield number, sentence, record


def _placed_gold(sentence: Record) -> Record:
    """Return a gold sentence with offsets for the mentions that lack them."""
    if any(map(has_empty_mention, sentence.attitudes)):
        raise FactError(
            f"The gold sentence {shown(sentence.id)} has an empty mention. Give it its words."
        )
    return replace(sentence, attitudes=placed_attitudes(sentence.attitudes, sentence.text))


def _pair(number: int, gold: Record, record: Record, options: Options) -> SentencePair:
    """Read a prediction, and set aside the attitudes that its gold sentence cannot judge."""
    raw, normalized, counts = read_answer(record, options, gold.attitudes)
    # A model that writes freely may stray from the targets that it was given.
    may_stray = record.output is not None and notes_of(record).gold_heads and needs_parsing(record)
    if options.gold_heads or may_stray or not gold.exhaustive:
        judged = on_gold_targets(normalized.attitudes, gold.attitudes, options.match)
        counts = counts._replace(unjudged=len(normalized.attitudes) - len(judged))
        normalized = replace(normalized, attitudes=judged)
        raw = replace(raw, attitudes=on_gold_targets(raw.attitudes, gold.attitudes, options.match))
    return SentencePair(number, gold, record, raw, normalized, counts)


def _on_gold_text(record: Record, gold: Record) -> Record:
    """Return the prediction with gold's text, which may differ in spacing or Unicode form only."""
    if not record.text:
        return replace(record, text=gold.text)
    if _without_spaces(record.text) != _without_spaces(gold.text):
        raise FactError(
            f"Sentence {shown(gold.id)} is {shown(gold.text)} in gold, but {shown(record.text)} in "
            "the predictions. Predict on the gold text, or pair the sentences with --join text."
        )
    # For each character of the text without spaces, this is its offset in the gold text.
    gold_offsets = [
        offset for offset, character in enumerate(gold.text) for _ in _without_spaces(character)
    ]

    def moved(mention: Mention) -> Mention:
        length = len(_without_spaces(mention.text))
        if mention.start is None or length == 0 or has_wrong_offsets(mention, record.text):
            return mention
        first = len(_without_spaces(record.text[: mention.start]))
        start, end = gold_offsets[first], gold_offsets[first + length - 1] + 1
        return Mention(gold.text[start:end], start, end)

    attitudes = tuple(
        replace(attitude, source=tuple(map(moved, attitude.source)), target=moved(attitude.target))
        for attitude in record.attitudes
    )
    return replace(record, text=gold.text, attitudes=attitudes)


def _joined(
    gold: Iterable[Record], predicted: Iterable[Record], join: str, allow_empty_strays: bool
) -> Iterator[tuple[int, Record, Record | None]]:
    """Yield each gold record's place in its file, the record, and its prediction or None."""
    gold_key = _key_function(join, "gold")
    predicted_key = _key_function(join, "the predictions")
    waiting_gold: dict[Hashable, tuple[int, Record]] = {}
    waiting_predictions: dict[Hashable, Record] = {}
    for number, (sentence, prediction) in enumerate(zip_longest(gold, predicted)):
        if sentence is not None:
            key = gold_key(sentence)
            if key in waiting_predictions:
                yield number, sentence, waiting_predictions.pop(key)
            else:
                waiting_gold[key] = number, sentence
        if prediction is not None:
            key = predicted_key(prediction)
            if key in waiting_gold:
                yield *waiting_gold.pop(key), prediction
            else:
                waiting_predictions[key] = prediction

    strays = [r for r in waiting_predictions.values() if not _can_ignore(r, allow_empty_strays)]
    if strays:
        raise FactError(
            f"There is no gold sentence for the prediction {first_of(strays)}. "
            + _ADVICE_FOR_STRAYS[join]
        )
    for number, sentence in waiting_gold.values():
        yield number, sentence, None


def _can_ignore(stray: Record, allow_empty: bool) -> bool:
    """Return whether a prediction with no gold sentence is harmless.

    It is if it is a blank last line, or a sentence in which the system was given no target.
    """
    if stray.attitudes or (stray.output or "").strip():
        return False
    return allow_empty or not stray.exhaustive or notes_of(stray).gold_heads


def _key_function(join: str, side: str) -> Callable[[Record], Hashable]:
    """Return a function that gives each record of one file, in turn, the key to join it by."""
    seen_ids: set[str] = set()
    seen_texts: Counter[str] = Counter()
    numbers = count()

    def by_id(record: Record) -> Hashable:
        if record.id in seen_ids:
            raise FactError(
                f"The id {shown(record.id)} occurs twice in {side}. Give each sentence its own id."
            )
        seen_ids.add(record.id)
        return record.id

    def by_text(record: Record) -> Hashable:
        text = _without_spaces(record.text)
        seen_texts[text] += 1
        return text, seen_texts[text]

    def by_order(record: Record) -> Hashable:
        return next(numbers)

    return {"id": by_id, "text": by_text, "order": by_order}[join]


def _without_spaces(text: str) -> str:
    """Return `text` without its spaces, which tokenizers move, and with accents stored one way."""
    return unicodedata.normalize("NFD", "".join(text.split()))
