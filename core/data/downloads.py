"""Standard test sets, through torchvision's own download."""

import functools
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
from PIL import Image
lazy from torchvision import datasets

from ..compute.progress import Progress
from ..errors import InputError, one_line
from ..storage.folders import cache_folder
from .classes import IMAGENET
from .sets import ImageSet, Sample

DOWNLOADS = {"imagenette": "Imagenette", "mnist": "MNIST", "cifar10": "CIFAR-10"}


def is_download(source: str) -> bool:
    return source.removesuffix("-train") in DOWNLOADS


def download_set(source: str, progress: Progress) -> ImageSet:
    """`mnist`, `cifar10` or `imagenette` is the test part; add `-train` for the training part."""
    name = source.removesuffix("-train")
    root = cache_folder() / "datasets" / name
    progress(0, f"Fetching {DOWNLOADS[name]} (first use only)")
    try:
        with filelock.FileLock(root.with_suffix(".lock")):
            samples = _samples(name, root, source.endswith("-train"))
    except (RuntimeError, OSError, EOFError) as error:
        raise InputError(
            f"{DOWNLOADS[name]} could not be downloaded to {root} ({one_line(error)}). "
            "Check the network, or give a folder or zip of the images."
        ) from error
    return ImageSet(source, samples, task=IMAGENET if name == "imagenette" else name)


def _samples(name: str, root: Path, train: bool) -> list[Sample]:

    if name == "imagenette":
        split = "train" if train else "val"
        datasets.Imagenette(root, split, size="320px", download=True)
        # Its folders are named by WordNet id; torchvision's own labels, 0 to 9, are not ImageNet's.
        return [
            Sample(f"{path.parent.name}/{path.name}", path.read_bytes, path.parent.name, name)
            for path in sorted(root.glob(f"imagenette2-320/{split}/*/*.[jJ][pP][eE][gG]"))
        ]
    open_set: Callable[..., Any] = datasets.MNIST if name == "mnist" else datasets.CIFAR10
    dataset = open_set(root, train=train, download=True)
    return [
        Sample(f"{index:05}.png", functools.partial(_as_png, dataset, index), str(int(label)), name)
        for index, label in enumerate(dataset.targets)
    ]


def _as_png(dataset: Any, index: int) -> bytes:
    picture: Image.Image = dataset[index][0]
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=0)
    return file.getvalue()
