"""Find the names in a document, and which of them stand for the same person or body."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fact_train.speakers.words import (
    FUNCTION_WORDS,
    QUOTATION_MARK,
    ROLES,
    SPEECH_VERBS,
    TIMES,
    SentenceWords,
    word_list,
)

COMPANY_ENDINGS = word_list("company_endings")
BODIES = word_list("bodies") | COMPANY_ENDINGS
#: The gender that a pronoun or a title shows.
GENDERS = dict.fromkeys(word_list("male"), "he") | dict.fromkeys(word_list("female"), "she")
_GIVEN_NAMES = dict.fromkeys(word_list("male_names"), "he")
_GIVEN_NAMES |= dict.fromkeys(word_list("female_names"), "she")
_BEFORE_A_NAME = ROLES | {f"{role}s" for role in ROLES} | word_list("qualifiers")
_COMMON_NOUNS = word_list("common_nouns") | BODIES
BEFORE_A_PLACE = ("of", "in", "at", "from")
_FAMILY = word_list("family")
_PARTICLES = word_list("name_particles")
_NAME_ENDINGS = word_list("name_endings")
# These begin a title such as `Secretary of State`.
_OFFICES = ("secretary", "minister", "chief")
_NEWSPAPERS = ("times", "post", "journal", "herald", "tribune")
_CAPITAL_AFTER_PREFIX = re.compile(r"(?:al-|el-|d['’]|[a-z])[A-Z]")
_COMMON_ENDING = re.compile(r"...(?:ing|ed|ly|tion|ment|ence|ity|ist|ogy|ness|ship)$")
# These begin a list item, a heading or a table's cell, or show emphasis.
_LAYOUT_MARKS = frozenset("*+>#|•◦▪●·")
_LONGEST_NAME = 10
# A short form that fits more names than this stands for none of them.
_MOST_NAMESAKES = 8

_Key = tuple[str, ...]


@dataclass(eq=False)
class Referent:
    """A person or a body that a document speaks of."""

    #: The fullest name, or None for someone such as `a spokesman`.
    name: str | None
    key: _Key = ()
    #: None means that the document does not show whether this is a person.
    is_person: bool | None = None
    gender: str | None = None
    #: Whether the whole name is ever the subject of a verb, as that of a product seldom is.
    acts: bool = False
    #: The words of the titles and descriptions that stand beside the name.
    description: set[str] = field(default_factory=set)
    #: For a surname that several people have, those people.
    namesakes: Sequence["Referent"] = ()


class WrittenName(NamedTuple):
    """A name in a sentence. Its titles begin at the word `first`, and the name at `start`."""

    first: int
    start: int
    end: int
    key: _Key


class _NameFinder:
    """Tells names from other capitalized words, by how the whole document writes those words."""

    def __init__(self, sentences: Sequence[SentenceWords]) -> None:
        # Capitals show nothing in a headline.
        self._runs = {
            words: list(_capitalized_runs(words)) for words in sentences if not _is_headline(words)
        }
        self._in_lower_case = {w for words in sentences for w in words.written if w.islower()}
        self._inside_sentences: set[str] = set()
        self._whole_runs: set[_Key] = set()
        for words, runs in self._runs.items():
            for first, end in runs:
                self._whole_runs.add(tuple(words.plain[first:end]))
                inside = first + 1 if _starts_sentence(words, first) else first
                self._inside_sentences.update(words.plain[inside:end])
        self._surnames = self._inside_sentences - BODIES - FUNCTION_WORDS - self._in_lower_case

    def names_in(self, words: SentenceWords) -> list[WrittenName]:
        """Return the names in one of the document's sentences."""
        runs = self._runs.get(words)
        if runs is None:
            runs = [(i, i + 1) for i, word in enumerate(words.plain) if word in self._surnames]
        names = []
        for first, end in runs:
            start = self._name_start(words, _after_titles(words, first, end), end)
            if start < end:
                names.append(WrittenName(first, start, end, tuple(words.plain[start:end])))
        return names

    def _name_start(self, words: SentenceWords, start: int, end: int) -> int:
        """Return where the name begins in a run such as `Filmmaker Ann Wu`."""
        word = words.plain[start]
        if start == end or word in _GIVEN_NAMES:
            return start
        for index in range(start + 1, end - 1):
            rest = tuple(words.plain[index:end])
            if rest[0] in _GIVEN_NAMES and rest in self._whole_runs:
                return index
        may_be_common = _starts_sentence(words, start) and word not in self._inside_sentences
        if may_be_common and _is_common_word(words, start, end, word in self._in_lower_case):
            return start + 1
        return start


def _is_headline(words: SentenceWords) -> bool:
    """Return whether all the longer words have capitals, which then show no name."""
    for index, word in enumerate(words.written):
        if word.islower() and (len(word) > 4 or (len(word) > 2 and words.looks_like_verb(index))):
            return False
    capitalized = sum(word[:1].isupper() for word in words.written)
    return capitalized >= max(4, words.count / 3)


