"""Baselines that move pixels about at random, so that a perturbation no longer lines up."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..data.pixels import straight_through
from ..settings.parameters import parameter
from .base import DefenseContext, DefenseSettings


def _resized(image: Tensor, size: tuple[int, int]) -> Tensor:
    resized = functional.interpolate(image[None], size, mode="bilinear")[0]
    if not (image.is_cuda and image.requires_grad):
        return resized
    # CUDA sums that gradient in no fixed order. As two matrix products, it repeats.
    down, across = (
        functional.interpolate(torch.eye(old, device=image.device)[None], new, mode="linear")[0]
        for old, new in zip(image.shape[1:], size, strict=True)
    )
    return straight_through(resized, down.T @ image @ across)


def _window(image: Tensor, share: float, random: torch.Generator) -> tuple[int, int, int, int]:
    """The top, left, height and width of a randomly placed window with `share` of each side."""
    height, width = (max(1, round(share * side)) for side in image.shape[1:])
    top, left = (
        int(torch.randint(spare + 1, (), generator=random))
        for spare in (image.shape[1] - height, image.shape[2] - width)
    )
    return top, left, height, width


@dataclass(frozen=True)
class _Geometric(DefenseSettings):
    gradient = "true"  # The identity would send each gradient to the wrong pixel.

    @property
    def is_random(self) -> bool:
        return True

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        return torch.stack(
            [self.move(*pair) for pair in zip(images, context.generators, strict=True)]
        )

    def move(self, image: Tensor, random: torch.Generator) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class RandomCrop(_Geometric):
    name = "random_crop"
    title = "Random crop"
    summary = "Cuts out a random part of the image and scales it back up."
    main_parameter = "size"
    position = 14

    size: float = parameter(
        0.8,
        "Crop size",
        "The share of each side that is kept.",
        low=0.1,
        stops=(0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
    )

    def move(self, image: Tensor, random: torch.Generator) -> Tensor:
        top, left, height, width = _window(image, self.size, random)
        crop = image[:, top : top + height, left : left + width]
        return _resized(crop, (image.shape[1], image.shape[2]))


@dataclass(frozen=True)
class ResizePad(_Geometric):
    name = "resize_pad"
    title = "Random resize and pad"
    summary = "Shrinks the image by a random amount and puts it at a random place on black."
    main_parameter = "smallest"
    position = 15

    smallest: float = parameter(
        0.9,
        "Smallest size",
        "The image shrinks to between this share of each side and its full size.",
        low=0.1,
        stops=(0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
    )

    def move(self, image: Tensor, random: torch.Generator) -> Tensor:
        share = self.smallest + (1 - self.smallest) * float(torch.rand((), generator=random))
        top, left, height, width = _window(image, share, random)
        margins = (left, image.shape[2] - width - left, top, image.shape[1] - height - top)
        return functional.pad(_resized(image, (height, width)), margins)
