"""Each gold attitude beside what a system made of it, and the kind of error that is."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval.formats.base import in_sentence_order
from fact_eval.inputs import Source
from fact_eval.labels import polarity_of
from fact_eval.options import Options
from fact_eval.records import AUTHOR, Attitude, Record
from fact_eval.scoring import pairs_of, signature
from fact_eval.scoring.items import label_of, mention_key
from fact_eval.scoring.pairs import Pair
from fact_eval.scoring.tally import Tally, tally_pairs

CORRECT = "correct"
KINDS = (
    "missed_target",
    "spurious_target",
    "wrong_source",
    "wrong_strength",
    "wrong_polarity",
    "malformed",
)
_POLARITY_LABELS = {"POS": "CT+", "UU": "UU", "NEG": "CT-"}


class Finding(NamedTuple):
    """A gold attitude, a predicted one, or the two together; or a fragment that is neither."""

    kind: str
    gold: Attitude | None = None
    predicted: Attitude | None = None
    fragment: str = ""


@dataclass(frozen=True)
class Review:
    """One run's findings in each gold sentence, in the gold file's order."""

    sentences: list[Record]
    findings: list[list[Finding]]
    signature: str


def reviews(gold: Source, systems: Sequence[Source | None], options: Options) -> list[Review]:
    """A review of each system, over what gold and all of them report."""
    pairs = [sorted(pairs_of(gold, s, options), key=lambda pair: pair.number) for s in systems]
    tallies = [tally_pairs(each, options) for each in pairs]
    scope = _Scope(tallies, options.match)
    return [
        Review([pair.gold for pair in each], list(map(scope.findings, each)), signature(tally))
        for each, tally in zip(pairs, tallies, strict=True)
    ]


def chain_name(attitude: Attitude) -> str:
    """Whose attitude it is: `AUTHOR`, or the sources from the outermost, as `Wu > she`."""
    return " > ".join(mention.text for mention in attitude.source) or AUTHOR


class _Scope:
    def __init__(self, tallies: Sequence[Tally], match: str) -> None:
        self.covers = set.intersection(*(tally.covers for tally in tallies))
        self.polarity_only = any(tally.polarity_only for tally in tallies)
        self.opinions = any("opinion" in tally.gold_projections for tally in tallies)
        self.key = mention_key(match)

    def findings(self, pair: Pair) -> list[Finding]:
        """Pair attitudes that agree in everything, then those that agree in less and less."""
        gold, predicted = self._judged(pair.gold.attitudes), self._judged(pair.normalized.attitudes)
        found: list[Finding] = []
        for stage in range(len(_STAGES)):
            if not gold or not predicted:
                break
            waiting = defaultdict(list)
            for attitude in reversed(predicted):
                waiting[self._key(attitude, stage)].append(attitude)
            unpaired = []
            for truth in gold:
                if candidates := waiting.get(self._key(truth, stage)):
                    guess = candidates.pop()
                    found.append(
                        Finding(_kind(truth, guess, "chain" in _STAGES[stage]), truth, guess)
                    )
                else:
                    unpaired.append(truth)
            gold, predicted = unpaired, [a for rest in waiting.values() for a in reversed(rest)]
        found += [Finding("missed_target", gold=attitude) for attitude in gold]
        found += [Finding("spurious_target", predicted=attitude) for attitude in predicted]
        return found + [Finding("malformed", fragment=each) for each in pair.normalized.malformed]

    def _key(self, attitude: Attitude, stage: int) -> Hashable:
        parts = _STAGES[stage]
        return (
            self.key(attitude.target),
            "chain" in parts and tuple(map(self.key, attitude.source)),
            "label" in parts and attitude.label,
            "place" in parts and attitude.target.start,
        )

    def _judged(self, attitudes: Sequence[Attitude]) -> list[Attitude]:
        return list(self._narrowed(in_sentence_order(attitudes)))

    def _narrowed(self, attitudes: Sequence[Attitude]) -> Iterator[Attitude]:
        for attitude in attitudes:
            if ("sources" if attitude.source or self.opinions else "author") not in self.covers:
                continue
            label = label_of(attitude) if "labels" in self.covers else None
            if label and self.polarity_only:
                label = _POLARITY_LABELS[polarity_of(label)]
            source = attitude.source if "chains" in self.covers else attitude.source[-1:]
            yield replace(attitude, source=source, label=label)


#: What two attitudes on one target must share. Of a repeated word, the same place comes first.
_STAGES = (
    ("chain", "label", "place"),
    ("chain", "label"),
    ("chain", "place"),
    ("chain",),
    ("label",),
    (),
)


def _kind(gold: Attitude, predicted: Attitude, same_chain: bool) -> str:
    if not same_chain:
        return "wrong_source"
    if gold.label == predicted.label:
        return CORRECT
    signs = {polarity_of(attitude.label or "UU") for attitude in (gold, predicted)}
    return "wrong_polarity" if signs == {"POS", "NEG"} else "wrong_strength"
