"""Gold and predictions from whatever file a user has. Its first lines say what kind it is."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from fact_eval.answers import parse_output, settle
from fact_eval.files import jiant
from fact_eval.files.authors_csv import HEADER_WITHIN_LINES, Header, find_header, parse_csv
from fact_eval.files.conll import is_comment, parse_conll
from fact_eval.files.jsonl import numbered_record, parse_objects, read_output
from fact_eval.files.text import Lines, at_line, iter_lines, name_of
from fact_eval.files.values import fold_keys, shown
from fact_eval.options import Options
from fact_eval.problems import FactError
from fact_eval.records import Record

#: An index, a word and a score. The reader explains a row that a spreadsheet has changed.
_CONLL_LINE = re.compile(r'"?[01][.\de+"]*([\t ,;]+)\S*\1"?(_|DEFAULT|[-−+]?\d)', re.IGNORECASE)
_CONLL_MARK = re.compile(r"\t|\b_\b")
_NAMES = re.compile(r'[\w ,;\t"]+')
_RECORD_KEYS = frozenset({"id", "text", "attitudes", "output", "targets"})
#: Records that are damaged, indented or in one list: their reader says what is wrong.
_BROKEN_RECORDS = re.compile(
    r'\[?\s*\{?$|\{.*"(id|output|targets)"\s*:|\[\s*\{.*"(attitudes|output|targets)"\s*:'
)


@dataclass(frozen=True)
class Opened:
    """A file of a known kind, with its lines still to be read."""

    name: str
    kind: str
    lines: Lines
    header: Header | None = None
    #: The fields of its first JSON object that has any target.
    fields: dict[str, Any] | None = None

    @property
    def holds_both(self) -> bool:
        """Whether it has a system's predictions beside the gold."""
        if self.kind == "jiant":
            with suppress(FactError):  # the reader names the line
                return jiant.has_prediction(self.fields or {})
        return self.header is not None and self.header.has_prediction


#: Records in memory, or the path of any file that can be read. `-` is standard input.
Source = Iterable[Record] | str | Path | Opened


class Predictions(NamedTuple):
    """A system's records. A generated string is unread in `output`, and the text may be empty."""

    records: Iterable[Record]
    #: What pairs them with gold: `id`, `text` or `order`.
    join: str = "id"
    #: CoNLL keeps the sentences without a target, which jiant's files drop.
    keeps_empty: bool = False


def rereadable(source: Source) -> Source:
    """`source` held in memory, for those who need it twice: a pipe can be read only once."""
    file = open_input(source) if isinstance(source, str | Path) else source
    if isinstance(file, Opened):
        return Opened(file.name, file.kind, list(file.lines), file.header, file.fields)
    return list(file)


def open_input(path: str | Path) -> Opened:
    """Tell records, jiant, CoNLL, CSV and bare strings apart, reading the file only once."""
    rest = iter_lines(path)
    first: list[tuple[int, str]] = []
    filled: list[tuple[int, str]] = []
    for number, line in rest:
        first.append((number, line))
        filled += [(number, line)] * bool(line.strip() and not is_comment(line))
        if len(filled) >= HEADER_WITHIN_LINES and not _lacks_targets(line):
            break
    opened = partial(Opened, name_of(path), lines=chain(first, rest))
    objects = [fields for _, line in filled if (fields := _object(line))]
    if objects and "targets" in objects[0] and "attitudes" not in objects[0]:
        return opened("jiant", fields=next((f for f in objects if f.get("targets")), objects[0]))
    if objects:
        return opened("records", fields=objects[0])
    if header := find_header(filled):
        return opened("csv", header=header)
    lines = [line.strip()[:2000] for _, line in filled]
    if not lines:
        return opened("empty")
    if _is_conll(lines):
        return opened("conll")
    if _NAMES.fullmatch(lines[0]) and (header := find_header(filled[:1], least=1)):
        return opened("csv", header=header)  # its reader says which column is missing
    return opened("records" if _BROKEN_RECORDS.match(lines[0]) else "strings")


def _is_conll(lines: list[str]) -> bool:
    """Prose such as "1 in 3 voters" starts like a token too, but has no tab and no lone `_`."""
    numbered = [line for line in lines if line.lstrip('"')[:1].isdigit()]
    marked = any(map(_CONLL_MARK.search, numbered))
    return 2 * len(numbered) > len(lines) and marked and any(map(_CONLL_LINE.match, numbered))


