"""The `fact-baselines` command."""

import click

from fact_baselines.config import SpanConfig
from fact_eval.commands import FactGroup
from fact_train.commands import fit_command, predict_command


@click.group(cls=FactGroup)
@click.version_option(package_name="fact-baselines")
def cli() -> None:
    """Train span models of event factuality, and combine the predictions of any systems."""


cli.add_command(fit_command(SpanConfig))
cli.add_command(predict_command)
