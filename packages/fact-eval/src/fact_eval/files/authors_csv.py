"""The header and the rows of any CSV file, and the CSV of the papers' code.

The papers' columns are `input_text,target_text` or `sentence,gold,pred`.
"""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple, TextIO

from fact_eval.files import MAX_LINE_CHARACTERS, Lines, at_line
from fact_eval.files.jsonl import ABSENT, value_at
from fact_eval.files.values import read_output, read_sentence
from fact_eval.formats import get_format
from fact_eval.notebooks import as_json_line
from fact_eval.prefixes import split_prefix, task_prefix
from fact_eval.problems import FactError, counted, listing, shown
from fact_eval.records import Record
from fact_eval.tables import FORMULA_STARTS

#: A title, blank rows or Excel's `sep=;` may come before the header.
HEADER_WITHIN_LINES = 10

_SENTENCE_COLUMNS = ("input_text", "sentence", "text")
_GOLD_COLUMNS = ("target_text", "gold")
_PREDICTED_COLUMNS = ("pred", "prediction", "predicted", "output")
_TEXT_COLUMNS = (*_SENTENCE_COLUMNS, *_GOLD_COLUMNS, *_PREDICTED_COLUMNS)
_PANDAS_COLUMNS = ("", "index", "unnamed:_0")
_KNOWN_COLUMNS = (*_TEXT_COLUMNS, *_PANDAS_COLUMNS, "id", "document", "split")
_ADVICE = 'Name every column, put a cell that holds the delimiter in quotes, and write " as "".'


