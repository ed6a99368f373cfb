"""The user's own code: importing it by name, and telling whether it is random."""

import importlib
import itertools
import os
import pickle
import random
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, one_line


def import_function(reference: str, folder: Path | None = None) -> Callable[..., Any]:
    """`package.module:function` or `file.py:function`, looked for in `folder` too."""
    module, _, name = reference.rpartition(":")
    if not module:
        raise InputError(f"{reference}: name it as package.module:function or file.py:function.")
    file = (folder or Path()) / Path(module).expanduser() if module.endswith(".py") else None
    if (place := os.path.abspath(file.parent if file else folder or "")) not in sys.path:
        sys.path.append(place)
    try:
        loaded = _run_file(file) if file else importlib.import_module(module)
        function: Callable[..., Any] = getattr(loaded, name)
    except Exception as error:
        raise InputError(f"{reference}: cannot be imported ({one_line(error)}).") from error
    if not callable(function):
        raise InputError(f"{reference}: this is not a function.")
    return function


def _run_file(path: Path) -> types.ModuleType:
    """Afresh and under a name of its own: it may be edited, and others may share its name."""
    module = types.ModuleType(f"{path.stem}_{abs(hash(path.resolve()))}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    return module


def is_random(run: Callable[[], Tensor]) -> bool:
    """Whether calls differ, or each draws from a global generator, as a coin toss might unseen."""

    def states() -> tuple[object, ...]:
        return (
            random.getstate(),
            pickle.dumps(np.random.get_state()),
            torch.get_rng_state().tolist(),
        )

    results, seen = [], [states()]
    for _ in range(3):
        results.append(run().detach())
        seen.append(states())
    # Another thread may draw during one call, but hardly during every one.
    always_draws = all(before != after for before, after in itertools.pairwise(seen))
    spread = max(float((each - results[0]).abs().mean()) for each in results)
    return always_draws or spread > 1e-4 * max(1, float(results[0].abs().mean()))
