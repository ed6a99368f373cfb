"""Where the pipeline keeps what it computes. Whoever starts the work chooses."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..compute.progress import Progress
from ..errors import RefusedError
from . import cache
from .cache import Entry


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
        self,
        kind: str,
        key: object,
        images: Sequence[str],
        compute: Callable[[list[int]], list[Entry]],
    ) -> list[Entry]:
        """An entry for each of these image digests. `compute` gets the positions that lack one."""
        if self.is_private:
            return compute(list(range(len(images))))
        found = [cache.load(kind, (key, image)) for image in images]
        if missing := [position for position, entry in enumerate(found) if entry is None]:
            for position, entry in zip(missing, compute(missing), strict=True):
                found[position] = cache.store(kind, (key, images[position]), entry)
        return [entry for entry in found if entry]
