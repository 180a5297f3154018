"""The part-of-speech switch (Murzaku et al. 2022, section 7.5).

It takes the attitudes to nouns from one system, and those to all other targets from another.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from fact_baselines.combiners import (
    SystemPredictions,
    by_sentence,
    check_comparable,
    combined_record,
    read_systems,
)
from fact_eval import Attitude, FactError, Mention, Record, coverage_of, displayed_records

SPACY_MODEL = "en_core_web_sm"
_NOUN_TAGS = ("NOUN", "PROPN")


def combine_pos_switch(predictions: SystemPredictions) -> list[Record]:
    """Return the first system's attitudes to nouns, and the second's to every other target."""
    systems = read_systems(predictions)
    if len(systems) != 2:
        raise FactError(
            f"The pos-switch combiner takes two systems, not {len(systems)}. "
            "Give the system for nouns and then the other system."
        )
    _check_tagger_is_installed()
    sentences = by_sentence(systems)
    for first, second in sentences:
        check_comparable([first, second])
        _check_same_coverage(first, second)
    # Tagging is slow, and it is needed only where the two systems differ.
    documents = _tag([one.text for one, other in sentences if one.attitudes != other.attitudes])
    combined = []
    for first, second in sentences:
        attitudes = first.attitudes
        if first.attitudes != second.attitudes:
            attitudes = _choose_attitudes(first, second, next(documents))
        combined.append(combined_record(first, attitudes, [first, second]))
    return displayed_records(combined)


def _check_tagger_is_installed() -> None:
    """Raise FactError if spaCy or its English model is missing. This imports neither."""
    if find_spec("spacy") is None:
        raise FactError(
            "The pos-switch combiner needs spaCy and its tagger. Run `pip install spacy`, and "
            f"then `python -m spacy download {SPACY_MODEL}`."
        )
    if find_spec(SPACY_MODEL) is None:
        raise FactError(
            "The pos-switch combiner needs spaCy's tagger. Run "
            f"`python -m spacy download {SPACY_MODEL}`, or install spacy-model-{SPACY_MODEL} "
            "from conda-forge."
        )


def _check_same_coverage(first: Record, second: Record) -> None:
    if coverage_of(first.projection) != coverage_of(second.projection):
        raise FactError(
            f"The pos-switch combiner cannot join {first.projection} and {second.projection} "
            "predictions. Train both systems on the same projection."
        )


def _tag(texts: Sequence[str]) -> Iterator[Any]:
    """Yield spaCy's document for each text. spaCy is loaded when the first one is asked for."""
    yield from _spacy_pipeline().pipe(texts)


@cache
def _spacy_pipeline() -> Any:
    import spacy

    return spacy.load(SPACY_MODEL, exclude=["ner", "lemmatizer"])


def _choose_attitudes(first: Record, second: Record, document: Any) -> tuple[Attitude, ...]:
    to_nouns = [each for each in first.attitudes if _is_noun(each.target, document)]
    to_others = [each for each in second.attitudes if not _is_noun(each.target, document)]
    return tuple(sorted(to_nouns + to_others, key=lambda attitude: attitude.target.start or 0))


def _is_noun(target: Mention, document: Any) -> bool:
    """Return whether the target, or the head word of a longer target, is a noun.

    The target is found by its offsets, because one spelling may be both a noun and a verb.
    """
    if target.start is None:
        return False
    span = document.char_span(target.start, target.end, alignment_mode="expand")
    return bool(span) and span.root.pos_ in _NOUN_TAGS
