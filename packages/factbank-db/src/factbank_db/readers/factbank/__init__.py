"""FactBank 1.0: 208 news documents in which each event is labelled for each nested source.

The Linguistic Data Consortium licenses it as LDC2009T23. We know its format from public readers,
and have not run this one on the real release. So no row stops an import: each odd row becomes a
note that says what was done with it, and every label row is counted.

`tables.py` finds and parses the release's tables, which place events and sources by token. The
release's own table of offsets is often wrong, so `alignment.py` finds each token in the text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from fact_eval import (
    AUTHOR,
    DUMMY,
    MAX_CHAIN_DEPTH,
    MAX_SENTENCE_CHARACTERS,
    UNPLACED_SOURCES,
    Attitude,
    FactError,
    Mention,
    Record,
    Span,
    mention_at,
    occurrences,
    score_of_label,
)
from factbank_db.corpus import Corpus, Entry, Note, ReleaseFacts
from factbank_db.readers.factbank.alignment import align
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
_AUTHOR_ID = "s0"
_THE_AUTHOR = Mention(AUTHOR)
_Chain = tuple[Mention, ...]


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
        sentence = _Sentence(text, tokens.get(key, ()), sources.get(key, ()), notes)
        for row in labels.get(key, ()):
            sentence.add_label(row)
        record = sentence.record(*key)
        matched = len(sentence.tokens_matched_by_text)
        facts = ReleaseFacts(token_order.get(key, -1), len(sentence.tokens), matched)
        entries.append(Entry(record, options.default_split, facts))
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


class _Sentence:
    """Takes a sentence's label rows one by one, and notes whatever is odd about them."""

    def __init__(
        self, text: str, tokens: Sequence[TokenRow], sources: Sequence[SourceRow], notes: list[Note]
    ) -> None:
        self.text = text
        self.notes = notes
        self.tokens = sorted(tokens, key=lambda token: token.location)
        self.token_indices_of_event: defaultdict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(self.tokens):
            if token.tag.upper() == "EVENT":
                self.token_indices_of_event[token.tag_id].append(index)
        self.sources: dict[str, Mention] = {}
        for source in sources:
            mention = self._place_source(source)
            if self.sources.setdefault(source.source_id, mention) != mention:
                self._note(source, "source listed twice: first kept", source.source_id)
        self.attitudes: dict[tuple[_Chain, Mention], Attitude] = {}
        #: The words that refer to the author, such as the `I` of `I=AUTHOR`.
        self.author_mentions: list[Mention] = []
        #: The tokens that the 2022 paper's code would find an author's label for.
        self.tokens_matched_by_text: set[int] = set()
        self.merged_rows = 0

    @cached_property
    def token_spans(self) -> list[Span | None]:
        return align([token.text for token in self.tokens], self.text)

    def record(self, document: str, number: int) -> Record:
        extra = {}
        if self.author_mentions:
            # The author is the empty chain, which has no mention whose `same_as` could hold these.
            extra["author_mentions"] = msgspec.to_builtins(self.author_mentions)
        attitudes = tuple(self.attitudes.values())
        return Record(f"{document}:{number}", self.text, attitudes, document, extra=extra)

    def add_label(self, row: LabelRow) -> None:
        """Add the attitude of `row`, merge it with an equal one, or note why it gives none."""
        if row.chain_text == AUTHOR:
            for index in self.token_indices_of_event[row.event_id]:
                if self.tokens[index].text == row.event_text:
                    self.tokens_matched_by_text.add(index)
        attitude = self._attitude(row)
        if attitude is None:
            return
        first = self.attitudes.get((attitude.source, attitude.target))
        if first is None:
            self.attitudes[attitude.source, attitude.target] = attitude
        elif first.raw_label == attitude.raw_label:
            self.merged_rows += 1
        else:
            detail = f"{attitude.target.text!r} is {first.raw_label} and {row.label}"
            self._note(row, "one source with two labels: first kept", detail)

    def _attitude(self, row: LabelRow) -> Attitude | None:
        label = row.label.strip()
        if not label:
            self._note(row, "empty label: read as UU", row.event_text)
        score = score_of_label(label or "UU")
        if score is None:
            self._note(row, "unknown label: skipped", row.label)
            return None
        target = self._target(row)
        chain = self._chain(row) if target else None
        if target is None or chain is None:
            return None
        return Attitude(chain, target, score=score, raw_label=label)

    def _target(self, row: LabelRow) -> Mention | None:
        """Return the words from the event's first token to its last, or else find its text."""
        indices = self.token_indices_of_event[row.event_id]
        spans = list(filter(None, (self.token_spans[index] for index in indices)))
        if not spans:
            target = self._only_occurrence(row.event_text)
            outcome = "placed by its text" if target else "skipped"
            self._note(row, f"event with no token: {outcome}", row.event_text)
            return target
        (start, _), (_, end) = spans[0], spans[-1]
        target = mention_at(self.text, start, end)
        tokens = "".join(self.tokens[index].text for index in indices)
        if "".join(target.text.split()) != "".join(tokens.split()):
            detail = f"{row.event_text!r} is {target.text!r}"
            self._note(row, "event's tokens differ from the text: kept", detail)
        return target

    def _chain(self, row: LabelRow) -> _Chain | None:
        """Return the row's sources from the outermost to the innermost, without the author."""
        ids, texts = _ids_and_texts(row.chain_ids, row.chain_text, "_")
        if len(ids) > MAX_CHAIN_DEPTH + 1:
            self._note(row, "chain too deep: skipped", row.chain_ids)
            return None
        levels = []
        for level_ids, level_text in zip(reversed(ids), reversed(texts), strict=True):
            mentions = self._coreferent_mentions(row, level_ids, level_text)
            if not mentions:
                self._note(row, "unknown source: skipped", row.chain_ids)
                return None
            levels.append(mentions)
        if _THE_AUTHOR in levels[0]:
            for mention in levels.pop(0):
                if mention != _THE_AUTHOR and mention not in self.author_mentions:
                    self.author_mentions.append(mention)
        else:
            kind = "chain that does not start at the author: put below the author"
            self._note(row, kind, row.chain_ids)
        while levels and levels[0] == [_THE_AUTHOR]:
            levels.pop(0)
        return tuple(replace(first, same_as=tuple(others)) for first, *others in levels)

    def _coreferent_mentions(self, row: LabelRow, level_ids: str, level_text: str) -> list[Mention]:
        """Return the mentions of one level of a chain, which is written as `s3` or `s3=s2`."""
        ids, texts = _ids_and_texts(level_ids, level_text, "=")
        mentions = []
        for source_id, text in zip(ids, texts, strict=True):
            if source_id == _AUTHOR_ID:
                mentions.append(_THE_AUTHOR)
            elif source_id in self.sources:
                mentions.append(self.sources[source_id])
            else:
                placed = None if text in UNPLACED_SOURCES else self._only_occurrence(text)
                outcome = "placed by its text" if placed else "left unplaced"
                self._note(row, f"source not in fb_source: {outcome}", source_id)
                if text:
                    mentions.append(placed or Mention(text))
        return mentions

    def _place_source(self, source: SourceRow) -> Mention:
        """Return the source's token, or else the nearest token or words that equal its text."""
        if source.location < 0 or source.source_id == _AUTHOR_ID:
            if source.text.upper() in UNPLACED_SOURCES:
                return Mention(source.text.upper())
            return Mention(source.text or DUMMY)
        placed_tokens = [
            (abs(token.location - source.location), span, token.text)
            for token, span in zip(self.tokens, self.token_spans, strict=True)
            if span
        ]
        equal = [(distance, span) for distance, span, text in placed_tokens if text == source.text]
        if equal:
            distance, span = min(equal)
            if distance > 0:
                kind = "source's token differs from its text: moved to the nearest equal token"
                self._note(source, kind, source.text)
            return mention_at(self.text, *span)
        spans = occurrences(source.text, self.text)
        if not spans:
            self._note(source, "source with no equal token: left unplaced", source.text)
            return Mention(source.text or DUMMY)
        self._note(source, "source with no equal token: placed by its text", source.text)
        expected_start = 0
        if placed_tokens:
            _, (expected_start, _), _ = min(placed_tokens)
        return mention_at(self.text, *min(spans, key=lambda span: abs(span[0] - expected_start)))

    def _only_occurrence(self, words: str) -> Mention | None:
        spans = occurrences(words, self.text)
        return mention_at(self.text, *spans[0]) if len(spans) == 1 else None

    def _note(self, row: LabelRow | SourceRow, kind: str, detail: str) -> None:
        self.notes.append(note_on(row, kind, detail))


def _ids_and_texts(written_ids: str, written_texts: str, mark: str) -> tuple[list[str], list[str]]:
    """Split both at `mark`. If a text itself holds the mark, the texts are returned empty."""
    ids = [source_id.strip() for source_id in written_ids.split(mark)]
    texts = written_texts.split(mark)
    if len(texts) != len(ids):
        texts = [""] * len(ids)
    return ids, texts
