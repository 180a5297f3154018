"""Corrects a teacher's sources with the attributions that people marked in PolNeAR.

PolNeAR marks more than the labelling guideline does: `endorsed` and `declined` are cues there. So
only a cue for which the teacher itself usually gives a source is trusted to correct it. PolNeAR has
no factuality labels, so an attitude whose label a correction puts in doubt is left without one.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from polnear import Attribution, MarkedArticle, Stretch, head_of_source, lies_in

from fact_eval import Attitude, Mention, Record, bare_mention, mention_at

_LEAST_SHARE_FOUND = 0.5
_LEAST_USES_OF_A_CUE = 3
#: A source that people did not mark is removed unless the teacher is at least this sure of it.
_CONFIDENCE_TO_KEEP = 0.6
#: In a longer source, the last word is too often not the head.
_MOST_WORDS_UP_TO_THE_HEAD = 4


@dataclass(frozen=True)
class TaughtSentence:
    """The teacher's prediction, with the attributions that touch it, in the sentence's offsets."""

    record: Record
    attributions: list[Attribution]


def with_attributions(record: Record, article: MarkedArticle) -> TaughtSentence:
    """Return a predicted sentence of `article` together with what people marked in it."""
    first, last = record.extra["document_start"], record.extra["document_end"]

    def within(stretches: Sequence[Stretch]) -> list[Stretch]:
        touching = [(start, end) for start, end in stretches if start < last and first < end]
        return [(max(start, first) - first, min(end, last) - first) for start, end in touching]

    attributions = [
        Attribution(within(marked.source), within(marked.cue), within(marked.content))
        for marked in article.attributions
    ]
    attitudes = tuple(
        replace(a, source=tuple(map(bare_mention, a.source)), target=bare_mention(a.target))
        for a in record.attitudes
    )
    touching = [each for each in attributions if each.source or each.content]
    return TaughtSentence(replace(record, attitudes=attitudes), touching)


def correct_sources(sentences: Sequence[TaughtSentence]) -> Iterator[Record]:
    """Yield each sentence's record with its sources corrected."""
    trusted_cues = _trusted_cues(sentences)
    for sentence in sentences:
        record = _without_unmarked_sources(sentence)
        for marked in sentence.attributions:
            if _cue_of(record, marked) in trusted_cues:
                record = _with_marked_source(record, marked)
        yield record


def _trusted_cues(sentences: Sequence[TaughtSentence]) -> set[str]:
    uses: Counter[str] = Counter()
    found: Counter[str] = Counter()
    for sentence in sentences:
        for marked in sentence.attributions:
            inside = [a for a in sentence.record.attitudes if _is_in(a.target, marked.content)]
            if marked.source and marked.cue and inside:
                cue = _cue_of(sentence.record, marked)
                uses[cue] += 1
                found[cue] += _names_source(inside, marked)
    return {
        cue
        for cue, count in uses.items()
        if count >= _LEAST_USES_OF_A_CUE and found[cue] >= _LEAST_SHARE_FOUND * count
    }


def _without_unmarked_sources(sentence: TaughtSentence) -> Record:
    """Remove each outermost source that people did not mark and that the teacher is unsure of."""
    record = sentence.record
    marked = [part for each in sentence.attributions for part in (*each.source, *each.content)]
    confidence: dict[Mention, float] = defaultdict(float)
    for attitude in record.attitudes:
        if len(attitude.source) == 1 and attitude.source[0].start is not None:
            [source] = attitude.source
            confidence[source] = max(confidence[source], attitude.confidence or 0.0)
    unsure = {source for source, best in confidence.items() if best < _CONFIDENCE_TO_KEEP}
    wrong = {source for source in unsure if not _is_in(source, marked)}
    removed = [a for a in record.attitudes if a.source and a.source[0] in wrong]
    doubted_targets = {attitude.target for attitude in removed}
    attitudes = []
    for attitude in record.attitudes:
        if attitude in removed:
            continue
        is_doubted = attitude.target in doubted_targets
        attitudes.append(Attitude(attitude.source, attitude.target) if is_doubted else attitude)
    return replace(record, attitudes=tuple(attitudes))


def _with_marked_source(record: Record, marked: Attribution) -> Record:
    """Give the marked source to each target in its content that lacks it."""
    source = _marked_source(record, marked)
    if source is None:
        return record
    attitudes_of_target = defaultdict(list)
    for attitude in record.attitudes:
        attitudes_of_target[attitude.target].append(attitude)
    attitudes: list[Attitude] = []
    for target, own in attitudes_of_target.items():
        if _is_in(target, marked.content) and not _names_source(own, marked):
            attitudes += _under_source(own, source, marked)
        else:
            attitudes += own
    return replace(record, attitudes=tuple(attitudes))


def _marked_source(record: Record, marked: Attribution) -> Mention | None:
    """Return the teacher's mention of the marked source, or else its head if that is plain."""
    for attitude in record.attitudes:
        for source in attitude.source:
            if _is_in(source, marked.source):
                return source
    head = head_of_source(record.text, marked.source[0]) if marked.source else None
    if head is None:
        return None
    words = record.text[marked.source[0][0] : head[1]].split()
    is_whole_word = words[-1] == record.text[head[0] : head[1]]
    if is_whole_word and len(words) <= _MOST_WORDS_UP_TO_THE_HEAD:
        return mention_at(record.text, *head)
    return None


def _under_source(own: Sequence[Attitude], source: Mention, marked: Attribution) -> list[Attitude]:
    """Return one target's attitudes with `source` outermost, in place of any wrong speaker."""
    target = own[0].target
    by_chain = {(): Attitude((), target), (source,): Attitude((source,), target)}
    for attitude in own:
        inner = tuple(each for each in attitude.source if _is_in(each, marked.content))
        if attitude.source:
            chain = (source, *inner)
            by_chain[chain] = replace(attitude, source=chain)
        elif attitude.label == "UU":
            by_chain[()] = attitude
    return list(by_chain.values())


def _cue_of(record: Record, marked: Attribution) -> str:
    return " ".join(record.text[start:end] for start, end in marked.cue).lower().strip()


def _names_source(attitudes: Sequence[Attitude], marked: Attribution) -> bool:
    return any(_is_in(source, marked.source) for a in attitudes for source in a.source)


def _is_in(mention: Mention, stretches: Sequence[Stretch]) -> bool:
    if mention.start is None or mention.end is None:
        return False
    return lies_in((mention.start, mention.end), stretches)
