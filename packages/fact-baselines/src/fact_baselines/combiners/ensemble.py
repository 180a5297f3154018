"""The ensemble: a vote of any number of systems, weighted by their confidence.

There are separate votes on each target, on each of its sources, on a source's parent and on its
label. So two systems that name the same speaker under different outer sources still agree on the
speaker, and the winning sources always form whole chains.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from fact_baselines.attitudes import (
    SourceChain,
    attitude_with_label,
    attitude_with_score,
    best_tree,
)
from fact_baselines.combiners import (
    SystemPredictions,
    by_sentence,
    check_comparable,
    combined_record,
    read_systems,
)
from fact_eval import (
    Attitude,
    Coverage,
    FactError,
    Mention,
    Record,
    bare_mention,
    coverage_of,
    displayed_records,
    label_of,
    score_of,
    score_of_label,
)

#: Keeping an answer raises the expected F1 if its chance of being right is over half of that F1.
#: Good systems have an F1 of about 0.8.
THRESHOLD = 0.4
# This is added to each vote for a parent, so that a confidence of 0 still beats no vote at all.
_SMALLEST_WEIGHT = 1e-6

_Choice = TypeVar("_Choice", bound=Hashable)


class _SourceName(NamedTuple):
    """Identifies a source of one target across systems.

    It has no offsets, because systems may choose different occurrences of the same name.
    """

    text: str
    #: How many of the system's earlier sources for this target have the same text.
    repeat: int


_AUTHOR = _SourceName("", 0)


class _Vote(NamedTuple):
    """One system's vote for one source of a target."""

    chain: SourceChain
    #: The sources that it is inside, nearest first. It is empty if the system gives no chains.
    ancestors: tuple[_SourceName, ...]
    #: This is None if the system names the source only as an outer part of another's chain.
    attitude: Attitude | None
    weight: float


#: The votes of all systems for each source of one target.
_VotesBySource = defaultdict[_SourceName, list[_Vote]]


def combine_ensemble(predictions: SystemPredictions, threshold: float = THRESHOLD) -> list[Record]:
    """Return what most systems report, and what a minority reports with enough confidence.

    A minority's target or source is kept if its mean confidence over all systems is above
    `threshold`. An attitude with no confidence counts as certain. The result has the first
    system's projection, and each other system votes on the part of it that it covers. If any
    system gives graded scores, as regression does, the scores are averaged and labels follow them.
    """
    systems = read_systems(predictions)
    if len(systems) < 2:
        raise FactError(
            f"An ensemble takes two systems or more, not {len(systems)}. "
            "Give another run or file of predictions."
        )
    average_scores = any(
        _has_graded_score(attitude)
        for system in systems
        for record in system
        for attitude in record.attitudes
    )
    combined = []
    for records in by_sentence(systems):
        check_comparable(records)
        attitudes = _SentenceVote(records, threshold, average_scores).winning_attitudes()
        attitudes = _with_speakers_and_phrases(attitudes, records)
        combined.append(combined_record(records[0], attitudes, records))
    return displayed_records(combined)


def _with_speakers_and_phrases(
    attitudes: Sequence[Attitude], records: Sequence[Record]
) -> list[Attitude]:
    """Give each mention its speaker and phrase from the first system that has the mention."""
    targets: dict[Mention, Mention] = {}
    sources: dict[Mention, Mention] = {}
    for record in records:
        for attitude in record.attitudes:
            targets.setdefault(bare_mention(attitude.target), attitude.target)
            for source in attitude.source:
                sources.setdefault(bare_mention(source), source)
    return [
        replace(each, source=tuple(sources[s] for s in each.source), target=targets[each.target])
        for each in attitudes
    ]


def _has_graded_score(attitude: Attitude) -> bool:
    """Return whether the system predicted a score, rather than a label that has a score."""
    if attitude.score is None:
        return False
    if attitude.label and attitude.confidence is not None:
        # A generative model chooses a label, and adds the expected score over all five labels.
        return False
    label = attitude.raw_label or attitude.label
    return not label or attitude.score != score_of_label(label)


