"""The program that `launch.py` starts once for each device of a distributed training."""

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
    with reporting_faults():
        config = make_config(config_type(family), settings)
        if is_first_process(config):
            show_progress()
        train(config, Path(out), resume, overwrite)


if __name__ == "__main__":
    main()
