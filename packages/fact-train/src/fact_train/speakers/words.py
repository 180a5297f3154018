"""Cut a sentence into words, say what kind each one is, and find the verb of a subject.

`words.toml` has the word lists. A run of words is given as `first`, the number of its first word,
and `end`, the number after that of its last.
"""

import re
import tomllib
from bisect import bisect_left
from importlib.resources import files

from msgspec.structs import replace

from fact_eval import MAX_SENTENCE_CHARACTERS, Mention, Record, notes_of
from fact_train.documents.quotations import quoted_stretches
from factbank_db import unescape_quotation_marks

_LISTS = tomllib.loads(files("fact_train.speakers").joinpath("words.toml").read_text("utf-8"))
SPELLED_OUT: dict[str, str] = _LISTS["spelled_out"]


def word_list(*names: str) -> frozenset[str]:
    """Return the words of the named lists in `words.toml`."""
    return frozenset(word for name in names for word in _LISTS[name].split())


DETERMINERS = word_list("determiners")
PREPOSITIONS = word_list("prepositions")
PRONOUNS = word_list("pronouns")
RELATIVES = word_list("relatives")
CONJUNCTIONS = word_list("coordinators", "subordinators")
AUXILIARIES = word_list("auxiliaries", "copulas")
ADVERBS = word_list("adverbs")
TIMES = word_list("times")
SPEECH_VERBS = word_list("speech_verbs")
ROLES = word_list("roles", "epithets")
FUNCTION_WORDS = (
    DETERMINERS | PREPOSITIONS | PRONOUNS | RELATIVES | CONJUNCTIONS | AUXILIARIES | ADVERBS
)
_NO_ADVERBS = ("family", "ally", "rally", "supply", "assembly", "daily", "weekly", "monthly")
_VERBS = AUXILIARIES | SPEECH_VERBS | word_list("irregular_verbs")

#: No rule looks further than this many words from where it starts, so time stays linear.
REACH = 30
QUOTATION_MARK, DASH, POSSESSIVE = '"', "--", "'s"
PAUSES = frozenset({",", ";", ":", DASH, "(", ")", ".", "!", "?"})
#: A clause may end at any of these.
BREAKS = PAUSES | CONJUNCTIONS | RELATIVES

WordRange = tuple[int, int]

_WORD = re.compile(
    r"""(?:[A-Z]\.)+(?!\w)
    | (?:Mrs?|Ms|Dr|Prof|Sens?|Reps?|Gov|Gen|Lt|Col|Sgt|Capt|Maj|Adm|Rev|St|[JS]r|Inc|Corp|Co|Ltd
        |Jan|Feb|Aug|Sept|Oct|Nov|Dec)\.
    | n['’]t\b | ['’](?:[sSdm]|re|ve|ll)\b | &amp; | -[LR]RB-
    | \w+(?=n['’]t\b)
    | \w+(?:(?:[-&.]|,(?=\d{3})|:(?=\d)|['’](?!(?:[sSdm]|re|ve|ll)\b))\w+)*
    | --+ | `` | '' | \S""",
    re.VERBOSE,
)
_PLAIN_FORMS = {
    **dict.fromkeys(["``", "''", *"“”„«»‘’'`"], QUOTATION_MARK),
    **dict.fromkeys(["---", *"—–-"], DASH),
    **{word.replace("'", "’"): word for word in ("'s", "n't", "'re", "'ve", "'ll", "'d", "'m")},
    "-lrb-": "(",
    "-rrb-": ")",
    "&amp;": "&",
}
_PADDING = ["", "", ""]


