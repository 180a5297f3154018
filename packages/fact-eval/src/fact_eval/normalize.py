"""Normalization: a predicted mention that is not in the sentence becomes words that are.

There are two rules. `near-miss`, the default, repairs a slip of case, ending or spelling, and
leaves any other mention wrong. `nearest-word` is the 2023 paper's rule: it takes the nearest word
however far away that is, so an invented word can earn a hit.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial

from msgspec.structs import replace

from fact_eval.distance import edit_distance
from fact_eval.mentions import occurrences, place, word_spans
from fact_eval.options import NEAR_MISS, NEAREST_WORD, NORMALIZATIONS
from fact_eval.problems import FactError, unknown_name
from fact_eval.records import DUMMY, GEN, UNPLACED_SOURCES, Attitude, Mention

#: One edit turns most shorter words into other words: `Li` and `Lu`, `Iran` and `Iraq`.
_SHORTEST_MISSPELLED_WORD = 5
_LONGEST_MISSPELLED_WORD = 40
_SHORTEST_STEM = 3
#: Each regular English ending, and the letters that it may have replaced.
_ENDINGS = (("s", ""), ("es", ""), ("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e"))
#: What a model may copy along with a mention. Signs such as `-`, `$` and `%` change the meaning.
_PUNCTUATION = " .,;:!?\"'`“”‘’()[]*"

#: `nearest-word` compares each far mention with each word. This bounds that work in one sentence.
MAX_COMPARISONS = 250_000
#: Edit distance costs the product of two lengths, and no word is anywhere near this long.
_COMPARED_CHARACTERS = 200


def normalize_attitudes(
    attitudes: Iterable[Attitude], text: str, rule: str = NEAR_MISS
) -> tuple[Attitude, ...]:
    """Return the attitudes with their mentions repaired by `rule` and given offsets in `text`.

    A mention that the rule cannot repair stays as it was written. An attitude with an empty
    mention is left out.
    """
    if rule not in NORMALIZATIONS:
        raise unknown_name("normalization", rule, NORMALIZATIONS)
    complete = [attitude for attitude in attitudes if not has_empty_mention(attitude)]
    repaired, _ = repair_mentions(complete, text, rule)
    return tuple(place(repaired, text))


def repair_mentions(
    attitudes: Sequence[Attitude], text: str, rule: str, accepted: Collection[str] = ()
) -> tuple[Sequence[Attitude], int]:
    """Return the attitudes with their mentions repaired, and how many mentions changed.

    A mention that is written as one of `accepted` is left alone.
    """
    sentence = _SentenceWords(text)
    repairs: dict[Mention, Mention] = {}
    for mention in dict.fromkeys(mentions_of(attitudes)):
        if mention.text in accepted or is_in_text(mention, text):
            continue
        written = mention.text.strip()
        if rule == NEAREST_WORD:
            words = sentence.nearest_word(written)
        else:
            words = sentence.near_miss(written)
        if words is not None:
            repairs[mention] = _with_words(mention, words, text)
    if not repairs:
        return attitudes, 0

    repaired = []
    for attitude in attitudes:
        source = tuple(repairs.get(mention, mention) for mention in attitude.source)
        target = repairs.get(attitude.target, attitude.target)
        repaired.append(replace(attitude, source=source, target=target))
    return repaired, sum(mention in repairs for mention in mentions_of(attitudes))


def all_in_place(attitudes: Sequence[Attitude], text: str) -> bool:
    """Return whether every mention has the right offsets already, so that nothing needs repair.

    This is the usual case and runs for every sentence, so it calls no other function.
    """
    for attitude in attitudes:
        target = attitude.target
        if not target.end or not target.text or text[target.start : target.end] != target.text:
            return False
        for source in attitude.source:
            if source.end is None:
                if source.text not in (GEN, DUMMY):
                    return False
            elif not source.text or text[source.start : source.end] != source.text:
                return False
    return True


def mentions_of(attitudes: Iterable[Attitude]) -> Iterator[Mention]:
    """Yield every source and every target."""
    for attitude in attitudes:
        yield from attitude.source
        yield attitude.target


def has_empty_mention(attitude: Attitude) -> bool:
    """Return whether a source or the target has no words."""
    return not all(mention.text.strip() for mention in (*attitude.source, attitude.target))


def has_wrong_offsets(mention: Mention, text: str) -> bool:
    """Return whether a mention has offsets at which other words stand."""
    return mention.start is not None and text[mention.start : mention.end] != mention.text


def is_in_text(mention: Mention, text: str) -> bool:
    """Return whether a mention is at its offsets, is a run of whole words, or is GEN or DUMMY."""
    if mention.start is not None and not has_wrong_offsets(mention, text):
        return True
    return mention.text in UNPLACED_SOURCES or bool(occurrences(mention.text, text))


def _with_words(mention: Mention, words: str, text: str) -> Mention:
    """Return a mention of `words`, which has offsets if they start where `mention` did."""
    for start, end in occurrences(words, text):
        if start == mention.start:
            return Mention(words, start, end)
    return Mention(words)


class _SentenceWords:
    """One sentence's words, indexed so that a mention need not be compared with each of them.

    Each index is built when it is first needed.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.comparisons = 0

    def near_miss(self, written: str) -> str | None:
        """Return the words of which `written` is a near miss, or None if that is not clear."""
        bare = written.strip(_PUNCTUATION)
        same_words = self._same_words(written) or self._same_words(bare)
        if same_words:
            return same_words
        word = _plain(bare)
        if not word.isalpha():  # A number or a phrase has no near misses.
            return None
        candidates = {other for stem in _stems(word) for other in self._by_stem.get(stem, ())}
        for other in self._similar_words(bare):
            if _is_misspelling(word, _plain(other)):
                candidates.add(other)
        if len({_plain(other) for other in candidates}) != 1:
            return None
        return self._earliest(candidates)

    def nearest_word(self, written: str) -> str | None:
        """Return the words that match but for case, or else the earliest of the nearest words."""
        same_words = self._same_words(written)
        if same_words and _one_case_and_form(same_words) == _one_case_and_form(written):
            return same_words
        distance_to = partial(edit_distance, written[:_COMPARED_CHARACTERS])
        one_edit_away = [word for word in self._similar_words(written) if distance_to(word) == 1]
        if one_edit_away:
            return self._earliest(one_edit_away)
        self.comparisons += len(self._ranks)
        if self.comparisons > MAX_COMPARISONS:
            raise FactError(
                f"A sentence with {len(self._ranks):,} different words has too many predicted "
                f"mentions that are not in it: {NEAREST_WORD} would compare more than "
                f"{MAX_COMPARISONS:,} pairs of words. Split the text into sentences, or use "
                f"--normalize {NEAR_MISS}."
            )
        return min(self._ranks, key=distance_to, default=None)

    def _same_words(self, written: str) -> str | None:
        """Return the earliest words that differ from `written` only in case, spacing or form."""
        forms = [written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))]
        for form in forms:
            if occurrences(form, self.text):
                return form
        for form in dict.fromkeys(forms):
            spans = word_spans(form)
            position = self._spaced.find(_lower_and_spaced(form, spans))
            if spans and position >= 0:
                first = self._spaced.count(" ", 0, position)
                start, _ = self._spans[first]
                _, end = self._spans[first + len(spans) - 1]
                return self.text[start:end]
        return None

    def _similar_words(self, written: str) -> set[str]:
        """Return a few words, among which are all that are one edit or one swap away."""
        if len(written) > _LONGEST_MISSPELLED_WORD:
            return set()
        return {word for key in _shortenings(written) for word in self._by_shortening[key]}

    def _earliest(self, words: Iterable[str]) -> str:
        return min(words, key=self._ranks.__getitem__)

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return word_spans(self.text)

    @cached_property
    def _spaced(self) -> str:
        return _lower_and_spaced(self.text, self._spans)

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """Each different word, with its number in the order of first occurrence."""
        words = dict.fromkeys(self.text[start:end] for start, end in self._spans)
        return {word: rank for rank, word in enumerate(words)}

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for word in self._ranks:
            for stem in _stems(_plain(word)):
                index[stem].append(word)
        return index

    @cached_property
    def _by_shortening(self) -> defaultdict[str, list[str]]:
        """Two words that are one edit apart share a shortening, under which both are listed."""
        index = defaultdict(list)
        for word in self._ranks:
            if len(word) <= _LONGEST_MISSPELLED_WORD + 1:
                for key in _shortenings(word):
                    index[key].append(word)
        return index