def _starts_sentence(words: SentenceWords, index: int) -> bool:
    while index > 0 and words.plain[index - 1] in _LAYOUT_MARKS:
        index -= 1
    before = words.plain[index - 1]
    follows_item_number = index <= 3 and before in (")", "]")  # As in `1)`, `(a)` and `[1]`.
    return index == 0 or follows_item_number or before in (QUOTATION_MARK, ":", ".", "--", "(")


def _has_capital(words: SentenceWords, index: int) -> bool:
    word, plain = words.written[index], words.plain[index]
    if not word[:1].isupper():
        return word != plain and bool(_CAPITAL_AFTER_PREFIX.match(word))
    if plain not in FUNCTION_WORDS:
        return plain not in TIMES
    if word.isupper():
        return len(word) > 1  # This is `WHO` or an initial, and not `I`.
    if _starts_sentence(words, index):
        return plain == "he" and words.written[index + 1].istitle()  # As in `He Jiankui`.
    return plain != "the" and words.written[index - 1] != "in"  # As in `Theresa May`.


def _capitalized_runs(words: SentenceWords) -> Iterator[tuple[int, int]]:
    """Yield the first word and the end of each run of capitalized words."""
    end = 0
    for first in range(words.count):
        if first < end or words.written[first] == words.plain[first]:
            continue
        if _has_capital(words, first):
            end = first + 1
            while end - first < _LONGEST_NAME:
                following = end + _joining_words(words, first, end)
                if not _has_capital(words, following):
                    break
                end = following + 1
            is_particle = words.plain[first - 1] in _PARTICLES and words.is_content(first - 1)
            yield (first - 1 if is_particle else first), end


def _joining_words(words: SentenceWords, first: int, end: int) -> int:
    """Return how many small words at `end` may be inside the name that begins at `first`."""
    last, word, following = words.plain[end - 1], words.written[end], words.plain[end + 1]
    if word in _PARTICLES:
        return 2 if words.written[end + 1] in _PARTICLES else 1
    if word in ("of", "for") and last in BODIES and last not in COMPANY_ENDINGS:
        return 2 if following == "the" and word == "of" else 1
    if word == "of" and last in _OFFICES:
        return 1
    if words.plain[end] == words.plain[end + 2] == QUOTATION_MARK and last in _GIVEN_NAMES:
        return 3  # As in `John "Jack" Wu`.
    if word == "and":  # As in `the Food and Drug Administration`.
        has_body = not BODIES.isdisjoint(words.plain[first : end + 4])
        is_whole = last in BODIES or words.written[end - 1].isupper()
        return 1 if words.plain[first - 1] == "the" and has_body and not is_whole else 0
    return 1 if words.plain[end] == "&" or (word == "," and following in _NAME_ENDINGS) else 0


def _after_titles(words: SentenceWords, first: int, end: int) -> int:
    """Return where the name begins in a run such as `Texas Governor Greg Abbott`."""
    plain = words.plain
    if plain[end - 1] in _BEFORE_A_NAME:
        is_surname = end - first > 1 and plain[end - 2] in _GIVEN_NAMES
        return end - 2 if is_surname else end
    for index in reversed(range(first, end)):
        is_in_title = plain[index - 1] == "of" and plain[index - 2] in _OFFICES and index > first
        if plain[index] in _BEFORE_A_NAME or is_in_title:
            return index + 1
        if plain[index] in BODIES:
            is_before_person = end - index > 2 and plain[index + 1] in _GIVEN_NAMES
            return index + 1 if is_before_person else first
    return first


def _is_common_word(words: SentenceWords, start: int, end: int, seen_in_lower_case: bool) -> bool:
    """Return whether the word at `start` has a capital only because it begins the sentence."""
    word = words.plain[start]
    if not words.written[start].istitle():
        return False
    if end - start == 1:
        is_common = word in _COMMON_NOUNS or word.endswith("s") or _COMMON_ENDING.search(word)
        return seen_in_lower_case or bool(is_common)
    if not BODIES.isdisjoint(words.plain[start:end]):
        return False
    is_before_name = end - start > 2 and words.plain[start + 1] in _GIVEN_NAMES
    return seen_in_lower_case or is_before_name or bool(_COMMON_ENDING.search(word))


def _shows_person(words: SentenceWords, name: WrittenName, referent: Referent) -> bool:
    """Return whether a name stands as in `Wu, 45,` or `Wu, who`, or is a surname by itself."""
    mark, following = words.plain[name.end : name.end + 2]
    if mark == "," and (following == "who" or (following.isdigit() and len(following) == 2)):
        return words.plain[name.first - 1] not in (*BEFORE_A_PLACE, ",")
    return (
        len(referent.key) > 1
        and name.key == referent.key[-1:]
        and not words.written[name.start].isupper()
    )


