"""The files inside a folder or a zip, by relative path."""

import functools
import io
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from ..errors import InputError
from .images import MAX_FILE_BYTES, check_file_size, read_file

MAX_FILES = 2_000_000

type Listing = dict[str, Callable[[], bytes]]
"""Relative path to a function that reads the file."""


def tidy_path(path: str) -> str:
    """One spelling for a path written on Windows, macOS or Linux."""
    return str(PurePosixPath(unicodedata.normalize("NFC", path.strip()).replace("\\", "/")))


def _is_clutter(path: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.split("/"))


def list_files(path: Path) -> Listing:
    """Nothing is extracted from a zip, so no path inside it can reach the disk."""
    return _tidy(_list_folder(path) if path.is_dir() else _list_zip(path, path))


def list_zip_in_memory(content: bytes, most_bytes: int) -> Listing:
    return _tidy(_list_zip(Path("The upload"), io.BytesIO(content), most_bytes))


def _tidy(files: Listing) -> Listing:
    return {name: files[name] for name in sorted(files) if not _is_clutter(name)}


def _check_count(path: Path, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{path}: holds more than the limit of {MAX_FILES:,} files.")


def _read_path(path: Path) -> bytes:
    return read_file(path)[1]


def _list_folder(root: Path) -> Listing:
    files: Listing = {}
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        subfolders[:] = [
            name
            for name in subfolders
            if not _is_clutter(name) and not real.is_relative_to(Path(folder, name).resolve())
        ]
        prefix = os.path.relpath(folder, root)
        for name in names:
            files[tidy_path(f"{prefix}/{name}")] = functools.partial(_read_path, Path(folder, name))
        _check_count(root, len(files))
    return files


def _list_zip(path: Path, file: Path | io.BytesIO, most_bytes: int = MAX_FILE_BYTES) -> Listing:
    try:
        try:
            # macOS writes UTF-8 names without saying so.
            archive = zipfile.ZipFile(file, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path}: this is not a folder or a whole zip file ({error}).") from error
    _check_count(path, len(archive.infolist()))

    def read(member: zipfile.ZipInfo) -> bytes:
        check_file_size(member.filename, member.file_size, most_bytes)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Python unpacks the other kinds whole, however little is asked for.
            raise InputError(
                f"{member.filename}: is not compressed as an ordinary zip. Zip it again."
            )
        try:
            with archive.open(member) as opened:
                return opened.read(member.file_size + 1)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError, EOFError) as error:
            cause = "it needs a password" if member.flag_bits & 1 else error
            raise InputError(f"{member.filename}: cannot be unzipped ({cause}).") from error

    return {
        tidy_path(member.filename).lstrip("/"): functools.partial(read, member)
        for member in archive.infolist()
        if not member.filename.endswith(("/", "\\"))
    }