def _lacks_targets(line: str) -> bool:
    return (_object(line) or {}).get("targets") == []


def _object(line: str) -> dict[str, Any] | None:
    """A line's fields, if it is a sentence's and not an answer in JSON."""
    try:
        fields = fold_keys(msgspec.json.decode(line, type=dict), _RECORD_KEYS)
    except (msgspec.DecodeError, RecursionError):
        return None
    return fields if fields.keys() & (_RECORD_KEYS - {"attitudes"}) else None


def gold_records(source: Source) -> Iterable[Record]:
    """Gold from records, jiant, CoNLL or the authors' CSV."""
    file = open_input(source) if isinstance(source, str | Path) else source
    if not isinstance(file, Opened):
        return file
    if file.kind == "jiant":
        return parse_objects(file.lines, file.name, jiant.jiant_gold)
    if file.kind == "conll":
        return parse_conll(file.lines, file.name)
    if file.header:
        return _parsed_gold(file.name, list(parse_csv(file.lines, file.name, file.header, False)))
    if file.kind == "records":
        return parse_objects(file.lines, file.name, _gold_record)
    number = next((number for number, line in file.lines if line.strip()), None)
    if number is None:
        raise FactError(f"{file.name}: the file is empty; give a file with sentences")
    kinds = "records, jiant JSON Lines, CoNLL, or CSV with input_text and target_text"
    raise at_line(file.name, number, f"this does not start a file of sentences; give {kinds}")


def _gold_record(fields: dict[str, Any], number: int) -> Record:
    if "attitudes" not in fields and "attitudes" not in fold_keys(fields, _RECORD_KEYS):
        raise FactError('gold has no "attitudes"; write [] if there are none, and give gold first')
    return numbered_record(fields, number)


def _parsed_gold(name: str, rows: list[tuple[int, Record]]) -> Iterator[Record]:
    """Gold strings as attitudes. Gold is never repaired, so any fault in it is an error."""
    records = settle([record for _, record in rows], {})
    for (number, _), record in zip(rows, records, strict=True):
        projection = "author-triplets" if record.projection == "author" else record.projection
        parsed = parse_output(record.output or "", record.text, record.format or "", projection)
        if parsed.attitudes and not record.text:
            raise at_line(name, number, "the sentence is empty; give it, or drop the row")
        if parsed.malformed:
            problem = f"the gold {shown(parsed.malformed[0])} does not parse as {record.format}"
            raise at_line(name, number, f"{problem}; mend it")
        yield replace(record, attitudes=parsed.attitudes, output=None, format=None)


def predicted_records(source: Source, options: Options) -> Predictions:
    """Predictions from a file of any kind."""
    file = open_input(source) if isinstance(source, str | Path) else source
    if not isinstance(file, Opened):
        return Predictions(file)
    if file.kind == "jiant":
        with_logits = partial(jiant.jiant_prediction, logit_labels=options.logit_labels)
        read = with_logits if file.holds_both else jiant.jiant_scores
        return Predictions(parse_objects(file.lines, file.name, read), keeps_empty=True)
    if file.kind == "conll":
        records = parse_conll(file.lines, file.name, options.default_score, predicted=True)
        return Predictions(records, keeps_empty=True)
    if file.header:
        rows = parse_csv(file.lines, file.name, file.header, predicted=True)
        join = file.header.join
        return Predictions((record for _, record in rows), join)
    if file.kind in ("strings", "empty"):
        return Predictions(_strings(file), "order")
    keys = file.fields or {"id": None}
    join = "id" if "id" in keys else "text" if "text" in keys else "order"
    return Predictions(parse_objects(file.lines, file.name, partial(_prediction, options)), join)


def _prediction(options: Options, fields: dict[str, Any], number: int) -> Record:
    record = numbered_record(fields, number, True, options.label_map)
    if record.output is None and "attitudes" not in map(str.lower, fields):
        found = shown(list(fields))
        raise FactError(f'no "attitudes" and no "output" among {found}; give one of them')
    return record


def _strings(file: Opened) -> Iterator[Record]:
    for number, line in file.lines:
        try:
            yield Record(str(number - 1), "", output=read_output(line))
        except FactError as error:
            raise at_line(file.name, number, error) from None
