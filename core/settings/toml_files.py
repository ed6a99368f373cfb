"""The TOML that users write: model files, limits and the headers of lessons."""

import json
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ..data.files import File
from ..errors import InputError

type Examples = Mapping[str, tuple[Any, ...]]
"""For each key, one value of each kind that it may have."""


def read_toml(path: Path) -> dict[str, Any]:
    content = File.on_disk(path).read()
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: this is not TOML in UTF-8 ({error}).") from error


def check_keys(values: object, examples: Examples, required: Collection[str] = ()) -> None:
    if not isinstance(values, dict):
        raise InputError(f"{values!r} should be a table with the keys {', '.join(examples)}.")
    for key, value in values.items():
        if key not in examples:
            raise InputError(f"the key '{key}' is not understood. Keys: {', '.join(examples)}.")
        if not any(_is_like(value, each) for each in examples[key]):
            raise InputError(f"{key} must be a value {_such_as(examples[key])}, not {value!r}.")
    for key in required:
        if key not in values:
            raise InputError(f"{key} is missing. Give it a value {_such_as(examples[key])}.")


def _is_like(value: object, example: object) -> bool:
    if isinstance(value, dict) and isinstance(example, dict):
        return _is_like(list(value.values()), list(example.values()))
    if isinstance(value, list) and isinstance(example, list):
        return not example or all(any(_is_like(v, each) for each in example) for v in value)
    return type(value) is type(example) or (type(value), type(example)) == (int, float)


def _such_as(examples: tuple[Any, ...]) -> str:
    return "such as " + " or ".join(json.dumps(each).replace('": ', '" = ') for each in examples)
