"""Load a file of any kind as records with attitudes, and write it as any other kind."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fact_eval.answers import needs_parsing, with_format_and_projection
from fact_eval.attitude_table import (
    AttitudeRow,
    displayed_records,
    rows_html,
    table_rows,
    write_table,
)
from fact_eval.files import atomic_writer, check_outputs
from fact_eval.files.authors_csv import default_format, write_csv
from fact_eval.files.conll import write_conll
from fact_eval.files.jiant import write_jiant
from fact_eval.files.jsonl import write_record_lines
from fact_eval.files.values import json_line
from fact_eval.formats import get_format
from fact_eval.input_kinds import OpenedInput
from fact_eval.inputs import Source, gold_records, open_input, predicted_records, records_of
from fact_eval.notebooks import DisplayedList
from fact_eval.options import FILE_KINDS, Options
from fact_eval.problems import FactError, shown, unknown_name
from fact_eval.projections import narrow
from fact_eval.records import PredictionNotes, Record, with_notes
from fact_eval.scoring.pairs import pairs_of
from fact_eval.scoring.reading import read_answer

_SIDES = ("gold", "predicted")
_KIND_OF_SUFFIX = {".csv": "table", ".conll": "conll"}


def read_records(source: Source, **options: Any) -> list[Record]:
    """Return the records in a file of any kind, a list of dicts, a data frame or a dataset.

    The keywords are the options of `fact-eval convert` that say how to read, such as `gold`,
    `take` and `field`. Without any, what is already records is returned as it stands.
    """
    return displayed_records(_iter_records(source, options))


def _iter_records(source: Source, options: dict[str, Any]) -> Iterable[Record]:
    file = open_input(source)
    if file.kind in ("memory", "records", "empty") and not options:
        return records_of(file)
    return load(file, **options)


def attitude_rows(source: Source, **options: Any) -> list[AttitudeRow]:
    """Return the table of attitudes as dicts, for `pandas.DataFrame` or `Dataset.from_list`.

    The arguments are those of `read_records`.
    """
    _, rows = table_rows(with_strings_parsed(_iter_records(source, options)))
    return DisplayedList(rows, rows_html)


def write_records(records: Source, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a file that appears whole or not at all. `-` is standard output.

    A `.csv` file gets the table of attitudes, a `.conll` file CoNLL, and any other JSON Lines.
    People correct CSV by hand, so a table that would change is refused unless `overwrite` is set.
    """
    if not isinstance(path, str | os.PathLike):
        raise FactError(f"The path is {shown(path)}. Give the records first, and then a path.")
    suffix = Path(path).suffix.lower()
    if suffix == ".tsv":
        raise FactError(f"{path}: A .tsv file cannot be written. Name a .jsonl or .csv file.")
    check_outputs([path], [records] if isinstance(records, str | Path) else [])
    _write(_iter_records(records, {}), path, _KIND_OF_SUFFIX.get(suffix, "records"), overwrite)


def with_strings_parsed(records: Iterable[Record]) -> list[Record]:
    """Return the records, with attitudes for those whose answer is only a generated string."""
    listed = list(records)
    parsed = load(list(filter(_is_only_string, listed)))
    return [next(parsed) if _is_only_string(record) else record for record in listed]


def _is_only_string(record: Record) -> bool:
    return not record.attitudes and needs_parsing(record)


