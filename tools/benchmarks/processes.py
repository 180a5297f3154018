"""Time and memory of whole commands, Python's start included."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

Command = Sequence[str | Path]
Figures = dict[str, float]


def script(name: str) -> Path:
    """A command of the environment that runs the benchmark."""
    return Path(sys.executable).with_name(name)


def measure(commands: Sequence[Command], repeats: int = 1, fresh: Path | None = None) -> Figures:
    """Median seconds and peak memory of `commands` in a row. `fresh` is deleted before each go."""
    runs = []
    for _ in range(repeats):
        if fresh:
            fresh.unlink(missing_ok=True)
        started = time.perf_counter()
        cpu, memory = zip(*map(_run, commands), strict=True)
        runs.append((time.perf_counter() - started, sum(cpu), max(memory)))
    medians = map(statistics.median, zip(*runs, strict=True))
    return dict(zip(("seconds", "cpu_seconds", "peak_mib"), medians, strict=True))


def _run(command: Command) -> tuple[float, float]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed")
    kibibytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return usage.ru_utime + usage.ru_stime, kibibytes / 1024


def print_figures(results: Mapping[str, Figures], as_json: bool) -> None:
    """A row for each measurement, or one JSON object."""
    if as_json:
        print(json.dumps(results, indent=2))
        return
    print(f"{'':44}{'seconds':>10}{'CPU s':>10}{'peak MiB':>10}")
    for name, figures in results.items():
        print(f"{name:44}" + "".join(f"{figure:10.2f}" for figure in figures.values()))
