"""Images and labels as arrays: `.npy`, `.npz` and `.pt` files, and tensors in Python."""

import contextlib
import functools
import io
import math
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from typing import Any

import numpy as np
from numpy.lib import format as npy
from PIL import Image
from torch import Tensor

from ...errors import InputError
from ...storage.torch_files import read_torch_file
from ..files import File, Scratch, check_count
from ..images import MAX_PIXELS
from ..sets import ImageSet, Label, Sample
from .listing import Listing, list_archive
from .splits import by_split, choose_split, split_of, words

ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth")
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "inputs", "pixels"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "lbl", "lbls", "gt", "class"}
_CHANNELS = (1, 3, 4)
_OVERSHOOT = 0.2  # Bicubic resizing leaves floats a little outside [0, 1].
_LOOKED_AT = 32

type Array = Any
"""Anything with a `shape`, whose rows `np.asarray` takes."""


def as_numpy(value: Array) -> np.ndarray:
    if isinstance(value, Tensor):
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def spread(count: int) -> range:
    """A few positions from all over a set, by which the whole is judged."""
    return range(0, count, math.ceil(count / _LOOKED_AT))


def white_level(name: str, images: Sequence[Array]) -> int:
    """1 or 255: the value of white in these images. Normalised ones are refused."""
    pixels = [as_numpy(image) for image in images]
    if pixels[0].dtype.kind not in "buif":
        raise InputError(f"{name}: holds {pixels[0].dtype}, which are not pixels.")
    low, high = float(np.min([*map(np.min, pixels)])), float(np.max([*map(np.max, pixels)]))
    if low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT and (high or pixels[0].dtype != np.uint8):
        return 1
    if pixels[0].dtype == np.uint8 or (low >= 0 and 16 < high <= 255):
        return 255
    raise InputError(
        f"{name}: its pixels run from {low:.3g} to {high:.3g}, and must be from 0 to 1 or to 255. "
        "If they are normalised, leave that step out, and give the mean and std to the model."
    )


