"""`convert`: any file that can be read, as any other kind."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from msgspec.structs import replace

from fact_eval.answers import settle
from fact_eval.files import atomic_writer, write_conll, write_csv, write_jiant
from fact_eval.files.authors_csv import default_format
from fact_eval.files.jsonl import json_line, write_record_lines
from fact_eval.formats import get_format
from fact_eval.inputs import Opened, Source, gold_records, open_input, predicted_records
from fact_eval.options import FILE_KINDS, Options
from fact_eval.problems import FactError, unknown_name
from fact_eval.records import AUTHOR_PROJECTIONS, Record
from fact_eval.scoring.pairs import pairs_of
from fact_eval.scoring.reading import needs_parsing, read_answer


def convert(
    source: Source,
    output: str | Path,
    to: str = "records",
    *,
    to_format: str | None = None,
    to_projection: str | None = None,
    gold: Source | None = None,
    take: str | None = None,
    **options: Any,
) -> None:
    """Write `source` as `to`: records, jiant, conll, csv, outputs (`{id, output}`) or strings.

    The last three are written in `to_format`. `gold` and `take` are those of `load`.
    """
    if to not in FILE_KINDS:
        raise unknown_name("kind of file", to, FILE_KINDS)
    records = load(source, gold=gold, take=take, **options)
    if to_projection:
        records = (_narrowed(record, to_projection) for record in records)
    with atomic_writer(output) as stream:
        if to in ("records", "jiant", "conll"):
            writers = {"records": write_record_lines, "jiant": write_jiant, "conll": write_conll}
            writers[to](records, stream)
        elif to == "csv":
            write_csv(_fitting(records, to_format), stream, to_format)
        else:
            _write_strings(_fitting(records, to_format), stream, to_format, to == "outputs")


def load(
    source: Source, *, gold: Source | None = None, take: str | None = None, **options: Any
) -> Iterator[Record]:
    """Any file as records with attitudes. Generated strings are parsed and normalized.

    `gold` gives the sentences for predictions that lack them. Of a file with both, `take` picks
    `gold` or `predicted`; the default is the predictions.
    """
    settings = Options(**options)
    file = open_input(source) if isinstance(source, str | Path) else source
    if take not in (None, "gold", "predicted"):
        raise unknown_name("side", str(take), ("gold", "predicted"))
    if isinstance(file, Opened) and file.kind == "empty":
        raise FactError(f"{file.name}: the file is empty; give a file with sentences")
    if gold is not None:
        for pair in sorted(pairs_of(gold, file, settings), key=lambda pair: pair.number):
            record = pair.predicted or Record("", pair.gold.text, projection=pair.gold.projection)
            record = replace(record, id=pair.gold.id, document=pair.gold.document)
            yield _as_read(record, settings)
    elif take == "predicted" or (take is None and _holds_predictions(file, settings)):
        yield from _predictions(list(predicted_records(file, settings).records), settings)
    else:
        yield from gold_records(file)


def _holds_predictions(file: Source, options: Options) -> bool:
    if not isinstance(file, Opened):
        return True
    if file.kind == "records":
        return "attitudes" not in (file.fields or {}) or bool(options.label_map)
    return file.holds_both or file.kind == "strings" or options.default_score is not None


def _predictions(records: list[Record], options: Options) -> Iterator[Record]:
    if any(not r.text and (r.attitudes or r.output is not None) for r in records):
        raise FactError(
            "the input has no sentences; if it holds a system's outputs, add --gold FILE, and "
            "else save it as records, jiant JSON Lines, CoNLL, or CSV with input_text,target_text"
        )
    strings = [replace(r, format=options.format or r.format) for r in records if needs_parsing(r)]
    settled = iter(settle(strings, options.label_map, options.projection))
    for record in records:
        if needs_parsing(record):
            record = _as_read(next(settled), options)
        yield record


def _as_read(record: Record, options: Options) -> Record:
    """A string stays with its record, marked so that scoring still finds its faults."""
    extra = record.extra | {"decoding": "free"} if needs_parsing(record) else record.extra
    _, normalized, _ = read_answer(record, options)
    return replace(record, attitudes=normalized.attitudes, extra=extra)


def _narrowed(record: Record, projection: str) -> Record:
    if projection == record.projection:
        return record
    if projection in AUTHOR_PROJECTIONS[:2] and record.projection in (
        "chains",
        *AUTHOR_PROJECTIONS,
    ):
        kept = [attitude for attitude in record.attitudes if not attitude.source]
    elif (projection, record.projection) == ("source-target", "chains"):
        kept = [replace(a, source=a.source[-1:]) for a in record.attitudes if a.source]
    else:
        raise FactError(f"the {projection} projection cannot be made from {record.projection}")
    return replace(record, attitudes=tuple(kept), projection=projection, output=None, format=None)


def _fitting(records: Iterable[Record], format: str | None) -> Iterator[Record]:
    for record in records:
        try:
            get_format(format or default_format(record.projection)).check(record.projection)
        except FactError as error:
            raise FactError(f"{error}; choose with --to-format and --to-projection") from None
        yield record


def _write_strings(
    records: Iterable[Record], stream: TextIO, format: str | None, with_ids: bool
) -> None:
    for record in records:
        name = format or default_format(record.projection)
        output = get_format(name).write(record)
        fields = {"id": record.id, "output": output, "format": name}
        line = json_line(fields | {"projection": record.projection}) if with_ids else output
        stream.write(" ".join(line.splitlines()) + "\n")
