"""Gold and predictions from whatever a user has: a file of any kind, a list or a data frame.

`input_kinds` says what kind an input is, and this module hands it to the reader for that kind.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fact_eval.answers import Predictions
from fact_eval.answers.detection import detected
from fact_eval.answers.parsing import parse_record
from fact_eval.attitude_table import read_table
from fact_eval.files import (
    STANDARD_STREAM,
    Lines,
    at_line,
    authors_csv,
    batch,
    conll,
    iter_lines,
    jiant,
    name_of,
)
from fact_eval.files.jsonl import read_json_lines, read_record, record_to_json, with_answer_from
from fact_eval.files.values import UnreadField, check_whole_characters, fold_keys, read_output
from fact_eval.input_kinds import CHARACTERS_LOOKED_AT, FOLDED_KEYS, OpenedInput, identify
from fact_eval.notebooks import as_json_line, items_of, not_records
from fact_eval.options import Options
from fact_eval.problems import FactError, shown
from fact_eval.records import Record

#: A document's header, or a sentence after a blank line with an indented word and label below it.
_LABELLED_TEXT = re.compile(
    r"\A(?:#.*\n|\s)*== \S"
    r"|(?:\A|\n\n)\S.*[.!?\"”] *\n[ \t]+\S[^;\n]* (?:CT|P[RS]|U)[-+Uu](?:;|\n|\Z)"
)
_LABELLED_TEXT_WITHIN_LINES = 50
_ID_LIKE_NAME = re.compile(r"(?:.*[_. -])?(?:u?u?id|idx|index|key|number)", re.IGNORECASE)


#: The path of a file of any kind (`-` is standard input), records, the dicts of JSON Lines or of
#: the table of attitudes, or a data frame, a dataset or a dict of columns with such rows.
Source = (
    Iterable[Record] | Iterable[Mapping[str, Any]] | Mapping[str, Any] | str | Path | OpenedInput
)


def open_input(source: Source) -> OpenedInput:
    """Return an input with its kind. A file is read only once, so it may be a pipe."""
    if isinstance(source, OpenedInput):
        return source
    if isinstance(source, str | os.PathLike):
        path = os.fspath(source)
        return identify(name_of(path), iter_lines(path))
    rest: Iterator[Any] = iter(items_of(source))
    first = list(islice(rest, 1))
    items = chain(first, rest)
    if not first or isinstance(first[0], Record):
        return OpenedInput("The list", "memory", records=map(_checked_record, items))
    name = "The list" if isinstance(source, list) else f"The {type(source).__name__}"
    if isinstance(first[0], Mapping) and authors_csv.is_papers_row(first[0]):
        return identify(name, authors_csv.as_csv_lines(list(items)))
    return identify(name, enumerate(map(as_json_line, items), 1))


def rereadable(source: Source) -> OpenedInput:
    """Return `source` held in memory, for a caller that needs it twice."""
    file = open_input(source)
    return replace(file, lines=list(file.lines), records=list(file.records))


def _checked_record(item: object) -> Record:
    if not isinstance(item, Record):
        raise not_records(item)
    if not item.text.isascii():
        check_whole_characters(item.text)
    return item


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
    if not options.field and not file.holds_both:
        raise FactError(
            f"{file.name}: There are no predictions beside the gold. Give them as a second file, "
            "or name their field with --field."
        )
    return gold_records(file), replace(predicted_records(file, options), join="order")


def records_of(source: Source) -> Iterable[Record]:
    """Return the records of any source as they stand. Unlike gold, they need no `attitudes`."""
    file = open_input(source)
    if file.kind in ("records", "empty"):
        return read_json_lines(file.lines, file.name, read_record)
    return gold_records(file)


def records_to_label(source: Source) -> Iterable[Record]:
    """Return a corpus's records, or else a record for each row with a text, for a model."""
    file = open_input(source)
    if file.is_json and not file.is_corpus:
        return read_json_lines(file.lines, file.name, read_record)
    if file.kind == "strings":
        raise FactError(
            f'{file.name}: There is no column "text". Pass the sentences themselves, as in '
            'table["sentence"].'
        )
    return records_of(file)


def gold_records(source: Source) -> Iterable[Record]:
    """Return the gold in a file of any kind, checked as it is read."""
    file = open_input(source)
    if file.kind == "memory":
        return file.records
    if file.kind == "records":
        return read_json_lines(file.lines, file.name, _read_gold_record)
    if file.kind == "jiant":
        return read_json_lines(file.lines, file.name, jiant.JiantReader().read_gold)
    if file.kind == "conll":
        return conll.parse_conll(file.lines, file.name)
    if file.kind == "table":
        return read_table(file.lines, file.name, file.header)
    if file.header:
        rows = list(authors_csv.parse_gold_csv(file.lines, file.name, file.header))
        return _parse_gold_strings(file.name, rows)
    for number, line in _plain_lines(file):
        if line.strip():
            problem = (
                "This does not start a file of sentences. Give records, jiant JSON Lines, CoNLL, "
                "or CSV with the columns text, source, target and label, or with the columns "
                "input_text and target_text."
            )
            raise at_line(file.name, number, problem)
    raise FactError(f"{file.name}: The file is empty. Give a file with sentences.")