def encoded(name: str, image: Array, white: int) -> bytes:
    """One array [H, W], [C, H, W] or [H, W, C] as the content of an image file."""
    pixels = as_numpy(image)
    pixels = (
        np.moveaxis(pixels, _channel_axis(name, pixels.shape), 2)
        if pixels.ndim != 2
        else pixels[..., None]
    )
    if pixels.dtype != np.uint8 or white == 1:
        scaled = pixels / np.float32(white)
        if not (scaled.min() >= -_OVERSHOOT and scaled.max() <= 1 + _OVERSHOOT):
            raise InputError(
                f"{name}: has pixels that are not from 0 to {white}, as the others are."
            )
        pixels = (scaled.clip(0, 1) * 255).round().astype(np.uint8)
    return encoded_picture(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


def encoded_picture(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PPM" if picture.mode in ("L", "RGB") else "TIFF")  # Neither compresses.
    return file.getvalue()


def _channel_axis(name: str, shape: Sequence[int]) -> int:
    axes = [axis for axis in (0, 2) if len(shape) == 3 and shape[axis] in _CHANNELS]
    if len(axes) != 1 or 0 in shape:
        raise InputError(
            f"{name}: an image must have the shape [H, W], [C, H, W] or [H, W, C], where only C is "
            f"1, 3 or 4. This is {list(shape)}."
        )
    return axes[0]


def as_label(name: str, value: Any) -> Label | None:
    """A number is a position, as is the 1 of a one-hot row. Hubs withhold labels as -1."""
    array = as_numpy(value).squeeze()
    if array.ndim == 1 and array.dtype.kind in "buif" and array.sum() == array.max() == 1:
        return int(array.argmax())
    item = array.item() if array.ndim == 0 else array
    if isinstance(item, str | bytes):
        return item if isinstance(item, str) else item.decode(errors="replace")
    if isinstance(item, int | float) and math.isfinite(item):
        return None if item == -1 else int(item) if item == int(item) else str(item)
    if item is None:
        return None
    raise InputError(f"{name}: a label must be one number, one name or a one-hot row.")


def labelled_samples(
    origin: str, names: Sequence[str], read: Callable[[int], bytes], labels: Sequence[Any] | None
) -> list[Sample]:
    return [
        Sample(
            name,
            functools.partial(read, index),
            None if labels is None else as_label(origin, labels[index]),
            f"{origin}, image {name}",
        )
        for index, name in enumerate(names)
    ]


def from_arrays(source: str, name: str, images: Array, labels: Array | None) -> ImageSet:
    """Each image is named by its position."""
    shape = tuple(images.shape)
    is_one_image = len(shape) == 3 and (shape[2] in _CHANNELS or (shape[0] == 3 and labels is None))
    if len(shape) not in (3, 4) or 0 in shape or is_one_image:
        raise InputError(
            f"{name}: images must have the shape [N, C, H, W], [N, H, W, C] or [N, H, W], not "
            f"{list(shape)}. Reshape flat ones, and give a single image an axis of its own."
        )
    check_count(name, shape[0])
    if math.prod(shape[1:]) > MAX_PIXELS:
        raise InputError(
            f"{name}: its images are over the limit of {MAX_PIXELS // 10**6} million values."
        )
    if labels is not None and len(labels) != shape[0]:
        raise InputError(f"{name}: has {shape[0]:,} images, but {len(labels):,} labels.")
    looked_at = spread(shape[0])[: max(1, 2**24 // math.prod(shape[1:]))]
    white = white_level(name, [images[index] for index in looked_at])

    def read(index: int) -> bytes:
        return encoded(f"{name}, image {index}", images[index], white)

    read(0)
    return ImageSet(source, labelled_samples(name, [*map(str, range(shape[0]))], read, labels))


class _StoredArray:
    """An `.npy` file, read a row at a time. Unlike a memory map, it can lie inside an archive."""

    def __init__(self, file: File) -> None:
        self._file, start = file, io.BytesIO(file.read_at(0, 2**14))
        try:
            is_first = npy.read_magic(start) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            self.shape, self._is_fortran, self._dtype = read_header(start)
        except ValueError as error:
            raise InputError(f"{file.name}: this is not a NumPy array ({error}).") from error
        self._offset, self._row_size = (
            start.tell(),
            math.prod(self.shape[1:]) * self._dtype.itemsize,
        )

    def __len__(self) -> int:
        return self.shape[0]

    @functools.cached_property
    def _content(self) -> File:
        name = self._file.name
        if self._dtype.hasobject:
            raise InputError(
                f"{name}: holds Python objects, which are not loaded. Save plain arrays."
            )
        if self._offset + len(self) * self._row_size > self._file.size:
            raise InputError(f"{name}: the file is cut off.")
        size, file = len(self) * self._row_size, self._file.seekable()
        content = file.part(name, self._offset, size, self._file.limit)
        if not self._is_fortran:
            return content
        whole = np.frombuffer(content.read(), self._dtype).reshape(self.shape, order="F")
        return File.in_memory(name, whole.tobytes())

    def __getitem__(self, index: int) -> np.ndarray:
        row = self._content.read_at(index * self._row_size, self._row_size)
        return np.frombuffer(row, self._dtype).reshape(self.shape[1:])

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.frombuffer(self._content.read(), self._dtype).reshape(self.shape)


def _arrays_in(name: str, file: File, scratch: Scratch) -> Iterator[tuple[str, Array]]:
    suffix = posixpath.splitext(name)[1].lower()
    if suffix == ".npy":
        yield name, _StoredArray(file)
    elif suffix == ".npz":
        for key, member in list_archive(file, scratch).items():
            yield f"{name}: {key.removesuffix('.npy')}", _StoredArray(member)
    elif scratch.private:
        raise InputError(f"{name}: a shared server does not open .pt files. Save it as .npz.")
    else:
        yield from _tensors_in(name, read_torch_file(file, scratch.room))


def _tensors_in(name: str, saved: Any, depth: int = 2) -> Iterator[tuple[str, Array]]:
    saved = getattr(saved, "tensors", saved)
    if isinstance(saved, Tensor | np.ndarray):
        yield name, saved
    elif isinstance(saved, list) and saved and isinstance(saved[0], int | str | np.generic):
        yield name, np.array(saved)
    elif depth and isinstance(saved, dict | tuple | list):
        for key, value in saved.items() if isinstance(saved, dict) else enumerate(saved[:8]):
            yield from _tensors_in(f"{name}: {key}", value, depth - 1)


def read_arrays(source: str, files: Listing, scratch: Scratch, named: str = "") -> ImageSet:
    """The arrays of some files. With `named`, its images are meant, and the others give labels."""
    arrays = {
        key: array for name, file in files.items() for key, array in _arrays_in(name, file, scratch)
    }
    images = [named] if named else [key for key, array in arrays.items() if len(array.shape) > 2]
    if not images:
        found = ", ".join(f"{key} {list(array.shape)}" for key, array in list(arrays.items())[:4])
        raise InputError(
            f"{source}: holds no array of images, shaped as [N, C, H, W], [N, H, W, C] or "
            f"[N, H, W]. It has {found or 'no arrays'}."
        )
    return choose_split(by_split(images, _split), lambda keys: _part(source, arrays, keys))


def _own_name(key: str) -> str:
    return posixpath.basename(key.rpartition(": ")[2])


def _split(key: str) -> str:
    return split_of(_own_name(key)) or split_of(key)


def _part(source: str, arrays: Mapping[str, Array], keys: list[str]) -> ImageSet:
    named = [key for key in keys if _is_named(key, _IMAGE_WORDS)]
    if len(keys := named if len(named) == 1 else keys) > 1:
        raise InputError(
            f"{source}: are the images {keys[0]} or {keys[1]}? Name only the right one 'images'."
        )
    (key,) = keys
    class_lists = [each for each in arrays if _is_class_list(each, arrays[each], len(arrays[key]))]
    others = [
        each
        for each, array in arrays.items()
        if len(array.shape) in (1, 2)
        and _split(each) in ("", _split(key))
        and each not in (key, *class_lists)
    ]
    named = [each for each in others if _is_named(each, _LABEL_WORDS)]
    fitting = [each for each in named or others if len(arrays[each]) == len(arrays[key])] or named
    fitting = [each for each in fitting if _split(each) == _split(key)] or fitting
    is_clear = len(fitting) == 1 and (named or set(words(_own_name(fitting[0]))) <= {"arr"})
    if is_clear:
        check_count(fitting[0], len(arrays[fitting[0]]))
    images = from_arrays(
        source, key, arrays[key], as_numpy(arrays[fitting[0]]) if is_clear else None
    )
    with contextlib.suppress(InputError):  # Names that were pickled are not loaded.
        for names in (as_numpy(arrays[each]).astype(str).tolist() for each in class_lists[:1]):
            images = replace(images, class_names=dict(enumerate(names)))
    if is_clear or not fitting:
        return images
    doubt = (
        f"{source}: are the labels {' or '.join(fitting[:3])}? Name only the right one 'labels'."
    )
    return ImageSet(source, images.samples, doubt=doubt)


def _is_class_list(key: str, array: Array, images: int) -> bool:
    is_list = len(array.shape) == 1 and len(array) != images
    return is_list and _is_named(key, {"names", "classes", "classnames"})


def _is_named(key: str, known: set[str]) -> bool:
    """Whether it has one of the `known` words, which may be joined to a split, as in `ytest`."""
    found = words(_own_name(key))
    return any(word in known or (split_of(word) and {word[0], word[-1]} & known) for word in found)
