"""The text of a cell, and what a spreadsheet program or pandas may do to it unasked."""

import math
import re
from contextlib import suppress

from fact_eval.files.values import json_line, read_number
from fact_eval.problems import FactError
from fact_eval.tables import FORMULA_STARTS

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+"
#: Text that a program takes for a number, a date, a time or a truth value.
_LOOKS_LIKE_VALUE = re.compile(
    rf"(?=.*\d)(?:[-+−\s\d.,:/%$€£¥()et]|{_MONTH}|[ap]m)++|true|false", re.IGNORECASE
)
#: A number, a date or a time as a program writes it, in any language: `7`, `02. Jan`, `1E+05`.
_WRITTEN_VALUE = re.compile(r"(?=.*\d)[\W\d]*+(?:[^\W\d]{1,5}+[\W\d]*+){0,2}")
_FORMULA_ERROR = re.compile(r"#[\w/]+[?!]?|Err:\d+")
_TRUTH_VALUES = {
    "true": ("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"),
    "false": ("false", "falsch", "faux", "falso", "onwaar"),
}
#: pandas reads these words in a CSV file as a missing value.
_MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None")
_DIGIT = re.compile(r"\d")
_DECIMALS = re.compile(r"[.,](\d{2,20})$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+")
#: The groups leave out the century, which a program may add or drop.
_DATE = re.compile(r"(?:\d\d(?=\d\d))?(\d\d?)[-/.](\d\d?)[-/.](?:\d\d(?=\d\d))?(\d\d?)(?!\d)")


def cell_text(value: object) -> str:
    """Return any value as the text of a cell. A missing value is empty, and 7.0 is `7`."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json_line(value)


def truth_value(cell: str) -> bool | None:
    """Return the truth value in a cell, in the languages of Excel, or None if it holds none."""
    word = cell.lower()
    if word in _TRUTH_VALUES["true"]:
        return True
    if word in _TRUTH_VALUES["false"]:
        return False
    return None


def without_apostrophe(cell: str) -> str:
    """Return a cell of a CSV file without the apostrophe that kept it from being a formula."""
    if cell.startswith("'") and cell[1:].lstrip().startswith(FORMULA_STARTS):
        return cell[1:]
    return cell


def is_fragile(text: str) -> bool:
    """Return whether `text` could come back changed from a file that was opened and saved."""
    return (
        text.startswith(("'", *FORMULA_STARTS))
        or text != text.strip()
        or not text.isprintable()
        or text in _MISSING_WORDS
        or text != _as_windows_1252(text)
        or _LOOKS_LIKE_VALUE.fullmatch(text) is not None
    )


def stands_for(cell: str, written: str) -> bool:
    """Return whether `cell` is the text `written`, or what a program makes of it, and no edit."""
    if cell == written:
        return True
    if not is_fragile(written):
        return False
    if not cell:
        return written in _MISSING_WORDS or not _bare(written)
    if _bare(cell) in (_bare(written), _bare(_as_windows_1252(written))):
        return True
    if written.lstrip().startswith(FORMULA_STARTS) and _FORMULA_ERROR.fullmatch(cell):
        return True
    if written.lower() in _TRUTH_VALUES:
        return cell.lower() in _TRUTH_VALUES[written.lower()]
    return _LOOKS_LIKE_VALUE.fullmatch(written.strip()) is not None and _is_same_value(
        cell, written
    )


def _is_same_value(cell: str, written: str) -> bool:
    """Return whether `cell` could be another form of the number, date or time `written`."""
    if _THOUSANDS.fullmatch(written) and cell == "".join(_DIGIT.findall(written)):
        return True
    with suppress(FactError):
        number, written_number = read_number(cell, "cell"), read_number(written, "cell")
        # Excel saves only the digits that it shows, as in 0.91 or 1.23E+18.
        decimals = _DECIMALS.search(cell)
        if decimals and abs(number - written_number) <= 0.5 / 10 ** len(decimals[1]):
            return True
        tolerance = 0.01 if "E" in cell else 1e-9
        return math.isclose(number, written_number, rel_tol=tolerance, abs_tol=1e-6)
    if written.isdigit():
        return False
    if _is_another_date(cell, written):
        return False
    # Other digits in the very same form were typed by a person.
    has_same_form = _DIGIT.sub("0", cell) == _DIGIT.sub("0", written)
    return not has_same_form and _WRITTEN_VALUE.fullmatch(cell) is not None


def _is_another_date(cell: str, written: str) -> bool:
    """Return whether two dates in digits differ in their day, month or year, in whatever order."""
    date, written_date = _DATE.match(cell), _DATE.match(written)
    if date is None or written_date is None:
        return False
    return sorted(map(int, date.groups())) != sorted(map(int, written_date.groups()))


def _bare(text: str) -> str:
    return "".join(text.replace("\0", "").split()).lstrip("'")


def _as_windows_1252(text: str) -> str:
    """Return `text` as Excel's plain CSV has it, with a question mark for each foreign letter."""
    return text if text.isascii() else text.encode("cp1252", "replace").decode("cp1252")
