"""One reader for each way of keeping a set. All give an `ImageSet`, read on demand."""

import os
import posixpath
from pathlib import Path

from ...errors import InputError
from ..files import File, Scratch, check_count
from ..images import is_image_name
from ..sets import ImageSet, Sample
from .listing import ARCHIVE_SUFFIXES, Listing, list_archive, list_folder, tidy_path
lazy from .arrays import ARRAY_SUFFIXES, read_arrays
lazy from .image_files import read_image_files
lazy from .label_table import TABLE_SUFFIXES
lazy from .parquet import read_parquet
lazy from .splits import by_split, choose_split, split_of

_NESTING = 2  # An uploaded zip may hold a tar, and that may hold a tar for each class.


def read_set(path: Path) -> ImageSet:
    """The set in a folder or a file. A table or an `.npy` file brings the files beside it."""
    if not os.path.exists(path):
        raise InputError(f"{path}: there is no such folder or file.")
    source, name = os.path.abspath(path), tidy_path(path.name)
    if path.is_dir():
        files = list_folder(path)
        return read_listing(source, files, Scratch.for_size(sum(f.size for f in files.values())))
    file = File.on_disk(path)
    if is_image_name(name):
        return ImageSet(source, [Sample(name, file.read)])
    if name.lower().endswith(TABLE_SUFFIXES):
        return read_image_files(source, list_folder(path.parent), name)
    scratch = Scratch.for_size(file.size)
    if name.lower().endswith(".npy"):
        beside = _having(list_folder(path.parent, recursive=False), (".npy",))
        return read_arrays(source, beside | {name: file}, scratch, name)
    is_known = name.lower().endswith((".parquet", *ARRAY_SUFFIXES))
    return read_listing(source, {name: file} if is_known else list_archive(file, scratch), scratch)


def reach_of(path: Path) -> Path:
    """The folder or the file in which all of a set lies."""
    return path.parent if path.name.lower().endswith((*TABLE_SUFFIXES, ".npy")) else path


def read_listing(
    source: str, files: Listing, scratch: Scratch, nesting: int = _NESTING
) -> ImageSet:
    """Image files if there are any, and otherwise the files that hold images."""
    # A picture at the top of a hub's repository only illustrates it.
    pictures = [name for name in files if is_image_name(name)]
    shards = _having(files, (".parquet",))
    if shards and len(pictures) <= 2:
        return read_parquet(source, shards, scratch)
    if pictures:
        return read_image_files(source, files)
    if nesting and (archives := _having(files, ARCHIVE_SUFFIXES)):
        others = {name: file for name, file in files.items() if name not in archives}

        def read(names: list[str]) -> ImageSet:
            merged = _merged(source, {name: archives[name] for name in names}, others, scratch)
            return read_listing(source, merged, scratch, nesting - 1)

        return choose_split(by_split(archives, split_of), read)
    if arrays := _having(files, ARRAY_SUFFIXES):
        return read_arrays(source, arrays, scratch)
    return read_image_files(source, files)


def _having(files: Listing, suffixes: tuple[str, ...]) -> Listing:
    return {name: file for name, file in files.items() if name.lower().endswith(suffixes)}


def _merged(source: str, archives: Listing, others: Listing, scratch: Scratch) -> Listing:
    """The files as they would be with each archive unpacked where it lies."""
    merged = dict(others)
    for archive, file in archives.items():
        folder, base = posixpath.split(archive)
        stem = base.partition(".")[0]
        if stem.startswith("n") and stem[1:].isdecimal():  # ImageNet has a tar for each class.
            folder = posixpath.join(folder, stem)
        inner = list_archive(file, scratch)
        files = {posixpath.join(folder, name): each for name, each in inner.items()}
        if files.keys() & merged.keys():  # Shards often number their images from 0 again.
            files = {_prefixed(name, stem): each for name, each in files.items()}
        merged |= files
        check_count(source, len(merged))
    return merged


def _prefixed(name: str, prefix: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, f"{prefix}-{base}")
