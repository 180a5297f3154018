"""`fact-eval behaviour`: write the suite's sentences, and score predictions on them."""

import json
from typing import Any

import click

from fact_eval.cli.arguments import reading_options
from fact_eval.commands import FactGroup


@click.group("behaviour", cls=FactGroup)
def behaviour_group() -> None:
    """Test any system on model-written minimal pairs, and for bias towards sources."""


@behaviour_group.command()
@click.option("--out", default="-", metavar="FILE", help="Write here, not to standard output.")
def inputs(out: str) -> None:
    """Write the suite's sentences as records, with targets but no labels."""
    from fact_eval.behaviour.suite import behaviour_inputs
    from fact_eval.files import write_records

    write_records(behaviour_inputs(), out)


@behaviour_group.command()
@click.argument("pred")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--failures", is_flag=True, help="Also list each pair and swap that fails.")
@reading_options
def score(pred: str, as_json: bool, failures: bool, **options: Any) -> None:
    """Score PRED, a system's predictions on the records of `behaviour inputs`."""
    from fact_eval.behaviour import figures_text, score_behaviour

    figures = score_behaviour(pred, failures=failures, **options)
    click.echo(json.dumps(figures, indent=2) if as_json else figures_text(figures))
