"""Work out whom each name, pronoun and description of a document stands for.

This reads the text alone. So a sentence gets the same speakers from every model and in every shard.
"""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from fact_train.speakers.names import (
    BEFORE_A_PLACE,
    BODIES,
    COMPANY_ENDINGS,
    GENDERS,
    NameDirectory,
    Referent,
    WrittenName,
)
from fact_train.speakers.words import (
    POSSESSIVE,
    QUOTATION_MARK,
    REACH,
    ROLES,
    SPEECH_VERBS,
    SPELLED_OUT,
    SentenceWords,
    adjoins_quotation,
    description_end,
    is_label,
    verb_after,
    verb_of,
    word_list,
)

_EPITHETS = word_list("epithets")
_SUBORDINATORS = word_list("subordinators")
_COMPANY_NOUNS = word_list("company_nouns")
_NOUNS_THAT_REFER = ROLES | BODIES | _COMPANY_NOUNS
# A noun such as `dentist` or `dispatcher` is a person too, if it speaks.
_PERSON_ENDING = re.compile(r"..(?:ist|ian|ant|man|or|ee|(?<!ett|pap|lat)er)$")
_THIRD_PERSON = ("he", "she", "his", "her", "it")
_FIRST_PERSON = ("i", "me", "my", "we", "us", "our")

# How likely a later pronoun is to mean someone, by their part in a sentence. Each sentence in
# between takes 1 away, and a pronoun stays unnamed unless one candidate leads by the margin.
_SPEAKER, _FIRST_SUBJECT, _LATER_SUBJECT, _INTRODUCED, _OTHER = 2.9, 2.6, 1.4, 0.9, 0.3
_OPENING_OWNER = 2.1  # As in `Wu's tone was sharp.`
_KNOWN_GENDER = 0.35  # This is added for a named person who is known to fit the pronoun.
_MARGIN = 0.3
_SENTENCES_REMEMBERED = 6


@dataclass
class _Reference:
    """The words from `first` up to `end`, which stand for `referent`."""

    first: int
    end: int
    referent: Referent
    weight: float = _OTHER

    @property
    def is_main_subject(self) -> bool:
        return self.weight >= _FIRST_SUBJECT


#: The references before a word in its own sentence, and then those of each earlier sentence.
_Earlier = Sequence[Sequence[_Reference]]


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
            is_quoted = self.words.quoted[index] or self.is_turn
            return self.quoted_name() if is_quoted and not self._is_quoted_twice(index) else None
        if word in ("who", "whom", "which", "that") and self.words.written[index] != "WHO":
            return self._name_before_relative(index)
        for reference in self.references:
            if reference.first <= index < reference.end:
                return reference.referent.name
        return None

    def quoted_name(self) -> str | None:
        """Return the name of the one who is quoted, or None if that is unsure."""
        return self.quoted_speaker.name if self.quoted_speaker else None

    def _is_quoted_twice(self, index: int) -> bool:
        words = self.words
        marks = [i for i in range(index) if words.plain[i] == QUOTATION_MARK and words.quoted[i]]
        return len(marks) % 2 == 1

    def _name_before_relative(self, index: int) -> str | None:
        """Return the name in `Wu, who`, in `Wu of Ohio, who` or in `Wu, a judge in Ohio who`."""
        words = self.words
        end = index - 1 if words.plain[index - 1] == "," else index
        wants_person = words.plain[index].startswith("who")
        for reference in reversed(self.references):
            may_fit = reference.referent.is_person in (wants_person, None)
            if reference.end > end or not may_fit:
                continue
            if reference.end == end:
                is_place = words.plain[reference.first - 1] in BEFORE_A_PLACE
                if reference.referent.is_person or not (is_place and wants_person):
                    return reference.referent.name
            elif wants_person and end <= description_end(words, reference.end):
                return reference.referent.name
        return None


def resolve_references(sentences: Sequence[ResolvedSentence]) -> None:
    """Fill in the references and the speaker of each sentence of one document."""
    reader = _DocumentReader(NameDirectory([sentence.words for sentence in sentences]))
    for number, sentence in enumerate(sentences):
        reader.read(sentence, number)


