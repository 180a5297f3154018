"""Pair each gold sentence with its prediction.

Both are read as streams, so files that are in the same order need almost no memory.
"""

import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from fact_eval.answers import Joined, Predictions, needs_parsing, with_answers
from fact_eval.inputs import Source, gold_and_predictions
from fact_eval.mentions import span_of
from fact_eval.normalize import all_in_place, has_empty_mention, has_wrong_offsets
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.records import Attitude, Mention, Record, notes_of
from fact_eval.scoring.reading import AnswerReading, placed_attitudes, read_answer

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
    #: Some of `READING_COUNTS`.
    counts: dict[str, int] | None = None


def pairs_of(gold: Source, predicted: Source | None, options: Options) -> Iterator[SentencePair]:
    """Yield each gold sentence with its prediction, from records or from files of any kind.

    If `predicted` is None, `gold` is a file that holds both.
    """
    sentences, predictions = gold_and_predictions(gold, predicted, options)
    joined = _joined(sentences, predictions, options)
    for number, sentence, record in with_answers(joined, predictions, options):
        if not all_in_place(sentence.attitudes, sentence.text):
            sentence = _placed_gold(sentence)
        if record is None:
            yield SentencePair(number, sentence)
        else:
            yield _pair(number, sentence, record, options)


def first_of(records: Sequence[Record]) -> str:
    """Return the first record's id and text, and how many others there are, for a message."""
    description = shown(records[0].id)
    if records[0].text:
        description += f" ({shown(records[0].text)})"
    if len(records) > 1:
        description += f" and {len(records) - 1:,} more"
    return description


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
    # A model that was given the targets may still write about other words.
    may_stray = record.output is not None and notes_of(record).gold_heads and needs_parsing(record)
    if options.gold_heads or may_stray or not gold.exhaustive:
        predicted = len(normalized.attitudes)
        raw = _on_gold_targets(raw, gold.attitudes, options.match)
        normalized = _on_gold_targets(normalized, gold.attitudes, options.match)
        counts["unjudged"] = predicted - len(normalized.attitudes)
    return SentencePair(number, gold, record, raw, normalized, counts)


def _on_gold_targets(reading: AnswerReading, gold: Sequence[Attitude], match: str) -> AnswerReading:
    """Return the reading with only the attitudes whose targets gold labels.

    A generated string may not say which occurrence of a word it means. So unless mentions are
    matched by span, any occurrence stands for a gold target that has no prediction of its own.
    """
    gold_spans = {span_of(attitude.target) for attitude in gold} - {None}
    answered = gold_spans & {span_of(attitude.target) for attitude in reading.attitudes}
    open_targets = [a.target for a in gold if span_of(a.target) not in answered]
    open_words = {target.text for target in open_targets if match != "span" or target.start is None}
    judged = tuple(
        attitude
        for attitude in reading.attitudes
        if span_of(attitude.target) in gold_spans or attitude.target.text in open_words
    )
    return AnswerReading(judged, reading.malformed)


def _on_gold_text(record: Record, gold: Record) -> Record:
    """Return the prediction with gold's text, which may differ in spacing or Unicode form only."""
    if record.text == gold.text:
        return record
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


def _joined(gold: Iterable[Record], predicted: Predictions, options: Options) -> Iterator[Joined]:
    """Yield each gold record's place in its file, the record, and its prediction or None."""
    join = options.join or predicted.join
    keyed_gold = _with_keys(gold, join, "gold")
    keyed_predictions = _with_keys(predicted.records, join, "the predictions")
    waiting_gold: dict[Hashable, tuple[int, Record]] = {}
    waiting_predictions: dict[Hashable, Record] = {}
    both = zip_longest(keyed_gold, keyed_predictions, fillvalue=(None, None))
    for number, ((gold_key, sentence), (key, prediction)) in enumerate(both):
        if sentence is not None:
            if gold_key in waiting_predictions:
                yield number, sentence, _on_gold_text(waiting_predictions.pop(gold_key), sentence)
            else:
                waiting_gold[gold_key] = number, sentence
        if prediction is not None:
            if key in waiting_gold:
                number, sentence = waiting_gold.pop(key)
                yield number, sentence, _on_gold_text(prediction, sentence)
            else:
                waiting_predictions[key] = prediction

    allow_empty = predicted.keeps_empty or options.gold_heads or join == "order"
    strays = [each for each in waiting_predictions.values() if not _can_ignore(each, allow_empty)]
    if strays:
        raise FactError(
            f"There is no gold sentence for the prediction {first_of(strays)}. "
            + _ADVICE_FOR_STRAYS[join]
        )
    for number, sentence in waiting_gold.values():
        yield number, sentence, None


def _with_keys(
    records: Iterable[Record], join: str, side: str
) -> Iterator[tuple[Hashable, Record]]:
    """Yield the key by which each record of one file is joined, and the record."""
    seen: dict[str, int] = {}
    for number, record in enumerate(records):
        if join == "order":
            yield number, record
        elif join == "text":
            text = _without_spaces(record.text)
            seen[text] = seen.get(text, 0) + 1
            yield (text, seen[text]), record
        elif record.id in seen:
            raise FactError(
                f"The id {shown(record.id)} occurs twice in {side}. Give each sentence its own id."
            )
        else:
            seen[record.id] = 1
            yield record.id, record


def _can_ignore(stray: Record, allow_empty: bool) -> bool:
    """Return whether a prediction with no gold sentence is harmless.

    A blank last line is harmless, and so is a sentence in which the system was given no target.
    """
    if stray.attitudes or (stray.output or "").strip():
        return False
    return allow_empty or not stray.exhaustive or notes_of(stray).gold_heads


def _without_spaces(text: str) -> str:
    """Return `text` without its spaces, which tokenizers move, and with accents stored one way."""
    return unicodedata.normalize("NFD", "".join(text.split()))
