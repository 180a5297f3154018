"""Normalization: a predicted mention that is not in the sentence becomes words that are.

There are two rules. `near-miss`, the default, repairs a slip of case, ending or spelling, and
leaves any other mention wrong. `nearest-word` is the 2023 paper's rule: it takes the nearest word
however far away that is, so an invented word can earn a hit.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial

from msgspec.structs import replace

from fact_eval.mentions import WORD, Span, edit_distance, occurrences, place, word_spans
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
#: With no more different words than this, comparing with each is faster than building an index.
_FEW_WORDS = 100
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
    repair = sentence.nearest_word if rule == NEAREST_WORD else sentence.near_miss
    repairs: dict[Mention, Mention] = {}
    for mention in dict.fromkeys(mentions_of(attitudes)):
        if mention.text in accepted or _is_in_text(mention, text):
            continue
        words = repair(mention.text.strip())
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


def _is_in_text(mention: Mention, text: str) -> bool:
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
        self._text = text
        self._comparisons = 0
        self._indexes: dict[str, dict[str, list[int]]] = {}

    def near_miss(self, written: str) -> str | None:
        """Return the words of which `written` is a near miss, or None if that is not clear."""
        bare = written.strip(_PUNCTUATION)
        for form in dict.fromkeys([written, bare]):
            same_words = self._same_words(form)
            if same_words is not None:
                return same_words
        plain = _plain(bare)
        if not plain.isalpha():  # A number or a phrase has no near misses.
            return None
        # Another first letter makes another word: `hired` and `fired`, `typical` and `atypical`.
        similar = self._similar_words(plain, initial=plain[0])
        near = [word for word in similar if _is_near_miss(plain, _plain(word))]
        if len({_plain(word) for word in near}) != 1:
            return None
        return near[0]

    def nearest_word(self, written: str) -> str | None:
        """Return the words that match but for case, or else the earliest of the nearest words."""
        same_words = self._same_words(written)
        if same_words and _one_case_and_form(same_words) == _one_case_and_form(written):
            return same_words
        distance_to = partial(edit_distance, written[:_COMPARED_CHARACTERS])
        if len(self._words) > _FEW_WORDS and len(written) < _LONGEST_MISSPELLED_WORD:
            for word in self._similar_words(_plain(written)):
                if distance_to(word) == 1:
                    return word
        self._comparisons += len(self._words)
        if self._comparisons > MAX_COMPARISONS:
            raise FactError(
                f"Too many predicted mentions are not among its {len(self._words):,} different "
                f"words, so {NEAREST_WORD} would compare more than {MAX_COMPARISONS:,} pairs of "
                f"words. Split the text into sentences, or use --normalize {NEAR_MISS}."
            )
        return min(self._words, key=distance_to, default=None)

    def _same_words(self, written: str) -> str | None:
        """Return the earliest words that differ from `written` only in case, spacing or form."""
        forms = [written]
        if not written.isascii():
            forms += [unicodedata.normalize(form, written) for form in ("NFC", "NFD")]
        for form in forms:
            if occurrences(form, self._text):
                return form
        for form in forms:
            words = WORD.findall(form)
            position = self._lower_words.find(_lower_and_spaced(words))
            if words and position >= 0:
                first = self._lower_words.count(" ", 0, position)
                start, _ = self._spans[first]
                _, end = self._spans[first + len(words) - 1]
                return self._text[start:end]
        return None

    def _similar_words(self, plain: str, initial: str = "") -> list[str]:
        """Return the words that start with `initial`, and may be a slip or an ending from `plain`.

        Two such words become equal when each loses at most one letter, or an ending. So an index
        lists each word under all these shortenings of it.
        """
        if initial not in self._indexes:
            self._indexes[initial] = defaultdict(list)
            for number, word in enumerate(self._plain_words):
                if word.startswith(initial):
                    for key in _shortenings(word):
                        self._indexes[initial][key].append(number)
        numbers = {n for key in _shortenings(plain) for n in self._indexes[initial].get(key, ())}
        return [self._words[number] for number in sorted(numbers)]

    @cached_property
    def _running_words(self) -> list[str]:
        return WORD.findall(self._text)

    @cached_property
    def _spans(self) -> list[Span]:
        return word_spans(self._text)

    @cached_property
    def _lower_words(self) -> str:
        return _lower_and_spaced(self._running_words)

    @cached_property
    def _words(self) -> list[str]:
        """Each different word, in the order of first occurrence."""
        return list(dict.fromkeys(self._running_words))

    @cached_property
    def _plain_words(self) -> list[str]:
        return list(map(_plain, self._words))


def _is_near_miss(written: str, word: str) -> bool:
    """Return whether two words with the same first letter differ by an ending or by one slip.

    A slip adds, drops or replaces one letter, or swaps two neighbours. A replaced last letter is
    not a slip, because it makes another word: `employer` and `employee`.
    """
    if not word.isalpha():
        return False
    if not set(_stems(written)).isdisjoint(_stems(word)):
        return True
    if max(len(written), len(word)) < _SHORTEST_MISSPELLED_WORD or written[:-1] == word[:-1]:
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
    """Return the word's stems, and each way to drop one of its letters."""
    if len(word) > _LONGEST_MISSPELLED_WORD:
        return [word]
    return _stems(word) + [word[:i] + word[i + 1 :] for i in range(len(word))]


@lru_cache(maxsize=4096)  # Most words of a sentence were in earlier sentences too.
def _plain(word: str) -> str:
    """Return a word in lower case and without accents."""
    if word.isascii():
        return word.lower()
    characters = unicodedata.normalize("NFD", word.lower())
    without_accents = "".join(c for c in characters if not unicodedata.combining(c))
    return unicodedata.normalize("NFC", without_accents)


def _one_case_and_form(words: str) -> str:
    return unicodedata.normalize("NFC", words.lower())


def _lower_and_spaced(words: Sequence[str]) -> str:
    """Return the words in lower case, with one space before, between and after them."""
    return f" {' '.join(words)} ".lower().replace("’", "'")
