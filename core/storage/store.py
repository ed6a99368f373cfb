"""Where the pipeline keeps what it computes. Whoever starts the work chooses."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from ..compute.progress import Progress
from ..errors import RefusedError
from . import cache
from .cache import Entry

_IMAGES = "__images__"


@dataclass(frozen=True)
class Store:
    """The cache, with optional restrictions."""

    is_private: bool = False  # Nothing that derives from the images under test reaches the disk.
    refusals: Mapping[str, str] = frozendict()  # For each kind that may not be learned, why not.
    dictionary_mb: float = math.inf  # The most that one D3 setting may take.

    def learned(
        self,
        kind: str,
        key: object,
        learn: Callable[[], Entry],
        progress: Progress,
        about: str = "",
    ) -> Entry:
        """Something that is learned from training images, such as a dictionary."""

        def refuse() -> Entry:
            raise RefusedError(self.refusals[kind])

        return cache.cached(kind, key, refuse if kind in self.refusals else learn, progress, about)

    def per_image(
        self, kind: str, key: object, images: Sequence[str], compute: Callable[[list[int]], Entry]
    ) -> list[Entry]:
        """An entry for each of these image digests.

        `compute` gets the positions that lack one, and gives tensors with a row for each. They are
        stored as one file under each image's name, since a file each would double a sweep's time.
        """
        found: dict[str, Entry] = {}
        for image in () if self.is_private else images:
            if image not in found and (batch := cache.load(kind, (key, image))):
                found = _by_image(batch) | found
        if missing := [position for position, image in enumerate(images) if image not in found]:
            names = [images[position] for position in missing]
            batch = {name: tensor.cpu() for name, tensor in compute(missing).items()}
            batch[_IMAGES] = torch.tensor(
                [list(bytes.fromhex(n)) for n in names], dtype=torch.uint8
            )
            if not self.is_private:
                cache.store(kind, (key, names[0]), batch)
                cache.alias(
                    kind, (key, names[0]), [(key, name) for name in set(names) - {names[0]}]
                )
            found |= _by_image(batch)
        return [found[image] for image in images]


def _by_image(batch: Entry) -> dict[str, Entry]:
    names = [row.tobytes().hex() for row in batch.pop(_IMAGES).numpy()]
    rows = zip(names, *(tensor.unbind() for tensor in batch.values()), strict=True)
    return {name: dict(zip(batch, row, strict=True)) for name, *row in rows}
