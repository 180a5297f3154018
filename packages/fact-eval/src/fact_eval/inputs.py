"""Gold and predictions from whatever a user has: a file of any kind, a list or a data frame.

A file's first lines say what kind it is, and the reader for that kind then reads it. Every reader
is strict, so a file that is taken for the wrong kind ends in an error, and not in a wrong figure.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from fact_eval.answers import Predictions, parse_output
from fact_eval.answers.detection import with_formats, with_projections
from fact_eval.attitude_table import is_surely_table, is_table, read_table
from fact_eval.files import (
    STANDARD_STREAM,
    Lines,
    at_line,
    authors_csv,
    batch,
    iter_lines,
    name_of,
    tokens,
)
from fact_eval.files.authors_csv import HEADER_WITHIN_LINES, CsvHeader, find_header
from fact_eval.files.jsonl import read_json_lines, read_record, record_to_json, with_answer_from
from fact_eval.files.values import UnreadFields, check_whole_characters, fold_keys, read_output
from fact_eval.notebooks import as_json_line, items_of, not_records
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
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
        return self.kind == "jiant" and tokens.has_prediction(self.fields or {})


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
        if not line.strip() or tokens.is_comment(line):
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


_ID_LIKE_NAME = re.compile(r"(?:.*[_. -])?(?:u?u?id|idx|index|key|number)", re.IGNORECASE)


def gold_and_predictions(
    gold: Source, predicted: Source | None, options: Options
) -> tuple[Iterable[Record], Predictions]:
    """Return both sides of a scoring. If `predicted` is None, `gold` must hold both."""
    if predicted is not None:
        if isinstance(gold, str) and gold == predicted == STANDARD_STREAM:
            raise FactError(
                "Gold and the predictions cannot both be standard input. Name a file for one."
            )
        return gold_records(gold), predicted_records(predicted, options)
    file = rereadable(gold)
    if not options.field and not (isinstance(file, OpenedInput) and file.holds_both):
        name = file.name if isinstance(file, OpenedInput) else "The list"
        raise FactError(
            f"{name}: There are no predictions beside the gold. Give them as a second file, or "
            "name their field with --field."
        )
    predictions = predicted_records(file, options)
    predictions.join = "order"
    return gold_records(file), predictions


def records_of(source: Source) -> Iterable[Record]:
    """Return the records of any source as they stand. Unlike gold, they need no `attitudes`."""
    file = open_source(source)
    if isinstance(file, OpenedInput) and file.kind in ("records", "empty"):
        return read_json_lines(file.lines, file.name, read_record)
    return gold_records(file)


def records_to_label(source: Source) -> Iterable[Record]:
    """Return a corpus's records, or else a record for each row with a text, for a model."""
    file = open_source(source)
    if isinstance(file, OpenedInput) and file.is_json and not file.is_corpus:
        return read_json_lines(file.lines, file.name, read_record)
    if isinstance(file, OpenedInput) and file.kind == "strings":
        raise FactError(
            f'{file.name}: There is no column "text". Pass the sentences themselves, as in '
            'table["sentence"].'
        )
    return records_of(file)


def gold_records(source: Source) -> Iterable[Record]:
    """Return the gold in a file of any kind, checked as it is read."""
    file = open_source(source)
    if not isinstance(file, OpenedInput):
        return file
    if file.kind == "records":
        return read_json_lines(file.lines, file.name, _read_gold_record)
    if file.kind == "jiant":
        return read_json_lines(file.lines, file.name, tokens.JiantReader().read_gold)
    if file.kind == "conll":
        return tokens.parse_conll(file.lines, file.name)
    if file.kind == "table":
        return read_table(file.lines, file.name, file.header)
    if file.header:
        rows = list(authors_csv.parse_gold_csv(file.lines, file.name, file.header))
        return _parse_gold_strings(file.name, rows)
    for number, line in without_labelled_text(file):
        if line.strip():
            problem = (
                "This does not start a file of sentences. Give records, jiant JSON Lines, CoNLL, "
                "or CSV with the columns text, source, target and label, or with the columns "
                "input_text and target_text."
            )
            raise at_line(file.name, number, problem)
    raise empty_file_error(file.name)


