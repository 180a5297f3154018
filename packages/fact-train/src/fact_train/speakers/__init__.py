"""Give the sources of a prediction their speakers, and its sources and targets their phrases.

These are rules for English, which need no model. They run in this order:

1. `words` cuts each sentence into words.
2. `names` finds the document's names, and joins each short form to its full name.
3. `references` gives pronouns and descriptions their names.
4. `_find_quoted_speakers`, below, says whose words each quotation holds.
5. `phrases` finds the phrases around the heads that the model chose.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval import DUMMY, Mention, Record, chain_of
from fact_train.documents.quotations import marks_pair_up
from fact_train.documents.sentences import DOCUMENT_END, DOCUMENT_START
from fact_train.speakers.names import Referent
from fact_train.speakers.phrases import ClauseFinder, source_phrase
from fact_train.speakers.references import ResolvedSentence, resolve_references
from fact_train.speakers.words import SPEECH_VERBS, SentenceWords

#: A longer document is read in parts of this many sentences, which bounds the memory in use.
MAX_DOCUMENT_SENTENCES = 5_000


class _Document:
    """A document's sentences. They are read on first use, so no work is done that nobody needs."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records

    @cached_property
    def words(self) -> list[SentenceWords]:
        return [SentenceWords(record) for record in self.records]

    @cached_property
    def resolved(self) -> list[ResolvedSentence]:
        starts = [False, *(_starts_paragraph(*pair) for pair in pairwise(self.records))]
        sentences = list(map(ResolvedSentence, self.words, starts))
        # A list without paragraphs whose marks fail to pair is shuffled, so each stands alone.
        is_list = len(sentences) > 1 and not any(starts)
        is_shuffled = is_list and not marks_pair_up(record.text for record in self.records)
        for part in [[sentence] for sentence in sentences] if is_shuffled else [sentences]:
            resolve_references(part)
            _find_quoted_speakers(part)
        return sentences


def _starts_paragraph(previous: Record, record: Record) -> bool:
    """Return whether more than one space or line break lies between two sentences."""
    end, start = previous.extra.get(DOCUMENT_END), record.extra.get(DOCUMENT_START)
    return isinstance(end, int) and isinstance(start, int) and start > end + 1


class SentenceInDocument(NamedTuple):
    """A sentence to predict, with the document that tells who its speakers are."""

    record: Record
    document: _Document
    number: int

    def describe(self, prediction: Record) -> Record:
        """Return the prediction for this sentence with its speakers and phrases."""
        attitudes = prediction.attitudes
        stands_alone = len(self.document.records) == 1
        # A lone statement by the author has no speaker, and no clause to tell from another.
        if not attitudes or (stands_alone and len(attitudes) == 1 and not chain_of(attitudes[0])):
            return prediction
        words = self.document.words[self.number]
        clauses = ClauseFinder(words, attitudes)
        sources = {source for attitude in attitudes for source in attitude.source}
        named = {source: self._described_source(source, clauses) for source in sources}
        described = []
        for attitude in attitudes:
            chain = tuple(named[source] for source in attitude.source)
            target = attitude.target
            if (head := words.head_of(target)) is not None:
                target = words.with_phrase(target, clauses.claims[head])
            described.append(replace(attitude, source=chain, target=target))
        return replace(prediction, attitudes=tuple(described))

    def _described_source(self, source: Mention, clauses: ClauseFinder) -> Mention:
        words = self.document.words[self.number]
        head = words.head_of(source)
        if head is not None:
            speaker = self.document.resolved[self.number].name_at(head)
            phrase = source_phrase(words, head, clauses.verb_words)
            return words.with_phrase(source, phrase, speaker)
        if source.text == DUMMY and any(words.quoted):
            return replace(source, speaker=self.document.resolved[self.number].quoted_name())
        return source


def in_documents(records: Iterable[Record], alone: bool = False) -> Iterator[SentenceInDocument]:
    """Yield each record with its document, which is the consecutive records of that `document`.

    With `alone`, each record is a document by itself.
    """
    for name, group in groupby(records, lambda record: record.document):
        size = 1 if alone or name is None else MAX_DOCUMENT_SENTENCES
        while part := list(islice(group, size)):
            document = _Document(part)
            for number, record in enumerate(part):
                yield SentenceInDocument(record, document, number)


