"""timm's pretrained classifiers, by name."""

import difflib
import io
import itertools
from typing import Any

import huggingface_hub
import timm
import torch
from timm.data.imagenet_info import infer_imagenet_subset
from timm.models.resnet import ResNet
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from tqdm import tqdm

from ..data.framing import Framing
from ..errors import InputError
from ..progress import Progress
from .classes import imagenet_classes, numbered_classes
from .classifier import Classifier

_WEIGHTS = "model.safetensors"


def load_pretrained(name: str, progress: Progress) -> Classifier:
    config = _config(name)
    weights = _weights(name, config["hf_hub_id"], progress)
    progress(1, f"Loading {name}")
    try:
        network = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": weights})
    except Exception as error:
        raise InputError(
            f"The weights of {name} cannot be read ({error}). Delete {weights} to fetch them again."
        ) from error
    count = config["num_classes"]
    subset = infer_imagenet_subset(config)
    return Classifier(
        speed_up(network.eval()),
        name=name,
        framing=Framing(tuple(config["input_size"]), config["crop_pct"], config["interpolation"]),
        classes=imagenet_classes(subset) if subset else numbered_classes(count),
        mean=config["mean"],
        std=config["std"],
    )


def _config(name: str) -> dict[str, Any]:
    try:
        found = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        found = None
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


class _ChannelsLast(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=torch.channels_last)


class _RowByRow(nn.Module):
    """A CPU's convolutions round alike in any batch, but its matrix products do not.

    An attack magnifies the last digit, so this keeps an image's attack the same alone as in a set.
    """

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        rows = features.split(1) if features.is_cpu else [features]
        return torch.cat([self.layer(row.clone()) for row in rows])


def speed_up(network: nn.Module) -> nn.Module:
    """The same function in the faster memory layout, with a ResNet's BatchNorms folded away."""
    if isinstance(network, ResNet):
        network.fc = _RowByRow(network.fc)
        # In this family, a BatchNorm registered right after a convolution also runs right after it.
        for parent in list(network.modules()):
            for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                    setattr(parent, second, nn.Identity())
    network.to(memory_format=torch.channels_last)
    return nn.Sequential(_ChannelsLast(), network)
