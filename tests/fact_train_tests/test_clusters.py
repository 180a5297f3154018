"""Training in several processes: on one machine, under torchrun, and under Slurm."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from fact_eval import FactError
from fact_train import GenerativeConfig, Run, fit, fit_seeds
from fact_train.harness.launch import local_ranks
from fact_train.harness.workspace import Workspace
from tests.support import ROOT
from tests.tiny import tiny_t5
from tests.toy import by_heart

# Slurm is not needed: this starts each task on this machine, with the variables that Slurm sets.
SRUN = """#!/bin/bash
for ((node = 0; node < SLURM_NNODES; node++)); do
    SLURM_STEP_ID=0 SLURM_NODEID=$node SLURM_PROCID=$node "$@" & tasks+=($!)
done
for task in "${tasks[@]}"; do wait "$task" || exit; done
"""


def slurm(tasks, nodes=1, node=0, local=0, **others):
    numbers = {"NTASKS": tasks, "NNODES": nodes, "NODEID": node, "LOCALID": local, "PROCID": 0}
    return {f"SLURM_{name}": str(value) for name, value in numbers.items()} | others


@pytest.mark.parametrize(
    ("variables", "nodes", "expected"),
    [
        ({}, 1, (0, [0, 1])),
        (slurm(1), 1, (0, [0, 1])),
        (slurm(2, local=1), 1, (0, [1])),
        (slurm(2, ENVIRONMENT="BATCH"), 1, (0, [0, 1])),
        (slurm(2, ENVIRONMENT="BATCH", SLURM_STEP_ID="0"), 1, (0, [0])),
        (slurm(8, SLURM_STEP_NUM_TASKS="1"), 1, (0, [0, 1])),
        (slurm(2, SLURM_JOB_NAME="bash"), 1, (0, [0, 1])),
        (slurm(2, nodes=2, node=1), 2, (1, [0, 1])),
        (slurm(4, nodes=2, node=1, local=1), 2, (1, [1])),
        ({"NODE_RANK": "1", "MASTER_ADDR": "127.0.0.1"}, 2, (1, [0, 1])),
        ({"LOCAL_RANK": "1", "GROUP_RANK": "1", "WORLD_SIZE": "4"}, 2, (1, [1])),
        (slurm(3), 1, "Slurm started 3 tasks"),
        (slurm(2, nodes=2), 1, "Slurm started 2 tasks on 2 nodes"),
        (slurm(2, nodes=2, ENVIRONMENT="BATCH"), 2, "Start it with srun"),
        ({}, 2, "NODE_RANK"),
        ({"LOCAL_RANK": "0", "WORLD_SIZE": "3"}, 1, "torchrun started 3"),
    ],
)
def test_a_job_trains_on_two_devices_of_each_node_or_is_refused(
    monkeypatch, variables, nodes, expected
):
    monkeypatch.setattr(os, "environ", variables)
    config = GenerativeConfig(devices=2, nodes=nodes)
    if isinstance(expected, str):
        with pytest.raises(FactError, match=expected):
            local_ranks(config)
    else:
        node, on_node = expected
        assert list(local_ranks(config)) == [2 * node + local_rank for local_rank in on_node]


def test_several_seeds_are_refused_where_the_other_tasks_would_end_after_one(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", slurm(2))
    with pytest.raises(FactError, match="only one seed"):
        fit_seeds(GenerativeConfig(devices=2), [1, 2], tmp_path)


def test_a_stray_checkpoint_of_lightning_is_not_loaded(
    tiny_t5_model, toy_corpus, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, value in slurm(4, local=3, SLURM_PROCID="3").items():
        monkeypatch.setenv(name, value)
    Path("hpc_ckpt_1.ckpt").write_text("left by another program")
    run = fit(by_heart(tiny_t5_model, toy_corpus, weight=(), max_tokens=48), "run")
    assert list(run.path.glob("logs/csv/*/metrics.csv"))


def test_sigterm_stops_every_process_and_the_docs_job_on_two_nodes_resumes_exactly(
    toy_corpus, tmp_path, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    model = tiny_t5(tmp_path / "t5", dropout_rate=0.1)
    config = by_heart(model, toy_corpus, weight=(8.0,), batch_size=1, epochs=2, max_tokens=48)
    unbroken = fit(replace(config, devices=2), tmp_path / "unbroken")
    (tmp_path / "settings.toml").write_text(
        f"model = '{model}'\ndata = '{toy_corpus}'\nweight = [8]\nbatch_size = 1\nepochs = 2\n"
        "max_tokens = 48\nlearning_rate = 6e-3\nprecision = 'fp32'\ndevice = 'cpu'\n"
        "keep_overlap = true\n"
    )
    (tmp_path / "srun").write_text(SRUN)
    (tmp_path / "srun").chmod(0o755)
    page = (ROOT / "docs" / "machines.md").read_text()
    [script] = re.findall(r"^```sh\n(#!/bin/bash\n#SBATCH.*?)^```", page, re.M | re.S)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    job = slurm(2, nodes=2, SLURM_NODELIST="127.0.0.1,127.0.0.1", SLURM_GPUS_ON_NODE="1")
    environment = os.environ | job | {"ENVIRONMENT": "BATCH", "PATH": path, "MASTER_PORT": port}
    out = tmp_path / "runs" / "large"

    def start(command):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, start_new_session=True, **options
        )

    def finish(process):
        try:
            # The output ends only when every process that shares it has ended.
            return process.communicate(timeout=400)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    # The first sitting is on one node, and only the command itself gets the signal.
    first = start(["fact-train", "fit", "--config", "settings.toml", "--devices=2", f"--out={out}"])
    for line in first.stdout:
        if line.startswith("epoch 1:"):
            first.terminate()
            break
    output = finish(first)
    assert first.returncode == 143 and "Traceback" not in output, output
    state = Workspace(out).load_state()
    assert state["progress"]["updates_in_epoch"] > 0
    state["manifest"]["config"] |= {"devices": 1, "nodes": 2}
    Workspace(out).save_state(state)

    second = start(["bash", "-c", script])
    output = finish(second)
    assert second.returncode == 0 and output.count("kept epoch") == 1, output
    resumed = Run.open(out)
    assert resumed.manifest["training"]["history"] == unbroken.manifest["training"]["history"]
    weights = [(run.model / "model.safetensors").read_bytes() for run in (resumed, unbroken)]
    assert weights[0] == weights[1]


def test_a_process_that_fails_ends_the_others(tiny_t5_model, toy_corpus, tmp_path, capfd):
    config = by_heart(tiny_t5_model, toy_corpus, devices=2)
    with Workspace(tmp_path).claimed(False, False), pytest.raises(FactError, match="exit status 1"):
        fit(config, tmp_path)
    assert "Another process is writing this" in capfd.readouterr().err
