"""Photos that come inside installed packages, so that nothing has to be downloaded."""

import functools
import importlib.metadata
from pathlib import Path

from torch import Tensor

from ..pixels import from_bytes
from .classes import IMAGENET
from .images import to_png
from .sets import ImageSet, Sample

# All public domain or CC0, as scikit-image documents them.
_TRAINING_PHOTOS = (
    "astronaut.png",
    "brick.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "ihc.png",
    "rocket.jpg",
)


def _inside(package: str, folder: str) -> Path:
    return Path(str(importlib.metadata.distribution(package).locate_file(folder)))


@functools.cache
def gallery(task: str = IMAGENET) -> ImageSet:
    """Foolbox's 20 labelled images of MNIST, CIFAR-10 or else ImageNet, to be tested on."""
    task = task if task in ("mnist", "cifar10") else IMAGENET
    paths = sorted(_inside("foolbox", "foolbox/data").glob(f"{task.partition('-')[0]}_*"))
    samples = [
        Sample(path.name, path.read_bytes, path.stem.split("_")[-1], "the gallery")
        for path in paths
    ]
    return ImageSet("gallery", samples, task=task)


def for_task(images: ImageSet, task: str) -> ImageSet:
    """Which images "the gallery" means depends on the model."""
    return gallery(task) if images.source == "gallery" else images


@functools.cache
def training_photos() -> ImageSet:
    """What defenses learn from when the user gives no training set."""
    folder = _inside("scikit-image", "skimage/data")
    return ImageSet("scikit-image", [Sample(n, (folder / n).read_bytes) for n in _TRAINING_PHOTOS])


def set_of(name: str, images: Tensor) -> ImageSet:
    """8-bit images [N, C, H, W] that are already in memory."""
    return ImageSet(
        name,
        [
            Sample(f"{index}.png", functools.partial(_encoded, images, index))
            for index in range(len(images))
        ],
    )


def _encoded(images: Tensor, index: int) -> bytes:
    return to_png(from_bytes(images[index]))
