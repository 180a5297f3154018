"""Trains the bundled model `en`: a teacher labels real news, and a small student learns from it.

    make en ARGS="--polnear POLNEAR/train.jsonl --own NEWSWIRE --work runs/distil"

--polnear is a file that tools/benchmarks/polnear.py wrote. --own is a corpus of real news with
whole chains. The teacher learns from its train split, and its dev split chooses each epoch and
calibrates the student. The student never trains on its text, and its test split is not read.
Without --own, the bundled corpus takes its place.

Each step keeps its result in --work, and is skipped when the command is repeated. After a change
of settings or data, give another --work.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
import msgspec
from corrections import correct_sources, with_attributions
from polnear import MarkedArticle, lies_in, read_articles

from fact_baselines import SpanConfig
from fact_eval import Record, notes_of, read_records, write_records
from fact_train import Predictor, Run, fit, read_sentences, share_run, show_progress
from factbank_db import leak_key, load_corpus

BUNDLED_CORPUS = "sample-large:chains"
TEACHER = SpanConfig(sharing="shared", seed=7, epochs=1, weight=(2.0, 1.5), learning_rate=1e-4)
FIRST_ROUND = SpanConfig(
    model="sentence-transformers/all-MiniLM-L12-v2",
    sharing="shared",
    seed=7,
    epochs=2,
    learning_rate=3e-4,
    head_rate=3.0,
    layer_decay=0.95,
    threshold=0.35,
)
SECOND_ROUND = replace(FIRST_ROUND, epochs=3, weight=(1.0, 0.5), batch_size=32, warmup=0.05)
_SENTENCES_IN_THE_FIRST_ROUND = 10_000
_WORDS_IN_A_SENTENCE = range(4, 61)


@dataclass(frozen=True)
class Distillation:
    """The steps of the recipe. Each returns what it made in the folder `work`."""

    work: Path
    #: The splits of --own.
    own: dict[str, list[Record]]

    def teacher(self) -> Run:
        """Train RoBERTa on the real news and the bundled corpus."""
        data = (self._corpus("own", self.own["train"]), BUNDLED_CORPUS)
        return fit(replace(TEACHER, data=data), self.work / "teacher", resume=True)

    def taught_news(self, teacher: Run, polnear: Path, count: int) -> list[Record]:
        """Have the teacher label `count` sentences of PolNeAR, and correct their sources."""
        articles = {article.id: article for article in read_articles(polnear)}
        labelled = self.work / f"taught-{count}.jsonl"
        if not labelled.exists():
            sentences = self._choose_sentences(articles, count)
            predictor = Predictor.load(teacher.path, precision="int8")
            write_records(predictor.predict(sentences), labelled)
        taught = [with_attributions(r, articles[r.document or ""]) for r in read_records(labelled)]
        return [Record(r.id, r.text, r.attitudes) for r in correct_sources(taught)]

    def first_round(self, news: Sequence[Record]) -> Run:
        """Train MiniLM on the labels of a part of the teacher's news, and the bundled corpus."""
        part = self._corpus("polnear-part", news[:_SENTENCES_IN_THE_FIRST_ROUND])
        config = replace(FIRST_ROUND, data=(part, BUNDLED_CORPUS))
        return fit(config, self.work / "first-round", resume=True)

    def second_round(self, student: Run, teacher: Run, news: Sequence[Record]) -> Run:
        """Have the student imitate the teacher on all of its news, and the bundled corpus."""
        config = replace(
            SECOND_ROUND,
            data=(self._corpus("polnear", news), BUNDLED_CORPUS),
            init=str(student.path),
            teacher=str(teacher.path),
        )
        return fit(config, self.work / "second-round", resume=True)

    def compact_model(self, student: Run) -> Path:
        """Write the student as the folder that ships, with int8 weights and a model card."""
        out = self.work / "en"
        if not out.exists():
            notes = Path(__file__).with_name("card.md").read_text(encoding="utf-8")
            share_run(student.path, out, compact=True, notes=notes, license="mit")
        return out

    def _choose_sentences(self, articles: dict[str, MarkedArticle], count: int) -> list[Record]:
        """Return different sentences at random, without bylines and parts of long quotations."""
        texts = self.work / "articles.jsonl"
        rows = [{"id": article.id, "text": article.text} for article in articles.values()]
        texts.write_bytes(msgspec.json.Encoder().encode_lines(rows))
        chosen: dict[str, Record] = {}
        for record in read_sentences([texts], kind="documents"):
            start = record.extra["document_start"]
            if lies_in((start, start + 1), articles[record.document or ""].discarded):
                continue
            if len(record.text.split()) in _WORDS_IN_A_SENTENCE and not notes_of(record).quoted:
                chosen.setdefault(leak_key(record.text), record)
        return random.Random(0).sample(list(chosen.values()), min(count, len(chosen)))

    def _corpus(self, name: str, train: Sequence[Record]) -> str:
        """Write a corpus folder with the dev split of --own, and return its name for `data`."""
        folder = self.work / name
        folder.mkdir(parents=True, exist_ok=True)
        write_records(train, folder / "train.jsonl")
        write_records(self.own["dev"], folder / "dev.jsonl")
        return f"{folder.resolve()}:chains"


@click.command(help=__doc__)
@click.option("--polnear", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--own", default="sample-large", help="A corpus's name or folder.")
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), default="runs/distil")
@click.option("--sentences", default=25_000, show_default=True, help="The most to label.")
def main(polnear: Path, own: str, work: Path, sentences: int) -> None:
    """Run every step that has not run yet."""
    show_progress()
    steps = Distillation(work, load_corpus(own, "chains"))
    teacher = steps.teacher()
    news = steps.taught_news(teacher, polnear, sentences)
    student = steps.second_round(steps.first_round(news), teacher, news)
    model = steps.compact_model(student)
    click.echo(f"Wrote {model}. To ship it, copy it over fact_baselines/models/en.")


if __name__ == "__main__":
    main()
