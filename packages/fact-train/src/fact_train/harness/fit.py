"""`fit` and `fit_seeds`, the functions that train a model of any family.

This module loads without torch. The training itself is in `training.py`.
"""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from fact_eval import FactError
from fact_train.harness.config import TrainConfig, make_config
from fact_train.harness.data import load_resumed_data
from fact_train.harness.run import Run, is_finished
from fact_train.harness.workspace import Workspace


def fit(
    config: TrainConfig, out: str | Path, *, resume: bool = False, overwrite: bool = False
) -> Run:
    """Train a model into the folder `out`, score its best epoch on dev and test, and return it.

    With `resume`, an unfinished run goes on from its last epoch, and a finished run is returned
    as it is. Either must have the same settings and the same data. With `overwrite`, a run in
    `out` is replaced once the new one is complete.
    """
    out = Path(out)
    config = make_config(type(config), msgspec.to_builtins(config))  # This checks every value.
    if resume and not overwrite and is_finished(out) and not Workspace(out).resumable:
        finished = Run.open(out)
        load_resumed_data(config, finished.manifest, out)  # This raises if anything has changed.
        return finished
    if config.distributed:
        _train_in_subprocess(config, out, resume, overwrite)
    else:
        from fact_train.harness.training import train

        train(config, out, resume, overwrite)
    return Run.open(out)


def fit_seeds(
    config: TrainConfig,
    seeds: Sequence[int],
    out: str | Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> list[Run]:
    """Train one run for each seed, into `out/seed-N`, and return the runs."""
    runs = []
    for seed in dict.fromkeys(seeds):
        folder = Path(out, f"seed-{seed}")
        runs.append(fit(replace(config, seed=seed), folder, resume=resume, overwrite=overwrite))
    return runs


def _train_in_subprocess(config: TrainConfig, out: Path, resume: bool, overwrite: bool) -> None:
    """Train under DDP.

    Lightning starts the other processes by repeating the command line. The user's own command
    may do much more than this one training, so `worker.py` is started in its place.
    """
    job = [config.family, msgspec.to_builtins(config), str(out), resume, overwrite]
    status = subprocess.call([sys.executable, "-m", "fact_train.harness.worker", json.dumps(job)])
    if status:
        raise FactError(
            f"{out}: The distributed training stopped with exit status {status}. "
            "Read the messages above for the cause."
        )
    if not is_finished(out):
        # A cluster started this command once for each rank. Only rank 0 reports the result.
        sys.exit(0)
