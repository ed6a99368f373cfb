"""The user's own classifier: a factory function, or a model file that describes it."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn
lazy import timm
lazy from torchvision import models

from ..data.pixels import PHOTO
from ..errors import InputError, one_line
from ..settings.toml_files import Examples, check_keys, read_toml
from ..settings.user_code import code_revision, import_function, modified_at, referenced_file
from .checkpoints import load_checkpoint
from .classifier import Classifier
from .wrapping import wrap_classifier

_KEYS: Examples = {
    **dict.fromkeys(("timm", "torchvision"), ("resnet18",)),
    "factory": ("nets.py:build",),
    "checkpoint": ("best.pt",),
    "classes": ("classes.txt", ["cat", 7.5], 10),
    "size": (224, [224, 160]),
    "channels": (3,),
    **dict.fromkeys(("mean", "std"), (0.5, [0.5, 0.5, 0.5])),
    "crop": (0.875,),
    "interpolation": ("bicubic",),
}
_WEIGHTS = ("*.pt", "*.pth", "*.ckpt", "*.safetensors")
_SOURCES = ("timm", "torchvision", "factory")
_IMAGENET_PIXELS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "crop": 0.875}


def is_user_model(name: str) -> bool:
    """Timm's own names with a colon, such as hf-hub:, are not identifiers."""
    module, _, function = name.rpartition(":")
    is_module = module.endswith(".py") or all(map(str.isidentifier, module.split(".")))
    return name.lower().endswith(".toml") or (is_module and function.isidentifier())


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
    beside = {
        *path.parent.glob(pattern) for path in named if path.is_file() for pattern in _WEIGHTS
    }
    return code_revision(), *map(modified_at, (*named, *sorted(beside)))


def load_user_model(name: str) -> Classifier:
    if name.lower().endswith(".toml"):
        path = Path(name).expanduser()
        folder, values = path.parent, read_toml(path)
    else:
        folder, values = Path(), {"factory": name}
    try:
        classifier = _described(folder, values)
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from error
    classifier.name = name
    return classifier


def _described(folder: Path, values: dict[str, Any]) -> Classifier:
    check_keys(values, _KEYS)
    if not all(value.isprintable() for value in values.values() if isinstance(value, str)):
        raise InputError("in TOML, a backslash starts an escape. Write paths with / instead.")
    if sum(key in values for key in _SOURCES) != 1:
        raise InputError("give exactly one of timm, torchvision and factory.")
    names = _class_names(values.get("classes"), folder)
    if names == []:
        raise InputError(f"classes = {values['classes']!r} names no class.")
    if "factory" in values:
        network, options = _from_factory(values["factory"], folder)
    elif "checkpoint" in values:
        network, options = _architecture(values, len(names) if names else 1000)
    else:
        raise InputError('an architecture needs its weights, as in checkpoint = "best.pt".')
    if "checkpoint" in values:
        network = copy.deepcopy(network)  # A factory may hand out a module that it keeps.
        load_checkpoint(network, folder / Path(values["checkpoint"]).expanduser())
    channels, *sides = options.get("shape", PHOTO)
    size = values.get("size", sides)
    options["shape"] = (
        values.get("channels", channels),
        *([size] * 2 if isinstance(size, int) else size),
    )
    options |= {k: values[k] for k in ("mean", "std", "crop", "interpolation") if k in values}
    if values.get("channels") == 1 and "factory" not in values and "mean" not in values:
        raise InputError("a grey model needs its mean and std, as in mean = 0.5 and std = 0.5.")
    if names:
        options["class_names"] = names
    return wrap_classifier(network, **options)


def _from_factory(reference: str, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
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


def _class_names(given: str | list[Any] | int | None, folder: Path) -> list[str] | None:
    if isinstance(given, int):
        return [f"class {index}" for index in range(min(given, 10**6))]
    if not isinstance(given, str):
        return given and [str(name) for name in given]
    try:
        lines = (folder / given).read_text("utf-8-sig").strip().splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{given} cannot be read as UTF-8 text ({error}).") from error
    return [line.strip() for line in lines if line.strip()]


def _architecture(values: Mapping[str, Any], classes: int) -> tuple[nn.Module, dict[str, Any]]:
    """The untrained network, and how its library frames and normalises its input."""

    if name := values.get("torchvision"):
        if name not in models.list_models(models):
            raise InputError(f"torchvision has no classifier named '{name}'.")
        return models.get_model(name, num_classes=classes), dict(_IMAGENET_PIXELS)
    if not timm.is_model(values["timm"]):
        raise InputError(f"timm has no architecture named '{values['timm']}'.")
    try:
        network = timm.create_model(
            values["timm"], num_classes=classes, in_chans=values.get("channels", 3)
        )
    except RuntimeError as error:
        raise InputError(f"timm cannot build '{values['timm']}' ({error}).") from error
    config = timm.data.config.resolve_model_data_config(network)
    usual = {key: config[key] for key in ("mean", "std", "interpolation")}
    return network, usual | {"crop": config["crop_pct"], "shape": config["input_size"]}
