"""D3's dictionaries: each level learned from the residuals of those before it, and cached."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...compute.device import device
from ...compute.progress import Progress, part, silent
from ...storage.digest import digest, generator
from ...storage.lru import LRUCache
from .candidates import PatchSampler, training_saliency
from .pursuit import matching_pursuit
from .search import AtomSearch, screening_basis
from .selection import select_atoms
lazy from ...pipeline.setup import Setup

# A level can saturate, so Algorithm 2 gives up after this many candidates for each atom wanted.
_CANDIDATES_PER_ATOM = 20
_FEWEST_CANDIDATES = 20_000

_in_memory = LRUCache[AtomSearch](800 * 2**20, size_of=lambda search: search.atoms.nbytes)


def channel_means(patches: Tensor, channels: int) -> Tensor:
    """Rows of C*P*P values, each replaced by the mean of its channel in that patch."""
    by_channel: Tensor = patches.unflatten(1, (channels, -1))
    return by_channel.mean(2, keepdim=True).expand_as(by_channel).flatten(1)


@dataclass(frozen=True)
class Recipe:
    """The settings that shape the dictionaries. Sparsity only says how many levels are used."""

    atoms: int
    patch: int
    diversity: float
    saliency: bool
    keep_mean: bool


class Learner:
    def __init__(self, recipe: Recipe, setup: Setup, progress: Progress = silent) -> None:
        self.recipe, self.setup, self._progress = recipe, setup, progress
        classifier = setup.original
        looks_with = classifier.key if recipe.saliency else None
        self.key = digest(recipe, setup.training.key, looks_with, classifier.mean, classifier.std)

    def levels(self, count: int) -> list[AtomSearch]:
        levels: list[AtomSearch] = []
        for number in range(count):
            load = functools.partial(self._load, levels, part(self._progress, number, count))
            levels.append(_in_memory.get((self.key, number), load))
        return levels

    def entry(self, level: int) -> tuple[str, tuple[str, int]]:
        return "dictionaries", (self.key, level)

    def _load(self, earlier: Sequence[AtomSearch], progress: Progress) -> AtomSearch:
        learn = functools.partial(self._learn, earlier, progress)
        entry = self.setup.store.learned(*self.entry(len(earlier)), learn, progress, self._about())
        return AtomSearch(entry["atoms"].to(device()), entry["basis"].to(device()), len(earlier))

    def _about(self) -> str:
        recipe = self.recipe
        unusual = "" if recipe.saliency else ", no saliency"
        if recipe.keep_mean:
            unusual += ", mean colour kept"
        return (
            f"D3 dictionary with η {recipe.atoms:,}, P {recipe.patch}, ε {recipe.diversity:g}"
            f"{unusual}, for {self.setup.original.name}, {self.setup.origin}"
        )

    @cached_property
    def sampler(self) -> PatchSampler:
        classifier, training = self.setup.original, self.setup.training
        maps = None
        if self.recipe.saliency:
            maps = training_saliency(classifier, training, self._progress)
        return PatchSampler(training.views(), maps, classifier, self.recipe.patch)

    @property
    def candidate_limit(self) -> int:
        return max(_FEWEST_CANDIDATES, _CANDIDATES_PER_ATOM * self.recipe.atoms)

    def patches(self, level: int) -> Iterator[Tensor]:
        """The blocks of patches that the level (from 0) draws its candidates from."""
        return (block for _, block in self.located_patches(level))

    def located_patches(self, level: int) -> Iterator[tuple[Tensor, Tensor]]:
        random = generator(self.setup.seed, "candidates", level)
        channels = self.setup.original.framing.shape[0]
        for places, block in self.sampler.located_blocks(self.candidate_limit, random):
            yield places, block - channel_means(block, channels) if self.recipe.keep_mean else block

    def _learn(self, earlier: Sequence[AtomSearch], progress: Progress) -> dict[str, Tensor]:
        wanted, tried = self.recipe.atoms, 0

        def candidates() -> Iterator[Tensor]:
            nonlocal tried
            dictionaries, choosers = [s.atoms for s in earlier], [s.surely_best for s in earlier]
            for block in self.patches(len(earlier)):
                tried += len(block)
                yield block - matching_pursuit(block, dictionaries, choosers) if earlier else block

        def report(count: int) -> None:
            done = min(1, max(count / wanted, tried / self.candidate_limit))
            progress(done, f"Learning dictionary {len(earlier) + 1}: {count:,} of {wanted:,} atoms")

        atoms = select_atoms(candidates(), wanted, self.recipe.diversity, report)
        if not len(atoms):
            # Earlier levels left nothing to learn. A zero atom leaves every patch as it is.
            atoms = torch.zeros(1, atoms.shape[1], device=atoms.device)
        return {"atoms": atoms, "basis": screening_basis(atoms)}
