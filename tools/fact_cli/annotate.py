"""`fact annotate` shows who believes what in a text, for a person to read."""

import os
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
@click.argument("arguments", metavar="[RUN] INPUT...", nargs=-1, required=True)
@click.option("--html", metavar="FILE", help="Write a page that needs no network.")
@click.option("--csv", "sheet", metavar="FILE", help="Write a spreadsheet.")
@click.option("--records", "jsonl", metavar="FILE", help="Write records, as JSON Lines.")
@click.option("--by-speaker", is_flag=True, help="List each speaker's claims, also in --csv.")
@click.option("--overwrite", is_flag=True, help="Replace existing output files.")
def annotate(
    arguments: tuple[str, ...],
    html: str | None,
    sheet: str | None,
    jsonl: str | None,
    by_speaker: bool,
    overwrite: bool,
    task: str | None,
    **settings: Any,
) -> None:
    """Show who believes what in INPUT: a text, a folder of texts, CSV, JSON Lines, or - for stdin.

    RUN is a run folder or hf://USER/REPO. Without it, the bundled model `en` is used.
    The view goes to the terminal unless a FILE is named. A FILE of - is standard output.
    """
    from fact_eval import write_views
    from fact_train import Job, SentenceCounts, check_job_outputs, iter_predictions, show_progress

    if [html, sheet, jsonl].count("-") > 1:
        raise click.UsageError("Only one FILE can be standard output. Name files for the others.")
    show_progress()
    run, inputs = _run_and_inputs(arguments)
    job = Job(run, inputs, task=task or _task_with_most_sources(run), **settings)
    check_job_outputs(job, [html, sheet, jsonl], overwrite)
    counts = SentenceCounts()
    records = iter_predictions(job, counts)
    write_views(records, html, sheet, jsonl, overwrite=overwrite, by_speaker=by_speaker)
    click.echo(str(counts), err=True)
    if counts.refused:
        raise click.ClickException(
            "The sentences named above were refused, and have no labels. "
            "Split them, and run the command again."
        )


def _run_and_inputs(arguments: tuple[str, ...]) -> tuple[str, list[str]]:
    """Return the run and the inputs. The first argument is an input unless it names a run."""
    from fact_eval import FactError
    from fact_train import DEFAULT_RUN, names_run

    first, *others = arguments
    if names_run(first):
        if not others:
            raise click.UsageError(f"{first} names a run. Give an INPUT after it, or - for stdin.")
        return first, others
    if others and first != "-" and not os.path.exists(first):
        raise FactError(
            f"{first}: There is no run and no input with this name. Check its spelling. "
            f"A run is a folder that `fit` wrote, `{DEFAULT_RUN}` or hf://USER/REPO."
        )
    return DEFAULT_RUN, list(arguments)


def _task_with_most_sources(run: str) -> str | None:
    """Return `all` for a run that learnt the author's view and the sources' views as two tasks."""
    from fact_train import Run

    opened = Run.open(run)
    return "all" if opened.joinable_tasks and opened.tasks[0].projection != "chains" else None