class CsvHeader(NamedTuple):
    """The line that names the columns. The names are in lower case, with `_` for a space."""

    line: int
    delimiter: str
    columns: list[str]

    def among(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that are columns, in the order of `names`."""
        return [name for name in names if name in self.columns]

    @property
    def has_sentence(self) -> bool:
        return bool(self.among(_SENTENCE_COLUMNS))

    @property
    def has_gold(self) -> bool:
        return bool(self.among(_GOLD_COLUMNS))

    @property
    def has_prediction(self) -> bool:
        return bool(self.among(_PREDICTED_COLUMNS))


def find_header(first_lines: Lines, least: int = 2, field: str | None = None) -> CsvHeader | None:
    """Return the line that names the most kinds of known column, if it names at least `least`.

    The column that `field` names counts as a known one.
    """
    kinds = [("id",), ("target",), _SENTENCE_COLUMNS, _GOLD_COLUMNS, _PREDICTED_COLUMNS]
    if field:
        kinds.append((folded_name(field), folded_name(field.partition(".")[0])))
    best, most = None, least - 1
    for number, line in first_lines:
        for delimiter in ",;\t":
            columns = [folded_name(cell.strip().strip('"')) for cell in line.split(delimiter)]
            header = CsvHeader(number, delimiter, columns)
            known = sum(1 for names in kinds if header.among(names))
            if known > most:
                best, most = header, known
    return best


def folded_name(written: str) -> str:
    """Return a column's name in lower case, with `_` for a space."""
    return "_".join(written.lower().split())


def csv_rows(
    lines: Lines, name: str, delimiter: str, first_line: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row from `first_line` on, with the number of the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    body = (line + "\n" for _, line in islice(lines, first_line - 1, None))
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    number = first_line
    try:
        for cells in reader:
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise at_line(name, number, f"The row is not CSV ({error}). {_ADVICE}") from None


def cells_by_column(columns: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """Return a row's cells by column. Raise FactError unless every cell that matters has one."""
    if any(columns[len(cells) :]) or any(cells[len(columns) :]):
        sizes = f"{counted(len(cells), 'cell')} under {counted(len(columns), 'column')}"
        raise FactError(f"The row has {sizes}. {_ADVICE}")
    return dict(zip(columns, cells, strict=False))


def is_papers_row(row: Mapping[str, Any]) -> bool:
    """Return whether a row of a data frame has the columns of the papers' CSV."""
    header = CsvHeader(1, ",", [folded_name(str(name)) for name in row])
    has_strings = header.has_gold or header.has_prediction
    return has_strings and header.has_sentence and not header.among(["text", "attitudes"])


def as_csv_lines(rows: Sequence[Mapping[str, Any]]) -> Lines:
    """Return the rows of a data frame as the lines of a CSV file."""
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(json.loads(as_json_line(row)) for row in rows)
    return enumerate(stream.getvalue().split("\n"), 1)


def parse_gold_csv(lines: Lines, name: str, header: CsvHeader) -> Iterator[tuple[int, Record]]:
    """Yield each row's line number and record, with the gold string as the record's `output`."""
    if not (header.has_gold and header.has_sentence):
        raise _missing_column(name, header)
    return _records(lines, name, header, header.among(_GOLD_COLUMNS)[0])


def parse_predicted_csv(
    lines: Lines, name: str, header: CsvHeader, field: str | None
) -> Iterator[Record]:
    """Yield each row's record, with the predicted string as its `output`.

    `field` names the column, and may go on with a dotted path into the JSON in its cells.
    """
    column, path = folded_name(field or ""), ""
    if not field:
        # Spreadsheets add empty columns at the end. A row that fills one is refused.
        while not header.has_prediction and header.columns[-1] == "":
            header = header._replace(columns=header.columns[:-1])
        column = _predicted_column(name, header)
    elif column not in header.columns:
        first_step, _, path = field.partition(".")
        column = folded_name(first_step)
    if column not in header.columns:
        problem = (
            f"There is no column {shown(field)} among {shown(header.columns)}. "
            "Name another with --field."
        )
        raise at_line(name, header.line, problem)
    if header.columns.count(column) > 1:
        problem = f"Two columns are named {column!r}. Rename the one that is not the predictions."
        raise at_line(name, header.line, problem)
    return (record for _, record in _records(lines, name, header, column, path))


def _predicted_column(name: str, header: CsvHeader) -> str:
    """Return the one column that can hold the predictions. Raise FactError if several can."""
    candidates = header.among(_PREDICTED_COLUMNS)
    if not candidates and not header.has_gold:
        raise _missing_column(name, header)
    if not candidates:
        unknown = [column for column in header.columns if column not in _KNOWN_COLUMNS]
        unknown += [column for column in header.columns[1:] if column == ""]
        candidates = header.among(_GOLD_COLUMNS) + unknown
    if len(candidates) > 1:
        problem = (
            f"The predictions could be in the column {listing(map(shown, candidates[:5]), 'or')}. "
            "Name their column with --field."
        )
        raise at_line(name, header.line, problem)
    return candidates[0]


def _missing_column(name: str, header: CsvHeader) -> FactError:
    problem = (
        "A column is missing. For a row per attitude, name the columns text, source, target and "
        "label. For generated strings, name them input_text and target_text, or sentence, gold "
        "and pred. For predictions, you can also name their column with --field."
    )
    return at_line(name, header.line, problem)


def _records(
    lines: Lines, name: str, header: CsvHeader, column: str, path: str = ""
) -> Iterator[tuple[int, Record]]:
    """Yield each row's line number and record, whose `output` is at `path` inside `column`."""
    sentence_column = next(iter(header.among(_SENTENCE_COLUMNS)), None)
    if sentence_column == column:
        sentence_column = None
    text_columns = header.among((*_TEXT_COLUMNS, column))
    other_columns = [each for each in header.columns if each not in (*_KNOWN_COLUMNS, column)]
    other_columns += header.among(["split"])
    numbers = count()
    for line_number, row in csv_rows(lines, name, header.delimiter, header.line + 1):
        row = [cell.strip() for cell in row]
        if not any(row):
            continue
        try:
            cells = cells_by_column(header.columns, row)
            if sentence_column and not any(cells[each] for each in text_columns):
                continue  # A row of units or totals has no sentence and no string.
            projection, text = split_prefix(cells[sentence_column] if sentence_column else "")
            number = next(numbers)
            record = Record(
                cells.get("id") or str(number),
                read_sentence(text),
                document=cells.get("document") or None,
                projection=projection or "chains",
                output=_answer_in(cells[column], path),
                extra={other: cells[other] for other in other_columns},
                states_chains=projection == "chains",
            )
        except FactError as error:
            raise at_line(name, line_number, error) from None
        yield line_number, record


def _answer_in(cell: str, path: str) -> str:
    answer = value_at(cell, path, ABSENT) if path and cell else cell
    if answer is ABSENT:
        raise FactError(
            f"The cell {shown(cell)} holds no JSON with the field {shown(path)}. "
            "Name another field with --field."
        )
    return read_output(answer)


def default_format(projection: str) -> str:
    """Return the 2023 paper's best format, or `chain` for the projection that it cannot hold."""
    return "chain" if projection == "chains" else "attribute-value"


def write_csv(
    records: Iterable[Record], stream: TextIO, format: str | None = None, raw_labels: bool = False
) -> None:
    """Write `input_text,target_text`: each prefixed sentence, and its attitudes in `format`."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["input_text", "target_text"])
    for record in records:
        output = get_format(format or default_format(record.projection), raw_labels).write(record)
        if output.startswith(FORMULA_STARTS):
            output = " " + output  # A spreadsheet then sees text, and parsers ignore the space.
        writer.writerow([task_prefix(record.projection) + record.text, output])
