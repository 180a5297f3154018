"""The scorer for event factuality: labels, records, output formats, metrics and significance."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fact_eval.labels import label_of, polarity_label, score_of
from fact_eval.mentions import in_sentence_order
from fact_eval.notes import (
    NOTE_NAMES,
    PredictionNotes,
    as_prediction,
    keep_as_input,
    notes_of,
    with_notes,
)
from fact_eval.outputs import check_outputs, check_unchanged, is_stream, reporting_full_disk
from fact_eval.problems import listing, shown
from fact_eval.projections import (
    Coverage,
    check_projection,
    coverage_of,
    narrow,
    narrower_projections,
    token_by_token,
)
from fact_eval.records import chain_name, chain_of
from fact_eval.version import __version__ as __version__

if TYPE_CHECKING:
    from fact_eval.answers import settle
    from fact_eval.cli.arguments import check_not_input
    from fact_eval.commands import FactGroup, reporting_faults
    from fact_eval.comparison import Comparison, compare
    from fact_eval.comparison.table import (
        comparison_table,
        mean_and_sd,
        method_note,
        p_value_text,
        paired_rows,
    )
    from fact_eval.conversion import convert
    from fact_eval.error_analysis import differences, errors
    from fact_eval.figure_names import (
        RAW_PREFIX,
        comparable_figures,
        figure_name,
        figure_title,
        read_figure,
    )
    from fact_eval.files import (
        MAX_LINE_CHARACTERS,
        atomic_writer,
        iter_lines,
        iter_records,
        read_conll,
        read_jiant,
        read_records,
        record_to_json,
        write_conll,
        write_csv,
        write_jiant,
        write_records,
    )
    from fact_eval.files.attitudes import MAX_ATTITUDES
    from fact_eval.files.jsonl import (
        FIELDS,
        decode_object,
        json_line,
        numbered_record,
        parse_objects,
        write_record_lines,
    )
    from fact_eval.files.text import STANDARD_STREAM, Lines, at_line, name_of
    from fact_eval.files.tokens import token_spans
    from fact_eval.files.values import fold_keys, read_sentence
    from fact_eval.formats import (
        FORMATS,
        Choice,
        Format,
        FormatName,
        GrammarLimits,
        GrammarState,
        get_format,
    )
    from fact_eval.formats.placing import place, span_of
    from fact_eval.inputs import Opened, gold_records, open_input, predicted_records
    from fact_eval.labels import LABELS, five_label, label_of_score, polarity_of, score_of_label
    from fact_eval.mentions import position
    from fact_eval.normalize import normalize_attitudes
    from fact_eval.options import NORMALIZATIONS, Options
    from fact_eval.prefixes import task_prefix
    from fact_eval.problems import FactError, unknown_name
    from fact_eval.records import (
        AUTHOR,
        AUTHOR_PROJECTIONS,
        DUMMY,
        GEN,
        MAX_CHAIN_DEPTH,
        MAX_SENTENCE_CHARACTERS,
        PROJECTIONS,
        UNPLACED_SOURCES,
        Attitude,
        Mention,
        Record,
        mention_at,
    )
    from fact_eval.scoring import score
    from fact_eval.scoring.reading import read_predictions
    from fact_eval.tables import latex_table, markdown_table, printable, text_table
    from fact_eval.views import PRONOUN_NOTE, comparison_page, terminal_view, write_views
    from fact_eval.views.pages import PageOverview
    from fact_eval.words import WORD, Span, occurrences, word_spans

__all__ = [
    "AUTHOR",
    "AUTHOR_PROJECTIONS",
    "DUMMY",
    "FIELDS",
    "FORMATS",
    "GEN",
    "LABELS",
    "MAX_ATTITUDES",
    "MAX_CHAIN_DEPTH",
    "MAX_LINE_CHARACTERS",
    "MAX_SENTENCE_CHARACTERS",
    "NORMALIZATIONS",
    "NOTE_NAMES",
    "PROJECTIONS",
    "PRONOUN_NOTE",
    "RAW_PREFIX",
    "STANDARD_STREAM",
    "UNPLACED_SOURCES",
    "WORD",
    "Attitude",
    "Choice",
    "Comparison",
    "Coverage",
    "FactError",
    "FactGroup",
    "Format",
    "FormatName",
    "GrammarLimits",
    "GrammarState",
    "Lines",
    "Mention",
    "Opened",
    "Options",
    "PageOverview",
    "PredictionNotes",
    "Record",
    "Span",
    "as_prediction",
    "at_line",
    "atomic_writer",
    "chain_name",
    "chain_of",
    "check_not_input",
    "check_outputs",
    "check_projection",
    "check_unchanged",
    "comparable_figures",
    "compare",
    "comparison_page",
    "comparison_table",
    "convert",
    "coverage_of",
    "decode_object",
    "differences",
    "errors",
    "figure_name",
    "figure_title",
    "five_label",
    "fold_keys",
    "get_format",
    "gold_records",
    "in_sentence_order",
    "is_stream",
    "iter_lines",
    "iter_records",
    "json_line",
    "keep_as_input",
    "label_of",
    "label_of_score",
    "latex_table",
    "listing",
    "markdown_table",
    "mean_and_sd",
    "mention_at",
    "method_note",
    "name_of",
    "narrow",
    "narrower_projections",
    "normalize_attitudes",
    "notes_of",
    "numbered_record",
    "occurrences",
    "open_input",
    "p_value_text",
    "paired_rows",
    "parse_objects",
    "place",
    "polarity_label",
    "polarity_of",
    "position",
    "predicted_records",
    "printable",
    "read_conll",
    "read_figure",
    "read_jiant",
    "read_predictions",
    "read_records",
    "read_sentence",
    "record_to_json",
    "reporting_faults",
    "reporting_full_disk",
    "score",
    "score_of",
    "score_of_label",
    "settle",
    "shown",
    "span_of",
    "task_prefix",
    "terminal_view",
    "text_table",
    "token_by_token",
    "token_spans",
    "unknown_name",
    "with_notes",
    "word_spans",
    "write_conll",
    "write_csv",
    "write_jiant",
    "write_record_lines",
    "write_records",
    "write_views",
]

# Each name is imported on first use, so that `--help` does not wait for numpy.
_MODULES = {
    "answers": ("settle",),
    "cli.arguments": ("check_not_input",),
    "commands": ("FactGroup", "reporting_faults"),
    "comparison": ("Comparison", "compare"),
    "comparison.table": (
        "comparison_table",
        "mean_and_sd",
        "method_note",
        "p_value_text",
        "paired_rows",
    ),
    "conversion": ("convert",),
    "error_analysis": ("differences", "errors"),
    "figure_names": (
        "RAW_PREFIX",
        "comparable_figures",
        "figure_name",
        "figure_title",
        "read_figure",
    ),
    "files": (
        "MAX_LINE_CHARACTERS",
        "atomic_writer",
        "iter_lines",
        "iter_records",
        "read_conll",
        "read_jiant",
        "read_records",
        "record_to_json",
        "write_conll",
        "write_csv",
        "write_jiant",
        "write_records",
    ),
    "files.attitudes": ("MAX_ATTITUDES",),
    "files.jsonl": (
        "FIELDS",
        "decode_object",
        "json_line",
        "numbered_record",
        "parse_objects",
        "write_record_lines",
    ),
    "files.text": ("Lines", "STANDARD_STREAM", "at_line", "name_of"),
    "files.tokens": ("token_spans",),
    "files.values": ("fold_keys", "read_sentence"),
    "formats": (
        "FORMATS",
        "Format",
        "FormatName",
        "Choice",
        "GrammarLimits",
        "GrammarState",
        "get_format",
    ),
    "mentions": ("position",),
    "formats.placing": ("place", "span_of"),
    "inputs": ("Opened", "gold_records", "open_input", "predicted_records"),
    "labels": ("LABELS", "five_label", "label_of_score", "polarity_of", "score_of_label"),
    "normalize": ("normalize_attitudes",),
    "options": ("NORMALIZATIONS", "Options"),
    "prefixes": ("task_prefix",),
    "problems": ("FactError", "unknown_name"),
    "records": (
        "AUTHOR",
        "AUTHOR_PROJECTIONS",
        "Attitude",
        "DUMMY",
        "GEN",
        "MAX_CHAIN_DEPTH",
        "MAX_SENTENCE_CHARACTERS",
        "Mention",
        "PROJECTIONS",
        "Record",
        "UNPLACED_SOURCES",
        "mention_at",
    ),
    "scoring.reading": ("read_predictions",),
    "scoring": ("score",),
    "tables": ("latex_table", "markdown_table", "printable", "text_table"),
    "views": ("PRONOUN_NOTE", "comparison_page", "terminal_view", "write_views"),
    "views.pages": ("PageOverview",),
    "words": ("Span", "WORD", "occurrences", "word_spans"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
