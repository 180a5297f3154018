"""FactBank 1.0: 208 news documents in which each event is labelled for each nested source.

The Linguistic Data Consortium licenses it as LDC2009T23. We know its format from public readers,
and have not run this one on the real release. So no row stops an import: each odd row becomes a
note that says what was done with it, and every label row is counted.

`tables.py` finds and parses the release's tables, `sentence.py` turns the rows of one sentence
into attitudes, and this module joins them into a corpus.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec

from fact_eval import MAX_SENTENCE_CHARACTERS, FactError, Record
from factbank_db.corpus import Corpus, Entry, Note, ReleaseFacts
from factbank_db.readers.factbank.sentence import ReleaseSentence
from factbank_db.readers.factbank.tables import (
    FILE_OF_TABLE,
    UNREADABLE_ROW,
    LabelRow,
    SentenceRow,
    SourceRow,
    TableRow,
    TokenRow,
    note_on,
    read_rows,
    read_table_files,
)
from factbank_db.stated_splits import ReadOptions

#: A document's name, and the number of a sentence in it.
_SentenceKey = tuple[str, int]
#: The number of the "sentence" that holds only its document's name.
_NAME_SENTENCE = 0


def read(path: Path, options: ReadOptions) -> Corpus:
    """Read the release from its root, its annotation folder, or a zip or tar archive of either."""
    files = read_table_files(path)
    notes: list[Note] = []
    try:
        texts = _sentence_texts(read_rows(SentenceRow, files, notes), notes)
        tokens = _by_sentence(read_rows(TokenRow, files, notes), texts, notes)
        sources = _by_sentence(read_rows(SourceRow, files, notes), texts, notes)
        label_rows = read_rows(LabelRow, files, notes)
    except FactError as error:
        raise FactError(f"{path}: {error}") from None
    has_nested_sources = any("_" in row.chain_ids for row in label_rows)
    if has_nested_sources and not sources:
        raise FactError(
            f"{path}: {FILE_OF_TABLE[SourceRow]} lists no source. Use the release's own file."
        )
    labels = _by_sentence(label_rows, texts, notes)
    token_order = {key: position for position, key in enumerate(tokens)}
    entries = []
    merged_rows = 0
    for key, text in texts.items():
        sentence = ReleaseSentence(text, tokens.get(key, ()), sources.get(key, ()), notes)
        for row in labels.get(key, ()):
            sentence.add_label(row)
        facts = ReleaseFacts(
            token_order.get(key, -1), len(sentence.tokens), len(sentence.tokens_matched_by_text)
        )
        entries.append(Entry(_record(key, sentence), options.default_split, facts))
        merged_rows += sentence.merged_rows
    counts = _label_row_counts(label_rows, notes, entries, merged_rows)
    return Corpus("factbank", entries, notes, file_counts=counts)


def _sentence_key(row: TableRow) -> _SentenceKey:
    return row.file.removesuffix(".tml"), row.sentence


def _sentence_texts(rows: Iterable[SentenceRow], notes: list[Note]) -> dict[_SentenceKey, str]:
    texts: dict[_SentenceKey, str] = {}
    for row in rows:
        if len(row.text) > MAX_SENTENCE_CHARACTERS:
            notes.append(note_on(row, "sentence too long: skipped", row.text))
        elif _sentence_key(row) in texts:
            notes.append(note_on(row, "sentence listed twice: first kept", row.text))
        elif row.sentence != _NAME_SENTENCE:
            texts[_sentence_key(row)] = row.text
    return texts


def _by_sentence(
    rows: Iterable[TableRow], texts: dict[_SentenceKey, str], notes: list[Note]
) -> dict[_SentenceKey, list[TableRow]]:
    """Return the rows of each sentence in `texts`. Any other row is left out with a note."""
    grouped = defaultdict(list)
    for row in rows:
        key = _sentence_key(row)
        if key in texts:
            grouped[key].append(row)
        elif row.sentence != _NAME_SENTENCE:
            _line, _file, _sentence, *values = row
            notes.append(note_on(row, "row of an unknown sentence: skipped", repr(values)))
        elif isinstance(row, LabelRow):
            notes.append(note_on(row, "label on a document's name: skipped", row.event_text))
    return grouped


def _record(key: _SentenceKey, sentence: ReleaseSentence) -> Record:
    document, number = key
    extra = {}
    if sentence.author_mentions:
        # The author is the empty chain, which has no mention whose `same_as` could hold these.
        extra["author_mentions"] = msgspec.to_builtins(sentence.author_mentions)
    attitudes = tuple(sentence.attitudes.values())
    return Record(f"{document}:{number}", sentence.text, attitudes, document, extra=extra)


def _label_row_counts(
    rows: list[LabelRow], notes: list[Note], entries: list[Entry], merged: int
) -> dict[str, int]:
    """Return how many label rows were kept, merged and skipped, and how many have each label."""
    unreadable = sum(
        note.kind == UNREADABLE_ROW and note.place.startswith(FILE_OF_TABLE[LabelRow])
        for note in notes
    )
    total = len(rows) + unreadable
    kept = sum(len(entry.record.attitudes) for entry in entries)
    return {
        "label rows": total,
        "label rows kept": kept,
        "label rows merged": merged,
        "label rows skipped": total - kept - merged,
        **Counter(f"{row.label.strip().upper()} rows" for row in rows),
    }
