"""The user's own code: importing it by name, and telling its versions apart."""

import contextlib
import importlib
import inspect
import itertools
import os
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import torch
lazy from torch import Tensor

from ..errors import InputError, one_line

_loose_modules: dict[str, tuple[Path, int]] = {}  # Each one's file, and when that had been saved.
_revision = 0


def named_at_start(variable: str) -> list[str]:
    """Models or plug-ins that whoever started the program has listed, separated by semicolons."""
    return [name.strip() for name in os.environ.get(variable, "").split(";") if name.strip()]


def add_to_start_up_list(variable: str, names: Sequence[str] | None) -> None:
    if names:
        os.environ[variable] = ";".join([*named_at_start(variable), *names])


def referenced_file(reference: str) -> Path | None:
    """The file in `model.toml`, `model.pt2`, `file.py:function` or a model's folder, if any."""
    if reference.lower().endswith((".toml", ".pt2")):
        return Path(reference).expanduser()
    module = reference.rpartition(":")[0]
    if module.lower().endswith(".py"):
        return Path(module).expanduser()
    return model_folder_config(reference)


def model_folder_config(reference: str) -> Path | None:
    """The settings in a folder that timm or Transformers has saved a model to."""
    config, *weights = (
        os.path.join(os.path.expanduser(reference), file)
        for file in ("config.json", "model.safetensors", "pytorch_model.bin")
    )
    is_model = reference and os.path.isfile(config) and any(map(os.path.isfile, weights))
    return Path(config) if is_model else None


def absolute_reference(reference: str) -> str:
    """The same model or function, named so that it is found from any folder."""
    module, _, function = reference.rpartition(":")
    if module.isidentifier() and Path(f"{module}.py").is_file():
        reference = f"{module}.py:{function}"
    return (
        os.path.abspath(os.path.expanduser(reference)) if referenced_file(reference) else reference
    )


def modified_at(path: Path | None) -> int:
    return path.stat().st_mtime_ns if path and path.is_file() else 0


def source_files(objects: Iterable[Any]) -> list[bytes]:
    """The content of the files that define these functions or classes."""
    paths = set()
    for each in objects:
        with contextlib.suppress(TypeError, OSError):  # Built in, or typed into a shell.
            paths.add(Path(inspect.getfile(each)))
    return sorted(path.read_bytes() for path in paths if path.is_file())


def is_user_code(value: object) -> bool:
    """Whether it comes from a loose file, and not from an installed package or DefenseLab."""
    module = inspect.getmodule(value)
    path = getattr(module, "__file__", None) or ""
    is_ours = module and module.__name__.startswith(("core.", "pages.", "defenselab.", "torch."))
    return bool(path) and "-packages" not in path and not is_ours


def import_function(reference: str, folder: Path | None = None) -> Callable[..., Any]:
    """`package.module:function` or `file.py:function`, looked for in `folder` too."""
    module, _, name = reference.rpartition(":")
    if not module:
        raise InputError(f"{reference}: name it as package.module:function or file.py:function.")
    file = (folder or Path()) / Path(module).expanduser() if module.endswith(".py") else None
    if (place := os.path.abspath(file.parent if file else folder or "")) not in sys.path:
        sys.path.append(place)
    code_revision()
    known = set(sys.modules)
    try:
        loaded = _run_file(file) if file else importlib.import_module(module)
        function: Callable[..., Any] = getattr(loaded, name)
    except Exception as error:
        raise InputError(f"{reference}: cannot be imported ({one_line(error)}).") from error
    finally:
        _watch(sys.modules.keys() - known, place)
    if not callable(function):
        raise InputError(f"{reference}: this is not a function.")
    return function


def _watch(modules: Iterable[str], folder: str) -> None:
    for name in modules:
        module = sys.modules[name]
        if is_user_code(module) and (path := Path(module.__file__ or "")).resolve().is_relative_to(
            Path(folder).resolve()
        ):
            _loose_modules[name] = path, modified_at(path)


def code_revision() -> int:
    """Rises once a loose file that was imported has been edited. All are then imported afresh."""
    global _revision
    watched = _loose_modules.copy()
    if any(modified_at(path) != then for path, then in watched.values()):
        for name in watched:
            sys.modules.pop(name, None)
            _loose_modules.pop(name, None)
        _revision += 1
    return _revision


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
