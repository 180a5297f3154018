"""Tell the kind of an input from its first lines.

Every reader is strict, so a file that is taken for the wrong kind ends in an error, and not in a
wrong figure.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from fact_eval.attitude_table import is_surely_table, is_table
from fact_eval.files import Lines, batch, conll, jiant
from fact_eval.files.authors_csv import HEADER_WITHIN_LINES, CsvHeader, find_header
from fact_eval.files.values import fold_keys
from fact_eval.records import Record

#: `memory` is a list of `Record` objects, which need no reading.
InputKind = Literal["records", "jiant", "conll", "csv", "table", "strings", "empty", "memory"]

_SENTENCE_KEYS = frozenset({"id", "text", "output", "targets"}) | batch.SERVICE_KEYS
FOLDED_KEYS = _SENTENCE_KEYS | {"attitudes"}
#: A sentence's first token: 0 or 1, a word and a score, with one separator between them. It also
#: matches what a spreadsheet makes of that line, so that the CoNLL reader can explain the fault.
_CONLL_LINE = re.compile(r'"?[01][.\de+"]*([\t ,;]+)\S*\1"?(_|DEFAULT|[-−+]?\d)', re.IGNORECASE)
_CONLL_MARK = re.compile(r"\t|\b_\b")
#: A line with none of the brackets of an answer, which may be a header with one known column.
_ONLY_NAMES = re.compile(r'[\w ,;.\t"]+')
#: Records that are damaged, indented or in one list. Their reader says what is wrong.
_BROKEN_RECORDS = re.compile(
    r'\[?\s*\{?$|\{.*"(id|output|targets)"\s*:|\[\s*\{.*"(attitudes|output|targets)"\s*:'
)
CHARACTERS_LOOKED_AT = 2_000


@dataclass(frozen=True)
class OpenedInput:
    """An input of a known kind, with all of its lines or records still to be read."""

    name: str
    kind: InputKind
    lines: Lines = ()
    #: The header of a CSV file.
    header: CsvHeader | None = None
    #: The first object of JSON Lines. In a jiant file it is the first that has a target.
    fields: dict[str, Any] | None = None
    records: Iterable[Record] = ()

    @property
    def is_json(self) -> bool:
        """Whether it is JSON Lines with an object for each sentence."""
        return self.fields is not None

    @property
    def columns(self) -> list[str]:
        """The names of its columns, or of the fields of its first object."""
        return self.header.columns if self.header else list(self.fields or {})

    @property
    def is_corpus(self) -> bool:
        """Whether it has labels in another form than records, as jiant and CoNLL files do."""
        if self.kind == "table":
            return is_surely_table(self.columns)
        if self.header:
            return self.header.has_gold or self.header.has_prediction
        return self.kind in ("jiant", "conll")

    @property
    def holds_both(self) -> bool:
        """Whether it has a system's predictions in the place that its kind has for them."""
        if self.header:
            return self.header.has_prediction
        return self.kind == "jiant" and jiant.has_jiant_prediction(self.fields or {})


def identify(name: str, lines: Lines, field: str | None = None) -> OpenedInput:
    """Tell the kind of a file from its first lines. `field` is where it should have answers."""
    rest = iter(lines)
    seen: list[tuple[int, str]] = []
    filled: list[tuple[int, str]] = []
    objects: list[dict[str, Any]] = []
    for number, line in rest:
        seen.append((number, line))
        if not line.strip() or conll.is_conll_comment(line):
            continue
        filled.append((number, line))
        fields = _json_object(line)
        # An object with none of a sentence's keys is itself an answer, such as {"said": "true"}.
        if fields is not None and (field or not _SENTENCE_KEYS.isdisjoint(fields)):
            objects.append(fields)
        waits_for_target = fields is not None and fields.get("targets") == []
        if len(filled) >= HEADER_WITHIN_LINES and not waits_for_target:
            break
    lines = chain(seen, rest)
    if not filled:
        return OpenedInput(name, "empty", lines)
    if objects:
        kind, fields = _kind_of_json(objects, field)
        return OpenedInput(name, kind, lines, fields=fields)
    kind, header = _kind_of_text(filled, field)
    return OpenedInput(name, kind, lines, header)


def _json_object(line: str) -> dict[str, Any] | None:
    if not line.lstrip().startswith("{"):
        return None
    try:
        # This decoder accepts NaN and lone surrogates, which the reader then names by line.
        return fold_keys(json.loads(line), FOLDED_KEYS)
    except (ValueError, RecursionError):
        return None


def _kind_of_json(
    objects: list[dict[str, Any]], field: str | None
) -> tuple[InputKind, dict[str, Any]]:
    """Return the kind of JSON Lines that starts with `objects`, and the object that shows it."""
    for fields in objects:
        if is_table(fields, field):
            return "table", fields
    first = objects[0]
    if "targets" in first and "attitudes" not in first:
        return "jiant", next((each for each in objects if each.get("targets")), first)
    return "records", first


def _kind_of_text(
    lines: list[tuple[int, str]], field: str | None
) -> tuple[InputKind, CsvHeader | None]:
    """Return the kind of a file whose first lines are not JSON, and its header if it is CSV."""
    starts = [line.strip()[:CHARACTERS_LOOKED_AT] for _, line in lines]
    is_conll = _is_conll(starts)
    header = find_header(lines, field=None if is_conll else field)
    if header is None and not is_conll and _ONLY_NAMES.fullmatch(starts[0]):
        header = find_header(lines[:1], least=1, field=field)
    if header:
        return "table" if is_table(header.columns, field) else "csv", header
    if is_conll:
        return "conll", None
    return "records" if _BROKEN_RECORDS.match(starts[0]) else "strings", None


def _is_conll(lines: Sequence[str]) -> bool:
    """Return whether most of the lines are tokens.

    Prose such as "1 in 3 voters" starts like a token too, but has no tab and no lone `_`.
    """
    numbered = [line for line in lines if line.lstrip('"')[:1].isdigit()]
    return (
        2 * len(numbered) > len(lines)
        and any(map(_CONLL_MARK.search, numbered))
        and any(map(_CONLL_LINE.match, numbered))
    )
