"""The `predict` command, for a run of any family."""

import logging
import sys
from typing import Any

import click

from fact_train.harness.logs import show_progress

logger = logging.getLogger(__name__)


def read_share(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    """The callback of an `I/N` option."""
    index, _, count = (part.strip() for part in text.partition("/"))
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise click.BadParameter("give I/N, which counts from 1: 2/8 is the second of eight shares")
    return int(index), int(count)


def _choice(*names: str) -> "click.Choice[str]":
    return click.Choice(names, case_sensitive=False)


@click.command("predict", context_settings={"show_default": True})
@click.argument("run")
@click.argument("inputs", metavar="INPUT...", nargs=-1)
@click.option("--out", default="-", metavar="FILE", help="Where the records go.")
@click.option(
    "--as",
    "kind",
    type=_choice("auto", "records", "sentences", "documents"),
    default="auto",
    help="What INPUT holds. Only documents are split.",
)
@click.option("--gold-heads", is_flag=True, help="Label the targets that the input lists.")
@click.option(
    "--decoding",
    type=_choice("grounded", "free"),
    help="How a generative model writes. By default, as the run was set to.",
)
@click.option("--task", help="One of the run's tasks in place of its first, or `all`.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Drop attitudes below this."
)
@click.option(
    "--quotations/--no-quotations",
    default=True,
    help="Follow quotations from one sentence into the next.",
)
@click.option("--spacy-model", metavar="NAME", help="A spaCy pipeline to split documents with.")
@click.option("--batch-size", type=click.IntRange(1), help="Sentences in one pass of the model.")
@click.option("--device", type=_choice("auto", "cpu", "cuda"), default="auto", help="Where to run.")
@click.option(
    "--precision",
    type=_choice("auto", "bf16", "fp32", "int8"),
    default="auto",
    help="Auto is bf16 where the hardware has it.",
)
@click.option(
    "--shard", default="1/1", metavar="I/N", callback=read_share, help="Take share I of N."
)
@click.option(
    "--rejected",
    metavar="FILE",
    help="Where refused sentences go. Naming it lets the command succeed despite them.",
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

    INPUT is a file of records, jiant or CoNLL, a text with one sentence a line, a document, a
    folder of documents, JSON Lines of {"id", "text"}, or - for standard input.
    """
    from fact_train.prediction.job import Job
    from fact_train.prediction.output import predict_files

    if not inputs and sys.stdin.isatty():
        raise click.UsageError("give an INPUT, or pipe text in")
    show_progress()
    job = Job(run, inputs or ["-"], **settings)
    tally = predict_files(job, out, rejected=rejected, resume=resume, overwrite=overwrite)
    logger.info("%s", tally)
    if tally.refused and not rejected:
        raise click.ClickException(
            "not every sentence was predicted. The rest are written; --rejected FILE accepts that."
        )
