"""Projections: pure functions that keep the part of a record that one task is about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from fact_eval import (
    AUTHOR_PROJECTIONS,
    LABELS,
    PROJECTIONS,
    UNPLACED_SOURCES,
    Attitude,
    FactError,
    Mention,
    Record,
    five_label,
    label_of_score,
    score_of_label,
    token_spans,
    unknown_name,
)
from factbank_db.corpus import Corpus, Entry

PROTOCOLS = ("default", "paper")

_CAN_GIVE = {
    "chains": PROJECTIONS,
    "author": AUTHOR_PROJECTIONS,
    "author-triplets": AUTHOR_PROJECTIONS,
    "source-target": ("source-target", "opinion"),
    "opinion": ("opinion",),
    "legacy-2017": ("legacy-2017",),
}
_DROPPED_BY_PAPER = {"CTU", "PRU", "PSU", "NA", "OTHER", ""}
# The 2017 code takes the first of PS-, PS+, PR-, PR+, CT- and CT+ that any source gave.
_LEGACY_RANK: dict[float | None, int] = {-1: 0, 1: 1, -2: 2, 2: 3, -3: 4, 3: 5}
_LEGACY_MOST_TOKENS_DROPPED = 3


def project(record: Record, projection: str, protocol: str = "default") -> Record:
    """`record` in `projection`, each attitude with one of the five labels and a score.

    Asked for `chains`, a record that covers less gives all that it has and says what that is.
    Any other projection that it cannot give is an error. Protocol `paper` applies the 2023
    paper's filtering within the sentence; `project_corpus` also drops the sentences left empty.
    """
    _check_names(projection, protocol)
    if projection == "chains":
        projection = "author" if record.projection == "author-triplets" else record.projection
    if projection not in _CAN_GIVE[record.projection]:
        raise FactError(
            f"record {record.id} covers only the {record.projection} projection, so it cannot "
            f"give {projection}; choose from: {', '.join(_CAN_GIVE[record.projection])}"
        )
    attitudes = _select([with_label_and_score(a) for a in record.attitudes], projection)
    if protocol == "paper":
        attitudes = _paper_filter(attitudes)
    return replace(record, attitudes=tuple(attitudes), projection=projection)


def project_corpus(
    corpus: Corpus, projection: str | None = None, protocol: str = "default"
) -> list[Entry]:
    """Each sentence in `projection` (by default the natural one), less those that it drops."""
    projection = projection or corpus.projection
    _check_names(projection, protocol)
    entries = legacy_sentences(corpus.entries) if projection == "legacy-2017" else corpus.entries
    projected = (Entry(project(e.record, projection, protocol), e.split) for e in entries)
    return [entry for entry in projected if entry.record.attitudes or protocol != "paper"]


def legacy_sentences(entries: Sequence[Entry]) -> list[Entry]:
    """Those that the 2017 code kept: it lost FactBank's shortest sentences and its last one."""
    last = max((entry.release.token_order for entry in entries if entry.release), default=None)
    return [
        entry
        for entry in entries
        if entry.release is None
        or (
            entry.release.token_count > _LEGACY_MOST_TOKENS_DROPPED
            and entry.release.token_order != last
        )
    ]


def with_label_and_score(attitude: Attitude) -> Attitude:
    """`attitude` with one of the five as `label`, the corpus's own as `raw_label`, and a score."""
    label, raw_label, score = attitude.label, attitude.raw_label, attitude.score
    if score is not None and label in LABELS:
        return attitude
    if raw_label is None:
        raw_label = label
    if score is None and raw_label is not None:
        score = score_of_label(raw_label)
    if score is None and label is not None:
        score = score_of_label(label)
    if score is None:
        return attitude  # an opinion
    five = (five_label(label) if label else None) or label_of_score(score)
    return Attitude(attitude.source, attitude.target, five, score, raw_label, attitude.confidence)


def token_by_token(attitude: Attitude) -> Iterator[Attitude]:
    """`attitude` once for each token of its target, as the unified CoNLL files have it."""
    words, origin = attitude.target.text, attitude.target.start
    for start, end in token_spans(words):
        offsets = (None, None) if origin is None else (origin + start, origin + end)
        yield replace(attitude, target=Mention(words[start:end], *offsets))


def _check_names(projection: str, protocol: str) -> None:
    if projection not in PROJECTIONS:
        raise unknown_name("projection", projection, PROJECTIONS)
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)


def _select(attitudes: list[Attitude], projection: str) -> Iterable[Attitude]:
    if projection == "chains":
        return attitudes
    if projection == "legacy-2017":
        return _pool_all_sources(attitudes)
    if projection == "source-target":
        return [replace(a, source=a.source[-1:]) for a in attitudes if a.source]
    if projection == "opinion":
        # An opinion corpus may name the author as a holder; a factuality label is no opinion.
        held = [a for a in attitudes if a.source or a.label is None]
        return [Attitude(a.source[-1:], a.target) for a in held]
    return [attitude for attitude in attitudes if not attitude.source]


def _pool_all_sources(attitudes: list[Attitude]) -> Iterator[Attitude]:
    pools: defaultdict[Mention, list[Attitude]] = defaultdict(list)
    for attitude in attitudes:
        pools[attitude.target].append(attitude)
    for pool in pools.values():
        winner = min(pool, key=lambda a: _LEGACY_RANK.get(a.score, len(_LEGACY_RANK)))
        yield from token_by_token(replace(winner, source=()))


def _paper_filter(attitudes: Iterable[Attitude]) -> Iterable[Attitude]:
    kept: dict[tuple[str | None, ...], Attitude] = {}
    for attitude in attitudes:
        if attitude.raw_label is not None and attitude.raw_label.upper() in _DROPPED_BY_PAPER:
            continue
        if any(m.start is None and m.text in UNPLACED_SOURCES for m in attitude.source[-1:]):
            continue
        words = (mention.text for mention in (*attitude.source, attitude.target))
        kept.setdefault((*words, attitude.label), attitude)
    return kept.values()
