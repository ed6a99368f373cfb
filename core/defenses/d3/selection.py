"""Algorithm 2 of the D3 paper, for one level: keep the candidates unlike every atom so far."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...linalg import inner_products

ZERO_NORM = 1e-3  # Far below one 8-bit level in one pixel, and far above float32 rounding.
_STEP = 128


def select_atoms(
    blocks: Iterable[Tensor], size: int, diversity: float, report: Callable[[int], None]
) -> Tensor:
    """Up to `size` unit atoms: those that testing the candidates one at a time would accept.

    A candidate is accepted if its sine to every earlier atom is over `diversity`.
    """
    max_cosine = math.sqrt(1 - diversity**2)
    atoms, count = torch.empty(0), 0
    for block in blocks:
        if not count:
            atoms = block.new_zeros(size + _STEP, block.shape[1])
        norms = torch.linalg.vector_norm(block, dim=1, keepdim=True)
        candidates = (block / norms)[norms[:, 0] > ZERO_NORM]
        if diversity > 0:
            candidates = _unlike_atoms(candidates, atoms, count, max_cosine)
            candidates = _unlike_each_other(candidates, max_cosine)
        accepted = candidates[: size - count]
        atoms[count : count + len(accepted)] = accepted
        count += len(accepted)
        report(count)
        if count == size:
            break
    return atoms[:count].clone()


def _cosines(candidates: Tensor, atoms: Tensor) -> Tensor:
    """Absolute cosines. Rows are padded to a round count, so that few kernels get compiled."""
    padded = functional.pad(candidates, (0, 0, 0, -len(candidates) % 32))
    return inner_products(padded, atoms)[: len(candidates)].abs_()


def _unlike_atoms(candidates: Tensor, atoms: Tensor, count: int, max_cosine: float) -> Tensor:
    """Most candidates resemble one of the first atoms, so drop them before trying the rest."""
    start = 0
    while start < count and len(candidates):
        stop = start + min(max(start, _STEP), 1024, math.ceil((count - start) / _STEP) * _STEP)
        candidates = candidates[_cosines(candidates, atoms[start:stop]).amax(1) < max_cosine]
        start = stop
    return candidates


def _unlike_each_other(candidates: Tensor, max_cosine: float) -> Tensor:
    padded = functional.pad(candidates, (0, 0, 0, -len(candidates) % 32))
    count = len(candidates)
    alike = (_cosines(padded, padded)[:count, :count] >= max_cosine).triu_(1).cpu().numpy()
    rejected = np.zeros(count, dtype=bool)
    for index in np.flatnonzero(alike.any(axis=1)):
        if not rejected[index]:
            rejected |= alike[index]
    return candidates[torch.from_numpy(~rejected)]
