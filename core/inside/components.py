"""Inside CP and Tucker: an image's components, and what each rank keeps."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import torch
from torch import Tensor

from ..compute.progress import Progress
from ..defenses.base import DefenseContext
from ..defenses.cp import CP
from ..defenses.low_rank import LowRank
from ..defenses.tucker import Tucker


@dataclass(frozen=True)
class Components:
    """Factors [H, r] and [W, r], strongest first, with CP's colours [C, r] or Tucker's core."""

    vertical: Tensor
    horizontal: Tensor
    mixing: Tensor

    def __len__(self) -> int:
        return min(self.vertical.shape[1], self.horizontal.shape[1])

    def first(self, count: int) -> Tensor:
        """The image from its first `count` components, not clipped."""
        vertical, horizontal = self.vertical[:, :count], self.horizontal[:, :count]
        if self.mixing.ndim == 3:
            return vertical @ self.mixing[:, :count, :count] @ horizontal.T
        return (vertical * self.mixing[:, None, :count]) @ horizontal.T


def _repeatable(settings: LowRank, **changes: int) -> LowRank:
    return replace(settings, randomized=False, solver="fast", **changes)


def components(settings: LowRank, image: Tensor) -> Components:
    plain = _repeatable(settings)
    if isinstance(plain, Tucker):
        vertical, horizontal = (each[0] for each in plain.factors(image[None], DefenseContext()))
        return Components(vertical.cpu(), horizontal.cpu(), (vertical.T @ image @ horizontal).cpu())
    assert isinstance(plain, CP)
    factors = [each[0].cpu() for each in plain.factors(image[None], DefenseContext())]
    order = _most_useful_first(image.cpu(), *factors)
    return Components(*(factor[:, order] for factor in factors))


def _most_useful_first(
    image: Tensor, vertical: Tensor, horizontal: Tensor, colour: Tensor
) -> list[int]:
    """CP's components have no order of their own, so take next whichever most lowers the error."""
    overlaps = (vertical.T @ vertical) * (horizontal.T @ horizontal) * (colour.T @ colour)
    fits = torch.einsum("chw,wr,hr,cr->r", image, horizontal, vertical, colour)
    gains, order = 2 * fits - overlaps.diagonal(), []
    for _ in range(len(gains)):
        order.append(best := int(gains.argmax()))
        gains -= 2 * overlaps[best]
        gains[best] = -torch.inf
    return order


def shares_kept(
    settings: LowRank, clean: Tensor, attacked: Tensor, ranks: Sequence[int], progress: Progress
) -> tuple[list[float], list[float]]:
    """At each rank: the share of the image's variance that is kept, and of the perturbation.

    The second is how far the defended image moves along the perturbation, over its length.
    """
    both, noise = torch.stack([clean, attacked]), attacked - clean
    variance = (clean - clean.mean()).square().sum().clamp_min(1e-12)
    of_image, of_noise = [], []
    for index, rank in enumerate(ranks):
        progress(index / len(ranks), "Decomposing at each rank")
        before, after = _repeatable(settings, rank=rank).apply(both, DefenseContext())
        of_image.append(max(0.0, float(1 - (before - clean).square().sum() / variance)))
        of_noise.append(
            float(((after - before) * noise).sum() / noise.square().sum().clamp_min(1e-12))
        )
    return of_image, of_noise
