"""A file on disk, in memory or inside another file, which is read a piece at a time."""

import io
import os
import stat
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError

MAX_FILE_BYTES = 200 * 2**20
MAX_FILES = 2_000_000
CHUNK = 2**20


def check_file_size(name: str, size: int, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        raise InputError(f"{name}: the file is over the limit of {most >> 20} MB.")


def check_count(name: str, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{name}: holds more than the limit of {MAX_FILES:,} files or images.")


def regular_file(path: str | os.PathLike[str]) -> Path:
    """The path, once it is known to be no pipe or device, which could be read for ever."""
    found = Path(path).expanduser()
    try:
        if not stat.S_ISREG(found.stat().st_mode):
            raise OSError(0, "it is not an ordinary file")
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}).") from error
    return found


@dataclass(frozen=True, slots=True)
class File:
    """`read_at(start, size)` is safe in any thread. It is slow in one that has to `unpack`."""

    name: str
    size: int
    read_at: Callable[[int, int], bytes]
    limit: int = MAX_FILE_BYTES  # On reading it whole.
    path: Path | None = None
    unpack: Callable[[], File] | None = None

    @classmethod
    def on_disk(cls, path: str | os.PathLike[str]) -> File:
        name, found = os.fspath(path), regular_file(path)
        then = found.stat()

        def read_at(start: int, size: int) -> bytes:
            try:
                with regular_file(found).open("rb") as file:
                    # An offset into an archive means nothing once that has been written anew.
                    if start and os.fstat(file.fileno()).st_mtime_ns != then.st_mtime_ns:
                        raise InputError(f"{name}: has changed since it was opened.")
                    file.seek(start)
                    return file.read(size)
            except OSError as error:
                raise InputError(f"{name}: cannot be opened ({error.strerror}).") from error

        return cls(name, then.st_size, read_at, path=found)

    @classmethod
    def in_memory(cls, name: str, content: bytes) -> File:
        return cls(name, len(content), lambda start, size: content[start : start + size])

    @classmethod
    def unreadable(cls, name: str, message: str) -> File:
        def refuse(start: int, size: int) -> bytes:
            raise InputError(message)

        return cls(name, 1, refuse)

    def read(self) -> bytes:
        check_file_size(self.name, self.size, self.limit)
        return self.read_at(0, self.limit + 1)

    def part(self, name: str, offset: int, length: int, limit: int = MAX_FILE_BYTES) -> File:
        def read_at(start: int, size: int) -> bytes:
            return self.read_at(offset + start, max(0, min(size, length - start)))

        return File(name, length, read_at, limit)

    def seekable(self) -> File:
        """The same content, where any part of it is quick to reach."""
        return self.unpack() if self.unpack else self

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Cursor(self.seekable()), 2**13)


class _Cursor(io.RawIOBase):
    """A `File` for libraries, which expect a position."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := (0, self._position, self._file.size)[whence] + offset) < 0:
            raise OSError("the file is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), self._file.size - self._position)
        content = self._file.read_at(self._position, size) if size > 0 else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class Scratch:
    """Room for what one set has to unpack, in a temporary file that has no name.

    A visitor's upload is `private`: it stays in memory, and `file_limit` is the host's.
    """

    def __init__(self, room: int, file_limit: int = MAX_FILE_BYTES, private: bool = False) -> None:
        self.room, self.file_limit, self.private = room, file_limit, private
        self._store = tempfile.SpooledTemporaryFile(0 if private else 16 * CHUNK)  # noqa: SIM115
        self._lock, self._used = threading.RLock(), 0
        weakref.finalize(self, self._store.close)

    @classmethod
    def for_size(cls, packed: int) -> Scratch:
        """Real images are never compressed a hundredfold."""
        return cls(256 * CHUNK + 100 * packed)

    def check_room(self, name: str, size: int) -> None:
        if self._used + size > self.room:
            raise InputError(f"{name}: unpacks to more than the limit of {self.room >> 20:,} MB.")

    def keep(self, name: str, chunks: Iterable[bytes]) -> File:
        with self._lock:
            offset = self._used
            for chunk in chunks:
                self.check_room(name, len(chunk))
                try:
                    self._store.seek(self._used)
                    self._used += self._store.write(chunk)
                except OSError as error:
                    raise InputError(
                        f"{name}: cannot be unpacked in {tempfile.gettempdir()} ({error.strerror})."
                    ) from error
            whole = File(name, self._used, self._read_at)
            return whole.part(name, offset, self._used - offset, self.file_limit)

    def _read_at(self, start: int, size: int) -> bytes:
        with self._lock:
            self._store.seek(start)
            return self._store.read(size)
