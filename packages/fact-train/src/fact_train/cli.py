"""The `fact-train` command."""

import click

from fact_eval import FactGroup
from fact_train.commands import fit_command, predict_command
from fact_train.generative.config import GenerativeConfig


@click.group(cls=FactGroup)
@click.version_option(package_name="fact-train")
def cli() -> None:
    """Train generative event factuality models, and predict with a run of any family."""


cli.add_command(fit_command(GenerativeConfig))
cli.add_command(predict_command)
