"""Open a file, a list or a data frame, and tell what kind of input it is.

A file's first lines say what kind it is. Every reader is strict, so a file that is taken for the
wrong kind ends in an error, and not in a wrong figure.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from fact_eval.attitude_table.reading import is_surely_table, is_table
from fact_eval.files import Lines, authors_csv, batch, conll, iter_lines, jiant, name_of
from fact_eval.files.authors_csv import HEADER_WITHIN_LINES, CsvHeader, find_header
from fact_eval.files.values import check_whole_characters, fold_keys
from fact_eval.notebooks import as_json_line, items_of, not_records
from fact_eval.problems import FactError
from fact_eval.records import Record

InputKind = Literal["records", "jiant", "conll", "csv", "table", "strings", "empty"]

_SENTENCE_KEYS = frozenset({"id", "text", "output", "targets"}) | batch.SERVICE_KEYS
FOLDED_KEYS = _SENTENCE_KEYS | {"attitudes"}
#: An index, a word and a score. The reader explains a row that a spreadsheet has changed.
_CONLL_LINE = re.compile(r'"?[01][.\de+"]*([\t ,;]+)\S*\1"?(_|DEFAULT|[-−+]?\d)', re.IGNORECASE)
_CONLL_MARK = re.compile(r"\t|\b_\b")
_ONLY_NAMES = re.compile(r'[\w ,;.\t"]+')
#: Records that are damaged, indented or in one list. Their reader says what is wrong.
_BROKEN_RECORDS = re.compile(
    r'\[?\s*\{?$|\{.*"(id|output|targets)"\s*:|\[\s*\{.*"(attitudes|output|targets)"\s*:'
)
#: A document's header, or a sentence after a blank line with an indented word and label below it.
_LABELLED_TEXT = re.compile(
    r"\A(?:#.*\n|\s)*== \S"
    r"|(?:\A|\n\n)\S.*[.!?\"”] *\n[ \t]+\S[^;\n]* (?:CT|P[RS]|U)[-+Uu](?:;|\n|\Z)"
)
_LABELLED_TEXT_WITHIN_LINES = 50
_CHARACTERS_LOOKED_AT = 2_000


@dataclass(frozen=True)
class OpenedInput:
    """A file of a known kind, with all of its lines still to be read."""

    name: str
    kind: InputKind
    lines: Lines
    #: The header of a CSV file.
    header: CsvHeader | None = None
    #: The first object of JSON Lines. In a jiant file it is the first that has a target.
    fields: dict[str, Any] | None = None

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
        return self.kind == "jiant" and jiant.has_prediction(self.fields or {})


#: The path of a file of any kind (`-` is standard input), records, the dicts of JSON Lines or of
#: the table of attitudes, or a data frame, a dataset or a dict of columns with such rows.
Source = (
    Iterable[Record] | Iterable[Mapping[str, Any]] | Mapping[str, Any] | str | Path | OpenedInput
)


def open_input(path: str | Path) -> OpenedInput:
    """Return the file at `path` with its kind. The file is read only once, so it may be a pipe."""
    return identify(name_of(path), iter_lines(path))


def identify(name: str, lines: Lines, field: str | None = None) -> OpenedInput:
    """Tell the kind of a file from its first lines. `field` is where it should have answers."""
    rest = iter(lines)
    seen: list[tuple[int, str]] = []
    filled: list[tuple[int, str]] = []
    objects: list[dict[str, Any]] = []
    for number, line in rest:
        seen.append((number, line))
        if not line.strip() or conll.is_comment(line):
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
    may_be_table = field != "target"  # Other tools call a generated string the target.
    with_target = next(filter(is_table, objects), None)
    if with_target and may_be_table:
        return OpenedInput(name, "table", lines, fields=with_target)
    if objects and "targets" in objects[0] and "attitudes" not in objects[0]:
        with_target = next((each for each in objects if each.get("targets")), objects[0])
        return OpenedInput(name, "jiant", lines, fields=with_target)
    if objects:
        return OpenedInput(name, "records", lines, fields=objects[0])
    starts = [line.strip()[:_CHARACTERS_LOOKED_AT] for _, line in filled]
    is_conll = _is_conll(starts)
    header = find_header(filled, field=None if is_conll else field)
    if header is None and not is_conll and _ONLY_NAMES.fullmatch(starts[0]):
        header = find_header(filled[:1], least=1, field=field)
    if header and may_be_table and is_table(header.columns):
        return OpenedInput(name, "table", lines, header=header)
    if header:
        return OpenedInput(name, "csv", lines, header=header)
    if is_conll:
        return OpenedInput(name, "conll", lines)
    return OpenedInput(name, "records" if _BROKEN_RECORDS.match(starts[0]) else "strings", lines)


def _json_object(line: str) -> dict[str, Any] | None:
    if not line.lstrip().startswith("{"):
        return None
    try:
        # This decoder accepts NaN and lone surrogates, which the reader then names by line.
        return fold_keys(json.loads(line), FOLDED_KEYS)
    except (ValueError, RecursionError):
        return None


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


def open_source(source: Source) -> OpenedInput | Iterable[Record]:
    """Return records as they are, and anything else as a file. A list's items are its lines."""
    if isinstance(source, OpenedInput):
        return source
    if isinstance(source, str | os.PathLike):
        return open_input(os.fspath(source))
    rest: Iterator[Any] = iter(items_of(source))
    for first in rest:
        items = chain([first], rest)
        if isinstance(first, Record):
            return map(_checked_record, items)
        name = "The list" if isinstance(source, list) else f"The {type(source).__name__}"
        if isinstance(first, Mapping) and authors_csv.has_its_columns(first):
            return identify(name, authors_csv.as_lines(items))
        return identify(name, enumerate(map(as_json_line, items), 1))
    return []


def _checked_record(item: object) -> Record:
    if not isinstance(item, Record):
        raise not_records(item)
    if not item.text.isascii():
        check_whole_characters(item.text)
    return item


def rereadable(source: Source) -> OpenedInput | list[Record]:
    """Return `source` held in memory, for a caller that needs it twice."""
    file = open_source(source)
    if isinstance(file, OpenedInput):
        return OpenedInput(file.name, file.kind, list(file.lines), file.header, file.fields)
    return list(file)


def without_labelled_text(file: OpenedInput) -> Lines:
    """Return a file's lines. Raise FactError if they are factbank-db's labelled text."""
    rest = iter(file.lines)
    head = list(islice(rest, _LABELLED_TEXT_WITHIN_LINES))
    if _LABELLED_TEXT.search("\n".join(line[:_CHARACTERS_LOOKED_AT] for _, line in head)):
        raise FactError(
            f"{file.name}: This is labelled text, which factbank-db reads. Convert it with "
            "`factbank-db import text FILE --name NAME` and `factbank-db export NAME --out "
            "NAME.jsonl`."
        )
    return chain(head, rest)
