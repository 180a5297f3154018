"""Guess from the words around a name or a pronoun whether it is a subject, and of which verb.

A noun phrase is given as the number of its first word, and the number after that of its last.
"""

from fact_train.speakers.words import (
    AUXILIARIES,
    DETERMINERS,
    POSSESSIVE,
    PREPOSITIONS,
    QUOTATION_MARK,
    REACH,
    ROLES,
    SPEECH_VERBS,
    TIMES,
    SentenceWords,
)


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
    for index in range(end + 1, min(end + REACH, words.count)):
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
