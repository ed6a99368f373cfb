"""Weights from a checkpoint, as training scripts save them. Nothing in it is run."""

import argparse
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from ..errors import InputError


def load_checkpoint(network: nn.Module, path: Path) -> None:
    saved, wanted = _read(path), network.state_dict()
    if not isinstance(saved, dict):
        raise InputError(f"{path.name} holds no state dict. Save model.state_dict().")
    # It may lie beside an optimiser's state, and under a prefix such as `module.` or `net.`.
    tables = {"": saved} | {k: value for k, value in saved.items() if isinstance(value, dict)}
    first = next(iter(wanted), "")
    fitting = {
        f"{place}/{prefix}": {
            k.removeprefix(prefix): v for k, v in table.items() if k.startswith(prefix)
        }
        for place, table in tables.items()
        for prefix in (k.removesuffix(first) for k in map(str, table) if k.endswith(first))
        if all(prefix + key in table for key in wanted)
    }
    plain = [name for name in fitting if "ema" not in name.lower()] or list(fitting)
    if len(plain) > 1:
        raise InputError(f"{path.name} holds several such networks ({', '.join(plain)}). Save one.")
    try:
        network.load_state_dict(fitting[plain[0]] if plain else max(tables.values(), key=len))
    except (RuntimeError, AttributeError) as error:
        details = " ".join(line.strip()[:160] for line in str(error).splitlines()[1:3])
        raise InputError(
            f"{path.name} does not fit this architecture and number of classes. {details}"
        ) from error


def _read(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path, backend="pread")
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, "cpu", weights_only=True)
    except OSError as error:
        raise InputError(f"{path.name} cannot be opened ({error.strerror or error}).") from error
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        RuntimeError,
        EOFError,
        KeyError,
    ) as error:
        raise InputError(
            f"{path.name} is damaged, or holds more than weights. Save model.state_dict() alone."
        ) from error
