"""The user's own classifier: a factory, an exported program, a repository or a model file."""

import copy
import math
from pathlib import Path
from typing import Any

from torch import nn

from ..compute.progress import Progress, silent
from ..data.pixels import PHOTO
from ..errors import InputError, one_line
from ..settings.toml_files import Examples, check_keys, read_toml
from ..settings.user_code import code_revision, import_function, modified_at, referenced_file
from .checkpoints import WEIGHT_SUFFIXES, Checkpoint, read_checkpoint
from .classifier import Classifier
from .preprocessing import IMAGENET_MEAN, library_preprocessing, per_channel
from .repositories import is_repository, load_repository
lazy from .architectures import timm_network, torchvision_network
lazy from .class_lists import read_class_names
lazy from .exported import load_exported
lazy from .wrapping import wrap_classifier

_PASSED_ON: Examples = {
    **dict.fromkeys(("mean", "std"), (0.5, [0.5, 0.5, 0.5])),
    "crop": (0.875,),
    "crop_mode": ("center",),
    "interpolation": ("bicubic",),
    "task": ("mnist",),
    "output": ("logits", 0),
    "check_gradient": (False,),
}
_KEYS: Examples = {
    **dict.fromkeys(("timm", "torchvision"), ("resnet18",)),
    "factory": ("nets.py:build",),
    "repository": ("microsoft/resnet-50",),
    "checkpoint": ("best.pt",),
    "prefix": ("model.",),
    "classes": ("classes.txt", ["cat", 7.5], 10),
    "size": (224, [224, 160]),
    "channels": (3,),
    **_PASSED_ON,
}
_SOURCES = ("timm", "torchvision", "factory", "repository")

type Arguments = dict[str, Any]
"""For `wrap_classifier`."""


def is_user_model(name: str) -> bool:
    """Whether only the person who starts the program may name it."""
    module, _, function = name.rpartition(":")
    is_module = module.endswith(".py") or all(map(str.isidentifier, module.split(".")))
    is_factory = is_module and function.isidentifier()
    return is_factory or name.lower().endswith((".toml", ".pt2")) or is_repository(name)


def named_files(name: str) -> list[Path]:
    """A factory's file, or a model file and whatever it may name."""
    path = referenced_file(name)
    if not (path and path.suffix.lower() == ".toml" and path.is_file()):
        return [path] if path else []
    texts = [value for value in read_toml(path).values() if isinstance(value, str)]
    return [
        path,
        *(path.parent / (referenced_file(text) or Path(text).expanduser()) for text in texts),
    ]


def revision(name: str) -> tuple[int, ...]:
    """Changes with the model's code and files, and with any weights that lie beside them."""
    named = named_files(name)
    folders = {path if path.is_dir() else path.parent for path in named if path.exists()}
    beside = {*folder.glob(f"*{suffix}") for folder in folders for suffix in WEIGHT_SUFFIXES}
    return code_revision(), *map(modified_at, (*named, *sorted(beside)))


def load_user_model(name: str, progress: Progress = silent) -> Classifier:
    if name.lower().endswith(".toml"):
        path = Path(name).expanduser()
        folder, values = path.parent, read_toml(path)
    else:
        key = "repository" if is_repository(name) else "factory"
        folder, values = Path(), {"checkpoint" if name.lower().endswith(".pt2") else key: name}
    try:
        classifier = _described(folder, values, progress)
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from error
    classifier.name = name
    return classifier


def _described(folder: Path, values: dict[str, Any], progress: Progress) -> Classifier:
    check_keys(values, _KEYS)
    if not all(value.isprintable() for value in values.values() if isinstance(value, str)):
        raise InputError("in TOML, a backslash starts an escape. Write paths with / instead.")
    stated = {key: values[key] for key in _PASSED_ON if key in values}
    if "classes" in values:
        stated["class_names"] = read_class_names(values["classes"], folder)
    network, usual, checkpoint = _network(folder, values, progress)
    if checkpoint:
        stated = _with_scaling(stated, usual, checkpoint, is_factory="factory" in values)
    if values.keys() & {"size", "channels"}:
        library = library_preprocessing(network)
        channels, *sides = usual.get("shape") or (library.shape if library else PHOTO)
        size = values.get("size", sides)
        sides = [size] * 2 if isinstance(size, int) else size
        stated["shape"] = (values.get("channels", channels), *sides)
    if (
        values.get("channels") == 1
        and "mean" not in stated
        and values.keys() & {"timm", "torchvision"}
    ):
        raise InputError("a grey model needs its mean and std, as in mean = 0.5 and std = 0.5.")
    return wrap_classifier(network, **usual | stated)


