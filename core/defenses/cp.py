"""CP decomposition, from the same paper as Tucker: an image as a sum of rank-one components."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..digest import generator
from ..pixels import Shape
from .base import Call
from .low_rank import LowRank, random_factors, rank_parameter, vertical_patterns

_SWEEPS = 16
_RANDOM_START_SWEEPS = 30
_RELAXATION = 1.7
_RIDGE = 1e-5

Factors = tuple[Tensor, Tensor, Tensor]
"""Vertical [N, H, r], horizontal [N, W, r] and colour [N, C, r]."""


@dataclass(frozen=True)
class CP(LowRank):
    name = "cp"
    title = "CP (low rank)"
    summary = "Rebuilds the image as a sum of a few simple column × row × colour patterns."
    position = 1

    rank: int = rank_parameter(60)

    @classmethod
    def suited_to(cls, shape: Shape) -> dict[str, dict[str, Any]]:
        stops = tuple(range(1, max(shape[1:]) + 1))
        return {"rank": {"default": max(1, int(0.4 * sum(shape) / 3)), "stops": stops}}

    def approximate(self, images: Tensor, call: Call) -> Tensor:
        if self.rank >= _full_rank(images.shape[1:]):
            return images
        vertical, horizontal, colour = self.factors(images, call)
        return (vertical[:, None] * colour[:, :, None]) @ horizontal.mT[:, None]

    def factors(self, images: Tensor, call: Call) -> Factors:
        if self.randomized:
            vertical, colour = (
                random_factors(call, images.shape[i], self.rank, images) for i in (2, 1)
            )
            return _alternating_least_squares(images, vertical, colour, _RANDOM_START_SWEEPS)
        return _alternating_least_squares(images, *_repeatable_start(images, self.rank), _SWEEPS)

    def tensorly_solver(self, shape: Sequence[int]) -> Callable[..., Any]:
        from tensorly.decomposition import parafac

        # Without the ridge, a flat image gives a singular system.
        return functools.partial(parafac, rank=min(self.rank, _full_rank(shape)), l2_reg=1e-8)


def _full_rank(shape: Sequence[int]) -> int:
    """The rank at which any tensor of this shape is exact."""
    smallest, middle, _ = sorted(shape)
    return smallest * middle


def _repeatable_start(images: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The image's strongest vertical patterns, in slightly tinted greys.

    Components of one and the same colour would start on a saddle point.
    """
    count, channels, height, _ = images.shape
    random = generator("cp")
    colour = 1 + 0.5 * torch.randn(rank, channels, generator=random).T
    further = torch.randn(height, max(0, rank - height), generator=random).to(images)
    patterns = vertical_patterns(images, rank, precise=False)
    vertical = torch.cat([patterns, further.expand(count, -1, -1) / height**0.5], 2)
    return vertical, colour.to(images).expand(count, -1, -1)


def _alternating_least_squares(
    images: Tensor, vertical: Tensor, colour: Tensor, sweeps: int
) -> Factors:
    """A fixed number of sweeps, so that an image's result does not depend on its batch."""
    count, channels, height, width = images.shape
    by_row = images.reshape(count, channels * height, width)
    by_column = images.mT.reshape(count, channels * width, height)

    def best_horizontal() -> Tensor:
        along_columns = (by_column @ vertical).unflatten(1, (channels, width))
        return _solve((along_columns * colour[:, :, None]).sum(1), _gram(vertical) * _gram(colour))

    horizontal = best_horizontal()
    for sweep in range(sweeps):
        # Overshooting each solution converges several times faster; the last sweep settles.
        step = _RELAXATION if sweep < sweeps - 1 else 1
        along_rows = (by_row @ horizontal).unflatten(1, (channels, height))
        gram = _gram(horizontal)
        solved = _solve((along_rows * colour[:, :, None]).sum(1), gram * _gram(colour))
        vertical = vertical.lerp(solved, step)
        solved = _solve((along_rows * vertical[:, None]).sum(2), gram * _gram(vertical))
        colour = colour.lerp(solved, step)
        horizontal = horizontal.lerp(best_horizontal(), step)
    return vertical, horizontal, colour


def _gram(factor: Tensor) -> Tensor:
    return factor.mT @ factor


def _solve(target: Tensor, gram: Tensor) -> Tensor:
    """`target @ inverse(gram)`. The ridge keeps components that a flat image leaves empty solvable."""
    diagonal = gram.diagonal(dim1=1, dim2=2)
    diagonal += _RIDGE * diagonal + 1e-7
    root, _ = torch.linalg.cholesky_ex(gram)
    return target @ torch.cholesky_inverse(root)
