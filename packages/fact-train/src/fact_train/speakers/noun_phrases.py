"""Find the noun phrase around a source, or around a target that is a noun.

`verbs` always holds the numbers of the sentence's words that are verbs.
"""

from collections.abc import Set

from fact_train.speakers.words import (
    AUXILIARIES,
    BREAKS,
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
    first, end = noun_phrase(words, head, verbs, with_description=not opens_sentence)
    is_participle = plain[end].endswith(("ed", "ing")) and plain[end] not in SPEECH_VERBS
    if is_common_noun and (is_participle or plain[end] in ("who", "that")):
        for index in range(end + 1, min(end + REACH, words.count)):
            if plain[index] in PAUSES and plain[first - 1] in ("to", "said"):
                return first, index
            if plain[index] in BREAKS:
                break
            if plain[index] in SPEECH_VERBS and not is_participle and index > end + 2:
                return first, index
    return first, end


def noun_phrase(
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
    if (
        plain[first - 1] in PREPOSITIONS
        and plain[first] in DETERMINERS
        and words.written[head].istitle()
    ):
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
    for index in range(head + 1, min(head + REACH, words.count)):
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
    for index in range(start + 1, min(start + REACH, words.count)):
        word = words.plain[index]
        if word in PAUSES or word in RELATIVES:
            break
        if index in verbs and not word.endswith("ing"):
            return False
    return True


def is_event_noun(words: SentenceWords, target: int, targets: Set[int]) -> bool:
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
    may_be_verb = (word.endswith(("s", "ing")) or before.endswith("s")) and words.is_word(
        target + 1
    )
    return is_object and plain[first] in DETERMINERS and not may_be_verb
