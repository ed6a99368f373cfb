"""Baselines that throw information away: JPEG, bit depth and total variation (Guo et al. 2018)."""

import io
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
lazy from skimage.restoration import denoise_tv_chambolle

from ..data.images import to_picture, to_tensor
from ..settings.parameters import parameter
from .base import DefenseContext, DefenseSettings


@dataclass(frozen=True)
class JPEG(DefenseSettings):
    name = "jpeg"
    title = "JPEG"
    summary = "Saves the image as a JPEG and opens it again."
    main_parameter = "quality"
    position = 10

    quality: int = parameter(
        75,
        "JPEG quality",
        "Lower quality removes more fine detail, and more of the attack.",
        low=1,
        high=100,
        stops=(5, 10, 15, 25, 35, 50, 75, 85, 95),
    )

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        results = []
        for image in images:
            file = io.BytesIO()
            to_picture(image).save(file, "JPEG", quality=self.quality)
            results.append(to_tensor(Image.open(file), len(image)))
        return torch.stack(results).to(images)


@dataclass(frozen=True)
class BitDepth(DefenseSettings):
    name = "bit_depth"
    title = "Bit depth"
    summary = "Rounds every pixel to a few levels."
    main_parameter = "bits"
    position = 11

    bits: int = parameter(
        3,
        "Bits per channel",
        "Fewer bits give fewer levels for a small change to move between.",
        low=1,
        high=8,
        stops=tuple(range(1, 9)),
    )

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:
        steps: int = 2**self.bits - 1
        return (images * steps).round() / steps


@dataclass(frozen=True)
class TotalVariation(DefenseSettings):
    name = "tv"
    title = "Total variation"
    summary = "Smooths the image while keeping its edges."
    main_parameter = "weight"
    position = 12

    weight: float = parameter(
        0.1,
        "Smoothing",
        "How much flatness counts against staying close to the image.",
        symbol="λ",
        low=0.001,
        high=10,
        stops=(0.01, 0.02, 0.05, 0.1, 0.2, 0.4),
    )

    def apply(self, images: Tensor, context: DefenseContext) -> Tensor:

        smoothed = [
            torch.from_numpy(denoise_tv_chambolle(image, self.weight, channel_axis=0))  # type: ignore[no-untyped-call]
            for image in images.cpu().numpy()
        ]
        return torch.stack(smoothed).to(images)
