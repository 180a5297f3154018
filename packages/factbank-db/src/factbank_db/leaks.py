"""Sentences that stand in two splits or corpora, however each is tokenized."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from fact_eval import Record

_TREEBANK_BRACKET = re.compile(r"-[lr][rsc]b-")
_NOT_LETTER_OR_DIGIT = re.compile(r"[\W_]+")

Part = tuple[str, str]  # a corpus and one of its splits


def leak_key(text: str) -> str:
    """The lower-cased letters and digits of `text`: the same under any tokenization."""
    lowered = unicodedata.normalize("NFKC", text).lower()
    return _NOT_LETTER_OR_DIGIT.sub("", _TREEBANK_BRACKET.sub("", lowered))


@dataclass(frozen=True)
class SharedSentence:
    """A sentence, with the ids that it has in each of two parts."""

    text: str
    first_ids: list[str]
    second_ids: list[str]


@dataclass(frozen=True)
class Leak:
    """The different sentences that two parts share."""

    first: Part
    second: Part
    sentences: list[SharedSentence]


def find_leaks(corpora: Mapping[str, Mapping[str, Sequence[Record]]]) -> list[Leak]:
    """Every pair of splits, within a corpus or across two, that shares a sentence."""
    places: defaultdict[str, dict[Part, list[str]]] = defaultdict(dict)
    texts: dict[str, str] = {}
    for corpus, splits in corpora.items():
        for split, records in splits.items():
            for record in records:
                if key := leak_key(record.text):
                    places[key].setdefault((corpus, split), []).append(record.id)
                    texts.setdefault(key, record.text)
    shared = defaultdict(list)
    for key, ids in places.items():
        for first, second in combinations(ids, 2):
            shared[first, second].append(SharedSentence(texts[key], ids[first], ids[second]))
    return [Leak(first, second, found) for (first, second), found in sorted(shared.items())]
