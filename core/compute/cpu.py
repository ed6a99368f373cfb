"""Two habits of Linux's C libraries that slow torch down, and their cures."""

import ctypes
import platform

import torch

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_OPENMP = ctypes.CDLL(torch._C.__file__) if _IS_GLIBC else None  # The copy that torch has loaded.


def keep_freed_memory() -> None:
    """glibc hands large tensors back to the system, and page faults then take 25% of the time."""
    if _IS_GLIBC:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


def release_cores() -> None:
    """Call before this thread waits. Its next large tensor operation takes them again.

    Each thread that has used torch keeps a team of OpenMP threads. While all teams together
    outnumber the cores, even idle ones, the working team sleeps between operations, which halves
    its speed.
    """
    if pause := getattr(_OPENMP, "omp_pause_resource_all", None):
        pause(1)  # Softly: settings such as the number of threads are kept.