class NameDirectory:
    """The people and bodies of one document, under each form of their names."""

    def __init__(self, sentences: Sequence[SentenceWords]) -> None:
        finder = _NameFinder(sentences)
        #: The names in each sentence.
        self.names = {words: finder.names_in(words) for words in sentences}
        self._by_form: defaultdict[_Key, list[Referent]] = defaultdict(list)
        # The sentence in which each one was last named in full, and who last had each short form.
        self._last_named: dict[Referent, int] = {}
        self._holders: dict[_Key, Referent] = {}
        # A surname in a headline belongs to the first one who is then named in full.
        self._used_early: set[_Key] = set()
        everywhere = [(words, name) for words in sentences for name in self.names[words]]
        # Longer names go first, so that each short form finds the name that it is short for.
        for words, name in sorted(everywhere, key=lambda pair: -len(pair[1].key)):
            self._add(words, name)

    def _add(self, words: SentenceWords, name: WrittenName) -> None:
        start, end = words.starts[name.start], words.ends[name.end - 1]
        written = " ".join(words.text[start:end].split())
        if not self._by_form[name.key]:
            self._add_referent(Referent(written, name.key), words, name)
        referent, *namesakes = self._by_form[name.key][:2]
        if namesakes:
            return
        if referent.key == name.key and str(referent.name).isupper():
            referent.name = written
        before, after = words.plain[name.first - 1], name.end
        is_modifier = words.is_content(after) and not words.looks_like_verb(after)
        titles = [word for word in [before, *words.plain[name.first : name.start]] if word in ROLES]
        if titles and BODIES.isdisjoint(referent.key):
            referent.is_person = True
            referent.gender = GENDERS.get(titles[-1], referent.gender)
        elif referent.is_person is None and before in ("the", "a", "an", "in") and not is_modifier:
            referent.is_person = False
        if referent.is_person is None and _shows_person(words, name, referent):
            referent.is_person = True
        if len(name.key) > 1 and not referent.acts:
            follows_verb = before in SPEECH_VERBS or words.plain[after] == ","
            if referent.is_person or follows_verb or words.looks_like_verb(after):
                referent.acts = True
                if BODIES.isdisjoint(referent.key):  # As in `Xi` and `Goldman`.
                    for word in referent.key[:-1]:
                        self._add_form((word,), referent)

    def _add_referent(self, referent: Referent, words: SentenceWords, name: WrittenName) -> None:
        key = name.key
        forms = [key]
        if not BODIES.isdisjoint(key):
            referent.is_person = False
            capitals = [word for word in words.written[name.start : name.end] if word[0].isupper()]
            for initials in ([word[0] for word in capitals], [word[0] for word in key]):
                forms.append(("".join(initials).lower(),))
            if key[-1] in COMPANY_ENDINGS:
                forms += [key[:length] for length in range(1, len(key))]
            elif key[-1] in _NEWSPAPERS:  # As in `the Times`.
                forms.append(key[-1:])
            elif key[0] in ("u.s", "us"):
                forms.append(key[1:])
        elif key[-1] not in _NAME_ENDINGS:  # The son's name is not short for the father's.
            forms += [key[index:] for index in range(len(key))]
            forms += [(key[0], key[-1]), key[:2] if len(key) == 3 else key]
        if key[0] in _GIVEN_NAMES and referent.is_person is None:
            referent.is_person, referent.gender = True, _GIVEN_NAMES[key[0]]
        opening, short, closing = words.written[name.end : name.end + 3]
        is_acronym = short.isupper() and len(short) > 1 and short[0].lower() == key[0][0]
        if (opening, closing) == ("(", ")") and is_acronym and not referent.is_person:
            forms.append((short.lower(),))
        for form in forms:
            self._add_form(form, referent)

    def _add_form(self, form: _Key, referent: Referent) -> None:
        holders = self._by_form[form]
        if len(holders) <= _MOST_NAMESAKES and referent not in holders:
            holders.append(referent)

    def look_up(self, words: SentenceWords, name: WrittenName, number: int) -> Referent:
        """Return who is meant by a name in sentence `number`. Ask in the document's order."""
        fitting = self._by_form[name.key]
        if len(fitting) > _MOST_NAMESAKES:
            return Referent(None)
        # Each preference below narrows the choice, unless it would leave nobody.
        gender = GENDERS.get(words.plain[name.start - 1]) if name.first < name.start else None
        if gender:
            fitting = [each for each in fitting if each.gender in (gender, None)] or fitting
        fitting = [each for each in fitting if each.key[-1] == name.key[-1]] or fitting
        fitting = [each for each in fitting if each.is_person is not False] or fitting
        if len(fitting) > 1 and not any(each in self._last_named for each in fitting):
            self._used_early.add(name.key)
        fitting = [each for each in fitting if each in self._last_named] or fitting
        fitting = [each for each in fitting if _FAMILY.isdisjoint(each.description)] or fitting
        if len(fitting) == 1:
            (referent,) = fitting
            if len(name.key) > 1:
                self._last_named[referent] = number
                if name.key[-1:] in self._used_early:
                    self._holders.setdefault(name.key[-1:], referent)
            else:
                self._holders[name.key] = referent
            return referent
        # A surname stays with the one who had it first, except just after a namesake is named.
        holder = self._holders.get(name.key)
        rivals = [each for each in fitting if each is not holder]
        rival_is_recent = any(self._last_named.get(each, -2) >= number - 1 for each in rivals)
        if holder in fitting and not rival_is_recent:
            return holder
        return Referent(None, is_person=True, gender=gender, namesakes=fitting)
