"""Image quilting (Guo et al. 2018): the image is sewn together from patches of clean photos."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..compute.linalg import inner_products, row_argmax
from ..compute.progress import Progress
from ..settings.parameters import parameter
from ..storage.digest import digest, generator
from .base import DefenseContext, DefenseSettings, Reconstruction, Stage
from .d3.candidates import PatchSampler
lazy from ..pipeline.setup import Setup

_OVERLAP = 2


@dataclass(frozen=True)
class Quilting(DefenseSettings):
    name = "quilting"
    title = "Image quilting"
    summary = "Swaps every small patch for the most similar one from clean photos."
    main_parameter = "patch"
    learns = True
    position = 13

    patch: int = parameter(
        5,
        "Patch size",
        "The side of a patch in pixels.",
        symbol="P",
        low=4,
        high=32,
        stops=(4, 5, 6, 8, 12, 16),
    )
    patches: int = parameter(
        30_000,
        "Clean patches",
        "How many patches there are to choose from.",
        low=100,
        high=200_000,
        stops=(1000, 3000, 10_000, 30_000, 100_000),
        advanced=True,
    )

    def build(self, setup: Setup, earlier: Sequence[Stage], progress: Progress) -> Stage:
        return _QuiltingStage(self, setup, progress)


class _QuiltingStage(Stage):
    settings: Quilting

    def __init__(self, settings: Quilting, setup: Setup, progress: Progress) -> None:
        super().__init__(settings, setup)
        classifier = setup.classifier
        self.key = digest(setup.training.key)

        def collect() -> dict[str, Tensor]:
            sampler = PatchSampler(setup.training.views(), None, classifier, settings.patch)
            blocks = sampler.blocks(settings.patches, generator(setup.seed, "quilting"))
            patches = torch.cat(list(blocks))[: settings.patches]
            by_channel = patches.unflatten(1, (len(classifier.mean), 1, -1))
            return {"patches": (by_channel * classifier.std + classifier.mean).flatten(1)}

        entry = setup.store.learned("quilts", (self.key, settings.spec), collect, progress)
        self.library = entry["patches"].to(classifier.mean.device)
        # The nearest patch has the largest p·q - ‖q‖²/2, which one more column makes a plain
        # product.
        centred = self.library - 0.5
        self._keys = torch.cat([centred, -centred.square().sum(1, keepdim=True) / 2], 1)

    def nearest(self, patches: Tensor) -> Tensor:
        queries = functional.pad(patches - 0.5, (0, 1), value=1).split(
            128 if patches.is_cpu else 4096
        )
        return self.library[torch.cat([row_argmax(inner_products(q, self._keys)) for q in queries])]

    def reconstruct(self, images: Tensor, context: DefenseContext) -> Reconstruction:
        patch, (height, width) = self.settings.patch, images.shape[2:]
        stride = patch - _OVERLAP
        below, beside = (
            patch + stride * math.ceil(max(0, side - patch) / stride) - side
            for side in (height, width)
        )
        quilts = []
        for image in functional.pad(images, (0, beside, 0, below), "replicate"):
            context.progress(0, "Quilting")
            cut = image.unfold(1, patch, stride).unfold(2, patch, stride).permute(1, 2, 0, 3, 4)
            pieces = self.nearest(cut.flatten(2).flatten(0, 1)).view(cut.shape)
            quilts.append(sew(sew(pieces).mT[None])[0].mT[:, :height, :width])
        return Reconstruction(torch.stack(quilts))


def sew(pieces: Tensor) -> Tensor:
    """Join [strips, pieces, C, H, P] side by side, cutting each overlap where the two differ least.

    The overlap is two pixels wide, so a seam can reach either of them from the row above, and the
    cheapest seam is the cheaper pixel of each row.
    """
    left, right = pieces[:, :-1, ..., -_OVERLAP:], pieces[:, 1:, ..., :_OVERLAP]
    difference = (left - right).square().sum(2, keepdim=True)
    joined = pieces.clone()
    joined[:, 1:, ..., 0] = torch.where(
        difference[..., 0] <= difference[..., 1], right[..., 0], left[..., 0]
    )
    body = joined[..., :-_OVERLAP].permute(0, 2, 3, 1, 4).flatten(3)
    return torch.cat([body, joined[:, -1, ..., -_OVERLAP:]], 3)
