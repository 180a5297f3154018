"""Say whose words each quotation holds, also in the sentences that do not name the speaker."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fact_train.speakers.names import Referent
from fact_train.speakers.references import ResolvedSentence
from fact_train.speakers.words import SPEECH_VERBS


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
