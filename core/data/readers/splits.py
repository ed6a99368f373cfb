"""Telling a set's training, validation and test parts apart, and choosing the one to test on."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import replace

from ...errors import InputError
from ..sets import ImageSet

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLIT = re.compile(
    r"[xy]?(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)(?:set|data|[xy])?"
)


def words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def split_of(name: str) -> str:
    """`train`, `val` or `test` for names such as `x_test` and `trainLabels.csv`; else empty."""
    found = {
        match[match.lastindex or 0] for word in words(name) if (match := _SPLIT.fullmatch(word))
    }
    return found.pop() if len(found) == 1 else ""


def split_in_cell(origin: str, header: str, cell: object) -> str:
    """The split that a column such as `split` or `is_valid` gives a row."""
    text = str(cell).strip().lower().removesuffix(".0")
    if flagged := split_of(header.lower().removeprefix("is")):
        is_so = text in ("1", "true", "yes", "y")
        return flagged if is_so else "test" if flagged == "train" else "train"
    if text.isdecimal() and header.lower() in ("split", "partition"):
        raise InputError(
            f"{origin}: which part is {header} {text}? Write train, val or test, or rename that "
            "column to test on all images."
        )
    return split_of(str(cell))


def folder_splits(folders: Iterable[str]) -> dict[str, str]:
    """The split of each folder that lies in one.

    Splits are folders of one depth whose names differ only in that word, unlike the classes
    `bullet_train` and `test_tube`.
    """
    families = defaultdict[object, dict[str, str]](dict)
    for folder in folders:
        for depth, name in enumerate(folder.split("/")):
            if split := split_of(name):
                others = tuple(word for word in words(name) if not split_of(word))
                families[depth, others][folder] = split
                break
    return {
        folder: split
        for family in families.values()
        if len(set(family.values())) > 1
        for folder, split in family.items()
    }


def by_split[T](items: Iterable[T], split: Callable[[T], str]) -> dict[str, list[T]]:
    """Items by their split, or all under an empty name unless there are several splits."""
    items, groups = list(items), defaultdict(list)
    for item in items:
        groups[split(item)].append(item)
    return dict(groups) if len(groups.keys() - {""}) > 1 else {"": items}


def choose_split[T](groups: Mapping[str, T], read: Callable[[T], ImageSet]) -> ImageSet:
    """The test part, or the validation part if only that has labels, with the training part."""
    if len(groups) == 1:
        return read(*groups.values())
    part = functools.cache(lambda split: read(groups[split]))
    offered = [split for split in ("test", "val") if split in groups]
    chosen = next((split for split in offered if part(split).labelled), offered[0])
    others = " and ".join(
        split for split in ("train", "val", "test") if split in groups.keys() - {chosen}
    )
    note = f"The set's {chosen} part is tested, and not {others}."
    if "train" in groups and not part(chosen).labelled:
        note += (
            " It has no labels. To score on the train part, give its table or folder as the set."
        )
    if "" in groups:
        note += " What belongs to no part is passed over."
    return replace(
        part(chosen),
        notes=[note, *part(chosen).notes],
        training=functools.partial(part, "train") if "train" in groups else None,
    )
