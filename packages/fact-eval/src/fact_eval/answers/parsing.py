"""Parse a generated string in any format, after taking off what a model wraps around it."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from fact_eval.files.values import AttitudeReader
from fact_eval.formats import ANSWER_FORMATS, FORMATS, Parsed, get_format
from fact_eval.formats.base import NOTHING
from fact_eval.formats.spelling import LabelReader
from fact_eval.mentions import occurrences, place, span_of, spelled_out, with_sources_spelled_out
from fact_eval.normalize import has_empty_mention
from fact_eval.problems import FactError, unknown_name
from fact_eval.projections import AUTHOR_PROJECTIONS
from fact_eval.records import (
    MAX_CHAIN_DEPTH,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
    mention_at,
    notes_of,
)

_THOUGHT_TAGS = "think|thinking|thought|reasoning|scratchpad"
_THOUGHT_START = re.compile(rf"<(?:{_THOUGHT_TAGS})>|\[THINK\]|<\|channel\|>analysis", re.I)
_THOUGHT_END = re.compile(
    rf"</(?:{_THOUGHT_TAGS})>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.I
)
_SPECIAL_TOKEN = re.compile(r"</?(?:s|answer)>|<(?:pad|eos|bos|end_of_turn)>|<\|\w{1,30}\|>")
_FENCE = "```"
_FENCE_LANGUAGE = re.compile(r"\A(?:[\w-]*[ \t]*\r?\n|json\b)")
_LIST_MARKER = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+(?=\()", re.MULTILINE)
_NEST = re.compile(r"\(\s*([^()\s][^()]*?)\snest\s*(?=\()")
_BRACKET = re.compile(r"[()]")
_TREE_SEPARATORS = " \t\n,;"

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


def needs_parsing(record: Record) -> bool:
    """Return whether a record's answer is its generated string, and not its `attitudes`."""
    if record.output is None:
        return False
    decoding = notes_of(record).decoding
    if decoding is None:
        return not record.attitudes
    return decoding == "free"


def parse_record(
    record: Record, aliases: Mapping[str, str] | None = None, repair: bool = False
) -> Parsed:
    """Return what `parse_output` reads in a record's string, whose format must be known."""
    output, format = record.output or "", str(record.format)
    return parse_output(
        output, record.text, format, record.projection, repair=repair, aliases=aliases
    )


def parse_output(
    output: str,
    text: str,
    format: str,
    projection: str = "chains",
    *,
    repair: bool = False,
    aliases: Mapping[str, str] | None = None,
) -> Parsed:
    """Return what a system wrote for the sentence `text`. Mentions found in it get offsets.

    With `repair`, a label that is one edit away from a single label word is read as that word.
    """
    if format not in ANSWER_FORMATS:
        raise unknown_name("output format", format, ANSWER_FORMATS)
    answer = unwrapped(output, text)
    if answer is None:
        return Parsed((), ("a thought that never ends",))
    if says_nothing(answer):
        return Parsed(())
    if "\n" in answer and format not in ("json", "chain", "inline", "inline-polarity"):
        answer = _without_prose(answer)
    if projection in AUTHOR_PROJECTIONS:
        # A list of the author's pairs may name the author, or stray to other sources.
        projection = "author-triplets"
    if format in FORMATS:
        parsed = get_format(format).parse(answer, text, projection, repair=repair, aliases=aliases)
        return _with_chains_read(parsed, text)
    labels = LabelReader(aliases or {}, repair)
    if format == "tree":
        items = list(_tree_items(answer, (), text, labels))
    else:
        items = list(_json_items(answer, text, projection, labels))
    attitudes = [item for item in items if isinstance(item, Attitude)]
    malformed = [item for item in items if isinstance(item, str)]
    return Parsed(tuple(place(attitudes, text)), tuple(malformed), labels.repairs)


def says_nothing(answer: str) -> bool:
    """Return whether an answer is empty, or is the word for nothing to report."""
    return answer.strip().lower() in ("", NOTHING)


