"""Scores a system's sources against the attributions that people marked in PolNeAR.

    python tools/benchmarks/attribution_score.py GOLD PREDICTIONS
    python tools/benchmarks/attribution_score.py overlap.jsonl --agreement

GOLD is a file that polnear.py wrote. PREDICTIONS holds the records that `fact-train predict --as
documents` gives for each article's id and text. Labels play no part.

Recall: an attribution with a source is found if some attitude has its target in the content, and
a mention of its chain in the source.

Precision: each distinct innermost source counts once. It is right if it lies in a marked source
whose content holds one of its targets. PolNeAR marks no attribution inside another, so a source
inside a marked content cannot be judged. Precision leaves it out, and strict precision counts it
as wrong. Discarded parts of an article are ignored.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
from polnear import (
    MarkedArticle,
    SentenceNumbers,
    Stretch,
    head_of_source,
    lies_in,
    percent,
    read_articles,
    words_in,
)

from fact_eval import Mention, Record, read_records

#: How often each thing was counted in each row of the table.
Counts = Counter[tuple[str, str]]

ALL, SAME, OTHER = "all", "source in the same sentence", "source in another sentence"


@dataclass(frozen=True)
class SourcedTarget:
    """A target, and the places of each of its mentioned sources, outermost first."""

    chain: list[list[Stretch]]
    target: Stretch


def place_in_article(record: Record, articles: dict[str, MarkedArticle]) -> int:
    """Return where a predicted sentence starts in its article."""
    start = record.extra.get("document_start")
    article = articles.get(record.document or "")
    if article is None or start is None or not article.text.startswith(record.text, start):
        raise click.ClickException(
            f"The record {record.id} is no sentence of a marked article. "
            "Predict with --as documents."
        )
    return int(start)


def _places(mention: Mention, shift: int) -> list[Stretch]:
    """Return the places of a mention and of its coreferent mentions. GEN and DUMMY have none."""
    return [
        (each.start + shift, each.end + shift)
        for each in (mention, *mention.same_as)
        if each.start is not None and each.end is not None
    ]


def _system_answers(record: Record, shift: int) -> Iterator[SourcedTarget]:
    for attitude in record.attitudes:
        levels = [_places(source, shift) for source in attitude.source]
        chain = [places for places in levels if places]
        if chain:
            yield SourcedTarget(chain, _places(attitude.target, shift)[0])


def _annotator_answers(article: MarkedArticle) -> Iterator[SourcedTarget]:
    """Treat a person as a system: a source's head, and the middle word of the content."""
    sentences = SentenceNumbers(article.text)
    for marked in article.attributions:
        head = head_of_source(article.text, marked.source[0]) if marked.source else None
        if head is None:
            continue
        for _, group in itertools.groupby(words_in(article.text, marked.content), sentences.of):
            words = list(group)
            yield SourcedTarget([[head]], words[len(words) // 2])


def _count_recall(article: MarkedArticle, answers: Sequence[SourcedTarget]) -> Counts:
    counts: Counts = Counter()
    sentences = SentenceNumbers(article.text)
    for marked in article.attributions:
        if not marked.source:
            continue
        of_source = {sentences.of(word) for word in words_in(article.text, marked.source)}
        of_content = {sentences.of(word) for word in words_in(article.text, marked.content)}
        found = any(
            lies_in(place, marked.source)
            for answer in answers
            if lies_in(answer.target, marked.content)
            for place in itertools.chain(*answer.chain)
        )
        for row in (ALL, SAME if of_source & of_content else OTHER):
            counts[row, "marked"] += 1
            counts[row, "found"] += found
    return counts


def _count_precision(article: MarkedArticle, answers: Sequence[SourcedTarget]) -> Counts:
    counts: Counts = Counter()
    sentences = SentenceNumbers(article.text)
    answers_of_source = defaultdict(list)
    for answer in answers:
        if not lies_in(answer.target, article.discarded):
            innermost = answer.chain[-1]
            answers_of_source[innermost[0]].append(answer)
    for source, own in answers_of_source.items():
        verdict = _judge_source(article, source, own)
        beside_target = any(sentences.of(source) == sentences.of(a.target) for a in own)
        for row in (ALL, SAME if beside_target else OTHER):
            counts[row, verdict] += 1
    return counts


def _judge_source(article: MarkedArticle, source: Stretch, answers: list[SourcedTarget]) -> str:
    verdict = "wrong"
    for marked, answer in itertools.product(article.attributions, answers):
        if not lies_in(answer.target, marked.content):
            continue
        if any(lies_in(place, marked.source) for place in answer.chain[-1]):
            return "right"
        if lies_in(source, marked.content):
            verdict = "nested"
    return verdict


def _print_table(counts: Counts) -> None:
    line = "{:28}" + "{:>10}" * 7
    click.echo(line.format("", "marked", "judged", "nested", "P", "R", "F1", "strict P"))
    for row in (ALL, SAME, OTHER):
        marked, found = counts[row, "marked"], counts[row, "found"]
        right, nested = counts[row, "right"], counts[row, "nested"]
        judged = right + counts[row, "wrong"]
        precision, recall = right / max(judged, 1), found / max(marked, 1)
        f1 = percent(2 * precision * recall, precision + recall)
        shares = percent(right, judged), percent(found, marked), f1
        strict = percent(right, judged + nested)
        click.echo(line.format(row, marked, judged, nested, *shares, strict))


@click.command(help=__doc__)
@click.argument("gold", type=click.Path(exists=True, path_type=Path))
@click.argument("predictions", type=click.Path(exists=True, path_type=Path), required=False)
@click.option("--agreement", is_flag=True, help="Score each annotator against each other one.")
def main(gold: Path, predictions: Path | None, agreement: bool) -> None:
    """Print the precision, recall and F1 of a system's sources, or of another person's."""
    if agreement == bool(predictions):
        raise click.UsageError("Give either PREDICTIONS or --agreement.")
    articles = read_articles(gold)
    if predictions:
        by_id = {article.id: article for article in articles}
        answers: dict[str | None, list[SourcedTarget]] = defaultdict(list)
        for record in read_records(predictions):
            answers[record.document] += _system_answers(record, place_in_article(record, by_id))
        if missing := len(by_id) - len(answers):
            click.echo(f"{missing} articles have no predictions, and count as missed.", err=True)
        pairs = [(article, answers[article.id]) for article in articles]
    else:
        versions = itertools.permutations(articles, 2)
        pairs = [(a, list(_annotator_answers(b))) for a, b in versions if a.id == b.id]
    counts: Counts = Counter()
    for article, own in pairs:
        counts += _count_recall(article, own) + _count_precision(article, own)
    _print_table(counts)


if __name__ == "__main__":
    main()
