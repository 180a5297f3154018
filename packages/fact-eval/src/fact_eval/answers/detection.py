"""Find the format and the projection of generated strings, where nobody has named them.

The format is the one whose parser reads the strings best. The projection is narrowed only where
that hides a figure and changes none. Anything less clear is refused.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from heapq import nsmallest
from typing import NamedTuple

from msgspec.structs import replace

from fact_eval.answers.parsing import parse_output, says_nothing, unwrapped
from fact_eval.formats import Parsed, projection_read
from fact_eval.problems import FactError, shown
from fact_eval.projections import narrow
from fact_eval.records import AUTHOR, Record, notes_of

#: Of two formats that read the strings equally well, the earlier is the stricter.
_FORMATS_TO_TRY = (
    "attribute-value-polarity",
    "attribute-value",
    "tuple",
    "json",
    "tree",
    "chain",
    "inline-polarity",
    "inline",
)
#: These formats always give whole chains, so they leave no doubt about the projection.
_CHAIN_FORMATS = ("chain", "tree")
_JSON_MARK = re.compile(r"""\{\s*["'}]|\[\s*[\[("'\]]""")
_LEAD_IN = re.compile(r"[^\t]*\t|\d+[.):]?\s|\w+:\s")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z0-9]+")
#: How many answers each format is tried on, and how many the best one is then checked on.
_ANSWERS_TRIED = 40
_ANSWERS_CHECKED = 400


class _Fit(NamedTuple):
    """How well a format reads some answers. The greater of two fits is the better one."""

    targets_in_text: int
    whole_answers: int
    attitudes: int


def has_known_projection(record: Record) -> bool:
    """Return whether a record's projection is stated, or follows from its format."""
    return record.projection != "chains" or record.states_chains or record.format in _CHAIN_FORMATS


def with_formats(
    records: Sequence[Record], aliases: Mapping[str, str], check: bool = True
) -> list[Record]:
    """Return `records` with a format each. The order of the records does not matter.

    With `check`, raise FactError if most of the answers without a named format do not parse.
    """
    unnamed = [record for record in records if record.format is None and not _is_empty(record)]
    sample = nsmallest(_ANSWERS_CHECKED, unnamed, key=_checksum)
    usual = best_format(sample[:_ANSWERS_TRIED], aliases) if sample else "tuple"

    def with_format(record: Record) -> Record:
        if record.format is not None:
            return record
        # A prompted model slips in and out of JSON, so such an answer is judged by itself.
        if bool(_JSON_MARK.search(record.output or "")) == (usual == "json") or _is_empty(record):
            return replace(record, format=usual)
        others = _FORMATS_TO_TRY if usual == "json" else ("json",)
        return replace(record, format=best_format([record], aliases, (usual, *others)))

    if check:
        whole = [with_format(record) for record in sample if not notes_of(record).truncated]
        _check_most_parse(whole, len(records), aliases)
    return list(map(with_format, records))


def best_format(
    records: Sequence[Record],
    aliases: Mapping[str, str],
    formats: Sequence[str] = _FORMATS_TO_TRY,
) -> str:
    """Return the first of `formats` that reads the records' outputs as well as any other."""
    fits = {}
    for name in formats:
        fit = _fit(records, name, aliases)
        if fit.whole_answers == len(records) and fit.targets_in_text == fit.attitudes > 0:
            return name
        fits[name] = fit
    return max(fits, key=fits.__getitem__)


def _fit(records: Sequence[Record], format: str, aliases: Mapping[str, str]) -> _Fit:
    in_text = whole = attitudes = 0
    for record in records:
        parsed = _parse(record, format, aliases)
        text = record.text.lower()
        in_text += sum(attitude.target.text.lower() in text for attitude in parsed.attitudes)
        whole += _is_whole(record, format, parsed)
        attitudes += len(parsed.attitudes)
    return _Fit(in_text, whole, attitudes)


def _parse(record: Record, format: str, aliases: Mapping[str, str]) -> Parsed:
    output = record.output or ""
    return parse_output(
        output, record.text, format, record.projection, repair=True, aliases=aliases
    )


def _is_whole(record: Record, format: str, parsed: Parsed) -> bool:
    """Return whether all of a record's output was read."""
    if parsed.malformed:
        return False
    answer = unwrapped(record.output or "", record.text) or ""
    if format == "chain":
        # This format would read an id or `Answer:` before the answer as its first target.
        lead = _LEAD_IN.match(answer)
        return lead is None or ("\t" not in lead[0] and lead[0].strip() in record.text)
    if format in ("inline", "inline-polarity") and not parsed.attitudes:
        # With nothing marked, the answer must be the sentence, and not just any prose.
        return _LETTERS_AND_DIGITS.findall(answer) == _LETTERS_AND_DIGITS.findall(record.text)
    return True


def _is_empty(record: Record) -> bool:
    answer = unwrapped(record.output or "", record.text)
    return answer is not None and says_nothing(answer)


def _checksum(record: Record) -> int:
    """Return a number by which records can be sampled, whatever their order."""
    return zlib.crc32(f"{record.text}{record.output}".encode(errors="replace"))


def _check_most_parse(sample: Sequence[Record], total: int, aliases: Mapping[str, str]) -> None:
    """Raise FactError if most of the sampled answers, which are not empty, have a fault."""
    faulty = []
    for record in sample:
        format = str(record.format)
        parsed = _parse(record, format, aliases)
        if not _is_whole(record, format, parsed):
            faulty.append((record, parsed))
    if 2 * len(faulty) <= len(sample):
        return
    record, parsed = faulty[0]
    if len(faulty) == 1 and (parsed.attitudes or total > 1):
        return  # One slip shows nothing about a file.
    part = ""
    if parsed.attitudes and parsed.malformed:
        part = f", in which {shown(parsed.malformed[0])} is malformed"
    raise FactError(
        f"Most answers do not parse in any format. For example, sentence {shown(record.id)} has "
        f"the answer {shown(record.output)}{part}. Name the field that holds the answers with "
        "--field, or translate label words with --label-map. To score the faults as wrong "
        "answers, name the format with --format."
    )


def with_projections(
    records: Sequence[Record],
    aliases: Mapping[str, str],
    gold: Sequence[Record] = (),
    check: bool = True,
) -> list[Record]:
    """Return `records`, which have formats, with a known projection each.

    With `check`, raise FactError if the choice of the projection would change a figure.
    """
    records = [
        replace(record, projection=projection_read(record.format, record.projection))
        for record in records
    ]
    unknown = [record for record in records if not has_known_projection(record)]
    projection = _projection_shown(unknown, aliases, check)
    if gold and all(
        len(narrow(each, projection).attitudes) == len(each.attitudes) for each in gold
    ):
        projection = "chains"  # The answers left out nothing that gold has.
    return [
        record
        if has_known_projection(record)
        else replace(record, projection=projection, states_chains=projection == "chains")
        for record in records
    ]


def _projection_shown(records: Sequence[Record], aliases: Mapping[str, str], check: bool) -> str:
    """Return whose attitudes the outputs report: the author's, other sources', or both."""
    by_author = by_others = 0
    author_is_named = False
    for record in records:
        for attitude in _parse(record, str(record.format), aliases).attitudes:
            if attitude.source:
                by_others += 1
            else:
                by_author += 1
        if record.format == "json" or AUTHOR in (record.output or "").upper():
            author_is_named = True
        if by_author and by_others and author_is_named:
            return "chains"
    if by_author and not by_others:
        return "author-triplets"
    if by_others and not by_author:
        return "source-target"
    if check and by_others > by_author:
        raise FactError(
            f"The answers have {by_others:,} items with a source and {by_author:,} without one, "
            "which are either the author's or have lost their source. Add --projection chains if "
            "they are the author's, or --projection source-target if they are mistakes."
        )
    return "chains"
