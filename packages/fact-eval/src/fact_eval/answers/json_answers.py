"""Answers that a prompted model gives as JSON, in the shapes that such models choose."""

import ast
import json
import re
from typing import Any

from msgspec.structs import replace

from fact_eval.files.values import AttitudeReader
from fact_eval.formats.spelling import LabelReader
from fact_eval.mentions import occurrences, span_of
from fact_eval.problems import FactError
from fact_eval.records import UNPLACED_SOURCES, Attitude, Mention, mention_at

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
_PYTHON_OPENING = re.compile(r"""(?:[\[({]\s*)+'|\[\s*\(""")
#: Each failed try may read the rest of the answer, so their number is limited.
_MOST_FAILED_TRIES = 4
_SHOWN_END = 80
_NUMBERED = re.compile(r"(.*\S) ?#([0-9]{1,6})", re.DOTALL)


def parse_json(
    output: str, text: str, projection: str, labels: LabelReader
) -> tuple[list[Attitude], list[str]]:
    """Return an answer's attitudes, and its items that are none. Prose around JSON is ignored."""
    values, is_broken = _json_values(_python_as_json(output))
    attitudes = []
    malformed = [output[-_SHOWN_END:]] if is_broken else []
    for value in values:
        for item in _items(value, labels):
            attitude = _attitude(item, text, projection == "opinion", labels)
            if attitude:
                attitudes.append(attitude)
            elif not is_broken:  # Otherwise it may be a piece of the broken item, counted above.
                written = json.dumps(item, ensure_ascii=False)
                malformed.append(written.encode(errors="replace").decode())
    return attitudes, malformed


def _python_as_json(output: str) -> str:
    """Return JSON for a list or dict as Python prints it, and any other answer as it is."""
    if not _PYTHON_OPENING.match(output):
        return output
    try:
        return json.dumps(ast.literal_eval(output))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return output


def _json_values(output: str) -> tuple[list[Any], bool]:
    """Return the JSON values in `output`, and whether any is broken.

    A list that is cut off gives those of its items that are whole.
    """
    decoder = json.JSONDecoder()
    values = []
    position = failed_tries = 0
    while failed_tries < _MOST_FAILED_TRIES:
        opening = _OPENING.search(output, position)
        if not opening:
            break
        try:
            value, position = decoder.raw_decode(output, opening.start())
            values.append(value)
        except (ValueError, RecursionError):
            failed_tries += 1
            position = opening.start() + 1
    return values, failed_tries > 0 or not values


def _items(value: Any, labels: LabelReader) -> list[Any]:
    """Return the items of a list or an object. Each should describe one attitude."""
    if isinstance(value, list):
        ends_with_label = value and isinstance(value[-1], str) and labels.exact(value[-1])
        return [value] if ends_with_label else value  # ["Wu", "double", "true"] is one item.
    if "target" in _with_usual_keys(value):
        return [value]
    lists = [inner for inner in value.values() if isinstance(inner, list)]
    if lists:  # {"attitudes": [...]}
        return [item for inner in lists for item in inner]
    return [[target, label] for target, label in value.items()]  # {"said": "true"}


def _with_usual_keys(item: dict[str, Any]) -> dict[str, Any]:
    fields = {key.strip().lower(): value for key, value in item.items()}
    for synonym, usual in _SYNONYMS.items():
        if synonym in fields:
            fields.setdefault(usual, fields[synonym])
    return fields


def _attitude(item: Any, text: str, is_opinion: bool, labels: LabelReader) -> Attitude | None:
    """Return the attitude that an item describes, or None if it is malformed."""
    if isinstance(item, list) and len(item) >= 2:
        *sources, target, written = [*item, None] if is_opinion else item
        chain = sources[0] if len(sources) == 1 else sources
        item = {"source": chain, "target": target, "label": written}
    if not isinstance(item, dict):
        return None
    fields = _with_usual_keys(item)
    fields["source"] = fields.get("source") or []
    written = fields.pop("label", None)
    try:
        attitude = AttitudeReader(text, predicted=True).read(fields)
    except (FactError, RecursionError):
        return None
    if not all(mention.text.strip() for mention in (*attitude.source, attitude.target)):
        return None
    if "#" in attitude.target.text or attitude.source:
        chain = tuple(_at_occurrence(source, text) for source in attitude.source)
        attitude = replace(attitude, source=chain, target=_at_occurrence(attitude.target, text))
    if is_opinion:
        return replace(attitude, label=None)
    if written is None:
        return attitude if attitude.label or attitude.score is not None else None
    label = labels.read([str(written)])  # JSON's own true and false are label words too.
    return replace(attitude, label=label) if label else None


def numbered_mention(mention: Mention, text: str) -> str:
    """Return a mention as an answer names it: `said`, or `said#2` if the word is repeated."""
    spans = occurrences(mention.text, text)
    span = span_of(mention)
    if span not in spans or (len(spans) == 1 and mention.text not in UNPLACED_SOURCES):
        return mention.text
    number = str(spans.index(span) + 1)
    while occurrences(f"{mention.text}#{number}", text):  # The sentence itself has `said#2`.
        number = f"0{number}"
    return f"{mention.text}#{number}"


def _at_occurrence(mention: Mention, text: str) -> Mention:
    """Return the mention that `said#2` stands for, and any other mention as it is."""
    numbered = _NUMBERED.fullmatch(mention.text) if "#" in mention.text else None
    if not numbered or mention.start is not None or occurrences(mention.text, text):
        return mention
    words, number = numbered[1], int(numbered[2])
    spans = occurrences(words, text)
    if 1 <= number <= len(spans):
        return mention_at(text, *spans[number - 1])
    return Mention(words)
