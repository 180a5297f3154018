"""Find the format and the projection of generated strings, where nobody has named them.

The format is the one whose parser reads the strings best. The projection is narrowed only where
that hides a figure and changes none. Anything less clear is refused.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from heapq import nsmallest

from msgspec.structs import replace

from fact_eval.answers.parsing import (
    needs_parsing,
    parse_record,
    says_nothing,
    unwrapped,
)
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
#: A row's id or number, or a word such as `Answer:`, before the answer itself.
_LEAD_IN = re.compile(r"[^\t]*\t|\d+[.):]?\s|\w+:\s")
_LETTERS_AND_DIGITS = re.compile(r"[A-Za-z0-9]+")
#: How many answers each format is tried on, and how many the best one is then checked on.
_ANSWERS_TRIED = 40
_ANSWERS_CHECKED = 400


def needs_detection(record: Record) -> bool:
    """Return whether a record's answer is a string whose format or projection is still unknown."""
    return needs_parsing(record) and (record.format is None or not _has_known_projection(record))


def _has_known_projection(record: Record) -> bool:
    return record.projection != "chains" or record.states_chains or record.format in _CHAIN_FORMATS


def detected(
    records: Sequence[Record],
    aliases: Mapping[str, str],
    gold: Sequence[Record] = (),
    check: bool = True,
) -> list[Record]:
    """Return `records` with a format and a projection each, whatever their order.

    With `check`, raise FactError if most answers do not parse, or if the projection is unclear.
    """
    records = [
        replace(record, projection=projection_read(record.format, record.projection))
        for record in _with_formats(records, aliases, check)
    ]
    unknown = [record for record in records if not _has_known_projection(record)]
    projection = _projection_shown(unknown, aliases, check)
    if gold and all(_keeps_all(sentence, projection) for sentence in gold):
        projection = "chains"  # The answers left out nothing that gold has.
    return [
        record
        if _has_known_projection(record)
        else replace(record, projection=projection, states_chains=projection == "chains")
        for record in records
    ]


def _keeps_all(gold: Record, projection: str) -> bool:
    return len(narrow(gold, projection).attitudes) == len(gold.attitudes)


def _with_formats(
    records: Sequence[Record], aliases: Mapping[str, str], check: bool
) -> list[Record]:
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
    records: Sequence[Record], aliases: Mapping[str, str], formats: Sequence[str] = _FORMATS_TO_TRY
) -> str:
    """Return the first of `formats` that reads the records' outputs as well as any other.

    What counts most is how many targets are in their sentences, then how many answers are read
    whole, and then how many attitudes are found.
    """
    fits = {}
    for name in formats:
        in_text = whole = attitudes = 0
        for record in records:
            record = replace(record, format=name)
            parsed = parse_record(record, aliases, repair=True)
            text = record.text.lower()
            in_text += sum(each.target.text.lower() in text for each in parsed.attitudes)
            whole += _is_whole(record, parsed)
            attitudes += len(parsed.attitudes)
        if whole == len(records) and in_text == attitudes > 0:
            return name
        fits[name] = (in_text, whole, attitudes)
    return max(fits, key=lambda name: fits[name])


def _is_whole(record: Record, parsed: Parsed) -> bool:
    """Return whether all of a record's output was read."""
    if parsed.malformed:
        return False
    answer = unwrapped(record.output or "", record.text) or ""
    if record.format == "chain":
        # This format would read an id or `Answer:` before the answer as its first target.
        lead = _LEAD_IN.match(answer)
        return lead is None or ("\t" not in lead[0] and lead[0].strip() in record.text)
    if record.format in ("inline", "inline-polarity") and not parsed.attitudes:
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
        parsed = parse_record(record, aliases, repair=True)
        if not _is_whole(record, parsed):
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


def _projection_shown(records: Sequence[Record], aliases: Mapping[str, str], check: bool) -> str:
    """Return whose attitudes the outputs report: the author's, other sources', or both."""
    by_author = by_others = 0
    author_is_named = False
    for record in records:
        for attitude in parse_record(record, aliases, repair=True).attitudes:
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
