"""The files inside a folder, a zip or a tar, by relative path. None is ever extracted by name."""

import bz2
import contextlib
import functools
import gzip
import lzma
import os
import posixpath
import tarfile
import unicodedata
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
lazy from compression import zstd

from ...errors import InputError
from ..files import CHUNK, File, Scratch, check_count

MAX_DEPTH = 100
TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: zstd.open(file),
}

type Listing = dict[str, File]


def tidy_path(path: str) -> str:
    """One spelling for a name from any system. Bytes that are not UTF-8 are written out."""
    text = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return posixpath.normpath(unicodedata.normalize("NFC", text.strip())).lstrip("/")


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _listing(source: str, files: Iterable[tuple[str, File]]) -> Listing:
    found = {}
    for count, (path, file) in enumerate(files, start=1):
        check_count(source, count)
        parts = (name := tidy_path(path)).split("/")
        _check_depth(source, len(parts))
        if not any(map(_is_clutter, parts)):
            found[name] = file
    return dict(sorted(found.items()))


def _check_depth(source: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{source}: has folders more than the limit of {MAX_DEPTH} deep.")


def list_folder(root: Path, recursive: bool = True) -> Listing:
    return _listing(str(root), _walk(root, recursive))


def _walk(root: Path, recursive: bool) -> Iterator[tuple[str, File]]:
    """Each folder once: by its own name if it has one here, and otherwise through a link."""
    waiting, seen = deque([(str(root), "")]), set()
    while waiting:
        folder, prefix = waiting.popleft()
        _check_depth(str(root), prefix.count("/"))
        try:
            if identity := (status := os.stat(folder)).st_ino and (status.st_dev, status.st_ino):
                if identity in seen:
                    continue
                seen.add(identity)
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(f"{folder}: cannot be opened ({error.strerror}).") from error
        for entry in entries:
            if not os.path.isdir(entry):
                yield prefix + entry.name, _on_disk(entry.path)
            elif recursive and not _is_clutter(entry.name):
                add = waiting.append if entry.is_symlink() else waiting.appendleft
                add((entry.path, f"{prefix}{entry.name}/"))


def _on_disk(path: str) -> File:
    try:
        return File.on_disk(path)
    except InputError as error:
        return File.unreadable(path, str(error))


def list_archive(file: File, scratch: Scratch) -> Listing:
    is_tar = file.name.lower().endswith(TAR_SUFFIXES)
    return _listing(file.name, (_tar_members if is_tar else _zip_members)(file.seekable(), scratch))


def _zip_members(file: File, scratch: Scratch) -> Iterator[tuple[str, File]]:
    try:
        try:
            # macOS writes UTF-8 names without saying so.
            archive = zipfile.ZipFile(file.open(), metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(file.open())
    except (zipfile.BadZipFile, OSError, NotImplementedError) as error:
        raise InputError(
            f"{file.name}: this is not a folder, a whole zip file or another kind of set ({error})."
        ) from error
    members = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
    # Some Windows programs separate folders so. Elsewhere it is a character like any other.
    separator = "\\" if 2 * sum("\\" in each.filename for each in members) >= len(members) else "/"
    for member in members:
        yield member.filename.replace(separator, "/"), _zip_member(archive, member, scratch)


def _zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, scratch: Scratch) -> File:
    name = member.filename
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # Python unpacks the other kinds whole, however little is asked for.
        return File.unreadable(name, f"{name}: is not compressed as an ordinary zip. Zip it again.")

    @contextlib.contextmanager
    def opened() -> Iterator[Any]:
        try:
            with archive.open(member) as stream:
                yield stream
        except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError) as error:
            cause = "it needs a password" if member.flag_bits & 1 else error
            raise InputError(f"{name}: cannot be unzipped ({cause}).") from error

    def read_at(start: int, size: int) -> bytes:
        with opened() as stream:
            stream.seek(start)
            return bytes(stream.read(min(size, member.file_size + 1)))

    def unpack() -> File:
        scratch.check_room(name, member.file_size)
        with opened() as stream:
            return scratch.keep(name, _chunks(stream))

    is_packed = member.compress_type != zipfile.ZIP_STORED
    once = functools.cache(unpack) if is_packed else None
    return File(name, member.file_size, read_at, scratch.file_limit, unpack=once)


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(CHUNK), b"")


def _tar_members(file: File, scratch: Scratch) -> Iterator[tuple[str, File]]:
    """A compressed tar can only be read from its start, so it is unpacked once."""
    try:
        start = file.read_at(0, 8)
        for magic, decompress in _DECOMPRESSORS.items():
            if start.startswith(magic):
                file = scratch.keep(file.name, _chunks(decompress(file.open())))
        found: dict[str, File] = {}
        with tarfile.open(fileobj=file.open(), mode="r:") as archive:
            for member in archive:
                if not member.isdir():
                    name = posixpath.normpath(member.name)
                    found[name] = _tar_member(file, member, found, scratch.file_limit)
                    yield name, found[name]
    except (
        tarfile.TarError,
        OSError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
    ) as error:
        raise InputError(f"{file.name}: this is not a whole tar file ({error}).") from error


def _tar_member(file: File, member: tarfile.TarInfo, earlier: Listing, limit: int) -> File:
    if member.isfile() and not member.issparse():
        return file.part(member.name, member.offset_data, member.size, limit)
    if member.islnk() and (twin := earlier.get(posixpath.normpath(member.linkname))):
        return twin
    return File.unreadable(member.name, f"{member.name}: is a link, or not an ordinary file.")
