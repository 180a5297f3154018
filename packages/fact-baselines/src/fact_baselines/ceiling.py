"""What a perfect network would predict: an example's answers, read back as its outputs are."""

import numpy as np

from fact_baselines.attitudes import scored
from fact_baselines.config import Head
from fact_baselines.decoding import Reading, View, source_attitudes
from fact_baselines.examples import UNKNOWN, Example, Target, classes_of, target_tag, word_tags
from fact_eval import Attitude, Span, mention_at


def best_attitudes(example: Example, head: Head, gold_heads: bool) -> list[Attitude]:
    """The gold attitudes, less what the head cannot express, such as a part of a word."""
    sentence = example.sentence
    if head == "regression":
        scores = ((target.span, target.score) for target in example.targets)
        return [scored(mention_at(sentence.text, *span), score or 0.0) for span, score in scores]
    tags = word_tags(example, exhaustive=bool(sentence.columns))
    reading = Reading(sentence, tags.astype(np.float32))
    attitudes = []
    for span, target in _targets(example, reading, gold_heads).items():
        views = [View(n.columns[0], _label(n.label, head, example.covers)) for n in target.nodes]
        parents = [[float(n.parent == slot) for slot in range(len(views))] for n in target.nodes]
        mention = mention_at(sentence.text, *span)
        attitudes += source_attitudes(reading, mention, 1.0, views, parents, example.covers)
    return attitudes


def _targets(example: Example, reading: Reading, gold_heads: bool) -> dict[Span, Target]:
    if gold_heads:
        return {target.span: target for target in example.targets}
    columns_of = example.sentence.columns_of
    at_column = {columns_of(t.span).start: t for t in example.targets if columns_of(t.span)}
    spans = reading.targets(target_tag(example.covers), 1.0)
    return {span: at_column[columns_of(span).start] for span in spans}


def _label(label: int, head: Head, covers: str) -> str | None:
    if covers == "opinion":
        return None
    return "UU" if label == UNKNOWN else classes_of(head)[label]
