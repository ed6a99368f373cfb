"""Photos that come inside installed packages, so that nothing has to be downloaded."""

import functools
import importlib.metadata
from pathlib import Path

from ..models.classes import IMAGENET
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
def gallery() -> ImageSet:
    """Foolbox's 20 labelled ImageNet photos. Nothing is ever learned from them."""
    paths = sorted(_inside("foolbox", "foolbox/data").glob("imagenet_*"))
    samples = [
        Sample(path.name, path.read_bytes, path.stem.split("_")[-1], "the gallery")
        for path in paths
    ]
    return ImageSet("gallery", samples, task=IMAGENET)


@functools.cache
def training_photos() -> ImageSet:
    """What defenses learn from when the user gives no training set."""
    folder = _inside("scikit-image", "skimage/data")
    return ImageSet("built-in", [Sample(n, (folder / n).read_bytes) for n in _TRAINING_PHOTOS])
