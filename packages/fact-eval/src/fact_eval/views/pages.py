"""Make HTML pages from the files in `templates/`, and the page of annotations in particular.

A page is one file, and needs no network. Jinja2 lays out what stands above the sentences, and
escapes users' text there. The sentences travel as JSON. The page's script makes a card for each
one that is on show, so a long file costs neither Python nor the browser much.
"""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fact_eval.inputs import Source, records_of
from fact_eval.labels import MEANINGS, label_of
from fact_eval.mentions import Span
from fact_eval.records import AUTHOR, Attitude, notes_of, speaker_name
from fact_eval.views.text import (
    UNNAMED_SOURCES,
    ordered_attitudes,
    source_title,
    terminal_view,
)

#: Drawing the cards is nearly all of the time that a filter takes, so a page has few.
_SENTENCES_AT_ONCE = 25
_TEMPLATES = Path(__file__).with_name("templates")


class Page(str):
    """A whole HTML document. A notebook shows it in a frame, so that their styles do not mix."""

    def _repr_html_(self) -> str:
        style = "width:100%;height:640px;border:0;resize:vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self)}"></iframe>'


@dataclass(frozen=True, kw_only=True)
class PageOverview:
    """A table that opens a comparison's page, where the comparison is one part of a larger report.

    Every string is plain text.
    """

    #: The table. Its first row is the header, and its first `left` columns hold names.
    rows: Sequence[Sequence[str]]
    left: int = 1
    #: The lines under the table.
    notes: Sequence[str] = ()
    #: The titles of the report's pages, by the name of their file in this page's folder.
    links: Mapping[str, str] = field(default_factory=dict)
    #: The heading of this page's own comparison.
    heading: str = ""


class PageSentence(Struct, array_like=True, gc=False):
    """One sentence, as `readSentences` in templates/list.js reads it."""

    id: str
    document: str | None
    text: str
    #: A heading and a reason, for each system that refused the sentence.
    refusals: list[tuple[str, str]]
    #: The rows of the table under the sentence. Each kind of page has its own type of row.
    rows: Sequence[Any]


def render_page(
    kind: str,
    title: str,
    sentences: Sequence[PageSentence],
    script_data: Mapping[str, Any],
    **values: Any,
) -> Page:
    """Return the page that templates/KIND.html and templates/KIND.js make of the sentences.

    `script_data` is what else the script needs, and `values` are the template's own variables.
    """
    import jinja2  # It is imported here, so that a command that makes no page does not wait for it.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        optimized=False,  # Optimizing a template takes longer than rendering it.
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    parts = map(_read, ["search.js", "cards.js", f"{kind}.js", "list.js"])
    script = "\n".join(['"use strict";', *parts])
    data = {
        "sentences": sentences,
        "pageSize": _SENTENCES_AT_ONCE,
        "meanings": MEANINGS,
        "author": AUTHOR,
        "sourceTitles": list(UNNAMED_SOURCES.items()),
        **script_data,
    }
    html = environment.get_template(f"{kind}.html").render(
        title=title,
        style=_read("page.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        # With every `<` escaped, no text can end the script element that holds the JSON.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
        meanings=MEANINGS,
        refused=sum(bool(sentence.refusals) for sentence in sentences),
        **values,
    )
    return Page(html)


def _read(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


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
        if len(shown_without_script) < _SENTENCES_AT_ONCE:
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
