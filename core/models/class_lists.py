"""A model's class names, as a model file gives them."""

import json
from pathlib import Path
from typing import Any

from ..data.classes import names_in_order, numbered_classes, numbered_lines
from ..data.files import File
from ..errors import InputError

_TABLES = ("id2label", "label2id", "class_to_idx", "classes", "labels", "names")


def read_class_names(given: str | list[Any] | int, folder: Path) -> list[str]:
    """From their number, a list, or the name of a file."""
    if isinstance(given, int):
        names = [*numbered_classes(min(given, 10**6)).descriptions]
    elif isinstance(given, list):
        names = names_in_order(given)
    else:
        content = File.on_disk(folder / Path(given).expanduser()).read()
        try:
            text = content.decode("utf-8-sig")
            names = (
                _from_json(json.loads(text))
                if given.lower().endswith(".json")
                else [*numbered_lines(text.splitlines()).values()]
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
