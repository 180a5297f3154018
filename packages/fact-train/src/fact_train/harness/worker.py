"""The program that DDP starts once for each device: `python -m fact_train.harness.worker JOB`."""

import json
from pathlib import Path

import click

from fact_eval import reporting_faults
from fact_train.harness.config import make_config
from fact_train.harness.family import config_type
from fact_train.harness.logs import show_progress
from fact_train.harness.loop import is_first_process
from fact_train.harness.training import train


@click.command()
@click.argument("job")
def main(job: str) -> None:
    """Train the run that `fit` described as JSON in JOB."""
    family, settings, out, resume, overwrite = json.loads(job)
    if is_first_process():
        show_progress()
    with reporting_faults():
        config = make_config(config_type(family), settings)
        train(config, Path(out), resume, overwrite)


if __name__ == "__main__":
    main()
