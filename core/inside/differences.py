"""Pictures of the difference between two images."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

SPECTRUM_RANGE_DB = 60
_GAINS = (1, 2, 3, 5, 8, 10, 15, 20, 30, 50, 100)


def amplification(*differences: Tensor) -> int:
    """The largest round gain at which 99% of the changed values in each still fit the picture."""
    peak = 0.0
    for each in differences:
        # Differences of 8-bit images have few values, and counting them is quicker than sorting.
        counts = (each.abs() * 255).round().long().flatten().bincount()[1:].cumsum(0)
        if len(counts):
            peak = max(peak, (int((counts < 0.99 * counts[-1]).sum()) + 1) / 255)
    peak = peak or 1
    return max(gain for gain in _GAINS if gain == 1 or gain * peak <= 0.5)


def amplified(difference: Tensor, gain: int) -> Tensor:
    """Mid-grey stands for no change."""
    return (0.5 + gain * difference).clamp(0, 1)


def spectra(differences: Sequence[Tensor]) -> Tensor:
    """[N, 1, H, W] log power, low frequencies central, from 0 to 1 on one scale for all."""
    power = torch.fft.fft2(torch.stack(list(differences))).abs().square().mean(1, keepdim=True)
    decibels = 10 * torch.fft.fftshift(power, dim=(2, 3)).clamp_min(1e-12).log10()
    floor = decibels.max().clamp_min(0) - SPECTRUM_RANGE_DB
    scaled: Tensor = ((decibels - floor) / SPECTRUM_RANGE_DB).clamp(0, 1)
    return scaled


def with_unmatched_marked(
    image: Tensor, matches: Tensor, colour: Tensor, tile: int | None
) -> Tensor:
    """`image` in grey, hatched in `colour` where patches, or tiles of `tile`, do not match."""
    _, height, width = image.shape
    size = (height, width) if tile is None else tuple(tile * side for side in matches.shape)
    grid = functional.interpolate(matches[None, None].float(), size, mode="nearest-exact")
    unmatched = 1 - grid[0, :, :height, :width]
    stripes = (torch.arange(height)[:, None] + torch.arange(width)) % 4 < 2
    grey = (0.25 + 0.75 * image.mean(0, keepdim=True)).expand(3, -1, -1)
    return grey.lerp(colour.view(3, 1, 1), unmatched * (0.55 + 0.45 * stripes))
