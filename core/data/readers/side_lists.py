"""Lists beside a set's images that give no labels, but its class names or its splits."""

import posixpath
import re
from collections.abc import Callable, Iterator

from ..classes import numbered_lines
from ..sets import Label
from .listing import Listing
from .splits import split_of

_CLASS_LIST = re.compile(r"(class(es|_?names)|label_?names)\.txt", re.I)
_LARGEST, _MOST = 50 * 2**20, 20


def _lines(files: Listing, name: str) -> list[str]:
    content = files[name].read() if files[name].size <= _LARGEST else b""
    return re.findall(r"\S[^\r\n]*", content.decode("utf-8-sig", "replace"))


def listed_class_names(files: Listing) -> dict[Label, str]:
    found = [name for name in files if _CLASS_LIST.fullmatch(posixpath.basename(name))]
    names = numbered_lines(_lines(files, found[0])) if len(found) == 1 else {}
    return {str(number): name for number, name in names.items()}


def listed_splits(files: Listing, find: Callable[[str, str], list[str]]) -> dict[str, str]:
    """Each image's split. `find` gives the images that a line of some list may mean."""
    lists = [name for name in files if _may_split(posixpath.basename(name))]
    return {
        found[0]: split
        for name in lists[:_MOST]
        for written, split in _entries(files, name)
        if len(found := find(written, name)) == 1
    }


def _may_split(base: str) -> bool:
    return base.lower().endswith(".txt") and bool(split_of(base) or base == "train_test_split.txt")


def _entries(files: Listing, name: str) -> Iterator[tuple[str, str]]:
    folder, base = posixpath.split(name)
    if split := split_of(base):
        yield from (
            (line.strip(), split)
            for line in dict.fromkeys(_lines(files, name))
            if not line.strip().isdecimal()
        )
    elif (images := posixpath.join(folder, "images.txt")) in files:  # As CUB and NABirds have it.
        paths = dict(line.partition(" ")[::2] for line in _lines(files, images))
        for key, _, flag in (line.partition(" ") for line in dict.fromkeys(_lines(files, name))):
            yield paths.get(key, "").strip(), "train" if flag.strip() == "1" else "test"
