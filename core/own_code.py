"""Importing the user's own function by name."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import InputError


def import_function(reference: str, folder: Path | None = None) -> Callable[..., Any]:
    """`package.module:function` or `file.py:function`, looked for in `folder` too."""
    module, _, name = reference.rpartition(":")
    if not module:
        raise InputError(f"{reference}: name it as package.module:function or file.py:function.")
    place = folder or Path()
    if module.endswith(".py"):
        place, module = place / Path(module).expanduser().parent, Path(module).stem
    if (path := os.path.abspath(place)) not in sys.path:
        sys.path.append(path)
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise InputError(
            f"{reference}: cannot be imported ({type(error).__name__}: {error})."
        ) from error
    if not callable(function):
        raise InputError(f"{reference}: this is not a function.")
    return function
