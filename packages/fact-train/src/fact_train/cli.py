"""The `fact-train` script, and the commands that every model family shares.

These are `fit`, which has one flag for each setting in a family's config, `predict` and `share`.
"""

import dataclasses
import json
import logging
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import click
from click.core import ParameterSource

from fact_eval import FactGroup, faults_at, iter_lines
from fact_train.generative.config import GenerativeConfig
from fact_train.harness.config import TrainConfig, make_config, read_toml
from fact_train.harness.logs import show_progress
from fact_train.prediction.settings import Job, job_options

logger = logging.getLogger(__name__)


def fit_command(config_type: type[TrainConfig]) -> click.Command:
    """Return the `fit` command for the family whose settings are `config_type`."""

    @click.command("fit", params=list(_setting_flags(config_type)))
    @click.option("--out", type=click.Path(path_type=Path), required=True, help="The run folder.")
    @click.option(
        "--config",
        "config_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A TOML file of settings, named as the flags are. Flags override it.",
    )
    @click.option("--seeds", callback=read_seeds, help="Train OUT/seed-N for each, as in 7,21,42.")
    @click.option("--resume", is_flag=True, help="Continue a run that was stopped.")
    @click.option("--overwrite", is_flag=True, help="Replace the run in OUT.")
    @click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
    def command(
        out: Path,
        config_file: Path | None,
        seeds: list[int],
        resume: bool,
        overwrite: bool,
        as_json: bool,
        **flags: Any,
    ) -> None:
        """Train a model, keep its best epoch on dev, and print its dev and test scores."""
        config = _read_config(config_type, config_file, flags)
        # These are imported here to keep `--help` quick.
        from fact_train.harness.run import summarize, summary_table
        from fact_train.harness.training import fit, fit_seeds

        show_progress()
        if seeds:
            runs = fit_seeds(config, seeds, out, resume=resume, overwrite=overwrite)
        else:
            runs = [fit(config, out, resume=resume, overwrite=overwrite)]
        if as_json:
            scores = summarize(runs) if seeds else runs[0].scores
            click.echo(json.dumps(scores, indent=2))
        else:
            click.echo(summary_table(runs))

    return command


def read_seeds(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int]:
    """Return the numbers in the value of a `--seeds` option. This is a callback for click."""
    seeds = (text or "").replace(",", " ").split()
    if not all(seed.isdecimal() for seed in seeds):
        raise click.BadParameter(
            "These are not whole numbers. Join the seeds by commas, as in 7,21,42."
        )
    return [int(seed) for seed in seeds]


def _read_config(
    config_type: type[TrainConfig], config_file: Path | None, flags: dict[str, Any]
) -> TrainConfig:
    """Return the settings in the file, overridden by the flags that the user gave."""
    settings = {}
    if config_file:
        with faults_at(config_file):
            settings = read_toml(config_file)
            make_config(config_type, settings)
    context = click.get_current_context()
    for name, value in flags.items():
        if context.get_parameter_source(name) != ParameterSource.DEFAULT:
            settings[name] = value
    return make_config(config_type, settings)


def _setting_flags(config_type: type[TrainConfig]) -> Iterator[click.Parameter]:
    hints = get_type_hints(config_type)
    for field in dataclasses.fields(config_type):
        name, value_type = field.name.replace("_", "-"), _click_type(hints[field.name])
        yield click.Option(
            [f"--{name}/--no-{name}" if value_type is bool else f"--{name}"],
            type=value_type,
            multiple=get_origin(hints[field.name]) is tuple,
            default=field.default,
            show_default=True,
            help=field.metadata["help"],
        )


def _click_type(hint: Any) -> Any:
    """Return the type of one value of a setting, such as `str` for `tuple[str, ...]`."""
    origin = get_origin(hint)
    if origin is Literal:
        return click.Choice(get_args(hint), case_sensitive=False)
    if origin in (Annotated, tuple, Union, types.UnionType):
        return _click_type(get_args(hint)[0])
    return hint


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
    from fact_train.prediction.job import predict_files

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


@click.command("share")
@click.argument("run")
@click.argument("out")
@click.option("--compact", is_flag=True, help="Store a span run's weights in int8.")
@click.option("--notes", metavar="FILE", help="Markdown to add to the model card.")
@click.option("--license", metavar="NAME", help="The licence for the card, such as mit.")
def share_command(
    run: str, out: str, compact: bool, notes: str | None, license: str | None
) -> None:
    """Write RUN to the new folder OUT, with a model card and without the corpus's text.

    OUT holds no predictions, logs or paths, and works wherever RUN does. Nothing is uploaded.
    """
    from fact_train.sharing import share_run

    paragraphs = "\n".join(line for _, line in iter_lines(notes)) if notes else ""
    share_run(run, out, compact=compact, notes=paragraphs, license=license)
    click.echo(f"Wrote {out}. Read its README.md, then run `hf upload USER/REPO {out} .`", err=True)


@click.group(cls=FactGroup)
@click.version_option(package_name="fact-train")
def cli() -> None:
    """Train generative event factuality models, and predict with a run of any family."""


cli.add_command(fit_command(GenerativeConfig))
cli.add_command(predict_command)
cli.add_command(share_command)
