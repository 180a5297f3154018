"""The scorer for event factuality: labels, records, output formats, metrics and significance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fact_eval.comparison import compare, comparison_table
    from fact_eval.conversion import convert
    from fact_eval.error_analysis import differences, errors
    from fact_eval.files import iter_records, read_records, write_records
    from fact_eval.options import Options
    from fact_eval.problems import FactError
    from fact_eval.records import Attitude, Mention, Record
    from fact_eval.scoring.result import score

__version__ = "0.1.1"
__all__ = [
    "Attitude",
    "FactError",
    "Mention",
    "Options",
    "Record",
    "compare",
    "comparison_table",
    "convert",
    "differences",
    "errors",
    "iter_records",
    "read_records",
    "score",
    "write_records",
]

# Imported on first use: numpy alone would take most of the time that `--help` has.
_HOMES = {
    "comparison": ("compare", "comparison_table"),
    "conversion": ("convert",),
    "error_analysis": ("differences", "errors"),
    "files": ("iter_records", "read_records", "write_records"),
    "options": ("Options",),
    "problems": ("FactError",),
    "records": ("Attitude", "Mention", "Record"),
    "scoring.result": ("score",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
