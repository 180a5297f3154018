"""The spaCy component `factuality`, which fills `doc._.attitudes`.

spaCy imports this module for each of its users, so the model's libraries load only with a run.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import msgspec
from spacy.language import Language
from spacy.tokens import Doc, Span

from fact_eval import Attitude, Mention, Record
from fact_train.documents.inputs import START, sentence_records
from fact_train.documents.quotations import mark_quotations
from fact_train.documents.splitting import Sentence, sentences_at, split_document
from fact_train.harness.family import PredictOptions, Refused
from fact_train.prediction.attribution import predict_in_context
from fact_train.prediction.job import confident

# Spans cannot be serialized, so a Doc keeps its records as JSON, and spans are made on demand.
_KEY = "fact_train.records"
_RECORD = msgspec.json.Decoder(Record)


@dataclass(frozen=True)
class SpanAttitude:
    """An attitude in a Doc. `source` is empty for the author; GEN and DUMMY are strings."""

    source: tuple[Span | str, ...]
    target: Span | str
    label: str | None
    score: float | None
    confidence: float | None


class Factuality:
    """Predicts the attitudes of each sentence of a Doc, with a run of any family."""

    def __init__(
        self,
        run: str,
        *,
        task: str | None = None,
        min_confidence: float = 0.0,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        from fact_train.prediction.predictor import Predictor

        self.predictor = Predictor.load(run, device=device, precision=precision)
        self.predictor.check_finds_targets()
        self.task, self.min_confidence = task, min_confidence
        add_extensions()

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        """Annotate `batch_size` documents at a time. Too long a sentence raises `Refused`."""
        remaining = iter(docs)
        while batch := list(islice(remaining, batch_size)):
            by_doc = [_sentences(doc) for doc in batch]
            records = (record for sentences in by_doc for record in sentences)
            pairs = predict_in_context(self.predictor, records, PredictOptions(), self.task)
            for doc, sentences in zip(batch, by_doc, strict=True):
                doc.user_data[_KEY] = [self._line(*pair) for pair in islice(pairs, len(sentences))]
                yield doc

    def _line(self, sentence: Record, result: Record | Refused) -> str:
        if isinstance(result, Refused):
            raise Refused(f"{result} It begins {sentence.text[:40]!r}.")
        return msgspec.json.encode(confident(result, self.min_confidence)).decode()


@Language.factory(
    "factuality",
    default_config={"task": None, "min_confidence": 0.0, "device": "auto", "precision": "auto"},
    assigns=["doc._.attitudes", "doc._.fact_records"],
)
def make_factuality(
    nlp: Language,
    name: str,
    run: str,
    task: str | None,
    min_confidence: float,
    device: str,
    precision: str,
) -> Factuality:
    """What `nlp.add_pipe("factuality", config={"run": ...})` calls."""
    return Factuality(
        run, task=task, min_confidence=min_confidence, device=device, precision=precision
    )


def _sentences(doc: Doc) -> list[Record]:
    text = doc.text
    if doc.has_annotation("SENT_START"):
        sentences = sentences_at(Sentence(text, 0, 1), [s.start_char for s in doc.sents])
    else:
        sentences = split_document(text.split("\n"))
    return list(mark_quotations(sentence_records(Record("doc", ""), sentences)))


def records_of(doc: Doc) -> list[Record] | None:
    """`doc._.fact_records`: one record for each sentence, or None if the component has not run."""
    lines = doc.user_data.get(_KEY)
    if lines is None:
        return None
    # A Doc cut from another may carry that one's user data, whose offsets do not fit it.
    records, text = [_RECORD.decode(line) for line in lines], doc.text
    return records if all(text.startswith(r.text, r.extra[START]) for r in records) else None


def attitudes_of(doc: Doc) -> list[SpanAttitude] | None:
    """`doc._.attitudes`: the attitudes in order, or None if the component has not run."""
    records = records_of(doc)
    if records is None:
        return None
    return [_in_doc(a, doc, record.extra[START]) for record in records for a in record.attitudes]


def _in_doc(attitude: Attitude, doc: Doc, offset: int) -> SpanAttitude:
    def span(mention: Mention) -> Span | str:
        if mention.start is None or mention.end is None:
            return mention.text
        # A mention may be part of a token, as `didn` is of `did` and `n't`.
        found = doc.char_span(offset + mention.start, offset + mention.end, alignment_mode="expand")
        return mention.text if found is None else found

    source = tuple(map(span, attitude.source))
    return SpanAttitude(
        source, span(attitude.target), attitude.label, attitude.score, attitude.confidence
    )


def add_extensions() -> None:
    """Register `doc._.attitudes` and `doc._.fact_records`, to read saved Docs without a model."""
    Doc.set_extension("attitudes", getter=attitudes_of, force=True)
    Doc.set_extension("fact_records", getter=records_of, force=True)