class _SentenceVote:
    """Counts the votes on one sentence. `records` has one record for each system."""

    def __init__(self, records: Sequence[Record], threshold: float, average_scores: bool) -> None:
        self.records = records
        self.threshold = threshold
        self.average_scores = average_scores
        self.coverages = [coverage_of(record.projection) for record in records]
        self.result_coverage = self.coverages[0]
        self.author_voters = sum(coverage.author for coverage in self.coverages)
        self.source_voters = sum(coverage.sources for coverage in self.coverages)

    def winning_attitudes(self) -> list[Attitude]:
        """Return the attitudes that win, in the order of their targets."""
        votes: defaultdict[Mention, _VotesBySource] = defaultdict(lambda: defaultdict(list))
        for record, coverage in zip(self.records, self.coverages, strict=True):
            for target, attitudes in _by_target(record).items():
                for name, vote in _votes_of_one_system(attitudes, coverage).items():
                    votes[target][name].append(vote)
        winners = []
        for target in sorted(votes, key=lambda target: (target.start or 0, target.end or 0)):
            winners += self._attitudes_to(target, votes[target])
        return winners

    def _attitudes_to(self, target: Mention, votes: _VotesBySource) -> list[Attitude]:
        attitudes = []
        if self.result_coverage.author:
            # The author has an attitude to every target, so this is the vote on the target too.
            if not self._wins(votes[_AUTHOR], self.author_voters):
                return []
            attitudes.append(self._attitude((), target, votes[_AUTHOR], self.author_voters))
        if self.result_coverage.sources:
            for chain, name in self._winning_chains(votes).items():
                attitudes.append(self._attitude(chain, target, votes[name], self.source_voters))
        return [attitude for attitude in attitudes if attitude is not None]

    def _winning_chains(self, votes: _VotesBySource) -> dict[SourceChain, _SourceName]:
        """Return the chain of each source that wins. Of two with one chain, the first is kept."""
        names = [name for name in votes if name != _AUTHOR]
        winners = [name for name in names if self._wins(votes[name], self.source_voters)]
        chains: dict[SourceChain, _SourceName] = {}
        for name, chain in _vote_on_parents(winners, votes).items():
            chains.setdefault(chain if self.result_coverage.chains else chain[-1:], name)
        return chains

    def _wins(self, votes: Sequence[_Vote], voters: int) -> bool:
        if len(votes) > voters / 2:
            return True
        return sum(vote.weight for vote in votes) / voters > self.threshold

    def _attitude(
        self, chain: SourceChain, target: Mention, votes: Sequence[_Vote], voters: int
    ) -> Attitude | None:
        """Return the attitude that wins for one source, or None if no system gives it one."""
        given = [(vote.attitude, vote.weight) for vote in votes if vote.attitude is not None]
        if not given:
            return None
        if self.average_scores:
            scores = [score_of(attitude) for attitude, _ in given]
            known_scores = [score for score in scores if score is not None]
            if known_scores:
                return attitude_with_score(chain, target, fmean(known_scores))
        label, weight = _heaviest((label_of(attitude), weight) for attitude, weight in given)
        return attitude_with_label(chain, target, label, weight / voters)


def _by_target(record: Record) -> dict[Mention, list[Attitude]]:
    grouped: defaultdict[Mention, list[Attitude]] = defaultdict(list)
    for attitude in record.attitudes:
        grouped[bare_mention(attitude.target)].append(attitude)
    return grouped


def _votes_of_one_system(
    attitudes: Sequence[Attitude], coverage: Coverage
) -> dict[_SourceName, _Vote]:
    """Return one system's vote for each source of one target."""
    by_chain: dict[SourceChain, Attitude] = {}
    for attitude in attitudes:
        by_chain.setdefault(tuple(map(bare_mention, attitude.source)), attitude)

    names: dict[SourceChain, _SourceName] = {(): _AUTHOR}
    repeats: Counter[str] = Counter()
    votes = {}
    for chain, weight in _chain_weights(by_chain, coverage).items():
        if chain:
            text = chain[-1].text
            names[chain] = _SourceName(text, repeats[text])
            repeats[text] += 1
        ancestors: list[_SourceName] = []
        if coverage.chains:
            ancestors = [names[chain[:length]] for length in reversed(range(len(chain)))]
        votes[names[chain]] = _Vote(chain, tuple(ancestors), by_chain.get(chain), weight)
    return votes


def _chain_weights(
    by_chain: dict[SourceChain, Attitude], coverage: Coverage
) -> dict[SourceChain, float]:
    """Return the weight of each chain and of each of its outer parts, outer parts first.

    An outer part that has no attitude of its own gets the weight of the chain that it is in.
    """
    shortest = 0 if coverage.author else 1
    weights: dict[SourceChain, float] = {}
    for chain, attitude in by_chain.items():
        for length in range(shortest, len(chain) + 1):
            part = chain[:length]
            confidence = by_chain.get(part, attitude).confidence
            weights.setdefault(part, 1.0 if confidence is None else confidence)
    return weights


def _vote_on_parents(
    winners: Sequence[_SourceName], votes: _VotesBySource
) -> dict[_SourceName, SourceChain]:
    """Return the chain of each of the sources `winners`.

    Each system votes for the parent that it gave the source. If that parent is not among the
    winners, the vote goes to the nearest source further out that is, or else to the author.
    """
    names = [_AUTHOR, *winners]
    support = [[0.0] * len(names) for _ in names]
    for child, name in enumerate(winners, start=1):
        for vote in votes[name]:
            remaining = [ancestor for ancestor in vote.ancestors if ancestor in names]
            if remaining:
                support[child][names.index(remaining[0])] += vote.weight + _SMALLEST_WEIGHT
    chains: dict[_SourceName, SourceChain] = {_AUTHOR: ()}
    for child, parent in best_tree(support):
        mention, _ = _heaviest((vote.chain[-1], vote.weight) for vote in votes[names[child]])
        chains[names[child]] = (*chains[names[parent]], mention)
    del chains[_AUTHOR]
    return chains


def _heaviest(votes: Iterable[tuple[_Choice, float]]) -> tuple[_Choice, float]:
    """Return the choice with the most weight, and that weight. A tie goes to the earlier one."""
    totals: defaultdict[_Choice, float] = defaultdict(float)
    for choice, weight in votes:
        totals[choice] += weight
    winner = max(totals, key=lambda choice: totals[choice])
    return winner, totals[winner]