def add_speakers(predictions: Iterable[Record] | str | Path) -> Iterator[Record]:
    """Yield the records with speakers and phrases. Use it for saved predictions that lack them."""
    if isinstance(predictions, str | Path):
        from fact_eval import read_records  # It imports numpy, which the rules do not need.

        predictions = read_records(predictions)
    for sentence in in_documents(predictions):
        yield sentence.describe(sentence.record)


# Whose words each quotation holds


def _find_quoted_speakers(sentences: Sequence[ResolvedSentence]) -> None:
    """Fill in each sentence's `quoted_speaker`, also where the sentence does not name one."""
    for first, end in _joined_by_quotations(sentences):
        members = sentences[first:end]
        own_speakers = [_own_speaker(member) for member in members]
        speaker = next(filter(None, own_speakers), None)
        if speaker is None and end < len(sentences) and _is_tag_of(sentences[end], members[-1]):
            speaker = _own_speaker(sentences[end])
        if speaker is None and first > 0 and any(members[0].words.quoted):
            speaker = _speaker_who_goes_on(sentences[first - 1], members[0])
        for member, own_speaker in zip(members, own_speakers, strict=True):
            speaker = own_speaker or speaker
            member.quoted_speaker = speaker
    for previous, sentence in pairwise(sentences):
        if previous.is_turn and not sentence.starts_paragraph and not sentence.speaker:
            sentence.is_turn = True
            sentence.quoted_speaker = previous.quoted_speaker


def _joined_by_quotations(sentences: Sequence[ResolvedSentence]) -> Iterator[tuple[int, int]]:
    """Yield the first and the end of each run of sentences in which a quotation runs on."""
    first = 0
    for end, (sentence, following) in enumerate(pairwise(sentences), 1):
        ends_quoted = sentence.words.quoted[sentence.words.count - 1]
        if not (ends_quoted and any(following.words.quoted[:2])):
            yield first, end
            first = end
    yield first, len(sentences)


def _is_tag_of(sentence: ResolvedSentence, previous: ResolvedSentence) -> bool:
    """Return whether `sentence` is like the `Wu snapped.` that was cut off from `"No!"`."""
    last_mark = previous.words.plain[previous.words.count - 2]
    if sentence.starts_paragraph or last_mark not in ("?", "!") or not sentence.references:
        return False
    opening = sentence.references[0]
    is_speech = sentence.speaker is not None or sentence.words.count <= 5
    return is_speech and opening.first == 0 and opening.is_main_subject


def _own_speaker(sentence: ResolvedSentence) -> Referent | None:
    """Return who speaks according to the words outside the quotation, if there are such words.

    A referent without a name means that someone speaks whom the rules cannot name.
    """
    if sentence.speaker:
        return sentence.speaker
    words = sentence.words
    narrated = [i for i in range(words.count) if not words.quoted[i] and words.is_word(i)]
    if len(narrated) <= 1:  # A single word names no speaker and no verb.
        return None
    for index in narrated:
        word = words.plain[index]
        has_own_subject = not word.endswith("ing") and words.plain[index - 1] not in ("and", "to")
        if word in SPEECH_VERBS and has_own_subject and words.is_content(index - 1):
            return Referent(None)  # As in `The report said`.
    for reference in sentence.references:
        is_subject = reference.is_main_subject and not words.quoted[reference.first]
        referent = reference.referent
        if is_subject and (referent.is_person or referent.gender or ":" in words.plain):
            return referent
    return Referent(None)


def _speaker_who_goes_on(previous: ResolvedSentence, sentence: ResolvedSentence) -> Referent | None:
    """Return the speaker of a quotation that stands alone after the sentence `previous`."""
    if sentence.starts_paragraph and "?" in previous.words.plain and any(previous.words.quoted):
        return None  # Someone else may be answering.
    return previous.quoted_speaker
