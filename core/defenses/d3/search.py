"""Finding each residual's best atom in one level's dictionary."""

import math
from functools import cached_property

import torch
from torch import Tensor

from ...compute.linalg import inner_products, paired_products, row_argmax
from .pursuit import Choice
from .screening import Screen, leading_basis, screening_dtype

_FEWEST_TO_SCREEN = 1200
_FEWEST_ROWS_ON_CUDA = 6000  # Under this, its many small steps take longer than a dense product.
_PARTS = 5


def _likely_cosine(atoms: int, level: int) -> float:
    """Loses the best atom for about 4 residuals in 10,000. More atoms and late levels need more."""
    return 0.27 + 0.09 * math.log2(max(1, atoms / 10_000)) + 0.03 * max(0, level - 3)


def screening_basis(atoms: Tensor) -> Tensor:
    """What `AtomSearch` needs besides the atoms: empty where screening would not pay."""
    return leading_basis(atoms) if len(atoms) >= _FEWEST_TO_SCREEN else atoms[:0].clone()


class AtomSearch:
    """The atom with the largest absolute inner product: shortlisted cheaply, decided in float32."""

    def __init__(self, atoms: Tensor, basis: Tensor, level: int = 0) -> None:
        self.atoms, self._cosine = atoms, _likely_cosine(len(atoms), level)
        self._cosine += 0.06 * atoms.is_cuda  # There, a longer shortlist costs next to nothing.
        self._basis, self._dtype = basis, screening_dtype(atoms.device)

    @cached_property
    def _screen(self) -> Screen | None:
        if not len(self._basis) or self.atoms.is_mps:  # MPS has no sampled product.
            return None
        return Screen.of(self.atoms, self._basis, self._dtype)

    def best(self, residuals: Tensor) -> Choice:
        return self._choose(residuals, None, None)

    def surely_best(self, residuals: Tensor) -> Choice:
        """With the widest margins. In learning, one other choice would change all later atoms."""
        return self._choose(residuals, None, None, cosine=1)

    def randomized(self, residuals: Tensor, random: torch.Generator) -> Choice:
        """For each residual, one of the best two among a random fifth of the atoms.

        The atoms are dealt into five random parts, and each residual draws one of them.
        """
        parts = min(_PARTS, len(self.atoms))
        part_of_atom = (torch.randperm(len(self.atoms), generator=random) % parts).to(
            residuals.device
        )
        part_of_row = torch.randint(parts, (len(residuals),), generator=random).to(residuals.device)
        second = (torch.rand(len(residuals), generator=random) < 0.5).to(residuals.device)
        index, coefficient = torch.empty_like(part_of_row), residuals.new_empty(len(residuals))
        for part in range(parts):
            rows = (part_of_row == part).nonzero()[:, 0]
            if len(rows):
                index[rows], coefficient[rows] = self._choose(
                    residuals.index_select(0, rows), part_of_atom == part, second[rows]
                )
        return index, coefficient

    def _choose(
        self,
        residuals: Tensor,
        allowed: Tensor | None,
        second: Tensor | None,
        cosine: float | None = None,
    ) -> Choice:
        """The best of the `allowed` atoms, or the runner-up for the rows marked `second`."""
        is_few = residuals.is_cuda and len(residuals) < _FEWEST_ROWS_ON_CUDA
        screen = None if is_few else self._screen
        if screen and allowed is not None:
            screen = screen.among(allowed)
        if not screen or len(screen.codes) < _FEWEST_TO_SCREEN:
            return self._dense(residuals, allowed, second)
        shortlist = screen.shortlist(residuals, 1 if second is None else 2, cosine or self._cosine)
        index, coefficient = self._rescore(residuals, shortlist.rows, shortlist.atoms, second)
        if len(rows := shortlist.undecided):
            index[rows], coefficient[rows] = self._dense(
                residuals[rows], allowed, None if second is None else second[rows]
            )
        return index, coefficient

    def _rescore(
        self, residuals: Tensor, rows: Tensor, atoms: Tensor, second: Tensor | None
    ) -> Choice:
        count = len(residuals)
        if not len(rows):
            return rows.new_zeros(count), residuals.new_zeros(count)
        atoms = (rows * len(self.atoms) + atoms).sort().values % len(self.atoms)
        products = paired_products(residuals, self.atoms, rows, atoms)
        sizes = products.abs()
        winners = _first_largest(sizes, rows, count)
        if second is not None:
            is_winner = winners[rows] == torch.arange(len(rows), device=rows.device)
            winners = _first_largest(sizes.masked_fill(is_winner & second[rows], -1), rows, count)
        return atoms[winners], products[winners]

    def _dense(self, residuals: Tensor, allowed: Tensor | None, second: Tensor | None) -> Choice:
        names = None if allowed is None else allowed.nonzero()[:, 0]
        atoms = self.atoms if names is None else self.atoms.index_select(0, names)
        tile = max(256, (2**21 if atoms.is_cpu else 2**27) // len(atoms))
        indices, coefficients = [], []
        for start in range(0, len(residuals), tile):
            products = inner_products(residuals[start : start + tile], atoms)
            sizes = products.abs()
            index = row_argmax(sizes)
            if second is not None:
                runner_up = row_argmax(sizes.scatter_(1, index[:, None], -1))
                index = torch.where(second[start : start + tile], runner_up, index)
            indices.append(index if names is None else names[index])
            coefficients.append(products.gather(1, index[:, None])[:, 0])
        return torch.cat(indices), torch.cat(coefficients)


def _first_largest(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The position of each group's largest value; for an empty group, the last position of all."""
    last = len(values) - 1
    largest = values.new_full((count,), -1).scatter_reduce_(0, groups, values, "amax")
    positions = torch.arange(len(values), device=values.device).where(
        values == largest[groups], last
    )
    return groups.new_full((count,), last).scatter_reduce_(0, groups, positions, "amin")
