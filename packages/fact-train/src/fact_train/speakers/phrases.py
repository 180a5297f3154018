"""Find a source's noun phrase and a target's own clause.

There is no parser here. The model's targets show where the verbs are, and commas, conjunctions
and the sources show where one clause ends and the next begins.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fact_train.speakers.words import (
    AUXILIARIES,
    CONJUNCTIONS,
    DASH,
    DETERMINERS,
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
    word_list,
)

#: The number of a phrase's first word, and the number after that of its last.
WordRange = tuple[int, int]

_COPULAS = word_list("copulas")
_COORDINATORS = word_list("coordinators")
_SUBJECT_PRONOUNS = word_list("subject_pronouns")
_PAUSES = frozenset({",", ";", ":", DASH, "(", ")", ".", "!", "?"})
_BREAKS = _PAUSES | CONJUNCTIONS | RELATIVES
# These link a clause to another, and are no part of it. `if` and `whether` change what it says.
_LINKS = (CONJUNCTIONS | {"that"}) - {"if", "unless", "whether"}
_HELPING_VERBS = AUXILIARIES | {"going"}
_AMOUNTS = DETERMINERS | {"percent", "%", "half", "one", "two", "majority", "number", "group"}
_BELONGS_TO_NOUN = frozenset({"of", "for", "at", "with", "from", "in", "on", "to", "by", "and"})


@dataclass
class _Clause:
    first: int
    end: int
    #: The word after the conjunctions and marks that the clause begins with.
    body: int


class PhraseFinder:
    """Finds the phrases of one sentence.

    `views` has the word numbers of each attitude's target and of its innermost source, if any.
    """

    def __init__(self, words: SentenceWords, views: Sequence[tuple[int, int | None]]) -> None:
        self._words = words
        self._targets = {target for target, _ in views}
        self._nouns = {target for target in self._targets if self._is_event_noun(target)}
        known = [
            index
            for index, word in enumerate(words.plain)
            if (word in AUXILIARIES or word in SPEECH_VERBS) and words.looks_like_verb(index)
        ]
        self._is_verb = (self._targets | set(known)) - self._nouns
        self._verbs = sorted(self._is_verb)
        self._clauses = self._find_clauses()
        self._clause_starts = [clause.first for clause in self._clauses]
        #: The phrase of each target, by the target's word number.
        self.claims = {target: self._claim(target) for target in self._targets}
        targets_of: defaultdict[int, list[int]] = defaultdict(list)
        for target, source in views:
            if source is not None:
                targets_of[source].append(target)
        inner: set[int] = set()
        for source in sorted(targets_of, reverse=True):
            inner.update(targets_of[source])
            self._separate_source(source, targets_of[source], inner)
        self.claims = {target: self._trimmed(target) for target in self._targets}

    def noun_phrase(self, head: int) -> WordRange:
        """Return the noun phrase around `head`, with `of Ohio` or `, a judge` after it."""
        words, plain = self._words, self._words.plain
        if plain[head] in PRONOUNS or (plain[head] in RELATIVES and not words.is_content(head)):
            return head, head + 1
        first = words.noun_phrase_start(head)
        first = max([first, *(v + 1 for v in range(first, head) if v in self._is_verb)])
        is_amount = plain[first - 2] in _AMOUNTS or plain[first - 2].isdigit()
        if plain[first - 1] == "of" and is_amount:
            first = words.noun_phrase_start(first - 2)  # As in `most of the voters`.
        elif plain[first - 1] == "and" and words.is_content(first - 2):
            partner = words.noun_phrase_start(first - 2)
            if plain[partner - 1] in ("", ",", QUOTATION_MARK) and not self._verbs_in(
                partner, first
            ):  # As in `Wu and Ana`.
                first = partner
        elif (
            plain[first - 1] == "," and plain[head + 1] in (",", ".") and plain[first - 2] in ROLES
        ):
            first = words.noun_phrase_start(first - 2)  # As in `a spokesman, Li Wu,`.
        end = head + 1 if plain[head + 1] == POSSESSIVE else self._noun_phrase_end(head)
        return first, end

    def source_phrase(self, head: int) -> WordRange:
        """Return a source's noun phrase, with a clause such as `who saw it` or `released today`."""
        words, plain = self._words, self._words.plain
        first, end = self.noun_phrase(head)
        is_participle = plain[end].endswith(("ed", "ing")) and plain[end] not in SPEECH_VERBS
        if not words.written[head].islower() or not words.is_content(head):
            return first, end
        if is_participle or plain[end] in ("who", "that"):
            for index in range(end + 1, min(end + REACH, words.count)):
                if plain[index] in _PAUSES and plain[first - 1] in ("to", "said"):
                    return first, index
                if plain[index] in _BREAKS:
                    break
                if plain[index] in SPEECH_VERBS and not is_participle and index > end + 2:
                    return first, index
        return first, end

    def _noun_phrase_end(self, head: int) -> int:
        words, plain = self._words, self._words.plain
        end = head + 1
        after_comma = False
        # After `according to the poll,` the claim begins.
        before = words.noun_phrase_start(head) - 1
        opens_sentence = (
            plain[before] in PREPOSITIONS and before < 3 and words.written[head].islower()
        )
        may_have_description = head not in self._nouns and not opens_sentence
        for index in range(head + 1, min(head + REACH, words.count)):
            word, following = plain[index], plain[index + 1]
            if index in self._is_verb and not (after_comma and word not in AUXILIARIES):
                break
            if word == "," and may_have_description and self._is_description(index + 1):
                after_comma = True
            elif word in _BELONGS_TO_NOUN and following not in TIMES:
                if word in ("to", "and") and self._verbs_in(index + 1, index + 2):
                    break
            elif word == ")" and "(" in plain[head:index]:
                end = index + 1
            elif words.is_content(index) and not words.is_adverb(index):
                if word in TIMES and not after_comma:
                    break
                end = index + 1
            elif word not in (POSSESSIVE, "&", "(") and not after_comma:
                if word not in DETERMINERS or plain[index - 1] not in _BELONGS_TO_NOUN:
                    break
            elif word in _PAUSES - {"("} or word == QUOTATION_MARK:
                break
        return end

    def _is_description(self, start: int) -> bool:
        """Return whether the words from `start` to the next pause describe the noun before them."""
        words = self._words
        for index in range(start, min(start + REACH, words.count)):
            word = words.plain[index]
            if word in _PAUSES or (word in RELATIVES and index > start):
                break
            if index == start:
                if index in self._is_verb or word.endswith("ing") or word == QUOTATION_MARK:
                    return False
                if not (words.is_content(index) or word in DETERMINERS or word == "of"):
                    return False
            elif index in self._is_verb and not word.endswith("ing"):
                return False
        return True

    def _verbs_in(self, first: int, end: int) -> list[int]:
        return self._verbs[bisect_left(self._verbs, first) : bisect_left(self._verbs, end)]

    def _is_event_noun(self, target: int) -> bool:
        """Return whether a target is a noun such as `the attack`, and not one as in `is a hit`."""
        words, plain = self._words, self._words.plain
        if plain[target] in AUXILIARIES or words.looks_like_verb(target):
            return False
        before = plain[target - 1]
        follows_preposition = before in PREPOSITIONS and before != "to"
        if follows_preposition and plain[target].endswith("ing"):
            return False
        is_noun = before in DETERMINERS or before == POSSESSIVE or follows_preposition
        is_noun = is_noun or plain[target + 1] == "of" or words.looks_like_verb(target + 1)
        first = words.noun_phrase_start(target)
        while first > 0 and words.is_adverb(first - 1):
            first -= 1
        is_object = first - 1 in self._targets and plain[first - 1] not in SPEECH_VERBS
        is_object = is_object or plain[first - 1] in PREPOSITIONS
        may_agree = plain[target].endswith(("s", "ing")) or before.endswith("s")
        if is_object and first < target and not (may_agree and words.is_word(target + 1)):
            is_noun = is_noun or (plain[first] in DETERMINERS and not words.is_adverb(target - 1))
        return is_noun and plain[first - 1] not in _COPULAS

    def _find_clauses(self) -> list[_Clause]:
        """Cut the sentence at every mark and conjunction, and join the pieces that lack a verb."""
        words, plain = self._words, self._words.plain
        pieces = [_Clause(0, words.count, 0)]
        for index in range(words.count):
            is_break = plain[index] in _BREAKS
            if plain[index] == QUOTATION_MARK:
                is_break = index == pieces[-1].body or plain[index + 1] in _PAUSES
            if is_break and index == pieces[-1].body:
                pieces[-1].body += 1
            elif is_break:
                pieces[-1].end = index
                pieces.append(_Clause(index, words.count, index + 1))
        clauses: list[_Clause] = []
        waiting: _Clause | None = None
        for piece in pieces:
            opening = set(plain[piece.first : piece.body])
            if self._verbs_in(piece.first, piece.end):
                if waiting and opening & RELATIVES and "that" not in opening - {","}:
                    clauses.append(piece)  # The subject goes on waiting for its own verb.
                    continue
                is_interrupted = waiting and clauses and clauses[-1].first > waiting.first
                if waiting and not is_interrupted:
                    piece.first, piece.body = waiting.first, waiting.body
                elif waiting and self._verbs_in(piece.body, piece.body + 2):
                    piece.body = waiting.body
                clauses.append(piece)
                waiting = None
            elif waiting is None:
                begins_clause = (
                    opening & {";", "but", "that", QUOTATION_MARK} or {",", "and"} <= opening
                )
                follows_tag = clauses and plain[clauses[-1].end - 1] in SPEECH_VERBS
                if clauses and not begins_clause and not follows_tag:
                    clauses[-1].end = piece.end
                else:
                    waiting = piece
        if waiting and clauses:
            clauses[-1].end = words.count
        return clauses or [_Clause(0, words.count, 0)]

    def _claim(self, target: int) -> WordRange:
        if target in self._nouns:
            return self.noun_phrase(target)
        words, plain = self._words, self._words.plain
        number = max(bisect_right(self._clause_starts, target) - 1, 0)
        clause = self._clauses[number]
        first, end = min(clause.first, clause.body), clause.end
        # A clause includes the clauses that complete it, as in `knew that it rained`.
        for following in self._clauses[number + 1 : number + REACH]:
            if plain[following.first] not in RELATIVES:
                break
            end = following.end
        link = plain[clause.body - 1] if clause.body > clause.first else ""
        is_relative = link in ("who", "whom", "whose", "which")
        if link == "that" and words.is_content(clause.first - 1):
            is_relative = clause.body in self._is_verb
        if is_relative and clause.first > 0:
            first = words.noun_phrase_start(clause.first - 1)
            # In `people who smoke may die`, the later verb has the same subject.
            verbs = self._verbs_in(clause.body, target)
            if plain[target - 1] in AUXILIARIES and SPEECH_VERBS.isdisjoint(
                plain[v] for v in verbs
            ):
                return first, end
        return max(
            first, self._start_after_other_verb(target, max(clause.first, target - REACH))
        ), end

    def _start_after_other_verb(self, target: int, clause_start: int) -> int:
        """Return where `prices rose` begins in `said prices rose`, or `to go` in `tried to go`."""
        words, plain = self._words, self._words.plain
        group = target
        while group > clause_start and (
            plain[group - 1] in AUXILIARIES or words.is_adverb(group - 1)
        ):
            group -= 1
        earlier = self._verbs_in(clause_start, group)
        if not earlier:
            return 0
        previous = earlier[-1]
        if previous not in self._targets and plain[previous] in AUXILIARIES:
            return self._start_after_other_verb(previous, clause_start)
        if plain[group - 1] == "to":
            if (
                plain[group - 2] in ("going", "have", "has", "had")
                and group - 2 not in self._targets
            ):
                return self._start_after_other_verb(group - 2, clause_start)
            return group - 1
        if plain[group - 1] in PREPOSITIONS:
            return group
        for index in range(group - 1, previous, -1):
            if plain[index] in _SUBJECT_PRONOUNS:
                return index
        return self._after_cue(previous, group)

    def _after_cue(self, cue: int, verb: int) -> int:
        """Return where a clause begins after `said on Monday` or `told reporters`."""
        plain = self._words.plain
        start = cue + 1
        has_listener = plain[cue] in ("told", "tell", "tells", "telling")
        if not (
            has_listener or plain[start] in PREPOSITIONS or TIMES & set(plain[start : start + 2])
        ):
            return start
        for index in range(start + 1, verb):
            if (
                plain[index] in ("that", QUOTATION_MARK, ",", ":")
                or plain[index] in _SUBJECT_PRONOUNS
            ):
                return index
        for index in range(start + 1, verb):
            if plain[index - 1] in TIMES and plain[index] not in TIMES | PREPOSITIONS:
                return index
            begins_subject = plain[index] in DETERMINERS or plain[index] in PRONOUNS
            if begins_subject and plain[index - 1] not in PREPOSITIONS:
                return index
        return start

    def _separate_source(self, source: int, targets: Sequence[int], inner: set[int]) -> None:
        """Keep `Wu said` out of Wu's claims, and extend the clause of `said` over those claims.

        `inner` holds the targets of this source and of the sources after it.
        """
        plain = self._words.plain
        tag_first, tag_end = self.source_phrase(source)
        if plain[tag_first - 2 : tag_first] == ["according", "to"]:
            tag_first -= 2
        elif tag_first - 1 in self._is_verb and plain[tag_first - 2] in (",", QUOTATION_MARK):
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
            if plain[first] == "that" and first + 1 in self._is_verb:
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
