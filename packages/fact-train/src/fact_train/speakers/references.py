"""Work out whom each name, pronoun and description of a document stands for, and who is quoted.

This reads the text alone. So a sentence gets the same speakers from every model and in every shard.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from fact_eval import Record
from fact_train.documents.sentences import DOCUMENT_END, DOCUMENT_START
from fact_train.speakers.names import (
    BODIES,
    COMPANY_ENDINGS,
    GENDERS,
    NameDirectory,
    Referent,
    WrittenName,
    find_names,
)
from fact_train.speakers.words import (
    AUXILIARIES,
    DETERMINERS,
    POSSESSIVE,
    PREPOSITIONS,
    QUOTATION_MARK,
    REACH,
    ROLES,
    SPEECH_VERBS,
    SPELLED_OUT,
    TIMES,
    SentenceWords,
    word_list,
)

_EPITHETS = word_list("epithets")
_COMPANY_NOUNS = word_list("company_nouns")
_REFERRING_WORDS = ROLES | BODIES | _COMPANY_NOUNS | {"he", "she", "his", "her", "it"}
_FIRST_PERSON = ("i", "me", "my", "we", "us", "our")

# How likely a later pronoun is to mean someone, by their part in a sentence. Each sentence in
# between takes 1 away, and a pronoun stays unnamed unless one candidate leads by the margin.
_SPEAKER, _FIRST_SUBJECT, _LATER_SUBJECT, _INTRODUCED, _OTHER = 3.0, 2.6, 1.4, 0.9, 0.3
_KNOWN_GENDER = 0.35
_MARGIN = 0.3
_SENTENCES_REMEMBERED = 6


@dataclass
class _Reference:
    """The words from `first` up to `end`, which stand for `referent`."""

    first: int
    end: int
    referent: Referent
    weight: float = _OTHER


@dataclass
class ResolvedSentence:
    """A sentence, and the people and bodies that its words stand for."""

    words: SentenceWords
    starts_paragraph: bool
    references: list[_Reference] = field(default_factory=list)
    #: Who is said to speak, as in `Wu said`.
    speaker: Referent | None = None
    #: Whether the sentence is in a paragraph that begins as `Wu:` does.
    is_turn: bool = False
    #: Whose words the sentence's quotation holds.
    quoted_speaker: Referent | None = None

    def name_at(self, index: int) -> str | None:
        """Return the name of whom the word at `index` stands for, or None if that is unsure."""
        word = self.words.written[index].lower()
        if word in _FIRST_PERSON and self.words.written[index] != "US":
            return self.quoted_name() if self.words.quoted[index] or self.is_turn else None
        if word in ("who", "whom", "which", "that") and self.words.written[index] != "WHO":
            return self._name_before_relative(index)
        for reference in self.references:
            if reference.first <= index < reference.end:
                return reference.referent.name
        return None

    def quoted_name(self) -> str | None:
        """Return the name of the one who is quoted, or None if that is unsure."""
        return self.quoted_speaker.name if self.quoted_speaker else None

    def _name_before_relative(self, index: int) -> str | None:
        """Return the name in `Wu, who`, in `Wu of Ohio, who` or in `Wu, a judge in Ohio who`."""
        words = self.words
        end = index - 1 if words.plain[index - 1] == "," else index
        wants_person = words.plain[index].startswith("who")
        for reference in reversed(self.references):
            if reference.end > end or reference.referent.is_person is (not wants_person):
                continue
            if reference.end == end:
                is_place = words.plain[reference.first - 1] in ("of", "in", "at", "from")
                if reference.referent.is_person or not (is_place and wants_person):
                    return reference.referent.name
            elif wants_person and end <= _description_end(words, reference.end):
                return reference.referent.name
        return None


def resolve_document(records: Sequence[Record]) -> list[ResolvedSentence]:
    """Return what the words of each sentence stand for. `records` are one document, in order."""
    sentences = [SentenceWords(record) for record in records]
    names = find_names(sentences)
    reader = _DocumentReader(NameDirectory(sentences, names))
    resolved = []
    previous_end = None
    for number, record in enumerate(records):
        start = record.extra.get(DOCUMENT_START)
        has_gap = (
            isinstance(start, int) and isinstance(previous_end, int) and start > previous_end + 1
        )
        previous_end = record.extra.get(DOCUMENT_END)
        resolved.append(ResolvedSentence(sentences[number], has_gap))
        reader.read(resolved[-1], names[number], number)
    _find_quoted_speakers(resolved)
    return resolved


class _DocumentReader:
    """Reads the sentences in order, and remembers who has been spoken of."""

    def __init__(self, directory: NameDirectory) -> None:
        self._directory = directory
        #: The references outside quotations of the latest sentences, with the newest first.
        self._recent: deque[list[_Reference]] = deque(maxlen=_SENTENCES_REMEMBERED)
        #: For a word such as `senator` or `bank`, the last few who were described with it.
        self._described: dict[str, deque[Referent]] = {}

    def read(self, sentence: ResolvedSentence, names: Sequence[WrittenName], number: int) -> None:
        """Fill in the references and the speaker of the document's next sentence."""
        words = sentence.words
        name_from = {name.first: name for name in names}
        name_ends = {name.end - 1 for name in names if name.first == 0}
        narrated: list[_Reference] = []
        quoted: list[_Reference] = []
        has_subject = False
        end = 0
        for index, word in enumerate(words.plain):
            if index < end or (index not in name_from and word not in _REFERRING_WORDS):
                continue
            earlier = (
                [quoted[-REACH:]] if words.quoted[index] else [narrated[-REACH:], *self._recent]
            )
            if index in name_from:
                reference = self._read_name(sentence, name_from[index], number)
            elif word in ("he", "she", "his", "her", "it"):
                reference = _Reference(index, index + 1, _antecedent(word, earlier))
            elif words.is_content(index + 1) and not _verb_after(words, index + 1):
                continue  # This noun only modifies the next.
            else:
                reference = self._read_description(sentence, index, earlier)
            end = reference.end
            sentence.references.append(reference)
            (quoted if words.quoted[index] else narrated).append(reference)
            if index in name_from and _is_label(words, reference):
                sentence.speaker = reference.referent
                sentence.is_turn = index <= 1
            verb = _verb_of(words, reference)
            is_one_of_two = words.plain[index - 1] == "and" and index - 2 in name_ends
            if verb is None or is_one_of_two:
                continue
            reference.weight = _LATER_SUBJECT if has_subject else _FIRST_SUBJECT
            has_subject = has_subject or not words.quoted[index]
            is_first_tag = words.plain[verb] in SPEECH_VERBS and sentence.speaker is None
            is_tag = is_first_tag or _adjoins_quotation(words, reference, verb)
            if is_tag and not words.quoted[index]:
                for other in narrated[-REACH:]:
                    other.weight = min(other.weight, _LATER_SUBJECT)
                sentence.speaker = reference.referent
                reference.weight = _SPEAKER
        if narrated:
            self._recent.appendleft(narrated[:REACH])

    def _read_name(self, sentence: ResolvedSentence, name: WrittenName, number: int) -> _Reference:
        words = sentence.words
        referent = self._directory.look_up(words, name, number)
        first = words.noun_phrase_start(name.first)
        description = words.plain[first : name.start]
        if words.plain[name.end] == "," and words.plain[name.end + 1] not in PREPOSITIONS:
            description += words.plain[name.end : _description_end(words, name.end)]
        previous = sentence.references[-1] if sentence.references else None
        if previous and _introduces(words, previous, name, referent):
            description += words.plain[previous.first : previous.end]
            if sentence.speaker is previous.referent:
                sentence.speaker = referent
            previous.referent = referent
        nouns = _nouns_for(referent, description)
        referent.description.update(description)
        for noun in nouns:
            holders = self._described.setdefault(noun, deque(maxlen=4))
            if referent not in holders:
                holders.append(referent)
        has_title = words.plain[name.first - 1] in ROLES and referent.is_person
        is_introduced = bool(nouns) or words.plain[name.end : name.end + 2] == [",", "who"]
        weight = _INTRODUCED if is_introduced else _OTHER
        return _Reference(name.first - 1 if has_title else name.first, name.end, referent, weight)

    def _read_description(
        self, sentence: ResolvedSentence, head: int, earlier: Sequence[Sequence[_Reference]]
    ) -> _Reference:
        """Return the reference of a noun such as the `senator` of `the Ohio senator`."""
        words = sentence.words
        noun, first = words.plain[head], words.noun_phrase_start(head)
        nobody = Referent(None, is_person=noun in ROLES, gender=GENDERS.get(noun))
        if words.plain[first - 1] == ",":  # As in `Wu, a senator from Ohio`.
            for reference in sentence.references[-REACH:]:
                referent = reference.referent
                fits = reference.end == first - 1 and referent.is_person in (nobody.is_person, None)
                if fits and _description_end(words, reference.end) > head:
                    return _Reference(head, head + 1, referent)
        modifiers = words.plain[first + 1 : head]
        is_known = words.plain[first] == "the" and POSSESSIVE not in modifiers
        if not is_known or words.plain[head + 1] in ("of", "for", "who"):
            return _Reference(head, head + 1, nobody)
        capitalized = {word.lower() for word in words.written[first + 1 : head] if word.istitle()}
        holders = self._described.get("company" if noun in _COMPANY_NOUNS else noun, ())
        fitting = [each for each in holders if capitalized <= {*each.description, *each.key}]
        if noun in _EPITHETS and not fitting:
            return _Reference(head, head + 1, _antecedent(nobody.gender or "", earlier))
        if noun in _COMPANY_NOUNS and not capitalized:
            subject = _antecedent("it", earlier)
            if subject.name and (subject in fitting or BODIES.isdisjoint(subject.key)):
                return _Reference(head, head + 1, subject)
        if len(fitting) > 1:
            recent = {reference.referent for row in earlier[:3] for reference in row}
            fitting = [each for each in fitting if each in recent]
        return _Reference(head, head + 1, fitting[0] if len(fitting) == 1 else nobody)


