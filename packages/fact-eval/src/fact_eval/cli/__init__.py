"""The `fact-eval` command. Each command imports what it needs, so that `--help` is instant."""

import json
import os
from typing import Any

import click

from fact_eval.cli.arguments import (
    check_not_input,
    named_systems,
    reading_options,
    scoring_options,
)
from fact_eval.cli.behaviour import behaviour_group
from fact_eval.commands import FactGroup
from fact_eval.formats import FORMATS
from fact_eval.options import FILE_KINDS, MAX_RESAMPLES, RESAMPLES, SEED, TABLE_STYLES
from fact_eval.problems import FactError
from fact_eval.version import __version__

_seed = click.option(
    "--seed", type=click.IntRange(0), default=SEED, show_default=True, help="Seeds the sampling."
)
_gold = click.option("--gold", metavar="FILE", help="The sentences, for predictions without them.")
_take = click.option(
    "--take",
    type=click.Choice(["gold", "predicted"]),
    help="Which to read from a file with both.  [default: predicted]",
)


@click.group(cls=FactGroup)
@click.version_option(__version__, prog_name="fact-eval")
def cli() -> None:
    """Score, compare and inspect event factuality predictions.

    A file may be records, jiant JSON Lines, CoNLL or the papers' CSV. Predictions may also be
    {id, output} JSON Lines, or one generated string a line. `-` is standard input.
    """


cli.add_command(behaviour_group)


@cli.command()
@click.argument("gold")
@click.argument("predicted", required=False)
@scoring_options
def score(gold: str, predicted: str | None, as_json: bool, **options: Any) -> None:
    """Print every figure for one system.

    Leave PREDICTED out if GOLD holds the predictions too.
    """
    from fact_eval.scoring import score, score_report

    result = score(gold, predicted, **options)
    click.echo(json.dumps(result, indent=2) if as_json else score_report(result))


@cli.command()
@click.argument("gold")
@click.argument("systems", nargs=-1, required=True)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="A column, such as triplet, macro_f1, CT- or raw.full.recall. The first is tested.",
)
@click.option(
    "--baseline", metavar="NAME", help="The system to test against.  [default: the first]"
)
@click.option("--all-pairs", is_flag=True, help="Test every system against every other.")
@click.option(
    "--resamples",
    type=click.IntRange(1, MAX_RESAMPLES),
    default=RESAMPLES,
    show_default=True,
    help="How many, for intervals and for tests.",
)
@_seed
@click.option(
    "--table", type=click.Choice(TABLE_STYLES), default="text", show_default=True, help="The style."
)
@click.option("--html", metavar="FILE", help="Also write a page with plots, errors and sentences.")
@scoring_options
def compare(
    gold: str, systems: tuple[str, ...], table: str, html: str | None, as_json: bool, **options: Any
) -> None:
    """Compare systems, with intervals and paired tests.

    Each of SYSTEMS is a file, or NAME=FILE,FILE with a file for each seed. A file may be a
    pattern, as in 'base=runs/base-*/test.jsonl'.
    """
    from fact_eval.comparison import Systems, compare
    from fact_eval.comparison.table import comparison_table
    from fact_eval.inputs import Source, rereadable

    files = named_systems(systems)
    check_not_input(html, [gold, *(path for paths in files.values() for path in paths)])
    sentences: Source = gold
    runs: Systems = files
    if html:
        sentences = rereadable(gold)
        runs = {name: list(map(rereadable, paths)) for name, paths in files.items()}
    comparison = compare(sentences, runs, **options)
    if html:
        from fact_eval.files import atomic_writer
        from fact_eval.views import comparison_page

        with atomic_writer(html) as stream:
            stream.write(comparison_page(sentences, runs, comparison, **options))
    click.echo(comparison_table(comparison, "json" if as_json else table))


@cli.command()
@click.argument("gold")
@click.argument("predicted", required=False)
@click.argument("other", required=False)
@click.option(
    "--examples",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    help="How many of each kind.",
)
@click.option("--sheet", metavar="FILE", help="Also write a sample as CSV, to categorize by hand.")
@click.option(
    "--sample", type=click.IntRange(1), default=100, show_default=True, help="The sheet's rows."
)
@_seed
@scoring_options
def errors(
    gold: str,
    predicted: str | None,
    other: str | None,
    examples: int,
    sheet: str | None,
    sample: int,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Sort a system's errors by kind, or show where two systems differ."""
    from fact_eval.error_analysis import (
        differences,
        differences_report,
        errors,
        errors_report,
        is_blank_sheet,
        write_error_sheet,
    )
    from fact_eval.files import atomic_writer

    if sheet and os.path.isfile(sheet) and not is_blank_sheet(sheet):
        raise FactError(f"{sheet} holds work that would be lost; name another file, or delete it")
    if predicted and other:
        result = differences(gold, predicted, other, **options)
        names = [predicted, other] if predicted != other else ["first", "second"]
        text = differences_report(result, names, examples)
    else:
        result = errors(gold, predicted, **options)
        text = errors_report(result, examples)
    if sheet:
        with atomic_writer(sheet) as stream:
            write_error_sheet(result["items"], stream, sample, seed)
    click.echo(json.dumps(result, indent=2) if as_json else text)


@cli.command()
@click.argument("source")
@click.argument("output", default="-")
@click.option(
    "--to",
    type=click.Choice(FILE_KINDS),
    help="The kind of file. By default csv or conll if OUTPUT ends so, and else records.",
)
@click.option("--to-format", type=click.Choice(FORMATS), help="For csv, outputs and strings.")
@click.option(
    "--to-projection",
    type=click.Choice(["author", "author-triplets", "source-target"]),
    help="Keep only these attitudes.",
)
@_gold
@_take
@reading_options
def convert(source: str, output: str, to: str | None, **options: Any) -> None:
    """Turn one kind of file into another.

    It writes to OUTPUT, or to standard output.
    """
    from fact_eval.conversion import convert

    check_not_input(output, [source, options["gold"]])
    ending = os.path.splitext(output)[1][1:].lower()
    usual = "outputs" if options["to_format"] else "records"
    convert(source, output, to or (ending if ending in ("csv", "conll") else usual), **options)


@cli.command()
@click.argument("records")
@click.option("--html", metavar="FILE", help="Write a page, and print nothing.")
@click.option("--csv", "sheet", metavar="FILE", help="Write a spreadsheet, and print nothing.")
@_gold
@_take
@reading_options
def view(records: str, html: str | None, sheet: str | None, **options: Any) -> None:
    """Show who believes what in gold or predictions."""
    from fact_eval import views
    from fact_eval.conversion import load

    for output in (html, sheet):
        check_not_input(output, [records, options["gold"]])
    views.write_views(load(records, **options), html, sheet)
    if not (html or sheet):
        click.echo(views.PRONOUN_NOTE, err=True)
