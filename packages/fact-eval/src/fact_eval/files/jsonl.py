"""Records as JSON Lines, one sentence a line."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import msgspec

from fact_eval.files.attitudes import read_attitudes
from fact_eval.files.text import Lines, at_line, atomic_writer, iter_lines
from fact_eval.files.values import fold_keys, read_id, read_sentence, shown
from fact_eval.problems import FactError, unknown_name
from fact_eval.records import PROJECTIONS, Record

MAX_OUTPUT_CHARACTERS = 50_000
FIELDS = frozenset(Record.__struct_fields__) - {"extra"}
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NOT_A_NUMBER = re.compile(r"[:,\[] ?-?(NaN|Infinity)[,\]}]")
_decode = msgspec.json.Decoder().decode


def read_records(path: str | Path) -> list[Record]:
    """Every record of a JSON Lines file, checked. `-` is stdin."""
    return list(iter_records(path))


def iter_records(path: str | Path) -> Iterator[Record]:
    """The records of a JSON Lines file, one at a time. One with no id gets its number from 0."""
    return parse_objects(iter_lines(path), path, numbered_record)


def parse_objects(
    lines: Lines, name: str | Path, read: Callable[[dict[str, Any], int], Record]
) -> Iterator[Record]:
    """Call `read` with each line's object and its number from 0. Faults name the line."""
    first_lines: dict[str, int] = {}
    for number, line in lines:
        if not line or line.isspace():
            continue
        try:
            record = read(decode_object(line), len(first_lines))
        except FactError as error:
            raise at_line(name, number, error) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise at_line(name, number, _not_json(line, error)) from None
        first = first_lines.setdefault(record.id, number)
        if first != number:
            problem = f"the id {shown(record.id)} is also on line {first}; give each its own"
            raise at_line(name, number, problem)
        yield record


def _not_json(line: str, error: Exception) -> str:
    if constant := _NOT_A_NUMBER.search(line):
        return f"{constant[1]} is not a JSON value; write a number or null"
    cause = "it nests too deep" if isinstance(error, RecursionError) else error
    return f"{cause}; write one JSON object on each line"


def decode_object(line: str) -> dict[str, Any]:
    """A line's fields. `attitudes` stays undecoded, for a typed decoder that is far quicker."""
    raw = _OBJECT.decode(line)
    return {key: value if key == "attitudes" else _decode(value) for key, value in raw.items()}


def numbered_record(
    fields: dict[str, Any],
    number: int,
    predicted: bool = False,
    aliases: Mapping[str, str] | None = None,
) -> Record:
    """The record of one object, whose id is `number` unless it has its own."""
    extra: dict[str, Any] = {}
    if not fields.keys() <= FIELDS:
        fields = fold_keys(fields, FIELDS)
        extra = {key: value for key, value in fields.items() if key not in FIELDS}
    if "text" not in fields and not predicted:
        raise FactError(f'no "text" among the fields {shown(list(fields))}; give the sentence')
    text, document = read_sentence(fields.get("text", "")), fields.get("document")
    return Record(
        read_id(fields.get("id", number)),
        text,
        read_attitudes(fields.get("attitudes"), text, predicted, aliases),
        None if document in (None, "") else read_id(document, "document"),
        _projection(fields["projection"]) if "projection" in fields else "chains",
        _exhaustive(fields["exhaustive"]) if "exhaustive" in fields else True,
        read_output(fields["output"]) if "output" in fields else None,
        str(fields["format"]).strip().lower() if fields.get("format") else None,
        extra,
    )


def _projection(value: object) -> str:
    name = "chains" if value is None else str(value).strip().lower()
    if name not in PROJECTIONS:
        raise unknown_name("projection", name[:60], PROJECTIONS)
    return name


def _exhaustive(value: object) -> bool:
    if str(value).lower() not in ("true", "false", "none"):
        raise FactError(f'"exhaustive" is {shown(value)}; write true or false')
    return str(value).lower() != "false"


def read_output(value: object) -> str:
    """A generated string, within the limit. An answer that is JSON may come already decoded."""
    output = value if isinstance(value, str) else "" if value is None else _encode(value)
    if len(output) > MAX_OUTPUT_CHARACTERS:
        raise FactError(f"the output has over {MAX_OUTPUT_CHARACTERS:,} characters; cut it short")
    return output


def record_from_dict(fields: Mapping[str, Any]) -> Record:
    """The record that a JSON object describes, checked. Unknown fields go to `extra`."""
    if "id" not in fold_keys(fields, FIELDS):
        raise FactError('a record has no "id"; give each sentence one')
    return numbered_record(dict(fields), 0)


def record_to_dict(record: Record) -> dict[str, Any]:
    """A record as plain JSON values. Fields at their defaults are left out, but `attitudes`."""
    fields: dict[str, Any] = _decode(record_to_json(record))
    return fields


def record_to_json(record: Record) -> str:
    """A record as one line of JSON, without a line ending."""
    optional = {
        "projection": None if record.projection == "chains" else record.projection,
        "exhaustive": None if record.exhaustive else False,
        "output": record.output,
        "format": record.format,
    }
    fields = {"id": record.id, "document": record.document, "text": record.text}
    known = {**fields, "attitudes": record.attitudes, **optional}
    extra = {key: value for key, value in record.extra.items() if key not in FIELDS}
    return json_line({key: value for key, value in known.items() if value is not None} | extra)


def json_line(value: object) -> str:
    """JSON that stays one line even for a reader that breaks at Unicode's line separators."""
    line = _encode(value)
    if not line.isascii():
        for separator in "\x85\u2028\u2029":
            line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line


def _encode(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def write_record_lines(records: Iterable[Record], stream: TextIO) -> None:
    """Write records to an open stream."""
    for record in records:
        stream.write(record_to_json(record) + "\n")


def write_records(records: Iterable[Record], path: str | Path) -> None:
    """Write records to a file that appears whole or not at all. `-` is stdout."""
    with atomic_writer(path) as stream:
        write_record_lines(records, stream)
