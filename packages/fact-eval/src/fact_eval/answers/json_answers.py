"""Answers that a prompted model gives as JSON, in the shapes that such models choose."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from fact_eval.files.attitudes import read_attitude
from fact_eval.formats.spelling import LabelReader
from fact_eval.normalize import has_empty_mention
from fact_eval.problems import FactError
from fact_eval.records import Attitude, names_author

_SYNONYMS = {
    "event": "target",
    "holder": "source",
    "sources": "source",
    "chain": "source",
    "factuality": "label",
    "belief": "label",
    "value": "label",
}
_OPENING = re.compile(r"""\[\s*[\[{\]"]|\{""")
_MOST_FAULTS = 4


def parse_json(
    output: str, text: str, projection: str, reader: LabelReader
) -> tuple[list[Attitude], list[str]]:
    """The attitudes of an answer, and the items that are none. Prose around JSON is ignored."""
    values, broken = _values(output)
    attitudes, malformed = [], [broken] if broken else []
    for item in (item for value in values for item in _items(value, reader)):
        if attitude := _attitude(item, text, projection == "opinion", reader):
            attitudes.append(attitude)
        elif not broken:  # or it may be a piece of the broken item, which is counted
            malformed.append(json.dumps(item, ensure_ascii=False).encode(errors="replace").decode())
    return attitudes, malformed


def _values(output: str) -> tuple[list[Any], str | None]:
    """The JSON values in `output`, and its broken end. A cut-off list gives its whole items."""
    decoder, values = json.JSONDecoder(), []
    position = faults = 0
    while faults < _MOST_FAULTS and (opening := _OPENING.search(output, position)):
        try:
            value, position = decoder.raw_decode(output, opening.start())
            values.append(value)
        except (ValueError, RecursionError):
            faults, position = faults + 1, opening.start() + 1
    return values, output[-80:] if faults or not values else None


def _items(value: Any, reader: LabelReader) -> Iterator[Any]:
    if isinstance(value, list):
        single = value and isinstance(value[-1], str) and reader.exact(value[-1])
        yield from [value] if single else value
    elif "target" in _named(value):
        yield value
    elif lists := [inner for inner in value.values() if isinstance(inner, list)]:
        yield from (item for inner in lists for item in inner)  # {"attitudes": [...]}
    else:
        yield from map(list, value.items())  # {"said": "true"}


def _named(item: dict[str, Any]) -> dict[str, Any]:
    lowered = {key.strip().lower(): value for key, value in item.items()}
    return {_SYNONYMS[key]: lowered[key] for key in _SYNONYMS if key in lowered} | lowered


def _attitude(item: Any, text: str, opinion: bool, reader: LabelReader) -> Attitude | None:
    if isinstance(item, list) and len(item) >= 2:
        *sources, target, label = [*item, None] if opinion else item
        chain = sources[0] if len(sources) == 1 else sources
        item = {"source": chain, "target": target, "label": label}
    if not isinstance(item, dict):
        return None
    fields = _named(item)
    written = fields.pop("label", None)
    if isinstance(written, bool):  # JSON's own true and false
        written = str(written).lower()
    label = None if opinion or written is None else reader.read([str(written)])
    try:
        fields["source"] = _without_author(fields.get("source"), text)
        attitude = read_attitude(fields, text, predicted=True, aliases=None)
    except (FactError, RecursionError):
        return None
    judged = opinion or label or (written is None and attitude.score is not None)
    return replace(attitude, label=label) if judged and not has_empty_mention(attitude) else None


def _without_author(source: Any, text: str) -> list[Any]:
    chain = source if isinstance(source, list) else [source] if source else []
    first = chain[0] if chain else None
    return chain[1:] if isinstance(first, str) and names_author(first, text) else chain
