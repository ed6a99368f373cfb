"""Weights from a checkpoint, as training scripts save them. Nothing in it is run."""

import argparse
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..data.files import File, regular_file
from ..errors import InputError
from ..storage.torch_files import read_torch_file
from .preprocessing import per_channel

type Scaling = dict[str, tuple[float, ...]]
"""A mean and a std under those keys, for pixels in [0, 1]; or nothing."""

WEIGHT_SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".tar")
_STATISTIC = re.compile(
    r"(?:^|[./])_?(?:(?:new|pixel|img|image|input|data|norm|rgb)_)?(?:(means?|mu)|stds?|sigma)"
    r"(?:_(?:cuda|tensor))?_?$",
    re.I,
)
_AVERAGED = re.compile(r"(?<![a-z])ema", re.I)
_NOT_IN_THE_WAY = re.compile(r"loss|criterion|metric|acc|teacher|optim|num_batches", re.I)
_AUXILIARY_HEAD = re.compile(r"(AuxLogits|aux\d)\.")
_COUNTER = "num_batches_tracked"  # Older BatchNorms have none.


@dataclass(frozen=True)
class Checkpoint:
    """One network's `weights`, with the scaling of its own input layer, and any that is `noted`."""

    name: str
    weights: dict[str, Tensor]
    scaling: Scaling
    noted: Scaling

    def class_count(self, network: nn.Module, built_with: int) -> int:
        """How many outputs these weights have, given a network that may have another number."""
        for key, own in reversed(network.state_dict().items()):
            if key in self.weights and own.shape[:1] == (built_with,) and self.weights[key].ndim:
                return len(self.weights[key])
        return built_with

    def load_into(self, network: nn.Module) -> None:
        own = network.state_dict()
        weights = {key: each for key, each in own.items() if key.endswith(_COUNTER)}
        weights |= {
            k: v for k, v in self.weights.items() if k in own or not _AUXILIARY_HEAD.match(k)
        }
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            details = " ".join(line.strip()[:160] for line in str(error).splitlines()[1:3])
            raise InputError(f"{self.name} does not fit this architecture. {details}") from error


def read_checkpoint(path: Path, network: nn.Module, prefix: str | None = None) -> Checkpoint:
    """The weights that are named like `network`'s, under `prefix` if that is given."""
    saved, wanted = _read(path), [key for key in network.state_dict() if not key.endswith(_COUNTER)]
    if not isinstance(saved, Mapping):
        raise InputError(f"{path.name} holds no state dict. Save model.state_dict().")
    entries = dict(_flattened(saved))
    tensors = {_todays_key(k): each for k, each in entries.items() if isinstance(each, Tensor)}
    # It may lie beside an optimiser's state, and under a prefix such as `module.` or `net.`.
    starts = [key.removesuffix(wanted[0]) for key in tensors if wanted and key.endswith(wanted[0])]
    copies = [start for start in starts if all(start + key in tensors for key in wanted)]
    start = (
        _chosen(path.name, copies, prefix, tensors, wanted) if copies else next(iter(starts), "")
    )
    table = start[: start.rfind("/") + 1]
    others = {
        key: each
        for key, each in tensors.items()
        if key.startswith(table)
        and "/" not in key.removeprefix(table)
        and not any(key.removeprefix(copy) in wanted for copy in copies)
    }
    layer = {
        key: each
        for key, each in others.items()
        if _STATISTIC.search(key) and each.numel() in (1, 3)
    }
    weights = {
        key.removeprefix(start): each
        for key, each in tensors.items()
        if key.startswith(start) and key not in layer and "/" not in key.removeprefix(start)
    }
    dropped = [
        key
        for key, each in others.items()
        if not (key in layer or key.startswith((start, *copies)) or each.numel() == 1)
        and not (_NOT_IN_THE_WAY.search(key) or _AVERAGED.search(key))
    ]
    if copies and dropped and prefix is None:
        raise InputError(
            f"{path.name} also holds {dropped[0]}, which this architecture would leave out. Build "
            f'the whole model in a factory, or write prefix = "{start}" if that part is enough.'
        )
    notes = {
        key: each
        for key, each in entries.items()
        if not key.startswith(table or ".") or not isinstance(each, Tensor)
    }
    noted = {
        k: each
        for k, each in notes.items()
        if _STATISTIC.search(k) and "." not in k and len(per_channel(each, 1)) in (1, 3)
    }
    return Checkpoint(
        path.name,
        weights,
        _scaling(path.name, layer),
        _scaling(path.name, noted, is_required=False),
    )


def _read(path: Path) -> Any:
    if path.suffix.lower() != ".safetensors":
        return read_torch_file(File.on_disk(path))
    try:
        return safetensors.torch.load_file(regular_file(path), backend="pread")
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(f"{path.name} is damaged, or is not a safetensors file.") from error


def _flattened(table: Mapping[Any, Any], place: str = "") -> Iterator[tuple[str, Any]]:
    """Every entry, with a slash after the name of each table that it lies in."""
    for key, value in table.items():
        value = vars(value) if isinstance(value, argparse.Namespace) else value
        if isinstance(value, Mapping) and place.count("/") < 3:
            yield from _flattened(value, f"{place}{key}/")
        else:
            yield place + str(key).replace("/", "."), value


def _todays_key(key: str) -> str:
    """Torchvision's published DenseNets have `norm.1` for `norm1`."""
    return re.sub(r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2.", key)


def _chosen(
    name: str, copies: list[str], prefix: str | None, tensors: Mapping[str, Tensor], keys: list[str]
) -> str:
    if prefix is None:
        found = [start for start in copies if not _AVERAGED.search(start)] or copies
    else:
        found = [start for start in copies if start.rstrip("./") == prefix.rstrip("./")]
        found = found or [start for start in copies if start.startswith(f"{prefix}/")]
    are_alike = (
        torch.equal(tensors[found[0] + k], tensors[each + k]) for each in found[1:] for k in keys
    )
    if not found or not all(are_alike):
        choices = " or ".join(f'"{start}"' for start in copies)
        raise InputError(f"{name} holds such networks under {choices}. Name one of them as prefix.")
    return found[0]


def _scaling(name: str, entries: Mapping[str, Any], is_required: bool = True) -> Scaling:
    found: dict[str, set[tuple[float, ...]]] = {"mean": set(), "std": set()}
    for key, value in entries.items():
        if match := _STATISTIC.search(key):
            found["mean" if match[1] else "std"].add(per_channel(value, 1))
    if len(found["mean"]) != 1 or len(found["std"]) != 1:
        if entries and is_required:
            raise InputError(
                f"{name} holds {', '.join(entries)}, which are not one mean and one std. Build "
                "the whole model in a factory."
            )
        return {}
    white = 255 if max(max(each) for (each,) in found.values()) > 1 else 1
    return {key: tuple(value / white for value in each) for key, (each,) in found.items()}
