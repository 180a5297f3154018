"""Which format and projection a file's strings are in, where the file does not say."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from fact_eval.answers.parsing import parse_output, unwrapped
from fact_eval.formats.spelling import LABEL_WORDS
from fact_eval.records import AUTHOR, Record

_SIGN = r"\s*(?:positive|negative|unknown)\s*"
_STRENGTH = r"\s*(?:possibly )?(?:true|unknown)\s*"
_CHAIN_LABEL = "|".join([*LABEL_WORDS, r"(?:CT|PR|PS)[+-]", "UU"])
#: The first that fits names an output's format.
_SHAPES = {
    "inline-polarity": rf"\|{_STRENGTH}[|,]{_SIGN}\]",
    "inline": r"\|[^\[\]|]{1,40}\]",
    "json": r"""\{\s*"|\[\s*[\["]|\A\[\s*\]\Z|\A\{\s*\}\Z""",
    "attribute-value-polarity": rf"=[^()=]{{1,200}},{_STRENGTH},{_SIGN}\)",
    "attribute-value": r"\(\s*(?:source|target)\s*=",
    "tree": r"\snest\s*\(|\A\([^\s(),]+ [^\s(),]+\)",
    "tuple": r"\A\(|\([^(),]{1,200},[^()]{1,200}\)\s*(?:;|\Z)",
    "chain": rf"\A[^,]{{1,400}} (?:{_CHAIN_LABEL})(?:[ ,]|\Z)",
}
_PATTERNS = {name: re.compile(shape, re.IGNORECASE) for name, shape in _SHAPES.items()}
_WHOLE_CHAINS = ("chain", "tree")
#: A few pairs among this many times more triplets are triplets that lost their source.
_TRIPLETS_FOR_EACH_SLIP = 2


def is_settled(record: Record) -> bool:
    """Whether a record says how to read its output. `chains` may be only the default."""
    return record.format in _WHOLE_CHAINS or (bool(record.format) and record.projection != "chains")


def settle(
    records: Sequence[Record], aliases: Mapping[str, str], projection: str | None = None
) -> list[Record]:
    """`records` with a format and a projection each, decided over them all, in any order."""
    records = _with_formats(records, bool(aliases))
    unsettled = [record for record in records if not is_settled(record)]
    projection = projection or _projection(unsettled, aliases)
    return [r if is_settled(r) else replace(r, projection=projection) for r in records]


def _with_formats(records: Sequence[Record], own_labels: bool) -> list[Record]:
    shapes = [record.format or _shape(record) for record in records]
    votes = Counter(shapes)
    # With a user's own label words, a chain has no shape that marks it.
    unmarked = "chain" if own_labels else "tuple"
    usual = max(filter(votes.get, _SHAPES), key=votes.__getitem__, default=unmarked)
    return [
        # A prompted model slips in and out of JSON.
        replace(record, format=shape if shape and "json" in (shape, usual) else usual)
        if record.format is None
        else record
        for record, shape in zip(records, shapes, strict=True)
    ]


def _shape(record: Record) -> str | None:
    answer = unwrapped(record.output or "", record.text)
    fitting = (name for name, pattern in _PATTERNS.items() if pattern.search(answer))
    return next((name for name in fitting if not _PATTERNS[name].search(record.text)), None)


def _projection(records: Sequence[Record], aliases: Mapping[str, str]) -> str:
    """Whose attitudes the strings report: the author's, other sources', or both."""
    authors = others = 0
    author_named = False
    for record in records:
        output, format = record.output or "", record.format or "tuple"
        parsed = parse_output(output, record.text, format, repair=True, aliases=aliases)
        reported = sum(1 for attitude in parsed.attitudes if attitude.source)
        authors, others = authors + len(parsed.attitudes) - reported, others + reported
        author_named = author_named or AUTHOR in output.upper() or format == "json"
        if authors and others and author_named:
            return "chains"
    if not others:
        return "author-triplets" if authors else "chains"
    return "source-target" if authors * _TRIPLETS_FOR_EACH_SLIP <= others else "chains"
