"""Time torch under each way for its threads to wait: alone, and beside busy processes.

Run it on an idle machine with `python tools/benchmarks/threads.py`. It takes about 30 seconds.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable

SETTINGS = {
    "torch's own": {},
    "GOMP_SPINCOUNT=10000": {"GOMP_SPINCOUNT": "10000"},
    "GOMP_SPINCOUNT=3000": {"GOMP_SPINCOUNT": "3000"},
    "GOMP_SPINCOUNT=1000": {"GOMP_SPINCOUNT": "1000"},
    "OMP_WAIT_POLICY=PASSIVE": {"OMP_WAIT_POLICY": "PASSIVE"},
}


def calls_per_second(work: Callable[[], object]) -> float:
    """Return how often `work` runs in a second."""
    work()
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < 1:
        work()
        calls += 1
    return calls / (time.perf_counter() - started)


def measure() -> None:
    """Print the rates of a training step and of a decoding step through one layer of T5's size."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(512, 8, 1024, dropout=0.0, batch_first=True)
    sentences, next_tokens = torch.randn(4, 32, 512), torch.randn(16, 1, 512)
    works = (lambda: layer(sentences).sum().backward(), torch.no_grad()(lambda: layer(next_tokens)))
    rates = [calls_per_second(work) for work in works]
    spin = [sys.executable, "-c", "while True: pass"]
    busy = [subprocess.Popen(spin) for _ in range(torch.get_num_threads())]
    try:
        rates += [calls_per_second(work) for work in works]
    finally:
        for process in busy:
            process.kill()
    print("".join(f"{rate:14.1f}" for rate in rates))


def main() -> None:
    """Measure each setting in a process of its own, since torch reads it only when it loads."""
    columns = ("train, alone", "decode, alone", "train, busy", "decode, busy")
    print(f"{'steps a second':24}" + "".join(f"{column:>14}" for column in columns))
    usual = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    for name, setting in SETTINGS.items():
        print(f"{name:24}", end="", flush=True)
        subprocess.run([sys.executable, __file__, "measure"], env=usual | setting, check=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["measure"]:
        measure()
    else:
        main()