def _nouns_for(referent: Referent, description: Sequence[str]) -> list[str]:
    """Return the nouns that may later stand for `referent`. Note what they show of a person."""
    if referent.is_person is not False:
        roles = [word for word in description if word in ROLES]
        if roles:
            referent.is_person = True
            referent.gender = referent.gender or GENDERS.get(roles[0])
            return [SPELLED_OUT.get(role, role) for role in roles]
    if referent.is_person:
        return []
    nouns = [word for word in referent.key if word in BODIES and len(referent.key) > 1]
    if COMPANY_ENDINGS.intersection(referent.key) or _COMPANY_NOUNS.intersection(description):
        nouns.append("company")
    return nouns


def _introduces(
    words: SentenceWords, previous: _Reference, name: WrittenName, referent: Referent
) -> bool:
    """Return whether `previous` describes the name after it, as in `a spokesman, Li Wu, said`."""
    has_commas = words.plain[name.first - 1] == "," and words.plain[name.end] in (",", ".")
    is_role = words.plain[previous.first] in ROLES and previous.end == previous.first + 1
    is_next = previous.end == name.first - 1
    return has_commas and is_role and is_next and referent.is_person is not False


def _antecedent(pronoun: str, earlier: Sequence[Sequence[_Reference]]) -> Referent:
    """Return whom a pronoun means. `earlier` has the references of this sentence and those before.

    An empty `pronoun` stands for a person of either gender.
    """
    gender = GENDERS.get(pronoun)
    scores: dict[Referent, float] = {}
    for distance, references in enumerate(earlier[:2] if pronoun == "it" else earlier):
        for reference in references:
            if _may_be_meant(reference, pronoun):
                referent = reference.referent
                score = reference.weight - distance
                if referent.name and referent.gender:
                    score += _KNOWN_GENDER
                scores[referent] = max(score, scores.get(referent, score))
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    if not ranked or (len(ranked) > 1 and scores[ranked[0]] - scores[ranked[1]] < _MARGIN):
        return Referent(None, is_person=pronoun != "it", gender=gender)
    best = ranked[0]
    namesakes = [each for each in best.namesakes if each.gender in (gender, None)]
    if len(namesakes) == 1:
        return namesakes[0]
    is_alone = len(ranked) == 1 or scores[best] - scores[ranked[1]] >= _SPEAKER
    if gender and is_alone and scores[best] >= _SPEAKER - 1:
        best.gender = gender
    return best