class SentenceWords:
    """The words of one sentence. A punctuation mark is a word too.

    `written` and `plain` end in empty strings, so a rule may look just past either end.
    """

    def __init__(self, record: Record) -> None:
        text, offsets = unescape_quotation_marks(record.text[:MAX_SENTENCE_CHARACTERS])
        matches = list(_WORD.finditer(text))
        self.text = record.text
        self.count = len(matches)
        self.starts = [offsets[match.start()] for match in matches]
        self.ends = [offsets[match.end()] for match in matches]
        self.written = [match[0] for match in matches] + _PADDING
        #: Each word in lower case and without a final full stop, with one form of each mark.
        self.plain = [word.lower().rstrip(".") or word for word in self.written]
        self.plain = [_PLAIN_FORMS.get(word, word) for word in self.plain]
        #: Whether each word is inside a quotation.
        self.quoted = [False] * len(self.written)
        stretches = [(offsets[start], offsets[end]) for start, end in quoted_stretches(text)]
        for start, end in [*stretches, *notes_of(record).quoted]:
            first, after_last = bisect_left(self.starts, start), bisect_left(self.starts, end)
            self.quoted[first:after_last] = [True] * (after_last - first)
        if "'" in text or "’" in text:
            self._read_apostrophes({end for _, end in stretches})

    def _read_apostrophes(self, closing_marks: set[int]) -> None:
        """Read the `'s` of `it's` as a verb, and the mark of `workers'` as a possessive."""
        for index, word in enumerate(self.plain):
            if word == POSSESSIVE and self.plain[index - 1] in FUNCTION_WORDS:
                self.plain[index] = "is"
            elif self.written[index] in ("'", "’") and self.plain[index - 1].endswith("s"):
                opens = self.quoted[index + 1] and not self.quoted[index]
                if not opens and self.starts[index] not in closing_marks:
                    self.plain[index] = POSSESSIVE

    def head_of(self, mention: Mention) -> int | None:
        """Return the number of a mention's last word, or None if it is not in the sentence."""
        is_in_place = self.text[mention.start : mention.end] == mention.text
        if mention.end is None or not is_in_place or not self.count:
            return None
        return max(bisect_left(self.starts, mention.end) - 1, 0)

    def with_phrase(self, mention: Mention, phrase: WordRange, name: str | None = None) -> Mention:
        """Return `mention` with its speaker's name, and with a phrase that holds all of it."""
        first, end = phrase
        start = min(self.starts[first], mention.start or 0)
        stop = max(self.ends[end - 1], mention.end or 0)
        return replace(mention, speaker=name, phrase=(start, stop))

    def after(self, index: int) -> range:
        """Return the numbers of the words after `index` that are within a rule's reach."""
        return range(index + 1, min(index + REACH, self.count))

    def is_word(self, index: int) -> bool:
        """Return whether a word is neither punctuation nor past an end of the sentence."""
        word = self.plain[index]
        return word[:1].isalnum() or word in AUXILIARIES or word in ("$", "£", "€", "%", "@", "#")

    def is_content(self, index: int) -> bool:
        """Return whether a word may be a noun, an adjective or a main verb."""
        if self.plain[index] in FUNCTION_WORDS:
            return index > 0 and self.written[index].isupper() and len(self.written[index]) > 1
        return self.is_word(index)

    def is_adverb(self, index: int) -> bool:
        """Return whether a word looks like an adverb."""
        word = self.written[index]
        return self.plain[index] in ADVERBS or (
            word.endswith("ly") and word.islower() and word not in _NO_ADVERBS
        )

    def looks_like_verb(self, index: int) -> bool:
        """Return whether a word is an auxiliary, a verb of speech or a verb in the past."""
        word = self.plain[index]
        return (word in _VERBS or word.endswith("ed")) and not self.written[index][0].isupper()

    def noun_phrase_start(self, head: int) -> int:
        """Return the first word of the noun phrase around `head`, as in `the firm's own lawyer`."""
        first = head
        while first > max(head - REACH, 0) and self.plain[first] not in DETERMINERS:
            if not self._may_be_before_noun(first - 1):
                break
            first -= 1
        return first

    def _may_be_before_noun(self, index: int) -> bool:
        word = self.plain[index]
        if word in DETERMINERS or word in (POSSESSIVE, "&", "/", "first"):
            return True
        if word in ADVERBS:  # As in `an earlier report`.
            return self.plain[index - 1] in ("a", "an", "the")
        if not self.is_content(index) or word in TIMES:
            return False
        if self.looks_like_verb(index) or word.endswith("ing"):  # As in `a leading firm`.
            before = self.plain[index - 1]
            return before in DETERMINERS or before == POSSESSIVE or self.written[index].istitle()
        return True


