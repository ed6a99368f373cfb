"""The classes a model tells apart, and the ways people name them."""

import contextlib
import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

lazy from timm.data.imagenet_info import ImageNetInfo

from ..errors import InputError

IMAGENET = "imagenet-1k"


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub(r"[_\-]", " ", text).replace("\u2019", "'").split())


def _number(text: str) -> float | None:
    is_number = re.fullmatch(r"-?\d{1,15}([.,]\d+)?", text.strip())
    return float(text.replace(",", ".")) if is_number else None


def names_in_order(given: Sequence[str] | Mapping[Any, Any]) -> list[str]:
    """Class names from a list, or from a mapping to or from indices, such as `label2id`."""
    if not isinstance(given, Mapping):
        return [str(name) for name in given]
    indices = [str(index) for index in range(len(given))]
    pairs = [(str(key), str(value)) for key, value in given.items()]
    readings = {
        tuple(names[index] for index in indices)
        for names in (dict(pairs), {value: key for key, value in pairs})
        if names.keys() == set(indices)
    }
    if len(readings) != 1:
        doubt = "can be read both ways" if readings else "must hold each index from 0 once"
        raise InputError(f"The mapping of class names {doubt}. Give the names as a list, in order.")
    return list(readings.pop())


def numbered_lines(lines: Sequence[str]) -> dict[int, str]:
    """Names by number. Lines that all start with theirs, from 0 or from 1, may be in any order."""
    lines = [line.strip() for line in lines if line.strip()]
    matches = (re.fullmatch(r"(\d{1,9})\s*[\s,:;]\s*(.+)", line) for line in lines)
    numbered = {int(found[1]): found[2] for found in matches if found}
    first = min(numbered, default=0)
    if first <= 1 and sorted(numbered) == list(range(first, first + len(lines))):
        return dict(sorted(numbered.items()))
    return dict(enumerate(lines))


@dataclass(frozen=True)
class Classes:
    """`descriptions[i]` lists class i's names, separated by commas. Names may repeat."""

    descriptions: Sequence[str]
    wordnet_ids: Sequence[str] = ()
    task: str = ""

    def __len__(self) -> int:
        return len(self.descriptions)

    def name(self, index: int) -> str:
        return self.descriptions[index].split(",")[0]

    def title(self, index: int) -> str:
        """A class's name and index, which together are unique."""
        return f"{self.name(index)} ({index})"

    @cached_property
    def _by_name(self) -> dict[str, set[int]]:
        first: dict[str, set[int]] = defaultdict(set)
        synonyms: dict[str, set[int]] = defaultdict(set)
        for index, description in enumerate(self.descriptions):
            first[_plain(self.name(index))].add(index)
            for name in (description, *description.split(",")):
                synonyms[_plain(name)].add(index)
        ids = {wordnet_id: {index} for index, wordnet_id in enumerate(self.wordnet_ids)}
        return synonyms | first | ids

    @cached_property
    def _by_spelling(self) -> dict[str, set[int]]:
        """`A` and `a` may be two classes. In ImageNet, case is too slight a hint to go by."""
        found = defaultdict(set)
        for index, description in enumerate(() if self.wordnet_ids else self.descriptions):
            found[unicodedata.normalize("NFC", description)].add(index)
        return found

    @cached_property
    def are_named(self) -> bool:
        return self.descriptions != numbered_classes(len(self)).descriptions

    def at(self, position: int, first: int = 0) -> int:
        """The class at a position that is counted from `first`."""
        if not 0 <= position - first < len(self):
            raise InputError(
                f"the label {position} is not a class of this model, which has {first} to "
                f"{len(self) - 1 + first}."
            )
        return position - first

    def index(self, label: str) -> int:
        """The class that an index, a WordNet id or a name stands for."""
        text = _plain(label)
        if (number := _number(label)) is not None:
            matches = self._by_number.get(number, set())
        elif not (matches := self._by_spelling.get(unicodedata.normalize("NFC", label), set())):
            with_id = re.match(r"(n\d{8}) ", text)
            matches = self._by_name.get(with_id[1] if with_id else text, set())
            if not matches and (with_number := re.fullmatch(r"\d+[. ]+(\D.*)", text)):
                matches = self._by_name.get(with_number[1], set())
        if len(matches) > 1:
            options = " or ".join(f"{i} ({self.descriptions[i]})" for i in sorted(matches))
            raise InputError(f"the label '{label}' is ambiguous: write {options}.")
        if not matches:
            by_index = f"an index from 0 to {len(self) - 1}, a WordNet id, or "
            others = by_index if self.go_by_index else ""
            raise InputError(
                f"the label '{label}' is not a class of this model. "
                f"Use {others}a name such as '{self.name(0)}'."
            )
        return next(iter(matches))

    @property
    def go_by_index(self) -> bool:
        """Whether each index, written as a label, stands for its own class."""
        return all(self._by_number.get(index) == {index} for index in range(len(self)))

    @cached_property
    def _by_number(self) -> dict[float, set[int]]:
        """A number is a position, unless that would mistake a class that is named by one."""
        named: dict[float, set[int]] = defaultdict(set)
        for index, name in enumerate(self.descriptions):
            if (number := _number(name)) is not None:
                named[number].add(index)
        if any(indices != {number} for number, indices in named.items()):
            return named
        return {index: {index} for index in range(len(self))}


def named_classes(names: Sequence[str]) -> Classes:
    """Classes from names or `synset name` lines. ImageNet's are recognised in any spelling."""
    with_ids = [re.fullmatch(r"(n\d{8})(?:[\s,:]+(.*))?", name) for name in names]
    if len(names) == 1000:
        known, same = imagenet_classes(), 0
        for index, name in enumerate(names):
            with contextlib.suppress(InputError):
                same += not name.isdecimal() and known.index(name) == index
        if same >= 900:
            return known
    if found := all(with_ids) and list(filter(None, with_ids)):
        return Classes(
            tuple(each[2] or each[1] for each in found), tuple(each[1] for each in found)
        )
    return Classes(tuple(names))


def numbered_classes(count: int) -> Classes:
    return Classes(tuple(f"class {index}" for index in range(count)))


@functools.cache
def imagenet_classes(subset: str = IMAGENET) -> Classes:
    info = ImageNetInfo(subset)
    return Classes(tuple(info.label_descriptions()), tuple(info.label_names()), subset)
