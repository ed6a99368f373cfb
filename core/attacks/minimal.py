"""The smallest perturbation that still fools the victim after rounding to 8 bits."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..data.pixels import LEVEL, linf_norms, round_to_8_bits
from .base import AttackContext

_TOLERANCE = 0.03


def smallest_success(
    context: AttackContext,
    attempt: Callable[[Tensor, Tensor], Tensor],
    start: float,
    limit: float,
    whole: bool,
) -> Tensor:
    """Grow a size from `start` until it succeeds, then bisect. Zero if it never does, or need not.

    `attempt(rows, sizes)` gives 8-bit candidates for those rows. `whole` keeps sizes whole numbers.
    """
    best = context.images.clone()
    failed = torch.zeros(len(best), device=best.device)
    worked, size = failed + torch.inf, failed + start
    active = ~context.fools(best)
    while active.any():
        context.progress(1, "Finding the smallest change that survives rounding")
        rows = active.nonzero()[:, 0]
        candidates = attempt(rows, size[rows].view(-1, 1, 1, 1))
        success = context[rows].fools(candidates)
        best[rows[success]] = candidates[success]
        worked[rows[success]], failed[rows[~success]] = size[rows[success]], size[rows[~success]]
        size = torch.where(worked.isinf(), (1.5 * failed).clamp_max(limit), (failed + worked) / 2)
        size = size.ceil() if whole else size
        gap = 1 if whole else _TOLERANCE * failed.clamp_min(start / 100)
        active &= (failed < limit) & (worked - failed > gap)
    return best - context.images


def smallest_multiple(context: AttackContext, directions: Tensor, whole: bool = False) -> Tensor:
    """Search along `directions`, sized by the levels that their strongest pixel moves."""
    units = directions * (LEVEL / linf_norms(directions).clamp_min(1e-20))

    def attempt(rows: Tensor, sizes: Tensor) -> Tensor:
        return round_to_8_bits(context.images[rows] + sizes * units[rows])

    return smallest_success(context, attempt, start=1, limit=255 if whole else 2550, whole=whole)
