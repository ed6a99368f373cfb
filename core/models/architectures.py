"""Timm's and torchvision's networks, filled from a checkpoint."""

from collections.abc import Callable
from pathlib import Path

from torch import nn
lazy import timm
lazy from torchvision import models

from ..errors import InputError
from .checkpoints import Checkpoint, read_checkpoint
from .preprocessing import Preprocessing, timm_preprocessing, torchvision_preprocessing

type Built = tuple[nn.Module, Preprocessing, Checkpoint]

_RESCALING = ("inception_v3", "googlenet")  # They turn ImageNet's normalisation into their own.


def timm_network(name: str, channels: int, weights: Path, prefix: str | None) -> Built:
    if not timm.is_model(name):
        raise InputError(f"timm has no architecture named '{name}'.")

    def build(classes: int) -> nn.Module:
        try:
            return timm.create_model(name, num_classes=classes, in_chans=channels)
        except RuntimeError as error:
            raise InputError(f"timm cannot build '{name}' ({error}).") from error

    network, checkpoint = _filled(build, weights, prefix)
    return network, timm_preprocessing(vars(network)["pretrained_cfg"]), checkpoint


def torchvision_network(
    name: str, has_imagenet_pixels: bool, weights: Path, prefix: str | None
) -> Built:
    if name not in models.list_models(models):
        raise InputError(f"torchvision has no classifier named '{name}'.")
    extra = {"transform_input": has_imagenet_pixels, "aux_logits": False, "init_weights": False}
    options = extra if name in _RESCALING else {}
    network, checkpoint = _filled(
        lambda classes: models.get_model(name, num_classes=classes, **options), weights, prefix
    )
    return network, torchvision_preprocessing([name], network, weights.name), checkpoint


def _filled(
    build: Callable[[int], nn.Module], weights: Path, prefix: str | None
) -> tuple[nn.Module, Checkpoint]:
    network = build(1000)
    checkpoint = read_checkpoint(weights, network, prefix)
    if (classes := checkpoint.class_count(network, 1000)) != 1000:
        network = build(classes)
    checkpoint.load_into(network)
    return network, checkpoint
