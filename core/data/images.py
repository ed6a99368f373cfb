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
from PIL import Image, ImageCms, ImageOps, TiffImagePlugin, UnidentifiedImageError
from torch import Tensor

from ..errors import InputError
from ..storage.digest import digest
from ..storage.files import atomic_write
from ..storage.lru import LRUCache
from .files import MAX_FILE_BYTES, File, check_file_size
from .pixels import check_batch, from_bytes, to_bytes

MAX_PIXELS = 120_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"),
}
_OUTPUT_FORMATS = {
    **{".png": "PNG", ".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP", ".webp": "WEBP"},
    **{".jpg": "JPEG", ".jpeg": "JPEG"},
}
_FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP, GIF or PPM"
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
    return os.fspath(source), File.on_disk(source).read()


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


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
            f"{name}: this is not a {_FORMAT_NAMES} image with 8 or 16 bits, or its header "
            "is cut off or damaged."
        ) from error
    except InputError:
        raise
    except _DECODER_ERRORS as error:
        raise InputError(f"{name}: the image is cut off or damaged ({error}).") from error


def decode(name: str, content: bytes, at_least: int | None = None) -> Image.Image:
    """An upright, opaque, 8-bit sRGB picture."""
    with opened(name, content, at_least) as image, _decoding:
        deep = _deep_format(image)
        image.load()
        # Pillow would write the tags back, and fails on some that phones save.
        image.getexif()
        image.info.pop("exif", None)
        ImageOps.exif_transpose(image, in_place=True)
        return _as_viewed(_to_8_bits(name, image, *deep) if deep else image)


def _as_viewed(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK", "LAB"):
        is_grey = image.mode in ("1", "LA")
        image = image.convert("L") if is_grey else image.convert("RGBA").convert("RGB")
    image = _to_srgb(image, profile)
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _deep_format(image: Image.Image) -> tuple[int, bool] | None:
    """For over 8 bits a channel: their number, and whether 0 is white. Loading forgets both."""
    tags = getattr(image, "tag_v2", {})
    bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, [0]))
    if not bits and (image.mode.startswith("I") or ";16B" in str(getattr(image, "tile", ""))):
        bits = 16
    if bits <= 8 and image.mode != "F":
        return None
    return bits, tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0


def _to_8_bits(name: str, image: Image.Image, bits: int, is_negative: bool) -> Image.Image:
    """Scaled from black to white, or refused if the file leaves open which value is white."""
    is_grey = image.mode.startswith(("I", "F"))  # Pillow keeps only the high byte of colours.
    values = np.asarray(image) if is_grey else np.asarray(image.convert("RGB")).astype(int) * 257
    low, high = float(values.min()), float(values.max())
    is_signed = getattr(image, "tag_v2", {}).get(TiffImagePlugin.SAMPLEFORMAT) == (2,)
    white = 1 if image.mode == "F" else 2 ** min(bits, 16) - 1
    if image.mode == "F":
        is_clear = low >= -0.01 and high <= 1.01
    else:  # Cameras and scanners put 8 to 14 bits into 16, which would come out dark.
        is_clear = (is_grey and high == low == 0) or (
            (white / 4 if bits == 16 else white / 16) < high <= white
            and low >= 0
            and not (is_signed and bits == 16)
        )
    if not is_clear:
        raise InputError(
            f"{name}: its values run from {low:g} to {high:g}, and the file does not say which is "
            "white. Save it with 8 bits, with the whole range of 16, or as floats from 0 to 1."
        )
    if not is_grey:
        return image
    levels = ((values / white).clip(0, 1) * 255).round().astype(np.uint8)
    grey = Image.fromarray(255 - levels if is_negative else levels)
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    grey.info["icc_profile"] = image.info.get("icc_profile")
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
    """Recent ones are remembered: a page shows the same pictures run after run."""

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