def _may_be_meant(reference: _Reference, pronoun: str) -> bool:
    referent = reference.referent
    if pronoun == "it":
        return not (referent.is_person or referent.gender) and reference.weight >= _FIRST_SUBJECT
    if referent.gender:
        return referent.gender == GENDERS.get(pronoun, referent.gender)
    if referent.is_person is None:
        return reference.weight >= (_LATER_SUBJECT if len(referent.key) > 1 else _SPEAKER)
    return referent.is_person


def _description_end(words: SentenceWords, end: int) -> int:
    """Return the end of what describes the name before `end`: `of Ohio` or `, a judge in Ohio`."""
    plain = words.plain
    if plain[end] == "of":
        index = end + 1
        while index < end + REACH and (words.written[index].istitle() or plain[index] == "the"):
            index += 1
        return index
    start = end + 1
    is_description = plain[start] in DETERMINERS or not ROLES.isdisjoint(plain[start : start + 3])
    if plain[end] != "," or not is_description:
        return end
    for index in range(start, min(start + REACH, words.count)):
        if plain[index] in (",", ".", ";", ":", "who", "whose", QUOTATION_MARK):
            return index
        if plain[index] in AUXILIARIES or plain[index] in SPEECH_VERBS:
            return end  # This is a clause, as in `After Wu, the judge said`.
    return min(start + REACH, words.count)


