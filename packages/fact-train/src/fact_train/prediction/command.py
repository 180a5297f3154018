"""The `predict` command, for a run of any family."""

import logging
import sys
from typing import Any

import click

from fact_train.harness.logs import show_progress
from fact_train.prediction.settings import Job, job_options

logger = logging.getLogger(__name__)


@click.command("predict", params=list(job_options()))
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("--out", default="-", show_default=True, metavar="FILE", help="Where the records go.")
@click.option(
    "--rejected",
    metavar="FILE",
    help="Where refused sentences go. With this option they do not make the command fail.",
)
@click.option("--resume", is_flag=True, help="Continue --out from where it was stopped.")
@click.option("--overwrite", is_flag=True, help="Replace existing output files.")
def predict_command(
    run: str,
    inputs: tuple[str, ...],
    out: str,
    rejected: str | None,
    resume: bool,
    overwrite: bool,
    **settings: Any,
) -> None:
    """Write a record with predicted attitudes for each sentence of INPUT, in order.

    RUN is a run folder, `en` for the bundled model, or hf://USER/REPO.

    INPUT is a document, a folder of documents, a text with one sentence a line, a CSV file or JSON
    Lines with a `text` in each row, a file of records, jiant or CoNLL, or - for standard input.
    A file may be compressed as .gz.
    """
    from fact_train.prediction.output import predict_files

    if not inputs and sys.stdin.isatty():
        raise click.UsageError("There is no input. Give an INPUT, or pipe text in.")
    show_progress()
    job = Job(run, inputs or ["-"], **settings)
    counts = predict_files(job, out, rejected=rejected, resume=resume, overwrite=overwrite)
    logger.info("%s", counts)
    if counts.refused and not rejected:
        raise click.ClickException(
            "Some sentences were refused, and all the others are written. "
            "Add --rejected FILE to accept that."
        )
