"""Sets of images with or without labels, read one file at a time."""

import functools
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..storage.digest import digest
from .images import SUFFIXES, read_file
from .label_table import read_label_table
from .listing import Listing, list_files


@dataclass(frozen=True)
class Sample:
    """One image. `label` is as the user wrote it, and `origin` is where they wrote it."""

    name: str
    read: Callable[[], bytes]
    label: str | None = None
    origin: str = ""
    checksum: str = ""  # The file's digest, where that is known without reading it.


@dataclass(frozen=True)
class ImageSet:
    """`source` opens the set again. `task` names the labels' list of classes, if it is known."""

    source: str
    samples: Sequence[Sample]
    task: str = ""
    unlisted: Sequence[str] = ()  # Images that a labels.csv does not mention.
    only_folder: str = ""  # The one folder that holds all images: a class, or just a wrapper.

    @property
    def labelled(self) -> bool:
        return self.samples[0].label is not None

    def shuffled(self, seed: int) -> list[Sample]:
        """A seeded order that does not depend on how the files were listed."""
        return sorted(self.samples, key=lambda sample: digest(seed, sample.name))


def _is_image(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in SUFFIXES


def read_set(path: Path) -> ImageSet:
    """A folder or zip with a `labels.csv`, a folder per class, or just images; or one image."""
    if not path.exists():
        raise InputError(f"{path}: there is no such folder or zip file.")
    source = os.path.abspath(path)
    if path.is_file() and _is_image(path.name):
        return ImageSet(source, [Sample(path.name, lambda: read_file(path)[1])])
    if path.is_file() and path.suffix.lower() == ".csv":
        return _from_table(source, list_files(path.parent), path.name)
    return from_listing(source, str(path), list_files(path))


def from_listing(source: str, path: str, files: Listing) -> ImageSet:
    """`path` is what messages call it."""
    images = [name for name in files if _is_image(name)]
    tables = [name for name in files if posixpath.basename(name).lower() == "labels.csv"]
    if len(tables) > 1:
        raise InputError(f"{path}: holds both {tables[0]} and {tables[1]}. Choose one of the sets.")
    if not images:
        raise InputError(f"{path}: holds no images.")
    if tables:
        return _from_table(source, files, tables[0])
    return _from_folders(source, files, images)


def _from_folders(source: str, files: Listing, images: list[str]) -> ImageSet:
    wrapper = posixpath.commonpath([posixpath.dirname(name) for name in images])
    names = {name: name.removeprefix(wrapper).lstrip("/") for name in images}
    loose = [name for name in names.values() if "/" not in name]
    if len(loose) == len(names):
        samples = [Sample(short, files[name]) for name, short in names.items()]
        return ImageSet(source, samples, only_folder=posixpath.basename(wrapper))
    if loose:
        raise InputError(
            f"{source}: {loose[0]} lies beside the class folders, so it has no label. "
            "Move it into one, or add a labels.csv."
        )
    samples = []
    for name, short in names.items():
        label = short.split("/")[0]
        samples.append(Sample(short, files[name], label, f"{source}, folder {label}"))
    return ImageSet(source, samples)


def _missing(name: str) -> bytes:
    raise InputError(f"{name}: is listed in the labels, but there is no such file.")


def _from_table(source: str, files: Listing, table: str) -> ImageSet:
    root = posixpath.dirname(table)
    images = [name for name in files if _is_image(name)]
    by_stem = defaultdict(list)
    for name in images:
        by_stem[_stem(name)].append(name)

    samples: dict[str, Sample] = {}
    for row in read_label_table(table, files[table]()):
        name = posixpath.normpath(posixpath.join(root, row.file))
        if name not in files:
            matches = [each for each in by_stem[_stem(row.file)] if _could_be(row.file, each)]
            if len(matches) > 1:
                raise InputError(f"{row.origin}: {row.file} could be {matches[0]} or {matches[1]}.")
            name = matches[0] if matches else name
        if name in samples and samples[name].label != row.label:
            raise InputError(
                f"{row.origin}: {row.file} has another label in {samples[name].origin}."
            )
        read = files.get(name, functools.partial(_missing, row.file))
        samples[name] = Sample(name.removeprefix(f"{root}/"), read, row.label, row.origin)
    if not any(name in files for name in samples):
        raise InputError(f"{table}: names none of the images beside it, such as {images[:1]}.")
    unlisted = [name for name in images if name not in samples]
    return ImageSet(source, list(samples.values()), unlisted=unlisted)


def _stem(name: str) -> str:
    base = posixpath.basename(name).casefold()
    return posixpath.splitext(base)[0] if _is_image(base) else base


def _could_be(written: str, actual: str) -> bool:
    """Whether they differ only in letter case, leading folders or a suffix left off."""
    if not _is_image(written):
        actual = posixpath.splitext(actual)[0]
    written, actual = f"/{written.casefold().lstrip('/')}", f"/{actual.casefold()}"
    return actual.endswith(written) or written.endswith(actual)
