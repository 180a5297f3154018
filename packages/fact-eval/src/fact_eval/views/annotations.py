"""Make the page of annotations: each sentence, with every speaker's view of its targets."""

from msgspec import Struct

from fact_eval.inputs import records_of
from fact_eval.labels import label_of
from fact_eval.mentions import Span
from fact_eval.notes import notes_of
from fact_eval.opening import Source
from fact_eval.records import Attitude, speaker_name
from fact_eval.views.pages import SENTENCES_AT_ONCE, Page, PageSentence, render_page
from fact_eval.views.sentences import ordered_attitudes, source_title
from fact_eval.views.terminal import terminal_view


class _View(Struct, array_like=True, gc=False):
    """One attitude, as `readRow` in templates/annotations.js reads it."""

    source: str
    speaker: str
    target: str
    start: int | None
    label: str | None
    phrase: Span | None
    score: float | None
    #: The confidence, in per cent.
    confidence: int | None


def annotation_page(records: Source, title: str = "Who believes what") -> Page:
    """Return a page that shows each sentence with its targets and each source's view of them."""
    sentences = []
    shown_without_script: list[str] = []
    for record in records_of(records):
        refusal = notes_of(record).refusal
        refusals = [("Not labelled", refusal)] if refusal else []
        views = [_view(attitude) for attitude in ordered_attitudes(record)]
        sentences.append(PageSentence(record.id, record.document, record.text, refusals, views))
        if len(shown_without_script) < SENTENCES_AT_ONCE:
            shown_without_script.append(terminal_view(record, color=False))
    first_sentences = "\n\n".join(shown_without_script)
    return render_page("annotations", title, sentences, {}, first_sentences=first_sentences)


def _view(attitude: Attitude) -> _View:
    target, score, confidence = attitude.target, attitude.score, attitude.confidence
    return _View(
        source_title(attitude),
        speaker_name(attitude),
        target.text,
        target.start,
        label_of(attitude),
        target.phrase,
        None if score is None else round(score, 1),
        None if confidence is None else round(100 * confidence),
    )