class _DocumentReader:
    """Reads the sentences in order, and remembers who has been spoken of."""

    def __init__(self, directory: NameDirectory) -> None:
        self._directory = directory
        #: The references outside quotations of the latest sentences, with the newest first.
        self._recent: deque[list[_Reference]] = deque(maxlen=_SENTENCES_REMEMBERED)
        #: For a word such as `senator` or `bank`, the last few who were described with it.
        self._described: dict[str, deque[Referent]] = {}

    def read(self, sentence: ResolvedSentence, number: int) -> None:
        """Fill in the references and the speaker of the document's next sentence."""
        words = sentence.words
        name_from = {name.first: name for name in self._directory.names[words]}
        # A pronoun inside a quotation looks only inside it, and one outside only outside.
        narrated: list[_Reference] = []
        quoted: list[_Reference] = []
        end = 0
        for index in range(words.count):
            if index < end or not (index in name_from or _may_refer(words, index)):
                continue
            earlier = [narrated[-REACH:], *self._recent]
            if words.quoted[index]:
                earlier = [quoted[-REACH:]]
            if index in name_from:
                reference = self._read_name(sentence, name_from[index], number)
            elif words.plain[index] in _THIRD_PERSON:
                reference = _Reference(index, index + 1, _antecedent(words.plain[index], earlier))
            else:
                reference = self._read_description(sentence, index, earlier)
            _weigh(sentence, reference, narrated[-REACH:])
            end = reference.end
            sentence.references.append(reference)
            (quoted if words.quoted[index] else narrated).append(reference)
        if narrated:
            self._recent.appendleft(narrated[:REACH])

    def _read_name(self, sentence: ResolvedSentence, name: WrittenName, number: int) -> _Reference:
        """Return the reference of a name, and remember the words that describe its bearer."""
        words, plain = sentence.words, sentence.words.plain
        referent = self._directory.look_up(words, name, number)
        first = words.noun_phrase_start(name.first)
        description = plain[first : name.start]
        # In `Wu of Troy, N.Y., a driver`, the description is not that of a place.
        may_be_place = plain[name.first - 1] in BEFORE_A_PLACE or "." in name.key[-1]
        if plain[name.end] == "," and (referent.is_person or not may_be_place):
            end = description_end(words, name.end)
            description += plain[name.end : end]
            if plain[end] == "who" and referent.is_person is None:
                referent.is_person = True
        if sentence.references and referent.is_person is not False:
            previous = sentence.references[-1]
            if _introduces(words, previous, first, name.end):
                description += plain[previous.first : previous.end]
                if sentence.speaker is previous.referent:
                    sentence.speaker = referent
                previous.referent = referent
        description = [SPELLED_OUT.get(word, word) for word in description]
        referent.description.update(description)
        nouns = _nouns_for(referent, description)
        for noun in nouns:
            holders = self._described.setdefault(noun, deque(maxlen=4))
            if referent not in holders:
                holders.append(referent)
        has_title = plain[name.first - 1] in ROLES and referent.is_person
        is_introduced = bool(nouns) or plain[name.end : name.end + 2] == [",", "who"]
        weight = _INTRODUCED if is_introduced else _OTHER
        return _Reference(name.first - 1 if has_title else name.first, name.end, referent, weight)

    def _read_description(
        self, sentence: ResolvedSentence, head: int, earlier: _Earlier
    ) -> _Reference:
        """Return the reference of a noun such as the `senator` of `the Ohio senator`."""
        words, plain = sentence.words, sentence.words.plain
        noun, first = plain[head], words.noun_phrase_start(head)
        is_person = noun not in BODIES and noun not in _COMPANY_NOUNS
        if plain[first - 1] == ",":  # As in `Wu, a senator from Ohio`.
            for name in sentence.references[-REACH:]:
                fits = name.end == first - 1 and name.referent.is_person in (is_person, None)
                if fits and description_end(words, name.end) > head:
                    return _Reference(head, head + 1, name.referent)
        referent = None
        is_known = plain[first] == "the" and POSSESSIVE not in plain[first:head]
        if is_known and plain[head + 1] not in ("of", "for", "who"):
            proper = [plain[i] for i in range(first + 1, head) if words.written[i][0].isupper()]
            modifiers = {SPELLED_OUT.get(word, word) for word in proper}
            referent = self._one_described_as(SPELLED_OUT.get(noun, noun), modifiers, earlier)
        nobody = Referent(None, is_person=is_person, gender=GENDERS.get(noun))
        return _Reference(head, head + 1, referent or nobody)

    def _one_described_as(
        self, noun: str, modifiers: set[str], earlier: _Earlier
    ) -> Referent | None:
        """Return whom `the` with `noun` means. `modifiers` are the capitalized words between."""
        holders = self._described.get("company" if noun in _COMPANY_NOUNS else noun, ())
        fitting = [each for each in holders if modifiers <= {*each.description, *each.key}]
        if noun in _EPITHETS and not fitting:
            person = _antecedent(GENDERS.get(noun, ""), earlier)
            roles = person.description & ROLES
            return person if roles <= GENDERS.keys() or roles & _EPITHETS else None
        if noun in _COMPANY_NOUNS and not modifiers:
            subject = _antecedent("it", earlier)
            may_be_company = len(subject.key) == 1 or subject.is_person is False
            is_other_body = not BODIES.isdisjoint(subject.key)
            if subject in fitting or (subject.name and may_be_company and not is_other_body):
                return subject
        if len(fitting) > 1:
            recent = {reference.referent for row in earlier[:3] for reference in row}
            fitting = [each for each in fitting if each in recent]
        return fitting[0] if len(fitting) == 1 else None


