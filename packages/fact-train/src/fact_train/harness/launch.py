"""Start and stop the processes of a training.

`StopSignals` catches the signals that ask a training to stop, so that it can save its state first.
The rest starts this machine's processes of a training on several devices (DDP). Each process
learns its rank from the variables that `torchrun` would set. The user's command may be started
once, once on each node, or once for each device.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

import msgspec
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment

from fact_eval import FactError
from fact_train.harness.config import TrainConfig
from fact_train.harness.workspace import Workspace

# Ctrl-C, a scheduler's request, a terminal that closes (Unix), and Ctrl-Break (Windows).
_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]

# After one process has failed, the others get this long to end, and the time to finish a save.
_SECONDS_TO_END = 10
_WORKER_PROGRAM = "from fact_train.harness.training import worker; worker()"


def stop_for(signal_number: int) -> NoReturn:
    """Raise KeyboardInterrupt for Ctrl-C, and otherwise exit with the signal's usual status."""
    if signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(128 + signal_number)


class StopSignals:
    """Turns the first signal into an exception, at once or at the end of a `deferred` block.

    Later signals are ignored, because a scheduler may send one to each process of a job, and
    those pass it on to each other. Only a second Ctrl-C always stops the program at once.
    """

    def __init__(self) -> None:
        self.received: list[int] = []
        self._is_deferring = False
        self._caught: list[int] = []

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals during the block, apart from those that `nohup` or `&` turned off."""
        handlers = {}
        if threading.current_thread() is threading.main_thread():  # No other may handle signals.
            handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        self._caught = [n for n in handlers if handlers[n] not in (None, signal.SIG_IGN)]
        self.install_handlers()
        try:
            yield
        finally:
            for number, handler in handlers.items():
                if handler is not None:
                    signal.signal(number, handler)

    def install_handlers(self) -> None:
        """Take the signals over from whoever handles them now."""
        for number in self._caught:
            signal.signal(number, self._handle)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Only note a signal in `received` during the block, and stop for it afterwards."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        if self.received:
            stop_for(self.received[0])

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_first = not self.received
        is_second_ctrl_c = number == signal.SIGINT and number in self.received
        self.received.append(number)
        if is_second_ctrl_c or (is_first and not self._is_deferring):
            stop_for(number)


def is_first_process(config: TrainConfig) -> bool:
    """Return whether this is the process of rank 0, which alone writes the run."""
    return not config.distributed or os.environ["RANK"] == "0"


def train_in_workers(
    config: TrainConfig, workspace: Workspace, resume: bool, overwrite: bool
) -> None:
    """Run this command's processes to their end, and raise FactError if one of them fails."""
    job = [config.family, msgspec.to_builtins(config), str(workspace.out), resume, overwrite]
    command = [sys.executable, "-c", _WORKER_PROGRAM, json.dumps(job)]
    ranks = local_ranks(config)
    shared = os.environ | _meeting_point(config, ranks) | {"WORLD_SIZE": str(config.processes)}
    workers = []
    signals = StopSignals()
    with signals.caught(), signals.deferred():
        try:
            for rank in ranks:
                node, local_rank = divmod(rank, config.devices)
                own = {"RANK": str(rank), "NODE_RANK": str(node), "LOCAL_RANK": str(local_rank)}
                workers.append(subprocess.Popen(command, env=shared | own))
            status = _wait_for(workers, signals, workspace)
        finally:
            for worker in workers:
                worker.kill()  # This does nothing to a process that has ended.
                worker.wait()
    if status:
        raise FactError(
            f"{workspace.out}: The distributed training stopped with exit status {status}. "
            "Read the messages above for the cause."
        )
    if 0 not in ranks:
        sys.exit(0)  # The command was started several times, and only one reports the result.


