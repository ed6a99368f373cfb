"""Image files in, the picture that a viewer shows out; and back to files."""

import contextlib
import io
import os
import struct
import threading
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from torch import Tensor

from ..errors import InputError
from ..storage.digest import digest
from ..storage.files import atomic_write
from ..storage.lru import LRUCache
from .pixels import check_batch, from_bytes, to_bytes

MAX_FILE_BYTES = 200 * 2**20
MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
SUFFIXES = frozenset(
    f".{each}"
    for each in "jpg jpeg jpe jfif png webp avif heic heif hif tif tiff bmp gif".split()  # noqa: SIM905
)
_OUTPUT_FORMATS = {
    **{".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP", ".webp": "WEBP"},
    **{".jpg": "JPEG", ".jpeg": "JPEG"},
}
_FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF"
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)

type ImageSource = str | os.PathLike[str] | bytes | BinaryIO

_pngs = LRUCache[bytes](40 * 2**20, size_of=len)
_opening = threading.Lock()  # Warning filters belong to all threads.
_decoding = threading.Semaphore(2)  # Bounds the memory that many visitors' uploads take at once.

pillow_heif.register_heif_opener()


def read_file(source: ImageSource) -> tuple[str, bytes]:
    """The name and content of a path, an open file or bytes, read no further than the limit."""
    if isinstance(source, bytes):
        return "image", source
    if not isinstance(source, str | os.PathLike):
        return str(getattr(source, "name", "image")), source.read(MAX_FILE_BYTES + 1)
    try:
        with Path(source).expanduser().open("rb") as file:
            return os.fspath(source), file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{source}: cannot be opened ({error.strerror}).") from error


def check_file_size(name: str, size: int, most: int = MAX_FILE_BYTES) -> None:
    if size > most:
        raise InputError(f"{name}: the file is over the limit of {most >> 20} MB.")


@contextlib.contextmanager
def opened(
    name: str, content: bytes, at_least: int | None = None, most_pixels: int = MAX_PIXELS
) -> Iterator[Image.Image]:
    """The picture before it is decoded. A big JPEG may come smaller, down to `at_least`."""
    if not content:
        raise InputError(f"{name}: the file is empty.")
    check_file_size(name, len(content))
    try:
        # Pillow warns from 89 megapixels, which phones pass.
        with (
            _opening,
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        ):
            image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if at_least:
            image.draft(None, (at_least, at_least))
        if image.width * image.height > most_pixels:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{name}: the image is over the limit of {most_pixels // 10**6} megapixels."
        ) from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{name}: this is not a {_FORMAT_NAMES} image, or its header is cut off or damaged."
        ) from error
    except _DECODER_ERRORS as error:
        raise InputError(f"{name}: the image is cut off or damaged ({error}).") from error


def decode(name: str, content: bytes, at_least: int | None = None) -> Image.Image:
    """An upright, opaque, 8-bit sRGB picture."""
    with opened(name, content, at_least) as image, _decoding:
        image.load()
        # Pillow would write the tags back, and fails on some that phones save.
        image.getexif()
        image.info.pop("exif", None)
        ImageOps.exif_transpose(image, in_place=True)
        return _as_viewed(image)


def _as_viewed(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_to_8_bits(image)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK", "LAB"):
        is_grey = image.mode in ("1", "LA")
        image = image.convert("L") if is_grey else image.convert("RGBA").convert("RGB")
    image = _to_srgb(image, profile)
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _deep_grey_to_8_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    grey = Image.fromarray(
        (np.nan_to_num(values / white).clip(0, 1) * 255).round().astype(np.uint8)
    )
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            return ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
        except ImageCms.PyCMSError, OSError:
            pass  # Viewers, too, ignore a profile that is damaged or made for other channels.
    return image.convert("RGB")


def to_tensor(image: Image.Image, channels: int = 3) -> Tensor:
    """[C, H, W] floats in [0, 1]."""
    pixels = np.atleast_3d(np.array(image.convert("RGB" if channels == 3 else "L")))
    return from_bytes(torch.from_numpy(pixels).permute(2, 0, 1).contiguous())


def to_picture(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(image).permute(1, 2, 0).squeeze(2).cpu().numpy())


def to_png(image: Tensor) -> bytes:
    """LRUCache ones are remembered: a page shows the same pictures run after run."""

    def encode() -> bytes:
        file = io.BytesIO()
        to_picture(image).save(file, "PNG", compress_type=zlib.Z_HUFFMAN_ONLY)
        return file.getvalue()

    return _pngs.get(digest(image), encode)


def check_output_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _OUTPUT_FORMATS:
        raise InputError(
            f"{path}: name the output .png, .tiff, .bmp or .webp to keep every pixel, or .jpg."
        )


def save_image(image: Tensor, path: str | os.PathLike[str]) -> None:
    """Write [C, H, W] pixels in [0, 1], or a batch of one. Only JPEG changes them."""
    check_output_path(path)
    batch = image[None] if isinstance(image, Tensor) and image.ndim == 3 else image
    check_batch(batch)
    if len(batch) != 1:
        raise InputError(f"{path}: a file holds one image, not {len(batch)}.")
    kind = _OUTPUT_FORMATS[Path(path).suffix.lower()]
    options: dict[str, Any] = {"quality": 100, "subsampling": 0} if kind == "JPEG" else {}
    with atomic_write(path) as unfinished:
        to_picture(batch[0]).save(unfinished, kind, lossless=True, **options)
