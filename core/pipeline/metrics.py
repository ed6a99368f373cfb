"""What a defense does to images. Each takes batches [N, C, H, W] in [0, 1] and gives [N]."""

import torch
from torch import Tensor
from torch.nn import functional

from ..data.pixels import l2_norms
from ..defenses.base import Reconstruction
from ..settings.options import MATCH_TOLERANCE

TILE = 16


def reconstruction_error(clean: Tensor, defended: Tensor) -> Tensor:
    """‖x - T(x)‖ / ‖x‖. For a black image: 0 if it stays black, else 1."""
    error, size = l2_norms(clean - defended).flatten(), l2_norms(clean).flatten()
    return torch.where(size > 0, error / size, error.sign())


def psnr(first: Tensor, second: Tensor) -> Tensor:
    """In decibels; infinite for equal images."""
    return -10 * (first - second).square().mean((1, 2, 3)).log10()


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Structural similarity over 7×7 windows, averaged over channels, as in scikit-image."""
    side = min(7, *first.shape[2:])
    x, y = first - 0.5, second - 0.5  # Centred, so that variances lose less to rounding.
    moments = torch.cat([x, y, x * x + y * y, x * y], 1).contiguous(
        memory_format=torch.channels_last
    )
    windows = functional.avg_pool2d(functional.avg_pool2d(moments, (side, 1), 1), (1, side), 1)
    mean_x, mean_y, squares, product = windows.chunk(4, 1)
    unbiased = side**2 / max(1, side**2 - 1)
    variances = unbiased * (squares - mean_x.square() - mean_y.square())
    covariance = unbiased * (product - mean_x * mean_y)
    mean_x, mean_y = mean_x + 0.5, mean_y + 0.5
    brightness = (2 * mean_x * mean_y + 0.01**2) / (mean_x.square() + mean_y.square() + 0.01**2)
    return (brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean((1, 2, 3))


def matching_patches(
    clean: Reconstruction, attacked: Reconstruction, tolerance: float = MATCH_TOLERANCE
) -> Tensor:
    """[N, rows, columns]: which patches differ by at most `tolerance` in every pixel.

    A defense without patches is judged on 16×16 tiles of its output.
    """
    if clean.patches is None or attacked.patches is None:
        differences = (clean.images - attacked.images).abs().amax(1, keepdim=True)
        largest = functional.max_pool2d(differences, TILE, ceil_mode=True)[:, 0]
    else:
        pairs = zip(clean.patches, attacked.patches, strict=True)
        largest = torch.stack([(first - second).abs_().amax(2) for first, second in pairs])
    return largest <= tolerance + 1e-6
