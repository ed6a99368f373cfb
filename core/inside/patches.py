"""Inside D3: its atoms, where they come from, and one patch's way through matching pursuit."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..compute.linalg import inner_products
from ..compute.progress import Progress
from ..defenses.d3.candidates import training_saliency
from ..defenses.d3.defense import D3, D3Stage
from ..defenses.d3.dictionary import Learner, channel_means
from ..defenses.d3.patches import PatchGrid
from ..defenses.d3.pursuit import Choice, Chooser, matching_pursuit
from ..defenses.d3.search import AtomSearch
from ..defenses.d3.selection import select_atoms
from ..pipeline.setup import Setup

SAMPLED_BLOCKS = 10
ANGLE_ATOMS = 500


def stretched(rows: Tensor, channels: int) -> Tensor:
    """Rows of C*P*P signed values as [N, C, P, P] pictures, each filling the range around grey."""
    side = round((rows.shape[1] / channels) ** 0.5)
    scaled = 0.5 + 0.5 * rows / rows.abs().amax(1, keepdim=True).clamp_min(1e-12)
    return scaled.view(-1, channels, side, side).cpu()


def mosaic(atoms: Tensor, channels: int, across: int = 8) -> Tensor:
    """Atoms from evenly spread places in a dictionary, as one picture."""
    chosen = atoms[:: max(1, len(atoms) // across**2)][: across**2]
    tiles = functional.pad(
        stretched(chosen, channels), (0, 1, 0, 1, 0, 0, 0, across**2 - len(chosen)), value=1
    )
    grid: Tensor = tiles.unflatten(0, (across, across)).permute(2, 0, 3, 1, 4)
    return grid.flatten(3).flatten(1, 2)[:, :-1, :-1]


@dataclass(frozen=True)
class Sampled:
    """A training image, and the centres [N, 2] of the first candidates cut from it, as (y, x)."""

    image: Tensor
    saliency: Tensor  # From 0 to 1.
    centres: Tensor
    kept: Tensor  # Which of them became atoms of the first level.


def sampled_patches(
    stage: D3Stage, setup: Setup, progress: Progress, count: int = 4
) -> list[Sampled]:
    """The first `count` training images that gave an atom."""
    learner = Learner(stage.settings.recipe, setup, progress)
    views = setup.training.views()
    views = views[: max(count, len(views) // 4)]
    maps = training_saliency(setup.original, setup.training, progress)
    places, kept = list[Tensor](), []
    for place, block in itertools.islice(learner.located_patches(0), SAMPLED_BLOCKS):
        progress(len(places) / SAMPLED_BLOCKS, "Finding where atoms were sampled")
        shown = place[:, 0] < len(views)
        candidates = functional.normalize(block[shown.to(block.device)], dim=1)
        places.append(place[shown])
        kept.append(inner_products(candidates, stage.dictionaries[0]).amax(1).cpu() > 1 - 1e-5)
    place, is_kept = torch.cat(places), torch.cat(kept)
    # A patch is drawn by the saliency inside it, so that is what is shown.
    reach = stage.settings.patch // 2
    inside = functional.avg_pool2d(
        maps[: len(views)], 2 * reach + 1, 1, reach, count_include_pad=False
    )
    maps = inside / inside.amax((1, 2), keepdim=True).clamp_min(1e-20)
    centres = place[:, 1:] + (stage.settings.patch - 1) / 2
    is_barren = place[is_kept, 0].bincount(minlength=len(views)) == 0
    fruitful = is_barren.int().argsort(stable=True)[:count]
    return [
        Sampled(views[row], maps[row], centres[place[:, 0] == row], is_kept[place[:, 0] == row])
        for row in fruitful.tolist()
    ]


def nearest_angles(settings: D3, setup: Setup, diversity: float, progress: Progress) -> Tensor:
    """Degrees from each atom to its nearest, in a small first level learned at this diversity."""
    candidates = itertools.islice(
        Learner(settings.recipe, setup, progress).patches(0), SAMPLED_BLOCKS
    )
    atoms = select_atoms(candidates, ANGLE_ATOMS, diversity, lambda _: None)
    cosines = (atoms @ atoms.T).abs().fill_diagonal_(0)
    return cosines.amax(1).clamp_max(1).acos().rad2deg().cpu() if len(atoms) else torch.empty(0)


@dataclass(frozen=True)
class Pursuit:
    """Every patch's choices in one image. `indices` and `coefficients` are [levels, patches]."""

    stage: D3Stage
    grid: PatchGrid
    patches: Tensor
    start: Tensor  # What is there before the first atom: nothing, or the mean colour.
    indices: Tensor
    coefficients: Tensor

    @classmethod
    def of(cls, stage: D3Stage, image: Tensor) -> Pursuit:
        settings = stage.settings
        grid = PatchGrid(image.shape[1], image.shape[2], settings.patch, settings.stride)
        patches = grid.cut((image[None] - stage.mean) / stage.std).flatten(0, 2)
        start = channel_means(patches, len(image)) * settings.keep_mean
        choices = []

        def recorded(level: AtomSearch) -> Chooser:
            def choose(residuals: Tensor) -> Choice:
                choices.append(level.best(residuals))
                return choices[-1]

            return choose

        matching_pursuit(patches - start, stage.dictionaries, list(map(recorded, stage.levels)))
        indices, coefficients = map(torch.stack, zip(*choices, strict=True))
        return cls(stage, grid, patches, start, indices, coefficients)

    def atom(self, patch: int, level: int) -> Tensor:
        """The atom chosen at `level`, from 0, times its weight."""
        atoms = self.stage.dictionaries[level]
        return self.coefficients[level, patch] * atoms[self.indices[level, patch]]

    def rebuilt(self, patch: int, levels: int) -> Tensor:
        return sum((self.atom(patch, level) for level in range(levels)), self.start[patch])

    def picture(self, values: Tensor) -> Tensor:
        side = self.stage.settings.patch
        return (values.view(-1, side, side) * self.stage.std + self.stage.mean).clamp(0, 1).cpu()


def parting_levels(clean: Pursuit, attacked: Pursuit) -> Tensor:
    """For each patch, how many levels choose the same atom before the first that does not."""
    return (clean.indices == attacked.indices).cumprod(0).sum(0).cpu()
