"""Standard test sets, through torchvision's own download."""

import functools
import io
import shutil
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from tarfile import TarError
from typing import Any

import filelock
from PIL import Image
lazy from torchvision import datasets

from ..compute.progress import Progress
from ..errors import InputError, one_line
from ..storage.digest import digest
from ..storage.files import write_file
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
            _make_whole(name, root)
            samples = _samples(name, root, source.endswith("-train"))
    except (RuntimeError, OSError, EOFError, HTTPException, TarError) as error:
        raise InputError(
            f"{DOWNLOADS[name]} could not be downloaded to {root} ({one_line(error)}). "
            "Check the network, or give a folder or zip of the images."
        ) from error
    return ImageSet(source, samples, task=IMAGENET if name == "imagenette" else name)


def _make_whole(name: str, root: Path) -> None:
    """Torchvision trusts any folder that exists, so one that has no receipt is unpacked anew.

    Its archives are used again, which needs no network. It stays until the new one is whole.
    """
    receipt, fresh = root.with_suffix(".whole"), root.with_suffix(".unfinished")
    if receipt.is_file() and receipt.read_text() == _contents(root):
        return
    shutil.rmtree(fresh, ignore_errors=True)
    for archive in root.rglob("*gz"):
        (copy := fresh / archive.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        archive.copy(copy)
    _samples(name, fresh, train=False)  # This fetches both parts.
    shutil.rmtree(root, ignore_errors=True)
    fresh.rename(root)
    write_file(receipt, _contents(root).encode())


def _contents(root: Path) -> str:
    files = (path for path in root.rglob("*") if path.is_file())
    return digest(sorted((str(path.relative_to(root)), path.stat().st_size) for path in files))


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
