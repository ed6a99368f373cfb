"""Two habits of Linux's C libraries that slow torch down, and their cures."""

import ctypes
import functools
import platform
from collections.abc import Callable

lazy import torch

_IS_GLIBC = platform.libc_ver()[0] == "glibc"


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands large tensors back to the system, and page faults then take 25% of the time.

    This is for the whole process, so only a command, the dashboard or a worker calls it.
    """
    if _IS_GLIBC:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


def warm_up_allocator() -> None:
    """glibc keeps freed blocks up to the largest that it has seen, so show it one early.

    It is the harmless half of `keep_freed_memory`, and changes no setting.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


@functools.cache
def _openmp_pause() -> Callable[[int], int] | None:
    """From the copy of OpenMP that torch has loaded."""
    library = ctypes.CDLL(torch._C.__file__) if _IS_GLIBC else None
    return getattr(library, "omp_pause_resource_all", None)


def release_cores() -> None:
    """Call before this thread waits. Its next large tensor operation takes them again.

    Each thread that has used torch keeps a team of OpenMP threads. While all teams together
    outnumber the cores, even idle ones, the working team sleeps between operations, which halves
    its speed.
    """
    if pause := _openmp_pause():
        pause(1)  # Softly: settings such as the number of threads are kept.