def _verb_after(words: SentenceWords, index: int) -> int | None:
    """Return the main verb, if the words from `index` on look like a verb with its auxiliaries."""
    verb = None
    for position in range(index, min(index + 5, words.count)):
        if words.plain[position] in AUXILIARIES:
            verb = position
        elif not words.is_adverb(position):
            word = words.written[position]
            is_present = word.islower() and word.endswith("s") and words.is_content(position)
            is_passive = verb is not None and words.plain[verb] in ("was", "is", "been")
            if (words.looks_like_verb(position) or is_present) and not is_passive:
                return position
            break
    return verb


def _verb_of(words: SentenceWords, reference: _Reference) -> int | None:
    """Return the verb that a reference is the subject of, or None if it is no subject."""
    plain, end = words.plain, reference.end
    if plain[end - 1] in ("his", "her") or plain[end] == POSSESSIVE:
        return None
    if plain[end - 1] in ("he", "she") and plain[end - 2] not in SPEECH_VERBS:
        return _verb_after(words, end) or end
    before = words.noun_phrase_start(reference.first) - 1
    noun = reference.first - 1
    follows_noun = words.written[noun].islower() and words.is_content(noun)
    if follows_noun and words.written[reference.first].istitle() and plain[end] in SPEECH_VERBS:
        return end  # As in `In an interview Wu said`.
    is_whole = not words.is_content(end) or plain[end] in TIMES or words.is_adverb(end)
    if is_whole and _stands_before_subject(words, before):
        return before
    if is_whole and plain[before - 1 : before + 1] == ["according", "to"]:
        return before - 1
    if plain[before] in PREPOSITIONS:
        return None
    if plain[end] == "(" and ")" in plain[end : end + 8]:
        end = plain.index(")", end) + 1
    if plain[end] not in (",", "of", "for", "at", "from", "with"):
        return _verb_after(words, end)
    for index in range(end + 1, min(end + REACH, words.count)):
        has_comma = plain[end] == "," or plain[index - 1] == ","
        if plain[index - 1] == "," if has_comma else words.looks_like_verb(index):
            verb = _verb_after(words, index)
            if verb and words.looks_like_verb(verb):
                return verb
    return None


def _is_label(words: SentenceWords, reference: _Reference) -> bool:
    """Return whether a name says who speaks next, as the `WU:` of a transcript does."""
    first, end = reference.first, reference.end
    if words.plain[end] != ":" or words.is_word(first - 1):
        return False
    if words.written[first].isupper():
        return first <= 1 and reference.referent.is_person is not False
    is_speech = reference.referent.is_person or words.plain[end + 1] == QUOTATION_MARK
    return bool(is_speech) and not words.quoted[first]


