"""The process that DDP repeats for each device: `python -m fact_train.harness.worker JOB`."""

import json
import sys
from pathlib import Path

from pytorch_lightning.utilities import rank_zero_only

from fact_eval.problems import FactError
from fact_train.commands import show_progress
from fact_train.harness.config import make_config
from fact_train.harness.family import config_type
from fact_train.harness.training import train


def main() -> None:
    """Train the run that `fit` described in the first argument."""
    family, settings, out, resume, overwrite = json.loads(sys.argv[1])
    rank_zero_only(show_progress)()
    try:
        train(make_config(config_type(family), settings), Path(out), resume, overwrite)
    except FactError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
