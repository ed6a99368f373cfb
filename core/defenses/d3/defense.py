"""D3: divide an image into patches, rebuild each from a few atoms, and average the overlaps."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...compute.device import require_memory
from ...compute.progress import Progress
from ...data.pixels import Shape, is_photo_sized, straight_through
from ...errors import RefusedError
from ...settings.parameters import parameter
from ..base import DefenseContext, DefenseSettings, Reconstruction, Stage
from .dictionary import Learner, Recipe, channel_means
from .patches import PatchGrid
from .pursuit import Choice, matching_pursuit
lazy from ...pipeline.setup import Setup


@dataclass(frozen=True)
class D3(DefenseSettings):
    name = "d3"
    title = "D3 (patch dictionaries)"
    summary = "Rebuilds every small patch from a few pieces of clean photos."
    main_parameter = "sparsity"
    learns = True
    gradient = "both"
    position = 0

    sparsity: int = parameter(
        4,
        "Atoms per patch",
        "More atoms keep more of the image, and more of the attack.",
        symbol="κ",
        low=1,
        high=10,
        stops=tuple(range(1, 11)),
        costly=True,
    )
    atoms: int = parameter(
        10_000,
        "Dictionary size",
        "How many atoms each level can choose from; more gives a closer fit.",
        symbol="η",
        low=100,
        high=40_000,
        stops=(100, 300, 1000, 3000, 10_000, 40_000),
    )
    patch: int = parameter(
        16,
        "Patch size",
        "The side of a patch in pixels; larger patches lose more noise and more detail.",
        symbol="P",
        low=4,
        high=32,
        stops=(4, 8, 16, 24, 32),
    )
    diversity: float = parameter(
        0.85,
        "Atom diversity",
        "The least sine of the angle between two atoms; higher makes the choice of atom steadier.",
        symbol="ε",
        high=0.95,
        stops=(0.0, 0.5, 0.7, 0.8, 0.85, 0.9, 0.95),
    )
    overlap: float = parameter(
        0.75,
        "Patch overlap",
        "The share of its side that a patch has in common with the next; more is "
        "smoother and slower.",
        high=0.9,
        stops=(0.0, 0.25, 0.5, 0.75, 0.875),
        advanced=True,
    )
    randomized: bool = parameter(
        False,
        "Randomised",
        "Each patch sees a random fifth of the atoms and takes one of the best two.",
        advanced=True,
    )
    saliency: bool = parameter(
        True,
        "Learn where the classifier looks",
        "Draw candidate atoms in proportion to saliency rather than evenly.",
        advanced=True,
    )
    shared: bool = parameter(
        False,
        "One dictionary for all levels",
        "Use the first dictionary at every level.",
        advanced=True,
    )
    keep_mean: bool = parameter(
        False,
        "Keep each patch's mean colour",
        "Code only what is left after the mean colour; this is not in the paper.",
        advanced=True,
    )

    @classmethod
    def suited_to(cls, shape: Shape) -> dict[str, dict[str, Any]]:
        if is_photo_sized(shape):
            return {}
        return {"patch": {"default": 8, "stops": (4, 8, 16)}, "atoms": {"default": 3000}}

    @property
    def stride(self) -> int:
        return max(1, round(self.patch * (1 - self.overlap)))

    @property
    def recipe(self) -> Recipe:
        return Recipe(self.atoms, self.patch, self.diversity, self.saliency, self.keep_mean)

    def build(self, setup: Setup, earlier: Sequence[Stage], progress: Progress) -> D3Stage:
        return D3Stage(self, setup, progress)


class D3Stage(Stage):
    settings: D3

    def __init__(self, settings: D3, setup: Setup, progress: Progress) -> None:
        super().__init__(settings, setup)
        self.mean, self.std = setup.classifier.mean, setup.classifier.std
        distinct = 1 if settings.shared else settings.sparsity
        level_bytes = 4 * settings.atoms * len(self.mean) * settings.patch**2
        require_memory(int(1.15 * distinct + 2) * level_bytes, "This D3 dictionary")
        if (megabytes := distinct * level_bytes / 10**6) > setup.store.dictionary_mb:
            raise RefusedError(
                f"These dictionaries take {megabytes:,.0f} MB, and the limit here is "
                f"{setup.store.dictionary_mb:,}. Choose a smaller κ, η or P."
            )
        learner = Learner(settings.recipe, setup, progress)
        self.levels = learner.levels(distinct) * (settings.sparsity // distinct)
        self.key = learner.key
        self.stored = [learner.entry(level) for level in range(distinct)]

    @property
    def dictionaries(self) -> list[Tensor]:
        return [level.atoms for level in self.levels]

    def reconstruct(self, images: Tensor, context: DefenseContext) -> Reconstruction:
        count, channels, height, width = images.shape
        grid = PatchGrid(height, width, self.settings.patch, self.settings.stride)
        values = len(grid) * channels * self.settings.patch**2
        require_memory(4 * 4 * values, f"D3 on a {width}×{height} image")
        # Random choices belong to one image; otherwise, take as many as make a full load.
        capacity = 2**21 if images.is_cpu else 2**27
        load = 1 if self.settings.randomized else max(1, capacity // values)
        outputs, patches = [], []
        for start in range(0, count, load):
            normalised = grid.cut((images[start : start + load] - self.mean) / self.std)
            # A large image goes through in parts, each of which stays in the processor's cache.
            parts = normalised.flatten(0, 2).tensor_split(max(1, normalised.numel() // capacity))
            done = [self._rebuild(each, context, start, index) for index, each in enumerate(parts)]
            rebuilt = (torch.cat(done) if len(done) > 1 else done[0]).view_as(normalised)
            outputs.append(grid.average(rebuilt) * self.std + self.mean)
            if context.keep_patches:
                by_channel = rebuilt.unflatten(3, (channels, -1))
                patches.append(by_channel.mul_(self.std[..., 0]).add_(self.mean[..., 0]).flatten(3))
        return Reconstruction(
            torch.cat(outputs), [each for part in patches for each in part] or None
        )

    def _rebuild(
        self, patches: Tensor, context: DefenseContext, first_image: int, part: int
    ) -> Tensor:
        settings = self.settings

        def choose(number: int, residuals: Tensor) -> Choice:
            context.progress(number / settings.sparsity, "Rebuilding patches")
            level = self.levels[number]
            if settings.randomized:
                return level.randomized(residuals, context.generators[first_image])
            # A level's choices do not depend on how many levels follow, so every κ shares them.
            step = (self.key, settings.stride, settings.shared, first_image, part, number)
            return context.shared.once(step, lambda: level.best(residuals))

        def choose_with_gradient(number: int, residuals: Tensor) -> Choice:
            """While the choice of atoms stays the same, D3 is linear."""
            index, coefficient = choose(number, residuals.detach())
            product = (residuals * self.levels[number].atoms[index]).sum(1)
            return index, straight_through(coefficient, product)

        chooser = choose_with_gradient if patches.requires_grad else choose
        choosers = [functools.partial(chooser, number) for number in range(settings.sparsity)]
        if not settings.keep_mean:
            return matching_pursuit(patches, self.dictionaries, choosers)
        means = channel_means(patches, len(self.mean))
        return means + matching_pursuit(patches - means, self.dictionaries, choosers)
