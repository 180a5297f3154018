"""The CSV of the papers' code: `input_text,target_text`, or `sentence,gold,pred`."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from fact_eval.files.jsonl import read_output
from fact_eval.files.text import Lines, at_line
from fact_eval.files.values import read_sentence
from fact_eval.formats import get_format
from fact_eval.prefixes import split_prefix, task_prefix
from fact_eval.problems import FactError
from fact_eval.records import Record
from fact_eval.tables import FORMULA_STARTS

#: A title, blank rows or Excel's `sep=;` may come before the header.
HEADER_WITHIN_LINES = 10
_SENTENCE_COLUMNS = ("input_text", "sentence", "text")
_GOLD_COLUMNS = ("target_text", "gold")
_PREDICTED_COLUMNS = ("pred", "prediction", "predicted", "output")
_TEXT_COLUMNS = (*_SENTENCE_COLUMNS, *_GOLD_COLUMNS, *_PREDICTED_COLUMNS)
_OTHER_COLUMNS = ("id", "document", "", "index", "unnamed:_0")  # the last three are pandas'


class Header(NamedTuple):
    """The line that names the columns."""

    line: int
    delimiter: str
    columns: list[str]

    def find(self, names: Iterable[str]) -> int | None:
        """The place of the first of these columns that is there."""
        return next((self.columns.index(name) for name in names if name in self.columns), None)

    @property
    def join(self) -> str:
        """What pairs a row with a gold sentence."""
        if "id" in self.columns:
            return "id"
        return "order" if self.find(_SENTENCE_COLUMNS) is None else "text"

    @property
    def has_output(self) -> bool:
        return self.find((*_GOLD_COLUMNS, *_PREDICTED_COLUMNS)) is not None

    @property
    def has_prediction(self) -> bool:
        return self.find(_PREDICTED_COLUMNS) is not None

    def is_filler(self, row: list[str]) -> bool:
        """Whether a row, such as one of units or totals, has no sentence and no string."""
        cells = (c for name, c in zip(self.columns, row, strict=True) if name in _TEXT_COLUMNS)
        return not any(map(str.strip, cells)) and self.find(_SENTENCE_COLUMNS) is not None


def find_header(first_lines: Lines, least: int = 2) -> Header | None:
    """The line that names most of the known columns, if it names at least `least`."""
    headers = [
        Header(number, delimiter, [_column(cell) for cell in line.split(delimiter)])
        for number, line in first_lines
        for delimiter in ",;\t"
    ]
    best = max(headers, key=_known_columns, default=None)
    return best if best and _known_columns(best) >= least else None


def _column(cell: str) -> str:
    return "_".join(cell.strip().strip('"').lower().split())


def _known_columns(header: Header) -> int:
    kinds = (("id",), _SENTENCE_COLUMNS, _GOLD_COLUMNS, _PREDICTED_COLUMNS)
    return sum(header.find(names) is not None for names in kinds)


def parse_csv(
    lines: Lines, name: str | Path, header: Header, predicted: bool
) -> Iterator[tuple[int, Record]]:
    """Each row's line and record, with the gold or the predicted string as its `output`."""
    output = header.find(_PREDICTED_COLUMNS + _GOLD_COLUMNS if predicted else _GOLD_COLUMNS)
    sentence = header.find(_SENTENCE_COLUMNS)
    if output is None or (sentence is None and not predicted):
        needed = "input_text and target_text, or sentence, gold and pred"
        raise at_line(name, header.line, f"a column is missing; name the columns {needed}")
    unknown = [column for column in header.columns if column not in _TEXT_COLUMNS + _OTHER_COLUMNS]
    if predicted and unknown and not header.has_prediction:  # or gold might be scored as its own
        problem = f"the predictions could be in {header.columns[output]!r} or {unknown[0]!r}"
        raise at_line(name, header.line, f"{problem}; name their column pred")
    rows = (
        numbered for numbered in _rows(lines, name, header) if not header.is_filler(numbered[1])
    )
    for count, (number, row) in enumerate(rows):
        cells = dict(zip(header.columns, row, strict=True))
        projection, text = split_prefix("" if sentence is None else row[sentence].strip())
        try:
            record = Record(
                cells.get("id", "").strip() or str(count),
                read_sentence(text),
                document=cells.get("document", "").strip() or None,
                projection=projection or "chains",
                output=read_output(row[output].strip()),
            )
        except FactError as error:
            raise at_line(name, number, error) from None
        yield number, record


def _rows(lines: Lines, name: str | Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    body = (line + "\n" for _, line in islice(lines, header.line, None))
    reader = csv.reader(body, delimiter=header.delimiter, strict=True, skipinitialspace=True)
    width, number = len(header.columns), header.line + 1
    try:
        for row in reader:
            if any(cell.strip() for cell in row):
                if any(header.columns[len(row) :]) or any(cell.strip() for cell in row[width:]):
                    problem = f"{len(row)} cells under {width} columns"
                    raise csv.Error(problem)
                yield number, list(islice(chain(row, [""] * width), width))
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        fix = f'put a cell that holds {header.delimiter!r} in quotes, and write " as ""'
        raise at_line(name, number, f"{error}; {fix}") from None


def default_format(projection: str) -> str:
    """The 2023 paper's best format, or `chain` for what that cannot hold."""
    return "chain" if projection == "chains" else "attribute-value"


def write_csv(
    records: Iterable[Record],
    stream: TextIO,
    format: str | None = None,
    raw_labels: bool = False,
) -> None:
    """Write `input_text,target_text`: the prefixed sentence, and its attitudes in `format`."""
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["input_text", "target_text"])
    for record in records:
        output = get_format(format or default_format(record.projection), raw_labels).write(record)
        if output.startswith(FORMULA_STARTS):
            output = " " + output  # a spreadsheet then sees text, and parsers ignore the space
        writer.writerow([task_prefix(record.projection) + record.text, output])
