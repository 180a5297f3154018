"""FactBank 1.0 (LDC2009T23), from the Linguistic Data Consortium.

The format is known from public readers, not from the release. So no row stops an import: each
odd one becomes a note that says what was done with it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec

from fact_eval import MAX_SENTENCE_CHARACTERS, FactError, Record
from factbank_db.corpus import Corpus, Entry, Note, ReleaseFacts
from factbank_db.readers.factbank.sentence import Sentence
from factbank_db.readers.factbank.tables import (
    FILE_OF,
    UNREADABLE,
    LabelRow,
    Row,
    SentenceRow,
    SourceRow,
    TokenRow,
    note_on,
    read_rows,
    read_table_files,
)

Key = tuple[str, int]  # a file and a sentence's number in it
_HEADER = 0  # the "sentence" that holds only the document's name


def read(path: Path) -> Corpus:
    """The release at `path`: its root, its annotation folder, or a zip or tar archive of either."""
    files = read_table_files(path)
    notes: list[Note] = []
    try:
        texts = _sentence_texts(read_rows(SentenceRow, files, notes), notes)
        tokens = _by_sentence(read_rows(TokenRow, files, notes), texts, notes)
        sources = _by_sentence(read_rows(SourceRow, files, notes), texts, notes)
        label_rows = read_rows(LabelRow, files, notes)
    except FactError as error:
        raise FactError(f"{path}: {error}") from None
    if not sources and any("_" in row.chain_ids for row in label_rows):
        raise FactError(f"{path}: {FILE_OF[SourceRow]} lists no source; use the release's own file")
    labels = _by_sentence(label_rows, texts, notes)
    token_order = {key: order for order, key in enumerate(tokens)}
    entries, merged = [], 0
    for key, text in texts.items():
        sentence = Sentence(text, tokens.get(key, ()), sources.get(key, ()), notes)
        for row in labels.get(key, ()):
            sentence.add(row)
        entries.append(_entry(key, sentence, token_order.get(key, -1)))
        merged += sentence.merged
    counts = _file_counts(label_rows, notes, entries, merged)
    return Corpus("factbank", entries, notes, file_counts=counts)


def _sentence_texts(rows: Iterable[SentenceRow], notes: list[Note]) -> dict[Key, str]:
    texts: dict[Key, str] = {}
    for row in rows:
        if len(row.text) > MAX_SENTENCE_CHARACTERS:
            notes.append(note_on(row, "sentence too long: skipped", row.text))
        elif _key(row) in texts:
            notes.append(note_on(row, "sentence listed twice: first kept", row.text))
        elif row.sentence != _HEADER:
            texts[_key(row)] = row.text
    return texts


def _key(row: Row) -> Key:
    return row.file.removesuffix(".tml"), row.sentence


def _by_sentence(
    rows: Iterable[Row], texts: dict[Key, str], notes: list[Note]
) -> dict[Key, list[Row]]:
    grouped = defaultdict(list)
    for row in rows:
        if (key := _key(row)) in texts:
            grouped[key].append(row)
        elif row.sentence != _HEADER:
            notes.append(note_on(row, "row of an unknown sentence: skipped", repr(row[3:])))
        elif isinstance(row, LabelRow):
            notes.append(note_on(row, "label on a document's name: skipped", row.event_text))
    return grouped


def _entry(key: Key, sentence: Sentence, token_order: int) -> Entry:
    document, number = key
    attitudes = tuple(sentence.attitudes.values())
    record = Record(f"{document}:{number}", sentence.text, attitudes, document)
    if sentence.author_mentions:
        # The author is the empty chain, which has no mention to hold `same_as`.
        record.extra["author_mentions"] = msgspec.to_builtins(list(sentence.author_mentions))
    facts = ReleaseFacts(token_order, len(sentence.tokens), len(sentence.text_matches))
    return Entry(record, release=facts)


def _file_counts(
    rows: list[LabelRow], notes: list[Note], entries: list[Entry], merged: int
) -> dict[str, int]:
    unreadable = sum(n.kind == UNREADABLE and n.place.startswith(FILE_OF[LabelRow]) for n in notes)
    total, kept = len(rows) + unreadable, sum(len(entry.record.attitudes) for entry in entries)
    by_label = Counter(f"{row.label.strip().upper()} rows" for row in rows)
    return {
        "label rows": total,
        "label rows kept": kept,
        "label rows merged": merged,
        "label rows skipped": total - kept - merged,
        **by_label,
    }
