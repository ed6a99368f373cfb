"""A model's class names, as a model file gives them."""

import json
import re
from pathlib import Path
from typing import Any

from ..data.classes import names_in_order
from ..data.files import File
from ..errors import InputError

_NUMBERED = re.compile(r"(\d+)\s*[\s,:;]\s*(.+)")
_TABLES = ("id2label", "label2id", "class_to_idx", "classes", "labels", "names")


def read_class_names(given: str | list[Any] | int, folder: Path) -> list[str]:
    """From their number, a list, or the name of a file."""
    if isinstance(given, int):
        names = [f"class {index}" for index in range(min(given, 10**6))]
    elif isinstance(given, list):
        names = names_in_order(given)
    else:
        content = File.on_disk(folder / Path(given).expanduser()).read()
        try:
            text = content.decode("utf-8-sig")
            names = (
                _from_json(json.loads(text))
                if given.lower().endswith(".json")
                else _from_lines(text)
            )
        except ValueError as error:
            raise InputError(
                f"{given} cannot be read as a list of classes in UTF-8 ({error})."
            ) from error
    if not names:
        raise InputError(f"classes = {given!r} names no class.")
    return names


def _from_json(table: Any) -> list[str]:
    if isinstance(table, dict):
        inner = (table[key] for key in _TABLES if isinstance(table.get(key), dict | list))
        table = next(inner, table)
    if isinstance(table, dict):
        return names_in_order({key: _name(value) for key, value in table.items()})
    if not isinstance(table, list):
        raise ValueError("it holds neither a list nor a table")
    return [*map(_name, table)]


def _name(entry: object) -> str:
    """ImageNet's lists pair each name with its WordNet id."""
    if isinstance(entry, dict):
        raise ValueError("each class must be a name, not a table")
    return " ".join(map(str, entry)) if isinstance(entry, list) else str(entry)


def _from_lines(text: str) -> list[str]:
    """Lines that all start with their own number, from 0 or from 1, may be in any order."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    numbered = {int(found[1]): found[2] for line in lines if (found := _NUMBERED.fullmatch(line))}
    first = min(numbered, default=0)
    if first <= 1 and sorted(numbered) == list(range(first, first + len(lines))):
        return [numbered[number] for number in sorted(numbered)]
    return lines
