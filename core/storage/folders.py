"""Where the cache and the user's own data live."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from ..errors import InputError

ROOT = Path(__file__).resolve().parents[2]
ASSETS = ROOT / "assets"


def cache_folder() -> Path:
    """`DEFENSELAB_CACHE`, else `cache/` in a checkout, else the user's cache."""
    if chosen := os.environ.get("DEFENSELAB_CACHE"):
        return Path(chosen).expanduser()
    if (ROOT / "pyproject.toml").exists():
        return ROOT / "cache"
    return platformdirs.user_cache_path("defenselab")


def data_folder() -> Path:
    """What must never be lost: `DEFENSELAB_DATA`, else the user's data folder."""
    chosen = os.environ.get("DEFENSELAB_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("defenselab")


def write_whole(path: Path, content: bytes, check: Callable[[Path], object] = Path.stat) -> None:
    """Come what may, `path` is either as it was, or holds all of `content` and passes `check`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            with (unfinished := Path(scratch, path.name)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            check(unfinished)
            unfinished.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror}).") from error


def check_writable(folder: Path) -> None:
    """For long work, whose result would otherwise be lost at its end."""
    write_whole(folder / ".writable", b"1")
    (folder / ".writable").unlink(missing_ok=True)
