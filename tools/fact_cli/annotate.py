"""`fact annotate`: who believes what in a text, for a person to read."""

from typing import Any

import click


@click.command()
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--html", metavar="FILE", help="Write a page that needs no network.")
@click.option("--csv", "sheet", metavar="FILE", help="Write a spreadsheet.")
@click.option("--records", "lines", metavar="FILE", help="Write records, as JSON Lines.")
@click.option("--overwrite", is_flag=True, help="Replace existing output files.")
@click.option(
    "--as",
    "kind",
    type=click.Choice(["auto", "records", "sentences", "documents"], case_sensitive=False),
    default="auto",
    help="What INPUT holds, if not what it seems to.",
)
@click.option("--task", help="One of the run's tasks. By default, whatever shows most sources.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Hide the less sure."
)
@click.option("--quotations/--no-quotations", default=True, help="Follow long quotations.")
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="Where to run."
)
def annotate(
    run: str,
    inputs: tuple[str, ...],
    html: str | None,
    sheet: str | None,
    lines: str | None,
    overwrite: bool,
    task: str | None,
    **settings: Any,
) -> None:
    """Show who believes what in INPUT: a text, a folder of texts, JSON Lines, or - for stdin.

    The view goes to the terminal unless a FILE is named; a FILE of - is standard output.
    Pronoun sources are not resolved: `she` is shown as written.
    """
    from fact_eval import PRONOUN_NOTE, write_views
    from fact_train import Job, Tally, check_free, iter_predictions, show_progress

    if [html, sheet, lines].count("-") > 1:
        raise click.UsageError("only one FILE can be standard output")
    show_progress()
    job, tally = Job(run, inputs, task=task or _fullest_task(run), **settings), Tally()
    check_free([html, sheet, lines], job, overwrite)
    write_views(iter_predictions(job, tally), html, sheet, lines)
    click.echo(f"{tally} {PRONOUN_NOTE}", err=True)
    if tally.refused:
        raise click.ClickException("the refused sentences, named above, are missing from the view")


def _fullest_task(run: str) -> str | None:
    """A run that learnt the author's view and the sources' as two tasks shows both."""
    from fact_train import Run

    opened = Run.open(run)
    return "all" if opened.joinable_tasks and opened.tasks[0].projection != "chains" else None
