"""The device that every stage runs on, and what fits on it."""

import functools
import os

import torch
lazy import psutil

from ..errors import InputError, RefusedError
from .cpu import warm_up_allocator

_largest_batches: dict[tuple[int, ...], int] = {}


@functools.cache
def device() -> torch.device:
    """`DEFENSELAB_DEVICE` if set, else CUDA, else Apple MPS, else the CPU."""
    name = os.environ.get("DEFENSELAB_DEVICE")
    if not name:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        chosen = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"DEFENSELAB_DEVICE={name} is not available here. Use cpu, cuda, cuda:N or mps."
        ) from error
    if chosen.type == "cuda":
        # Torch loads its solvers on first use, which fails if two threads get there at once.
        torch.linalg.cholesky(torch.ones(1, 1, device=chosen))
    warm_up_allocator()
    return chosen


@functools.cache
def has_fast_bfloat16() -> bool:
    if device().type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device().type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def training_precision() -> torch.autocast:
    """bfloat16 where it is quicker. Only training uses it: tests and attacks stay in float32."""
    return torch.autocast(device().type, torch.bfloat16, enabled=has_fast_bfloat16())


def device_name() -> str:
    if device().type == "cuda":
        return torch.cuda.get_device_name(device())
    threads = torch.get_num_threads()
    if device().type == "mps":
        return "Apple GPU"
    return "CPU, 1 thread" if threads == 1 else f"CPU, {threads} threads"


def hardware() -> tuple[str, str]:
    """What a time depends on."""
    return device_name(), torch.cpu.get_capabilities().get("cpu_name", "")


def synchronize() -> None:
    if device().type != "cpu":
        torch.accelerator.synchronize(device())


def batch_size(shape: tuple[int, ...]) -> int:
    """How many images of this shape to put through a classifier at once.

    It depends on total memory, not free memory, so that a machine cuts work the same way each time.
    """
    photos = 4
    if device().type == "cuda":
        gigabytes = torch.cuda.get_device_properties(device()).total_memory >> 30
        photos = max(4, min(64, 2 * gigabytes))
    fitting = min(16 * photos, photos * 224**2 // (shape[-2] * shape[-1]))
    return max(1, min(fitting, _largest_batches.get(tuple(shape[-2:]), fitting)))


def shrink_batches(shape: tuple[int, ...], size: int) -> None:
    """After memory has run out: from now on, no more than `size` such images at once."""
    _largest_batches[tuple(shape[-2:])] = size


def require_memory(needed: int, purpose: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if device().type == "cuda":
        total = torch.cuda.get_device_properties(device()).total_memory
    else:
        total = psutil.virtual_memory().total
    if needed > 0.75 * total:
        raise RefusedError(
            f"{purpose} needs about {needed / 2**30:.1f} GB of memory, and this device can spare "
            f"{0.75 * total / 2**30:.1f} GB. Choose smaller settings or a smaller image."
        )
