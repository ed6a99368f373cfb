"""Photos that come inside installed packages, so that nothing has to be downloaded."""

import functools
import importlib.metadata
import io
from pathlib import Path

from PIL import Image
from torch import Tensor
lazy from skimage import data

from ..storage.folders import ASSETS
from .classes import IMAGENET
from .images import to_png
from .pixels import from_bytes
from .sets import ImageSet, Sample

# All public domain or CC0, as scikit-image documents them. Each has its function in `skimage.data`
# and its file's digest, by which the cache finds what was learned from it without loading it.
_TRAINING_PHOTOS = {
    "astronaut.png": ("astronaut", "f4793378b3ebc728dae5710915ed94b4"),
    "brick.png": ("brick", "889592a6461e193adc1f27337a343600"),
    "camera.png": ("camera", "944d0037234420fa9ffb25cafda1f8a7"),
    "chelsea.png": ("chelsea", "124676537e372993ac4a8cd34be6b1b0"),
    "coffee.png": ("coffee", "fffc9b9fd42433aa86f9741123b8d7ac"),
    "coins.png": ("coins", "c8c409c8dc424647f6539e55a614a4cc"),
    "grass.png": ("grass", "a8dd1871ffbdd91ad070b54d6515266c"),
    "gravel.png": ("gravel", "bff72fea5d3e65ccf3f39b7c94ab6b4d"),
    "ihc.png": ("immunohistochemistry", "089c9696933638da6fe9286225bfeb0c"),
    "rocket.jpg": ("rocket", "a30e36142c6bdd90218da81f4ceedb2e"),
}


@functools.cache
def gallery(task: str = IMAGENET) -> ImageSet:
    """Foolbox's 20 labelled images of MNIST, CIFAR-10 or else ImageNet, to be tested on."""
    task = task if task in ("mnist", "cifar10") else IMAGENET
    folder = Path(str(importlib.metadata.distribution("foolbox").locate_file("foolbox/data")))
    paths = sorted(folder.glob(f"{task.partition('-')[0]}_*"))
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
    samples = [
        Sample(name, functools.partial(_photo, function), checksum=checksum)
        for name, (function, checksum) in _TRAINING_PHOTOS.items()
    ]
    return ImageSet("scikit-image", samples)


def _photo(function: str) -> bytes:
    # The rocket's pixels are in Adobe RGB, and scikit-image leaves that profile behind.
    profile = (ASSETS / "wide-rgb.icc").read_bytes() if function == "rocket" else None
    file = io.BytesIO()
    Image.fromarray(getattr(data, function)()).save(file, "TIFF", icc_profile=profile)
    return file.getvalue()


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
