"""Sending annotations to the views that a command was asked for."""

import os
from collections.abc import Iterable

import click

from fact_eval.files import atomic_writer, write_records
from fact_eval.records import Record
from fact_eval.views.annotations import annotation_page
from fact_eval.views.terminal import terminal_view, write_annotation_csv


def write_views(
    records: Iterable[Record], html: str | None, csv: str | None, jsonl: str | None = None
) -> None:
    """Write each named file, or print the terminal view if none is named."""
    named = sum(map(bool, (html, csv, jsonl)))
    if not named:
        for record in records:
            click.echo(terminal_view(record, color=not os.environ.get("NO_COLOR")) + "\n")
    if named > 1:
        records = list(records)
    if jsonl:
        write_records(records, jsonl)
    if csv:
        with atomic_writer(csv) as stream:
            write_annotation_csv(records, stream)
    if html:
        with atomic_writer(html) as stream:
            stream.write(annotation_page(records))
