"""Tensors on disk, keyed by a digest of everything that shaped them.

An entry is built once however many threads and processes want it, written atomically, rebuilt when
damaged, and evicted when it is the least recently used in a full cache.
"""

import contextlib
import itertools
import logging
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor
lazy import filelock
lazy import safetensors.torch

from ..compute.progress import WAITING, Progress, silent
from ..errors import InputError
from .digest import digest
from .folders import cache_folder

type Entry = dict[str, Tensor]

# Raise this with any change that gives other results from the same key.
RESULTS_VERSION = 2
_CHECKSUM = "__checksum__"
_log = logging.getLogger(__name__)
_room_until_next_sweep: dict[Path, float] = {}


def cached(
    kind: str, key: object, build: Callable[[], Entry], progress: Progress = silent, about: str = ""
) -> Entry:
    """The entry for `key`, on the CPU: read from disk, or built and stored.

    `about` describes an entry that users may want to list.
    """
    if (entry := load(kind, key)) is not None:
        return entry
    with _locked(_path(kind, key), progress):
        entry = load(kind, key)
        return store(kind, key, build(), about) if entry is None else entry


def _path(kind: str, key: object) -> Path:
    return cache_folder() / kind / f"{digest(RESULTS_VERSION, key)}.safetensors"


def load(kind: str, key: object) -> Entry | None:
    return read(_path(kind, key))


def store(kind: str, key: object, entry: Entry, about: str = "") -> Entry:
    """Write an entry, replacing any earlier one. Returns it as `load` would."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in entry.items()}
    _write(_path(kind, key), on_cpu, about)
    return on_cpu


def discard(kind: str, key: object) -> None:
    with contextlib.suppress(OSError):
        _path(kind, key).unlink()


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
    unfinished = path.with_suffix(".part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        checked = entry | {_CHECKSUM: torch.tensor(_checksum(entry))}
        safetensors.torch.save_file(checked, unfinished, {"about": about})
        unfinished.replace(path)
        _evict(written=path.stat().st_size)
    except (OSError, safetensors.SafetensorError) as error:
        _log.warning("Could not write to the cache, so this will be computed again: %s", error)
        with contextlib.suppress(OSError):
            unfinished.unlink()


@contextlib.contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    # Entries of a kind share 256 locks, so that lock files do not pile up.
    lock = filelock.FileLock(path.with_name(f"{path.name[:2]}.lock"))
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


def _evict(written: int) -> None:
    """Listing a large cache is slow, so do it once for each 2% of the limit that is written."""
    folder = cache_folder()
    _room_until_next_sweep[folder] = _room_until_next_sweep.get(folder, 0) - written
    if _room_until_next_sweep[folder] > 0:
        return
    _room_until_next_sweep[folder] = 0.02 * size_limit()
    stored = entries()
    excess = sum(stat.st_size for _, stat in stored) - 0.98 * size_limit()
    for path, stat in stored:
        if excess <= 0:
            break
        path.unlink(missing_ok=True)
        excess -= stat.st_size
