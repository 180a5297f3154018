"""A generated string as attitudes: any output format, BeLeaf's trees or JSON, fenced or not."""

import re
from collections.abc import Mapping
from functools import cache

from fact_eval.answers.json_answers import parse_json
from fact_eval.answers.trees import parse_trees
from fact_eval.formats import ANSWER_FORMATS, FORMATS, Parsed, get_format
from fact_eval.formats.base import NOTHING
from fact_eval.formats.placing import place
from fact_eval.formats.spelling import LabelReader
from fact_eval.problems import unknown_name

_FENCE = "```"
_LANGUAGE = re.compile(r"\A(?:[\w-]*[ \t]*\r?\n|json\b)")
_LIST_MARKER = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+(?=\()", re.MULTILINE)
_format_named = cache(get_format)


def parse_output(
    output: str,
    text: str,
    format: str,
    projection: str = "chains",
    *,
    repair: bool = False,
    aliases: Mapping[str, str] | None = None,
) -> Parsed:
    """Read what a system wrote for the sentence `text`. Mentions found in it get offsets."""
    answer = unwrapped(output, text)
    if format in FORMATS:
        return _format_named(format).parse(answer, text, projection, repair=repair, aliases=aliases)
    if format not in ANSWER_FORMATS:
        raise unknown_name("output format", format, ANSWER_FORMATS)
    if answer.lower() in ("", NOTHING):
        return Parsed(())
    reader = LabelReader(aliases or {}, repair)
    attitudes, malformed = (
        parse_trees(answer, reader)
        if format == "tree"
        else parse_json(answer, text, projection, reader)
    )
    return Parsed(tuple(place(attitudes, text)), tuple(malformed), reader.repairs)


def unwrapped(output: str, text: str) -> str:
    """The answer itself: what the last code fence holds, and list items without their markers."""
    if _FENCE in output and _FENCE not in text:
        output = _LANGUAGE.sub("", output.split(_FENCE)[1::2][-1])
    if "\n" in output or output.startswith(("- (", "* (", "1. (")):
        output = output if _LIST_MARKER.search(text) else _LIST_MARKER.sub("", output)
    return output.strip()
