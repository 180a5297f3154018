"""The page of annotations: highlighted targets, with each source's view."""

from collections.abc import Iterable
from html import escape

from fact_eval.records import Attitude, Record
from fact_eval.scoring.items import label_of
from fact_eval.views.page import LABEL_FILTER, Card, Page, chip, page, sentence_card
from fact_eval.views.segments import PRONOUN_NOTE, by_source, ordered_attitudes

_SOURCE_FILTER = {"author": "the author", "other": "another source"}


def annotation_page(records: Iterable[Record], title: str = "Who believes what") -> Page:
    """A self-contained HTML page of these records. It also shows in a notebook."""
    intro = (
        "<p class=note>A target is marked with the author's label. "
        f"“A › B” is B's view, as A reports it. {PRONOUN_NOTE}</p>"
    )
    filters = {"label": LABEL_FILTER, "source": _SOURCE_FILTER}
    return page(title, intro, filters, [_card(record) for record in records])


def _card(record: Record) -> Card:
    attitudes = ordered_attitudes(record)
    rows = "".join(
        f"<tr><th>{escape(name)}<td>{''.join(map(_view, held))}"
        for name, held in by_source(attitudes).items()
    )
    table = f"<table class=views>{rows}</table>" if rows else "<p class=note>No events.</p>"
    tags = [(label_of(a) or "", "other" if a.source else "author") for a in attitudes]
    return Card(sentence_card(record, attitudes, table), f"{record.id} {record.text}", tags)


def _view(attitude: Attitude) -> str:
    score = "" if attitude.score is None else f" <i>{attitude.score:+z.1f}</i>"
    sure = "" if attitude.confidence is None else f" <i>{attitude.confidence:.0%}</i>"
    return f"<span>{escape(attitude.target.text)} {chip(label_of(attitude))}{score}{sure}</span> "
