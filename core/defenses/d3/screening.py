"""A cheap estimate of every inner product, good enough to rule out nearly all atoms.

Atoms and residuals are projected onto the dictionary's leading directions and multiplied in low
precision. Each estimate has a margin for what was rounded and what was projected away, and an atom
stays on the shortlist if, within the margins, it could be the best.
"""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...compute.linalg import inner_products
from ...storage.digest import generator

BLOCK = 128  # Atoms are ruled out a block at a time first.
_ROUNDING_MARGIN = 3.0  # In standard deviations of the rounding error.
_LONGEST_SHORTLIST = 1 / 40  # Of the atoms. Past this, a dense product is quicker.


@functools.cache
def screening_dtype(device: torch.device) -> torch.dtype:
    """The narrowest type that this device multiplies quickly."""
    if device.type == "cuda":
        return torch.float16
    # Without VNNI, torch's int8 product is a plain loop.
    has_int8 = torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()
    return torch.int8 if has_int8 else torch.float32


def leading_basis(atoms: Tensor) -> Tensor:
    """Orthonormal rows that span most of the atoms' energy, mixed so each carries a like share."""
    size = atoms.shape[1]
    kept = min(size, 64 * math.ceil(max(size / 3, 128) / 64))
    random = generator("screening")
    basis = torch.randn(kept, size, generator=random).to(atoms)
    sample = atoms[:: max(1, len(atoms) // 5000)].T.contiguous()
    covariance = inner_products(sample, sample)
    for _ in range(2):
        basis = torch.linalg.qr(inner_products(covariance, basis)).Q.T
    mixing = torch.linalg.qr(torch.randn(kept, kept, generator=random)).Q.to(atoms)
    return inner_products(mixing, basis.T)


@dataclass(frozen=True)
class Shortlist:
    """Pairs of a residual's row and an atom, and the rows for which too many atoms stayed in."""

    rows: Tensor
    atoms: Tensor
    undecided: Tensor


@dataclass(frozen=True)
class Screen:
    """Atoms sorted by their `leftover` norm outside `basis`, so that a block's margin is tight."""

    basis: Tensor
    codes: Tensor
    step: float  # What 1 in `codes` stands for.
    leftover: Tensor
    index: Tensor  # Each row's place in the dictionary.

    @classmethod
    def of(cls, atoms: Tensor, basis: Tensor, dtype: torch.dtype) -> Screen:
        projected = inner_products(atoms, basis)
        leftover, index = (1 - projected.square().sum(1)).clamp_min(0).sqrt().sort(descending=True)
        codes, step = _encode(projected[index], projected.abs().max(), dtype)
        return cls(basis, codes, float(step), leftover, index)

    def among(self, allowed: Tensor) -> Screen:
        """The screen of only those atoms for which `allowed` is true."""
        rows = allowed[self.index].nonzero()[:, 0]
        codes = self.codes.index_select(0, rows)
        return Screen(self.basis, codes, self.step, self.leftover[rows], self.index[rows])

    def shortlist(self, residuals: Tensor, places: int, cosine: float) -> Shortlist:
        """The atoms that may be among the best `places` for each residual.

        `cosine` is how well the parts of an atom and a residual outside the basis may agree.
        """
        codes, margins = self._encode_residuals(residuals, cosine)
        count = len(self.codes)
        atoms = functional.pad(self.codes, (0, 0, 0, -count % BLOCK)).T
        blocks = atoms.shape[1] // BLOCK
        # On a CPU, one tile of scores should stay in the processor's cache.
        tile = max(64, (3 * 2**20 if codes.is_cpu else 2**28) // atoms.shape[1] // 64 * 64)
        is_int8 = codes.dtype == torch.int8
        buffer = codes.new_empty(tile, atoms.shape[1], dtype=torch.int32 if is_int8 else None)
        found = []
        for start in range(0, len(codes), tile):
            part, margin = codes[start : start + tile], margins[start : start + tile]
            scores = _multiply(part, atoms, buffer[: len(part)]).abs_().view(-1, blocks, BLOCK)
            peaks = scores.amax(2)
            certain = peaks - margin
            floor = certain.amax(1, True) if places == 1 else certain.topk(places)[0][:, -1:]
            needed = (floor - margin).to(scores.dtype).flatten()
            open_blocks = (peaks.flatten() >= needed).nonzero()[:, 0]
            in_reach = (
                scores.view(-1, BLOCK).index_select(0, open_blocks) >= needed[open_blocks, None]
            )
            which, offset = in_reach.nonzero().unbind(1)
            found.append((open_blocks[which] + start * blocks) * BLOCK + offset)
        pairs = torch.cat(found)
        rows, columns = pairs // atoms.shape[1], pairs % atoms.shape[1]
        undecided = rows.bincount(minlength=len(codes)) > _LONGEST_SHORTLIST * count
        keep = (columns < count) & ~undecided[rows]
        return Shortlist(rows[keep], self.index[columns[keep]], undecided.nonzero()[:, 0])

    def _encode_residuals(self, residuals: Tensor, cosine: float) -> tuple[Tensor, Tensor]:
        """Their codes, and [residuals, blocks] margins in the units of the codes' products."""
        projected = inner_products(residuals, self.basis)
        norms = torch.linalg.vector_norm(residuals, dim=1, keepdim=True)
        kept = torch.linalg.vector_norm(projected, dim=1, keepdim=True)
        leftover = (norms.square() - kept.square()).clamp_min(0).sqrt()
        peaks = projected.abs().amax(1, keepdim=True).clamp_min(1e-20)
        codes, steps = _encode(projected, peaks, self.codes.dtype)
        if codes.dtype == torch.int8:
            rounding = ((steps.square() + (kept * self.step).square()) / 12).sqrt()
        else:
            rounding = kept * max(torch.finfo(codes.dtype).eps / 2, 1e-6)
        margins = _ROUNDING_MARGIN * rounding + cosine * leftover * self.leftover[::BLOCK]
        return codes, margins / (steps * self.step)


def _encode(values: Tensor, peak: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    if dtype == torch.int8:
        return (values * (127 / peak)).round_().to(dtype), peak / 127
    return (values / peak).to(dtype), peak


def _multiply(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    if left.dtype == torch.int8:
        return torch._int_mm(left, right, out=out)
    if left.dtype == torch.float32:
        return inner_products(left, right.T)
    return torch.mm(left, right, out=out)
