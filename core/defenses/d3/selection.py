"""Algorithm 2 of the D3 paper, for one level: keep the candidates unlike every atom so far."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...compute.device import has_fast_bfloat16
from ...compute.linalg import inner_products

ZERO_NORM = 1e-3  # Far below one 8-bit level in one pixel, and far above float32 rounding.
_STEP = 128


def select_atoms(
    blocks: Iterable[Tensor], size: int, diversity: float, report: Callable[[int], None]
) -> Tensor:
    """Up to `size` unit atoms: those that testing the candidates one at a time would accept.

    A candidate is accepted if its sine to every earlier atom is over `diversity`.
    """
    max_cosine = math.sqrt(1 - diversity**2)
    atoms, rough_atoms, count = torch.empty(0), torch.empty(0), 0
    for block in blocks:
        if not count:
            atoms = block.new_zeros(size + _STEP, block.shape[1])
            rough_atoms = atoms.bfloat16() if block.is_cpu and has_fast_bfloat16() else atoms
        norms = torch.linalg.vector_norm(block, dim=1, keepdim=True)
        candidates = block / norms
        if norms.min() <= ZERO_NORM:
            candidates = candidates[norms[:, 0] > ZERO_NORM]
        if diversity > 0:
            candidates = _unlike_atoms(candidates, atoms, rough_atoms, count, max_cosine)
            candidates = _unlike_each_other(candidates, max_cosine)
        accepted = candidates[: size - count]
        atoms[count : count + len(accepted)] = rough_atoms[count : count + len(accepted)] = accepted
        count += len(accepted)
        report(count)
        if count == size:
            break
    return atoms[:count].clone()


def _padded(rows: Tensor) -> Tensor:
    """A round number of rows, so that few kernels get compiled."""
    return functional.pad(rows, (0, 0, 0, -len(rows) % 32))


def _cosines(candidates: Tensor, atoms: Tensor) -> Tensor:
    return inner_products(_padded(candidates), atoms)[: len(candidates)].abs_()


def _unlike_atoms(
    candidates: Tensor, atoms: Tensor, rough_atoms: Tensor, count: int, max_cosine: float
) -> Tensor:
    """Most candidates resemble one of the first atoms, so drop them before trying the rest."""
    rough, rows = candidates.to(rough_atoms.dtype), torch.arange(len(candidates)).to(atoms.device)
    # The most that rounding two unit vectors and their product can change a cosine.
    margin, start = 1.6 * torch.finfo(rough.dtype).eps, 0
    while start < count and len(rows):
        stop = start + min(max(start, _STEP), 1024, math.ceil((count - start) / _STEP) * _STEP)
        largest = _cosines(rough.index_select(0, rows), rough_atoms[start:stop]).amax(1).float()
        unsure = ((largest - max_cosine).abs() <= margin).nonzero()[:, 0]
        if len(unsure):
            largest[unsure] = _cosines(candidates[rows[unsure]], atoms[start:stop]).amax(1)
        rows, start = rows[largest < max_cosine], stop
    return candidates.index_select(0, rows)


def _unlike_each_other(candidates: Tensor, max_cosine: float) -> Tensor:
    padded, count = _padded(candidates), len(candidates)
    alike = (_cosines(padded, padded)[:count, :count] >= max_cosine).triu_(1).cpu().numpy()
    rejected = np.zeros(count, dtype=bool)
    for index in np.flatnonzero(alike.any(axis=1)):
        if not rejected[index]:
            rejected |= alike[index]
    return candidates[torch.from_numpy(~rejected)]
