"""timm's pretrained classifiers, by name."""

import difflib
import io
from typing import Any

import huggingface_hub
import timm
from timm.data.imagenet_info import infer_imagenet_subset
from torch import nn
from tqdm import tqdm

from ..cli.command_line import program_name
from ..compute.progress import Progress
from ..data.classes import imagenet_classes, numbered_classes
from ..data.framing import Framing
from ..data.tasks import TASKS, Task
from ..errors import InputError

_WEIGHTS = "model.safetensors"


def pretrained_network(name: str, progress: Progress) -> nn.Module:
    weights = _weights(name, _config(name)["hf_hub_id"], progress)
    progress(1, f"Loading {name}")
    try:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": weights})
    except Exception as error:
        raise InputError(
            f"The weights of {name} cannot be read ({error}). Delete {weights} to fetch them again."
        ) from error
    return network.eval()


def timm_task(name: str) -> Task:
    config = _config(name)
    subset = infer_imagenet_subset(config)
    return Task(
        Framing(tuple(config["input_size"]), config["crop_pct"], config["interpolation"]),
        imagenet_classes(subset) if subset else numbered_classes(config["num_classes"]),
        config["mean"],
        config["std"],
    )


def _config(name: str) -> dict[str, Any]:
    try:
        found = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        found = None
    if name.removesuffix("-pgd") in TASKS:
        raise InputError(
            f"{name} has not been trained yet. Use the Workshop, or: {program_name()} train {name}"
        )
    if name.lower().endswith((".pt", ".pth", ".ckpt", ".safetensors", ".py")):
        raise InputError(
            f"{name}: describe a checkpoint in a .toml model file, or name a factory as "
            "file.py:function. See docs/extending.md."
        )
    if found is None or not found.hf_hub_id:
        close = difflib.get_close_matches(name, timm.list_pretrained(), cutoff=0.5)
        hint = f"Did you mean {' or '.join(close)}?" if close else "Try resnet50.a1_in1k."
        raise InputError(f"timm has no pretrained model named '{name}'. {hint}")
    config: dict[str, Any] = found.to_dict()
    if not config["num_classes"]:
        raise InputError(f"{name} gives features, not classes. Choose a model with a classifier.")
    if config["hf_hub_id"] == "timm/":
        config["hf_hub_id"] += name
    return config


def _weights(name: str, repository: str, progress: Progress) -> str:
    """The path of the weights. The network is touched only if they are not on disk yet."""
    stored = huggingface_hub.try_to_load_from_cache(repository, _WEIGHTS)
    if isinstance(stored, str):
        return stored

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, **options: Any) -> None:
            total, initial = options.get("total"), options.get("initial", 0)
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, *args: Any, **options: Any) -> None:
            progress(self.n / (self.total or float("inf")), f"Downloading {name} (first use only)")

    progress(0, f"Downloading {name} (first use only)")
    try:
        return huggingface_hub.hf_hub_download(repository, _WEIGHTS, tqdm_class=Reporter)
    except Exception as error:
        raise InputError(
            f"The weights of {name} could not be downloaded from huggingface.co/{repository} "
            f"({type(error).__name__}). A model needs the network and disk space on its first use."
        ) from error
