"""The `predict` command, for a run of any family."""

import click


@click.command("predict")
@click.argument("run")
@click.argument("source", metavar="INPUT")
def predict_command(run: str, source: str) -> None:
    """Write a record with predicted attitudes for each record of INPUT, in order."""
    from fact_eval.files import iter_records, record_to_json
    from fact_train.predictor import Predictor

    for record in Predictor.load(run).predict(iter_records(source)):
        click.echo(record_to_json(record))
