"""Find the noun phrase of each source, and the clause or the noun phrase of each target.

There is no parser here. The model's targets show where the verbs are, and commas, conjunctions
and the sources show where one clause ends and the next begins. `verbs` always holds the numbers of
the sentence's words that are verbs.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass

from fact_eval import Attitude, chain_of
from fact_train.speakers.words import (
    AUXILIARIES,
    BREAKS,
    CONJUNCTIONS,
    DETERMINERS,
    FUNCTION_WORDS,
    PAUSES,
    POSSESSIVE,
    PREPOSITIONS,
    PRONOUNS,
    QUOTATION_MARK,
    REACH,
    RELATIVES,
    ROLES,
    SPEECH_VERBS,
    TIMES,
    SentenceWords,
    WordRange,
    word_list,
)

_COPULAS = word_list("copulas")
_AMOUNTS = DETERMINERS | {"percent", "%", "half", "one", "two", "majority", "number", "group"}
# The other determiners may be subjects, as in `many fear`.
_BEFORE_NOUN = {"a", "an", "the", "no", "any", "his", "its", "their", "our", "my", POSSESSIVE}
_AFTER_NOUN = frozenset({"of", "for", "at", "with", "from", "in", "on", "to", "by", "and"})


def source_phrase(words: SentenceWords, head: int, verbs: Set[int]) -> WordRange:
    """Return a source's noun phrase, with a clause such as `who saw it` or `released today`."""
    plain = words.plain
    is_common_noun = words.written[head].islower() and words.is_content(head)
    # After `According to the poll,` comes the claim, and no description of the poll.
    before = words.noun_phrase_start(head) - 1
    opens_sentence = is_common_noun and before < 3 and plain[before] in PREPOSITIONS
    first, end = _noun_phrase(words, head, verbs, with_description=not opens_sentence)
    is_participle = plain[end].endswith(("ed", "ing")) and plain[end] not in SPEECH_VERBS
    if is_common_noun and (is_participle or plain[end] in ("who", "that")):
        for index in words.after(end):
            if plain[index] in PAUSES and plain[first - 1] in ("to", "said"):
                return first, index
            if plain[index] in BREAKS:
                break
            if plain[index] in SPEECH_VERBS and not is_participle and index > end + 2:
                return first, index
    return first, end


def _noun_phrase(
    words: SentenceWords, head: int, verbs: Set[int], with_description: bool
) -> WordRange:
    """Return the noun phrase around `head`. A description is the `a judge` of `Wu, a judge`."""
    word = words.plain[head]
    if (word in PRONOUNS or word in RELATIVES) and not words.is_content(head):
        return head, head + 1
    first = _start(words, head, verbs)
    if words.plain[head + 1] == POSSESSIVE:
        return first, head + 1
    return first, _end(words, head, verbs, with_description)


def _start(words: SentenceWords, head: int, verbs: Set[int]) -> int:
    plain = words.plain
    first = words.noun_phrase_start(head)
    first = max((verb + 1 for verb in range(first, head) if verb in verbs), default=first)
    follows_preposition = plain[first - 1] in PREPOSITIONS and plain[first] in DETERMINERS
    if follows_preposition and words.written[head].istitle():
        # In `in an interview Wu said`, the name begins a phrase of its own.
        nouns = [i for i in range(first + 1, head) if words.written[i].islower()]
        if nouns and plain[nouns[-1]] not in ROLES and head + 1 in verbs:
            return nouns[-1] + 1
    link, other = plain[first - 1], plain[first - 2]
    if first < 2 or link not in ("of", "and", ","):
        return first
    earlier = words.noun_phrase_start(first - 2)
    if link == "of":  # As in `most of the voters`.
        belongs = other in _AMOUNTS or other.isdigit()
    elif link == "and":  # As in `Wu and Ana`.
        opens_clause = plain[earlier - 1] in ("", ",", QUOTATION_MARK)
        has_verb = not verbs.isdisjoint(range(earlier, first))
        belongs = opens_clause and words.is_content(first - 2) and not has_verb
    else:  # As in `a spokesman, Li Wu,`.
        belongs = other in ROLES and plain[head + 1] in (",", ".")
    return earlier if belongs else first


