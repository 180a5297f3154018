"""`fact annotate` shows who believes what in a text, for a person to read."""

from functools import cached_property
from typing import Any

import click


class _CommandWithPredictSettings(click.Command):
    """A command that also has the settings of `fact-train predict`.

    They are imported on first use, because `fact --help` must work without fact-train.
    """

    @cached_property
    def _settings(self) -> list[click.Option]:
        from fact_train import job_options

        return job_options()

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._settings, *super().get_params(ctx)]


@click.command(cls=_CommandWithPredictSettings)
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--html", metavar="FILE", help="Write a page that needs no network.")
@click.option("--csv", "sheet", metavar="FILE", help="Write a spreadsheet.")
@click.option("--records", "jsonl", metavar="FILE", help="Write records, as JSON Lines.")
@click.option("--overwrite", is_flag=True, help="Replace existing output files.")
def annotate(
    run: str,
    inputs: tuple[str, ...],
    html: str | None,
    sheet: str | None,
    jsonl: str | None,
    overwrite: bool,
    task: str | None,
    **settings: Any,
) -> None:
    """Show who believes what in INPUT: a text, a folder of texts, CSV, JSON Lines, or - for stdin.

    The view goes to the terminal unless a FILE is named. A FILE of - is standard output.
    """
    from fact_eval import write_views
    from fact_train import Job, SentenceCounts, check_job_outputs, iter_predictions, show_progress

    if [html, sheet, jsonl].count("-") > 1:
        raise click.UsageError("Only one FILE can be standard output. Name files for the others.")
    show_progress()
    job = Job(run, inputs, task=task or _task_with_most_sources(run), **settings)
    check_job_outputs(job, [html, sheet, jsonl], overwrite)
    counts = SentenceCounts()
    write_views(iter_predictions(job, counts), html, sheet, jsonl, overwrite=overwrite)
    click.echo(str(counts), err=True)
    if counts.refused:
        raise click.ClickException(
            "The sentences named above were refused, and are shown without labels. "
            "Split them, and run the command again."
        )


def _task_with_most_sources(run: str) -> str | None:
    """Return `all` for a run that learnt the author's view and the sources' views as two tasks."""
    from fact_train import Run

    opened = Run.open(run)
    return "all" if opened.joinable_tasks and opened.tasks[0].projection != "chains" else None
