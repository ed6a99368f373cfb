"""How large a perturbation may be. This is the one place that enforces it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..data.pixels import LEVEL, l2_norms, linf_norms, round_to_8_bits
from ..storage.digest import generator


@dataclass(frozen=True)
class Ball:
    """The perturbations within `radii` [N, 1, 1, 1], one an image, in `norm` (linf or l2)."""

    norm: str
    radii: Tensor

    @classmethod
    def around(cls, images: Tensor, key: str, size: float) -> Ball:
        """The ball that a spec's `linf=`, `l2=` or `relative=` stands for."""
        if key == "relative":
            return cls("l2", size * l2_norms(images))
        if key == "linf":
            size = math.floor(size * 255 + 1e-4) / 255  # A fraction of a level cannot be spent.
        return cls(key, images.new_full((len(images), 1, 1, 1), size))

    def __getitem__(self, rows: Tensor) -> Ball:
        return Ball(self.norm, self.radii[rows])

    def sizes(self, perturbations: Tensor) -> Tensor:
        norms = linf_norms(perturbations) if self.norm == "linf" else l2_norms(perturbations)
        return norms.clamp_min(1e-20)

    def project(self, perturbations: Tensor) -> Tensor:
        if self.norm == "linf":
            return perturbations.clamp(-self.radii, self.radii)
        return perturbations * (self.radii / self.sizes(perturbations)).clamp_max(1)

    def fill(self, perturbations: Tensor) -> Tensor:
        """Scale perturbations up to the radius, or project them down to it."""
        return self.project(perturbations * (self.radii / self.sizes(perturbations)).clamp_min(1))

    def steepest_step(self, gradients: Tensor, signed: bool) -> Tensor:
        """A step of one radius along the gradients, or along their signs."""
        # Scaled up first, since the square of a confident model's gradient is lost in float32.
        peaks = linf_norms(gradients).clamp_min(1e-37)
        direction = gradients.sign() if signed else gradients / peaks
        return direction / self.sizes(direction) * self.radii

    def apply(self, images: Tensor, perturbations: Tensor) -> Tensor:
        """8-bit `images`, perturbed: valid 8-bit pixels that are still inside the ball."""
        wanted = (images + self.project(perturbations)).clamp(0, 1)
        if self.norm == "linf":
            return round_to_8_bits(wanted)
        return round_to_8_bits(images + _round_keeping_norm(images, wanted - images, self.radii))


def _round_keeping_norm(images: Tensor, perturbations: Tensor, radii: Tensor) -> Tensor:
    """Whole levels, with as nearly the same L2 norm as can be had without passing it.

    Rounding to the nearest level would erase a small perturbation and push a larger one over its
    budget. So move the point at which values are rounded up, until the norm is right.
    """
    levels = perturbations.abs() / LEVEL
    allowed = torch.minimum(l2_norms(levels) * (1 + 1e-5), radii / LEVEL * (1 - 1e-6)).square()
    # A sign attack's values are all equal, and this lets some of them round up before the rest.
    jitter = torch.rand(images.shape[1:], generator=generator("rounding")).to(images)
    jittered = levels + 0.1 * levels.clamp_max(1) * (jitter - 0.5)
    floor = (levels + 1e-3).floor()
    cost = torch.where(levels - floor > 1e-3, 2 * floor + 1, 0)
    spare = allowed - floor.square().sum((1, 2, 3), keepdim=True)
    low, high = torch.full_like(radii, -0.1), torch.full_like(radii, 1.1)
    fraction = jittered - floor
    for _ in range(20):
        middle = (low + high) / 2
        fits = (cost * (fraction > middle)).sum((1, 2, 3), keepdim=True) <= spare
        low, high = low.where(fits, middle), middle.where(fits, high)
    rounded = floor + ((fraction > high) & (cost > 0))
    return rounded.copysign(perturbations) * LEVEL
