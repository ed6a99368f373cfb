"""Tucker decomposition with ranks (r, r, C), from "Applying Tensor Decomposition for the
Robustness against Adversarial Attack" (Cho et al.)."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
lazy from tensorly.decomposition import tucker

from ..compute.linalg import leading_span
from ..data.pixels import Shape
from .base import DefenseContext
from .low_rank import (
    LowRank,
    random_factors,
    rank_parameter,
    side_by_side,
    with_gradient_of_projection,
)


@dataclass(frozen=True)
class Tucker(LowRank):
    name = "tucker"
    title = "Tucker (low rank)"
    summary = "Keeps only the strongest vertical and horizontal patterns of the image."
    position = 2

    rank: int = rank_parameter(90)

    @classmethod
    def suited_to(cls, shape: Shape) -> dict[str, dict[str, Any]]:
        side = max(shape[1:])
        return {"rank": {"default": max(1, round(0.4 * side)), "stops": tuple(range(1, side + 1))}}

    def approximate(self, images: Tensor, context: DefenseContext) -> Tensor:
        vertical, horizontal = self.factors(images.detach(), context)
        core = vertical.mT[:, None] @ images.detach() @ horizontal[:, None]
        result = vertical[:, None] @ core @ horizontal.mT[:, None]
        return with_gradient_of_projection(result, images, vertical, horizontal)

    def factors(self, images: Tensor, context: DefenseContext) -> tuple[Tensor, Tensor]:
        """Orthonormal [N, H, r] and [N, W, r]: a sequentially truncated HOSVD, then HOOI sweeps."""
        if self.randomized:
            start = random_factors(context, images.shape[2], self.rank, images)
            vertical, sweeps = torch.linalg.qr(start.cpu()).Q.to(images), 3
        else:
            vertical = leading_span(side_by_side(images), self.rank)
            # Sweeps gain over 1% only at the lowest and highest ranks.
            sweeps = 2 if self.rank <= 8 else int(self.rank > min(images.shape[2:]) / 2)
        horizontal = self._best_against(images, vertical)
        for _ in range(sweeps):
            vertical = self._best_against(images.mT, horizontal)
            horizontal = self._best_against(images, vertical)
        return vertical, horizontal

    def _best_against(self, images: Tensor, other: Tensor) -> Tensor:
        return leading_span(side_by_side(images.mT @ other[:, None]), self.rank)

    def tensorly_solver(self, shape: Sequence[int]) -> Callable[..., Any]:

        height, width, channels = shape
        ranks = [min(self.rank, height, width * channels), min(self.rank, width, height * channels)]
        return functools.partial(tucker, rank=[*ranks, min(channels, ranks[0] * ranks[1])])
