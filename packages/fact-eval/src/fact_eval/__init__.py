"""The scorer for event factuality, and the types and files that the whole toolkit shares.

To score a system, start with `score`, `compare` and `errors`. A sentence with its labels is a
`Record`. The other packages of the toolkit import only the names in `__all__`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fact_eval.commands import FactGroup, reporting_faults
from fact_eval.figure_names import (
    RAW_PREFIX,
    comparable_figures,
    figure_name,
    figure_title,
    read_figure,
)
from fact_eval.formats import FORMATS, FormatName, get_format
from fact_eval.formats.base import Format
from fact_eval.formats.grammar import Choice, GrammarLimits, GrammarState
from fact_eval.labels import (
    LABELS,
    five_label,
    label_of,
    label_of_score,
    polarity_label,
    polarity_of,
    score_of,
    score_of_label,
)
from fact_eval.mentions import (
    WORD,
    Span,
    occurrences,
    place,
    position,
    span_of,
    token_spans,
    word_spans,
)
from fact_eval.notebooks import items_of
from fact_eval.notes import (
    NOTE_NAMES,
    PredictionNotes,
    as_prediction,
    keep_as_input,
    notes_of,
    with_notes,
)
from fact_eval.options import NORMALIZATIONS, Options
from fact_eval.outputs import (
    STANDARD_STREAM,
    atomic_writer,
    check_outputs,
    check_unchanged,
    is_stream,
    reporting_full_disk,
)
from fact_eval.prefixes import task_prefix
from fact_eval.problems import FactError, listing, shown, unknown_name
from fact_eval.projections import (
    AUTHOR_PROJECTIONS,
    PROJECTIONS,
    Coverage,
    check_projection,
    coverage_of,
    narrow,
    token_by_token,
)
from fact_eval.records import (
    AUTHOR,
    DUMMY,
    GEN,
    MAX_CHAIN_DEPTH,
    MAX_SENTENCE_CHARACTERS,
    UNPLACED_SOURCES,
    Attitude,
    Mention,
    Record,
    bare_mention,
    chain_of,
    mention_at,
    phrase_text,
)
from fact_eval.tables import markdown_table, printable, text_table
from fact_eval.version import __version__ as __version__

if TYPE_CHECKING:
    from fact_eval.asking import ask as ask
    from fact_eval.attitude_table.writing import displayed_records, write_table
    from fact_eval.comparison import Comparison, compare
    from fact_eval.comparison.table import (
        comparison_table,
        figure_cell,
        legend,
        method_note,
        paired_texts,
    )
    from fact_eval.conversion import attitude_rows, convert, read_records, write_records
    from fact_eval.error_analysis import differences, errors
    from fact_eval.files.authors_csv import write_csv
    from fact_eval.files.conll import read_conll, write_conll
    from fact_eval.files.jiant import read_jiant, write_jiant
    from fact_eval.files.jsonl import (
        iter_records,
        read_json_lines,
        record_from_dict,
        record_to_json,
        write_record_lines,
    )
    from fact_eval.files.text import MAX_LINE_CHARACTERS, Lines, at_line, iter_lines, name_of
    from fact_eval.files.values import MAX_ATTITUDES, json_line, read_sentence
    from fact_eval.inputs import gold_records, predicted_records, records_to_label
    from fact_eval.normalize import normalize_attitudes
    from fact_eval.opening import Source, open_input
    from fact_eval.paper_tables import write_paper_tables
    from fact_eval.paper_tables.layout import PaperCell, PaperTable
    from fact_eval.prompts import prompt
    from fact_eval.scoring import confidence_outcomes, score
    from fact_eval.scoring.reading import read_predictions
    from fact_eval.views import write_views
    from fact_eval.views.by_speaker import claims_by_speaker, speaker_report
    from fact_eval.views.comparisons import comparison_page
    from fact_eval.views.pages import PageOverview
    from fact_eval.views.terminal import terminal_view

__all__ = [  # noqa: RUF022
    # Scoring, comparing and converting
    "NORMALIZATIONS",
    "RAW_PREFIX",
    "Comparison",
    "Options",
    "comparable_figures",
    "compare",
    "comparison_table",
    "confidence_outcomes",
    "convert",
    "differences",
    "errors",
    "figure_name",
    "figure_title",
    "method_note",
    "normalize_attitudes",
    "read_figure",
    "read_predictions",
    "score",
    # Prompted models. `ask` is left out, so that `import *` works without its libraries.
    "prompt",
    # Records
    "AUTHOR",
    "DUMMY",
    "GEN",
    "MAX_CHAIN_DEPTH",
    "MAX_SENTENCE_CHARACTERS",
    "UNPLACED_SOURCES",
    "Attitude",
    "Mention",
    "Record",
    "bare_mention",
    "chain_of",
    "mention_at",
    "phrase_text",
    # Labels and scores
    "LABELS",
    "five_label",
    "label_of",
    "label_of_score",
    "polarity_label",
    "polarity_of",
    "score_of",
    "score_of_label",
    # Projections
    "AUTHOR_PROJECTIONS",
    "PROJECTIONS",
    "Coverage",
    "check_projection",
    "coverage_of",
    "narrow",
    "token_by_token",
    # Words and mentions
    "WORD",
    "Span",
    "occurrences",
    "place",
    "position",
    "span_of",
    "token_spans",
    "word_spans",
    # What a prediction says of itself
    "NOTE_NAMES",
    "PredictionNotes",
    "as_prediction",
    "keep_as_input",
    "notes_of",
    "with_notes",
    # Reading and writing files
    "MAX_ATTITUDES",
    "MAX_LINE_CHARACTERS",
    "Lines",
    "at_line",
    "gold_records",
    "iter_lines",
    "iter_records",
    "json_line",
    "name_of",
    "open_input",
    "predicted_records",
    "read_conll",
    "read_jiant",
    "read_json_lines",
    "read_records",
    "read_sentence",
    "record_from_dict",
    "record_to_json",
    "write_conll",
    "write_csv",
    "write_jiant",
    "write_record_lines",
    "write_records",
    # The table of attitudes, and what a notebook holds
    "Source",
    "attitude_rows",
    "displayed_records",
    "items_of",
    "records_to_label",
    "write_table",
    # Writing outputs safely
    "STANDARD_STREAM",
    "atomic_writer",
    "check_outputs",
    "check_unchanged",
    "is_stream",
    "reporting_full_disk",
    # The strings that a generative model writes
    "FORMATS",
    "Choice",
    "Format",
    "FormatName",
    "GrammarLimits",
    "GrammarState",
    "get_format",
    "task_prefix",
    # Tables and pages
    "PageOverview",
    "PaperCell",
    "PaperTable",
    "comparison_page",
    "figure_cell",
    "legend",
    "paired_texts",
    "write_paper_tables",
    "markdown_table",
    "printable",
    "claims_by_speaker",
    "speaker_report",
    "terminal_view",
    "text_table",
    "write_views",
    # Errors, and commands that report them
    "FactError",
    "FactGroup",
    "listing",
    "reporting_faults",
    "shown",
    "unknown_name",
]

# The scorer, the readers and the views are imported on first use, so that `--help` is quick.
_MODULE_OF = {
    "ask": "asking",
    "prompt": "prompts",
    "Comparison": "comparison",
    "compare": "comparison",
    "comparison_table": "comparison.table",
    "figure_cell": "comparison.table",
    "legend": "comparison.table",
    "method_note": "comparison.table",
    "paired_texts": "comparison.table",
    "write_paper_tables": "paper_tables",
    "PaperCell": "paper_tables.layout",
    "PaperTable": "paper_tables.layout",
    "attitude_rows": "conversion",
    "convert": "conversion",
    "displayed_records": "attitude_table.writing",
    "write_table": "attitude_table.writing",
    "Source": "opening",
    "records_to_label": "inputs",
    "differences": "error_analysis",
    "errors": "error_analysis",
    "write_csv": "files.authors_csv",
    "read_conll": "files.conll",
    "write_conll": "files.conll",
    "read_jiant": "files.jiant",
    "write_jiant": "files.jiant",
    "iter_records": "files.jsonl",
    "read_json_lines": "files.jsonl",
    "read_records": "conversion",
    "record_from_dict": "files.jsonl",
    "record_to_json": "files.jsonl",
    "write_record_lines": "files.jsonl",
    "write_records": "conversion",
    "Lines": "files.text",
    "MAX_LINE_CHARACTERS": "files.text",
    "at_line": "files.text",
    "iter_lines": "files.text",
    "name_of": "files.text",
    "MAX_ATTITUDES": "files.values",
    "json_line": "files.values",
    "read_sentence": "files.values",
    "gold_records": "inputs",
    "open_input": "opening",
    "predicted_records": "inputs",
    "normalize_attitudes": "normalize",
    "confidence_outcomes": "scoring",
    "score": "scoring",
    "read_predictions": "scoring.reading",
    "write_views": "views",
    "claims_by_speaker": "views.by_speaker",
    "speaker_report": "views.by_speaker",
    "comparison_page": "views.comparisons",
    "PageOverview": "views.pages",
    "terminal_view": "views.terminal",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
