"""Records as JSON Lines, with one sentence on each line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import msgspec

from fact_eval.files import Lines, at_line
from fact_eval.files.values import (
    UnreadField,
    fold_keys,
    json_line,
    read_attitudes,
    read_id,
    read_output,
    read_sentence,
)
from fact_eval.formats import ANSWER_FORMATS
from fact_eval.problems import FactError, shown
from fact_eval.projections import check_projection
from fact_eval.records import Record

#: The fields of a line that have a meaning. Any other goes to `Record.extra`.
RECORD_FIELDS = frozenset(
    {"id", "text", "attitudes", "document", "projection", "exhaustive", "output", "format"}
)
#: A default for `value_at`, where a field that is not there must be told from a null.
ABSENT: Any = object()

_RAW_FIELDS_DECODER = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NOT_A_NUMBER = re.compile(r"[:,\[] ?-?(NaN|Infinity)[,\]}]")
_LIST_INDEX = re.compile(r"\[(-?\d+)\]")
_LONGEST_NAME = 60
_decode = msgspec.json.Decoder().decode


def read_json_lines(
    lines: Lines, name: str | Path, read: Callable[[dict[str, Any], int], Record]
) -> Iterator[Record]:
    """Yield `read(fields, number)` for the JSON object on each line, numbered from 0.

    Raise FactError with the file's `name` and the line for bad JSON, for a repeated id, and for
    any FactError of `read`. The field `attitudes` is left undecoded for `record_from_dict`.
    """
    line_of_id: dict[str, int] = {}
    for line_number, line in lines:
        if not line or line.isspace():
            continue
        try:
            record = read(_decode_fields(line), len(line_of_id))
        except FactError as error:
            raise at_line(name, line_number, error) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise at_line(name, line_number, _why_not_json(line, error)) from None
        first = line_of_id.setdefault(record.id, line_number)
        if first != line_number:
            problem = f"The id {shown(record.id)} is also on line {first}. Give each its own id."
            raise at_line(name, line_number, problem)
        yield record


def _decode_fields(line: str) -> dict[str, Any]:
    """Return a line's fields. `attitudes` is left for a typed decoder, which is far quicker."""
    fields: dict[str, Any] = _RAW_FIELDS_DECODER.decode(line)
    for key, raw in fields.items():
        if key != "attitudes":
            fields[key] = _decode(raw)
    return fields


def _why_not_json(line: str, error: Exception) -> str:
    constant = _NOT_A_NUMBER.search(line)
    if constant:
        return f"{constant[1]} is not a JSON value. Write a number or null."
    try:
        with suppress(ValueError, RecursionError):
            json_line(json.loads(line))  # This names a lone surrogate, which `json` accepts.
    except FactError as surrogate_error:
        return str(surrogate_error)
    return f"The line is not a JSON object ({error}). Write one JSON object on each line."


