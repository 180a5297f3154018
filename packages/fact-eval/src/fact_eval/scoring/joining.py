"""Each gold sentence with its prediction. Files in the same order need no memory for this."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count, zip_longest

from fact_eval.files.values import shown
from fact_eval.problems import FactError
from fact_eval.records import Record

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
