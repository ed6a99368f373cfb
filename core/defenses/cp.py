"""CP decomposition, from the same paper as Tucker: an image as a sum of rank-one components."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
lazy from tensorly.decomposition import parafac

from ..compute.linalg import batch_products
from ..data.pixels import Shape
from ..storage.digest import generator
from .base import DefenseContext
from .low_rank import (
    LowRank,
    random_factors,
    rank_parameter,
    vertical_patterns,
    with_gradient_of_projection,
)

_SWEEPS = 16
_SLOW_SWEEPS = 30  # From a random start, and at high ranks.
_RELAXATION = 1.7
_RIDGE = 2e-4

type Factors = tuple[Tensor, Tensor, Tensor]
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

    def approximate(self, images: Tensor, context: DefenseContext) -> Tensor:
        if self.rank >= _full_rank(images.shape[1:]):
            return images
        vertical, horizontal, colour = self.factors(images.detach(), context)
        result = (vertical[:, None] * colour[:, :, None]) @ horizontal.mT[:, None]
        return with_gradient_of_projection(result, images, vertical, horizontal)

    def factors(self, images: Tensor, context: DefenseContext) -> Factors:
        if self.randomized:
            vertical, colour = (
                random_factors(context, images.shape[i], self.rank, images) for i in (2, 1)
            )
            return _alternating_least_squares(images, vertical, colour, _SLOW_SWEEPS)
        if images.shape[1] == 1:  # A matrix, whose best fit is its truncated SVD.
            vertical = vertical_patterns(images, self.rank)
            return vertical, images[:, 0].mT @ vertical, torch.ones_like(vertical[:, :1])
        sweeps = _SWEEPS if self.rank <= min(images.shape[2:]) / 2 else _SLOW_SWEEPS
        return _alternating_least_squares(images, *_repeatable_start(images, self.rank), sweeps)

    def tensorly_solver(self, shape: Sequence[int]) -> Callable[..., Any]:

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

    def moved_horizontal(step: float) -> Tensor:
        along_columns = batch_products(by_column, vertical).unflatten(1, (channels, width))
        target = (along_columns * colour[:, :, None]).sum(1)
        return _towards_solution(horizontal, target, _gram(vertical) * _gram(colour), step)

    horizontal = images.new_zeros(count, width, vertical.shape[2])
    horizontal = moved_horizontal(1)
    for sweep in range(sweeps):
        # Overshooting each solution converges several times faster; the last sweep settles.
        step = _RELAXATION if sweep < sweeps - 1 else 1
        along_rows = batch_products(by_row, horizontal).unflatten(1, (channels, height))
        gram = _gram(horizontal)
        target = (along_rows * colour[:, :, None]).sum(1)
        vertical = _towards_solution(vertical, target, gram * _gram(colour), step)
        target = (along_rows * vertical[:, None]).sum(2)
        colour = _towards_solution(colour, target, gram * _gram(vertical), step)
        horizontal = moved_horizontal(step)
    return vertical, horizontal, colour


def _gram(factor: Tensor) -> Tensor:
    return torch.bmm(factor.mT, factor)


def _towards_solution(factor: Tensor, target: Tensor, gram: Tensor, step: float) -> Tensor:
    """Move `factor` towards the solution of `factor @ gram = target`.

    A flat image makes `gram` singular. The ridge damps only the move, so it biases nothing.
    """
    shortfall = torch.baddbmm(target, factor, gram, alpha=-1)
    gram.diagonal(dim1=1, dim2=2).mul_(1 + _RIDGE).add_(1e-7)
    lower = torch.linalg.cholesky_ex(gram).L
    if lower.is_cpu:
        inverse = torch.cholesky_inverse(lower)
    else:  # A GPU solves a batch of triangles at once, but inverts one matrix at a time.
        identity = torch.eye(lower.shape[1], device=lower.device).expand_as(lower)
        inverse = _gram(torch.linalg.solve_triangular(lower, identity, upper=False))
    return torch.baddbmm(factor, shortfall, inverse, alpha=step)