def _may_refer(words: SentenceWords, index: int) -> bool:
    """Return whether a word is a pronoun, or a noun for a person or a body."""
    word = words.plain[index]
    if word in _NOUNS_THAT_REFER:  # In `the police chief`, only the last noun refers.
        return not words.is_content(index + 1) or verb_after(words, index + 1) is not None
    if word in _THIRD_PERSON:
        return True
    speaks = words.plain[index + 1] in SPEECH_VERBS
    return speaks and words.is_content(index) and bool(_PERSON_ENDING.search(word))


def _weigh(sentence: ResolvedSentence, reference: _Reference, narrated: list[_Reference]) -> None:
    """Raise the weight of a subject, and make it the sentence's speaker if it speaks.

    `narrated` holds the sentence's earlier references outside quotations.
    """
    words, first, referent = sentence.words, reference.first, reference.referent
    if referent.name and is_label(words, first, reference.end, referent.is_person):
        sentence.speaker = referent
        sentence.is_turn = first <= 1
    verb = verb_of(words, first, reference.end)
    is_second_of_two = words.plain[first - 1] == "and" and any(
        (other.first, other.end) == (0, first - 1) for other in narrated[:1]
    )
    if first == 0 and referent.name and words.plain[reference.end] == POSSESSIVE:
        reference.weight = _OPENING_OWNER
    if verb is None or is_second_of_two:
        return
    if words.plain[verb] == "reported" and referent.is_person is None:
        referent.is_person = False  # This is a newspaper or a company.
    if words.plain[0] in _SUBORDINATORS and words.plain[first - 1] == ",":
        for other in narrated:  # In `When Bo left, Wu spoke`, Wu is the main subject.
            other.weight = min(other.weight, _LATER_SUBJECT)
    is_later = any(other.is_main_subject for other in narrated)
    reference.weight = _LATER_SUBJECT if is_later else _FIRST_SUBJECT
    is_first_tag = words.plain[verb] in SPEECH_VERBS and sentence.speaker is None
    if not words.quoted[first] and (is_first_tag or adjoins_quotation(words, first, verb)):
        for other in narrated:
            other.weight = min(other.weight, _LATER_SUBJECT)
        sentence.speaker = referent
        reference.weight = _SPEAKER


def _nouns_for(referent: Referent, description: Sequence[str]) -> list[str]:
    """Return the nouns that may later stand for `referent`. Note what they show of a person."""
    if referent.is_person is not False:
        roles = [word for word in description if word in ROLES]
        if roles:
            referent.is_person = True
            referent.gender = referent.gender or GENDERS.get(roles[0])
            return roles
    if referent.is_person:
        return []
    nouns = [word for word in referent.key if word in BODIES and len(referent.key) > 1]
    if COMPANY_ENDINGS.intersection(referent.key) or _COMPANY_NOUNS.intersection(description):
        nouns.append("company")
    return nouns


def _introduces(words: SentenceWords, previous: _Reference, first: int, end: int) -> bool:
    """Return whether `previous` describes the name after it, as in `a spokesman, Li Wu, said`."""
    has_commas = words.plain[first - 1] == "," and words.plain[end] in (",", ".")
    is_role = words.plain[previous.first] in ROLES and previous.end == previous.first + 1
    return has_commas and is_role and previous.end == first - 1


def _antecedent(pronoun: str, earlier: _Earlier) -> Referent:
    """Return whom a pronoun means. An empty `pronoun` stands for a person of either gender."""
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
    namesakes = [each for each in namesakes if each.acts] or namesakes
    if len(namesakes) == 1:
        return namesakes[0]
    leads_clearly = len(ranked) == 1 or scores[best] - scores[ranked[1]] >= 1
    if gender and leads_clearly and scores[best] >= _SPEAKER - 1:
        best.gender = gender
    elif pronoun == "it" and scores[best] >= _SPEAKER:  # As in `Acme said it knew`.
        best.is_person = False
    return best


def _may_be_meant(reference: _Reference, pronoun: str) -> bool:
    referent = reference.referent
    if pronoun == "it":
        return not (referent.is_person or referent.gender) and reference.is_main_subject
    if referent.gender:
        return referent.gender == GENDERS.get(pronoun, referent.gender)
    if referent.is_person is None:
        return reference.weight >= (_LATER_SUBJECT if len(referent.key) > 1 else _SPEAKER)
    return referent.is_person