def local_ranks(config: TrainConfig) -> range:
    """Return the ranks of the processes that this start of the user's command is to run.

    Raise FactError if the job that started the command does not fit `config`.
    """
    variables = os.environ
    wanted = f"--devices {config.devices} and --nodes {config.nodes}"
    node = variables.get("NODE_RANK", variables.get("GROUP_RANK"))
    ranks = _ranks_on(int(node or 0), config)
    if "LOCAL_RANK" in variables:
        started = int(variables.get("WORLD_SIZE", config.processes))
        on_node = int(variables.get("LOCAL_WORLD_SIZE", config.devices))
        if (started, on_node) != (config.processes, config.devices):
            raise FactError(
                f"torchrun started {started} processes with {on_node} on each node, which does "
                f"not fit {wanted}. Give the same numbers to both."
            )
        local_rank = int(variables["LOCAL_RANK"])
        return ranks[local_rank : local_rank + 1]
    if _slurm_tasks() > 1:
        return _slurm_ranks(config, wanted)
    if config.nodes == 1:
        return range(config.devices)
    if node is None or "MASTER_ADDR" not in variables:
        raise FactError(
            f"--nodes {config.nodes} needs this command to run on each node. Start it with srun "
            "and one task on each node, or set NODE_RANK, MASTER_ADDR and MASTER_PORT on each."
        )
    return ranks


def _ranks_on(node: int, config: TrainConfig) -> range:
    return range(node * config.devices, (node + 1) * config.devices)


def _slurm_tasks() -> int:
    """Return how many copies of this command Slurm has started."""
    # A batch script and an interactive shell see the job's number of tasks, but run only once.
    is_script = os.environ.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in os.environ
    is_shell = os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    if is_script or is_shell or "SLURM_PROCID" not in os.environ:
        return 1
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", os.environ.get("SLURM_NTASKS", 1)))


def _slurm_ranks(config: TrainConfig, wanted: str) -> range:
    tasks = _slurm_tasks()
    nodes = int(os.environ.get("SLURM_STEP_NUM_NODES", os.environ.get("SLURM_NNODES", 1)))
    ranks = _ranks_on(int(os.environ["SLURM_NODEID"]), config)
    local_rank = int(os.environ["SLURM_LOCALID"])
    if nodes == config.nodes and tasks == nodes:
        return ranks
    if nodes == config.nodes and tasks == config.processes and local_rank < config.devices:
        return ranks[local_rank : local_rank + 1]
    raise FactError(
        f"Slurm started {tasks} tasks on {nodes} nodes, which does not fit {wanted}. "
        f"Ask Slurm for --nodes={config.nodes} and --ntasks-per-node=1."
    )


def _meeting_point(config: TrainConfig, ranks: range) -> dict[str, str]:
    """Return the address and the port at which all processes find the first one."""
    address = os.environ.get("MASTER_ADDR")
    if address is None and config.nodes > 1 and "SLURM_NODELIST" in os.environ:
        names = os.environ.get("SLURM_STEP_NODELIST", os.environ["SLURM_NODELIST"])
        address = SLURMEnvironment.resolve_root_node_address(names)
    if "MASTER_PORT" in os.environ:
        port = int(os.environ["MASTER_PORT"])
    elif len(ranks) == config.processes:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
    else:  # Several commands must choose the same port, and other jobs a different one.
        port = 15000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 10000
    return {"MASTER_ADDR": address or "127.0.0.1", "MASTER_PORT": str(port)}


def _wait_for(
    workers: list[subprocess.Popen[bytes]], signals: StopSignals, workspace: Workspace
) -> int:
    """Wait until the workers end, pass a signal on to them, and return the first failed status."""
    failure = 0
    deadline = float("inf")
    while time.monotonic() < deadline or workspace.is_saving:
        statuses = [worker.poll() for worker in workers]
        if not failure and any(statuses):
            failure = next(status for status in statuses if status)
            deadline = time.monotonic() + _SECONDS_TO_END
        if None not in statuses:
            break
        # On Windows `terminate` allows no saving, and the console sends Ctrl-C to every process.
        if signals.received and os.name != "nt":
            for worker in workers:
                worker.terminate()
        time.sleep(0.2)
    return failure