def json_objects(lines: Lines, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the number and the JSON object of each line that is not blank, with no other check."""
    for number, line in lines:
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            problem = (
                "The line is not a whole JSON object. Write one on each line, or finish the "
                "command that was writing this file."
            )
            raise at_line(name, number, problem)
        yield number, fields


def record_from_dict(fields: Mapping[str, Any], default_id: str | int | None = None) -> Record:
    """Return the record that a JSON object describes, checked. Other fields go to `extra`.

    Raise FactError if the object has no id and there is no `default_id`.
    """
    if default_id is None and "id" not in fold_keys(fields, RECORD_FIELDS):
        raise FactError('A record has no "id". Give each sentence one.')
    return read_record(fields, 0 if default_id is None else default_id)


def read_record(
    fields: Mapping[str, Any],
    default_id: str | int,
    predicted: bool = False,
    aliases: Mapping[str, str] | None = None,
    unread: UnreadField | None = None,
) -> Record:
    """Return the record of one JSON object. A `predicted` one may lack its text."""
    extra: dict[str, Any] = {}
    if not fields.keys() <= RECORD_FIELDS:
        fields = fold_keys(fields, RECORD_FIELDS)
        extra = {key: value for key, value in fields.items() if key not in RECORD_FIELDS}
    if "text" not in fields and not predicted:
        raise FactError(
            f'There is no "text" among the fields {shown(list(fields))}. Give the sentence.'
        )
    text = read_sentence(fields.get("text", ""))
    document = fields.get("document")
    projection = fields.get("projection")
    if projection is not None:
        projection = str(projection).strip().lower()[:_LONGEST_NAME]
        check_projection(projection)
    return Record(
        read_id(fields.get("id", default_id)),
        text,
        read_attitudes(fields.get("attitudes"), text, predicted, aliases, unread),
        None if document in (None, "") else read_id(document, "document"),
        projection or "chains",
        _read_exhaustive(fields["exhaustive"]) if "exhaustive" in fields else True,
        read_output(fields["output"]) if "output" in fields else None,
        _read_format(fields["format"]) if fields.get("format") else None,
        extra,
        projection == "chains" and "output" in fields,
    )


def _read_exhaustive(value: object) -> bool:
    written = str(value).lower()
    if written not in ("true", "false", "none"):
        raise FactError(f'The field "exhaustive" is {shown(value)}. Write true or false.')
    return written != "false"


def _read_format(value: object) -> str:
    """Return a format's name in lower case. Anything else may be a user's own field, and stays."""
    name = str(value).strip().lower()
    return name if name in ANSWER_FORMATS else str(value)


def value_at(value: object, path: str, default: object = None) -> Any:
    """Return the value at a dotted path such as `choices.0.text` or `choices[0].text`.

    A key may itself hold dots. A string on the way is read as JSON.
    """
    if isinstance(value, str | msgspec.Raw):
        try:
            value = _decode(value)
        except msgspec.DecodeError:
            return default
    step, _, rest = _LIST_INDEX.sub(r".\1", path).removeprefix(".").partition(".")
    if isinstance(value, dict) and path in value:
        step, rest = path, ""
    try:
        if isinstance(value, dict):
            value = value[step] if step in value else fold_keys(value, frozenset({step}))[step]
        elif isinstance(value, list):
            value = value[int(step)]
        else:
            return default
    except (LookupError, ValueError):
        return default
    if rest:
        return value_at(value, rest, default)
    return _decode(value) if isinstance(value, msgspec.Raw) else value


def answer_at(fields: Mapping[str, Any], path: str) -> Any:
    """Return the value that `--field` names in a line. Raise FactError if it is not there."""
    answer = value_at(fields, path, ABSENT)
    if answer is ABSENT:
        raise FactError(
            f"There is no field {shown(path)} among {shown(list(fields))}. "
            "Give it on every line, or name another with --field."
        )
    return answer


def with_answer_from(fields: Mapping[str, Any], path: str) -> dict[str, Any]:
    """Return a line's fields with the answer at `path` as their only answer.

    The path `attitudes.NAME` names a field of each attitude, which holds its label or its score.
    """
    kept = fold_keys(fields, RECORD_FIELDS)
    if path != "output":
        for name in ("output", "format", "decoding"):
            kept.pop(name, None)
    first_step, _, rest = path.partition(".")
    if first_step == "attitudes" and rest and value_at(fields, path, ABSENT) is ABSENT:
        listed = value_at(fields, "attitudes")
        if isinstance(listed, list):
            return kept | {"attitudes": [_judged_by(attitude, rest) for attitude in listed]}
    answer = answer_at(fields, path)
    if path == "attitudes":
        return kept
    if path == "text":
        del kept["text"]
    return kept | {"attitudes": None, "output": answer}


def _judged_by(attitude: object, path: str) -> dict[str, Any]:
    """Return an attitude's source and target, with the label or the score at `path`."""
    judgement = value_at(attitude, path)
    if judgement is None:
        raise FactError(
            f"The attitude {shown(attitude)} has no {shown(path)}. "
            "Give it one, or name another field with --field."
        )
    return {
        "source": value_at(attitude, "source"),
        "target": value_at(attitude, "target"),
        "label" if isinstance(judgement, str) else "score": judgement,
    }


def record_to_json(record: Record) -> str:
    """Return a record as one line of JSON. Optional fields at their defaults are left out."""
    fields: dict[str, Any] = {"id": record.id}
    if record.document is not None:
        fields["document"] = record.document
    fields["text"] = record.text
    fields["attitudes"] = record.attitudes
    if record.projection != "chains" or (record.states_chains and record.output is not None):
        fields["projection"] = record.projection
    if not record.exhaustive:
        fields["exhaustive"] = False
    if record.output is not None:
        fields["output"] = record.output
    if record.format is not None:
        fields["format"] = record.format
    for name, value in record.extra.items():
        if name not in RECORD_FIELDS:
            fields[name] = value
    return json_line(fields)


def write_record_lines(records: Iterable[Record], stream: TextIO) -> None:
    """Write records to an open stream."""
    for record in records:
        stream.write(record_to_json(record) + "\n")
