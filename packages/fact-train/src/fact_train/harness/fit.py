"""`fit` and `fit_seeds`: the ways into training, for every family."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from fact_eval import FactError
from fact_train.harness.config import TrainConfig, differences, make_config
from fact_train.harness.run import UNFINISHED, Run, is_finished


def fit(
    config: TrainConfig, out: str | Path, *, resume: bool = False, overwrite: bool = False
) -> Run:
    """Train a model into the folder `out`, and score its best epoch on dev and test.

    With `resume`, an unfinished run goes on from its last epoch, and a finished run of the same
    settings is returned as it is. Only `overwrite` replaces a run, once the new one is whole.
    """
    out = Path(out)
    config = make_config(type(config), msgspec.to_builtins(config))
    if resume and not overwrite and is_finished(out) and not (out / UNFINISHED).exists():
        return _reused(Run.open(out), config)
    if config.distributed:
        _fit_in_own_process(config, out, resume, overwrite)
    else:
        from fact_train.harness.training import train  # torch loads only when it is needed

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
    """One run for each seed, in `out/seed-N`."""
    return [
        fit(
            replace(config, seed=seed),
            Path(out, f"seed-{seed}"),
            resume=resume,
            overwrite=overwrite,
        )
        for seed in dict.fromkeys(seeds)
    ]


def _reused(run: Run, config: TrainConfig) -> Run:
    if changed := differences(msgspec.to_builtins(run.config), config):
        raise FactError(
            f"{run.path} was trained with other settings: {'; '.join(changed)}. "
            "Choose another --out, or replace it with --overwrite."
        )
    return run


def _fit_in_own_process(config: TrainConfig, out: Path, resume: bool, overwrite: bool) -> None:
    """Lightning's DDP runs the command line again, so give it one that trains this run alone."""
    job = [config.family, msgspec.to_builtins(config), str(out), resume, overwrite]
    status = subprocess.call([sys.executable, "-m", "fact_train.harness.worker", json.dumps(job)])
    if status:
        raise FactError(f"distributed training into {out} stopped with status {status}")
    if not is_finished(out):
        sys.exit(0)  # a cluster started this process for another rank, and rank 0 reports