def convert(
    source: Source,
    output: str | Path,
    to: str = "records",
    *,
    to_format: str | None = None,
    to_projection: str | None = None,
    gold: Source | None = None,
    take: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> None:
    """Write `source` to `output` as records, table, jiant, conll, csv, outputs or strings.

    The last three are written in `to_format`. `gold` and `take` are those of `load`. People
    correct CSV by hand, so a CSV file that would change is refused unless `overwrite` is set.
    """
    if to not in FILE_KINDS:
        raise unknown_name("kind of file", to, FILE_KINDS)
    check_outputs([output], [path for path in (source, gold) if isinstance(path, str | Path)])
    records = load(source, gold=gold, take=take, **options)
    if to_projection:
        records = (narrow(record, to_projection) for record in records)
    _write(records, output, to, overwrite, to_format)


def _write(
    records: Iterable[Record], path: str | Path, to: str, overwrite: bool, format: str | None = None
) -> None:
    with atomic_writer(path, overwrite=overwrite or to not in ("csv", "table")) as stream:
        if to == "records":
            write_record_lines(records, stream)
        elif to == "table":
            write_table(with_strings_parsed(records), stream)
        elif to == "jiant":
            write_jiant(records, stream)
        elif to == "conll":
            write_conll(with_strings_parsed(records), stream)
        elif to == "csv":
            write_csv(_checked_for_format(records, format), stream, format)
        else:
            for record in _checked_for_format(records, format):
                stream.write(_string_line(record, format, with_id=to == "outputs") + "\n")


def _checked_for_format(records: Iterable[Record], format: str | None) -> Iterator[Record]:
    for record in records:
        writer = get_format(format or default_format(record.projection))
        if record.projection not in writer.projections:
            raise FactError(
                f"The {writer.name} format cannot hold the {record.projection} projection. "
                "Choose another with --to-format, or keep fewer attitudes with --to-projection."
            )
        yield record


def _string_line(record: Record, format: str | None, with_id: bool) -> str:
    name = format or default_format(record.projection)
    output = get_format(name).write(record)
    if not with_id:
        return " ".join(output.splitlines())
    return json_line(
        {"id": record.id, "output": output, "format": name, "projection": record.projection}
    )


def load(
    source: Source, *, gold: Source | None = None, take: str | None = None, **options: Any
) -> Iterator[Record]:
    """Yield the records of any file, with generated strings parsed and normalized.

    `gold` gives the sentences for predictions that lack them. Of a file with both sides, `take`
    picks `gold` or `predicted`, and the default is the predictions.
    """
    settings = Options(**options)
    if take is not None and take not in _SIDES:
        raise unknown_name("side", take, _SIDES)
    file = open_input(source)
    if file.kind == "empty":
        raise FactError(f"{file.name}: The file is empty. Give a file with sentences.")
    if gold is not None:
        for pair in sorted(pairs_of(gold, file, settings), key=lambda pair: pair.number):
            sentence = pair.gold
            record = pair.predicted or Record("", sentence.text, projection=sentence.projection)
            yield _parsed(replace(record, id=sentence.id, document=sentence.document), settings)
    elif take == "predicted" or (take is None and _holds_predictions(file, settings)):
        yield from _predictions_alone(file, settings)
    else:
        yield from gold_records(file)


def _holds_predictions(file: OpenedInput, options: Options) -> bool:
    """Return whether a file is read as predictions when the user has not said which side it is."""
    if options.field or file.kind in ("memory", "strings"):
        return True
    if file.kind == "table":
        return bool(options.label_map)
    if file.kind == "records":
        return "attitudes" not in (file.fields or {}) or bool(options.label_map)
    return file.holds_both or options.default_score is not None


def _predictions_alone(file: Source, options: Options) -> Iterator[Record]:
    records = list(predicted_records(file, options).records)
    for record in records:
        if not record.text and (record.attitudes or record.output is not None):
            raise FactError(
                "The input has no sentences. If it holds a system's outputs, add --gold FILE. "
                "If it is text without labels, have a model label it first, as `fact annotate` "
                "does. Otherwise save it as records, jiant JSON Lines, CoNLL or a spreadsheet."
            )
    for record in with_format_and_projection(records, options):
        yield _parsed(record, options) if needs_parsing(record) else record


def _parsed(record: Record, options: Options) -> Record:
    """Return `record` with its parsed and normalized attitudes. Its score does not change."""
    _, reading, _ = read_answer(record, options)
    parsed = replace(record, attitudes=reading.attitudes)
    if not needs_parsing(record):
        return parsed
    if options.label_map:  # Without the map, the string could not be parsed again.
        parsed = replace(parsed, output=None, format=None)
        return with_notes(parsed, PredictionNotes(malformed=reading.malformed))
    return with_notes(parsed, PredictionNotes(decoding="free", malformed=reading.malformed))