def unwrapped(output: str, text: str) -> str | None:
    """Return the answer in an output, or None if the model was cut off while it was thinking.

    The answer comes after the model's thoughts, and is in the last code fence if there is one.
    Special tokens and list markers are removed. A mark that the sentence has too is left alone.
    """
    if "<" in output or "THINK]" in output:
        if not _THOUGHT_END.search(text) and not _THOUGHT_START.search(text):
            output = _THOUGHT_END.split(output)[-1]
            if _THOUGHT_START.search(output):
                return None
        if not _SPECIAL_TOKEN.search(text):
            output = _SPECIAL_TOKEN.sub("", output)
    if _FENCE in output and _FENCE not in text:
        fenced = output.split(_FENCE)[1::2]
        output = _FENCE_LANGUAGE.sub("", fenced[-1])
    output = output.strip()
    may_be_list = "\n" in output or output.startswith(("- (", "* (", "• (", "1. ("))
    if may_be_list and not _LIST_MARKER.search(text):
        output = _LIST_MARKER.sub("", output)
    return output


def _without_prose(answer: str) -> str:
    """Return a list of bracketed items without the lines that introduce it and close it."""
    lines = [line.strip() for line in answer.split("\n")]
    if not any(line.startswith("(") for line in lines):
        return answer
    while not lines[0].startswith("(") and (lines[0].endswith(":") or "(" not in lines[0]):
        del lines[0]
    while not _BRACKET.search(lines[-1]):
        del lines[-1]
    return "\n".join(lines)


def _with_chains_read(parsed: Parsed, text: str) -> Parsed:
    """Return `parsed` with a source such as `the author` or `Wu > Ana` read as what it spells."""
    has_unplaced_source = any(
        source.start is None and source.text not in UNPLACED_SOURCES
        for attitude in parsed.attitudes
        for source in attitude.source
    )
    if not has_unplaced_source:
        return parsed
    attitudes = with_sources_spelled_out(parsed.attitudes, text)
    return Parsed(tuple(place(attitudes, text)), parsed.malformed, parsed.repairs)


def _tree_items(
    trees: str, chain: tuple[Mention, ...], text: str, labels: LabelReader
) -> Iterator[Attitude | str]:
    """Yield the attitudes and malformed fragments of BeLeaf's trees: `(Wu nest (rose true))`."""
    for tree, is_balanced in _sibling_trees(trees):
        nest = _NEST.match(tree)
        if not is_balanced:
            yield tree
        elif nest and len(chain) < MAX_CHAIN_DEPTH:
            longer_chain = (*chain, Mention(nest[1].strip()))
            yield from _tree_items(tree[nest.end() : -1], longer_chain, text, labels)
        else:
            yield _read_leaf(tree[1:-1], spelled_out(chain, text), labels) or tree


def _sibling_trees(trees: str) -> Iterator[tuple[str, bool]]:
    """Yield each balanced tree with True, and whatever stands between them with False."""
    depth = start = 0
    for bracket in _BRACKET.finditer(trees):
        if bracket[0] == "(":
            if depth == 0:
                between = trees[start : bracket.start()].strip(_TREE_SEPARATORS)
                if between:
                    yield between, False
                start = bracket.start()
            depth += 1
        elif depth:
            depth -= 1
            if depth == 0:
                yield trees[start : bracket.end()], True
                start = bracket.end()
    rest = trees[start:].strip(_TREE_SEPARATORS)
    if rest:
        yield rest, False


def _read_leaf(body: str, chain: tuple[Mention, ...], labels: LabelReader) -> Attitude | None:
    words = body.split()
    if len(words) < 2 or _BRACKET.search(body):
        return None
    label_length = 1
    # `possibly true` is one label, and `not true` is none. Neither may be read as `true`.
    if len(words) > 2 and labels.exact(" ".join(words[-2:])):
        label_length = 2
    elif len(words) > 2 and words[-2].lower() == "not":
        return None
    label = labels.read([" ".join(words[-label_length:])])
    if label is None:
        return None
    return Attitude(chain, Mention(" ".join(words[:-label_length])), label)


def _json_items(
    output: str, text: str, projection: str, labels: LabelReader
) -> Iterator[Attitude | str]:
    """Yield a JSON answer's attitudes and malformed fragments. Prose around JSON is ignored."""
    values, is_broken = _json_values(_python_as_json(output))
    if is_broken:
        yield output[-_SHOWN_END:]
    for value in values:
        for item in _items(value, labels):
            attitude = _attitude(item, text, projection == "opinion", labels)
            if attitude:
                yield attitude
            elif not is_broken:  # Otherwise it may be a piece of the broken item, counted above.
                yield json.dumps(item, ensure_ascii=False).encode(errors="replace").decode()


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
    if has_empty_mention(attitude):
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
