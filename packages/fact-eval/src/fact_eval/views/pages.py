"""Make HTML pages from the Jinja2 templates in `templates/`, and among them the annotations' page.

A page is one file with its own style and script. It ends with a list of sentences, each on a
card. All markup comes from the templates, which escape users' text. The script only chooses
which cards to show.
"""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

from fact_eval.labels import label_of
from fact_eval.notes import notes_of
from fact_eval.records import Attitude, Record
from fact_eval.views.sentences import (
    MEANINGS,
    cut_at_targets,
    group_by_source,
    ordered_attitudes,
    source_title,
)

if TYPE_CHECKING:
    from jinja2 import Environment

#: A filter's values, each with the title that its menu shows.
Choices = Mapping[str, str]

LABEL_CHOICES = {label: f"{label} {meaning}" for label, meaning in MEANINGS.items()}
_SOURCE_CHOICES = {"author": "the author", "other": "another source"}
_CARDS_AT_ONCE = 50
# The class of each label in page.css.
_LABEL_CLASSES = {"CT+": "ctp", "PR+": "prp", "UU": "uu", "PR-": "prn", "CT-": "ctn"}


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


class Card(NamedTuple):
    """One sentence on a page."""

    markup: str
    #: The text in which the search box looks.
    search_text: str
    #: Each tag has one value for each of the page's filters. The card is shown if one of its tags
    #: has all the values that the reader has chosen.
    tags: Iterable[tuple[str, ...]]


def annotation_page(records: Iterable[Record], title: str = "Who believes what") -> Page:
    """Return a page that shows each sentence with its targets and each source's view of them."""
    cards = [_annotation_card(record) for record in records]
    filters = {"label": LABEL_CHOICES, "source": _SOURCE_CHOICES}
    return render_page("annotations.html", title, filters, cards)


def _annotation_card(record: Record) -> Card:
    attitudes = ordered_attitudes(record)
    markup = card_macros().annotation_card(
        record,
        cut_at_targets(record.text, attitudes),
        group_by_source(attitudes),
        notes_of(record).refusal,
    )
    tags = [(label_of(each) or "", "other" if each.source else "author") for each in attitudes]
    return Card(markup, f"{record.id} {record.text}", tags)


def render_page(
    template: str, title: str, filters: Mapping[str, Choices], cards: Sequence[Card], **values: Any
) -> Page:
    """Return the page of a template that extends base.html. `values` are its own variables."""
    folder = files("fact_eval.views") / "templates"
    script = (folder / "page.js").read_text(encoding="utf-8")
    html = (
        _environment()
        .get_template(template)
        .render(
            title=title,
            style=(folder / "page.css").read_text(encoding="utf-8"),
            script=script,
            script_hash=b64encode(sha256(script.encode()).digest()).decode(),
            filters=filters,
            cards=cards,
            cards_at_once=_CARDS_AT_ONCE,
            cards_json=_cards_json(cards),
            **values,
        )
    )
    return Page(html)


@cache
def card_macros() -> Any:
    """Return an object that has the macros of cards.html as its functions."""
    return _environment().get_template("cards.html").module


@cache
def _environment() -> "Environment":
    # Jinja2 is imported here, so that a command that makes no page does not wait for it.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("fact_eval.views"),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(meanings=MEANINGS, label_classes=_LABEL_CLASSES)
    environment.filters.update(
        label_of=label_of, source_title=source_title, score_and_confidence=_score_and_confidence
    )
    return environment


def _score_and_confidence(attitude: Attitude) -> str:
    """Return those of the two numbers that an attitude has, such as `+2.1 87%`."""
    score = "" if attitude.score is None else f"{attitude.score:+z.1f}"
    confidence = "" if attitude.confidence is None else f"{attitude.confidence:.0%}"
    return f"{score} {confidence}".strip()


def _cards_json(cards: Sequence[Card]) -> str:
    """Return the cards as the JSON that page.js reads. A card gives its tags by their numbers."""
    tag_numbers: dict[tuple[str, ...], int] = {}
    rows = []
    for card in cards:
        numbers = {tag_numbers.setdefault(tag, len(tag_numbers)) for tag in card.tags}
        rows.append([card.markup, card.search_text, sorted(numbers)])
    data = {"cards": rows, "tags": list(tag_numbers)}
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    # Only `</` and `<!` can end the script element around the JSON, or move its end. Jinja2's
    # `tojson` would escape every `<` and `>`, which makes a page much larger.
    return text.replace("</", "<\\/").replace("<!", "\\u003c!")
