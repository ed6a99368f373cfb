"""The images under test, with the work that later cases on them can use again."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..data.pixels import to_bytes
from ..defenses.base import SharedWork
from ..models.classifier import Classifier
from ..storage.digest import digest
from ..storage.lru import LRUCache


@dataclass(frozen=True, eq=False)
class Images:
    """8-bit pixels [N, C, H, W] on the device."""

    pixels: Tensor
    shared: SharedWork = field(default_factory=SharedWork)
    probabilities: dict[str, Tensor] = field(default_factory=dict)  # By the classifier's key.

    @cached_property
    def digests(self) -> list[str]:
        return [digest(image) for image in to_bytes(self.pixels).cpu()]


def classify(classifier: Classifier, *groups: Images) -> list[Tensor]:
    """Each group's [N, classes] probabilities. Those not yet known are found in one pass."""
    if new := [each for each in dict.fromkeys(groups) if classifier.key not in each.probabilities]:
        found = classifier.probabilities(torch.cat([each.pixels for each in new]))
        for each, its_own in zip(new, found.split([len(each.pixels) for each in new]), strict=True):
            each.probabilities[classifier.key] = its_own
    return [each.probabilities[classifier.key] for each in groups]


@dataclass(frozen=True, eq=False)
class Batch:
    """Images with their names and labels, and what `measure` keeps of its work on them."""

    names: Sequence[str]
    clean: Images
    given_labels: Sequence[int] | None = None
    split: str = ""  # In a search: `searched` or `held_out`.
    attacks: LRUCache[Any] = field(default_factory=lambda: LRUCache(limit=16))
    last_defense: LRUCache[Any] = field(default_factory=lambda: LRUCache(limit=1))
    _subsets: LRUCache[Batch] = field(default_factory=lambda: LRUCache(limit=2))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Sequence[int]) -> Batch:
        def subset() -> Batch:
            labels = self.given_labels and [self.given_labels[row] for row in rows]
            names = [self.names[row] for row in rows]
            return Batch(names, Images(self.clean.pixels[list(rows)]), labels, self.split)

        return self if len(rows) == len(self) else self._subsets.get(tuple(rows), subset)

    @cached_property
    def digests(self) -> list[str]:
        """Of each image's pixels and given label."""
        labels: Sequence[int | None] = self.given_labels or [None] * len(self)
        return list(map(digest, self.clean.digests, labels, strict=True))

    def release_memory(self) -> None:
        """Drop what was kept for later cases, such as defended patches."""
        for kept in (self.attacks, self.last_defense, self._subsets):
            kept.clear()

    def labels(self, classifier: Classifier) -> Tensor:
        """The clean predictions, where none were given."""
        if self.given_labels is None:
            return classify(classifier, self.clean)[0].argmax(1)
        return torch.tensor(self.given_labels, device=self.clean.pixels.device)
