"""Applying a projection to a corpus's records, with or without the 2023 paper's filtering.

`fact_eval.projections` says which attitudes each projection keeps. This module adds what belongs
to corpora: a label and a score on every attitude, and the sentences that the papers' code drops.
"""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fact_eval import (
    LABELS,
    UNPLACED_SOURCES,
    Attitude,
    Record,
    check_projection,
    label_of,
    narrow,
    score_of,
    unknown_name,
)
from factbank_db.corpus import Corpus, Entry

PROTOCOLS = ("default", "paper")

_LABELS_DROPPED_BY_PAPER = {"CTU", "PRU", "PSU", "NA", "OTHER", ""}
#: The 2017 code keeps only the sentences that have at least this many tokens.
_FEWEST_TOKENS = 4


def project(record: Record, projection: str, protocol: str = "default") -> Record:
    """Return `record` in `projection`, with one of the five labels and a score on each attitude.

    A record that covers less than `chains` and is asked for it keeps all that it has, and says
    what that is. Raise FactError for any other projection that the record cannot give. The
    protocol `paper` drops and merges attitudes as the 2023 paper's code appears to.
    """
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    if projection == "chains":
        projection = "author" if record.projection == "author-triplets" else record.projection
    attitudes = tuple(map(with_label_and_score, record.attitudes))
    projected = narrow(replace(record, attitudes=attitudes), projection)
    if protocol == "paper":
        return replace(projected, attitudes=_filtered_as_in_paper(projected.attitudes))
    return projected


def project_corpus(
    corpus: Corpus, projection: str | None = None, protocol: str = "default"
) -> list[Entry]:
    """Return the corpus's sentences in `projection`, or else in its natural one.

    `legacy-2017` and the protocol `paper` leave out the sentences that the papers' code does.
    """
    projection = projection or corpus.projection
    check_projection(projection)
    entries = corpus.entries
    if projection == "legacy-2017":
        entries = legacy_sentences(entries)
    entries = [Entry(project(entry.record, projection, protocol), entry.split) for entry in entries]
    if protocol == "paper":
        return [entry for entry in entries if entry.record.attitudes]
    return entries


def legacy_sentences(entries: Sequence[Entry]) -> list[Entry]:
    """Return the entries that the 2017 code keeps. It loses FactBank's shortest and its last."""
    last = max((entry.release.token_order for entry in entries if entry.release), default=None)
    return [
        entry
        for entry in entries
        if entry.release is None
        or (entry.release.token_count >= _FEWEST_TOKENS and entry.release.token_order != last)
    ]


def with_label_and_score(attitude: Attitude) -> Attitude:
    """Return `attitude` with one of the five labels, a score, and the corpus's own as raw label."""
    if attitude.score is not None and attitude.label in LABELS:
        return attitude
    score = score_of(attitude)
    if score is None:
        return attitude  # It is an opinion.
    raw_label = attitude.label if attitude.raw_label is None else attitude.raw_label
    label = label_of(attitude)
    return Attitude(attitude.source, attitude.target, label, score, raw_label, attitude.confidence)


def _filtered_as_in_paper(attitudes: Iterable[Attitude]) -> tuple[Attitude, ...]:
    """Drop the attitudes that the paper drops, and merge those with equal words and label."""
    kept: dict[tuple[str | None, ...], Attitude] = {}
    for attitude in attitudes:
        if not _is_dropped_by_paper(attitude):
            words = [mention.text for mention in (*attitude.source, attitude.target)]
            kept.setdefault((*words, attitude.label), attitude)
    return tuple(kept.values())


def _is_dropped_by_paper(attitude: Attitude) -> bool:
    """Return whether the attitude has an underspecified label, or is GEN's or DUMMY's."""
    if attitude.raw_label is not None and attitude.raw_label.upper() in _LABELS_DROPPED_BY_PAPER:
        return True
    innermost = attitude.source[-1:]
    return any(source.start is None and source.text in UNPLACED_SOURCES for source in innermost)
