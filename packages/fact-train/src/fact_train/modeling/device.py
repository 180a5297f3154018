"""Choose the device and the precision in which a model runs, and manage its memory."""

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

# The numbers of two settings of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def pick_device(wanted: str, count: int = 1) -> torch.device:
    """Return the device for `auto`, `cpu` or `cuda`. On GPUs, `count` of them must be present."""
    if wanted not in get_args(Device):
        raise unknown_name("device", wanted, get_args(Device))
    if wanted == "cuda" and not torch.cuda.is_available():
        raise FactError("torch sees no CUDA device. Use --device cpu, or install a CUDA build.")
    if wanted == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    gpus = torch.cuda.device_count()
    if count > gpus:
        raise FactError(
            f"--devices {count} needs that many GPUs, but torch sees {gpus}. Give a lower number."
        )
    return torch.device("cuda")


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
    return bool(torch.cpu._is_avx512_bf16_supported())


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
