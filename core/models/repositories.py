"""A timm or Transformers classifier from the Hugging Face hub, or from a folder laid out alike."""

import importlib.util
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor, nn
lazy import timm
lazy import transformers

from ..compute.progress import Progress
from ..data.classes import names_in_order
from ..data.files import File
from ..errors import InputError, one_line
from ..settings.user_code import model_folder_config
from ..storage.digest import generator
from .checkpoints import WEIGHT_SUFFIXES, read_checkpoint
from .checks import check_is_classifier
from .preprocessing import Preprocessing, timm_preprocessing
lazy from .hub import damaged_weights, hub_file

_ON_THE_HUB = re.compile(r"(?:hf[-_]hub:)?(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?")

type Fetch = Callable[[str], str | None]
"""The path of a repository's file, if it has one of that name."""


def is_repository(name: str) -> bool:
    """A mistyped path to one of the user's files is not sent to the hub as a name."""
    is_file = name.lower().endswith((*WEIGHT_SUFFIXES, ".py", ".toml", ".pt2"))
    return bool(_ON_THE_HUB.fullmatch(name) and not is_file) or bool(model_folder_config(name))


def load_repository(
    name: str, folder: Path, progress: Progress
) -> tuple[nn.Module, dict[str, Any]]:
    """The network, and the arguments for `wrap_classifier`. No code of the repository is run."""
    local, on_the_hub = folder / Path(name).expanduser(), _ON_THE_HUB.fullmatch(name)

    def fetch(file: str) -> str | None:
        if on_the_hub and not local.is_dir():
            return hub_file(on_the_hub[1], file, progress, on_the_hub[2])
        return str(local / file) if (local / file).is_file() else None

    config = _json(fetch, "config.json")
    weights = fetch("model.safetensors") or fetch("pytorch_model.bin")
    if not (weights and {"architecture", "model_type"} & config.keys()):
        raise InputError(
            "is not a timm or Transformers model with config.json and one file of weights."
        )
    progress(1, f"Loading {name}")
    try:
        if "architecture" in config:
            return _from_timm(name, config, Path(weights))
        _json(fetch, "preprocessor_config.json")  # Transformers reads it from beside the weights.
        return _from_transformers(config, Path(weights))
    except InputError as error:
        if "damaged" in str(error) and not local.is_dir():
            raise damaged_weights(name, weights, error) from error
        raise
    except Exception as error:
        raise InputError(f"cannot be built ({one_line(error)}).") from error


def _json(fetch: Fetch, file: str) -> dict[str, Any]:
    if (path := fetch(file)) is None:
        raise InputError(f"has no {file}.")
    content = File.on_disk(path).read()
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError) as error:
        raise InputError(f"its {file} is not a JSON object ({error}).") from error


def _from_timm(
    name: str, config: dict[str, Any], weights: Path
) -> tuple[nn.Module, dict[str, Any]]:
    usual = config.get("pretrained_cfg", config)
    count = config.get("num_classes", usual.get("num_classes"))
    names = config.get("label_names") or config.get("labels")
    if not timm.is_model(config["architecture"]):
        raise InputError(f"timm has no architecture named '{config['architecture']}'.")
    if not names:
        check_is_classifier(usual, count, name)
    # Other arguments could name a file to unpickle.
    arguments = {
        k: v for k, v in config.get("model_args", {}).items() if not re.search("pretrained|path", k)
    }
    arguments = {"in_chans": usual.get("input_size", [3])[0], **arguments, "num_classes": count}
    network = timm.create_model(config["architecture"], **arguments)
    read_checkpoint(weights, network).load_into(network)
    return network, vars(timm_preprocessing(usual)) | {"class_names": names}


def _from_transformers(config: dict[str, Any], weights: Path) -> tuple[nn.Module, dict[str, Any]]:
    if not importlib.util.find_spec("transformers"):
        raise InputError("is a Transformers model. Install that with: pip install transformers")
    kind = next(iter(config.get("architectures") or ()), config["model_type"])
    if "ForImageClassification" not in kind:
        raise InputError(f"is a {kind}, and not an image classifier.")
    options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        network, report = transformers.AutoModelForImageClassification.from_pretrained(
            weights.parent, output_loading_info=True, weights_only=True, **options
        )
    except SafetensorError as error:
        raise InputError(f"{weights.name} is damaged.") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"has no weights for {missing[0]}, which would be left random.")
    names = names_in_order(network.config.id2label)
    is_named = len(names) > 1 and names != [f"LABEL_{index}" for index in range(len(names))]
    steps = transformers.AutoImageProcessor.from_pretrained(weights.parent, **options)
    if getattr(steps, "do_flip_channel_order", False):
        network = nn.Sequential(_BlueFirst(), network)
    return network, vars(_preprocessing(steps)) | {"class_names": names if is_named else None}


class _BlueFirst(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.flip(1)


def _preprocessing(processor: Any) -> Preprocessing:
    """Processors differ in what their settings mean, so this is read off what one does."""

    def processed(grey: Tensor) -> Tensor:
        picture = Image.fromarray((255 * grey).round().byte().numpy()).convert("RGB")
        pixels: Tensor = processor(picture, return_tensors="pt")["pixel_values"][0]
        return pixels.double()

    black, white = (processed(torch.full((512, 512), level)) for level in (0.0, 1.0))
    std = 1 / (white - black).mean((1, 2))
    mean = -black.mean((1, 2)) * std

    def kept_share(ramp: Tensor, dimension: int) -> float:
        dither = torch.rand(ramp.shape, generator=generator("dither"))  # Against 8-bit rounding.
        first, *_, last = (processed(0.9 * ramp + 0.1 * dither)[0] * std[0]).chunk(4, dimension)
        return float(last.mean() - first.mean()) / (0.9 * 0.75)

    down = kept_share((torch.arange(1024) / 1024)[:, None].expand(-1, 1536), 0)
    across = kept_share(torch.linspace(0, 1, 1536).expand(1024, -1), 1)
    channels, height, width = black.shape
    return Preprocessing(
        (channels, height, width),
        mean.round(decimals=6).tolist(),
        std.round(decimals=6).tolist(),
        crop=height / round(height / down),
        interpolation=Image.Resampling(processor.resample).name.lower(),
        crop_mode="squash" if across > 0.9 * down else "center",
    )
