"""Writing a file so that it is either whole or as it was."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import InputError


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str], durable: bool = True) -> Iterator[Path]:
    """Yields a file of this writer's own, which takes the place of `path` if the block ends well.

    Without `durable`, a power cut may leave it damaged, and links and permissions are not kept.
    """
    target = Path(path).expanduser().resolve() if durable else Path(path)
    unfinished = target.with_name(f"{uuid.uuid4().hex}.part")
    try:
        yield unfinished
        if durable:
            with unfinished.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, unfinished)
        unfinished.replace(target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        if isinstance(error, OSError):
            raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error
        raise


def write_file(path: Path, content: bytes, check: Callable[[Path], object] = Path.stat) -> None:
    """Write `content`, making its folder, if the finished file passes `check`."""
    with atomic_write(path) as unfinished:
        unfinished.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(content)
        check(unfinished)


def check_writable(folder: Path) -> None:
    """Fail before long work starts, and not when its result is saved."""
    write_file(folder / ".writable", b"1")
    (folder / ".writable").unlink(missing_ok=True)