def _network(
    folder: Path, values: dict[str, Any], progress: Progress
) -> tuple[nn.Module, Arguments, Checkpoint | None]:
    """The network with its weights, and what its source says about it."""
    weights = folder / Path(values["checkpoint"]).expanduser() if "checkpoint" in values else None
    is_exported = weights is not None and weights.suffix.lower() == ".pt2"
    if is_exported + sum(key in values for key in _SOURCES) != 1:
        raise InputError(
            "give exactly one of timm, torchvision, factory, repository and a .pt2 checkpoint."
        )
    if weights and is_exported:
        exported = load_exported(weights)
        return exported, {"shape": exported.shape}, None
    prefix = values.get("prefix")
    if values.keys() & {"timm", "torchvision"}:
        if not weights:
            raise InputError('an architecture needs its weights, as in checkpoint = "best.pt".')
        is_usual = _are_close(values.get("mean", IMAGENET_MEAN), IMAGENET_MEAN)
        network, preprocessing, checkpoint = (
            timm_network(values["timm"], values.get("channels", 3), weights, prefix)
            if "timm" in values
            else torchvision_network(values["torchvision"], is_usual, weights, prefix)
        )
        return network, vars(preprocessing), checkpoint
    if "factory" in values:
        network, usual = _from_factory(values["factory"], folder)
    else:
        network, usual = load_repository(values["repository"], folder, progress)
    if not weights:
        return network, usual, None
    network = copy.deepcopy(network)  # A factory may hand out a module that it keeps.
    checkpoint = read_checkpoint(weights, network, prefix)
    checkpoint.load_into(network)
    return network, usual, checkpoint


def _with_scaling(
    stated: Arguments, usual: Arguments, checkpoint: Checkpoint, is_factory: bool
) -> Arguments:
    """A checkpoint's own input layer decides. A mean that is only noted there is a default."""
    own = checkpoint.scaling
    if any(not _are_close(stated[key], own[key]) for key in own.keys() & stated.keys()):
        raise InputError(
            f"{checkpoint.name} has its own {_in_words(own)}. Leave out the model file's."
        )
    if own or stated.keys() & {"mean", "std"}:
        return stated | own
    if is_factory and checkpoint.noted:
        if "mean" in usual:
            return stated
        raise InputError(
            f"{checkpoint.name} notes {_in_words(checkpoint.noted)}. Write those in the model "
            "file, or mean = 0 and std = 1 if the factory's network applies them itself."
        )
    return stated | checkpoint.noted


def _are_close(first: object, second: object) -> bool:
    pairs = zip(per_channel(first, 3), per_channel(second, 3), strict=False)
    return all(math.isclose(*pair, abs_tol=2e-3) for pair in pairs)


def _in_words(scaling: dict[str, tuple[float, ...]]) -> str:
    return " and ".join(f"{key} = {[round(x, 4) for x in each]}" for key, each in scaling.items())


def _from_factory(reference: str, folder: Path) -> tuple[nn.Module, Arguments]:
    """The network, and what the factory has said about it through `wrap_classifier`."""
    factory = import_function(reference, folder)
    try:
        network = factory()
    except Exception as error:
        raise InputError(f"{reference}: failed ({one_line(error)}).") from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{reference}: returns {type(network).__name__}, not an nn.Module.")
    # Not isinstance: the factory may know this package under its other name.
    if described := getattr(network, "wrapped_as", None):
        return network.get_submodule("network"), dict(described)
    return network, {}
