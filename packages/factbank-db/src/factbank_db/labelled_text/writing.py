"""Writing sentences and their attitudes as labelled text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fact_eval import (
    AUTHOR,
    UNPLACED_SOURCES,
    Attitude,
    FactError,
    Mention,
    Record,
    json_line,
    score_of_label,
)
from factbank_db.corpus import Entry
from factbank_db.labelled_text import (
    ABSENT,
    COMMENT,
    ESCAPE,
    HEADER,
    SETTING,
    UNQUOTED,
    counted_places,
    doubt_about_sentence,
)
from factbank_db.projections import with_label_and_score

#: A name of one word that does not end as `id:` or the `-` for no article does.
_PLAIN_NAME = re.compile(r'[^\s"]*[^\s":-]')
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def labelled_text_lines(entries: Sequence[Entry]) -> Iterator[str]:
    """Yield the lines of a file that reads back with the same ids, splits, mentions and labels."""
    before = Record(id="", text="")
    article = None
    sentences_of_document: Counter[str | None] = Counter()
    for record, split, _ in entries:
        if record.projection != before.projection:
            yield f"{HEADER} projection: {record.projection}"
        if record.exhaustive != before.exhaustive:
            yield f"{HEADER} exhaustive: {str(record.exhaustive).lower()}"
        if (record.document, split) != article:
            name = _write_name(record.document) if record.document else ABSENT
            yield f"{HEADER} {name} {split or ''}".rstrip()
            yield ""
        sentences_of_document[record.document] += 1
        implied_id = f"{record.document}:{sentences_of_document[record.document]}"
        if not record.document or record.id != implied_id:
            yield f"{HEADER} id: {_write_name(record.id)}"
        yield from _sentence_lines(record)
        yield ""
        before, article = record, (record.document, split)


def _write_name(name: str) -> str:
    is_plain = _PLAIN_NAME.fullmatch(name) and not SETTING.fullmatch(name)
    return name if is_plain else json_line(name)


def _sentence_lines(record: Record) -> Iterator[str]:
    # Each line break becomes exactly one space, so that the offsets stay right.
    text = _LINE_BREAK.sub(" ", record.text)
    starts_oddly = not text[:1].strip() or text.startswith((COMMENT, HEADER, ESCAPE))
    yield ESCAPE + text if starts_oddly or doubt_about_sentence(text.rstrip()) else text
    by_target = defaultdict(list)
    for attitude in map(with_label_and_score, record.attitudes):
        if attitude.label is None:
            raise FactError(
                f"Record {record.id} has no labels, so labelled text cannot hold it. "
                "Export it as records."
            )
        by_target[attitude.target].append(attitude)
    for target, attitudes in by_target.items():
        written = _write_mention(target, text)
        labels = [_write_label(attitude) for attitude in attitudes if not attitude.source]
        # A prediction may give the author two labels for one target. Each then gets a line.
        first_label, *further_labels = labels or [ABSENT]
        parts = [f"  {written} {first_label}"]
        for attitude in attitudes:
            if attitude.source:
                chain = " > ".join(_write_mention(mention, text) for mention in attitude.source)
                parts.append(f"{chain} {_write_label(attitude)}")
        yield "; ".join(parts)
        yield from (f"  {written} {label}" for label in further_labels)


def _write_label(attitude: Attitude) -> str | None:
    is_known = attitude.raw_label and score_of_label(attitude.raw_label) is not None
    return attitude.raw_label if is_known else attitude.label


def _write_mention(mention: Mention, text: str) -> str:
    return " = ".join(_write_single_mention(each, text) for each in (mention, *mention.same_as))


def _write_single_mention(mention: Mention, text: str) -> str:
    if mention.start is None:
        return mention.text if mention.text in UNPLACED_SOURCES else _quoted_if_needed(mention.text)
    words = text[mention.start : mention.end]
    written = _quoted_if_needed(words)
    starts = [start for start, _ in counted_places(words, text)]
    if mention.start not in starts:
        return f"{written}@{mention.start}"
    if len(starts) > 1:
        return f"{written}#{starts.index(mention.start) + 1}"
    return written


def _quoted_if_needed(words: str) -> str:
    is_plain = re.fullmatch(UNQUOTED, words) and words.isprintable() and words == words.strip()
    is_special = words == AUTHOR or words in UNPLACED_SOURCES
    return words if is_plain and not is_special else json_line(words)
