"""A vote of any number of systems, weighted by confidence, that keeps chains whole.

Targets, sources, parents and labels are voted on apart. So two systems that name the same speaker
under different outer sources still agree on the speaker.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from fact_baselines.attitudes import best_tree, label_of, labelled, score_of, scored
from fact_baselines.combiners import (
    Predictions,
    aligned,
    covers_author,
    covers_sources,
    like,
    require_alike,
)
from fact_eval import Attitude, FactError, Mention, Record, score_of_label

#: An answer raises expected F1 when its chance of being right is over half the F1, about 0.8.
THRESHOLD = 0.4
# A confidence that was rounded to 0 still outweighs no vote at all.
_LEAST_WEIGHT = 1e-6

#: A source of one target: its words, and how many sources before it have the same words.
#: Systems may choose different occurrences of a word, and still mean the same source.
_Name = tuple[str, int]
_AUTHOR: _Name = ("", 0)
_Choice = TypeVar("_Choice", bound=Hashable)


@dataclass(frozen=True)
class _Vote:
    """One system's word for one source of a target. A level with no label has no attitude."""

    chain: tuple[Mention, ...]
    #: The sources above it, nearest first, if the system gives whole chains.
    ancestors: tuple[_Name, ...]
    attitude: Attitude | None
    weight: float


_Ballot = dict[_Name, list[_Vote]]


def combine_ensemble(predictions: Predictions, threshold: float = THRESHOLD) -> list[Record]:
    """What most systems report, and what a minority reports with enough confidence.

    A minority's target or source is kept if its mean confidence over all voters exceeds
    `threshold`; an attitude with no confidence counts as certain. The result covers what the first
    system covers, and the others vote on the part of that which they cover. If any system gives
    graded scores, as regression does, scores are averaged in place of a vote on labels.
    """
    if len(predictions) < 2:
        raise FactError(f"an ensemble needs two systems or more; it was given {len(predictions)}.")
    graded = any(_is_graded(a) for system in predictions for r in system for a in r.attitudes)
    return [_Election(row, threshold, graded).result() for row in aligned(predictions)]


def _is_graded(attitude: Attitude) -> bool:
    if attitude.label and attitude.confidence is not None:
        return False  # a label was chosen, and the score is only the mean over its rivals
    label = attitude.raw_label or attitude.label
    return attitude.score is not None and (not label or attitude.score != score_of_label(label))


class _Election:
    """The vote on one sentence."""

    def __init__(self, row: Sequence[Record], threshold: float, graded: bool) -> None:
        require_alike(row)
        self.first = row[0]
        self.row = row
        self.threshold = threshold
        self.graded = graded
        self.author_voters = sum(map(covers_author, row))
        self.source_voters = sum(map(covers_sources, row))

    def result(self) -> Record:
        ballots: defaultdict[Mention, _Ballot] = defaultdict(lambda: defaultdict(list))
        for record in self.row:
            for target, attitudes in _by_target(record).items():
                for name, vote in _votes(attitudes, record).items():
                    ballots[target][name].append(vote)
        targets = sorted(ballots, key=lambda target: (target.start or 0, target.end or 0))
        return like(self.first, [a for t in targets for a in self._attitudes(t, ballots[t])])

    def _attitudes(self, target: Mention, ballot: _Ballot) -> Iterable[Attitude]:
        if covers_author(self.first):
            if not self._carried(ballot[_AUTHOR], self.author_voters):
                return
            yield from self._decided((), target, ballot[_AUTHOR], self.author_voters)
        if covers_sources(self.first):
            names = [
                n for n in ballot if n != _AUTHOR and self._carried(ballot[n], self.source_voters)
            ]
            shown: dict[tuple[Mention, ...], _Name] = {}  # namesakes may come to share a chain
            for name, chain in _chains(names, ballot).items():
                shown.setdefault(chain if covers_author(self.first) else chain[-1:], name)
            for chain, name in shown.items():
                yield from self._decided(chain, target, ballot[name], self.source_voters)

    def _carried(self, votes: Sequence[_Vote], voters: int) -> bool:
        return 2 * len(votes) > voters or sum(v.weight for v in votes) / voters > self.threshold

    def _decided(
        self, chain: tuple[Mention, ...], target: Mention, votes: Sequence[_Vote], voters: int
    ) -> list[Attitude]:
        """The attitude that the votes give: none for a level that no system labels."""
        given = [(vote.attitude, vote.weight) for vote in votes if vote.attitude is not None]
        scores = [score for a, _ in given if (score := score_of(a)) is not None]
        if self.graded and scores:
            return [scored(target, fmean(scores), chain)]
        if not given:
            return []
        label, weight = _winner((label_of(attitude), weight) for attitude, weight in given)
        return [labelled(chain, target, label, weight / voters)]


def _by_target(record: Record) -> dict[Mention, list[Attitude]]:
    grouped: defaultdict[Mention, list[Attitude]] = defaultdict(list)
    for attitude in record.attitudes:
        grouped[_bare(attitude.target)].append(attitude)
    return grouped


def _votes(attitudes: Sequence[Attitude], record: Record) -> dict[_Name, _Vote]:
    """One system's vote for each source of one target."""
    by_chain = {tuple(map(_bare, a.source)): a for a in reversed(attitudes)}
    chains = [tuple(map(_bare, a.source)) for a in attitudes]
    weights: dict[tuple[Mention, ...], float] = {}
    for chain in chains:  # a level without a label is as sure as a source inside it
        for depth in range(0 if covers_author(record) else 1, len(chain) + 1):
            confidence = by_chain.get(chain[:depth], by_chain[chain]).confidence
            weights.setdefault(chain[:depth], 1.0 if confidence is None else confidence)
    names: dict[tuple[Mention, ...], _Name] = {(): _AUTHOR}
    seen, votes = Counter[str](), {}
    for chain, weight in weights.items():
        if chain:
            names[chain] = (chain[-1].text, seen[chain[-1].text])
            seen[chain[-1].text] += 1
        above = [names[chain[:depth]] for depth in reversed(range(len(chain)))]
        ancestors = tuple(above) if covers_author(record) else ()
        votes[names[chain]] = _Vote(chain, ancestors, by_chain.get(chain), weight)
    return votes


def _chains(sources: Sequence[_Name], ballot: _Ballot) -> dict[_Name, tuple[Mention, ...]]:
    """Each source's chain. A system whose parent lost votes for the nearest ancestor that won."""
    names = [_AUTHOR, *sources]
    support = [[0.0] * len(names) for _ in names]
    for child, name in enumerate(sources, start=1):
        for vote in ballot[name]:
            if parent := next((above for above in vote.ancestors if above in names), None):
                support[child][names.index(parent)] += vote.weight + _LEAST_WEIGHT
    chains: dict[int, tuple[Mention, ...]] = {0: ()}
    for child, parent_slot in best_tree(support):
        mention, _ = _winner((vote.chain[-1], vote.weight) for vote in ballot[names[child]])
        chains[child] = (*chains[parent_slot], mention)
    return {names[slot]: chain for slot, chain in chains.items() if slot}


def _winner(votes: Iterable[tuple[_Choice, float]]) -> tuple[_Choice, float]:
    """The choice with the most weight, and that weight. A tie goes to the earlier system."""
    totals: defaultdict[_Choice, float] = defaultdict(float)
    for choice, weight in votes:
        totals[choice] += weight
    return max(totals.items(), key=lambda total: total[1])


def _bare(mention: Mention) -> Mention:
    return Mention(mention.text, mention.start, mention.end)
