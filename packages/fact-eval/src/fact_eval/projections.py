"""Projections: which of a sentence's attitudes a corpus labels or a system reports.

`chains` has every attitude. The others keep only the author's, or only those of other sources.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval.labels import label_of, score_of
from fact_eval.mentions import token_spans
from fact_eval.problems import FactError, listing, unknown_name
from fact_eval.records import Attitude, Mention, Record


class Coverage(NamedTuple):
    """What the records of a projection report."""

    #: The author's own attitudes.
    author: bool
    #: The attitudes of other sources, with at least the innermost source.
    sources: bool
    #: Whole chains of sources, such as Wu > Ana.
    chains: bool
    #: A label for each attitude. An opinion has none.
    labels: bool


_COVERAGE = {
    "chains": Coverage(author=True, sources=True, chains=True, labels=True),
    "author": Coverage(author=True, sources=False, chains=False, labels=True),
    "source-target": Coverage(author=False, sources=True, chains=False, labels=True),
    "author-triplets": Coverage(author=True, sources=False, chains=False, labels=True),
    "opinion": Coverage(author=False, sources=True, chains=False, labels=False),
    "legacy-2017": Coverage(author=True, sources=False, chains=False, labels=True),
}
PROJECTIONS = tuple(_COVERAGE)
#: The projections whose attitudes have no source but the author.
AUTHOR_PROJECTIONS = tuple(name for name in PROJECTIONS if not _COVERAGE[name].sources)

#: What each projection can be narrowed to. `legacy-2017` files other sources' labels under the
#: author, so it can never become `author`.
_NARROWS_TO = {
    "chains": PROJECTIONS,
    "author": AUTHOR_PROJECTIONS,
    "source-target": ("source-target", "opinion"),
    "author-triplets": AUTHOR_PROJECTIONS,
    "opinion": ("opinion",),
    "legacy-2017": ("legacy-2017",),
}
# The 2017 code takes the first of PS-, PS+, PR-, PR+, CT- and CT+ that any source gave.
_LEGACY_SCORE_ORDER = (-1, 1, -2, 2, -3, 3)


def check_projection(name: str) -> None:
    """Raise FactError if `name` is not the name of a projection."""
    if name not in PROJECTIONS:
        raise unknown_name("projection", name, PROJECTIONS)


@cache
def coverage_of(*projections: str) -> Coverage:
    """Return what every one of the given projections reports."""
    for name in projections:
        check_projection(name)
    coverages = [_COVERAGE[name] for name in projections]
    return Coverage(
        author=all(coverage.author for coverage in coverages),
        sources=all(coverage.sources for coverage in coverages),
        chains=all(coverage.chains for coverage in coverages),
        labels=all(coverage.labels for coverage in coverages),
    )


def narrower_projections(projection: str) -> tuple[str, ...]:
    """Return the projections that can be made from `projection`, including itself."""
    check_projection(projection)
    return _NARROWS_TO[projection]


def narrow(record: Record, projection: str) -> Record:
    """Return `record` with only the attitudes that `projection` keeps.

    Raise FactError if the record's own projection lacks what the new one needs.
    """
    check_projection(projection)
    possible = narrower_projections(record.projection)
    if projection not in possible:
        raise FactError(
            f"Record {record.id} covers only the {record.projection} projection, so it cannot "
            f"give {projection}. Choose {listing(possible, 'or')}."
        )
    attitudes = tuple(_kept_attitudes(record.attitudes, projection))
    if projection == record.projection:
        return replace(record, attitudes=attitudes)
    # A generated string still lists the attitudes that were dropped.
    return replace(record, attitudes=attitudes, projection=projection, output=None, format=None)


def token_by_token(attitude: Attitude) -> Iterator[Attitude]:
    """Yield `attitude` once for each token of its target, as the unified CoNLL files have it."""
    target = attitude.target
    for start, end in token_spans(target.text):
        token = Mention(target.text[start:end])
        if target.start is not None:
            token = Mention(token.text, target.start + start, target.start + end)
        yield replace(attitude, target=token)


def _kept_attitudes(attitudes: Sequence[Attitude], projection: str) -> Sequence[Attitude]:
    if projection == "chains":
        return attitudes
    if projection == "legacy-2017":
        return _pool_all_sources(attitudes)
    if projection == "source-target":
        return [replace(each, source=each.source[-1:]) for each in attitudes if each.source]
    if projection == "opinion":
        # An opinion corpus may name the author as a holder, but a factuality label is no opinion.
        opinions = [each for each in attitudes if each.source or label_of(each) is None]
        return [Attitude(each.source[-1:], each.target) for each in opinions]
    return [each for each in attitudes if not each.source]


def _pool_all_sources(attitudes: Sequence[Attitude]) -> list[Attitude]:
    """Return one attitude for each target token, chosen among all sources as in 2017."""
    by_target: defaultdict[Mention, list[Attitude]] = defaultdict(list)
    for attitude in attitudes:
        by_target[attitude.target].append(attitude)
    pooled: list[Attitude] = []
    for candidates in by_target.values():
        chosen = min(candidates, key=_legacy_rank)
        pooled.extend(token_by_token(replace(chosen, source=())))
    return pooled


def _legacy_rank(attitude: Attitude) -> int:
    score = score_of(attitude)
    if score in _LEGACY_SCORE_ORDER:
        return _LEGACY_SCORE_ORDER.index(score)
    return len(_LEGACY_SCORE_ORDER)
