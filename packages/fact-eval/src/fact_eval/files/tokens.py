"""The author's scores on tokens, which are what CoNLL and jiant files both hold."""

from bisect import bisect_left
from itertools import pairwise

from fact_eval.files.values import read_label, read_score
from fact_eval.labels import label_of_score, score_of, score_of_label
from fact_eval.mentions import place, span_of, token_spans
from fact_eval.problems import FactError, shown
from fact_eval.projections import coverage_of
from fact_eval.records import Attitude, Mention, Record


def read_judgement(target: Mention, value: object, predicted: bool) -> Attitude:
    """Return the author's attitude with this score or label. A gold score gets its label too."""
    if isinstance(value, str) and value.strip()[:1].isalpha() and value.lower() != "nan":
        return Attitude((), target, read_label(value), score_of_label(value))
    score = read_score(value, predicted)
    return Attitude((), target, None if predicted else label_of_score(score), score)


def tokens_and_scores(record: Record) -> tuple[list[str], list[tuple[int, int, float]]]:
    """Return a record's tokens, and each of the author's scores after its first and end token.

    A token is cut where a target ends inside it, as `rose` does in `rose.`.
    """
    if not coverage_of(record.projection).author:
        raise FactError(
            f"Record {record.id}: The {record.projection} projection lacks the author's scores, "
            "which are all that jiant and CoNLL files hold. Write records or CSV."
        )
    targets = []
    cuts = {0, len(record.text)}
    for attitude in place(record.attitudes, record.text):
        if attitude.source:
            continue
        span, score = span_of(attitude.target), score_of(attitude)
        if span is None or score is None:
            fault = "is not in the text" if span is None else "has no label and no score"
            raise FactError(
                f"Record {record.id}: The target {shown(attitude.target.text)} {fault}. "
                "Mend or drop it."
            )
        targets.append((span, score))
        cuts.update(span)
    tokens, starts = [], []
    for left, right in pairwise(sorted(cuts)):
        piece = record.text[left:right]
        for start, end in token_spans(piece):
            tokens.append(piece[start:end])
            starts.append(left + start)
    return tokens, [
        (bisect_left(starts, start), bisect_left(starts, end), score)
        for (start, end), score in targets
    ]