def _end(words: SentenceWords, head: int, verbs: Set[int], with_description: bool) -> int:
    plain = words.plain
    end = head + 1
    in_description = False
    for index in words.after(head):
        word = plain[index]
        if index < end:
            continue
        if word == "," and with_description and _is_description(words, index + 1, verbs):
            in_description = True
        elif word == "(" and ")" in plain[index : index + 6]:
            end = plain.index(")", index) + 1
        elif not _continues_phrase(words, index, verbs, in_description):
            break
        elif words.is_content(index) and not words.is_adverb(index):
            end = index + 1
    return end


def _continues_phrase(
    words: SentenceWords, index: int, verbs: Set[int], in_description: bool
) -> bool:
    word, before, following = words.plain[index], words.plain[index - 1], words.plain[index + 1]
    if word in ("to", "and") and index + 1 in verbs:
        return False
    if word in (POSSESSIVE, "&"):
        return True
    if in_description:
        return word not in AUXILIARIES and word not in PAUSES and word != QUOTATION_MARK
    if word in _AFTER_NOUN:
        return following not in TIMES
    if word in DETERMINERS:
        return before in _AFTER_NOUN
    is_other_part = index in verbs or word in TIMES or words.is_adverb(index)
    return words.is_content(index) and not is_other_part


def _is_description(words: SentenceWords, start: int, verbs: Set[int]) -> bool:
    """Return whether the words from `start` to the next pause describe the noun before them."""
    opening = words.plain[start]
    if start in verbs or opening.endswith("ing"):
        return False
    if not (words.is_content(start) or opening in DETERMINERS or opening == "of"):
        return False
    for index in words.after(start):
        word = words.plain[index]
        if word in PAUSES or word in RELATIVES:
            break
        if index in verbs and not word.endswith("ing"):
            return False
    return True


def _is_event_noun(words: SentenceWords, target: int, targets: Set[int]) -> bool:
    """Return whether a target is a noun such as `the attack`, and not one as in `is a hit`."""
    plain = words.plain
    word, before = plain[target], plain[target - 1]
    first = words.noun_phrase_start(target)
    while first > 0 and words.is_adverb(first - 1):
        first -= 1
    governor = plain[first - 1]
    if word in AUXILIARIES or words.looks_like_verb(target) or governor in _COPULAS:
        return False
    if before in _BEFORE_NOUN:
        return True
    if before in PREPOSITIONS and before != "to":
        return not word.endswith("ing")
    if before in FUNCTION_WORDS and before not in DETERMINERS:
        return False
    if plain[target + 1] == "of" or words.looks_like_verb(target + 1):
        return True
    # What is left is a noun only in an object, as in `held a news conference`.
    is_object = governor in PREPOSITIONS or (first - 1 in targets and governor not in SPEECH_VERBS)
    has_verb_ending = word.endswith(("s", "ing")) or before.endswith("s")
    may_be_verb = has_verb_ending and words.is_word(target + 1)
    return is_object and plain[first] in DETERMINERS and not may_be_verb


# Clauses

_COORDINATORS = word_list("coordinators")
_SUBJECT_PRONOUNS = word_list("subject_pronouns")
# These link a clause to another, and are no part of it. `if` and `whether` change what it says.
_LINKS = (CONJUNCTIONS | {"that"}) - {"if", "unless", "whether"}
_CLAUSE_OPENERS = _SUBJECT_PRONOUNS | {"that", QUOTATION_MARK, ",", ":"}
_KNOWN_VERBS = AUXILIARIES | SPEECH_VERBS
_HELPING_VERBS = AUXILIARIES | {"going"}


@dataclass
class _Clause:
    first: int
    end: int
    #: The word after the conjunctions and marks that the clause begins with.
    body: int


