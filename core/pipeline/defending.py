"""One draw of a defense on a batch, rounded to 8 bits and timed."""

import time
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ..compute.device import synchronize
from ..compute.finite import require_finite
from ..compute.progress import Progress
from ..data.pixels import round_to_8_bits
from ..defenses.base import Defense, Reconstruction
from .batch import Images
from .metrics import psnr, reconstruction_error, ssim


@dataclass(frozen=True)
class Defended:
    source: Images
    images: Images
    reconstruction: Reconstruction
    seconds: float  # With no pauses, and as if no work were shared with other settings.

    @cached_property
    def fidelity(self) -> dict[str, Tensor]:
        metrics = (reconstruction_error, psnr, ssim)
        return {each.__name__: each(self.source.pixels, self.images.pixels) for each in metrics}


@torch.no_grad()
def defend(
    defense: Defense, source: Images, clean: Images, draw: int, progress: Progress
) -> Defended:
    """Defend `source` with the draw of its `clean` images, so only the attack sets them apart."""
    paused, saved_before = 0.0, source.shared.seconds_saved

    def report(done: float, message: str) -> None:
        nonlocal paused
        paused -= time.perf_counter()
        progress(done, message)
        paused += time.perf_counter()

    synchronize()
    start = time.perf_counter()
    result = defense.reconstruct(
        source.pixels,
        draw,
        drawn_for=clean.pixels,
        shared=source.shared,
        keep_patches=True,
        progress=report,
    )
    advice = "If it has learned something, delete that in the Workshop."
    pixels = round_to_8_bits(require_finite(result.images, f"A pixel from {defense.spec}", advice))
    synchronize()
    seconds = time.perf_counter() - start - paused + source.shared.seconds_saved - saved_before
    images = source if torch.equal(pixels, source.pixels) else Images(pixels)
    return Defended(source, images, Reconstruction(pixels, result.patches), seconds)