# Subjects and their verbs


def verb_of(words: SentenceWords, first: int, end: int) -> int | None:
    """Return the verb that a noun phrase is the subject of, or None if it is no subject."""
    plain = words.plain
    if plain[end - 1] in ("his", "her") or plain[end] == POSSESSIVE:
        return None
    if plain[end - 1] in ("he", "she") and plain[end - 2] not in SPEECH_VERBS:
        return verb_after(words, end) or end
    follows_noun = words.written[first - 1].islower() and words.is_content(first - 1)
    if follows_noun and words.written[first].istitle() and words.looks_like_verb(end):
        return end  # As in `In an interview Wu said`.
    before = words.noun_phrase_start(first) - 1
    is_whole = not words.is_content(end) or plain[end] in TIMES or words.is_adverb(end)
    if is_whole and _stands_before_subject(words, before):
        return before
    if is_whole and plain[before - 1 : before + 1] == ["according", "to"]:
        return before - 1
    if plain[before] in PREPOSITIONS:
        return None
    return _verb_after_description(words, end)


def _verb_after_description(words: SentenceWords, end: int) -> int | None:
    """Return the verb in `Wu said`, `Wu (R) said`, `Wu of Ohio said` or `Wu, a judge, said`."""
    plain = words.plain
    if plain[end] == "(" and ")" in plain[end : end + 8]:
        end = plain.index(")", end) + 1
    if plain[end] not in (",", "of", "for", "at", "from", "with"):
        return verb_after(words, end)
    for index in words.after(end):
        follows_comma = plain[index - 1] == ","
        if follows_comma or (plain[end] != "," and words.looks_like_verb(index)):
            verb = verb_after(words, index)
            if verb and (words.looks_like_verb(verb) or plain[verb + 1] in (".", "that")):
                return verb
    return None


def verb_after(words: SentenceWords, index: int) -> int | None:
    """Return the main verb, if the words from `index` on look like a verb with its auxiliaries."""
    verb = None
    for position in range(index, min(index + 5, words.count)):
        if words.plain[position] in AUXILIARIES:
            verb = position
        elif not words.is_adverb(position) and not _is_in_time(words, position):
            word = words.written[position]
            is_present = word.islower() and word.endswith("s") and words.is_content(position)
            is_passive = verb is not None and words.plain[verb] in ("was", "is", "been")
            if (words.looks_like_verb(position) or is_present) and not is_passive:
                return position
            break
    return verb


def _is_in_time(words: SentenceWords, index: int) -> bool:
    word = words.plain[index]
    return word in TIMES or (word in ("on", "this") and words.plain[index + 1] in TIMES)


def _stands_before_subject(words: SentenceWords, verb: int) -> bool:
    """Return whether the word at `verb` is like the `said` of `"No," said Wu`."""
    word, before = words.plain[verb], words.plain[verb - 1]
    if before == QUOTATION_MARK and not words.quoted[verb]:
        return words.looks_like_verb(verb) and word not in AUXILIARIES
    return before == "," and word in ("said", "says", "added", "wrote", "writes")


def description_end(words: SentenceWords, end: int) -> int:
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


def adjoins_quotation(words: SentenceWords, first: int, verb: int) -> bool:
    """Return whether a subject and its verb stand as in `"No," Wu said` or `Wu said: "No`."""
    plain = words.plain
    before = min(words.noun_phrase_start(first), verb) - 1
    if plain[before] == QUOTATION_MARK and plain[before - 1] in (",", "?", "!"):
        return True
    return plain[verb + 1] in (",", ":") and plain[verb + 2] == QUOTATION_MARK


def is_label(words: SentenceWords, first: int, end: int, is_person: bool | None) -> bool:
    """Return whether a name says who speaks next, as the `WU:` of a transcript does."""
    if words.plain[end] != ":" or words.is_word(first - 1):
        return False
    if words.written[first].isupper():
        return first <= 1 and is_person is not False
    return (is_person or words.plain[end + 1] == QUOTATION_MARK) and not words.quoted[first]
