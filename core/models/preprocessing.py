"""How a network's input is framed and normalised, as its library or its user says."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn
lazy from torchvision import models

from ..data.framing import Bordered, Framing, Squashed
from ..data.pixels import PHOTO, Shape
from ..errors import InputError

type PerChannel = Sequence[float] | float

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_INTERPOLATIONS = ("bicubic", "bilinear", "nearest", "lanczos", "box", "hamming")


@dataclass(frozen=True)
class Preprocessing:
    """Without `mean` and `std`, the network gets pixels in [0, 1]."""

    shape: Shape = PHOTO
    mean: PerChannel | None = None
    std: PerChannel | None = None
    crop: float = 1
    interpolation: str = "bicubic"
    crop_mode: str = "center"

    def __post_init__(self) -> None:
        is_whole = all(isinstance(side, int) and 1 <= side <= 4096 for side in self.shape)
        if len(self.shape) != 3 or self.shape[0] not in (1, 3) or not is_whole:
            raise InputError(
                f"shape must be (channels, height, width) with 1 or 3 channels, not {self.shape}."
            )
        if not 0 < self.crop <= 2 or self.interpolation not in _INTERPOLATIONS:
            raise InputError(
                "crop is a share, as 0.875; interpolation is such as bicubic or bilinear."
            )
        if self.crop_mode not in ("center", "squash", "border"):
            raise InputError(f"crop_mode is center, squash or border, not '{self.crop_mode}'.")

    @property
    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """The mean and the std of each channel."""
        if self.mean is None and self.std is None:
            return None
        channels = self.shape[0]
        mean, std = (per_channel(each, channels) for each in (self.mean, self.std))
        if not len(mean) == len(std) == channels:
            raise InputError(f"Give mean and std together, with {channels} values each.")
        if not (all(0 <= each <= 1 for each in mean) and all(0 < each <= 1 for each in std)):
            raise InputError("mean and std describe pixels in [0, 1]. Divide values by 255.")
        return mean, std

    @property
    def framing(self) -> Framing:
        given = ((self.shape[0], self.shape[1], self.shape[2]), self.crop, self.interpolation)
        if self.crop_mode == "border":
            return Bordered(*given, colour=per_channel(self.mean or 0, 3))
        return (Squashed if self.crop_mode == "squash" else Framing)(*given)


def per_channel(values: Any, channels: int) -> tuple[float, ...]:
    """From a number, a list or a tensor. Anything else gives no values."""
    values = values.flatten().tolist() if hasattr(values, "flatten") else values
    values = list(values) if isinstance(values, list | tuple) else [values]
    if not all(isinstance(each, int | float) for each in values):
        return ()
    return tuple(values * channels if len(values) == 1 else values)


def timm_preprocessing(config: Mapping[str, Any]) -> Preprocessing:
    """From a `pretrained_cfg`."""
    return Preprocessing(
        tuple(config.get("input_size", PHOTO)),
        config.get("mean", IMAGENET_MEAN),
        config.get("std", IMAGENET_STD),
        config.get("crop_pct", 0.875),
        config.get("interpolation", "bicubic"),
        config.get("crop_mode", "center"),
    )


def torchvision_preprocessing(
    names: Sequence[str], network: nn.Module, file: str = ""
) -> Preprocessing:
    """The preset of the published weights that are called `file`, or else are most like these."""
    size = sum(weight.numel() for weight in network.parameters())
    published = [each for name in names for each in models.get_model_weights(name)]
    if not published:
        return Preprocessing(PHOTO, IMAGENET_MEAN, IMAGENET_STD, 0.875, "bilinear")

    def distance(weights: Any) -> tuple[bool, bool, int]:
        is_first = weights.name == "IMAGENET1K_V1"
        return (
            not weights.url.endswith(f"/{file}"),
            not is_first,
            abs(weights.meta["num_params"] - size),
        )

    preset = min(published, key=distance).transforms()
    side = getattr(network, "image_size", preset.crop_size[0])
    crop = preset.crop_size[0] / preset.resize_size[0]
    return Preprocessing((3, side, side), preset.mean, preset.std, crop, preset.interpolation.value)


def library_preprocessing(module: nn.Module) -> Preprocessing | None:
    """That of a module straight from timm or torchvision, or of a subclass with its `forward`."""
    # DataParallel and torch.compile only pass the input on.
    while (inner := _wrapped_by(module)) is not None:
        module = inner
    home = str(type(module).forward.__module__)
    if home.startswith("timm.models.") and hasattr(module, "pretrained_cfg"):
        return timm_preprocessing(vars(module)["pretrained_cfg"])
    if home.startswith("torchvision.models."):
        return torchvision_preprocessing(models.list_models(sys.modules[home]), module)
    return None


def _wrapped_by(module: nn.Module) -> nn.Module | None:
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return module.get_submodule("module")
    return dict(module.named_children()).get("_orig_mod")
