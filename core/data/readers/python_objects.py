"""Sets that a Python program holds: arrays, a Dataset or a DataLoader."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import data

from ...errors import InputError, one_line
from ..files import MAX_FILES, File, Scratch, check_count
from ..sets import ImageSet, Label, Sample
from . import columns
from .arrays import as_label, encoded, encoded_picture, from_arrays, spread, white_level

_NAME = "The data"
_IMAGE_KEYS = ("pixelvalues", *columns.FILE, "images", "x", "input", "inputs", "data", "jpg", "png")

type Item = tuple[Any, Any]
"""An image, and its label or None."""


def read_object(given: Any, most: int | None) -> ImageSet:
    """Of what can only be iterated, the first `most` images are taken."""
    if isinstance(given, Tensor | np.ndarray):
        return from_arrays(_NAME, _NAME, given, None)
    if _is_pair(given):
        images, labels = given
        if isinstance(images, Tensor | np.ndarray):
            return from_arrays(_NAME, _NAME, images, None if labels is None else list(labels))
        if labels is not None and len(labels) != len(images):
            raise InputError(f"{_NAME}: has {len(images):,} images, but {len(labels):,} labels.")
        return _indexed(images if labels is None else list(zip(images, labels, strict=True)))
    if isinstance(given, data.DataLoader):
        return _from_loader(given, most)
    if isinstance(given, data.IterableDataset):
        return _iterated(map(_item, given), most)
    if (
        hasattr(given, "__getitem__")
        and hasattr(given, "__len__")
        and not isinstance(given, Mapping | bytes)
    ):
        return _indexed(given)
    raise InputError(
        "Give the images as a path, a name such as 'gallery', a pair of images and labels, a "
        f"Dataset or a DataLoader, not {type(given).__name__}."
    )


def _is_pair(given: Any) -> bool:
    """`(images, labels)`, and not a list of two images or of two `(image, label)`."""
    if not isinstance(given, tuple | list) or len(given) != 2 or _is_one_picture(given[0]):
        return False
    labels = given[1]
    if labels is None or not hasattr(labels, "__len__"):
        return labels is None
    is_item = isinstance(labels, tuple | list) and len(labels) > 0 and _is_image(labels[0])
    return not (is_item or isinstance(labels, Mapping) or _is_image(labels, from_dimensions=3))


def _is_one_picture(value: Any) -> bool:
    return isinstance(value, Image.Image | str | os.PathLike)


def _is_image(value: Any, from_dimensions: int = 2) -> bool:
    is_path = isinstance(value, str | os.PathLike) and os.path.isfile(value)
    return is_path or isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= from_dimensions


def _item(value: Any) -> Item:
    if isinstance(value, Mapping):
        keys, values = [*map(str, value)], [*value.values()]
        image, label = (
            columns.find_column(_NAME, keys, each) for each in (_IMAGE_KEYS, columns.LABEL)
        )
        if image is None:
            raise InputError(
                f"{_NAME}: its items need the key 'image', and have {', '.join(keys)}."
            )
        return values[image], None if label is None else values[label]
    if isinstance(value, tuple | list):
        return value[0], value[1] if len(value) > 1 else None
    return value, None


def _encoder(images: Sequence[Any]) -> Callable[[str, Any], bytes]:
    """Turns images like these into the content of a file."""
    if isinstance(images[0], Image.Image):
        return lambda _, image: encoded_picture(image)
    if isinstance(images[0], str | os.PathLike):
        return lambda _, path: File.on_disk(path).read()
    if isinstance(images[0], bytes):
        return lambda _, content: bytes(content)
    encode = functools.partial(encoded, white=white_level(_NAME, images))
    encode(_NAME, images[0])
    return encode


class _LazySample(Sample):
    """A Dataset gives a label only together with its image, so neither is asked for early."""

    def __init__(
        self, index: int, load: Callable[[int], Item], encode: Callable[..., bytes]
    ) -> None:
        origin = f"{_NAME}, item {index}"
        vars(self).update(name=str(index), origin=origin, _load=functools.partial(load, index))
        vars(self)["read"] = lambda: encode(origin, load(index)[0])

    @functools.cached_property
    def label(self) -> Label | None:
        return as_label(self.origin, vars(self)["_load"]()[1])


def _indexed(
    dataset: Any, indices: Sequence[int] | None = None, item: Callable[[Any], Item] = _item
) -> ImageSet:
    indices = range(len(dataset)) if indices is None else indices
    check_count(_NAME, len(indices))
    if not indices:
        raise InputError(f"{_NAME}: holds no images.")

    @functools.lru_cache(maxsize=64)
    def load(index: int) -> Item:
        try:
            return item(dataset[index])
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{_NAME}, item {index}: failed ({one_line(error)}).") from error

    encode = _encoder([load(indices[position])[0] for position in spread(len(indices))])
    samples = [_LazySample(index, load, encode) for index in indices]
    return ImageSet(_NAME, samples, class_names=_class_names(dataset), is_lazy=True)


def _class_names(dataset: Any) -> dict[Label, str]:
    """Those of torchvision's and Hugging Face's sets, unless the labels have been renumbered."""
    while isinstance(dataset, data.Subset):
        dataset = dataset.dataset
    if isinstance(dataset, data.ConcatDataset):
        first, *others = map(_class_names, dataset.datasets)
        if first and any(each and each != first for each in others):
            raise InputError(f"{_NAME}: its parts number their classes differently.")
        return first
    names = getattr(dataset, "classes", None)
    if isinstance(features := getattr(dataset, "features", None), Mapping):
        names = getattr(features.get("label"), "names", None)
    if not isinstance(names, list | tuple) or getattr(dataset, "target_transform", None):
        return {}
    return {
        i: ", ".join(name) if isinstance(name, tuple) else str(name) for i, name in enumerate(names)
    }


def _from_loader(loader: data.DataLoader[Any], most: int | None) -> ImageSet:
    """What the loader would give, whatever its order, workers and batch size."""

    def items(collated: Any) -> list[Item]:
        images, labels = _item(collated)
        if loader.batch_sampler is None and getattr(images, "ndim", 0) < 4:
            return [(images, labels)]
        return list(zip(images, [None] * len(images) if labels is None else labels, strict=True))

    if isinstance(loader.dataset, data.IterableDataset):
        return _iterated((*items(collated) for collated in loader), most)
    if isinstance(loader.sampler, data.RandomSampler | data.WeightedRandomSampler):
        indices: Sequence[int] = range(len(loader.dataset))  # type: ignore[arg-type]
    elif loader.batch_size is None and loader.batch_sampler is not None:
        with torch.random.fork_rng(devices=[]):
            indices = sorted({*map(int, batch) for batch in loader.batch_sampler})
    else:
        with torch.random.fork_rng(devices=[]):
            indices = sorted(set(map(int, loader.sampler)))

    def item(value: Any) -> Item:
        if loader.collate_fn in (data.default_collate, data.default_convert):
            return _item(value)
        return items(loader.collate_fn(value if loader.batch_sampler is None else [value]))[0]

    return _indexed(loader.dataset, indices, item)


def _iterated(items: Iterable[Item], most: int | None) -> ImageSet:
    taken = itertools.islice(items, most or MAX_FILES + 1)
    if not (first := list(itertools.islice(taken, 32))):
        raise InputError(f"{_NAME}: holds no images.")
    encode, scratch = _encoder([image for image, _ in first]), Scratch(2**50)
    samples = []
    for index, (image, label) in enumerate(itertools.chain(first, taken)):
        check_count(_NAME, index + 1)
        origin = f"{_NAME}, item {index}"
        file = scratch.keep(origin, [encode(origin, image)])
        samples.append(Sample(str(index), file.read, as_label(origin, label), origin))
    images = ImageSet(_NAME, samples)
    if len(samples) != most:
        return images
    return replace(
        images, notes=[f"The data can only be iterated, so its first {most:,} images are used."]
    )
