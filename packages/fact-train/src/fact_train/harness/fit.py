"""`fit` and `fit_seeds`, the functions that train a model of any family.

This module loads without torch. The training itself is in `training.py`.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from fact_eval import FactError
from fact_train.harness.config import TrainConfig, make_config
from fact_train.harness.data import load_resumed_data
from fact_train.harness.launch import local_share, train_in_workers
from fact_train.harness.run import Run, is_finished
from fact_train.harness.workspace import Workspace


def fit(
    config: TrainConfig, out: str | Path, *, resume: bool = False, overwrite: bool = False
) -> Run:
    """Train a model into the folder `out`, score its best epoch on dev and test, and return it.

    With `resume`, an unfinished run goes on from its saved state, and a finished run is returned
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
        share = local_share(config)
        train_in_workers(config, share, out, resume, overwrite)
        if not share.has_first_process:
            sys.exit(0)  # The command was started several times, and only one reports the result.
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
    if len(set(seeds)) > 1 and config.distributed:
        local_processes = len(local_share(config).local_ranks)
        if local_processes < config.devices * config.nodes:
            raise FactError(
                "A job that starts this command several times can train only one seed. "
                "Give each seed a command of its own."
            )
    runs = []
    for seed in dict.fromkeys(seeds):
        folder = Path(out, f"seed-{seed}")
        runs.append(fit(replace(config, seed=seed), folder, resume=resume, overwrite=overwrite))
    return runs
