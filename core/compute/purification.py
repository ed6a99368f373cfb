"""Leading singular vectors from matrix products alone, for batches on a GPU.

A GPU's eigensolver takes one large matrix at a time, but it multiplies a whole batch at once.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..storage.digest import generator

LARGEST_BATCHED = 32  # The largest matrices that CUDA's eigensolver takes as one batch.
_TOLERANCE = 1e-7


def span_by_purification(matrices: Tensor, count: int) -> Tensor:
    """[N, M, count]: an orthonormal basis of the leading left singular vectors, in no order."""
    return _basis(_projectors(_gram(matrices), [count])[:, 0], count).to(matrices)


def directions_by_purification(matrices: Tensor, count: int) -> Tensor:
    """The vectors themselves, strongest first. `count` must be at most half of M.

    The spectrum is cut into bands that are narrow enough for the batched eigensolver.
    """
    gram, bands = _gram(matrices), math.ceil(count / LARGEST_BATCHED)
    width = math.ceil(count / bands)
    nested = _projectors(gram, [width * (band + 1) for band in range(bands)])
    bases = _basis(nested.diff(dim=1, prepend=torch.zeros_like(nested[:, :1])), width)
    rotations: Tensor = torch.linalg.eigh(bases.mT @ gram[:, None] @ bases).eigenvectors
    return (bases @ rotations.flip(3)).transpose(1, 2).flatten(2)[..., :count].to(matrices)


def _gram(matrices: Tensor) -> Tensor:
    """In float64, with distinct eigenvalues between 0 and 1."""
    doubles = matrices.double()
    gram = doubles @ doubles.mT
    diagonal = gram.diagonal(dim1=1, dim2=2)
    gram /= 1.001 * diagonal.sum(1)[:, None, None] + 1e-30
    # Breaks the ties among a flat image's zero eigenvalues.
    diagonal += torch.linspace(1e-11, 2e-11, gram.shape[1], dtype=gram.dtype, device=gram.device)
    return gram


def _projectors(gram: Tensor, counts: Sequence[int]) -> Tensor:
    """[N, len(counts), M, M]: for each count, the projector onto that many leading eigenvectors.

    Niklasson's purification (2002) pushes those eigenvalues to 1 and the others to 0, by taking X²
    if the trace is too large, and else 2X − X². The second is I − (X − I)², so by keeping either X
    or its complement I − X, every step is one squaring.
    """
    size = gram.shape[1]
    current = gram.repeat_interleave(len(counts), 0)
    wanted = gram.new_tensor(counts).repeat(len(gram))[:, None]
    # Within the tolerance the two steps take turns, which keeps rounding errors from growing.
    limit, limit_of_complement = wanted + _TOLERANCE, size - wanted + _TOLERANCE
    is_complement = torch.zeros_like(wanted, dtype=torch.bool)
    for step in range(400):
        diagonal = current.diagonal(dim1=1, dim2=2)
        trace = diagonal.sum(1, keepdim=True)
        target = limit_of_complement.where(is_complement, limit)
        # Each look makes the host wait, and a batch of photos is seldom done sooner.
        if step >= 44 and step % 4 == 0:
            impurity = trace - current.flatten(1).norm(dim=1, keepdim=True).square()
            if (impurity.abs() + (trace - target).abs()).max() < 10 * _TOLERANCE:
                break
        should_flip = trace < target
        diagonal.add_(should_flip, alpha=-1)
        is_complement ^= should_flip
        current = torch.bmm(current, current)
    current.diagonal(dim1=1, dim2=2).add_(is_complement, alpha=-1)
    return current.where(~is_complement[..., None], -current).view(-1, len(counts), size, size)


def _basis(projectors: Tensor, rank: int) -> Tensor:
    """Orthonormal columns that span each projector's range."""
    start = torch.randn(projectors.shape[-1], rank, generator=generator("span")).to(projectors)
    # Projected twice, since orthonormalising magnifies what a projector lets through by mistake.
    mixed = projectors @ (projectors @ start)
    lower = torch.linalg.cholesky_ex(mixed.mT @ mixed).L
    basis: Tensor = torch.linalg.solve_triangular(lower, mixed.mT, upper=False).mT
    return basis
