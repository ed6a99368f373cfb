"""The user's own classifier: a factory function, or a model file that describes it."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from .. import hosting
from ..errors import InputError
from ..own_code import import_function
from .classifier import Classifier
from .wrapping import wrap_classifier

_KEYS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("timm", "torchvision", "factory", "checkpoint", "interpolation"), str),
    **dict.fromkeys(("mean", "std"), list),
    "classes": (str, list, int),
    "size": (int, list),
    "channels": int,
    "crop": (int, float),
}
_SOURCES = ("timm", "torchvision", "factory")
_IMAGENET_PIXELS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "crop": 0.875}


def is_own(name: str) -> bool:
    """Timm's own names with a colon, such as hf-hub:, are not identifiers."""
    module, _, function = name.rpartition(":")
    is_module = module.endswith(".py") or all(map(str.isidentifier, module.split(".")))
    return name.lower().endswith(".toml") or (is_module and function.isidentifier())


def revision(name: str) -> tuple[int, ...]:
    """Changes when a model file, or anything beside it that it names, is saved again."""
    path = Path(name).expanduser()
    if not (name.lower().endswith(".toml") and path.is_file()):
        return ()
    named = (
        path.parent / str(value)
        for value in hosting.read_toml(path).values()
        if isinstance(value, str)
    )
    return tuple(each.stat().st_mtime_ns for each in (path, *named) if each.is_file())


def check_may_load(name: str) -> None:
    """A model file can name code, so neither it nor a factory may come from a browser."""
    if hosting.server.is_serving and name not in hosting.named_at_start("DEFENSELAB_MODELS"):
        raise InputError(
            f"To use your own model here, name it at start-up: defenselab --model {name}"
        )


def load_own(name: str) -> Classifier:
    if not name.lower().endswith(".toml"):
        return _named(_from_factory(name, None), name, {})
    path = Path(name).expanduser()
    values = hosting.read_toml(path)
    try:
        return _from_file(name, path.parent, values)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _from_file(name: str, folder: Path, values: dict[str, Any]) -> Classifier:
    for key, value in values.items():
        if not isinstance(value, _KEYS.get(key, ())):
            raise InputError(f"{key} = {value!r} is not understood. Keys: {', '.join(_KEYS)}.")
    if sum(key in values for key in _SOURCES) != 1:
        raise InputError("give exactly one of timm, torchvision and factory.")
    names = _class_names(values.get("classes"), folder)
    options: dict[str, Any] = {}
    if "factory" in values:
        network = _from_factory(values["factory"], folder)
    elif "checkpoint" in values:
        network, options = _architecture(values, len(names) if names else 1000)
    else:
        raise InputError('an architecture needs its weights, as in checkpoint = "best.pt".')
    if "checkpoint" in values:
        _load_weights(network, folder / Path(values["checkpoint"]).expanduser())
    size = values.get("size", options.pop("size", 224))
    options.pop("size", None)
    options |= {k: values[k] for k in ("mean", "std", "crop", "interpolation") if k in values}
    sides = [size] * 2 if isinstance(size, int) else size
    options |= {"shape": (values.get("channels", 3), *sides), "class_names": names}
    return _named(network, name, options)


def _from_factory(reference: str, folder: Path | None) -> nn.Module:
    factory = import_function(reference, folder)
    try:
        network = factory()
    except Exception as error:
        raise InputError(f"{reference}: failed ({type(error).__name__}: {error}).") from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{reference}: returns {type(network).__name__}, not an nn.Module.")
    return network


def _named(network: nn.Module, name: str, options: dict[str, Any]) -> Classifier:
    # A factory's wrap_classifier may belong to this package under its other name.
    described = getattr(network, "wrapped_as", None)
    classifier = wrap_classifier(
        network.get_submodule("network") if described else network, **(described or options)
    )
    classifier.name = name
    return classifier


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
    import timm
    from torchvision import models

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
    return network, usual | {"crop": config["crop_pct"], "size": config["input_size"][1:]}


def _load_weights(network: nn.Module, path: Path) -> None:
    try:
        if path.suffix.lower() == ".safetensors":
            state = safetensors.torch.load_file(path, backend="pread")
        else:
            state = torch.load(path, "cpu", weights_only=True)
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
            f"{path.name} is damaged, or holds more than weights. Save model.state_dict()."
        ) from error
    for wrapper in ("state_dict", "model_state_dict", "model", "net"):
        if isinstance(state, dict) and isinstance(inner := state.get(wrapper), dict):
            state = inner
    if not isinstance(state, dict) or not all(isinstance(v, Tensor) for v in state.values()):
        raise InputError(f"{path.name} holds no state dict. Save model.state_dict().")
    for prefix in ("module.", "_orig_mod.", "model."):  # DataParallel, torch.compile, Lightning.
        if set(state) != set(network.state_dict()):
            nn.modules.utils.consume_prefix_in_state_dict_if_present(state, prefix)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:250]
        raise InputError(
            f"{path.name} does not fit this architecture and number of classes. {detail}"
        ) from error
