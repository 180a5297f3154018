"""Give the sources of a prediction their speakers, and its sources and targets their phrases.

These are rules for English, which need no model. They run in this order:

1. `words` cuts each sentence into words.
2. `names` finds the document's names, and joins each short form to its full name.
3. `references` gives pronouns and descriptions their names, with the help of `subjects`.
4. `quoted` says whose words each quotation holds.
5. `clauses` and `noun_phrases` find the phrases around the heads that the model chose.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval import DUMMY, Mention, Record, chain_of
from fact_train.documents.quotations import marks_pair_up
from fact_train.speakers.names import Referent
from fact_train.speakers.phrases import ClauseFinder, source_phrase
from fact_train.speakers.references import ResolvedSentence, resolve_document, starts_paragraph
from fact_train.speakers.words import SPEECH_VERBS, WordRange

#: A longer document is read in parts of this many sentences, which bounds the memory in use.
MAX_DOCUMENT_SENTENCES = 5_000


class _Document:
    """A document's sentences. They are resolved on first use, so a shard skips the others' work."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records

    @cached_property
    def sentences(self) -> list[ResolvedSentence]:
        parts = [[record] for record in self.records] if self._is_shuffled() else [self.records]
        sentences = []
        for part in parts:
            resolved = resolve_document(part)
            find_quoted_speakers(resolved)
            sentences += resolved
        return sentences

    def _is_shuffled(self) -> bool:
        """Return whether this is a list without paragraphs whose quotation marks fail to pair."""
        if any(starts_paragraph(*pair) for pair in pairwise(self.records)):
            return False
        return not marks_pair_up(record.text for record in self.records)


class SentenceInDocument(NamedTuple):
    """A sentence to predict, with the document that tells who its speakers are."""

    record: Record
    document: _Document
    number: int

    def describe(self, prediction: Record) -> Record:
        """Return the prediction for this sentence with its speakers and phrases."""
        if not prediction.attitudes:
            return prediction
        first, *others = prediction.attitudes
        if len(self.document.records) == 1 and not others and not chain_of(first):
            # A lone statement by the author has no speaker, and no clause to tell from another.
            return prediction
        return _described(prediction, self.document.sentences[self.number])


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


def add_speakers(predictions: Iterable[Record]) -> Iterator[Record]:
    """Yield the records with speakers and phrases. Use it for saved predictions that lack them."""
    for sentence in in_documents(predictions):
        yield sentence.describe(sentence.record)


def _described(prediction: Record, sentence: ResolvedSentence) -> Record:
    words = sentence.words

    def word_of(mention: Mention) -> int | None:
        """Return the number of a mention's last word, or None if it is not in the sentence."""
        if mention.end is None or not words.count:
            return None
        is_in_place = words.text[mention.start : mention.end] == mention.text
        return words.index_at(mention.end - 1) if is_in_place else None

    def with_phrase(mention: Mention, phrase: WordRange, speaker: str | None = None) -> Mention:
        start, end = words.span(*phrase)
        covering = min(start, mention.start or 0), max(end, mention.end or 0)
        return replace(mention, speaker=speaker, phrase=covering)

    views = []
    for attitude in prediction.attitudes:
        target, chain = word_of(attitude.target), chain_of(attitude)
        if target is not None:
            views.append((target, word_of(chain[-1]) if chain else None))
    finder = ClauseFinder(words, views)

    sources: dict[Mention, Mention] = {}
    for source in {source for attitude in prediction.attitudes for source in attitude.source}:
        head = word_of(source)
        if head is not None:
            phrase = source_phrase(words, head, finder.verb_words)
            sources[source] = with_phrase(source, phrase, sentence.name_at(head))
        elif source.text == DUMMY and any(words.quoted):
            sources[source] = replace(source, speaker=sentence.quoted_name())
    targets: dict[Mention, Mention] = {}
    for mention in {attitude.target for attitude in prediction.attitudes}:
        head = word_of(mention)
        targets[mention] = mention if head is None else with_phrase(mention, finder.claims[head])
    attitudes = [
        replace(
            attitude,
            source=tuple(sources.get(source, source) for source in attitude.source),
            target=targets[attitude.target],
        )
        for attitude in prediction.attitudes
    ]
    return replace(prediction, attitudes=tuple(attitudes))


def find_quoted_speakers(sentences: Sequence[ResolvedSentence]) -> None:
    """Fill in the `quoted_speaker` of each sentence of a document."""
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
