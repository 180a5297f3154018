"""Make an HTML page from the files in `templates/`. A page is one file, and needs no network.

Jinja2 lays out what stands above the sentences, and escapes users' text there. The sentences
travel as JSON. The page's script makes a card for each one that is on show, so a long file costs
neither Python nor the browser much.
"""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from fact_eval.labels import MEANINGS
from fact_eval.records import AUTHOR
from fact_eval.views.sentences import UNNAMED_SOURCES

if TYPE_CHECKING:
    from jinja2 import Environment

#: Drawing the cards is nearly all of the time that a filter takes, so a page has few.
SENTENCES_AT_ONCE = 25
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


class PageSentence(msgspec.Struct, array_like=True, gc=False):
    """One sentence, as `readSentences` in templates/list.js reads it."""

    id: str
    document: str | None
    text: str
    #: A heading and a reason, for each system that refused the sentence.
    refusals: list[tuple[str, str]]
    #: The rows of the table under the sentence. Each kind of page has its own type of row.
    rows: Sequence[msgspec.Struct]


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
    parts = map(_read, ["search.js", "cards.js", f"{kind}.js", "list.js"])
    script = "\n".join(['"use strict";', *parts])
    data = {
        "sentences": sentences,
        "pageSize": SENTENCES_AT_ONCE,
        "meanings": MEANINGS,
        "author": AUTHOR,
        "sourceTitles": list(UNNAMED_SOURCES.items()),
        **script_data,
    }
    template = _environment().get_template(f"{kind}.html")
    html = template.render(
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


@cache
def _environment() -> "Environment":
    # Jinja2 is imported here, so that a command that makes no page does not wait for it.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    return Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        optimized=False,  # Optimizing a template takes longer than rendering it.
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