def _has_attitudes(fields: dict[str, Any]) -> bool:
    return "attitudes" in fields or "attitudes" in fold_keys(fields, FOLDED_KEYS)


def _read_gold_record(fields: dict[str, Any], number: int) -> Record:
    if not _has_attitudes(fields):
        raise FactError(
            'This gold has no "attitudes". Write [] if there are none. If you are scoring, name '
            "the gold file before the predictions."
        )
    return read_record(fields, number)


def _parse_gold_strings(name: str, rows: list[tuple[int, Record]]) -> Iterator[Record]:
    """Yield each row with its string parsed. Gold is never repaired, so any fault is an error."""
    records = detected([record for _, record in rows], {}, check=False)
    for (number, _), record in zip(rows, records, strict=True):
        parsed = parse_record(record)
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
    file = open_input(source)
    if options.field:
        # With the field, the same lines may be of another kind.
        in_memory = enumerate(map(record_to_json, file.records), 1)
        file = identify(file.name, chain(file.lines, in_memory), options.field)
    name, lines, unread = file.name, file.lines, UnreadField()
    if file.kind == "memory":
        return Predictions(name, file.records)
    if file.kind == "records":
        return _json_predictions(file, options)
    if file.kind == "jiant":
        reader = jiant.JiantReader(options, unread)
        read = reader.read_predictions if options.field or file.holds_both else reader.read_scores
        records = read_json_lines(unread.following(lines), name, read)
        return Predictions(name, records, keeps_empty=True, unread=unread)
    if file.kind == "conll":
        records = conll.parse_conll(lines, name, options, unread)
        return Predictions(name, records, keeps_empty=True, unread=unread)
    if file.kind == "table":
        names = [column.strip().lower() for column in file.columns]
        rows = read_table(lines, name, file.header, options)
        return Predictions(name, rows, _join_for(name, names, options), has_text="text" in names)
    if file.header:
        records = authors_csv.parse_predicted_csv(lines, name, file.header, options.field)
        names = [*file.columns, "text"] if file.header.has_sentence else file.columns
        return Predictions(name, records, _join_for(name, names, options))
    if options.field and file.kind == "strings":
        raise FactError(
            f"{name}: There is no field or column {shown(options.field)}. Give JSON Lines or "
            "CSV that has it, or leave --field out."
        )
    return Predictions(name, _read_strings(name, _plain_lines(file)), "order")


def _json_predictions(file: OpenedInput, options: Options) -> Predictions:
    """Return the predictions in JSON Lines: records, outputs, or a service's replies."""
    first, names = file.fields or {}, file.columns or ["id"]
    if batch.is_batch_output(first):
        return Predictions(file.name, batch.read_batch_output(file.lines, file.name, options.field))
    if batch.is_harness_sample(first):
        return _harness_predictions(file, options)
    if {"custom_id", "url", "body"}.issubset(names) and not options.field:
        raise FactError(
            f"{file.name}: These are requests, and not answers. Send them with `fact-eval ask`, "
            "and give the file that it writes."
        )
    if options.field and "custom_id" in names:
        names.append("id")
    unread = UnreadField()

    def read(fields: dict[str, Any], number: int) -> Record:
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

    records = read_json_lines(unread.following(file.lines), file.name, read)
    join = _join_for(file.name, names, options)
    return Predictions(file.name, records, join, has_text="text" in names, unread=unread)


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
    records = read_json_lines(file.lines, file.name, read)
    return Predictions(file.name, records, _join_for(file.name, names, options))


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


def _plain_lines(file: OpenedInput) -> Lines:
    """Return a file's lines. Raise FactError if they are factbank-db's labelled text."""
    rest = iter(file.lines)
    head = list(islice(rest, _LABELLED_TEXT_WITHIN_LINES))
    if _LABELLED_TEXT.search("\n".join(line[:CHARACTERS_LOOKED_AT] for _, line in head)):
        raise FactError(
            f"{file.name}: This is labelled text, which factbank-db reads. Convert it with "
            "`factbank-db import text FILE --name NAME` and `factbank-db export NAME --out "
            "NAME.jsonl`."
        )
    return chain(head, rest)


def _read_strings(name: str, lines: Lines) -> Iterator[Record]:
    for number, line in lines:
        try:
            output = read_output(line)
        except FactError as error:
            raise at_line(name, number, error) from None
        yield Record(str(number - 1), "", output=output)
