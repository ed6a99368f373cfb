"""The images that a defense or an attack learns from, and keeping them out of tests."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from ..errors import InputError
from ..storage.cache import cached
from ..storage.digest import digest, generator
from .framing import Framing
from .images import decode, to_tensor
from .pixels import from_bytes, to_bytes
from .sets import ImageSet, Sample

MOST_IMAGES = 2000
_PHOTO_VIEWS = 80
_COPY_DISTANCE = 2 / 255


def fingerprints(images: Tensor) -> Tensor:
    """Thumbnails as rows, which a resized or re-encoded copy of an image keeps nearly unchanged."""
    return functional.adaptive_avg_pool2d(images.cpu(), 16).flatten(1)


def are_copies(images: Tensor, known: Sequence[Tensor]) -> Tensor:
    """Which of `images` have the content of one of the `known` fingerprints."""
    thumbnails = fingerprints(images)
    found = torch.zeros(len(images), dtype=torch.bool)
    for each in known:
        distances = torch.cdist(thumbnails, each, compute_mode="donot_use_mm_for_euclid_dist")
        found |= distances.amin(1) <= _COPY_DISTANCE * math.sqrt(each.shape[1])
    return found


def random_crop(picture: Image.Image, framing: Framing, random: torch.Generator) -> Tensor:
    channels, height, width = framing.shape
    zoom, across, down = torch.rand(3, generator=random).tolist()
    scale = (0.45 + 0.5 * zoom) * min(picture.width / width, picture.height / height)
    left, top = (
        across * (picture.width - width * scale),
        down * (picture.height - height * scale),
    )
    box = (left, top, left + width * scale, top + height * scale)
    return to_tensor(picture.resize((width, height), Image.Resampling.BICUBIC, box), channels)


@dataclass(frozen=True)
class TrainingImages:
    """A seeded sample of a set, with as many pixels as 80 photos. Its labels are not needed."""

    images: ImageSet
    framing: Framing
    seed: int

    @property
    def _count(self) -> int:
        _, height, width = self.framing.shape
        return min(MOST_IMAGES, max(_PHOTO_VIEWS, _PHOTO_VIEWS * 224**2 // (height * width)))

    @cached_property
    def _samples(self) -> list[Sample]:
        return self.images.shuffled(self.seed)[: self._count]

    @property
    def sample(self) -> ImageSet:
        """The images that are used. As a set of their own, they teach the same."""
        return ImageSet(self.images.source, self._samples)

    @cached_property
    def key(self) -> str:
        contents = []
        for sample in self._samples:
            with contextlib.suppress(InputError):
                if sample.checksum or (content := sample.read()):
                    contents.append(sample.checksum or digest(content))
        return digest(contents, self.framing, self.seed)

    @cached_property
    def fingerprints(self) -> Tensor:
        def alone() -> dict[str, Tensor]:
            return {"fingerprints": self._stored()["fingerprints"]}

        return cached("fingerprints", self.key, alone)["fingerprints"]

    def views(self) -> Tensor:
        """[N, C, H, W]. A set with too few images is filled up with random crops of them."""
        return from_bytes(self._stored()["views"])

    def _stored(self) -> dict[str, Tensor]:
        return cached("training-images", self.key, self._cut_views)

    def _cut_views(self) -> dict[str, Tensor]:
        random = generator(self.seed, "views")
        share = math.ceil(self._count / len(self._samples))
        whole, crops = [], []
        for sample in self._samples:
            with contextlib.suppress(InputError):
                picture = decode(sample.name, sample.read(), 4 * max(self.framing.shape))
                whole.append(self.framing.fit(picture))
                crops += [random_crop(picture, self.framing, random) for _ in range(share - 1)]
        if not whole:
            raise InputError(f"{self.images.source}: none of the training images can be read.")
        views = torch.stack(whole + crops)[: self._count]
        return {
            "views": to_bytes(views),
            "fingerprints": fingerprints(torch.stack(whole)),
        }
