"""The POS switch (Murzaku et al. 2022, 7.5): one model for nouns, another for all other heads."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

from fact_baselines.combiners import (
    Predictions,
    aligned,
    covers_sources,
    like,
    require_alike,
    require_two,
)
from fact_eval import FactError, Mention, Record

SPACY_MODEL = "en_core_web_sm"
_NOUNS = ("NOUN", "PROPN")


def check() -> None:
    """Say how to install spaCy or its tagger if either is missing. It imports neither."""
    if find_spec("spacy") is None:
        raise FactError(
            "pos-switch needs spaCy and its tagger. Run `pip install spacy`, then "
            f"`python -m spacy download {SPACY_MODEL}`."
        )
    if find_spec(SPACY_MODEL) is None:
        raise FactError(
            f"pos-switch needs spaCy's tagger. Run `python -m spacy download {SPACY_MODEL}`, or "
            f"install spacy-model-{SPACY_MODEL} from conda-forge."
        )


def combine_pos_switch(predictions: Predictions) -> list[Record]:
    """The first system's attitudes to nouns, and the second's to every other target."""
    require_two(predictions, "pos-switch", "the one for nouns and then the other")
    check()
    rows = aligned(predictions)
    for row in rows:
        _require_same_coverage(row)
    # Where the systems agree, the tags decide nothing.
    documents = _tagged(
        [first.text for first, second in rows if first.attitudes != second.attitudes]
    )
    return [
        like(first, first.attitudes)
        if first.attitudes == second.attitudes
        else _switched(first, second, next(documents))
        for first, second in rows
    ]


combine_pos_switch.check = check  # type: ignore[attr-defined]


def _require_same_coverage(row: Sequence[Record]) -> None:
    require_alike(row)
    first, second = row
    if first.projection != second.projection and any(map(covers_sources, row)):
        raise FactError(
            f"pos-switch cannot join {first.projection} and {second.projection} predictions. "
            "Train both systems on the same projection."
        )


@cache
def _pipeline() -> Any:
    import spacy

    return spacy.load(SPACY_MODEL, exclude=["ner", "lemmatizer"])


def _tagged(texts: Sequence[str]) -> Iterator[Any]:
    yield from _pipeline().pipe(texts)


def _switched(first: Record, second: Record, document: Any) -> Record:
    nouns = [a for a in first.attitudes if _is_noun(a.target, document)]
    others = [a for a in second.attitudes if not _is_noun(a.target, document)]
    return like(first, sorted(nouns + others, key=lambda attitude: attitude.target.start or 0))


def _is_noun(target: Mention, document: Any) -> bool:
    """By offset, as one spelling may be a noun and a verb. A phrase counts as its head word."""
    if target.start is None:
        return False
    span = document.char_span(target.start, target.end, alignment_mode="expand")
    return bool(span) and span.root.pos_ in _NOUNS