def _is_misspelling(written: str, word: str) -> bool:
    """Return whether one letter was added, dropped or replaced, or two neighbours were swapped.

    Another first letter makes another word (`hired` and `fired`, `typical` and `atypical`), and so
    does a replaced last letter (`employer` and `employee`).
    """
    if max(len(written), len(word)) < _SHORTEST_MISSPELLED_WORD:
        return False
    if written[:1] != word[:1] or written[:-1] == word[:-1] or not word.isalpha():
        return False
    if edit_distance(written, word) == 1:
        return True
    for i in range(len(word) - 1):
        if written == word[:i] + word[i + 1] + word[i] + word[i + 2 :]:
            return True
    return False


def _stems(word: str) -> list[str]:
    """Return the word itself, and each word that it could be with a regular ending."""
    stems = [word]
    for ending, replaced in _ENDINGS:
        if word.endswith(ending) and len(word) - len(ending) >= _SHORTEST_STEM:
            stems.append(word.removesuffix(ending) + replaced)
    return stems


def _shortenings(word: str) -> list[str]:
    """Return the word itself and each way to drop one of its letters, all in lower case."""
    return [(word[:i] + word[i + 1 :]).casefold() for i in range(len(word) + 1)]


def _plain(word: str) -> str:
    """Return a word in lower case and without accents."""
    if word.isascii():
        return word.lower()
    characters = unicodedata.normalize("NFD", word.lower())
    without_accents = "".join(c for c in characters if not unicodedata.combining(c))
    return unicodedata.normalize("NFC", without_accents)


def _one_case_and_form(words: str) -> str:
    return unicodedata.normalize("NFC", words.lower())


def _lower_and_spaced(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Return the words in lower case, with one space before, between and after them."""
    words = " ".join(text[start:end] for start, end in spans)
    return " " + words.lower().replace("’", "'") + " "
