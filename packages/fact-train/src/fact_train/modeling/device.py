"""Choose the device and the precision in which a model runs, and manage its memory."""

import ctypes
import logging
import math
import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar, get_args

import torch
from torch import Tensor, nn

from fact_eval import FactError, unknown_name
from fact_train.modeling import Device
from fact_train.modeling.int8 import Int8Linear

log = logging.getLogger(__name__)

# The numbers of two settings of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
# Threads take turns to run Python, so more of them than this would mostly wait for each other.
_MOST_BATCHES_AT_ONCE = 4

_Input = TypeVar("_Input")
_Output = TypeVar("_Output")

# A forked process lacks its parent's threads, and torch would wait for them for ever. spaCy's
# `n_process` and the `num_proc` of datasets both fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def pick_device(wanted: str, count: int = 1, *, training: bool = False) -> torch.device:
    """Return the device for a value of `--device`. On GPUs, `count` of them must be present."""
    if wanted not in get_args(Device):
        raise unknown_name("device", wanted, get_args(Device))
    if wanted in ("auto", "cuda") and torch.cuda.is_available():
        return _pick_cuda(count, may_use_cpu=wanted == "auto")
    if wanted == "cuda":
        raise FactError("torch sees no CUDA device. Use --device cpu, or install a CUDA build.")
    # The training step clips through an argument of fused AdamW that is unchecked on MPS.
    if wanted == "mps" and training:
        raise FactError("Apple's GPU is used only for prediction. Train with --device cpu.")
    if wanted in ("auto", "mps") and not training and torch.backends.mps.is_available():
        return torch.device("mps")
    if wanted == "mps":
        raise FactError("torch sees no Apple GPU. Use --device cpu.")
    return torch.device("cpu")


def _pick_cuda(count: int, may_use_cpu: bool) -> torch.device:
    gpus = torch.cuda.device_count()
    if count > gpus:
        raise FactError(
            f"--devices {count} needs that many GPUs, but torch sees {gpus}. Give a lower number."
        )
    problem = _missing_kernels()
    if problem and not may_use_cpu:
        raise FactError(problem)
    if problem:
        log.warning("%s Until then, the CPU is used.", problem)
        return torch.device("cpu")
    return torch.device("cuda")


def _missing_kernels() -> str | None:
    """Return a message if this build of torch has no code that the GPU can run."""
    # NVIDIA's names are such as `sm_75`, `sm_90a` and `compute_120`. AMD's do not match.
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not builds:
        return None
    capability = torch.cuda.get_device_capability()
    for kind, major, minor in builds:
        # Compiled code runs within one major version. `compute` code runs on later ones too.
        is_new_enough = capability >= (int(major), int(minor))
        if is_new_enough and (kind == "compute" or capability[0] == int(major)):
            return None
    cuda = "cu126" if capability < (7, 5) else "cu130"
    release = torch.__version__.partition("+")[0]
    return (
        f"This build of torch has no kernels for the {torch.cuda.get_device_name()}. Install one "
        f"that has: `pip install --force-reinstall torch=={release} --index-url "
        f"https://download.pytorch.org/whl/{cuda}`."
    )


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Return bf16 or fp32. For `auto` and `int8`, it is bf16 where the hardware has that.

    fp16 is never chosen, because Flan-T5 gives NaN in it.
    """
    if precision in ("auto", "int8"):
        return torch.bfloat16 if _has_native_bf16(device) else torch.float32
    return torch.bfloat16 if precision == "bf16" else torch.float32


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def random_state(device: torch.device) -> dict[str, Tensor]:
    """Return the state of each random generator that training on `device` draws from."""
    state = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def set_random_state(state: dict[str, Tensor], device: torch.device) -> None:
    """Restore what `random_state` returned, as far as it applies to `device`."""
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)


def tune_cpu_memory() -> None:
    """Keep a long job's memory from growing, and spare it page faults, for the whole process."""
    # By default oneDNN caches a kernel of some megabytes for each of the last 1,024 tensor shapes.
    # Few of our shapes come twice.
    for name in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
    # By default glibc asks the system anew for every large block. Make it reuse freed ones.
    libc_name, _ = platform.libc_ver()
    if libc_name == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def cast_for_inference(network: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Put a network that is being trained into eval mode and into `dtype`, during the block."""
    # Casting a weight in place would remove DDP's hook from it. So copies take the weights' places.
    copies = {
        weight: nn.Parameter(weight.detach().to(dtype), weight.requires_grad)
        for weight in network.parameters()
    }
    originals = [
        (module, name, weight)
        for module in network.modules()
        for name, weight in module.named_parameters(recurse=False)
    ]
    for module, name, weight in originals:
        setattr(module, name, copies[weight])
    network.eval()
    try:
        yield
    finally:
        network.train()
        for module, name, weight in originals:
            setattr(module, name, weight)


@contextmanager
def explaining_memory(advice: str) -> Iterator[None]:
    """Turn a GPU's lack of memory into a FactError that ends with `advice`."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FactError(f"The GPU ran out of memory. {advice}") from error


def predict_batches(
    network: nn.Module, predict: Callable[[_Input], _Output], batches: Sequence[_Input]
) -> list[_Output]:
    """Return `predict` of each batch. An int8 network takes several batches at the same time.

    Between its fast products, such a network spends its time on Python and on operations that are
    too small for torch to divide. So each batch gets a share of the cores to itself.
    """
    threads = torch.get_num_threads()
    workers = math.gcd(threads, _MOST_BATCHES_AT_ONCE)
    is_int8 = any(isinstance(module, Int8Linear) for module in network.modules())
    if not is_int8 or not 1 < workers <= len(batches):
        return [predict(batch) for batch in batches]

    def take_a_share_of_the_cores() -> None:
        torch.get_num_threads()  # Otherwise, the thread's first operation would undo the next line.
        torch.set_num_threads(threads // workers)

    try:
        with ThreadPoolExecutor(workers, initializer=take_a_share_of_the_cores) as pool:
            return list(pool.map(torch.inference_mode()(predict), batches))
    finally:
        torch.set_num_threads(threads)  # The workers changed the default for new threads too.
