"""Show who believes what: in the terminal, as a spreadsheet, or as an HTML page.

A page is one file that needs no network, and it also shows in a notebook.
"""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

import click

from fact_eval.attitude_table import write_table
from fact_eval.files import atomic_writer
from fact_eval.files.jsonl import write_record_lines
from fact_eval.inputs import Source, records_of
from fact_eval.records import Record
from fact_eval.tables import write_sheet
from fact_eval.views.pages import Page, PageOverview, annotation_page
from fact_eval.views.text import SpeakerClaim, claims_by_speaker, speaker_report, terminal_view

if TYPE_CHECKING:
    from fact_eval.views.comparisons import comparison_page

__all__ = [
    "Page",
    "PageOverview",
    "annotation_page",
    "comparison_page",
    "terminal_view",
    "write_annotation_csv",
    "write_views",
]


def write_views(
    records: Iterable[Record],
    html: str | None,
    csv: str | None,
    jsonl: str | None = None,
    *,
    overwrite: bool = False,
    by_speaker: bool = False,
) -> None:
    """Write the records to each file that is named, or print them if no file is named.

    With `by_speaker`, the terminal and the spreadsheet get the report by speaker.
    People correct spreadsheets by hand, so raise FactError if the `csv` file would change and
    `overwrite` is false. The other files are written before that.
    """
    paths = [path for path in (html, csv, jsonl) if path]
    color = not os.environ.get("NO_COLOR")
    if not paths and by_speaker:
        click.echo(speaker_report(claims_by_speaker(records), color))
    elif not paths:
        for record in records:
            click.echo(terminal_view(record, color) + "\n")
    if len(paths) > 1:
        records = list(records)
    if jsonl:
        with atomic_writer(jsonl) as stream:
            write_record_lines(records, stream)
    if html:
        with atomic_writer(html) as stream:
            stream.write(annotation_page(records))
    if csv:
        with atomic_writer(csv, overwrite=overwrite) as stream:
            if by_speaker:
                write_sheet([SpeakerClaim._fields, *claims_by_speaker(records)], stream)
            else:
                write_annotation_csv(records, stream)


def write_annotation_csv(records: Source, stream: TextIO) -> None:
    """Write the table of attitudes as CSV, with a row for each attitude."""
    from fact_eval.conversion import with_strings_parsed  # It imports numpy.

    write_table(with_strings_parsed(records_of(records)), stream)


def __getattr__(name: str) -> Any:
    """Import `comparison_page` on first use, because it is the only view that needs numpy."""
    if name == "comparison_page":
        from fact_eval.views.comparisons import comparison_page

        return comparison_page
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
