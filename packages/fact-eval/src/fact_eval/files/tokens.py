"""What jiant's and CoNLL's files share: the author's scores, on tokens between spaces."""

from bisect import bisect_left
from itertools import pairwise
from typing import NamedTuple

from fact_eval.files.values import read_label, read_score
from fact_eval.labels import label_of_score, score_of, score_of_label
from fact_eval.mentions import Span, place, span_of, token_spans
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of
from fact_eval.records import Attitude, Mention, Record


class ScoredTokens(NamedTuple):
    """The author's score for the tokens from `first` up to `end`, which is exclusive."""

    first: int
    end: int
    score: float


def read_judgement(target: Mention, value: object, predicted: bool) -> Attitude:
    """Return the author's attitude with this score or label. A gold score gets its label too."""
    if isinstance(value, str) and value.strip()[:1].isalpha() and value.lower() != "nan":
        return Attitude((), target, read_label(value), score_of_label(value))
    score = read_score(value, predicted)
    return Attitude((), target, None if predicted else label_of_score(score), score)


def tokens_and_scores(record: Record) -> tuple[list[str], list[ScoredTokens]]:
    """Return a record's tokens, and the author's scores on them.

    A token is cut where a target ends inside it, as `rose` does in `rose.`.
    """
    if not coverage_of(record.projection).author:
        raise FactError(
            f"Record {record.id}: The {record.projection} projection lacks the author's scores, "
            "which are all that jiant and CoNLL files hold. Write records or CSV."
        )
    targets = [
        _span_and_score(attitude, record)
        for attitude in place(record.attitudes, record.text)
        if not attitude.source
    ]
    cuts = {0, len(record.text)}
    for span, _ in targets:
        cuts.update(span)
    tokens, starts = [], []
    for left, right in pairwise(sorted(cuts)):
        piece = record.text[left:right]
        for start, end in token_spans(piece):
            tokens.append(piece[start:end])
            starts.append(left + start)
    scores = [
        ScoredTokens(bisect_left(starts, start), bisect_left(starts, end), score)
        for (start, end), score in targets
    ]
    return tokens, scores


def _span_and_score(attitude: Attitude, record: Record) -> tuple[Span, float]:
    span, score = span_of(attitude.target), score_of(attitude)
    if span is None or score is None:
        fault = "is not in the text" if span is None else "has no label and no score"
        raise FactError(
            f"Record {record.id}: The target {shown(attitude.target.text)} {fault}. "
            "Mend or drop it."
        )
    return span, score