class ClauseFinder:
    """Finds the clause of each target in one sentence."""

    def __init__(self, words: SentenceWords, attitudes: Sequence[Attitude]) -> None:
        self._words = words
        self._targets: set[int] = set()
        targets_of: defaultdict[int, list[int]] = defaultdict(list)
        for attitude in attitudes:
            target, chain = words.head_of(attitude.target), chain_of(attitude)
            if target is not None:
                self._targets.add(target)
                if chain and (source := words.head_of(chain[-1])) is not None:
                    targets_of[source].append(target)
        self._nouns = {each for each in self._targets if _is_event_noun(words, each, self._targets)}
        known = [index for index, word in enumerate(words.plain) if word in _KNOWN_VERBS]
        #: The numbers of the words that are verbs.
        self.verb_words = self._targets.union(filter(words.looks_like_verb, known)) - self._nouns
        self._verbs = sorted(self.verb_words)
        self._clauses = self._find_clauses()
        self._clause_starts = [clause.first for clause in self._clauses]
        #: The phrase of each target, by the target's word number.
        self.claims = {target: self._claim(target) for target in self._targets}
        inner: set[int] = set()
        for source in sorted(targets_of, reverse=True):
            inner.update(targets_of[source])
            self._separate_source(source, targets_of[source], inner)
        self.claims = {target: self._trimmed(target) for target in self._targets}

    def _verbs_in(self, first: int, end: int) -> list[int]:
        return self._verbs[bisect_left(self._verbs, first) : bisect_left(self._verbs, end)]

    def _pieces(self) -> list[_Clause]:
        """Return the sentence cut at every pause, conjunction and relative pronoun."""
        words, plain = self._words, self._words.plain
        pieces = [_Clause(0, words.count, 0)]
        for index in range(words.count):
            is_break = plain[index] in BREAKS
            if plain[index] == QUOTATION_MARK:
                is_break = index == pieces[-1].body or plain[index + 1] in PAUSES
            if is_break and index == pieces[-1].body:
                pieces[-1].body += 1
            elif is_break:
                pieces[-1].end = index
                pieces.append(_Clause(index, words.count, index + 1))
        return pieces

    def _find_clauses(self) -> list[_Clause]:
        """Return the pieces that have a verb, each joined with its neighbours that have none."""
        clauses: list[_Clause] = []
        # This is a piece without a verb that begins a clause, and so is probably its subject.
        subject: _Clause | None = None
        for piece in self._pieces():
            opening = set(self._words.plain[piece.first : piece.body])
            if not self._verbs_in(piece.first, piece.end):
                if subject is None and clauses and not self._begins_clause(piece, opening):
                    clauses[-1].end = piece.end
                elif subject is None:
                    subject = piece
                continue
            # After a relative clause, the subject still waits for its own verb.
            is_relative = bool(opening & RELATIVES) and "that" not in opening
            if subject and not is_relative:
                if not clauses or clauses[-1].first < subject.first:
                    piece.first, piece.body = subject.first, subject.body
                elif self._verbs_in(piece.body, piece.body + 2):
                    piece.body = subject.body
                subject = None
            clauses.append(piece)
        if subject and clauses:
            clauses[-1].end = self._words.count
        return clauses or [_Clause(0, self._words.count, 0)]

    def _begins_clause(self, piece: _Clause, opening: set[str]) -> bool:
        if opening & {";", "but", "that", QUOTATION_MARK} or {",", "and"} <= opening:
            return True
        return self._words.plain[piece.first - 1] in SPEECH_VERBS

    def _claim(self, target: int) -> WordRange:
        words, plain = self._words, self._words.plain
        if target in self._nouns:
            return _noun_phrase(words, target, self.verb_words, with_description=False)
        number = max(bisect_right(self._clause_starts, target) - 1, 0)
        clause = self._clauses[number]
        first, end = min(clause.first, clause.body), clause.end
        # A clause includes the clauses that complete it, as in `knew that it rained`.
        for following in self._clauses[number + 1 : number + REACH]:
            if plain[following.first] not in RELATIVES:
                break
            end = following.end
        if self._describes_noun(clause):
            first = words.noun_phrase_start(clause.first - 1)
            # In `people who smoke may die`, the later verb has the same subject.
            verbs = {plain[verb] for verb in self._verbs_in(clause.body, target)}
            if plain[target - 1] in AUXILIARIES and not verbs & SPEECH_VERBS:
                return first, end
        earliest = max(clause.first, target - REACH)
        return max(first, self._start_after_other_verb(target, earliest)), end

    def _describes_noun(self, clause: _Clause) -> bool:
        """Return whether a clause is like the `which shut` of `the mill, which shut`."""
        if not 0 < clause.first < clause.body:
            return False
        link = self._words.plain[clause.body - 1]
        if link == "that":
            return self._words.is_content(clause.first - 1) and clause.body in self.verb_words
        return link in ("who", "whom", "whose", "which")

    def _start_after_other_verb(self, target: int, earliest: int) -> int:
        """Return where `prices rose` begins in `said prices rose`, or `to go` in `tried to go`.

        Return 0 if there is no other verb from the word `earliest` on.
        """
        words, plain = self._words, self._words.plain
        group = target  # This moves to the first auxiliary of the target.
        while group > earliest and (plain[group - 1] in AUXILIARIES or words.is_adverb(group - 1)):
            group -= 1
        earlier = self._verbs_in(earliest, group)
        if not earlier:
            return 0
        previous = earlier[-1]
        if previous not in self._targets and plain[previous] in AUXILIARIES:
            return self._start_after_other_verb(previous, earliest)  # As in `is going to shut`.
        if plain[group - 1] == "to":
            return group - 1
        if plain[group - 1] in PREPOSITIONS:
            return group
        for index in range(group - 1, previous, -1):
            if plain[index] in _SUBJECT_PRONOUNS:
                return index
        is_in_subject = plain[previous + 1] in PREPOSITIONS and plain[previous] not in SPEECH_VERBS
        if is_in_subject and plain[group] in AUXILIARIES:  # As in `a plan drawn up by Wu is vague`.
            return self._start_after_other_verb(max(previous - 1, earliest), earliest)
        return self._after_cue(previous, group)

    def _after_cue(self, cue: int, verb: int) -> int:
        """Return where the clause of `verb` begins after `said on Monday` or `told reporters`."""
        plain = self._words.plain
        start = cue + 1
        has_listener = plain[cue] in ("told", "tell", "tells", "telling")
        has_time = plain[start] in TIMES or plain[start + 1] in TIMES
        if not (has_listener or has_time or plain[start] in PREPOSITIONS):
            return start
        for index in range(start + 1, verb):
            if plain[index] in _CLAUSE_OPENERS:
                return index
        for index in range(start + 1, verb):
            word, before = plain[index], plain[index - 1]
            if before in TIMES and word not in TIMES and word not in PREPOSITIONS:
                return index
            if (word in DETERMINERS or word in PRONOUNS) and before not in PREPOSITIONS:
                return index
        return start

    def _separate_source(self, source: int, targets: Sequence[int], inner: set[int]) -> None:
        """Keep `Wu said` out of Wu's claims, and extend the clause of `said` over those claims.

        `inner` holds the targets of this source and of the sources after it.
        """
        plain = self._words.plain
        tag_first, tag_end = source_phrase(self._words, source, self.verb_words)
        if plain[tag_first - 2 : tag_first] == ["according", "to"]:
            tag_first -= 2
        elif tag_first - 1 in self.verb_words and plain[tag_first - 2] in (",", QUOTATION_MARK):
            tag_first -= 1
        later = self._verbs[bisect_left(self._verbs, tag_end) :]
        cues = [verb for verb in later if verb not in inner and plain[verb] not in _HELPING_VERBS]
        for target in targets:
            first, end = self.claims[target]
            if target < tag_first:
                end = min(end, tag_first)
            elif target >= tag_end:
                first = max(first, tag_end)
            if cues and cues[0] < target:
                cue = cues[bisect_left(cues, target) - 1]
                if first <= cue and (cue == cues[0] or plain[cue] in SPEECH_VERBS):
                    first = self._after_cue(cue, target)
                is_aside = plain[cue + 1] == "," and plain[cue + 2] in CONJUNCTIONS
                if cue in self.claims and not is_aside:
                    cue_first, cue_end = self.claims[cue]
                    self.claims[cue] = cue_first, max(cue_end, end)
            self.claims[target] = first, end

    def _trimmed(self, target: int) -> WordRange:
        """Return a target's phrase without the marks and the linking words at its ends."""
        words, plain = self._words, self._words.plain
        first, end = self.claims[target]
        first, end = min(first, target), max(end, target + 1)
        while first < target and (not words.is_word(first) or plain[first] in _LINKS):
            if plain[first] == "that" and first + 1 in self.verb_words:
                break  # This is the subject.
            first += 1
        while end > target + 1 and (not words.is_word(end - 1) or plain[end - 1] in _COORDINATORS):
            end -= 1
        # A mark comes back if its partner is inside the phrase.
        inside = plain[first:end]
        if inside.count(QUOTATION_MARK) % 2 == 1:
            if QUOTATION_MARK in plain[end : end + 2] and words.quoted[end - 1]:
                end = plain.index(QUOTATION_MARK, end) + 1
            elif plain[first - 1] == QUOTATION_MARK:
                first -= 1
        if plain[end] == ")" and "(" in inside:
            end += 1
        return first, end
