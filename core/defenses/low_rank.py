"""What CP and Tucker share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
lazy import tensorly

from ..compute.linalg import leading_directions
from ..data.pixels import straight_through
from ..settings.parameters import parameter
from .base import DefenseContext, DefenseSettings


def rank_parameter(default: int) -> Any:
    return parameter(
        default,
        "Rank",
        "How many components are kept; more keep more of the image, and more of the attack.",
        symbol="r",
        low=1,
        high=1024,
    )


@dataclass(frozen=True)
class LowRank(DefenseSettings):
    main_parameter = "rank"
    gradient = "both"

    rank: int = rank_parameter(1)
    randomized: bool = parameter(
        False,
        "Randomised",
        "Start from fresh random factors on each call, as the paper does.",
        advanced=True,
    )
    solver: str = parameter(
        "fast",
        "Solver",
        "DefenseLab's batched solver, or TensorLy, the slower one that the paper used.",
        choices=("fast", "tensorly"),
        advanced=True,
    )

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        if self.solver == "fast":
            return self.approximate(images, context)
        result = self._with_tensorly(images, context)
        return (
            straight_through(result, self.approximate(images, context))
            if images.requires_grad
            else result
        )

    def approximate(self, images: Tensor, context: DefenseContext) -> Tensor:
        raise NotImplementedError

    def tensorly_solver(self, shape: Sequence[int]) -> Callable[..., Any]:
        """TensorLy's decomposition for an [H, W, C] array, with this rank filled in."""
        raise NotImplementedError

    def _with_tensorly(self, images: Tensor, context: DefenseContext) -> Tensor:

        results = []
        for index, image in enumerate(images.detach().permute(0, 2, 3, 1).cpu().double().numpy()):
            context.progress(index / len(images), "Decomposing with TensorLy")
            seed = 0
            if self.randomized:
                seed = int(torch.randint(2**31, (), generator=context.generators[index]))
            if not image.any():  # TensorLy divides by the image's norm.
                results.append(image)
                continue
            with tensorly.backend_context("numpy", local_threadsafe=True):
                solve = self.tensorly_solver(image.shape)
                factors = solve(
                    image, init="random" if self.randomized else "svd", random_state=seed
                )
                results.append(factors.to_tensor())
        return torch.from_numpy(np.stack(results)).permute(0, 3, 1, 2).to(images)


def random_factors(context: DefenseContext, rows: int, rank: int, like: Tensor) -> Tensor:
    """[N, rows, rank], each image's from its own generator."""
    return torch.stack([torch.randn(rows, rank, generator=each) for each in context.generators]).to(
        like
    )


def side_by_side(images: Tensor) -> Tensor:
    """[N, H, C*W]."""
    return images.transpose(1, 2).flatten(2)


def vertical_patterns(images: Tensor, count: int, *, precise: bool = True) -> Tensor:
    """[N, H, count]: the leading left singular vectors of an image's channels laid side by side."""
    return leading_directions(side_by_side(images), count, precise=precise)


def with_gradient_of_projection(
    result: Tensor, images: Tensor, vertical: Tensor, horizontal: Tensor
) -> Tensor:
    """`result`, with the gradient of the projection onto the span of its factors, held still."""
    if not images.requires_grad:
        return result
    down, across = (
        torch.linalg.qr(factor.cpu()).Q.to(images)[:, None] for factor in (vertical, horizontal)
    )
    return straight_through(result, down @ (down.mT @ images @ across) @ across.mT)
