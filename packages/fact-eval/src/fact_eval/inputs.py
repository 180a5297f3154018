"""Gold and predictions from whatever a user has: a file of any kind, a list or a data frame.

`fact_eval.opening` tells what kind of input it is, and this module calls the reader for that kind.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fact_eval.answers import Predictions, parse_output
from fact_eval.answers.detection import with_formats, with_projections
from fact_eval.attitude_table.reading import read_table
from fact_eval.files import Lines, at_line, authors_csv, batch, conll, jiant
from fact_eval.files.jsonl import read_json_lines, read_record, record_to_json, with_answer_from
from fact_eval.files.values import UnreadFields, fold_keys, read_output
from fact_eval.opening import (
    FOLDED_KEYS,
    OpenedInput,
    Source,
    identify,
    open_source,
    rereadable,
    without_labelled_text,
)
from fact_eval.options import Options
from fact_eval.outputs import STANDARD_STREAM
from fact_eval.problems import FactError, shown
from fact_eval.records import Record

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
        return read_json_lines(file.lines, file.name, jiant.JiantReader().read_gold)
    if file.kind == "conll":
        return conll.parse_conll(file.lines, file.name)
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
    reader = jiant.JiantReader(options.field or jiant.PREDICTION, options.logit_labels)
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
    column = options.field or str(conll.SCORE_COLUMN)
    if not column.isdecimal() or int(column) < conll.SCORE_COLUMN:
        raise FactError(
            f"{file.name}: The columns of a CoNLL file have no names. Give --field the number of "
            "a column, such as 4. The usual column of scores is 3."
        )
    unread: UnreadFields = {}
    records = conll.parse_conll(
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