def empty_file_error(name: str) -> FactError:
    """Return the error for a file that should have sentences and has none."""
    return FactError(f"{name}: The file is empty. Give a file with sentences.")


def _has_attitudes(fields: dict[str, Any]) -> bool:
    return "attitudes" in fields or "attitudes" in fold_keys(fields, FOLDED_KEYS)


def _read_gold_record(fields: dict[str, Any], number: int) -> Record:
    if not _has_attitudes(fields):
        raise FactError(
            'This gold has no "attitudes". Write [] if there are none, and name the gold file '
            "before the predictions."
        )
    return read_record(fields, number)


def _parse_gold_strings(name: str, rows: list[tuple[int, Record]]) -> Iterator[Record]:
    """Yield each row with its string parsed. Gold is never repaired, so any fault is an error."""
    records = with_formats([record for _, record in rows], {}, check=False)
    records = with_projections(records, {}, check=False)
    for (number, _), record in zip(rows, records, strict=True):
        parsed = parse_output(
            record.output or "", record.text, str(record.format), record.projection
        )
        if parsed.attitudes and not record.text:
            raise at_line(name, number, "The sentence is empty. Give it, or drop the row.")
        if parsed.malformed:
            fragment = shown(parsed.malformed[0])
            problem = f"The gold {fragment} does not parse as {record.format}. Mend it."
            raise at_line(name, number, problem)
        extra = {name: value for name, value in record.extra.items() if name == "split"}
        yield Record(
            record.id,
            record.text,
            parsed.attitudes,
            record.document,
            record.projection,
            extra=extra,
        )


def predicted_records(source: Source, options: Options) -> Predictions:
    """Return the predictions in a file of any kind. `options.field` says where the answers are."""
    file = open_source(source)
    if not isinstance(file, OpenedInput):
        if not options.field:
            return Predictions(file)
        file = identify("The list", enumerate(map(record_to_json, file), 1))
    if options.field:
        file = identify(file.name, file.lines, options.field)
    if file.kind == "records" and batch.is_batch_output(file.fields or {}):
        replies = batch.read_batch_output(file.lines, file.name, options.field)
        return Predictions(replies, name=file.name, has_text=False)
    if file.kind == "records" and batch.is_harness_sample(file.fields or {}):
        return _harness_predictions(file, options)
    if file.kind == "records":
        return _json_predictions(file, options)
    if file.kind == "jiant":
        return _jiant_predictions(file, options)
    if file.kind == "conll":
        return _conll_predictions(file, options)
    if file.kind == "table":
        names = [name.strip().lower() for name in file.columns]
        rows = read_table(file.lines, file.name, file.header, options)
        join = _join_for(file.name, names, options)
        return Predictions(rows, join, name=file.name, has_text="text" in names)
    if file.header:
        records = authors_csv.parse_predicted_csv(file.lines, file.name, file.header, options.field)
        names = [*file.header.columns, "text"] if file.header.has_sentence else file.header.columns
        return Predictions(records, _join_for(file.name, names, options), name=file.name)
    if options.field and file.kind == "strings":
        raise FactError(
            f"{file.name}: There is no field or column {shown(options.field)}. Give JSON Lines or "
            "CSV that has it, or leave --field out."
        )
    return Predictions(
        _read_strings(file.name, without_labelled_text(file)), "order", name=file.name
    )


def _join_for(name: str, fields: Iterable[str], options: Options) -> str:
    """Return what pairs rows with these fields with gold: their id, their text or their order."""
    fields = [field for field in fields if field != options.field]
    for join in ("id", "text"):
        if join in fields:
            return join
    id_like = next(filter(_ID_LIKE_NAME.fullmatch, fields), None)
    if id_like and not options.join:
        raise FactError(
            f'{name}: The predictions have no "id" and no "text", but they have {shown(id_like)}. '
            'Rename that to "id", or add --join order if they are in the order of the gold.'
        )
    return "order"


