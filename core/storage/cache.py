"""Tensors on disk, keyed by a digest of everything that shaped them.

An entry is written atomically, rebuilt when damaged, and evicted when it is the least recently used
in a full cache.
"""

import contextlib
import functools
import itertools
import logging
import os
import random
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor
lazy import filelock
lazy import safetensors.torch

from ..compute.progress import WAITING, Progress, silent
from ..errors import InputError
from .digest import digest
from .files import atomic_write
from .folders import cache_folder

type Entry = dict[str, Tensor]

# Raise this with any change that gives other results from the same key.
RESULTS_VERSION = 2
_LEAST_SIZE = 4096
_CHECKSUM = "__checksum__"
_log = logging.getLogger(__name__)
_room_until_next_sweep: dict[Path, float] = {}


def cached(
    kind: str, key: object, build: Callable[[], Entry], progress: Progress = silent, about: str = ""
) -> Entry:
    """The entry for `key`, on the CPU: read, or built once however many processes want it.

    `about` describes an entry that users may want to list.
    """
    if (entry := load(kind, key)) is not None:
        return entry
    with _locked(entry_path(kind, key), progress):
        entry = load(kind, key)
        return store(kind, key, build(), about) if entry is None else entry


def entry_path(kind: str, key: object) -> Path:
    return cache_folder().joinpath(kind, f"{digest(RESULTS_VERSION, key)}.safetensors")


def load(kind: str, key: object) -> Entry | None:
    return read(entry_path(kind, key))


def store(kind: str, key: object, entry: Entry, about: str = "") -> Entry:
    """Write an entry, replacing any earlier one. Returns it as `load` would."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in entry.items()}
    _write(entry_path(kind, key), on_cpu, about)
    return on_cpu


def alias(kind: str, key: object, others: Iterable[object]) -> None:
    """Let other keys find the same file. Where a disk has no hard links, they will miss it."""
    original = entry_path(kind, key)
    with contextlib.suppress(OSError):
        for path in (entry_path(kind, other) for other in others):
            path.unlink(missing_ok=True)
            path.hardlink_to(original)


def discard(kind: str, key: object) -> None:
    with contextlib.suppress(OSError):
        entry_path(kind, key).unlink()


def _checksum(entry: Entry) -> int:
    total = 0
    for name, tensor in sorted(entry.items()):
        total = zlib.crc32(repr((name, tensor.shape, tensor.dtype)).encode(), total)
        total = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, total)
    return total


def read(path: Path) -> Entry | None:
    """None if the file is missing or damaged."""
    try:
        # Not mapped: a mapped file that is later cut short would crash the process.
        entry = safetensors.torch.load_file(path, backend="pread")
    except OSError, safetensors.SafetensorError:
        return None
    if int(entry.pop(_CHECKSUM, -1)) != _checksum(entry):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return entry


def _write(path: Path, entry: Entry, about: str) -> None:
    checked = entry | {_CHECKSUM: torch.tensor(_checksum(entry))}
    try:
        with atomic_write(path, durable=False) as unfinished:
            path.parent.mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(checked, unfinished, {"about": about})
            written = disk_size(unfinished.stat())
    except (InputError, safetensors.SafetensorError) as error:
        _warn_once(path.parent, str(error).rpartition(": ")[2])
    else:
        _evict(written)


@functools.cache
def _warn_once(folder: Path, cause: str) -> None:
    _log.warning("Results will be computed again each time. %s: %s", folder, cause)


@contextlib.contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    """One lock for each entry, since building one may need others."""
    lock = filelock.FileLock(path.with_suffix(".lock"))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.1)
        except filelock.Timeout:
            progress(0, WAITING)
        except OSError:
            break  # A folder that cannot be written has no writers to wait for.
    try:
        yield
    finally:
        # At worst, this lets two waiters both build an entry that the first writer gave up on.
        with contextlib.suppress(OSError):
            path.with_suffix(".lock").unlink()
        lock.release()


def size_limit() -> float:
    text = os.environ.get("DEFENSELAB_CACHE_GB") or "10"
    try:
        return float(text) * 2**30
    except ValueError:
        raise InputError(f"DEFENSELAB_CACHE_GB must be a number, not '{text}'.") from None


def entries(*kinds: str) -> list[tuple[Path, os.stat_result]]:
    """Every entry, or those of some kinds, least recently used first."""
    found = []
    patterns = [f"{kind}/{'[0-9a-f]' * 32}.*" for kind in kinds or "*"]
    for path in itertools.chain(*map(cache_folder().glob, patterns)):
        if path.suffix not in (".safetensors", ".part"):
            continue  # The user's own files, if the two folders are set to be one.
        with contextlib.suppress(FileNotFoundError):
            found.append((path, path.stat()))
    return sorted(found, key=lambda entry: entry[1].st_mtime)


def disk_size(stat: os.stat_result) -> int:
    """A file's share of the disk. Each name counts a little, so that they cannot pile up."""
    return max(stat.st_size // max(1, stat.st_nlink), _LEAST_SIZE)


def _evict(written: int) -> None:
    """Listing a large cache is slow, so do it once for each 2% of the limit that is written."""
    folder = cache_folder()
    if folder not in _room_until_next_sweep:  # At random, so that short commands take their turn.
        _room_until_next_sweep[folder] = random.SystemRandom().uniform(0, 0.02 * size_limit())
    _room_until_next_sweep[folder] -= written
    if _room_until_next_sweep[folder] > 0:
        return
    _room_until_next_sweep[folder] = 0.02 * size_limit()
    stored = entries()
    excess = sum(disk_size(stat) for _, stat in stored) - 0.98 * size_limit()
    for path, stat in stored:
        if excess <= 0:
            break
        with contextlib.suppress(OSError):
            path.unlink()
        excess -= disk_size(stat)
