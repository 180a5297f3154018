"""The spaCy component `factuality`, which fills `doc._.attitudes`.

spaCy imports this module for each of its users, so the model's libraries load only with a run.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span

from fact_eval import Attitude, Mention, Record, notes_of
from fact_train.documents.sentences import (
    DOCUMENT_START,
    document_records,
    sentences_at,
    split_document,
)
from fact_train.harness.family import Refused
from fact_train.harness.run import DEFAULT_RUN
from fact_train.prediction.settings import PredictionSettings
from factbank_db import spans_from_starts

# Spans cannot be serialized, so a Doc keeps its records as JSON, and spans are made on demand.
_USER_DATA_KEY = "fact_train.records"
_CONFIG_NAMES = ("task", "min_confidence", "decoding", "batch_size", "device", "precision")


@dataclass(frozen=True)
class SpanAttitude:
    """An attitude in a Doc. `source` is empty for the author, and GEN and DUMMY are strings."""

    source: tuple[Span | str, ...]
    target: Span | str
    label: str | None
    score: float | None
    confidence: float | None
    #: The name of each source, or None where it is unsure.
    speakers: tuple[str | None, ...] = ()
    #: The noun phrase of each source, and the target's own clause.
    source_phrases: tuple[Span | str, ...] = ()
    claim: Span | str = ""


@Language.factory(
    "factuality",
    default_config={
        "run": DEFAULT_RUN,
        **{name: getattr(PredictionSettings(), name) for name in _CONFIG_NAMES},
    },
    assigns=["doc._.attitudes", "doc._.fact_records"],
)
def make_factuality(
    nlp: Language,
    name: str,
    run: str,
    task: str | None,
    min_confidence: float,
    decoding: Any,
    batch_size: int | None,
    device: str,
    precision: str,
) -> "Factuality":
    """Return the component for `nlp.add_pipe("factuality", config={"run": ...})`.

    spaCy finds the keys of the config in this signature. `PredictionSettings` checks their values.
    """
    settings = PredictionSettings(
        task=task,
        min_confidence=min_confidence,
        decoding=decoding,
        batch_size=batch_size,
        device=device,
        precision=precision,
    )
    return Factuality(run, settings, name)


class Factuality(Pipe):
    """Predicts the attitudes of each sentence of a Doc, with a run of any family."""

    def __init__(self, run: str, settings: PredictionSettings, name: str = "factuality") -> None:
        from fact_train.prediction.predictor import Predictor

        self.name = name
        self.settings = settings
        self.predictor = Predictor.load(run, device=settings.device, precision=settings.precision)
        self.predictor.check_targets(settings, has_targets=False)
        add_extensions()

    def __call__(self, doc: Doc) -> Doc:
        """Annotate one Doc. Raise `Refused` if a sentence is past the model's limit."""
        [records] = self._predict([doc])
        _store(doc, records)
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Annotate `batch_size` Docs at a time.

        A Doc with a refused sentence goes to the error handler, which by default raises the error.
        If the handler returns, that Doc is left out, as spaCy's own components leave it out.
        """
        handle_error = self.get_error_handler()
        remaining = iter(stream)
        while batch := list(islice(remaining, batch_size)):
            try:
                predictions = self._predict(batch)
            except Exception as error:
                handle_error(self.name, self, batch, error)
                continue
            for doc, records in zip(batch, predictions, strict=True):
                try:
                    _store(doc, records)
                except Refused as error:
                    handle_error(self.name, self, [doc], error)
                else:
                    yield doc

    def _predict(self, docs: Sequence[Doc]) -> list[list[Record]]:
        """Return each Doc's predictions. The model gets the sentences of all Docs together."""
        from fact_train.speakers import in_documents

        by_doc = [_sentence_records(doc) for doc in docs]
        sentences = (sentence for records in by_doc for sentence in in_documents(records))
        predictions = self.predictor.stream_in_documents(sentences, self.settings)
        return [list(islice(predictions, len(records))) for records in by_doc]


def _sentence_records(doc: Doc) -> list[Record]:
    """Return a record for each of the Doc's own sentences, or else for each that we find."""
    text = doc.text
    if doc.has_annotation("SENT_START"):
        starts = [sentence.start_char for sentence in doc.sents]
        sentences = sentences_at(text, spans_from_starts(text, starts))
    else:
        sentences = split_document(text.split("\n"))
    return list(document_records(Record("doc", ""), sentences))


def _store(doc: Doc, records: Sequence[Record]) -> None:
    """Keep the predictions in `doc`, or raise `Refused` if one of its sentences was refused."""
    for record in records:
        refusal = notes_of(record).refusal
        if refusal:
            raise Refused(f"{refusal} It begins {record.text[:40]!r}.")
    doc.user_data[_USER_DATA_KEY] = [msgspec.json.encode(record).decode() for record in records]
    add_extensions()  # A process that unpickled the component does not have them yet.


def add_extensions() -> None:
    """Register `doc._.attitudes` and `doc._.fact_records`, to read saved Docs without a model."""
    Doc.set_extension("attitudes", getter=attitudes_of, force=True)
    Doc.set_extension("fact_records", getter=records_of, force=True)


def records_of(doc: Doc) -> list[Record] | None:
    """Return a record for each sentence of `doc`, or None if the component has not seen it."""
    lines = doc.user_data.get(_USER_DATA_KEY)
    if lines is None:
        return None
    records = [msgspec.json.decode(line, type=Record) for line in lines]
    text = doc.text
    # A Doc that was cut from another may carry that one's user data, whose offsets do not fit.
    if all(text.startswith(record.text, record.extra[DOCUMENT_START]) for record in records):
        return records
    return None


def attitudes_of(doc: Doc) -> list[SpanAttitude] | None:
    """Return the attitudes of `doc` in order, or None if the component has not seen it."""
    records = records_of(doc)
    if records is None:
        return None
    return [
        _span_attitude(attitude, doc, record.extra[DOCUMENT_START])
        for record in records
        for attitude in record.attitudes
    ]


def _span_attitude(attitude: Attitude, doc: Doc, sentence_start: int) -> SpanAttitude:
    def span_of(mention: Mention) -> Span | str:
        if mention.start is None or mention.end is None:
            return mention.text
        start, end = sentence_start + mention.start, sentence_start + mention.end
        # A mention may be only a part of one of spaCy's tokens.
        span = doc.char_span(start, end, alignment_mode="expand")
        return mention.text if span is None else span

    def phrase_of(mention: Mention) -> Span | str:
        return span_of(Mention(mention.text, *mention.phrase) if mention.phrase else mention)

    return SpanAttitude(
        source=tuple(map(span_of, attitude.source)),
        target=span_of(attitude.target),
        label=attitude.label,
        score=attitude.score,
        confidence=attitude.confidence,
        speakers=tuple(source.speaker for source in attitude.source),
        source_phrases=tuple(map(phrase_of, attitude.source)),
        claim=phrase_of(attitude.target),
    )
