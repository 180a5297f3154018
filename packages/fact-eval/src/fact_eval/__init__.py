"""The scorer for event factuality, and the types and files that the whole toolkit shares.

To score a system, start with `score`, `compare` and `errors`. A sentence with its labels is a
`Record`. The other packages of the toolkit import only the names in `__all__`.

Each name is imported on first use, so that every script's `--help` is quick. To add a name, list
it in `_NAMES_IN_MODULE`, and import it below that for type checkers.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_NAMES_IN_MODULE = {
    "asking": ["ask"],
    "attitude_table": ["displayed_records", "write_table"],
    "commands": ["FactGroup", "reporting_faults"],
    "comparison": ["Comparison", "compare"],
    "comparison.table": [
        "comparison_table",
        "figure_cell",
        "legend",
        "method_note",
        "paired_texts",
    ],
    "conversion": ["attitude_rows", "convert", "read_records", "write_records"],
    "error_analysis": ["differences", "errors"],
    "figure_names": [
        "RAW_PREFIX",
        "comparable_figures",
        "figure_name",
        "figure_title",
        "read_figure",
    ],
    "files": [
        "COMPRESSED_SUFFIXES",
        "MAX_LINE_CHARACTERS",
        "Lines",
        "at_line",
        "iter_lines",
        "name_of",
        "STANDARD_STREAM",
        "atomic_writer",
        "check_outputs",
        "check_unchanged",
        "is_stream",
        "reporting_full_disk",
    ],
    "files.authors_csv": ["write_csv"],
    "files.conll": ["read_conll", "write_conll"],
    "files.jiant": ["read_jiant", "write_jiant"],
    "files.jsonl": ["read_json_lines", "record_from_dict", "record_to_json", "write_record_lines"],
    "files.values": ["MAX_ATTITUDES", "json_line", "read_sentence"],
    "formats": ["FORMATS", "FormatName", "get_format"],
    "formats.base": ["Format"],
    "formats.grammar": ["Choice", "GrammarLimits", "GrammarState"],
    "inputs": ["gold_records", "records_to_label", "Source", "open_input"],
    "labels": [
        "LABELS",
        "five_label",
        "label_of",
        "label_of_score",
        "polarity_label",
        "polarity_of",
        "score_of",
        "score_of_label",
    ],
    "mentions": [
        "WORD",
        "Span",
        "occurrences",
        "place",
        "position",
        "span_of",
        "token_spans",
        "word_spans",
    ],
    "normalize": ["normalize_attitudes"],
    "notebooks": ["items_of"],
    "options": ["NORMALIZATIONS", "Options", "__version__"],
    "paper_tables": ["PaperCell", "PaperTable", "write_paper_tables"],
    "prefixes": ["task_prefix"],
    "problems": ["FactError", "counted", "faults_at", "listing", "shown", "unknown_name"],
    "projections": [
        "AUTHOR_PROJECTIONS",
        "PROJECTIONS",
        "Coverage",
        "check_projection",
        "coverage_of",
        "narrow",
        "token_by_token",
    ],
    "prompts": ["prompt"],
    "records": [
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
        "NOTE_NAMES",
        "PredictionNotes",
        "as_prediction",
        "keep_as_input",
        "notes_of",
        "with_notes",
    ],
    "scoring": ["confidence_outcomes", "score"],
    "scoring.reading": ["read_predictions"],
    "tables": ["markdown_table", "printable", "text_table"],
    "views": ["write_views"],
    "views.comparisons": ["comparison_page"],
    "views.pages": ["PageOverview"],
    "views.text": ["claims_by_speaker", "speaker_report", "terminal_view"],
}

if TYPE_CHECKING:
    from fact_eval.asking import ask as ask
    from fact_eval.attitude_table import displayed_records as displayed_records
    from fact_eval.attitude_table import write_table as write_table
    from fact_eval.commands import FactGroup as FactGroup
    from fact_eval.commands import reporting_faults as reporting_faults
    from fact_eval.comparison import Comparison as Comparison
    from fact_eval.comparison import compare as compare
    from fact_eval.comparison.table import comparison_table as comparison_table
    from fact_eval.comparison.table import figure_cell as figure_cell
    from fact_eval.comparison.table import legend as legend
    from fact_eval.comparison.table import method_note as method_note
    from fact_eval.comparison.table import paired_texts as paired_texts
    from fact_eval.conversion import attitude_rows as attitude_rows
    from fact_eval.conversion import convert as convert
    from fact_eval.conversion import read_records as read_records
    from fact_eval.conversion import write_records as write_records
    from fact_eval.error_analysis import differences as differences
    from fact_eval.error_analysis import errors as errors
    from fact_eval.figure_names import RAW_PREFIX as RAW_PREFIX
    from fact_eval.figure_names import comparable_figures as comparable_figures
    from fact_eval.figure_names import figure_name as figure_name
    from fact_eval.figure_names import figure_title as figure_title
    from fact_eval.figure_names import read_figure as read_figure
    from fact_eval.files import COMPRESSED_SUFFIXES as COMPRESSED_SUFFIXES
    from fact_eval.files import MAX_LINE_CHARACTERS as MAX_LINE_CHARACTERS
    from fact_eval.files import STANDARD_STREAM as STANDARD_STREAM
    from fact_eval.files import Lines as Lines
    from fact_eval.files import at_line as at_line
    from fact_eval.files import atomic_writer as atomic_writer
    from fact_eval.files import check_outputs as check_outputs
    from fact_eval.files import check_unchanged as check_unchanged
    from fact_eval.files import is_stream as is_stream
    from fact_eval.files import iter_lines as iter_lines
    from fact_eval.files import name_of as name_of
    from fact_eval.files import reporting_full_disk as reporting_full_disk
    from fact_eval.files.authors_csv import write_csv as write_csv
    from fact_eval.files.conll import read_conll as read_conll
    from fact_eval.files.conll import write_conll as write_conll
    from fact_eval.files.jiant import read_jiant as read_jiant
    from fact_eval.files.jiant import write_jiant as write_jiant
    from fact_eval.files.jsonl import read_json_lines as read_json_lines
    from fact_eval.files.jsonl import record_from_dict as record_from_dict
    from fact_eval.files.jsonl import record_to_json as record_to_json
    from fact_eval.files.jsonl import write_record_lines as write_record_lines
    from fact_eval.files.values import MAX_ATTITUDES as MAX_ATTITUDES
    from fact_eval.files.values import json_line as json_line
    from fact_eval.files.values import read_sentence as read_sentence
    from fact_eval.formats import FORMATS as FORMATS
    from fact_eval.formats import FormatName as FormatName
    from fact_eval.formats import get_format as get_format
    from fact_eval.formats.base import Format as Format
    from fact_eval.formats.grammar import Choice as Choice
    from fact_eval.formats.grammar import GrammarLimits as GrammarLimits
    from fact_eval.formats.grammar import GrammarState as GrammarState
    from fact_eval.inputs import Source as Source
    from fact_eval.inputs import gold_records as gold_records
    from fact_eval.inputs import open_input as open_input
    from fact_eval.inputs import records_to_label as records_to_label
    from fact_eval.labels import LABELS as LABELS
    from fact_eval.labels import five_label as five_label
    from fact_eval.labels import label_of as label_of
    from fact_eval.labels import label_of_score as label_of_score
    from fact_eval.labels import polarity_label as polarity_label
    from fact_eval.labels import polarity_of as polarity_of
    from fact_eval.labels import score_of as score_of
    from fact_eval.labels import score_of_label as score_of_label
    from fact_eval.mentions import WORD as WORD
    from fact_eval.mentions import Span as Span
    from fact_eval.mentions import occurrences as occurrences
    from fact_eval.mentions import place as place
    from fact_eval.mentions import position as position
    from fact_eval.mentions import span_of as span_of
    from fact_eval.mentions import token_spans as token_spans
    from fact_eval.mentions import word_spans as word_spans
    from fact_eval.normalize import normalize_attitudes as normalize_attitudes
    from fact_eval.notebooks import items_of as items_of
    from fact_eval.options import NORMALIZATIONS as NORMALIZATIONS
    from fact_eval.options import Options as Options
    from fact_eval.options import __version__ as __version__
    from fact_eval.paper_tables import PaperCell as PaperCell
    from fact_eval.paper_tables import PaperTable as PaperTable
    from fact_eval.paper_tables import write_paper_tables as write_paper_tables
    from fact_eval.prefixes import task_prefix as task_prefix
    from fact_eval.problems import FactError as FactError
    from fact_eval.problems import counted as counted
    from fact_eval.problems import faults_at as faults_at
    from fact_eval.problems import listing as listing
    from fact_eval.problems import shown as shown
    from fact_eval.problems import unknown_name as unknown_name
    from fact_eval.projections import AUTHOR_PROJECTIONS as AUTHOR_PROJECTIONS
    from fact_eval.projections import PROJECTIONS as PROJECTIONS
    from fact_eval.projections import Coverage as Coverage
    from fact_eval.projections import check_projection as check_projection
    from fact_eval.projections import coverage_of as coverage_of
    from fact_eval.projections import narrow as narrow
    from fact_eval.projections import token_by_token as token_by_token
    from fact_eval.prompts import prompt as prompt
    from fact_eval.records import AUTHOR as AUTHOR
    from fact_eval.records import DUMMY as DUMMY
    from fact_eval.records import GEN as GEN
    from fact_eval.records import MAX_CHAIN_DEPTH as MAX_CHAIN_DEPTH
    from fact_eval.records import MAX_SENTENCE_CHARACTERS as MAX_SENTENCE_CHARACTERS
    from fact_eval.records import NOTE_NAMES as NOTE_NAMES
    from fact_eval.records import UNPLACED_SOURCES as UNPLACED_SOURCES
    from fact_eval.records import Attitude as Attitude
    from fact_eval.records import Mention as Mention
    from fact_eval.records import PredictionNotes as PredictionNotes
    from fact_eval.records import Record as Record
    from fact_eval.records import as_prediction as as_prediction
    from fact_eval.records import bare_mention as bare_mention
    from fact_eval.records import chain_of as chain_of
    from fact_eval.records import keep_as_input as keep_as_input
    from fact_eval.records import mention_at as mention_at
    from fact_eval.records import notes_of as notes_of
    from fact_eval.records import phrase_text as phrase_text
    from fact_eval.records import with_notes as with_notes
    from fact_eval.scoring import confidence_outcomes as confidence_outcomes
    from fact_eval.scoring import score as score
    from fact_eval.scoring.reading import read_predictions as read_predictions
    from fact_eval.tables import markdown_table as markdown_table
    from fact_eval.tables import printable as printable
    from fact_eval.tables import text_table as text_table
    from fact_eval.views import write_views as write_views
    from fact_eval.views.comparisons import comparison_page as comparison_page
    from fact_eval.views.pages import PageOverview as PageOverview
    from fact_eval.views.text import claims_by_speaker as claims_by_speaker
    from fact_eval.views.text import speaker_report as speaker_report
    from fact_eval.views.text import terminal_view as terminal_view
else:
    _MODULE_OF = {name: module for module, names in _NAMES_IN_MODULE.items() for name in names}
    # `ask` is left out, so that `import *` works without its libraries.
    __all__ = [name for name in _MODULE_OF if name != "ask"]

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.{_MODULE_OF[name]}")
        globals()[name] = getattr(module, name)  # The next use then finds it at once.
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
