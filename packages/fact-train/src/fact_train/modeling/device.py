"""Where a model runs, and in which precision."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

import torch
from torch import nn

from fact_eval import FactError, unknown_name
from fact_train.modeling import Device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def pick_device(wanted: str, count: int = 1) -> torch.device:
    """The kind of device for `auto`, `cpu` or `cuda`, on which `count` processes will run."""
    if wanted not in get_args(Device):
        raise unknown_name("device", wanted, get_args(Device))
    if wanted == "cuda" and not torch.cuda.is_available():
        raise FactError("torch sees no CUDA device. Use --device cpu, or install a CUDA build.")
    if wanted == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if count > (found := torch.cuda.device_count()):
        raise FactError(f"--devices {count} needs that many GPUs, and torch sees {found}.")
    return torch.device("cuda")


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """bf16 where the hardware has it, else fp32. Never fp16, in which Flan-T5 gives NaN."""
    if precision in ("auto", "int8"):
        return torch.bfloat16 if _has_native_bf16(device) else torch.float32
    return torch.bfloat16 if precision == "bf16" else torch.float32


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def tune_cpu_memory() -> None:
    """Keep a long job's memory flat, and spare it page faults. This holds for the process."""
    # oneDNN keeps a kernel of some megabytes for each of the last 1,024 shapes, and few recur.
    for name in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(name, "128")
    # Have glibc reuse large blocks. By default it maps each anew and faults in every page.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def cast_for_inference(network: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Put a network that is in training into eval mode and `dtype`, then back as it was."""
    # Copies stand in for the weights. Recasting one in place would drop DDP's hook on it.
    copies = {p: nn.Parameter(p.detach().to(dtype), p.requires_grad) for p in network.parameters()}
    masters = [
        (module, name, master)
        for module in network.modules()
        for name, master in module.named_parameters(recurse=False)
    ]
    for module, name, master in masters:
        setattr(module, name, copies[master])
    network.eval()
    try:
        yield
    finally:
        network.train()
        for module, name, master in masters:
            setattr(module, name, master)


@contextmanager
def explaining_memory(fix: str) -> Iterator[None]:
    """Report a GPU that has run out of memory, with what to do about it."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FactError(f"the GPU ran out of memory. {fix}") from error
