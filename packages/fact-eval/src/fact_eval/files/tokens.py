"""What jiant's and CoNLL's files share: the author's scores, on tokens between spaces."""

import re
from bisect import bisect_left
from itertools import pairwise

from fact_eval.formats.placing import place, span_of
from fact_eval.labels import label_of_score, score_of_label
from fact_eval.problems import FactError
from fact_eval.records import Attitude, Mention, Record
from fact_eval.words import Span

_TOKEN = re.compile(r"\S+")


def token_spans(text: str) -> list[Span]:
    """Where each token between spaces starts and ends."""
    return [match.span() for match in _TOKEN.finditer(text)]


def scored(target: Mention, score: float, predicted: bool) -> Attitude:
    """The author's attitude with this score. Gold gets its label too."""
    return Attitude((), target, None if predicted else label_of_score(score), score)


def score_of(attitude: Attitude) -> float | None:
    """An attitude's score, or else its label's."""
    if attitude.score is not None or attitude.label is None:
        return attitude.score
    return score_of_label(attitude.label)


def scored_tokens(record: Record) -> tuple[list[str], list[tuple[int, int, float]]]:
    """A record's tokens, and the author's scores on ranges of them.

    A token is cut where a target ends inside it, as `rose` does in `rose.`.
    """
    if record.projection in ("source-target", "opinion"):
        raise FactError(
            f"record {record.id}: the {record.projection} projection lacks the author's scores, "
            "which are all that jiant and CoNLL files hold; write records or CSV"
        )
    targets = [_target(a, record) for a in place(record.attitudes, record.text) if not a.source]
    cuts = sorted({0, len(record.text), *(edge for span, _ in targets for edge in span)})
    tokens = [t for start, end in pairwise(cuts) for t in _TOKEN.finditer(record.text, start, end)]
    starts = [token.start() for token in tokens]
    return [token[0] for token in tokens], [
        (bisect_left(starts, start), bisect_left(starts, end), score)
        for (start, end), score in targets
    ]


def _target(attitude: Attitude, record: Record) -> tuple[Span, float]:
    span, score = span_of(attitude.target), score_of(attitude)
    if span is None or score is None:
        fault = "is not in the text" if span is None else "has no label and no score"
        raise FactError(f"record {record.id}: {attitude.target.text!r} {fault}; mend or drop it")
    return span, score
