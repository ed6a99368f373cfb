"""The step that the playground and the evaluation loop share: defend, then round to 8 bits."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ..compute.progress import Progress
from ..data.pixels import round_to_8_bits, to_bytes
from ..defenses.base import Defense, Reconstruction, SharedWork
from ..storage.digest import digest


@dataclass(frozen=True, eq=False)
class Batch:
    """8-bit images on the device, with the work that defenses have done on them so far."""

    images: Tensor
    shared: SharedWork = field(default_factory=SharedWork)

    @cached_property
    def key(self) -> str:
        return digest(to_bytes(self.images))

    @torch.no_grad()
    def defended(
        self, defense: Defense, draw: Hashable, clean: Batch, progress: Progress
    ) -> Reconstruction:
        """An attacked image gets its clean image's draw, so only the attack sets them apart."""
        result = defense.reconstruct(
            self.images,
            draw,
            drawn_for=clean.images,
            shared=self.shared,
            keep_patches=True,
            progress=progress,
        )
        return Reconstruction(round_to_8_bits(result.images), result.patches)