def _stands_before_subject(words: SentenceWords, verb: int) -> bool:
    """Return whether the word at `verb` is like the `said` of `"No," said Wu`."""
    word, before = words.plain[verb], words.plain[verb - 1]
    if before == QUOTATION_MARK and not words.quoted[verb]:
        return words.looks_like_verb(verb) and word not in AUXILIARIES
    return before == "," and word in ("said", "says", "added", "wrote", "writes")


def _adjoins_quotation(words: SentenceWords, reference: _Reference, verb: int) -> bool:
    """Return whether a subject and its verb stand as in `"No," Wu said` or `Wu said: "No`."""
    plain = words.plain
    before = min(words.noun_phrase_start(reference.first), verb) - 1
    if plain[before] == QUOTATION_MARK and plain[before - 1] in (",", "?", "!"):
        return True
    return plain[verb + 1] in (",", ":") and plain[verb + 2] == QUOTATION_MARK


def _find_quoted_speakers(sentences: Sequence[ResolvedSentence]) -> None:
    """Say whose words each quotation holds, also in the sentences that do not name the speaker."""
    first = 0
    for last, sentence in enumerate(sentences):
        words = sentence.words
        runs_on = words.quoted[words.count - 1] and last + 1 < len(sentences)
        if runs_on and any(sentences[last + 1].words.quoted[:2]):
            continue
        speaker = None
        for member in sentences[first : last + 1]:
            member.quoted_speaker = _own_speaker(member)
            speaker = speaker or member.quoted_speaker
        following = sentences[last + 1 : last + 2]
        if speaker is None and following and _is_tag_of(following[0], words):
            speaker = _own_speaker(following[0])
        if speaker is None and first > 0 and any(words.quoted):
            speaker = _speaker_who_goes_on(sentences[first - 1], sentences[first])
        for member in sentences[first : last + 1]:
            speaker = member.quoted_speaker = member.quoted_speaker or speaker
        first = last + 1
    for previous, sentence in pairwise(sentences):
        if previous.is_turn and not sentence.starts_paragraph and not sentence.speaker:
            sentence.is_turn, sentence.quoted_speaker = True, previous.quoted_speaker


def _is_tag_of(sentence: ResolvedSentence, before: SentenceWords) -> bool:
    """Return whether `sentence` is like the `Wu snapped.` that was cut off from `"No!"`."""
    if sentence.starts_paragraph or before.plain[before.count - 2] not in ("?", "!"):
        return False
    subjects = [each for each in sentence.references[:1] if each.weight >= _FIRST_SUBJECT]
    is_speech = sentence.speaker is not None or sentence.words.count <= 5
    return is_speech and any(subject.first == 0 for subject in subjects)


def _own_speaker(sentence: ResolvedSentence) -> Referent | None:
    """Return who speaks according to the words outside the quotation, if there are such words."""
    if sentence.speaker:
        return sentence.speaker
    words = sentence.words
    narrated = [i for i in range(words.count) if not words.quoted[i] and words.is_word(i)]
    if not narrated:
        return None
    for index in narrated:
        word = words.plain[index]
        has_own_subject = not word.endswith("ing") and words.plain[index - 1] not in ("and", "to")
        if word in SPEECH_VERBS and has_own_subject and words.is_content(index - 1):
            return Referent(None)  # As in `The report said`.
    for reference in sentence.references:
        is_subject = reference.weight >= _FIRST_SUBJECT and not words.quoted[reference.first]
        referent = reference.referent
        if is_subject and (referent.is_person or referent.gender or ":" in words.plain):
            return reference.referent
    return Referent(None)


def _speaker_who_goes_on(previous: ResolvedSentence, sentence: ResolvedSentence) -> Referent | None:
    """Return the speaker of a quotation that stands alone after the sentence `previous`."""
    if sentence.starts_paragraph and "?" in previous.words.plain and any(previous.words.quoted):
        return None  # Someone else may be answering.
    return previous.quoted_speaker
