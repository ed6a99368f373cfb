"""Algorithm 1 of the D3 paper: matching pursuit with one dictionary a level."""

from collections.abc import Callable, Sequence

from torch import Tensor

type Choice = tuple[Tensor, Tensor]
"""For each residual, the index of an atom and their inner product."""

type Chooser = Callable[[Tensor], Choice]


def matching_pursuit(
    patches: Tensor, dictionaries: Sequence[Tensor], choosers: Sequence[Chooser]
) -> Tensor:
    """Rebuild each row of `patches` from one atom of each dictionary."""
    residuals = patches.clone()
    for atoms, choose in zip(dictionaries, choosers, strict=True):
        index, coefficient = choose(residuals)
        residuals.addcmul_(atoms.index_select(0, index), coefficient[:, None], value=-1)
    return patches - residuals
