"""The `fact-train` script, and the `fit` command that every model family shares."""

import dataclasses
import json
import types
import typing
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource

from fact_eval import FactGroup
from fact_train.generative.config import GenerativeConfig
from fact_train.harness.config import TrainConfig, make_config, read_toml
from fact_train.harness.fit import fit, fit_seeds
from fact_train.harness.logs import show_progress
from fact_train.harness.run import summarize, summary_table
from fact_train.prediction.command import predict_command


def read_seeds(context: click.Context, parameter: click.Parameter, text: str | None) -> list[int]:
    """The callback of a `--seeds` option."""
    seeds = text.replace(",", " ").split() if text else []
    if not all(seed.isdecimal() for seed in seeds):
        raise click.BadParameter("give whole numbers joined by commas, such as 7,21,42")
    return list(map(int, seeds))


def _click_type(hint: Any) -> Any:
    origin = get_origin(hint)
    if origin is Literal:
        return click.Choice(get_args(hint), case_sensitive=False)
    if origin in (Annotated, tuple, typing.Union, types.UnionType):
        return _click_type(get_args(hint)[0])
    return hint


def _option(field: dataclasses.Field[Any], hint: Any) -> click.Option:
    flag = field.name.replace("_", "-")
    return click.Option(
        [f"--{flag}/--no-{flag}" if hint is bool else f"--{flag}"],
        type=_click_type(hint),
        multiple=get_origin(hint) is tuple,
        default=field.default,
        show_default=True,
        help=field.metadata["help"],
    )


def fit_command(config_type: type[TrainConfig]) -> click.Command:
    """A `fit` command with one flag for each of a family's settings."""
    hints = typing.get_type_hints(config_type)
    settings = [_option(field, hints[field.name]) for field in dataclasses.fields(config_type)]

    @click.command("fit", params=list(settings))
    @click.option("--out", type=click.Path(path_type=Path), required=True, help="The run folder.")
    @click.option(
        "--config",
        "config_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A TOML file of settings, named as the flags are. Flags override it.",
    )
    @click.option("--seeds", callback=read_seeds, help="Train OUT/seed-N for each, as in 7,21,42.")
    @click.option("--resume", is_flag=True, help="Continue from the last finished epoch.")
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
        source_of = click.get_current_context().get_parameter_source
        given = {k: v for k, v in flags.items() if source_of(k) != ParameterSource.DEFAULT}
        from_file = read_toml(config_file) if config_file else {}
        make_config(config_type, from_file, str(config_file))  # so that its faults name it
        config = make_config(config_type, from_file | given)
        show_progress()
        runs = (
            fit_seeds(config, seeds, out, resume=resume, overwrite=overwrite)
            if seeds
            else [fit(config, out, resume=resume, overwrite=overwrite)]
        )
        if as_json:
            click.echo(json.dumps(summarize(runs) if seeds else runs[0].scores, indent=2))
        else:
            click.echo(summary_table(runs))

    return command


@click.group(cls=FactGroup)
@click.version_option(package_name="fact-train")
def cli() -> None:
    """Train generative event factuality models, and predict with a run of any family."""


cli.add_command(fit_command(GenerativeConfig))
cli.add_command(predict_command)