def _json_predictions(file: OpenedInput, options: Options) -> Predictions:
    def read(fields: dict[str, Any], number: int, unread: list[str]) -> Record:
        if options.field:
            fields = with_answer_from(fields, options.field)
            if "custom_id" in fields:  # A batch service gives the user's own id this name.
                fields["id"] = fields["custom_id"]
        record = read_record(fields, number, True, options.label_map, unread)
        if record.output is None and not _has_attitudes(fields):
            raise FactError(
                f'There is no "attitudes" and no "output" among the fields {shown(list(fields))}. '
                "Name the field that holds the answer with --field."
            )
        return record

    names = list(file.fields or ["id"])
    if {"custom_id", "url", "body"}.issubset(names) and not options.field:
        raise FactError(
            f"{file.name}: These are requests, and not answers. Send them with `fact-eval ask`, "
            "and give the file that it writes."
        )
    if options.field and "custom_id" in names:
        names.append("id")
    unread: UnreadFields = {}
    return Predictions(
        _read_noting_unread(file, read, unread),
        _join_for(file.name, names, options),
        name=file.name,
        has_text="text" in names,
        unread=unread,
    )


def _harness_predictions(file: OpenedInput, options: Options) -> Predictions:
    field = options.field
    if not field:
        raise FactError(
            f"{file.name}: These are samples of lm-evaluation-harness. Name the answer with "
            "--field filtered_resps, or --field resps for the answer before the task's filters."
        )

    def read(fields: dict[str, Any], number: int) -> Record:
        return read_record(batch.harness_prediction(fields, field), number, predicted=True)

    names = ["doc_id", *batch.harness_prediction(file.fields or {}, field)]
    join = _join_for(file.name, names, options)
    records = read_json_lines(file.lines, file.name, read)
    return Predictions(records, join, name=file.name, has_text="text" in names)


def _jiant_predictions(file: OpenedInput, options: Options) -> Predictions:
    reader = tokens.JiantReader(options.field or tokens.PREDICTION, options.logit_labels)
    unread: UnreadFields = {}
    if options.field or file.holds_both:
        records = read_json_lines(file.lines, file.name, reader.read_predictions)
    else:
        records = _read_noting_unread(file, reader.read_scores, unread)
    return Predictions(records, keeps_empty=True, name=file.name, unread=unread)


def _read_noting_unread(
    file: OpenedInput,
    read: Callable[[dict[str, Any], int, list[str]], Record],
    unread: UnreadFields,
) -> Iterator[Record]:
    """Yield the records of JSON Lines, and add the fields that `read` passes over to `unread`."""
    names: list[str] = []

    def lines() -> Iterator[tuple[int, str]]:
        for number, line in file.lines:
            yield number, line
            for name in names:  # By now `read` has seen the line.
                unread.setdefault(name, number)
            names.clear()

    return read_json_lines(lines(), file.name, lambda fields, number: read(fields, number, names))


def _conll_predictions(file: OpenedInput, options: Options) -> Predictions:
    column = options.field or str(tokens.SCORE_COLUMN)
    if not column.isdecimal() or int(column) < tokens.SCORE_COLUMN:
        raise FactError(
            f"{file.name}: The columns of a CoNLL file have no names. Give --field the number of "
            "a column, such as 4. The usual column of scores is 3."
        )
    unread: UnreadFields = {}
    records = tokens.parse_conll(
        file.lines, file.name, options.default_score, True, int(column), unread
    )
    return Predictions(records, keeps_empty=True, name=file.name, unread=unread)


def _read_strings(name: str, lines: Lines) -> Iterator[Record]:
    for number, line in lines:
        try:
            output = read_output(line)
        except FactError as error:
            raise at_line(name, number, error) from None
        yield Record(str(number - 1), "", output=output)
