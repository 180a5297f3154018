"""The frame of a page: one file with its own style and script, and a list of sentences to filter.

All markup is made here in Python, with users' text escaped. The script only chooses what to show.
"""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import NamedTuple

from fact_eval.labels import LABELS
from fact_eval.records import Attitude, Record
from fact_eval.views.segments import MEANINGS, segments

CARDS_AT_ONCE = 50
_CLASSES = dict(zip(LABELS, ("ctp", "prp", "uu", "prn", "ctn"), strict=True))
LABEL_FILTER = {label: f"{label} {meaning}" for label, meaning in MEANINGS.items()}


class Page(str):
    """A whole HTML document. A notebook shows it in a frame, apart from its own styles."""

    def _repr_html_(self) -> str:
        style = "width:100%;height:640px;border:0;resize:vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self)}"></iframe>'


class Card(NamedTuple):
    """One sentence's markup, the text that a search looks in, and its tags.

    A tag has a value for each filter. The card shows if one tag meets all the filters together.
    """

    markup: str
    text: str
    tags: Iterable[tuple[str, ...]]


def page(
    title: str, intro: str, filters: Mapping[str, Mapping[str, str]], cards: Sequence[Card]
) -> Page:
    """The document. `intro` is markup, and `filters` names each menu's values and their titles."""
    style, script = (
        files(__package__).joinpath(name).read_text(encoding="utf-8")
        for name in ("page.css", "page.js")
    )
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    first = "".join(card.markup for card in cards[:CARDS_AT_ONCE])
    return Page(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>{intro}\n<h2>Sentences</h2>{_legend()}{_controls(filters)}\n"
        f'<main id="cards" data-size="{CARDS_AT_ONCE}">{first}</main>'
        "<noscript><p>Further sentences and the filters need JavaScript.</p></noscript>\n"
        f'<script type="application/json" id="data">{_data(cards)}</script>\n'
        f"<script>{script}</script></body></html>\n"
    )


def _data(cards: Sequence[Card]) -> str:
    tags: dict[tuple[str, ...], int] = {}
    rows = [
        # Escaped like the markup, so that nothing in the data can end its script element.
        [card.markup, escape(card.text), sorted({tags.setdefault(t, len(tags)) for t in card.tags})]
        for card in cards
    ]
    return json.dumps(
        {"cards": rows, "tags": list(tags)}, ensure_ascii=False, separators=(",", ":")
    )


def _controls(filters: Mapping[str, Mapping[str, str]]) -> str:
    menus = "".join(
        f'<label>{name.capitalize()} <select id="{name}"><option value="">any</option>'
        + "".join(
            f'<option value="{key}">{escape(title)}</option>' for key, title in choices.items()
        )
        + "</select></label>"
        for name, choices in filters.items()
    )
    return (
        f'<div id="filters"><label>Text <input id="search" type="search"></label>{menus}'
        '<span id="paging"><output id="count" aria-live="polite"></output>'
        '<button id="previous">Previous</button><button id="next">Next</button></span></div>'
    )


def _legend() -> str:
    entries = (f"<span>{chip(label)} {meaning}</span>" for label, meaning in MEANINGS.items())
    return f'<p class="legend">{"".join(entries)}</p>'


def chip(label: str | None) -> str:
    """A label's badge. Its text and its border tell it apart without colour."""
    return f"<b class={_CLASSES[label]}>{label}</b>" if label else ""


def sentence_card(record: Record, attitudes: Sequence[Attitude], table: str) -> str:
    """A sentence with its targets marked by the author's labels, above a table about it."""
    sentence = "".join(
        f"<mark class={_CLASSES.get(label or '', 'other')}>{escape(words)}</mark>"
        + (f"<sup>{label}</sup>" if label else "")
        if is_target
        else escape(words)
        for words, is_target, label in segments(record.text, attitudes)
    )
    return f"<article><h3>{escape(record.id)}</h3><p dir=auto>{sentence}</p>{table}</article>"


def figures_table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """A table of plain cells, with a header row and `left` columns of names."""
    head = "".join(f"<th{' class=name' * (i < left)}>{escape(c)}" for i, c in enumerate(rows[0]))
    body = "".join(
        "<tr>" + "".join(f"<{'th' if i < left else 'td'}>{escape(c)}" for i, c in enumerate(row))
        for row in rows[1:]
    )
    return f"<div class=wide><table class=figures><thead><tr>{head}<tbody>{body}</table></div>"
