"""Turn a document into records, one for each sentence, that know their place in the document.

`factbank_db.sentence_spans` finds the sentences. spaCy is imported only for `--spacy-model`.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from fact_eval import MAX_LINE_CHARACTERS, FactError, Lines, Record, Span
from fact_train.documents.quotations import Gap, mark_quotations
from factbank_db import sentence_spans

#: The fields that give a sentence's offsets in its document.
DOCUMENT_START, DOCUMENT_END = "document_start", "document_end"

# A long document is split in pieces of about this size, which bounds the memory in use.
_PIECE_CHARACTERS = 100_000
# spaCy's tokenizer needs quadratic time on a longer run of characters without a space.
_LONG_RUN = re.compile(r"(?<!\S)\S{200,}")


class DocumentSentence(NamedTuple):
    """A sentence, its offset in its document, and the number of the line that it starts on."""

    text: str
    start: int
    line: int


def split_document(
    lines: Iterable[str], spacy_model: str | None = None
) -> Iterator[DocumentSentence]:
    """Yield the sentences of a document, which is given as lines without their `\\n`."""
    find_starts = _spacy_splitter(spacy_model) if spacy_model else None
    held: list[str] = []
    held_characters = 0
    first_offset, first_line = 0, 1
    for line in lines:
        held.append(line)
        held_characters += len(line) + 1
        if held_characters > _PIECE_CHARACTERS:
            text = "\n".join(held) + "\n"
            spans = sentence_spans(text, find_starts)
            cut = _safe_cut(text, spans)
            finished = [(start, end) for start, end in spans if start < cut]
            yield from sentences_at(text, finished, first_offset, first_line)
            finished_lines = text.count("\n", 0, cut)
            del held[:finished_lines]
            held_characters -= cut
            first_offset += cut
            first_line += finished_lines
    text = "\n".join(held)
    yield from sentences_at(text, sentence_spans(text, find_starts), first_offset, first_line)


def _safe_cut(text: str, spans: Sequence[Span]) -> int:
    """Return where the last line that starts a sentence begins, in the second half of `text`.

    The lines from there on may belong with lines that are not read yet. If there is no such line,
    return the end of `text`.
    """
    for (_, previous_end), (start, _) in reversed(list(pairwise(spans))):
        line_break = text.rfind("\n", previous_end, start)
        if line_break > len(text) // 2:
            return line_break + 1
    return len(text)


def sentences_at(
    text: str, spans: Iterable[Span], first_offset: int = 0, first_line: int = 1
) -> Iterator[DocumentSentence]:
    """Yield the sentences at `spans`. `text` begins at the given place in its document."""
    line, counted = first_line, 0
    for start, end in spans:
        line += text.count("\n", counted, start)
        counted = start
        yield DocumentSentence(text[start:end], first_offset + start, line)


def sentence_per_line(lines: Lines) -> Iterator[DocumentSentence]:
    """Yield each line that is not blank as a sentence."""
    offset = 0
    for number, line in lines:
        if line.strip():
            indent = len(line) - len(line.lstrip())
            yield DocumentSentence(line.strip(), offset + indent, number)
        offset += len(line) + 1


def misfit_lines(lines: Sequence[tuple[int, str]]) -> tuple[dict[int, int], set[int]]:
    """Find the consecutive numbered lines that are not exactly one sentence.

    Return the lines on which several sentences start, each with that count, and the lines that
    continue a sentence from the line above.
    """
    first_number = min((number for number, _ in lines), default=1)
    text = "\n".join(line for _, line in lines)
    starts: Counter[int] = Counter()
    continuing: set[int] = set()
    for sentence in sentences_at(text, sentence_spans(text), first_line=first_number):
        starts[sentence.line] += 1
        last_line = sentence.line + sentence.text.count("\n")
        continuing.update(range(sentence.line + 1, last_line + 1))
    return {number: count for number, count in starts.items() if count > 1}, continuing


def document_records(
    document: Record,
    sentences: Iterable[DocumentSentence],
    quotations: bool = True,
    *,
    ids_by_line: bool = False,
) -> Iterator[Record]:
    """Return a record for each sentence, with the other fields of `document`.

    An id is the document's id, and the number of the sentence or, with `ids_by_line`, of its line.
    With `quotations`, the records say which of their stretches are in a long quotation.
    """

    def records_and_gaps() -> Iterator[tuple[Record, Gap]]:
        previous_line = 0
        for number, (text, start, line) in enumerate(sentences, 1):
            extra = document.extra | {DOCUMENT_START: start, DOCUMENT_END: start + len(text)}
            sentence_id = f"{document.id}:{line if ids_by_line else number}"
            gap = Gap(min(line - previous_line, Gap.PARAGRAPH))
            yield Record(sentence_id, text, document=document.id, extra=extra), gap
            previous_line = line + text.count("\n")

    pairs = records_and_gaps()
    return mark_quotations(pairs) if quotations else (record for record, _ in pairs)


@cache
def _spacy_splitter(name: str) -> Callable[[str], list[int]]:
    """Return a function that gives the starts of a text's sentences, by a spaCy pipeline."""
    import spacy

    try:
        nlp = spacy.load(name)
    except OSError:
        raise FactError(
            f"spaCy has no pipeline {name!r}. Get it with `python -m spacy download {name}`, "
            "or leave out --spacy-model."
        ) from None
    if not {"parser", "senter", "sentencizer"} & set(nlp.pipe_names):
        nlp.add_pipe("sentencizer")
    nlp.max_length = 3 * MAX_LINE_CHARACTERS

    def find_starts(text: str) -> list[int]:
        # The end of a long run stays, as it may be the end of a sentence.
        shown = _LONG_RUN.sub(lambda run: run[0][-8:].rjust(len(run[0]), "x"), text)
        with nlp.memory_zone():  # Without it, spaCy keeps every word that it has seen.
            return [sentence.start_char for sentence in nlp(shown).sents]

    return find_starts
