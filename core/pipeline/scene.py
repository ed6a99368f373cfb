"""One picture in one case, as the pages show it."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..attacks.base import NoAttack
from ..compute.device import device
from ..compute.progress import Progress
from ..compute.scheduler import Memoizer
from ..data.pictures import Picture
from ..defenses import assemble
from ..defenses.base import Defense
from ..defenses.none import NoDefense
from ..models.classifier import Classifier
from ..storage.digest import digest
from ..storage.lru import LRUCache
from .batch import Batch, Images
from .case import Case
from .measurement import measure
from .outcome import ClassifiedImage, Figures, Outcome, Pictures
from .setup import Setup

# With their attacks, so that a defense's slider repeats nothing that comes before the defense.
_batches = LRUCache[Batch](limit=48)


@dataclass(frozen=True)
class Scene:
    """A picture's outcome, which is computed through `memoize` when it is first asked for."""

    memoize: Memoizer
    setup: Setup
    case: Case
    picture: Picture
    chosen_label: int | None = None  # For a picture that has none.

    def varied(self, **changes: Any) -> Scene:
        """The same picture, with these parts of the case changed."""
        return replace(self, case=replace(self.case, **changes))

    def with_main_parameter(self, value: float) -> Scene:
        first, *rest = self.case.defense
        return self.varied(defense=(replace(first, **{first.main_parameter: value}), *rest))

    @cached_property
    def undefended(self) -> Scene:
        return self.varied(defense=(NoDefense(),))

    @cached_property
    def untouched(self) -> Scene:
        return self.undefended.varied(attack=NoAttack())

    @property
    def classifier(self) -> Classifier:
        return self.setup.classifier

    @property
    def is_labelled(self) -> bool:
        tasks = (self.classifier.classes.task, self.classifier.unrestricted.name)
        return self.picture.label is not None and self.picture.task in tasks

    @property
    def _given_label(self) -> int | None:
        return self.picture.label if self.is_labelled else self.chosen_label

    @cached_property
    def key(self) -> str:
        if self.case.is_black_box and not self.setup.surrogate:  # The default may be a download.
            self.memoize(
                ("surrogate", self.classifier.key),
                lambda progress: self.setup.attacked_network(self.case, progress).key,
            )
        return digest(self.setup.digest(self.case), self.picture.key, self._given_label)

    def batch(self) -> Batch:
        framing, picture, label = self.classifier.framing, self.picture, self._given_label

        def load() -> Batch:
            pixels = framing.load(picture.name, picture.content)[None].to(device())
            return Batch([picture.name], Images(pixels), None if label is None else [label])

        return _batches.get((framing, picture.key, label), load)

    def compute(self, progress: Progress) -> Outcome:
        return measure(self.setup, self.batch(), self.case, progress, pictures=True)[0]

    @cached_property
    def outcome(self) -> Outcome:
        return self.memoize(self.key, self.compute)

    @property
    def figures(self) -> Figures:
        return self.outcome.figures

    @property
    def pictures(self) -> Pictures:
        assert self.outcome.pictures
        return self.outcome.pictures

    @property
    def label(self) -> int:
        """The picture's own; else the one that the visitor chose; else the clean prediction."""
        return self.figures.label

    def view(self, name: str) -> ClassifiedImage:
        """One of `VIEW_TITLES`."""
        return self.pictures.views[name]

    def is_right(self, name: str) -> bool:
        return self.view(name).prediction == self.label

    def class_name(self, name: str) -> str:
        """What that view is taken for."""
        return self.classifier.classes.name(self.view(name).prediction)

    def clean_and_attacked(self) -> Tensor:
        """[2, C, H, W] on the device."""
        return torch.stack([self.view(name).image for name in ("clean", "attacked")]).to(device())

    @property
    def first_stage_key(self) -> str:
        """A key for what depends on the first defense, but not on the picture or the attack."""
        return self.setup.defense_digest(self.case.defense[:1])

    def defense(self, progress: Progress) -> Defense:
        return assemble(self.case.defense, self.setup, progress)

    @property
    def is_unchanged(self) -> bool:
        return self.figures.linf == 0
