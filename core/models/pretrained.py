"""timm's pretrained classifiers, by name."""

import difflib
from typing import Any

import timm
from timm.data.imagenet_info import infer_imagenet_subset
from torch import nn

from ..cli.command_line import program_name
from ..compute.progress import Progress
from ..data.classes import imagenet_classes, numbered_classes
from ..data.tasks import TASKS, Task
from ..errors import InputError
from .checkpoints import WEIGHT_SUFFIXES
from .checks import check_is_classifier
from .hub import damaged_weights, hub_file
from .preprocessing import timm_preprocessing


def pretrained_network(name: str, progress: Progress) -> nn.Module:
    weights = hub_file(_config(name)["hf_hub_id"], "model.safetensors", progress)
    if weights is None:
        raise InputError(f"The weights of {name} are not published as safetensors.")
    progress(1, f"Loading {name}")
    try:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": weights})
    except Exception as error:
        raise damaged_weights(name, weights, error) from error
    return network.eval()


def timm_task(name: str) -> Task:
    config = _config(name)
    subset = infer_imagenet_subset(config)
    return Task(
        timm_preprocessing(config).framing,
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
    if name.lower().endswith((*WEIGHT_SUFFIXES, ".py")):
        raise InputError(
            f"{name}: describe a checkpoint in a .toml model file, or name a factory as "
            "file.py:function. See docs/extending.md."
        )
    if found is None or not found.hf_hub_id:
        close = difflib.get_close_matches(name, timm.list_pretrained(), cutoff=0.5)
        hint = f"Did you mean {' or '.join(close)}?" if close else "Try resnet50.a1_in1k."
        raise InputError(f"timm has no pretrained model named '{name}'. {hint}")
    config: dict[str, Any] = found.to_dict()
    check_is_classifier(config, config["num_classes"], name)
    if config["hf_hub_id"] == "timm/":
        config["hf_hub_id"] += name
    return config
