"""Scores speakers' names and phrases against PolNeAR, where the system found the attribution.

    python tools/benchmarks/speaker_score.py GOLD PREDICTIONS [--speakers FILE]

GOLD and PREDICTIONS are as for attribution_score.py.

Phrases: for each attribution, the word F1 of the source's `phrase` with the marked source, and of
the phrases of that source's targets with the marked content in that sentence. A mention without a
phrase stands for itself.

Speakers: PolNeAR does not name them, so they need a further file. Each of its lines has an
article's `id` and its `speakers`: a list of `source` (the start and end of a marked source),
`surname`, and `by` (name, pronoun or description). Each sentence of such a source's content counts
once, if the system gives some target in it a source. It is right if the commonest `speaker` of the
outermost sources, or their text where they have none, has at most six words and holds the surname.
It is misnamed if a `speaker` was given and is not right.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import msgspec
from polnear import (
    MarkedArticle,
    SentenceNumbers,
    Stretch,
    lies_in,
    percent,
    read_articles,
    words_in,
)

_MOST_WORDS_IN_A_NAME = 6
_ROWS = ("all", "name", "pronoun", "description", "other sentence")


class NamedSource(msgspec.Struct):
    """A marked source that is one named person."""

    source: Stretch
    surname: str
    by: str


class ArticleSpeakers(msgspec.Struct):
    """One line of the speakers' file."""

    id: str
    speakers: list[NamedSource]


@dataclass(frozen=True)
class PredictedClaim:
    """An attitude's outermost source and its target, placed in the article."""

    sentence: Stretch
    source_text: str
    speaker: str | None
    source: Stretch | None
    source_phrase: Stretch | None
    target: Stretch
    target_phrase: Stretch


def _read_claims(path: Path) -> dict[str, list[PredictedClaim]]:
    claims = defaultdict(list)
    with path.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            for attitude in record["attitudes"]:
                if attitude["source"]:
                    claims[record["document"]].append(_claim(record, attitude))
    return claims


def _claim(record: dict[str, Any], attitude: dict[str, Any]) -> PredictedClaim:
    shift = record["document_start"]

    def head(mention: dict[str, Any]) -> Stretch:
        return mention["start"] + shift, mention["end"] + shift

    def phrase(mention: dict[str, Any]) -> Stretch:
        start, end = mention.get("phrase") or (mention["start"], mention["end"])
        return start + shift, end + shift

    source, target = attitude["source"][0], attitude["target"]
    if isinstance(source, str):
        source = {"text": source}
    is_placed = "start" in source
    return PredictedClaim(
        sentence=(shift, record["document_end"]),
        source_text=source["text"],
        speaker=source.get("speaker"),
        source=head(source) if is_placed else None,
        source_phrase=phrase(source) if is_placed else None,
        target=head(target),
        target_phrase=phrase(target),
    )


def _count_speakers(
    article: MarkedArticle, named: Sequence[NamedSource], claims: Sequence[PredictedClaim]
) -> Counter[tuple[str, str]]:
    counts: Counter[tuple[str, str]] = Counter()
    sentences = SentenceNumbers(article.text)
    people = {person.source: person for person in named}
    for marked in article.attributions:
        person = people.get(marked.source[0]) if marked.source else None
        if person is None:
            continue
        votes: dict[int, Counter[tuple[str, bool]]] = defaultdict(Counter)
        for claim in claims:
            if lies_in(claim.target, marked.content):
                answer = claim.speaker or claim.source_text, bool(claim.speaker)
                votes[sentences.of(claim.target)][answer] += 1
        for sentence, own in votes.items():
            [((name, is_named), _)] = own.most_common(1)
            is_right = _names_person(name, person.surname)
            beside_source = sentence == sentences.of(person.source)
            for row in ("all", person.by if beside_source else "other sentence"):
                counts[row, "sentences"] += 1
                counts[row, "right"] += is_right
                counts[row, "misnamed"] += is_named and not is_right
    return counts


def _names_person(name: str, surname: str) -> bool:
    words = re.findall(r"\w+", name.lower())
    holds_surname = set(re.findall(r"\w+", surname.lower())) <= set(words)
    return holds_surname and len(words) <= _MOST_WORDS_IN_A_NAME


def _phrase_scores(
    article: MarkedArticle, claims: Sequence[PredictedClaim]
) -> Iterator[tuple[float, float]]:
    """Yield the source's and the content's word F1 for each attribution that was found."""
    for marked in article.attributions:
        own = [claim for claim in claims if claim.source and lies_in(claim.source, marked.source)]
        if not any(lies_in(claim.target, marked.content) for claim in own):
            continue
        first, last = own[0].sentence
        content = [(max(start, first), min(end, last)) for start, end in marked.content]
        source_phrases = [claim.source_phrase for claim in own if claim.source_phrase]
        yield (
            _word_f1(article.text, source_phrases[:1], marked.source),
            _word_f1(article.text, [claim.target_phrase for claim in own], content),
        )


def _word_f1(text: str, predicted: Sequence[Stretch], marked: Sequence[Stretch]) -> float:
    ours, theirs = set(words_in(text, predicted)), set(words_in(text, marked))
    return 2 * len(ours & theirs) / max(len(ours) + len(theirs), 1)


def _print_speakers(counts: Counter[tuple[str, str]]) -> None:
    line = "{:16}{:>10}{:>8}{:>10}"
    click.echo(line.format("speakers", "sentences", "right", "misnamed"))
    for row in _ROWS:
        total = counts[row, "sentences"]
        shares = percent(counts[row, "right"], total), percent(counts[row, "misnamed"], total)
        click.echo(line.format(row, total, *shares))


@click.command(help=__doc__)
@click.argument("gold", type=click.Path(exists=True, path_type=Path))
@click.argument("predictions", type=click.Path(exists=True, path_type=Path))
@click.option("--speakers", type=click.Path(exists=True, path_type=Path), help="Their surnames.")
def main(gold: Path, predictions: Path, speakers: Path | None) -> None:
    """Print how well the speakers are named, and how well the phrases match."""
    articles, claims = read_articles(gold), _read_claims(predictions)
    if speakers:
        lines = msgspec.json.Decoder(ArticleSpeakers).decode_lines(speakers.read_bytes())
        named = {line.id: line.speakers for line in lines}
        counts: Counter[tuple[str, str]] = Counter()
        for article in articles:
            counts += _count_speakers(article, named.get(article.id, []), claims[article.id])
        _print_speakers(counts)
    scores = [pair for article in articles for pair in _phrase_scores(article, claims[article.id])]
    if not scores:
        raise click.ClickException("The predictions hold none of the marked attributions.")
    source, content = (100 * fmean(column) for column in zip(*scores, strict=True))
    click.echo(f"{len(scores)} attributions: source F1 {source:.1f}, claim F1 {content:.1f}")


if __name__ == "__main__":
    main()
