"""What a defense or an attack may learn from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Self

from ..compute.progress import Progress, silent
from ..data.builtin import set_of, training_photos
from ..data.opening import Data, open_set
from ..data.pixels import PHOTO, Shape
from ..data.training_images import TrainingImages
from ..models.classifier import Classifier
from ..models.loading import DEFAULT_MODEL, Model, as_classifier
from ..storage.cache import Entry, cached
from ..storage.lru import LRUCache

_default_sets = LRUCache[TrainingImages](limit=4)


@dataclass(frozen=True)
class Setup:
    """What a defense may learn from. Nothing is loaded until a defense asks for it."""

    model: Model | None = None
    train_data: Data | None = None
    seed: int = 0
    progress: Progress = silent
    is_private: bool = False  # Whether the images under test must stay off the disk.
    remembered: dict[object, str] = field(default_factory=dict, compare=False)  # For this run.

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        train_data: Data | None,
        seed: int,
        progress: Progress,
        is_private: bool = False,
    ) -> Self:
        """For a classifier that is already loaded, and whose weights will not change."""
        setup = cls(classifier, train_data, seed, progress, is_private)
        vars(setup)["classifier"] = classifier
        return setup

    def stored_result(
        self, kind: str, key: object, build: Callable[[], Entry], progress: Progress
    ) -> Entry:
        """The cache, for anything that is derived from the images under test."""
        return build() if self.is_private else cached(kind, key, build, progress)

    @cached_property
    def classifier(self) -> Classifier:
        return as_classifier(DEFAULT_MODEL if self.model is None else self.model, self.progress)

    @property
    def shape(self) -> Shape:
        return PHOTO if self.model is None else self.classifier.framing.shape

    @cached_property
    def original(self) -> Classifier:
        """What defenses learn from. A fine-tuned model keeps the defense that it was tuned on."""
        base = self.classifier.history.base
        return as_classifier(base, self.progress) if base else self.classifier.unrestricted

    @property
    def origin(self) -> str:
        """For lists of what has been learned."""
        return f"from the images of {PurePath(self.training.images.source).name}, seed {self.seed}"

    @cached_property
    def training(self) -> TrainingImages:
        if self.train_data is None:
            return _default_training(self.original, self.seed)
        images = open_set(self.train_data, self.progress)
        return TrainingImages(images, self.classifier.framing, self.seed)


def _default_training(classifier: Classifier, seed: int) -> TrainingImages:
    """Some of the model's own training images if it has kept any, else the built-in photos."""
    examples = classifier.history.examples

    def build() -> TrainingImages:
        images = training_photos() if examples is None else set_of(classifier.name, examples)
        return TrainingImages(images, classifier.framing, seed)

    return _default_sets.get((examples is None or classifier.key, classifier.framing, seed), build)
