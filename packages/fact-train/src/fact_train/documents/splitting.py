"""Raw text as sentences. spaCy proposes the breaks, and layout and punctuation correct them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from fact_eval import MAX_LINE_CHARACTERS, FactError, Span
from fact_train.documents.boundaries import (
    CLOSING,
    OPENING,
    has_words,
    line_joins,
    may_break,
    sure_breaks,
)

if TYPE_CHECKING:
    from spacy.language import Language

# Text with no blank line is taken in pieces of about this size, which bounds the memory in use.
_PIECE_CHARACTERS = 100_000
# spaCy's tokenizer takes quadratic time on such a run.
_LONG_RUN = re.compile(r"(?<!\S)\S{200,}")
_LIST_NUMBER = re.compile(r"\s*\(?\d{1,2}[.)]\s*")


class Sentence(NamedTuple):
    """A sentence, its offset in its document, and the number of the line that it starts on."""

    text: str
    start: int
    line: int


def split_document(lines: Iterable[str], spacy_model: str | None = None) -> Iterator[Sentence]:
    """The sentences of a document, given as lines without their final `\\n`."""
    for block in _blocks(lines):
        starts = _sentence_starts(block.text, _pipeline(spacy_model))
        yield from sentences_at(block, starts)


def sentences_at(block: Sentence, starts: Iterable[int]) -> Iterator[Sentence]:
    """`block` cut at `starts`, without the space between the pieces."""
    line, counted = block.line, 0
    for start, end in _spans(block.text, starts):
        line, counted = line + block.text.count("\n", counted, start), start
        yield Sentence(block.text[start:end], block.start + start, line)


def _spans(text: str, starts: Iterable[int]) -> Iterator[Span]:
    edges = {0, len(text), *(_outside_marks(text, start) for start in starts)}
    for start, end in pairwise(sorted(edges)):
        piece = text[start:end]
        if piece.strip():
            yield end - len(piece.lstrip()), start + len(piece.rstrip())


def _outside_marks(text: str, start: int) -> int:
    """Move a break before opening marks, which spaCy leaves with the sentence above them."""
    first = start
    while first > 0 and text[first - 1] in OPENING:
        first -= 1
    if first < start and not text[start : start + 1].isspace() and text[first - 1].isspace():
        return first
    while 0 < start < len(text) and text[start] in CLOSING and not text[start - 1].isspace():
        start += 1
    return start


def _sentence_starts(text: str, nlp: Language) -> list[int]:
    with nlp.memory_zone():  # or spaCy keeps every word that it has seen
        tamed = _LONG_RUN.sub(lambda run: "x" * (len(run[0]) - 8) + run[0][-8:], text)
        proposed = [sentence.start_char for sentence in nlp(tamed).sents]
    is_cased = not text.islower()
    starts = [start for start, _ in _spans(text, proposed) if may_break(text, start, is_cased)]
    starts = sorted({0, *starts, *sure_breaks(text)})
    # A list item's number and a scrap of punctuation are no sentences.
    return [
        start
        for (before, start), end in zip(pairwise(starts), [*starts[2:], len(text)], strict=False)
        if has_words(text[start:end]) and not _LIST_NUMBER.fullmatch(text, before, start)
    ]


def _blocks(lines: Iterable[str]) -> Iterator[Sentence]:
    """Stretches that no sentence leaves: a wrapped paragraph, a headline, an item of a list."""
    held: list[Sentence] = []
    start = 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            yield from _joined(held)
            held = []
        else:
            held.append(Sentence(line, start, number))
        if held and start - held[0].start > _PIECE_CHARACTERS:
            yield from _joined(held[: (cut := _safe_cut(held))])
            held = held[cut:]
        start += len(line) + 1
    yield from _joined(held)


def _safe_cut(lines: Sequence[Sentence]) -> int:
    """The last line in the second half that starts a sentence, or else the end."""
    for cut in range(len(lines) - 1, len(lines) // 2, -1):
        above = lines[cut - 1].text
        if len(above) + 1 in sure_breaks(f"{above}\n{lines[cut].text}"):
            return cut
    return len(lines)


def _joined(lines: Sequence[Sentence]) -> Iterator[Sentence]:
    if lines:
        joins = line_joins([line.text for line in lines])
        cuts = [0, *(number for number, joined in enumerate(joins, 1) if not joined), len(lines)]
        for first, end in pairwise(cuts):
            yield lines[first]._replace(text="\n".join(line.text for line in lines[first:end]))


@cache
def _pipeline(name: str | None) -> Language:
    try:
        import spacy
    except ImportError:
        raise FactError(
            "splitting documents into sentences needs spaCy. Run `pip install spacy`, "
            "or give one sentence a line and add `--as sentences`."
        ) from None
    try:
        nlp = spacy.load(name) if name else spacy.blank("en")
    except OSError:
        raise FactError(
            f"spaCy has no pipeline {name!r}. Get it with `python -m spacy download {name}`, "
            "or leave out --spacy-model."
        ) from None
    if not {"parser", "senter", "sentencizer"} & set(nlp.pipe_names):
        nlp.add_pipe("sentencizer")
    nlp.max_length = 3 * MAX_LINE_CHARACTERS
    return nlp
